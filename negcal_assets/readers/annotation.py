"""GTF and GFF3 files, as the exons and CDS segments of each transcript."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from negcal_assets.core.errors import InputError
from negcal_assets.readers.text import open_input_file, validate_utf8

EXON, CDS, STOP_CODON = range(3)  # indices into _SEGMENT_FEATURES
_SEGMENT_FEATURES = pa.array(["exon", "CDS", "stop_codon"])
_COLUMNS = ("chrom", "source", "feature", "start", "end", "score", "strand", "phase", "attributes")
_BLOCK_BYTES = 2**23
_GTF_ATTRIBUTE = r'(?:^|[; ]){key} +"?(?P<value>[^";]+)'
_GFF_ATTRIBUTE = r"(?:^|[; ]){key}=(?P<value>[^;]+)"


def read_annotation(path: Path) -> pd.DataFrame:
    """Read the stranded exons and CDS segments of the GTF or GFF3 file at `path`.

    Returns:
        One row per segment, with the columns `chrom`, `start` and `end` (zero-based, half-open),
        `minus` (the strand), `part` (EXON or CDS), `transcript`, `gene` and `gene_id`. A CDS
        excludes its stop codon. `transcript` and `gene` are integer codes, and an id gets a
        different code on each chromosome and strand.

    Raises:
        InputError: The file is unreadable, is not UTF-8, has an invalid row, or has no exons.
    """
    segment_tables: list[pa.Table] = []
    gene_tables: list[pa.Table] = []  # each maps `transcript` ids to `gene` ids
    is_gff = False
    for batch in _read_batches(path):
        is_segment = pc.is_in(batch["feature"], _SEGMENT_FEATURES)
        rows = batch.filter(pc.and_(is_segment, pc.is_in(batch["strand"], pa.array(["+", "-"]))))
        if not segment_tables:
            gff_ids = _extract_attribute(batch, _GFF_ATTRIBUTE, "(?:ID|Parent)")
            is_gff = gff_ids.null_count < len(batch)
        if is_gff:
            gene_tables.append(_map_gff_transcripts_to_genes(batch.filter(pc.invert(is_segment))))
        if len(rows):
            rows, transcript_ids = _extract_transcript_ids(path, rows, is_gff)
            segment_tables.append(_parse_segments(path, rows, transcript_ids))
            if not is_gff:
                gene_tables.append(_map_gtf_transcripts_to_genes(rows, transcript_ids))
    if not segment_tables:
        raise InputError(f"{path} has no exon rows with a strand. Use a GTF or GFF3 file of genes.")
    segments = _encode_ids(pa.concat_tables(segment_tables), pa.concat_tables(gene_tables))
    return _trim_stop_codons(segments, is_gff)


def _read_batches(path: Path) -> Iterator[pa.Table]:
    """Yield the rows before any ##FASTA directive, as tables of strings with _COLUMNS."""
    ragged_lines: list[str] = []

    def collect_ragged_line(row: csv.InvalidRow) -> str:
        if not row.text.startswith(("#", "track", "browser", ">")):
            ragged_lines.append(row.text)
        return "skip"

    # Blocks of complete lines are parsed one at a time, as pyarrow's streaming reads far ahead.
    with open_input_file(path) as stream:
        while block := stream.read(_BLOCK_BYTES) + stream.readline():
            block, fasta_directive, _ = block.partition(b"##FASTA")
            validate_utf8(path, block)
            yield csv.read_csv(
                pa.BufferReader(block + b"\n"),
                csv.ReadOptions(column_names=_COLUMNS, use_threads=False, block_size=2**24),
                csv.ParseOptions(
                    delimiter="\t", quote_char=False, invalid_row_handler=collect_ragged_line
                ),
                csv.ConvertOptions(column_types=dict.fromkeys(_COLUMNS, pa.string())),
            )
            if rows := [_split_on_whitespace(path, line) for line in ragged_lines if line.strip()]:
                yield pa.table(list(zip(*rows, strict=True)), _COLUMNS)
            ragged_lines.clear()
            if fasta_directive:
                break


def _split_on_whitespace(path: Path, line: str) -> list[str]:
    cells = line.strip().split(maxsplit=len(_COLUMNS) - 1)
    if len(cells) < len(_COLUMNS):
        raise InputError(
            f"{path}: the line {line[:80]!r} has {len(cells)} columns, and GTF and GFF3 have nine. "
            "If the file is truncated, download it again."
        )
    return cells


def _extract_attribute(rows: pa.Table, pattern: str, key: str) -> pa.Array:
    """Return each row's value of the attribute `key`, or null where it has none."""
    matches = pc.extract_regex(rows["attributes"], pattern.format(key=key))
    return pc.struct_field(matches, "value").combine_chunks()


def _extract_transcript_ids(path: Path, rows: pa.Table, is_gff: bool) -> tuple[pa.Table, pa.Array]:
    """Return `rows` and their transcript ids. A GFF3 row is repeated for each of its parents."""
    pattern, key = (_GFF_ATTRIBUTE, "Parent") if is_gff else (_GTF_ATTRIBUTE, "transcript_id")
    transcript_ids = _extract_attribute(rows, pattern, key)
    if transcript_ids.null_count:
        row = rows.filter(transcript_ids.is_null()).slice(0, 1).to_pylist()[0]
        raise InputError(
            f"{path}: the {row['feature']} at {row['chrom']}:{row['start']} has no {key}. "
            "Add the attribute, or remove the row."
        )
    if not is_gff:
        return rows, transcript_ids
    parent_ids = pc.split_pattern(transcript_ids, ",")
    return rows.take(pc.list_parent_indices(parent_ids)), parent_ids.flatten()


