"""An audited cell's windows and user scores, joined and filtered, before folds are assigned."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from negcal_assets.auditing.settings import AuditSettings
from negcal_assets.core.errors import InputError
from negcal_assets.evaluation.rows import CellRows, require_both_classes, select_usable_rows
from negcal_assets.evaluation.score_matching import JoinedScores, join_scores
from negcal_assets.evaluation.score_sources import ScoreSource
from negcal_assets.readers.score_columns import parse_score_columns
from negcal_assets.sources.cell_windows import CellFiles, CellWindows, parse_cell_windows


@dataclass(frozen=True, eq=False)
class PreparedCell:
    """One dataset and arm.

    Attributes:
        scores: The user's, for every row of `windows`.
        is_evaluated: A mask of the rows of `windows` that are in `rows.evaluation`.
        is_test_set: One model, trained on other rows, produced each of `scores`.
    """

    names: dict[str, str]
    windows: CellWindows
    rows: CellRows
    scores: list[JoinedScores]
    is_evaluated: np.ndarray
    is_test_set: bool


def prepare_cell(
    files: CellFiles,
    settings: AuditSettings,
    score_sources: Sequence[ScoreSource],
    varying_keys: Collection[str],
) -> PreparedCell:
    """Parse a cell, join the user's scores to it, and drop the unusable rows.

    `varying_keys` holds those of `dataset` and `arm` that differ between the audit's cells.

    Raises:
        InputError: The windows or scores are invalid.
        InsufficientDataError: Too few rows remain.
    """
    windows = parse_cell_windows(files, settings.width, settings.group_column)
    scores = [_read_score_column(windows, name) for name in settings.score_columns]
    cell = files.names["dataset"], files.names["arm"]
    for source in score_sources:
        if (file := source.select_rows(source.list_files(*cell), *cell, varying_keys)) is None:
            windows.notes.append(f"{source.name} has no scores for this dataset and arm.")
            continue
        scores.append(join_scores(file, windows.table))
        for name, column in scores[-1].window_columns.items():
            if name not in windows.table.column_names:
                windows.table = windows.table.append_column(name, column)

    is_test_set = settings.held_out or "split" in windows.table.column_names
    is_scored = np.ones(len(windows.table), bool)
    for model_scores in scores:
        model_scores.validate_origin(is_held_out=is_test_set)
        is_scored &= model_scores.columns.is_scored
    rows, is_usable = select_usable_rows(
        windows.table, windows.source_name, windows.dropped, is_scored
    )
    require_both_classes(rows, windows.source_name, windows.dropped)
    is_evaluated = is_usable.copy()
    is_evaluated[is_usable] = rows.is_evaluated
    return PreparedCell(files.names, windows, rows, scores, is_evaluated, is_test_set)


def _read_score_column(windows: CellWindows, name: str) -> JoinedScores:
    if (table := windows.text_tables.get("windows")) is None:
        raise InputError(
            f"--score {name} names a column of one table. With positives and negatives, "
            f"give --scores {name}=FILE."
        )
    is_training = ~windows.table["split"].to_numpy() if "split" in table else False
    return JoinedScores(name, parse_score_columns(table, name, is_training), "fold" in table)
