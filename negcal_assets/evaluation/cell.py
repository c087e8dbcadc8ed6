"""The evaluation of one cell: which fits a model needs, and what its scores add to the baseline."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from negcal_assets.core.errors import InputError
from negcal_assets.evaluation.assessability import find_unassessable_reason
from negcal_assets.evaluation.rows import CellRows
from negcal_assets.models.base import (
    Holdout,
    HoldoutFit,
    TrainingTask,
    assemble_score_matrix,
    plan_holdouts,
)
from negcal_assets.models.registry import MODELS, ModelSpec
from negcal_assets.splits.assignment import balance_chromosomes, count_classes, create_folds
from negcal_assets.splits.balancing import DEFAULT_FOLD_COUNT
from negcal_assets.stats.composition import compute_composition
from negcal_assets.stats.dense_design import DenseDesign
from negcal_assets.stats.intervals import CellInference
from negcal_assets.stats.logistic import fit_logits
from negcal_assets.stats.nested_fit import NestedFit, fit_nested_model
from negcal_assets.stats.residual_test import ResidualTest

type Predictors = dict[str, np.ndarray]
"""Out-of-fold logits of each row: `composition`, `model`, and both under each estimator."""

MIN_CROSS_FIT_FOLDS = 3  # two are withheld; a neural model needs one more, for validation
_TEST_FOLD = DEFAULT_FOLD_COUNT  # follows the folds of the training rows


@dataclass(frozen=True, eq=False)
class ModelScores:
    """A model's scores for a cell's evaluated rows.

    Attributes:
        values: [rows], or the [rows, folds] score matrix. Only a full matrix allows `cross_fit`.
        is_held_out: One model produced them, and it was trained on none of these rows.
        has_arbitrary_scale: They come from the user, so only their ranks are used.
    """

    values: np.ndarray
    is_held_out: bool = False
    has_arbitrary_scale: bool = False


def has_arbitrary_scale(spec: ModelSpec) -> bool:
    """Return whether the model is the user's. Only a built-in model is known to give logits."""
    return spec.definition not in MODELS.values()


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    """The fits that a model must make: one on `task` for each of `holdouts`."""

    task: TrainingTask
    holdouts: list[Holdout]
    is_held_out: bool
    has_arbitrary_scale: bool

    def assemble_scores(self, fits: Iterable[HoldoutFit]) -> ModelScores:
        if self.is_held_out:
            (fit,) = fits
            return ModelScores(fit.scores.astype(np.float32), True, self.has_arbitrary_scale)
        return ModelScores(assemble_score_matrix(self.task, fits), False, self.has_arbitrary_scale)


@dataclass(frozen=True, eq=False)
class EvaluationCell:
    """A cell's rows, the fold of each evaluated row, and the seed for training."""

    rows: CellRows
    folds: np.ndarray
    seed: int
    _residual_test: list[ResidualTest] = field(default_factory=list, init=False)

    @property
    def labels(self) -> np.ndarray:
        return self.rows.evaluation.labels

    @cached_property
    def baseline_columns(self) -> np.ndarray:
        return compute_composition(self.rows.evaluation.sequences)

    def plan_training(self, spec: ModelSpec) -> TrainingPlan:
        """Choose the fits, and so the estimators, for a model.

        With training rows there is one fit (`held_out`). Otherwise the model is cross-fitted if it
        asks to be and there are enough folds, and else gets only `two_stage`.
        """
        if self.rows.has_training_rows:
            return TrainingPlan(
                self._create_split_task(spec), [(_TEST_FOLD,)], True, has_arbitrary_scale(spec)
            )
        task = TrainingTask(self.rows.evaluation.sequences, self.labels, self.folds, self.seed)
        cross_fit = spec.cross_fit and task.fold_count >= MIN_CROSS_FIT_FOLDS + spec.is_neural
        holdouts = plan_holdouts(task.fold_count, cross_fit=cross_fit)
        return TrainingPlan(task, holdouts, False, has_arbitrary_scale(spec))

    def fit_baseline_model(self) -> ModelScores:
        """Return the test rows' scores from the baseline, trained on the training rows."""
        windows, is_test = self.rows.all_rows, self.rows.is_evaluated
        design = DenseDesign(compute_composition(windows.sequences))
        logits = fit_logits(design, windows.labels, is_test, np.array([[True], [False]]))
        return ModelScores(logits[is_test, 0], is_held_out=True)

    def fit_nested(self, scores: ModelScores) -> NestedFit:
        """Fit the baseline with and without `scores`, under each estimator that they allow."""
        return fit_nested_model(
            self.baseline_columns,
            self.labels,
            self.folds,
            scores.values,
            is_held_out=scores.is_held_out,
            use_ranks=scores.has_arbitrary_scale,
        )

    def summarize_contributions(self, fit: NestedFit) -> list[dict[str, Any]]:
        """Return a row for each estimator of `fit`, with the fields that `add_verdicts` takes."""
        if not self._residual_test:  # every fit has the same baseline, so the first one serves all
            self._residual_test.append(
                self.inference.create_residual_test(self.baseline_columns, self.folds, fit)
            )
        rows = self.inference.summarize_contributions(fit, self._residual_test[0])
        return [row | {"note": self.unassessable_reason} for row in rows]

    @cached_property
    def inference(self) -> CellInference:
        return CellInference(self.labels, self.rows.evaluation.clusters)

    @cached_property
    def unassessable_reason(self) -> str:
        """Why no contribution on this cell can get a verdict, or ""."""
        if not self.inference.variance.is_estimable:
            return "all rows of one class are in one cluster, so there is no interval"
        return find_unassessable_reason(self.rows, self.folds)

    def _create_split_task(self, spec: ModelSpec) -> TrainingTask:
        is_training = ~self.rows.is_evaluated
        folds = np.where(is_training, 0, _TEST_FOLD)
        if spec.is_neural:  # it validates on one fold of the training rows
            training = self.rows.training
            assignment = create_folds(training, balance_chromosomes([training]), self.seed)
            if not count_classes(assignment.folds, training.labels, DEFAULT_FOLD_COUNT).all():
                raise InputError(
                    f"the training rows are too alike to give {spec.name} a validation fold with "
                    "both classes. Give more varied windows."
                )
            folds[is_training] = assignment.folds
        windows = self.rows.all_rows
        return TrainingTask(windows.sequences, windows.labels, folds, self.seed)
