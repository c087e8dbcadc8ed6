"""BED and narrowPeak files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.errors import InputError
from negcal_assets.readers.delimited import detect_delimiter, split_columns, split_line
from negcal_assets.readers.text import read_text
from negcal_assets.readers.text_table import TEXT, TextTable

_INTERVAL_COLUMNS = {"chrom": 0, "start": 1, "end": 2, "strand": 5}
_MAX_HEADER_LINE_COUNT = 3  # titles and a header, not counting ignored lines
_IGNORED_LINE = r'^[\s,;"]*(#|$)|^"?(track|browser)\b'
# R writes 100000 as 1e+05, which is exact. A spreadsheet's 1.2E+08 is rounded, so it is rejected.
_COORDINATE = r"^(\d{1,12}(\.0+)?|\d(\.\d{1,4})?e\+0[4-9])$"
_CHROMOSOME = re.compile(r"[^\s,;]+")
_NUMBER = re.compile(r"-?\d[\d.eE+]*(?![^\s,;])")


def read_bed(
    path: Path, *, require_strand: bool = True, extra_columns: dict[str, int] | None = None
) -> pd.DataFrame:
    """Read the intervals of a BED or narrowPeak file.

    Args:
        path: The file, with any delimiter that a table may have.
        require_strand: Reject a row whose strand is not `+` or `-`. Otherwise its strand is `.`.
        extra_columns: The zero-based indices of other columns to return as text, by name.

    Returns:
        The columns `chrom`, `start`, `end` (half-open), those of `extra_columns`, and `strand`,
        indexed by line number.

    Raises:
        InputError: The file is unreadable, is not BED, or has an invalid row.
    """
    extra_columns = extra_columns or {}
    lines = pc.split_pattern(pa.array([read_text(path)], TEXT), "\n").flatten()
    table = _split_rows(path, lines, _INTERVAL_COLUMNS | extra_columns)

    def raise_on_invalid_rows(is_invalid: np.ndarray, message: str) -> None:
        if is_invalid.any():
            row = int(is_invalid.argmax())
            excerpt = lines[table.line_numbers[row] - 1].as_py()[:80].replace("\t", " ")
            raise InputError(f"{table.format_location(row)} ({excerpt}): {message}")

    def parse_coordinates(name: str) -> np.ndarray:
        is_valid = pc.match_substring_regex(table[name], _COORDINATE).to_numpy(False)
        raise_on_invalid_rows(
            ~is_valid, f"{name} must be a non-negative integer. Fix or remove the line."
        )
        return pc.cast(table[name], pa.float64()).to_numpy().astype(int)

    starts, ends = parse_coordinates("start"), parse_coordinates("end")
    raise_on_invalid_rows(
        starts > ends, "start is after end. Write the smaller coordinate first, on either strand."
    )
    is_plus, is_minus = (pc.equal(table["strand"], sign).to_numpy(False) for sign in "+-")
    if require_strand:
        raise_on_invalid_rows(
            ~(is_plus | is_minus),
            "column 6 gives no strand (+ or -), and the strand determines the RNA sequence. "
            "Add it, or in a study set strand_from_annotation: true.",
        )
    columns = {
        "chrom": table["chrom"].dictionary_encode().to_pandas().array,
        "start": starts,
        "end": ends,
        **{name: table[name].to_numpy(False) for name in extra_columns},
        "strand": pd.Categorical.from_codes(is_plus + 2 * is_minus, [".", "+", "-"]),
    }
    return pd.DataFrame(columns, table.line_numbers)


def _split_rows(path: Path, lines: pa.Array, column_indices: dict[str, int]) -> TextTable:
    """Return the columns `column_indices` of the data rows among `lines`."""
    line_indices = np.flatnonzero(~pc.match_substring_regex(lines, _IGNORED_LINE).to_numpy(False))
    header_line_count, delimiter = _find_first_row(path, lines, line_indices)
    line_indices = line_indices[header_line_count:]
    rows = lines.take(line_indices)
    text = pc.binary_join(
        pa.LargeListArray.from_arrays([0, len(rows)], rows), pa.scalar("\n", TEXT)
    )
    # BED has no quoting, so a stray quotation mark in a name must not join lines.
    body = text[0].as_buffer().to_pybytes().replace(b'"', b"") + b"\n"
    # BED allows tabs and spaces in one file. Names may contain spaces if every row has tabs.
    if delimiter == "\t" and not pc.all(pc.match_substring(rows, "\t")).as_py():
        delimiter = " "
    if delimiter == " ":
        body = body.replace(b"\t", b" ")
    column_count = len(split_line(body[: body.index(b"\n")].decode(), delimiter))
    columns, _ = split_columns(path, body, delimiter, column_count, list(column_indices.values()))
    named_columns = dict(zip(column_indices, map(pc.utf8_trim_whitespace, columns), strict=True))
    return TextTable(str(path), named_columns, line_indices + 1)


def _find_first_row(path: Path, lines: pa.Array, line_indices: np.ndarray) -> tuple[int, str]:
    """Return how many of `line_indices` precede the first data row, and that row's delimiter."""
    for header_line_count, line_index in enumerate(line_indices[: _MAX_HEADER_LINE_COUNT + 1]):
        if delimiter := detect_delimiter(lines[line_index].as_py().replace('"', ""), _is_bed_row):
            return header_line_count, delimiter
    cause = f", line {line_indices[0] + 1} is not BED" if len(line_indices) else " has no intervals"
    raise InputError(
        f"{path}{cause}. Expected the columns: chrom, start, end, name, score, strand."
    )


def _is_bed_row(cells: list[str]) -> bool:
    # One numeric coordinate suffices, so that an invalid first row is not skipped as a header.
    return (
        len(cells) >= 3
        and bool(_CHROMOSOME.fullmatch(cells[0]))
        and any(map(_NUMBER.match, cells[1:3]))
    )
