"""A table of strings from any input format, with the file and line of each row."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.errors import InputError
from negcal_assets.core.formatting import format_count

TEXT = pa.large_string()
MISSING_VALUES = ("", "na", "nan", "n/a")  # in lower case
_MAX_INTEGER_DIGITS = 12

type Aliases = Mapping[str, str] | None
"""Column names, by the normalized form of an alternative spelling."""

type RequiredColumns = Sequence[str | tuple[str, ...]]
"""Column names. A tuple lists alternatives, of which one is required."""


@dataclass(frozen=True)
class TextTable:
    """Columns of stripped strings, with "" for an empty cell.

    Attributes:
        source: The name of the input, for error messages.
        columns: The [rows] cells of each column, by normalized name.
        line_numbers: The [rows] one-based positions in the input.
        unit: What `line_numbers` counts: "line", or "row" for Parquet and DataFrames.
        row_sources: The [rows] file names, if the table combines several files.
    """

    source: str
    columns: dict[str, pa.Array]
    line_numbers: np.ndarray
    unit: str = "line"
    row_sources: pa.Array | None = None

    @classmethod
    def from_columns(
        cls, source: str, columns: Iterable[tuple[Any, Any]], aliases: Aliases = None
    ) -> TextTable:
        """Convert the (header, values) `columns` of a DataFrame or a Parquet file to strings.

        Raises:
            InputError: There are no rows, or two columns have the same normalized name.
        """
        columns = list(columns)
        headers = [str(header) for header, _ in columns]
        names = resolve_unique_column_names(source, headers, aliases)
        text_columns = {
            name: _convert_to_text(values)
            for name, (_, values) in zip(names, columns, strict=True)
            if name
        }
        row_count = len(columns[0][1]) if columns else 0
        if not row_count:
            raise InputError(f"{source} has no rows. Add the rows.")
        return cls(source, text_columns, np.arange(row_count) + 1, "row")

    def __len__(self) -> int:
        return len(self.line_numbers)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> pa.Array:
        return self.columns[name]

    def take(self, rows: np.ndarray) -> TextTable:
        """Return the rows that `rows` selects, as integer indices or as a boolean mask."""
        if rows.dtype == bool and rows[: (row_count := int(rows.sum()))].all():
            # A prefix can be sliced without a copy.
            columns = {name: column[:row_count] for name, column in self.columns.items()}
            return replace(self, columns=columns, line_numbers=self.line_numbers[:row_count])
        indices = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(
            self,
            columns={name: column.take(indices) for name, column in self.columns.items()},
            line_numbers=self.line_numbers[indices],
            row_sources=None if self.row_sources is None else self.row_sources.take(indices),
        )

    def group_rows(self, names: Sequence[str]) -> dict[tuple[str, ...], np.ndarray]:
        """Return the row indices for each distinct tuple of values in the columns `names`.

        Groups are in order of first appearance. With no `names`, the one group is an all-true mask.
        """
        if not names:
            return {(): np.ones(len(self), bool)}
        keys = pa.table({**{name: self[name] for name in names}, "row": np.arange(len(self))})
        grouped = keys.group_by(list(names), use_threads=False).aggregate([("row", "list")])
        rows_by_key = {
            tuple(grouped[name][group_index].as_py() for name in names): rows.values.to_numpy()
            for group_index, rows in enumerate(grouped["row_list"])
        }
        return dict(sorted(rows_by_key.items(), key=lambda item: item[1][0]))

    def format_location(self, row: int) -> str:
        """Return the file and line of the row at index `row`, such as "a.tsv, line 3"."""
        source = self.source if self.row_sources is None else self.row_sources[row]
        return f"{source}, {self.unit} {self.line_numbers[row]}"

    def raise_on_invalid_rows(self, is_invalid: np.ndarray, name: str, hint: str) -> None:
        """Raise InputError for the first row, if any, in the [rows] mask `is_invalid`.

        The message has the row's location, its value in the column `name`, and `hint`.
        """
        if is_invalid.any():
            row = int(is_invalid.argmax())
            cell = self[name][row].as_py()[:60]
            raise InputError(
                f"{self.format_location(row)}: {name} is {repr(cell) if cell else 'empty'}. {hint}"
            )

    def is_empty(self, name: str) -> np.ndarray:
        """Return the [rows] mask of the empty cells in the column `name`."""
        return pc.binary_length(self[name]).to_numpy() == 0

    def parse_floats(self, name: str, *, allow_missing: bool | np.ndarray = False) -> np.ndarray:
        """Return the column `name` as [rows] finite floats, accepting a decimal comma.

        Args:
            name: The column.
            allow_missing: Whether a cell may be one of MISSING_VALUES, which is returned as NaN.
                It is one value for all rows, or a [rows] mask.

        Raises:
            InputError: Any other cell is not a finite number.
        """
        try:
            values = pc.cast(self[name], pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            text = pc.replace_substring(pc.replace_substring(self[name], ",", "."), "\u2212", "-")
            values = pd.to_numeric(text.to_numpy(False), errors="coerce").astype(float)
        if (is_invalid := ~np.isfinite(values)).any():
            is_missing = pc.is_in(pc.utf8_lower(self[name]), pa.array(MISSING_VALUES, TEXT))
            is_invalid &= ~(is_missing.to_numpy(False) & allow_missing)
            self.raise_on_invalid_rows(is_invalid, name, "Expected a finite number.")
        return values

    def parse_integers(self, name: str) -> np.ndarray:
        """Return the column `name` as [rows] non-negative int64, or raise InputError."""
        cells = self[name]
        if not pc.all(pc.ascii_is_decimal(cells)).as_py():
            # Three zeros are not removed, since "1,000" may have a thousands separator.
            cells = pc.replace_substring_regex(cells, r"[.,]00?$", "")
        is_in_range = pc.less_equal(pc.binary_length(cells), _MAX_INTEGER_DIGITS)
        is_valid = pc.and_(pc.ascii_is_decimal(cells), is_in_range).to_numpy(False)
        self.raise_on_invalid_rows(
            ~is_valid, name, "Expected a non-negative integer, without separators or an exponent."
        )
        return pc.cast(cells, pa.int64()).to_numpy()


def concatenate_tables(tables: Sequence[TextTable]) -> TextTable:
    """Return the rows of all `tables` in order. Raise InputError if their columns differ."""
    first, *others = tables
    if not others:
        return first
    for other in others:
        if differing_names := sorted(first.columns.keys() ^ other.columns.keys()):
            raise InputError(
                f"only one of {first.source} and {other.source} has a column "
                f"{differing_names[0]}. Use the same columns in every file."
            )
    columns = {name: pa.concat_arrays([table[name] for table in tables]) for name in first.columns}
    table_indices = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    row_sources = pa.DictionaryArray.from_arrays(table_indices, [table.source for table in tables])
    line_numbers = np.concatenate([table.line_numbers for table in tables])
    source = f"{first.source} (with {format_count(len(others), 'more file')})"
    return TextTable(source, columns, line_numbers, first.unit, row_sources)


def normalize_column_name(header: str, aliases: Aliases = None) -> str:
    """Return `header` in snake case (`Cell line` gives `cell_line`), mapped through `aliases`."""
    name = re.sub(r"[\s-]+", "_", header.strip().lstrip("#").strip().lower())
    return (aliases or {}).get(name, name)


def resolve_column_names(headers: Iterable[str], aliases: Aliases) -> list[str]:
    """Normalize `headers`, and apply each of `aliases` in order unless its name is already used."""
    names = [normalize_column_name(header) for header in headers]
    for alias, canonical_name in (aliases or {}).items():
        if alias in names and canonical_name not in names:
            names = [canonical_name if name == alias else name for name in names]
    return names


def resolve_unique_column_names(source: str, headers: Iterable[str], aliases: Aliases) -> list[str]:
    """Return `resolve_column_names`, or raise an InputError about `source` for a duplicate."""
    names = resolve_column_names(headers, aliases)
    if duplicates := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{source}: two columns are named {duplicates[0]}. Rename or remove one.")
    return names


def find_missing_columns(names: Iterable[str], required: RequiredColumns) -> list[str]:
    """Return the `required` columns that are not in `names`. A tuple gives its first name."""
    present_names = set(names)
    requirements = [(name,) if isinstance(name, str) else name for name in required]
    return [choices[0] for choices in requirements if present_names.isdisjoint(choices)]


def make_missing_column_error(
    source: str, missing_names: Sequence[str], required: RequiredColumns
) -> InputError:
    """Return the error for a table `source` that lacks `missing_names` of `required`."""
    return InputError(
        f"{source} has no column named {' or '.join(missing_names)}. "
        f"Add a header row with: {', '.join(find_missing_columns([], required))}."
    )


def to_contiguous_array(column: Any) -> pa.Array:
    """Return the Arrow array or chunked array `column` as one array, copying only if needed."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def encode_values(column: Any) -> tuple[np.ndarray, pa.Array]:
    """Dictionary-encode `column`: return [rows] codes (-1 for null) and the distinct values."""
    encoded = to_contiguous_array(column).dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary


def _convert_to_text(column: Any) -> pa.Array:
    try:
        array = (
            column if isinstance(column, pa.ChunkedArray) else pa.array(column, from_pandas=True)
        )
        text = to_contiguous_array(array.cast(TEXT))
    except pa.ArrowException:  # mixed types, or objects such as Biopython's Seq
        values = column.to_pylist() if isinstance(column, pa.ChunkedArray) else column
        text = pa.array([None if value is None else str(value) for value in values], TEXT)
    return pc.ascii_trim_whitespace(text.fill_null(""))
