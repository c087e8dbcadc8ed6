"""Which of a user's score files, and which of their rows, belong to a cell."""

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.errors import InputError
from negcal_assets.core.tsv import unescape_formulas
from negcal_assets.readers.scores import CELL_COLUMNS, ScoreFile, list_score_files, read_scores

type ScoreLocations = str | Path | Sequence[str | Path] | pd.DataFrame

# Arms share their positives, so the file of another arm holds half of a cell's windows.
MIN_MATCHED_FRACTION = 0.75


class ScoreSource:
    """The scores of the model `name`, for any number of cells.

    `locations` is a DataFrame, or paths, directories and globs, which may hold `{dataset}` and
    `{arm}`. Files that serve many cells are listed and read once.
    """

    def __init__(self, name: str, locations: ScoreLocations) -> None:
        self.name = name
        self._patterns: list[str] = []
        self._files_by_pattern: dict[str, list[Path]] = {}
        self._latest_paths: list[Path] = []
        self._latest_file: ScoreFile | None = None
        if isinstance(locations, pd.DataFrame):
            self._latest_file = read_scores([locations], name)
        else:
            locations = [locations] if isinstance(locations, str | Path) else locations
            self._patterns = list(map(str, locations))

    def __str__(self) -> str:
        return ", ".join(self._patterns) or "the DataFrame"

    @property
    def placeholders(self) -> list[str]:
        """Those of CELL_COLUMNS that the locations name."""
        return [key for key in CELL_COLUMNS if f"{{{key}}}" in "".join(self._patterns)]

    def list_files(self, dataset: str, arm: str) -> list[Path]:
        """Return the cell's files. There may be none for a location with a placeholder.

        Raises:
            InputError: A location without a placeholder matches no file.
        """
        paths = []
        for pattern in self._patterns:
            location = fill_placeholders(pattern, dataset, arm)
            if location not in self._files_by_pattern:
                self._files_by_pattern[location] = list_score_files(location)
            if location == pattern and not self._files_by_pattern[location]:
                raise InputError(
                    f"{location} does not exist, or holds or matches no table of scores. "
                    "Check the path."
                )
            paths += self._files_by_pattern[location]
        return list(dict.fromkeys(paths))

    def select_rows(
        self,
        paths: list[Path],
        dataset: str,
        arm: str,
        varying_keys: Collection[str],
        unique_windows: pa.Table | None = None,
    ) -> ScoreFile | None:
        """Return the cell's rows of the files at `paths`, or None if they hold none.

        Args:
            varying_keys: Those of CELL_COLUMNS that differ between the cells being evaluated. The
                path or a column must give each.
            unique_windows: The cell's windows, if no other cell can have the same ones. A file
                that omits a varying key then belongs to the cell if it holds most of them.

        Raises:
            InputError: The files are invalid, or do not identify their cell.
        """
        if self._patterns and paths != self._latest_paths:
            self._latest_file = read_scores(paths, self.name) if paths else None
            self._latest_paths = paths
        if (file := self._latest_file) is None:
            return None
        if not varying_keys and len(file.rows_by_cell) == 1:
            return file
        rows = file.select_cell(dataset, arm)
        stated_keys = (*self.placeholders, *file.cell_columns)
        if missing_keys := [key for key in varying_keys if key not in stated_keys]:
            if unique_windows is not None:
                return rows if rows and _holds_most_windows(rows, unique_windows) else None
            raise InputError(
                f"{file.table.source} does not say which {missing_keys[0]} each score is for. Add "
                f"a column named {missing_keys[0]}, or put {{{missing_keys[0]}}} in the file name."
            )
        if rows is None and not varying_keys:
            raise InputError(
                f"{file.table.source} holds the scores of several datasets or arms, and none for "
                f"{dataset}, {arm}. Check the names; an audit sets them with --dataset and --arm."
            )
        return rows


def fill_placeholders(pattern: str, dataset: str, arm: str) -> str:
    return pattern.replace("{dataset}", dataset).replace("{arm}", arm)


def _holds_most_windows(file: ScoreFile, windows: pa.Table) -> bool:
    for key in ("id", "sequence", "start"):
        if key in file.table:
            file_values = unescape_formulas(file.table[key])
            if key == "sequence":
                file_values = pc.replace_substring(pc.ascii_upper(file_values), "T", "U")
            is_matched = pc.is_in(windows[key].cast(file_values.type), file_values)
            if pc.mean(is_matched).as_py() > MIN_MATCHED_FRACTION:
                return True
    return False
