"""The signal's position in the window, and sensitivity to window centering and the fold map."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from negcal_assets.controls import table_rows
from negcal_assets.controls.base import (
    CellPlan,
    Control,
    ControlInputs,
    select_evenly_spaced,
    sort_datasets_by_size,
)
from negcal_assets.controls.cell import ControlCell, Metrics
from negcal_assets.core.seeds import derive_seed
from negcal_assets.core.settings import Settings
from negcal_assets.genome.windows import compute_peak_windows
from negcal_assets.models.base import TrainingTask
from negcal_assets.negatives.base import SamplingTarget
from negcal_assets.negatives.cell import build_sampling_target, filter_windows
from negcal_assets.stats.panel import Row

SIGNAL_VARIANT = "signal"  # labels the summaries of the information profile
MAX_ATTEMPTS_PER_FOLD_MAP = 50


def plan_cells(inputs: ControlInputs, settings: Settings) -> CellPlan:
    """Plan every span arm's cells, and recenter those of `centring_datasets` datasets.

    Donor windows stay on their peaks' midpoints, so an arm of donors cannot be recentered.
    """
    panel = inputs.panel
    sample = select_evenly_spaced(sort_datasets_by_size(panel), settings.centring_datasets)
    return {
        (dataset, arm): {"recentre": dataset in sample and inputs.protocols[arm].pool != "donors"}
        for dataset, arm in product(panel.datasets, panel.span_arms)
    }


def measure_cell(cell: ControlCell, recentre: bool) -> Metrics:
    """Return the information profile, refits on other fold maps and, if `recentre`, centerings."""
    profile, center = compute_mutual_information(cell.task), cell.target.width // 2
    metrics = cell.measure_original()
    metrics[SIGNAL_VARIANT, "", "", "peak_distance"] = abs(int(profile.argmax()) - center)
    metrics[SIGNAL_VARIANT, "", "", "peak_bits"] = profile.max()
    metrics[SIGNAL_VARIANT, "", "", "centre_bits"] = profile[center]
    for number, fold_map in enumerate(generate_fold_maps(cell.target, cell.settings), 1):
        if cell.sampling_context.protocol.uses_folds:
            target = replace(cell.target, chromosome_folds=fold_map)
            task, _ = cell.sample_task(target, cell.create_rng("folds", number))
        else:
            chromosomes = cell.target.reference.genome.locate_chromosomes(cell.sites.start)
            task = TrainingTask(cell.task.sequences, cell.task.labels, fold_map[chromosomes])
        metrics |= cell.measure_refit(f"fold_map_{number}", task)
    if recentre:
        metrics |= cell.measure_original("centre_midpoint")
        for variant, target in build_recentered_targets(cell).items():
            if len(target.positives):
                task, _ = cell.sample_task(target, cell.create_rng(variant))
                metrics |= cell.measure_refit(variant, task)
    for position, bits in enumerate(profile):
        metrics[f"offset_{position - center}", "", "", "bits"] = bits
    return metrics


def compute_mutual_information(task: TrainingTask) -> np.ndarray:
    """Return the mutual information of the label and the base at each position, in bits."""
    codes = task.sequences.to_padded_matrix()
    counts = [
        [(class_codes == base).sum(axis=0, dtype=np.int32) for base in range(4)]
        for class_codes in (codes[task.labels == label] for label in (0, 1))
    ]
    joint = np.array(counts) / len(codes)  # [labels, bases, positions]
    independent = joint.sum(axis=0) * joint.sum(axis=1, keepdims=True)
    ratio = np.divide(joint, independent, out=np.ones_like(joint), where=joint > 0)
    return (joint * np.log2(ratio)).sum(axis=(0, 1))


def generate_fold_maps(target: SamplingTarget, settings: Settings) -> list[np.ndarray]:
    """Return up to `fold_maps` alternatives to `target.chromosome_folds`.

    Chromosomes are sorted by descending gene count, and each block of one per fold is assigned by
    a random permutation. No peaks are used, so all datasets share the maps. Each map partitions
    the chromosomes differently from the study's and from the others.
    """
    genome, study_map = target.reference.genome, target.chromosome_folds
    gene_chromosomes = genome.locate_chromosomes(np.vstack(target.reference.genes)[:, 0])
    order = np.lexsort(
        (genome.chromosome_ranks, -np.bincount(gene_chromosomes, minlength=len(study_map)))
    )
    order, fold_count = order[study_map[order] >= 0], study_map.max() + 1
    rng, fold_maps = np.random.default_rng(derive_seed(settings.seed, "fold maps")), [study_map]
    for _ in range(MAX_ATTEMPTS_PER_FOLD_MAP * settings.fold_maps):
        permutations = [rng.permutation(fold_count) for _ in order[::fold_count]]
        candidate = study_map.copy()
        candidate[order] = np.hstack(permutations)[: len(order)]
        # Two maps are the same partition if their folds pair up in only `fold_count` ways.
        if all(
            len(np.unique(candidate[order] * fold_count + fold_map[order])) > fold_count
            for fold_map in fold_maps
        ):
            fold_maps.append(candidate)
        if len(fold_maps) > settings.fold_maps:
            break
    return fold_maps[1:]


def build_recentered_targets(cell: ControlCell) -> dict[str, SamplingTarget]:
    """Return, by variant, targets of the cell's peaks with their windows centered elsewhere.

    The centers are each peak's 5' end, and `centring_shift` nt downstream of its midpoint.
    """
    original, settings, reference = cell.target, cell.settings, cell.target.reference
    peaks = filter_windows(cell.sampling_context.peak_windows).to_pandas()
    is_minus, midpoints = peaks.strand == "-", peaks.start + original.width // 2
    centers_by_variant = {
        "centre_five_prime": np.where(is_minus, peaks.peak_end - 1, peaks.peak_start),
        "centre_displaced": midpoints + np.where(is_minus, -1, 1) * settings.centring_shift,
    }
    chromosomes = [
        reference.genome.names[index] for index in np.flatnonzero(original.chromosome_folds >= 0)
    ]
    targets = {}
    for variant, centers in centers_by_variant.items():
        point_peaks = pd.DataFrame(
            {"chrom": peaks.chrom, "start": centers, "end": centers + 1, "strand": peaks.strand}
        ).astype({"chrom": "category", "strand": "category"})
        windows = compute_peak_windows(point_peaks, reference, chromosomes, settings)
        target = build_sampling_target(
            windows, reference, settings, original.chromosome_folds, original.pooled_sites
        )
        targets[variant] = replace(target, peaks=original.peaks)
    return targets


def build_rows(inputs: ControlInputs) -> Iterator[Row]:
    """Yield the profile's summaries, the refits, and the mean information at each offset."""
    is_signal = inputs.measurements.variant == SIGNAL_VARIANT
    is_profile = inputs.measurements.measure == "bits"
    refits = inputs.filter_measurements(~is_signal & ~is_profile)
    yield from table_rows.summarize_distributions(inputs.filter_measurements(is_signal))
    yield from table_rows.summarize_refits(refits)
    if not refits.measurements.variant.str.startswith("fold_map").any():
        reason = "too few chromosomes hold peaks for another fold map"
        yield {"variant": "fold_map_1", "measure": "contribution", "datasets": 0, "note": reason}
    yield from table_rows.summarize_metrics(inputs.filter_measurements(is_profile))


CONTROL = Control(
    "Where in the window the signal lies, and the k-mer's contribution under other centrings and "
    "fold maps",
    build_rows,
    measure_cell,
    plan_cells,
    dependencies=("genome",),
    settings=("seed", "fold_maps", "centring_shift"),
)
