"""The model interface, the holdouts of a cross-fit, and the score matrix that their fits fill."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, Protocol

import numpy as np

from negcal_assets.core.sequences import Sequences

type Holdout = tuple[int, ...]
"""The folds excluded from one fit's training and validation, in ascending order."""


@dataclass(frozen=True)
class TrainingTask:
    """Labelled sequences, each assigned to a fold in `range(fold_count)`.

    A model calls `report_progress` with the fraction of its work that is complete.
    """

    sequences: Sequences
    labels: np.ndarray
    folds: np.ndarray
    seed: int = 7
    report_progress: Callable[[float], None] = lambda fraction: None

    @cached_property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    def get_fold_mask(self, folds: Iterable[int]) -> np.ndarray:
        """Return a boolean [rows] mask of the rows in `folds`."""
        is_selected = np.zeros(self.fold_count, bool)
        is_selected[list(folds)] = True
        return is_selected[self.folds]


@dataclass(frozen=True)
class HoldoutFit:
    """Logits for the holdout's rows, in task order, and JSON-serializable training metadata."""

    holdout: Holdout
    scores: np.ndarray
    metadata: dict[str, Any] = field(default_factory=dict)


class Model(Protocol):
    def fit(self, task: TrainingTask, holdouts: Sequence[Holdout]) -> Iterator[HoldoutFit]:
        """Yield one fit per holdout, in any order.

        A fit must not use the labels of its holdout, nor depend on the other `holdouts`.
        """
        ...


def plan_holdouts(fold_count: int, *, cross_fit: bool = True) -> list[Holdout]:
    """Return each single fold, followed by each pair of folds if `cross_fit` is true."""
    pairs = combinations(range(fold_count), 2) if cross_fit else ()
    return [*((fold,) for fold in range(fold_count)), *pairs]


def get_validation_fold(holdout: Holdout, fold_count: int) -> int:
    """Return the first fold after `holdout[-1]`, cyclically, that is not in `holdout`."""
    candidates = ((holdout[-1] + step) % fold_count for step in range(1, fold_count))
    return next(fold for fold in candidates if fold not in holdout)


def assemble_score_matrix(task: TrainingTask, fits: Iterable[HoldoutFit]) -> np.ndarray:
    """Return the float32 [rows, folds] score matrix of `fits`.

    For a row of fold j, column i holds the score of the fit whose holdout is {i, j}. Entries
    without a fit are NaN.
    """
    matrix = np.full((len(task.folds), task.fold_count), np.nan, np.float32)
    for fit in fits:
        matrix[_get_matrix_indices(task, fit.holdout)] = fit.scores
    return matrix


def _get_matrix_indices(task: TrainingTask, holdout: Holdout) -> tuple[np.ndarray, np.ndarray]:
    rows = np.flatnonzero(task.get_fold_mask(holdout))
    return rows, holdout[0] + holdout[-1] - task.folds[rows]


def fit_score_matrix(model: Model, task: TrainingTask, *, cross_fit: bool = True) -> np.ndarray:
    """Fit `model` for every planned holdout, and return the [rows, folds] score matrix."""
    return assemble_score_matrix(
        task, model.fit(task, plan_holdouts(task.fold_count, cross_fit=cross_fit))
    )
