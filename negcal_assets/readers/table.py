"""Tables with named columns, from delimited text, Parquet or a DataFrame."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import require_file
from negcal_assets.readers.delimited import (
    NON_SPACE_DELIMITERS,
    RowPredicate,
    detect_delimiter,
    split_columns,
    split_line,
)
from negcal_assets.readers.lines import read_first_lines, read_line_blocks
from negcal_assets.readers.text_table import (
    TEXT,
    Aliases,
    RequiredColumns,
    TextTable,
    find_missing_columns,
    make_missing_column_error,
    resolve_column_names,
    resolve_unique_column_names,
)

MAX_HEADER_LINE = 50
# Appended to the text. It is parsed as a row of its own unless a quotation mark is unclosed.
_SENTINEL_LINE = "#end"


@dataclass(frozen=True)
class Layout:
    """The structure of a delimited file, whose rows start after `skipped_line_count` lines."""

    delimiter: str
    headers: list[str]
    skipped_line_count: int


def read_table(path: Path, required: Sequence[str], aliases: Aliases = None) -> pd.DataFrame:
    """Return `read_text_table` as a DataFrame of strings, indexed by line number."""
    table = read_text_table(path, required, aliases)
    columns = {name: column.to_numpy(False) for name, column in table.columns.items()}
    return pd.DataFrame(columns, table.line_numbers)


def parse_float_column(path: Path, column: pd.Series, *, allow_empty: bool = False) -> pd.Series:
    """Parse a `column` of `read_table(path)` as finite floats, accepting a decimal comma.

    Raises:
        InputError: A cell is not a finite number. With `allow_empty`, a missing value is NaN.
    """
    name = str(column.name)
    table = TextTable(str(path), {name: pa.array(column, TEXT)}, column.index.to_numpy())
    values = table.parse_floats(name, allow_missing=allow_empty)
    return pd.Series(values, column.index, name=name, copy=True)


def require_nonempty_cells(path: Path, table: pd.DataFrame, column_names: Sequence[str]) -> None:
    """Raise InputError if `table`, from `read_table(path)`, has an empty cell in `column_names`."""
    for name in column_names:
        if (is_empty := table[name] == "").any():
            raise InputError(f"{path}, line {is_empty.idxmax()}: {name} is empty. Add a value.")


def read_text_table(
    source: Path | pd.DataFrame,
    required: RequiredColumns,
    aliases: Aliases = None,
    read_headerless: Callable[[Path], TextTable | None] = lambda path: None,
) -> TextTable:
    """Read a table as stripped text, skipping titles, comments, empty rows and repeated headers.

    Args:
        source: A delimited text file, a Parquet file or a DataFrame.
        required: The columns that the table must have. They identify the header line.
        aliases: Column names by alternative spelling.
        read_headerless: The fallback for a text file in which no line names the first required
            column. It returns None if it does not recognize the file either.

    Raises:
        InputError: The table is unreadable or malformed, has no rows, or lacks a required column.
    """
    if isinstance(source, pd.DataFrame):
        has_named_index = source.index.name is not None and source.index.name not in source
        frame = source.reset_index() if has_named_index else source
        table = TextTable.from_columns("the DataFrame", frame.items(), aliases)
    elif is_parquet(source):
        table = _read_parquet(source, aliases)
    else:
        layout, missing_names = _find_header(source, required, aliases)
        if layout:
            return read_rows(source, layout, aliases)
        first_required_name = find_missing_columns([], required)[0]
        if first_required_name in missing_names and (headerless_table := read_headerless(source)):
            return headerless_table
        raise make_missing_column_error(str(source), missing_names, required)
    if missing_names := find_missing_columns(table.columns, required):
        raise make_missing_column_error(table.source, missing_names, required)
    return table


def is_parquet(path: Path) -> bool:
    """Return whether `path` has Parquet's magic bytes or suffix. Raise InputError if missing."""
    require_file(path)
    try:
        with path.open("rb") as stream:
            magic_bytes = stream.read(5)
    except PermissionError:
        return False  # the text reader reports the error
    return magic_bytes == b"PAR1\x15" or path.suffix.lower() == ".parquet"


def detect_headerless_layout(path: Path, is_data_row: RowPredicate) -> Layout | None:
    """Return the layout of `path` if its first line after titles and comments is a data row.

    The columns are named `column_1`, `column_2` and so on. Return None for any other file.
    """
    for line_index, line in enumerate(read_first_lines(path, MAX_HEADER_LINE)):
        if line.startswith("#"):
            continue
        if delimiter := detect_delimiter(line, is_data_row):
            column_count = len(split_line(line, delimiter))
            return Layout(delimiter, [f"column_{i + 1}" for i in range(column_count)], line_index)
        splits = (split_line(line, delimiter) for delimiter in NON_SPACE_DELIMITERS)
        if any(sum(map(bool, cells)) > 1 for cells in splits):  # a title has only one cell
            break
    return None


