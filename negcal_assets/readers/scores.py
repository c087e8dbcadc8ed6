"""Files of a user's scores."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from negcal_assets.core.errors import InputError
from negcal_assets.readers.score_columns import find_score_columns
from negcal_assets.readers.table import detect_headerless_layout, read_rows, read_text_table
from negcal_assets.readers.text_table import TextTable, concatenate_tables, normalize_column_name
from negcal_assets.readers.window_fields import COLUMN_ALIASES, normalize_cell
from negcal_assets.readers.windows import SEQUENCE_PATTERN

CELL_COLUMNS = ("dataset", "arm")
SCORE_ALIASES = ("logit", "prediction", "pred", "probability", "prob", "y_score", "y_pred")
_TABLE_FILE_NAME = re.compile(r"[^.].*\.(tsv|csv|txt|tab|parquet)(\.(gz|bz2|xz))?", re.IGNORECASE)


@dataclass(frozen=True)
class ScoreFile:
    """The rows of the model `name`, with its scores in `score`, or in `score.0` and so on."""

    name: str
    table: TextTable

    @cached_property
    def rows_by_cell(self) -> dict[tuple[str, ...], np.ndarray]:
        """The rows for each combination of values in `cell_columns`."""
        return self.table.group_rows(self.cell_columns)

    @property
    def cell_columns(self) -> list[str]:
        return [name for name in CELL_COLUMNS if name in self.table]

    @property
    def states_folds(self) -> bool:
        """Whether it has a `fold` or `job` column, or a score column for each fold."""
        return "fold" in self.table or "job" in self.table or "score" not in self.table

    @property
    def fold_names(self) -> set[str]:
        """The values of its `fold` column, or the suffixes of its score columns."""
        if "fold" in self.table:
            return set(map(normalize_cell, self.table["fold"].unique().to_pylist()))
        return set(find_score_columns(self.table, "score")) - {""}

    def select_cell(self, dataset: str, arm: str) -> ScoreFile | None:
        """Return the rows of that cell, or None. Without `cell_columns`, return every row."""
        cell = {"dataset": dataset, "arm": arm}
        rows = self.rows_by_cell.get(tuple(cell[name] for name in self.cell_columns))
        return None if rows is None else replace(self, table=self.table.take(rows))


def list_score_files(location: str | Path) -> list[Path]:
    """Return the tables in a directory, the matches of a glob, or the one path, in sorted order."""
    path = Path(location).expanduser()
    if path.is_dir():
        return sorted(file for file in path.iterdir() if _TABLE_FILE_NAME.fullmatch(file.name))
    if path.exists():
        return [path]
    return sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207


def read_scores(sources: Sequence[Path | pd.DataFrame], name: str) -> ScoreFile:
    """Read and concatenate tables whose scores are headed `name`, `score` or one of SCORE_ALIASES.

    Raises:
        InputError: A table has no key column, or no unambiguous score column.
    """
    return ScoreFile(name, concatenate_tables([_read_table(source, name) for source in sources]))


def _read_table(source: Path | pd.DataFrame, name: str) -> TextTable:
    aliases = {
        alias: column
        for alias, column in COLUMN_ALIASES.items()
        if alias != normalize_column_name(name)
    }
    key_columns = ("id", "locus", "chrom", "sequence")
    table = read_text_table(source, [key_columns], aliases, _read_headerless_table)
    candidates = [
        columns for alias in SCORE_ALIASES if (columns := find_score_columns(table, alias))
    ]
    columns = find_score_columns(table, name) or find_score_columns(table, "score")
    if not columns and len(candidates) != 1:
        ambiguity = ", and several that could hold the scores" if candidates else ""
        raise InputError(
            f"{table.source} has no column named {name} or score{ambiguity}. Give the scores one "
            f"of those headings. It has: {', '.join(table.columns)}."
        )
    columns = columns or candidates[0]
    others = {key: cells for key, cells in table.columns.items() if not key.startswith("score")}
    scores = {f"score.{fold}".rstrip("."): table[column] for fold, column in columns.items()}
    return replace(table, columns=others | scores)


def _read_headerless_table(path: Path) -> TextTable | None:
    """Two columns can only be a key and a score. A third could be a label, a fold or a job."""

    def is_data_row(cells: list[str]) -> bool:
        return len(cells) == 2 and bool(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", cells[1], re.I))

    if not (layout := detect_headerless_layout(path, is_data_row)):
        return None
    table = read_rows(path, layout)
    keys, scores = table.columns.values()
    key_column = "sequence" if re.match(SEQUENCE_PATTERN, keys[0].as_py()) else "id"
    return replace(table, columns={key_column: keys, "score": scores})
