"""The join of a user's scores to the windows that they claim to score."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from negcal_assets.core.errors import InputError
from negcal_assets.core.formatting import format_count
from negcal_assets.evaluation.cell import ModelScores
from negcal_assets.evaluation.row_matching import RowMatcher
from negcal_assets.models.base import plan_holdouts
from negcal_assets.readers.score_columns import ScoreColumns, parse_score_columns
from negcal_assets.readers.scores import ScoreFile
from negcal_assets.readers.text_table import TextTable
from negcal_assets.readers.window_fields import (
    encode_in_natural_order,
    has_complete_column,
    parse_window_fields,
)


@dataclass(frozen=True, eq=False)
class JoinedScores:
    """A user's scores, in the order of the windows.

    Attributes:
        states_folds: Their own table says which fold each score is out of.
        window_columns: The file's `fold` and `split` for each window, where it has them.
        unmatched_count: The number of the file's rows that belong to no window.
    """

    name: str
    columns: ScoreColumns
    states_folds: bool
    window_columns: dict[str, pa.Array] = field(default_factory=dict)
    unmatched_count: int = 0
    notes: list[str] = field(default_factory=list)

    def validate_origin(self, *, is_held_out: bool) -> None:
        """Raise InputError unless the scores are declared held out, or state their folds."""
        source_name = self.columns.source_name
        if is_held_out and self.columns.values.ndim == 2:
            raise InputError(
                f"{source_name}: {self.name} has a score for each fold, which test rows do not. "
                "Give one column, or leave out the split and --held-out."
            )
        if not is_held_out and not self.states_folds:
            raise InputError(
                f"{source_name}: nothing says how the scores of {self.name} were made. For "
                f"out-of-fold scores, add their fold column, or give columns {self.name}.0 and so "
                "on, or rows of: id job score. For one trained model's predictions on test rows, "
                "give the windows a split column, or audit them with --held-out."
            )

    def to_model_scores(
        self, is_evaluated: np.ndarray, fold_names: list[str], *, is_held_out: bool
    ) -> tuple[ModelScores, list[str]]:
        """Return the scores of the rows in the mask `is_evaluated`, and all notes for the user.

        Raises:
            InputError: The columns of a score matrix are not those of `fold_names`.
        """
        values, notes = self.columns.values[is_evaluated], list(self.notes)
        if values.ndim == 2 and self.columns.fold_names != fold_names:
            raise InputError(
                f"{self.columns.source_name}: the score columns are for folds "
                f"{', '.join(self.columns.fold_names)}, and the rows are in folds "
                f"{', '.join(fold_names) or 'that negcal made'}. Give one column for each fold."
            )
        if np.isin(values, (0, 1)).all():
            notes.append(
                f"{self.name}: every score is 0 or 1. Calls understate a model: give its "
                "probabilities."
            )
        return ModelScores(values, is_held_out, has_arbitrary_scale=True), notes


def join_scores(file: ScoreFile, windows: pa.Table) -> JoinedScores:
    """Match the rows of `file` to `windows`, a table of window fields.

    Raises:
        InputError: No row matches, a row contradicts its window, or a job is missing or wrong.
    """
    is_test = windows["split"].to_numpy() if has_complete_column(windows, "split") else None
    if is_test is not None and len(file.table) <= is_test.sum() < len(windows):
        # The file can only be for the test rows, whose ids the training rows may reuse.
        return _expand_to_all_rows(join_scores(file, windows.filter(is_test)), is_test)
    table, fields = file.table, parse_window_fields(file.table)
    is_training = ~fields["split"].to_numpy() if "split" in table else False
    columns = parse_score_columns(table, "score", is_training)
    matcher, window_columns = RowMatcher(windows, fields, table), {}
    if "job" in table:
        columns = _assemble_jobs(table, columns, matcher, windows)
    else:
        rows, _ = matcher.select_rows(np.nan_to_num(columns.values))
        columns = replace(columns, values=columns.values[rows])
        columns.values[rows < 0] = np.nan
        indices = pa.array(rows, mask=rows < 0)
        window_columns = {n: fields[n].take(indices) for n in ("fold", "split") if n in table}
    notes = []
    if unmatched_count := int((~matcher.is_matched).sum()):
        notes.append(
            f"{file.name}: no window has the {matcher.key} of "
            f"{format_count(unmatched_count, 'row')} of scores. The first is "
            f"{table.format_location(int(matcher.is_matched.argmin()))}."
        )
    return JoinedScores(
        file.name, columns, file.states_folds, window_columns, unmatched_count, notes
    )


def _expand_to_all_rows(scores: JoinedScores, mask: np.ndarray) -> JoinedScores:
    values = np.full((len(mask), *scores.columns.values.shape[1:]), np.nan)
    values[mask] = scores.columns.values
    indices = pa.array(np.cumsum(mask) - 1, mask=~mask)
    window_columns = {name: column.take(indices) for name, column in scores.window_columns.items()}
    return replace(
        scores, columns=replace(scores.columns, values=values), window_columns=window_columns
    )


def _assemble_jobs(
    table: TextTable, columns: ScoreColumns, matcher: RowMatcher, windows: pa.Table
) -> ScoreColumns:
    """Build the score matrix from the `id job score` rows that the jobs of plan.tsv wrote."""
    if not has_complete_column(windows, "fold") or columns.values.ndim == 2:
        raise InputError(
            f"{table.source} has a job column. That requires one score column, and windows with "
            "the fold column that the jobs used."
        )
    folds, fold_names = encode_in_natural_order(windows["fold"])
    fold_count, jobs = len(fold_names), table.parse_integers("job")
    job_count = len(plan_holdouts(fold_count))
    hint = f"With {fold_count} folds, the plan's jobs are 0 to {job_count - 1}."
    table.raise_on_invalid_rows(jobs >= job_count, "job", hint)
    is_cross_fitted = bool(jobs.max() >= fold_count)  # the first jobs alone are out of fold
    holdouts = plan_holdouts(fold_count, cross_fit=is_cross_fitted)
    if missing_jobs := sorted(set(range(len(holdouts))) - set(np.unique(jobs))):
        raise InputError(
            f"{table.source} has no scores from job {', '.join(map(str, missing_jobs))}. "
            "Run the missing jobs, and give the files of every job."
        )
    matrix = np.full((len(windows), fold_count), np.nan)
    for job, holdout in enumerate(holdouts):
        rows, is_outside = matcher.select_rows(columns.values, jobs == job, np.isin(folds, holdout))
        table.raise_on_invalid_rows(
            is_outside,
            "job",
            f"That job scores only fold {' and '.join(fold_names[fold] for fold in holdout)}, and "
            "this window is in another. Number the jobs as plan.tsv does, and write only the "
            "rows of each job's score_folds.",
        )
        scored = np.flatnonzero(rows >= 0)
        other_fold = holdout[0] + holdout[-1] - folds[scored]
        matrix[scored, other_fold] = columns.values[rows[scored]]
    if is_cross_fitted:
        return ScoreColumns(table.source, matrix, fold_names)
    return ScoreColumns(table.source, matrix[np.arange(len(folds)), folds])