def read_rows(path: Path, layout: Layout, aliases: Aliases = None) -> TextTable:
    """Read the delimited file `path` with a known `layout`. Columns without a header are dropped.

    Raises:
        InputError: The file is unreadable or malformed, or has no rows.
    """
    names = resolve_unique_column_names(str(path), layout.headers, aliases)
    body = b"".join([*read_line_blocks(path), f"\n{_SENTINEL_LINE}\n".encode()])
    body = body.split(b"\n", layout.skipped_line_count)[-1]
    columns, overflow = split_columns(path, body, layout.delimiter, len(names), range(len(names)))
    columns.append(overflow)
    lines_per_row = np.ones(len(overflow), np.int64)
    if b'"' in body:
        lines_per_row += sum(pc.count_substring(column, "\n").to_numpy() for column in columns)
    line_numbers = layout.skipped_line_count + 1 + np.cumsum(lines_per_row) - lines_per_row
    if columns[0][-1].as_py() != _SENTINEL_LINE:
        raise InputError(
            f"{path}, line {line_numbers[-1]}: a quotation mark is never closed. Fix the quoting."
        )
    columns = [pc.utf8_trim_whitespace(column) for column in columns]
    has_value = [pc.binary_length(column).to_numpy() > 0 for column in columns]
    # Files that were concatenated with `cat` repeat their header.
    equals_header = [
        pc.equal(column, header.strip()).to_numpy(False)
        for column, header in zip(columns, layout.headers, strict=False)
    ]
    is_data_row = np.any(has_value, axis=0) & ~np.all(equals_header, axis=0)
    is_data_row &= ~pc.starts_with(columns[0], "#").to_numpy(False)
    if not is_data_row.any():
        raise InputError(f"{path} has a header and no rows. Add the rows.")
    if (has_overflow := is_data_row & has_value[-1]).any():
        raise InputError(
            f"{path}, line {line_numbers[has_overflow.argmax()]} has more cells than the "
            f"{len(names)} columns. Name every column, and quote text that contains the delimiter."
        )
    named_columns = {name: column for name, column in zip(names, columns, strict=False) if name}
    return TextTable(str(path), named_columns, line_numbers).take(is_data_row)


def _find_header(
    path: Path, required: RequiredColumns, aliases: Aliases
) -> tuple[Layout | None, list[str]]:
    """Return the layout, or None and the required columns that the best candidate line lacks."""
    fewest_missing_names = find_missing_columns([], required)
    lines = read_first_lines(path, MAX_HEADER_LINE)
    # The space is tried last, since a title may contain the column names as words.
    for delimiters in (NON_SPACE_DELIMITERS, [" "]):
        for line_number, line in enumerate(lines, 1):
            next_lines = lines[line_number:]
            for delimiter in delimiters:
                headers = split_line(line, delimiter)
                names = resolve_column_names(headers, aliases)
                missing_names = find_missing_columns(names, required)
                if not missing_names and _has_r_row_names(line, delimiter, next_lines):
                    return Layout(delimiter, ["", *headers], line_number), []
                may_be_prose = line.startswith("#") or delimiter == " "
                if may_be_prose and not _matches_next_row(line, delimiter, next_lines):
                    continue
                if not missing_names:
                    return Layout(delimiter, headers, line_number), []
                fewest_missing_names = min(fewest_missing_names, missing_names, key=len)
    return None, fewest_missing_names


def _has_r_row_names(header_line: str, delimiter: str, next_lines: list[str]) -> bool:
    """Detect R's write.table format, whose first column of quoted row numbers has no header."""
    rows = [line for line in next_lines if line.strip()]
    header_count = len(split_line(header_line, delimiter))
    return (
        header_line.startswith('"')
        and bool(rows)
        and all(
            re.match(r'"\d+"', row)
            and len(cells := split_line(row, delimiter)) == header_count + 1
            and cells[-1]
            for row in rows
        )
    )


def _matches_next_row(line: str, delimiter: str, next_lines: list[str]) -> bool:
    """Return whether `line` splits like the next row, as a header does and a title does not."""
    row = next((text for text in next_lines if text.strip() and text[0] != "#"), line)
    extra_cell_count = len(split_line(line, delimiter)) - len(split_line(row, delimiter))
    counts_match = extra_cell_count == 0 if line.startswith("#") else extra_cell_count >= 0
    return counts_match and (delimiter == "\t" or "\t" not in row)


def _read_parquet(path: Path, aliases: Aliases) -> TextTable:
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is truncated, or is not Parquet ({error}). Download or copy it again."
        ) from None
    return TextTable.from_columns(
        str(path), zip(table.column_names, table.columns, strict=True), aliases
    )
