"""Windows that share an exact 32-mer with another fold, and the contribution without them."""

from collections.abc import Iterator

from negcal_assets.controls import table_rows
from negcal_assets.controls.base import Control, ControlInputs
from negcal_assets.controls.cell import ControlCell, Metrics
from negcal_assets.stats.homology import compute_cross_fold_homology
from negcal_assets.stats.panel import Row

PREVALENCE_VARIANT = "sharing"  # labels the fractions of windows that are homologous


def measure_cell(cell: ControlCell) -> Metrics:
    """At two thresholds, return the fraction of homologous windows and a refit without them."""
    task, metrics = cell.task, cell.measure_original()
    homology = compute_cross_fold_homology(task.sequences, task.folds)
    for threshold_name, is_homologous in (("over_half", homology > 0.5), ("any", homology > 0)):
        max_fold_fraction = max(
            is_homologous[task.folds == fold].mean() for fold in range(task.fold_count)
        )
        metrics[PREVALENCE_VARIANT, "", "", f"share_with_{threshold_name}"] = is_homologous.mean()
        metrics[PREVALENCE_VARIANT, "", "", f"worst_fold_with_{threshold_name}"] = max_fold_fraction
        metrics |= cell.measure_without_pairs(f"without_{threshold_name}", is_homologous)
    return metrics


def build_rows(inputs: ControlInputs) -> Iterator[Row]:
    """Yield the distribution of the homologous fractions, then the refits."""
    is_prevalence = inputs.measurements.variant == PREVALENCE_VARIANT
    yield from table_rows.summarize_distributions(inputs.filter_measurements(is_prevalence))
    yield from table_rows.summarize_refits(inputs.filter_measurements(~is_prevalence))


CONTROL = Control(
    "Windows that share a 32-mer with another fold, and the k-mer's contribution without them",
    build_rows,
    measure_cell,
)
