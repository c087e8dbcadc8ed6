"""Paired comparisons of the models of one cell."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from negcal_assets.evaluation.cell import EvaluationCell
from negcal_assets.stats.nested import pair_estimators
from negcal_assets.stats.nested_fit import NestedFit
from negcal_assets.stats.verdict import REFERENCE_MODELS

_STATISTICS = ("difference", "ci_low", "ci_high", "p")
COMPARISON_COLUMNS = (
    *("model", "minus_model", "estimator", *_STATISTICS),
    *(f"auroc_{name}" for name in _STATISTICS),
    *("minus_estimator", "delong_ci_low", "delong_ci_high", "note"),
)


def compare_models(cell: EvaluationCell, fits: Mapping[str, NestedFit]) -> Iterator[dict[str, Any]]:
    """Yield rows of COMPARISON_COLUMNS for each two models of `fits`, by `pair_estimators`.

    A `note` gives the reason why the difference of the contributions must not be quoted.
    """
    inversion_notes = {
        (model, row["estimator"]): f"{model} helps only with its sign flipped"
        for model, fit in fits.items()
        if model not in REFERENCE_MODELS and min(fit.coefficients.values()) < 0
        for row in cell.inference.summarize_contributions(fit)
        if row["is_inverted"] and row["ci_low"] > 0
    }
    for (model, first), (minus_model, second) in combinations(fits.items(), 2):
        standalone = cell.inference.compare_predictors(first, "model", second, "model")
        for estimator, minus_estimator in pair_estimators(first.predictors, second.predictors):
            row = {
                "model": model,
                "minus_model": minus_model,
                "estimator": estimator,
                "minus_estimator": minus_estimator,
                **cell.inference.compare_predictors(first, estimator, second, minus_estimator),
                **{f"auroc_{name}": value for name, value in standalone.items()},
                "note": cell.unassessable_reason
                or inversion_notes.get((model, estimator))
                or inversion_notes.get((minus_model, minus_estimator), ""),
            }
            yield {column: row[column] for column in COMPARISON_COLUMNS}
