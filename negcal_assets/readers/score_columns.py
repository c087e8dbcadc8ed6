"""One model's scores, as columns of a table."""

import re
from dataclasses import dataclass, field

import numpy as np

from negcal_assets.core.chromosomes import get_natural_sort_key
from negcal_assets.core.errors import InputError, format_unknown_name
from negcal_assets.readers.text_table import TextTable, normalize_column_name


@dataclass(frozen=True, eq=False)
class ScoreColumns:
    """Scores as the user wrote them.

    Attributes:
        values: [rows], or the [rows, folds] score matrix, with NaN where a row has no score.
        fold_names: The fold of each column of a matrix.
    """

    source_name: str
    values: np.ndarray
    fold_names: list[str] = field(default_factory=list)

    @property
    def is_scored(self) -> np.ndarray:
        return ~np.isnan(self.values).reshape(len(self.values), -1).any(axis=1)


def find_score_columns(table: TextTable, name: str) -> dict[str, str]:
    """Return the column name by fold for `name.0`, `name.1` and so on, or by "" for `name`."""
    stem = normalize_column_name(name)
    matches = (re.fullmatch(rf"{re.escape(stem)}\.(.+)", column) for column in table.columns)
    by_fold = {match[1]: match[0] for match in matches if match}
    if len(by_fold) > 1 and (stem not in table or all(fold[-1].isdigit() for fold in by_fold)):
        return {fold: by_fold[fold] for fold in sorted(by_fold, key=get_natural_sort_key)}
    return {"": stem} if stem in table else {}


def parse_score_columns(
    table: TextTable, name: str, is_optional: np.ndarray | bool
) -> ScoreColumns:
    """Parse the scores called `name`. They may be empty on the rows of the mask `is_optional`.

    Raises:
        InputError: There is no such column, or a score is not a finite number.
    """
    if not (columns := find_score_columns(table, name)):
        raise InputError(f"{table.source}: {format_unknown_name('column', name, table.columns)}")
    parsed = [table.parse_floats(column, allow_missing=is_optional) for column in columns.values()]
    if "" in columns:
        return ScoreColumns(table.source, parsed[0])
    return ScoreColumns(table.source, np.column_stack(parsed), list(columns))
