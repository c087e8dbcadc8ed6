"""Class separation by transcript region alone, and the fraction of negatives inside peaks."""

from itertools import product

import numpy as np

from negcal_assets.controls import table_rows
from negcal_assets.controls.base import CellPlan, Control, ControlInputs, check_genomic_arm
from negcal_assets.controls.cell import ControlCell, Metrics
from negcal_assets.core.settings import Settings
from negcal_assets.genome import intervals
from negcal_assets.stats.auroc import compute_auroc

PSEUDOCOUNT = 0.5  # per class, so that a region absent from the training folds scores 0.5


def plan_cells(inputs: ControlInputs, settings: Settings) -> CellPlan:
    """Plan every dataset in every arm whose negatives are genomic intervals."""
    return {cell: {} for cell in product(inputs.panel.datasets, inputs.genomic_arms)}


def measure_cell(cell: ControlCell) -> Metrics:
    """Return the separation by sampled and by midpoint region, and the negatives in peaks."""
    labels, folds = (cell.windows[column].to_numpy().astype(int) for column in ("label", "fold"))
    target, metrics = cell.target, {}
    midpoints = cell.sites.start + target.width // 2
    regions_by_variant = {
        "as_drawn": cell.sites.region,
        "reannotated": target.reference.get_regions(midpoints),
    }
    for variant, regions in regions_by_variant.items():
        auroc, total_variation = compute_separation(regions, labels, folds)
        metrics[variant, "", "", "region_auroc"] = auroc
        metrics[variant, "", "", "total_variation"] = total_variation
    peaks = intervals.merge_intervals(*target.peaks.T)
    is_in_peak = intervals.contains_windows(peaks, midpoints[labels == 0])
    return metrics | {("", "", "", "share_in_target_peaks"): is_in_peak.mean()}


def compute_separation(
    regions: np.ndarray, labels: np.ndarray, folds: np.ndarray
) -> tuple[float, float]:
    """Measure how well the [rows] `regions` separate the classes.

    Returns:
        The out-of-fold AUROC of each region's fraction of positives, and the total variation
        distance between the two classes' region distributions.
    """
    region_indices = np.unique(regions, return_inverse=True)[1]
    fold_counts = np.zeros((folds.max() + 1, region_indices.max() + 1, 2))
    np.add.at(fold_counts, (folds, region_indices, labels), 1)
    total_counts = fold_counts.sum(axis=0)
    training_counts = total_counts - fold_counts + PSEUDOCOUNT
    positive_fractions = training_counts[..., 1] / training_counts.sum(axis=-1)
    total_variation = np.abs(np.diff(total_counts / total_counts.sum(axis=0))).sum() / 2
    return compute_auroc(labels, positive_fractions[folds, region_indices]), float(total_variation)


CONTROL = Control(
    "How well the region class alone separates the classes, and negatives in the target's peaks",
    table_rows.summarize_distributions,
    measure_cell,
    plan_cells,
    preconditions=(check_genomic_arm,),
    dependencies=("genome",),
)
