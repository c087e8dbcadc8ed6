"""The interface of a control: an optional measurement of each cell, then one table per panel."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from negcal_assets.controls.cell import METRIC_LABELS, Metrics
from negcal_assets.core.settings import Settings
from negcal_assets.negatives.base import SamplingProtocol
from negcal_assets.stats.panel import Panel, Row
from negcal_assets.stats.verdict import NULL_MODELS

LABEL_COLUMNS = ["variant", "model", "estimator", "measure", "arm", "statistic"]
BOOTSTRAP_COLUMNS = ["bootstrap_ci_low", "bootstrap_ci_high"]
_ESTIMATE_COLUMNS = ["value", "ci_low", "ci_high"]
TABLE_COLUMNS = [*LABEL_COLUMNS, "datasets", *_ESTIMATE_COLUMNS, "note", *BOOTSTRAP_COLUMNS]
MEASUREMENT_COLUMNS = ["dataset", "arm", *METRIC_LABELS, "value"]

type CellPlan = dict[tuple[str, str], dict[str, Any]]
"""The keyword arguments of `Control.measure_cell` by (dataset, arm), for each cell to measure.

The arguments' names and values are hashed into the measurement's cache key.
"""


@dataclass(frozen=True, eq=False)
class ControlInputs:
    """The panel-level data that a control receives.

    Attributes:
        measurements: The control's metrics of every cell, in MEASUREMENT_COLUMNS. It is empty
            until the cells have been measured.
        protocols: The protocol that sampled each arm. The arms of a benchmark or of a results
            table have none, whatever their names.
    """

    panel: Panel
    measurements: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=MEASUREMENT_COLUMNS)
    )
    protocols: Mapping[str, SamplingProtocol] = field(default_factory=dict)

    @property
    def genomic_arms(self) -> list[str]:
        """The panel's arms whose negatives were sampled as intervals of the genome."""
        return [
            arm
            for arm in self.panel.arms
            if arm in self.protocols and self.protocols[arm].is_genomic
        ]

    def filter_measurements(self, mask: pd.Series) -> Self:
        """Return a copy with only the measurements where `mask` is true."""
        return replace(self, measurements=self.measurements[mask])

    def iterate_metrics(self) -> Iterator[tuple[Row, pd.DataFrame]]:
        """Yield each measured metric's METRIC_LABELS and its [datasets, arms] values."""
        for labels, rows in self.measurements.groupby(METRIC_LABELS, sort=False):
            values = rows.pivot(index="dataset", columns="arm", values="value")
            arms = [arm for arm in self.panel.arms if arm in values]
            yield dict(zip(METRIC_LABELS, labels, strict=True)), values[arms]

    def iterate_fits(self) -> Iterator[tuple[Row, pd.DataFrame, pd.DataFrame]]:
        """Yield the study's results for each non-null model that has all the span arms' cells.

        Yields:
            The `model` and `estimator` labels, the contributions and the composition AUROCs.
            Both tables are [datasets, span arms].
        """
        panel = self.panel
        for model, estimator in _list_complete_fits(panel):
            contributions, baseline_aurocs = (
                panel.pivot_by_arm(model, estimator, column)[panel.span_arms]
                for column in ("contribution", "composition_auroc")
            )
            yield {"model": model, "estimator": estimator}, contributions, baseline_aurocs


type Precondition = Callable[[ControlInputs], str]
"""Returns the reason to skip a control, or an empty string if it can run."""


def plan_span_cells(inputs: ControlInputs, settings: Settings) -> CellPlan:
    """Plan every dataset in every span arm, with no arguments."""
    return {cell: {} for cell in product(inputs.panel.datasets, inputs.panel.span_arms)}