def _parse_segments(path: Path, rows: pa.Table, transcript_ids: pa.Array) -> pa.Table:
    """Validate `rows`, and convert them to compact types and zero-based coordinates."""
    try:
        starts, ends = (pc.cast(rows[name], pa.int64()).to_numpy() for name in ("start", "end"))
    except pa.ArrowInvalid as error:
        raise InputError(f"{path}: {error}. Columns 4 and 5 must be integers.") from None
    if (is_invalid := (starts < 1) | (starts > ends)).any():
        index = int(is_invalid.argmax())
        raise InputError(
            f"{path}: the row at {rows['chrom'][index]}:{starts[index]}-{ends[index]} starts "
            "below 1 or after its end. Fix or remove the row."
        )
    columns = {
        "chrom": rows["chrom"].dictionary_encode(),
        "start": starts - 1,
        "end": ends,
        "minus": pc.equal(rows["strand"], "-"),
        "part": pc.index_in(rows["feature"], _SEGMENT_FEATURES).cast(pa.int8()),
        "phase": pc.index_in(rows["phase"], pa.array(list("012"))).fill_null(0).cast(pa.int8()),
        "transcript": transcript_ids.dictionary_encode(),
    }
    return pa.table(columns)


def _map_gff_transcripts_to_genes(rows: pa.Table) -> pa.Table:
    columns = {
        "transcript": _extract_attribute(rows, _GFF_ATTRIBUTE, "ID"),
        "gene": _extract_attribute(rows, _GFF_ATTRIBUTE, "Parent"),
    }
    return pa.table(columns).drop_null()


def _map_gtf_transcripts_to_genes(rows: pa.Table, transcript_ids: pa.Array) -> pa.Table:
    unique_ids = transcript_ids.unique()
    first_rows = rows.select(["attributes"]).take(pc.index_in(unique_ids, transcript_ids))
    gene_ids = _extract_attribute(first_rows, _GTF_ATTRIBUTE, "gene_id")
    return pa.table({"transcript": unique_ids, "gene": gene_ids})


def _encode_ids(segments: pa.Table, genes: pa.Table) -> pd.DataFrame:
    """Replace `transcript` by an integer code, and add `gene` and `gene_id` from `genes`."""
    table = segments.unify_dictionaries().to_pandas()
    transcript_ids = pa.array(table.transcript.cat.categories, pa.string())
    parent_ids = genes["gene"].take(pc.index_in(transcript_ids, genes["transcript"]))
    gene_ids = pc.coalesce(parent_ids, transcript_ids).combine_chunks().dictionary_encode()
    transcript_codes = table.transcript.cat.codes.to_numpy()
    gene_codes = gene_ids.indices.to_numpy()[transcript_codes]
    # GENCODE repeats pseudo-autosomal genes on chrY under the same ids.
    strand_codes = table.chrom.cat.codes.to_numpy(np.int64) * 2 + table.minus.to_numpy()
    code_offsets = strand_codes * len(transcript_ids)
    table["transcript"] = pd.factorize(code_offsets + transcript_codes)[0]
    table["gene"] = pd.factorize(code_offsets + gene_codes)[0]
    table["gene_id"] = pd.Categorical.from_codes(gene_codes, gene_ids.dictionary.to_pandas())
    return table


def _trim_stop_codons(segments: pd.DataFrame, is_gff: bool) -> pd.DataFrame:
    """Remove the stop codon from each CDS. GFF3 includes it, and so do some nonconforming GTFs."""
    cds = segments[segments.part == CDS].copy()
    stop_codons = segments[segments.part == STOP_CODON]
    if len(stop_codons):
        bounds = stop_codons.groupby("transcript").agg(start=("start", "min"), end=("end", "max"))
        bounds = bounds.reindex(cds.transcript).set_axis(cds.index)
        overlaps = np.where(cds.minus, bounds.end - cds.start, cds.end - bounds.start)
        trim_lengths = np.nan_to_num(overlaps).clip(0).astype(int)
    elif is_gff:
        # From the 3' end, trim three bases of each CDS that ends on a codon boundary.
        cds = cds.iloc[np.argsort(np.where(cds.minus, cds.start, -cds.start))]
        lengths = cds.end - cds.start
        grouped_lengths = lengths.groupby(cds.transcript)
        initial_phases = cds.phase.groupby(cds.transcript).transform("last")
        ends_in_frame = (grouped_lengths.transform("sum") - initial_phases) % 3 == 0
        downstream_lengths = grouped_lengths.cumsum() - lengths
        trim_lengths = ((3 - downstream_lengths).clip(0) * ends_in_frame).to_numpy()
    else:
        trim_lengths = np.zeros(len(cds), int)
    cds["start"] += trim_lengths * cds.minus
    cds["end"] -= trim_lengths * ~cds.minus
    exons = segments[segments.part == EXON]
    return pd.concat([exons, cds[cds.start < cds.end]], ignore_index=True).drop(columns="phase")
