"""Parsing and validation of the columns that describe a window, in windows and score files."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.chromosomes import get_natural_sort_key
from negcal_assets.core.tsv import unescape_formulas
from negcal_assets.readers import limits
from negcal_assets.readers.text_table import MISSING_VALUES, TEXT, TextTable, encode_values

_ALIASES_BY_COLUMN = {
    "sequence": "seq sequences seqs rna dna text",
    "label": "labels class y y_true target",
    "id": "seq_id sequence_id window_id name",
    "chrom": "chr chromosome seqname seqnames",
    "start": "chromstart",
    "end": "chromend stop",
    "locus": "location coordinates",
    "fold": "fold_id cv_fold",
    "pair": "pair_id",
    "split": "set subset partition",
}
COLUMN_ALIASES = {
    alias: name for name, aliases in _ALIASES_BY_COLUMN.items() for alias in aliases.split()
}
LOCUS_COLUMNS = ("chrom", "start", "end")
LABEL_BY_SPELLING = {
    **dict.fromkeys(["1", "+1", "true", "positive", "pos", "yes", "bound"], 1),
    **dict.fromkeys(["0", "-1", "false", "negative", "neg", "no", "unbound"], 0),
}
IS_TEST_BY_SPLIT = {
    **dict.fromkeys(["test", "testing", "held_out", "held-out", "heldout", "holdout"], True),
    **dict.fromkeys(["train", "training", "val", "valid", "validation", "dev"], False),
}
_STRAND_BY_SPELLING = {"+": "+", "-": "-", "\u2212": "-", "1": "+", "-1": "-"}
ZERO_FRACTION_PATTERN = r"([.,]0+)?(e[+-]?0+)?"  # the suffix of 1.0 and of 1.000e+00
LOCUS_PATTERN = (
    r"(?P<chrom>[\w.]+):(?P<start>\d{1,12})-(?P<end>\d{1,12})"
    r"(?:[(:_](?P<strand>[+-])|\D|$)"
)


def normalize_cell(cell: str) -> str:
    """Return `cell` in lower case, with an integer that was saved as a float (1.0) restored (1)."""
    return re.sub(rf"(?<=\d){ZERO_FRACTION_PATTERN}$", "", cell.lower().replace("\u2212", "-"))


def parse_window_fields(table: TextTable) -> pa.Table:
    """Parse the columns of `table` that describe a window.

    Returns:
        Those of `id`, `chrom`, `start`, `end`, `strand`, `label`, `pair`, `split`, `fold` and
        `sequence` that `table` provides, with null for a missing value. `label` is 0 or 1, and
        `split` is true for test rows.

    Raises:
        InputError: A cell is invalid. The message names its line.
    """
    fields: dict[str, Any] = {}
    if "id" in table:
        fields["id"] = unescape_formulas(_replace_empty_with_null(table, "id"))
    fields |= _parse_locus(table)
    if "label" in table:
        fields["label"] = _parse_labels(table)
    if "pair" in table:
        is_unpaired = pc.is_in(table["pair"], pa.array(["", "NA", "nan", "NaN", ".", "-1"], TEXT))
        fields["pair"] = pc.if_else(is_unpaired, None, table["pair"])
    if "split" in table:
        fields["split"] = _map_cells(
            table["split"], lambda cell: IS_TEST_BY_SPLIT.get(cell.lower()), pa.bool_()
        )
        table.raise_on_invalid_rows(
            _is_null(fields["split"]), "split", "Use train, valid or test, or rename the column."
        )
    if "fold" in table:
        fields["fold"] = _map_cells(table["fold"], _parse_fold, TEXT)
        if "split" not in table:
            table.raise_on_invalid_rows(
                _is_null(fields["fold"]), "fold", "Assign every row a fold, or remove the column."
            )
    if "sequence" in table:
        is_too_long = pc.binary_length(table["sequence"]).to_numpy() > limits.MAX_SEQUENCE_LENGTH
        hint = f"It is over the limit of {limits.MAX_SEQUENCE_LENGTH:,} nt. Split it into windows."
        table.raise_on_invalid_rows(is_too_long, "sequence", hint)
        fields["sequence"] = table["sequence"]
    return pa.table(fields)


def has_complete_column(rows: pa.Table, name: str) -> bool:
    """Return whether `rows` has the column `name`, with no nulls."""
    return name in rows.column_names and not rows[name].null_count


def is_shuffled_negative(rows: pa.Table) -> np.ndarray:
    """Return the [rows] mask of shuffled negatives, whose locus is that of their positive."""
    if "id" not in rows.column_names:
        return np.zeros(len(rows), bool)
    return pc.match_substring(rows["id"], "shuf").fill_null(False).to_numpy()


def encode_in_natural_order(
    column: Any, normalize: Callable[[str], str] = str
) -> tuple[np.ndarray, list[str]]:
    """Dictionary-encode `column`, so that the codes do not depend on the order of the rows.

    Returns:
        The [rows] codes, with -1 for null, and the distinct values after `normalize`, in natural
        sort order.
    """
    codes, values = encode_values(column)
    normalized_values = [normalize(value) for value in values.to_pylist()]
    sorted_values = sorted(set(normalized_values), key=get_natural_sort_key)
    code_by_value = {value: code for code, value in enumerate(sorted_values)}
    sorted_codes = np.array([*(code_by_value[value] for value in normalized_values), -1])
    return sorted_codes[codes], sorted_values


def _parse_fold(cell: str) -> str | None:
    fold = normalize_cell(cell)
    return None if fold in MISSING_VALUES else fold


def _parse_labels(table: TextTable) -> pa.Array:
    cells = table["label"]
    labels = _map_cells(cells, lambda cell: LABEL_BY_SPELLING.get(normalize_cell(cell)), pa.int8())
    table.raise_on_invalid_rows(
        _is_null(labels), "label", "Use 1 or 0, true or false, positive or negative."
    )
    original_spellings = {normalize_cell(cell): cell for cell in cells.unique().to_pylist()}
    if {"0", "-1"} <= set(original_spellings):
        is_minus_one = pc.equal(cells, original_spellings["-1"]).to_numpy(False)
        table.raise_on_invalid_rows(
            is_minus_one, "label", "Other rows have 0. Use only one of 0 and -1 for negatives."
        )
    return labels


def _parse_locus(table: TextTable) -> dict[str, Any]:
    """Return the locus fields, from their own columns or from text such as `chr1:5-9(+)`."""
    strand_field = {}
    if "strand" in table:
        strand_field["strand"] = _map_cells(table["strand"], _STRAND_BY_SPELLING.get, TEXT)
    if all(name in table for name in LOCUS_COLUMNS):
        return _parse_locus_columns(table) | strand_field
    if "chrom" in table:
        return {"chrom": _replace_empty_with_null(table, "chrom")}
    for name in filter(table.__contains__, ("locus", "header", "id")):
        matches = pc.extract_regex(table[name], LOCUS_PATTERN)
        if matches.null_count < len(matches):
            chromosomes, starts, ends, strands = matches.flatten()
            coordinates = pc.cast(starts, pa.int64()), pc.cast(ends, pa.int64())
            return {
                # An id such as `pos_chr1:5-9` has a prefix before the chromosome.
                "chrom": _map_cells(chromosomes, lambda c: re.sub(r"^\w*_(?=chr)", "", c), TEXT),
                "start": pc.min_element_wise(*coordinates),
                "end": pc.max_element_wise(*coordinates),
                "strand": pc.if_else(pc.equal(strands, ""), None, strands),
                **strand_field,
            }
    return {}


def _parse_locus_columns(table: TextTable) -> dict[str, Any]:
    # Synthetic negatives have no locus, and get nulls.
    has_locus = ~pc.is_in(table["chrom"], pa.array(["", ".", "NA"], TEXT)).to_numpy(False)
    rows = table.take(has_locus)
    starts, ends = rows.parse_integers("start"), rows.parse_integers("end")
    rows.raise_on_invalid_rows(
        starts > ends, "start", "It is after end. Write the smaller coordinate first."
    )
    indices = pa.array(np.cumsum(has_locus) - 1, mask=~has_locus)
    columns = (rows["chrom"], pa.array(starts), pa.array(ends))
    return {name: column.take(indices) for name, column in zip(LOCUS_COLUMNS, columns, strict=True)}


def _map_cells(cells: pa.Array, convert: Callable[[str], Any], data_type: pa.DataType) -> pa.Array:
    """Map `cells` through `convert`, which is called once per distinct value."""
    encoded = cells.dictionary_encode()
    converted_values = list(map(convert, encoded.dictionary.to_pylist()))
    return pa.array(converted_values, data_type).take(encoded.indices)


def _replace_empty_with_null(table: TextTable, name: str) -> pa.Array:
    is_empty = table.is_empty(name)
    return pc.if_else(is_empty, None, table[name]) if is_empty.any() else table[name]


def _is_null(column: pa.Array) -> np.ndarray:
    return column.is_null().to_numpy(False)