@dataclass(frozen=True)
class Control:
    """The definition of a control.

    Attributes:
        description: One line, for the control index, the report and the asset graph.
        build_rows: Returns the rows of the control's table, keyed by TABLE_COLUMNS.
        measure_cell: Returns the metrics of one ControlCell, given the cell's planned arguments.
        plan_cells: Selects the cells to measure.
        preconditions: The control is skipped with the first reason that any of these returns.
        dependencies: What `measure_cell` reads besides the cell's windows and k-mer scores:
            `models` (every model's scores), `siblings` (the dataset's other span arms), `genome`
            (the reference, the peaks and the donors) and `expression`.
        settings: The names of the settings that `measure_cell` reads.
        requires_protocols: It cannot use a benchmark's arms. A `genome` dependency implies this.
        from_table: `build_rows` can work from a table of per-dataset results alone.
        version: Increment it when a value changes, so that stored results are rebuilt.
    """

    description: str
    build_rows: Callable[[ControlInputs], Iterable[Row]]
    measure_cell: Callable[..., Metrics] | None = None
    plan_cells: Callable[[ControlInputs, Settings], CellPlan] = plan_span_cells
    preconditions: tuple[Precondition, ...] = ()
    dependencies: tuple[Literal["models", "siblings", "genome", "expression"], ...] = ()
    settings: tuple[str, ...] = ()
    requires_protocols: bool = False
    from_table: bool = False
    version: int = 1

    def get_skip_reason(
        self, panel: Panel, protocols: Mapping[str, SamplingProtocol] | None = None
    ) -> str:
        """Return why the control cannot run on `panel`, or an empty string if it can.

        `protocols` is as in ControlInputs.
        """
        if not protocols and (self.requires_protocols or "genome" in self.dependencies):
            return "it needs arms that negcal drew from a genome, and these are ready-made"
        if panel.table.empty:
            return "no dataset has a model's result in every span arm"
        inputs = ControlInputs(panel, protocols=protocols or {})
        return next(filter(None, (check(inputs) for check in self.preconditions)), "")

    def build_table(self, inputs: ControlInputs) -> pd.DataFrame:
        """Return the control's rows in TABLE_COLUMNS. A missing label or note is empty."""
        table = pd.DataFrame(list(self.build_rows(inputs)), columns=TABLE_COLUMNS)
        text_columns = [*LABEL_COLUMNS, "note"]
        table[text_columns] = (
            table[text_columns].astype(object).where(table[text_columns].notna(), "")
        )
        float_types = dict.fromkeys([*_ESTIMATE_COLUMNS, *BOOTSTRAP_COLUMNS], float)
        return table.astype({"datasets": int, **float_types})


def check_multiple_span_arms(inputs: ControlInputs) -> str:
    """Precondition: there are at least two span arms."""
    return "it compares arms, and there is one span arm" if len(inputs.panel.span_arms) < 2 else ""


def check_complete_model(inputs: ControlInputs) -> str:
    """Precondition: some non-null model has a result in every cell of the span arms."""
    reason = "it needs a model, other than a null, with a result in all of the panel's cells"
    return "" if _list_complete_fits(inputs.panel) else reason


def check_baseline_aurocs(inputs: ControlInputs) -> str:
    """Precondition: every result of `iterate_fits` has a composition AUROC."""
    is_complete = all(aurocs.notna().all(axis=None) for *_, aurocs in inputs.iterate_fits())
    return "" if is_complete else "it needs each cell's composition_auroc"


def check_genomic_arm(inputs: ControlInputs) -> str:
    """Precondition: some arm's negatives are intervals of the genome."""
    return "" if inputs.genomic_arms else "no arm's negatives have positions on a genome"


def sort_datasets_by_size(panel: Panel) -> list[str]:
    """Return the panel's datasets in ascending order of mean pair count over the span arms."""
    rows = panel.table[panel.table.arm.isin(panel.span_arms)]
    pair_counts = rows.groupby(["dataset", "arm"]).pairs.first().groupby("dataset").mean()
    return list(pair_counts.sort_values(kind="stable").index)


def select_evenly_spaced(names: Sequence[str], count: int) -> list[str]:
    """Return up to `count` of `names`, at evenly spaced indices."""
    indices = (np.arange(count) + 0.5) * len(names) / count
    return [names[index] for index in np.unique(indices.astype(int))]


def _list_complete_fits(panel: Panel) -> list[tuple[str, str]]:
    """Return each non-null (model, estimator) that has a result in every span arm's cells."""
    fits = dict.fromkeys(zip(panel.table.model, panel.table.estimator, strict=True))
    return [
        (model, estimator)
        for model, estimator in fits
        if model not in NULL_MODELS
        and panel.pivot_by_arm(model, estimator)[panel.span_arms].notna().all(axis=None)
    ]
