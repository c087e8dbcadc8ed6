"""Derives the five region classes, the genes and a sample of introns from an annotation."""

from pathlib import Path

import numpy as np
import pandas as pd

from negcal_assets.core.files import compute_file_checksum, get_or_build_cache_entry
from negcal_assets.readers.annotation import CDS, EXON, read_annotation

CACHE_FORMAT_VERSION = 1
# In order of precedence: a position that is in several region classes is assigned the first.
REGIONS = ("utr5", "utr3", "cds", "exon_nc", "intron")
INTRON_SAMPLE_SIZE = 20_000
_FEATURES_FILE = "features.parquet"


def prepare_annotation(path: Path) -> Path:
    """Return the Parquet file of `extract_features` for the annotation `path`, cached by content.

    Raises:
        InputError: `path` is not a valid GTF or GFF3 file.
    """

    def write_features(directory: Path) -> None:
        extract_features(read_annotation(path)).to_parquet(directory / _FEATURES_FILE)

    cache_key = f"{compute_file_checksum(path)}-{CACHE_FORMAT_VERSION}"
    return get_or_build_cache_entry("annotations", cache_key, write_features) / _FEATURES_FILE


def extract_features(annotation: pd.DataFrame) -> pd.DataFrame:
    """Derive features from the exon and CDS rows that `read_annotation` returns.

    Returns:
        A table with the columns `chrom start end minus kind`. `kind` is one of REGIONS (merged
        across strands), `gene`, or `junction` (an intron sampled for the splice-site check).
    """
    exons, cds_rows = annotation[annotation.part == EXON], annotation[annotation.part == CDS]
    cds_bounds = cds_rows.groupby("transcript").agg(start=("start", "min"), end=("end", "max"))
    cds_bounds = cds_bounds.reindex(exons.transcript).set_axis(exons.index)
    left_utrs, right_utrs = exons[exons.start < cds_bounds.start], exons[exons.end > cds_bounds.end]
    left_utrs = left_utrs.assign(
        end=np.minimum(left_utrs.end, cds_bounds.start[left_utrs.index].astype(int))
    )
    right_utrs = right_utrs.assign(
        start=np.maximum(right_utrs.start, cds_bounds.end[right_utrs.index].astype(int))
    )
    introns = _find_introns(exons)
    regions = {
        "utr5": pd.concat([left_utrs[~left_utrs.minus], right_utrs[right_utrs.minus]]),
        "utr3": pd.concat([right_utrs[~right_utrs.minus], left_utrs[left_utrs.minus]]),
        "cds": cds_rows,
        "exon_nc": exons[cds_bounds.start.isna()],
        "intron": introns,
    }
    tables_by_kind = {name: _merge_features(rows) for name, rows in regions.items() if len(rows)}
    aggregations = {"chrom": "first", "start": "min", "end": "max", "minus": "first"}
    tables_by_kind["gene"] = annotation.groupby("gene").agg(aggregations)
    # Introns are sampled by coordinate, so the sample does not depend on the file's row order.
    modulus = max(1, len(introns) // INTRON_SAMPLE_SIZE) | 1
    sampled_introns = introns[introns.start % modulus == 0][["chrom", "start", "end", "minus"]]
    tables_by_kind["junction"] = sampled_introns.drop_duplicates()
    dtypes = {"chrom": str, "start": np.int64, "end": np.int64}
    tables = [table.assign(kind=kind).astype(dtypes) for kind, table in tables_by_kind.items()]
    return pd.concat(tables, ignore_index=True).astype({"chrom": "category", "kind": "category"})


def _find_introns(exons: pd.DataFrame) -> pd.DataFrame:
    """Return the gaps between consecutive exons of each transcript."""
    transcripts, starts, ends = (exons[name].to_numpy() for name in ("transcript", "start", "end"))
    order = np.argsort(transcripts * (ends.max(initial=0) + 1) + starts, kind="stable")
    left_rows, right_rows = order[:-1], order[1:]
    is_same_transcript = transcripts[left_rows] == transcripts[right_rows]
    is_intron = is_same_transcript & (ends[left_rows] < starts[right_rows])
    left_rows, right_rows = left_rows[is_intron], right_rows[is_intron]
    return exons.iloc[left_rows].assign(start=ends[left_rows], end=starts[right_rows])


def _merge_features(features: pd.DataFrame) -> pd.DataFrame:
    """Return the union of `features` on each chromosome, ignoring strand."""
    import pyranges

    columns = {"Chromosome": features.chrom, "Start": features.start, "End": features.end}
    union = pyranges.PyRanges(pd.DataFrame(columns)).merge().df
    return union.set_axis(["chrom", "start", "end"], axis=1).assign(minus=False)
