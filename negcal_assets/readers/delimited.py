"""Delimiter detection and splitting into columns, for tables and BED files."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from negcal_assets.core.errors import InputError
from negcal_assets.readers.lines import BLOCK_BYTES
from negcal_assets.readers.text_table import TEXT, to_contiguous_array

# The space is tried last, since it also separates the words of a title or of a cell.
NON_SPACE_DELIMITERS = ("\t", ",", ";")
DELIMITERS = (*NON_SPACE_DELIMITERS, " ")

type RowPredicate = Callable[[list[str]], bool]
"""Returns whether the stripped cells of a line are a data row."""


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the unquoted cells of `line`. Consecutive spaces count as one `delimiter`."""
    return _parse_row([line[: csv.field_size_limit()].strip(" ")], delimiter)


def detect_delimiter(line: str, is_data_row: RowPredicate) -> str | None:
    """Return the first of DELIMITERS that splits `line` into a data row, or None."""
    for delimiter in DELIMITERS:
        if is_data_row([cell.strip() for cell in split_line(line, delimiter)]):
            return delimiter
    return None


def split_columns(
    path: Path, body: bytes, delimiter: str, column_count: int, column_indices: Sequence[int]
) -> tuple[list[pa.Array], pa.Array]:
    """Split delimited text into columns, with one row per record, blank lines included.

    Args:
        path: The file that `body` is from, for error messages.
        body: Valid UTF-8 with LF line endings. A quoted cell may span lines.
        delimiter: One of DELIMITERS.
        column_count: The usual number of cells per row. Other rows are parsed more slowly.
        column_indices: The zero-based indices of the columns to return.

    Returns:
        The requested columns, with "" where a row is too short, and each row's overflow: its
        cells after the first `column_count`, concatenated. Cells are not stripped.

    Raises:
        InputError: `body` cannot be parsed.
    """
    if delimiter == " ":
        body = _collapse_spaces(body)
    elif b'"' in body:
        body = body.replace(f'{delimiter} "'.encode(), f'{delimiter}"'.encode())
    ragged_records: dict[int, str] = {}  # by row index

    def collect_ragged_record(row: arrow_csv.InvalidRow) -> str:
        ragged_records[row.number - 1] = row.text
        return "skip"

    keys = list(map(str, range(column_count)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body),
            arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=collect_ragged_record,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(keys, TEXT),
                include_columns=[keys[index] for index in column_indices if index < column_count],
            ),
        )
        ragged_rows = [_parse_row(io.StringIO(text), delimiter) for text in ragged_records.values()]
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(f"{path} cannot be parsed ({error}). Check its quotation marks.") from None
    overflow = pa.repeat(pa.scalar("", TEXT), len(table))
    columns = [
        to_contiguous_array(table[keys[index]]) if index < column_count else overflow
        for index in column_indices
    ]
    if not ragged_rows:
        return columns, overflow
    is_ragged = np.zeros(len(table) + len(ragged_rows), bool)
    is_ragged[list(ragged_records)] = True
    file_order = np.where(is_ragged, len(table) + np.cumsum(is_ragged), np.cumsum(~is_ragged)) - 1

    def insert_ragged_cells(column: pa.Array, cell_range: slice) -> pa.Array:
        ragged_cells = pa.array(["".join(row[cell_range]) for row in ragged_rows], TEXT)
        return pa.concat_arrays([column, ragged_cells]).take(file_order)

    columns = [
        insert_ragged_cells(column, slice(index, index + 1))
        for index, column in zip(column_indices, columns, strict=True)
    ]
    return columns, insert_ragged_cells(overflow, slice(column_count, None))


def _parse_row(lines: Iterable[str], delimiter: str) -> list[str]:
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])


def _collapse_spaces(body: bytes) -> bytes:
    """Reduce each run of spaces to one, and remove those at the start and the end of a line."""
    while b"  " in body:  # several times faster than a regular expression
        body = body.replace(b"  ", b" ")
    return body.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
