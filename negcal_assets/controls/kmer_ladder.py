"""k-mer models of each length under both estimators, on a sample of the datasets."""

from itertools import product

from negcal_assets.controls import table_rows
from negcal_assets.controls.base import CellPlan, Control, ControlInputs, sort_datasets_by_size
from negcal_assets.controls.cell import ControlCell, Metrics, compute_metrics
from negcal_assets.core.settings import Settings


def plan_cells(inputs: ControlInputs, settings: Settings) -> CellPlan:
    """Plan the span arms of every `ladder_step`-th dataset in order of size."""
    datasets = sort_datasets_by_size(inputs.panel)[:: settings.ladder_step]
    return {cell: {} for cell in product(datasets, inputs.panel.span_arms)}


def measure_cell(cell: ControlCell) -> Metrics:
    """For k from 2 to `ladder_max_k`, return each estimator's contribution and their gap."""
    metrics: Metrics = {}
    for k in range(2, cell.settings.ladder_max_k + 1):
        model = f"kmer{k}"
        metrics |= compute_metrics("", model, cell.task.labels, cell.get_or_fit_kmer_predictors(k))
        two_stage = metrics["", model, "two_stage", "contribution"]
        cross_fit = metrics["", model, "cross_fit", "contribution"]
        metrics["", model, "", "two_stage_excess"] = two_stage - cross_fit
    return metrics


CONTROL = Control(
    "k-mers of each length under both estimators, on a sample of datasets by size",
    table_rows.summarize_metrics,
    measure_cell,
    plan_cells,
    dependencies=("models",),
    settings=("ladder_max_k",),
)
