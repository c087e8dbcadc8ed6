"""Which row of a score file belongs to which window."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.chromosomes import normalize_chromosome
from negcal_assets.core.errors import InputError
from negcal_assets.core.sequences import Sequences
from negcal_assets.readers.text_table import TextTable, encode_values, to_contiguous_array
from negcal_assets.readers.window_fields import (
    LOCUS_COLUMNS,
    encode_in_natural_order,
    has_complete_column,
    is_shuffled_negative,
)

KEY_FIELDS = ("id", "locus", "sequence")
VALIDATED_FIELDS = ("label", "fold", "split", "locus", "sequence", "shuffle")
_SHUFFLE_CHECKSUM = r"^.*shuffled-([0-9a-f]{8})$|^.*$"


class RowMatcher:
    """Matches a row to a window if they agree in the key and in every other field that both have.

    Args:
        windows: The windows' fields.
        rows: The fields of the score file's rows.
        table: The score file, for locations in error messages.

    Attributes:
        key: The first of KEY_FIELDS that matches the most windows.
        is_matched: A mask of the rows that match a window.

    Raises:
        InputError: No row matches, or a row has a window's key and contradicts it.
    """

    def __init__(self, windows: pa.Table, rows: pa.Table, table: TextTable) -> None:
        self._windows, self._rows, self._table = windows, rows, table
        window_count = len(windows)
        codes = {
            name: field_codes
            for name in {*KEY_FIELDS, *VALIDATED_FIELDS}
            if (field_codes := self._encode_field(name)) is not None
        }
        match_counts = {
            key: np.isin(codes[key][:window_count], codes[key][window_count:]).sum()
            for key in KEY_FIELDS
            if key in codes
        }
        if not any(match_counts.values()):
            raise InputError(
                f"{table.source}: no row has the {' or '.join(match_counts or KEY_FIELDS)} of any "
                "window. Give the scores of these windows, with an id, locus or sequence as the "
                "windows have it."
            )
        self.key = max(match_counts, key=match_counts.__getitem__)
        validated = {name: codes[name] for name in VALIDATED_FIELDS if name in codes}
        identities = _combine_codes([codes[self.key], *validated.values()])
        self._window_identities, self._row_identities = np.split(identities, [window_count])
        self.is_matched = np.isin(self._row_identities, self._window_identities)

        window_keys, row_keys = np.split(codes[self.key], [window_count])
        if (is_contradictory := ~self.is_matched & np.isin(row_keys, window_keys)).any():
            row = int(is_contradictory.argmax())
            window = int((window_keys == row_keys[row]).argmax())
            name = next(
                name
                for name, field_codes in validated.items()
                if field_codes[window] != field_codes[window_count + row]
            )
            raise InputError(
                f"{table.format_location(row)}: {name} is {_format_field(rows, row, name)}, but "
                f"the window with this {self.key} has {_format_field(windows, window, name)}. "
                "Score these windows again, or give the windows that were scored."
            )

    def select_rows(
        self,
        scores: np.ndarray,
        row_mask: np.ndarray | bool = True,
        window_mask: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Choose a row within `row_mask` for each window within `window_mask`.

        Indistinguishable windows take their rows in order. Where that could give a score to the
        wrong class or fold, or the counts differ, the rows' `scores` must agree.

        Returns:
            Each window's row or -1, and a mask of the rows that match only outside `window_mask`.

        Raises:
            InputError: Rows for one window have different scores.
        """
        selected_rows = np.full(len(self._windows), -1)
        windows = (
            np.arange(len(selected_rows)) if window_mask is None else np.flatnonzero(window_mask)
        )
        window_identities = self._window_identities[windows]
        identity_count = int(max(self._window_identities.max(), self._row_identities.max())) + 1
        window_counts = np.bincount(window_identities, minlength=identity_count)
        is_outside = row_mask & self.is_matched & (window_counts[self._row_identities] == 0)

        candidates = np.flatnonzero(row_mask & self.is_matched & ~is_outside)
        candidates = candidates[np.argsort(self._row_identities[candidates], kind="stable")]
        row_identities = self._row_identities[candidates]
        row_counts = np.bincount(row_identities, minlength=identity_count)
        first_candidate, offsets = np.cumsum(row_counts) - row_counts, np.zeros(len(windows), int)
        if row_counts.max() > 1:
            representatives = np.unique(self._equivalence_classes[windows], return_index=True)[1]
            class_counts = np.bincount(window_identities[representatives], minlength=identity_count)
            is_in_order = (row_counts == window_counts) & (class_counts == 1)
            # The tolerance allows for a network's rounding, which differs between batches.
            first_scores = scores[candidates[first_candidate[row_identities]]]
            is_equal = np.isclose(scores[candidates], first_scores, 1e-4, 1e-6)
            is_equal = is_equal.reshape(len(candidates), -1).all(axis=1)
            if (is_conflicting := ~is_equal & ~is_in_order[row_identities]).any():
                location = self._table.format_location(candidates[is_conflicting.argmax()])
                raise InputError(
                    f"{location}: an earlier row has this {self.key} and another score. "
                    "Remove one, or give each window its own id."
                )
            occurrences = pd.Series(window_identities).groupby(window_identities).cumcount()
            offsets = occurrences.to_numpy() * is_in_order[window_identities]
        has_row = row_counts[window_identities] > 0
        positions = np.where(has_row, first_candidate[window_identities] + offsets, -1)
        selected_rows[windows] = np.append(candidates, -1)[positions]
        return selected_rows, is_outside

    @cached_property
    def _equivalence_classes(self) -> np.ndarray:
        """Equal codes for windows that could exchange scores without changing any result."""
        names = {"label", "fold", "split", "sequence"} & set(self._windows.column_names)
        columns = (encode_values(self._windows[name])[0] for name in names)
        return _combine_codes([self._window_identities, *columns])

    def _encode_field(self, name: str) -> np.ndarray | None:
        """Return codes for the windows and then the rows, or None unless both have the field."""
        tables = (self._windows, self._rows)
        if name == "locus":
            parts = [self._encode_field(part) for part in (*LOCUS_COLUMNS, "strand")]
            if any(part is None for part in parts[:-1]):
                return None
            return _combine_codes([part for part in parts if part is not None])
        column_name = "id" if name == "shuffle" else name
        if not all(has_complete_column(table, column_name) for table in tables):
            return None
        if name == "shuffle" and not all(is_shuffled_negative(table).any() for table in tables):
            return None
        column = pa.concat_arrays([to_contiguous_array(table[column_name]) for table in tables])
        if name == "chrom":
            return encode_in_natural_order(column, normalize_chromosome)[0]
        if name == "shuffle":
            column = pc.replace_substring_regex(column, _SHUFFLE_CHECKSUM, r"\1")
        if name == "sequence":
            column = Sequences.from_strings(column).to_arrow()
        return encode_values(column)[0]


def _combine_codes(columns: Iterable[np.ndarray]) -> np.ndarray:
    """Return one code for each distinct combination of the columns' codes."""
    first, *others = columns
    combined = first.astype(np.int64)
    for codes in others:
        paired = pa.array(combined * (int(codes.max()) + 2) + codes)
        combined = encode_values(paired)[0].astype(np.int64)
    return combined


def _format_field(table: pa.Table, row: int, name: str) -> str:
    cells = table.slice(row, 1).to_pylist()[0]
    if name == "locus":
        return f"{cells['chrom']}:{cells['start']}-{cells['end']}({cells.get('strand') or '.'})"
    if name == "split":
        return "test" if cells[name] else "train"
    return str(cells["id" if name == "shuffle" else name])[:120]
