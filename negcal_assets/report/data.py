"""The tables that a report presents, in one form for studies and audits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from negcal_assets.report.verdict_text import describe_intervals
from negcal_assets.stats.nested import ESTIMATORS
from negcal_assets.stats.panel import Panel
from negcal_assets.stats.verdict import REFERENCE_MODELS


@dataclass(frozen=True, eq=False)
class ReportData:
    """The numbers behind a report's figures and text.

    Attributes:
        dataset_results: The nested_auroc rows of the panel's datasets.
        arm_means: One row per model, estimator and arm, as in arm_means.tsv.
        match_quality: The composition gaps between positives and negatives, with the columns
            `dataset`, `arm`, `gc` and `dinuc`.
        source_label: Printed on every figure if the data are not the user's, e.g. if simulated.
    """

    dataset_results: pd.DataFrame
    arm_means: pd.DataFrame
    match_quality: pd.DataFrame
    source_label: str = ""

    @classmethod
    def from_panel(cls, panel: Panel, match_quality: pd.DataFrame, source_label: str = "") -> Self:
        return cls(panel.table, panel.compute_arm_means(), match_quality, source_label)

    @cached_property
    def dataset_count(self) -> int:
        return self.dataset_results.dataset.nunique()

    @cached_property
    def arms(self) -> list[str]:
        return list(dict.fromkeys([*self.arm_means.arm, *self.match_quality.arm]))

    @cached_property
    def primary_fits(self) -> list[tuple[str, str]]:
        """The (model, preferred estimator) pairs to present, in the user's order of models.

        Null models and the baseline are included only if there is no other model.
        """
        estimators_by_model = self.arm_means.groupby("model", sort=False).estimator.agg(set)
        all_models = list(estimators_by_model.index)
        models = [model for model in all_models if model not in REFERENCE_MODELS]
        return [
            (model, next(name for name in ESTIMATORS if name in estimators_by_model[model]))
            for model in models or all_models
        ]

    @property
    def interval_note(self) -> str:
        """A sentence that states how the intervals in `arm_means` were computed."""
        return describe_intervals(self.dataset_count, self.arm_means)


def select_fit_rows(table: pd.DataFrame, model: str, estimator: str) -> pd.DataFrame:
    """Return the rows of `table` that belong to `model` and `estimator`."""
    return table[(table.model == model) & (table.estimator == estimator)]
