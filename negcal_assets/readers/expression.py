"""ENCODE's quantification tables, as the genomic intervals of the expressed genes."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from negcal_assets.core.errors import InputError
from negcal_assets.readers.annotation import read_annotation
from negcal_assets.readers.table import parse_float_column, read_table, require_nonempty_cells

MIN_MATCHED_GENE_FRACTION = 0.5  # of the shorter gene list: the table's or the annotation's
# An Ensembl id's version differs between releases, and GENCODE adds a suffix to copies on chrY.
_ENSEMBL_GENE_ID = r"^(?:gene:)?(ENS[A-Z]*G\d+)(?:\.\d+)?(?:_\d+)?(?:_PAR_Y)?$"


def read_expressed_genes(
    annotation_path: Path, table_paths: Sequence[Path], min_tpm: float
) -> pd.DataFrame:
    """Return `chrom`, `start`, `end` and `minus` of the genes with a mean TPM >= `min_tpm`.

    Args:
        annotation_path: A GTF or GFF3 file.
        table_paths: One quantification table per replicate. A gene that one omits has 0 TPM there.
        min_tpm: The threshold on the mean over the replicates.

    Raises:
        InputError: A file is invalid, or too few gene ids of a table are in the annotation.
    """
    genes = (
        read_annotation(annotation_path)
        .groupby("gene")
        .agg({"chrom": "first", "start": "min", "end": "max", "minus": "first", "gene_id": "first"})
    )
    gene_ids = _normalize_gene_ids(genes.pop("gene_id").astype(str))
    replicates = []
    for path in table_paths:
        tpm = read_tpm(path)
        matched_count = tpm.index.isin(gene_ids).sum()
        if matched_count < MIN_MATCHED_GENE_FRACTION * min(len(tpm), gene_ids.nunique()):
            raise InputError(
                f"{path}: only {matched_count:,} of its {len(tpm):,} genes (such as "
                f"{tpm.index[-1]}) are in {annotation_path} (such as {gene_ids.iloc[0]}). "
                "Use a table with the annotation's ids."
            )
        replicates.append(tpm)
    mean_tpm = pd.concat(replicates, axis=1).fillna(0).mean(axis=1)
    return genes[gene_ids.map(mean_tpm) >= min_tpm].astype({"chrom": str})


def read_tpm(path: Path) -> pd.Series:
    """Return the TPM of each gene id in `path`, summed over transcripts, or raise InputError."""
    table = read_table(path, ["gene_id", "tpm"])
    require_nonempty_cells(path, table, ["gene_id"])
    table = table.drop_duplicates()
    tpm = parse_float_column(path, table.tpm)
    if (tpm < 0).any():
        raise InputError(f"{path}, line {tpm.idxmin()}: TPM is negative. Use TPM, not log TPM.")
    return tpm.groupby(_normalize_gene_ids(table.gene_id)).sum()


def _normalize_gene_ids(gene_ids: pd.Series) -> pd.Series:
    return gene_ids.str.replace(_ENSEMBL_GENE_ID, r"\1", regex=True)
