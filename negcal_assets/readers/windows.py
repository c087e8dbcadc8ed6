"""Files of windows: a table with or without a header, FASTA, or BED."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.errors import InputError
from negcal_assets.readers.fasta import is_fasta, read_fasta
from negcal_assets.readers.lines import read_first_lines
from negcal_assets.readers.peaks import read_bed
from negcal_assets.readers.table import (
    MAX_HEADER_LINE,
    detect_headerless_layout,
    is_parquet,
    read_rows,
    read_text_table,
)
from negcal_assets.readers.text_table import (
    TEXT,
    RequiredColumns,
    TextTable,
    make_missing_column_error,
)
from negcal_assets.readers.window_fields import (
    COLUMN_ALIASES,
    IS_TEST_BY_SPLIT,
    LABEL_BY_SPELLING,
    LOCUS_COLUMNS,
    LOCUS_PATTERN,
    ZERO_FRACTION_PATTERN,
    normalize_cell,
    parse_window_fields,
)

SEQUENCE_PATTERN = r"(?i)^[ACGTUNRYKMSWBDHV]+$"
_LABEL_PATTERN = f"(?i)^({'|'.join(map(re.escape, LABEL_BY_SPELLING))}){ZERO_FRACTION_PATTERN}$"
_PATTERN_BY_FIELD = {
    "sequence": SEQUENCE_PATTERN,
    "id": LOCUS_PATTERN,
    "strand": r"^[+-]$",
    "split": f"(?i)^({'|'.join(IS_TEST_BY_SPLIT)})$",
}
_BED_ROW = re.compile(r'"?[^\s,;"#]+"?\s*[\s,;]\s*"?\d[\d.eE+]*"?\s*[\s,;]\s*"?\d+\b')
_SAMPLE_ROW_COUNT = 200
_MIN_MATCHING_FRACTION = 0.8
_MIN_UNLABELLED_SEQUENCE_LENGTH = 8  # a shorter cell, such as "tag", may be a word of a header


def read_windows(source: Path | pd.DataFrame, *, labelled: bool = True) -> TextTable:
    """Read windows as text, for `parse_window_fields`.

    Args:
        source: A delimited, Parquet, FASTA or BED file, or a DataFrame.
        labelled: Require a `label` column. Pass False for a file that contains one class.

    Returns:
        A table with a `sequence` column or a locus.

    Raises:
        InputError: `source` is unreadable or malformed, or lacks a required column.
    """
    required: RequiredColumns = [("sequence", "chrom", "locus"), *(["label"] if labelled else [])]
    if isinstance(source, pd.DataFrame) or is_parquet(source) or not is_fasta(source):
        table = read_text_table(
            source, required, COLUMN_ALIASES, lambda path: _read_headerless(path, labelled)
        )
        table = _infer_split_column(table)
        return _infer_dataset_column(table) if labelled else table
    table = read_fasta(source, COLUMN_ALIASES)
    if labelled and "label" not in table:
        raise InputError(
            f"{table.format_location(0)}: the header has no label=1 or label=0. Add one to every "
            "header, or pass two files with --positives and --negatives."
        )
    return table


def _infer_split_column(table: TextTable) -> TextTable:
    """Rename `dataset` to `split` if all its values are split names, such as train and test."""
    if "split" in table or "dataset" not in table:
        return table
    if not all(name.lower() in IS_TEST_BY_SPLIT for name in table["dataset"].unique().to_pylist()):
        return table
    columns = {"split" if name == "dataset" else name: table[name] for name in table.columns}
    return replace(table, columns=columns)


def _infer_dataset_column(table: TextTable) -> TextTable:
    """Add `dataset` if positives have several proteins or cell lines, so they are not pooled."""
    keys = [key for key in ("protein", "cell_line") if key in table]
    if "dataset" in table or all(len(table[key].unique()) == 1 for key in keys):
        return table
    positives = table.take(parse_window_fields(table)["label"].to_numpy() == 1)
    if len(positives.group_rows(keys)) < 2:  # only the negatives have other values
        return table
    datasets = pc.binary_join_element_wise(*(table[key] for key in keys), pa.scalar("_", TEXT))
    return replace(table, columns={**table.columns, "dataset": datasets})


def _read_headerless(path: Path, labelled: bool) -> TextTable | None:
    """Read a table of sequences without a header, or BED. Return None for any other file."""
    if layout := detect_headerless_layout(path, _is_sequence_row):
        table = _infer_column_names(read_rows(path, layout), labelled)
        if "sequence" in table:
            return table
    if any(map(_BED_ROW.match, read_first_lines(path, MAX_HEADER_LINE))):
        return _read_bed_windows(path, labelled)
    return None


def _is_sequence_row(cells: list[str]) -> bool:
    lengths = [len(cell) for cell in cells if re.fullmatch("(?i)[ACGTUN]+", cell)]
    has_label = any(normalize_cell(cell) in LABEL_BY_SPELLING for cell in cells)
    return max(lengths, default=0) >= (1 if has_label else _MIN_UNLABELLED_SEQUENCE_LENGTH)


def _infer_column_names(table: TextTable, labelled: bool) -> TextTable:
    """Rename each column of a headerless `table` whose content identifies a window field."""
    sample_size = min(len(table), _SAMPLE_ROW_COUNT)
    sample = table.take(np.linspace(0, len(table) - 1, sample_size).astype(int))
    names = list(table.columns)

    def matches_pattern(name: str, pattern: str) -> bool:
        matching_fraction = pc.mean(pc.match_substring_regex(sample[name], pattern)).as_py()
        return matching_fraction > _MIN_MATCHING_FRACTION

    starts_with_locus = (
        len(names) > 3
        and matches_pattern(names[1], r"^\d+$")
        and matches_pattern(names[2], r"^\d{2,}$")
        and not matches_pattern(names[0], SEQUENCE_PATTERN)
    )
    column_by_field = dict(zip(LOCUS_COLUMNS, names, strict=False)) if starts_with_locus else {}
    candidates_by_field = {
        field: [name for name in names if matches_pattern(name, pattern)]
        for field, pattern in _PATTERN_BY_FIELD.items()
    }
    if labelled and candidates_by_field["sequence"]:
        label_columns = [name for name in names if matches_pattern(name, _LABEL_PATTERN)]
        if not label_columns:
            raise make_missing_column_error(table.source, ["label"], ["sequence", "label"])
        varying_columns = [name for name in label_columns if len(table[name].unique()) > 1]
        candidates_by_field["label"] = varying_columns or label_columns
    for field, candidates in candidates_by_field.items():
        if len(candidates) > 1 and field in ("sequence", "label"):
            raise InputError(
                f"{table.source} has no header, and either {candidates[0]} or {candidates[1]} "
                f"could be the {field}. Add a header row."
            )
        if candidates:
            column_by_field[field] = candidates[0]
    if names[0] not in column_by_field.values():
        column_by_field.setdefault("id", names[0])
    field_columns = {field: table[name] for field, name in column_by_field.items()}
    other_columns = {name: table[name] for name in names if name not in column_by_field.values()}
    return replace(table, columns=field_columns | other_columns)


def _read_bed_windows(path: Path, labelled: bool) -> TextTable:
    """Read BED. If `labelled`, it is as `negcal export` writes it: label in column 5, fold in 7."""
    extra_columns = {"id": 3, "label": 4, "fold": 6, "column_8": 7} if labelled else {"id": 3}
    bed = read_bed(path, require_strand=False, extra_columns=extra_columns)
    # Column 7 is the fold only if it is the last column. In narrowPeak it is the signal value.
    if labelled and ((bed.pop("column_8") != "").any() or (bed.fold == "").all()):
        del bed["fold"]
    if labelled and (bed.label == "").all():
        raise InputError(
            f"{path} is BED with no label in column 5. Add it, or pass two files with "
            "--positives and --negatives."
        )
    table = TextTable.from_columns(str(path), bed.items())
    return replace(table, line_numbers=bed.index.to_numpy(), unit="line")
