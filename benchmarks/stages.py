"""Negative sampling and the estimator against the recipe, on one core.

    python benchmarks/stages.py FULL/study.yaml ../shared/data/encode/files

Only datasets outside the paper's 95 are used. Each implementation is timed from a peak table, or
from sequence strings, to its final result.
"""

import argparse
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import recipe
from measure import describe_machine, time_function
from pyfaidx import Fasta
from threadpoolctl import threadpool_limits

from negcal_assets.config.study import read_study
from negcal_assets.core.files import RESOURCES_DIRECTORY
from negcal_assets.core.sequences import Sequences
from negcal_assets.core.settings import Settings
from negcal_assets.genome.reference import Reference, load_reference
from negcal_assets.genome.windows import compute_peak_windows
from negcal_assets.models.base import TrainingTask, fit_score_matrix
from negcal_assets.models.kmer import KmerModel
from negcal_assets.negatives.cell import build_cell_table, build_sampling_target
from negcal_assets.negatives.registry import PROTOCOLS
from negcal_assets.negatives.shuffled import shuffle_dinucleotides
from negcal_assets.readers.peaks import read_bed
from negcal_assets.stats.clusters import assign_clusters
from negcal_assets.stats.composition import compute_composition
from negcal_assets.stats.homology import find_repeated_kmers
from negcal_assets.stats.intervals import CellInference
from negcal_assets.stats.nested_fit import fit_nested_model

RECIPE_ARMS = ("gc", "dinuc")
LABEL_WIDTH = 38

Workload = Callable[[], object]


def sample_negatives(peaks: pd.DataFrame, reference: Reference, arm: str) -> pd.DataFrame:
    """Return the windows table of `peaks` in `arm`, without folds."""
    windows = compute_peak_windows(peaks, reference, recipe.FOLD_OF, Settings())
    chromosome_folds = np.zeros(len(reference.genome.names), int)
    target = build_sampling_target(windows, reference, Settings(), chromosome_folds)
    table, _ = build_cell_table(target, PROTOCOLS[arm].draw(target, np.random.default_rng(7)))
    return table.to_pandas()


def build_dinuc_cell(peaks: pd.DataFrame, reference: Reference) -> pd.DataFrame:
    """Return the windows table of `peaks` in the dinuc arm, with the recipe's folds."""
    windows = sample_negatives(peaks, reference, "dinuc")
    return windows.assign(fold=windows.chrom.map(recipe.FOLD_OF))


def estimate_contributions(windows: pd.DataFrame, k: int) -> list[dict[str, float]]:
    """Cross-fit a `k`-mer model on `windows`, and return its contribution by each estimator."""
    sequences = Sequences.from_strings(windows.sequence)
    labels, folds = windows.label.to_numpy(), windows.fold.to_numpy()
    scores = fit_score_matrix(KmerModel(k), TrainingTask(sequences, labels, folds))
    baseline = compute_composition(sequences)
    fit = fit_nested_model(baseline, labels, folds, scores)
    clusters = assign_clusters(
        chromosomes=windows.chrom.factorize()[0],
        starts=windows.start.to_numpy(),
        get_repeated_kmers=lambda: find_repeated_kmers(sequences),
    )
    inference = CellInference(labels, clusters)
    residual_test = inference.create_residual_test(baseline, folds, fit)
    return inference.summarize_contributions(fit, residual_test)


def measure_peak_bytes(workload: Workload) -> int:
    tracemalloc.start()
    workload()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def print_speedup(label: str, run_negcal: Workload, run_baseline: Workload) -> None:
    negcal_ms, baseline_ms = (
        1e3 * time_function(run_negcal, 5),
        1e3 * time_function(run_baseline, 2),
    )
    speedup = baseline_ms / negcal_ms
    print(
        f"{label:{LABEL_WIDTH}} {negcal_ms:8.1f} ms {baseline_ms:9.1f} ms {speedup:6.1f}x",
        flush=True,
    )


def print_scaling(label: str, run_small: Workload, run_large: Workload) -> None:
    time_ratio = time_function(run_large, 3) / time_function(run_small, 3)
    memory_ratio = measure_peak_bytes(run_large) / measure_peak_bytes(run_small)
    print(
        f"{label:{LABEL_WIDTH}} {time_ratio:.1f}x the time, {memory_ratio:.1f}x the memory",
        flush=True,
    )


def print_shuffle_speedup(windows: pd.DataFrame) -> None:
    import torch
    from tangermeme import ersatz

    codes = Sequences.from_strings(windows.sequence[:5000]).to_padded_matrix()
    one_hot = torch.nn.functional.one_hot(torch.from_numpy(codes).long(), 4).transpose(1, 2)
    print_speedup(
        "shuffle, 5,000 (against tangermeme)",
        partial(shuffle_dinucleotides, codes, np.random.default_rng(7)),
        partial(ersatz.dinucleotide_shuffle, one_hot.to(torch.int8), n=1),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("files", type=Path)
    parser.add_argument(
        "--tangermeme", action="store_true", help="also compare shuffles (requires tangermeme)"
    )
    args = parser.parse_args()
    threadpool_limits(1)
    study = read_study(args.study)
    reference = load_reference(Path(study.genome), Path(study.annotation))
    genome, regions = Fasta(study.genome), recipe.read_regions(study.annotation)
    paper_accessions = set(pd.read_csv(RESOURCES_DIRECTORY / "panel.tsv", sep="\t").file_accession)
    peaks_by_path = {
        path: read_bed(path)
        for path in args.files.iterdir()
        if path.name.split(".")[0] not in paper_accessions
    }
    print(f"{describe_machine()}\n{'':{LABEL_WIDTH}} {'negcal':>11} {'baseline':>12}")
    for peak_count in (500, 5000, 15_000):
        path = min(
            sorted(peaks_by_path), key=lambda file: abs(len(peaks_by_path[file]) - peak_count)
        )
        peaks, recipe_peaks = peaks_by_path[path], recipe.read_peaks(path)
        for arm in RECIPE_ARMS:
            print_speedup(
                f"{arm}, {len(peaks):,} peaks",
                partial(sample_negatives, peaks, reference, arm),
                partial(recipe.build_arm, genome, regions, recipe_peaks, arm, 7),
            )
        cell = build_dinuc_cell(peaks, reference)
        for k in (4, 6):
            print_speedup(
                f"{k}-mer, {len(cell):,} windows",
                partial(estimate_contributions, cell, k),
                partial(recipe.estimate, cell, k, 1e-4),
            )
    pooled_peaks = pd.concat(peaks_by_path.values()).astype({"chrom": "category"})
    samples = [pooled_peaks.sample(count, random_state=0) for count in (5000, 50_000)]
    for arm in RECIPE_ARMS:
        workloads = (partial(sample_negatives, peaks, reference, arm) for peaks in samples)
        print_scaling(f"{arm}, ten times the peaks", *workloads)
    cells = [build_dinuc_cell(peaks, reference) for peaks in samples]
    workloads = (partial(estimate_contributions, cell, 4) for cell in cells)
    print_scaling("4-mer, ten times the windows", *workloads)
    if args.tangermeme:
        print_shuffle_speedup(cells[0])


if __name__ == "__main__":
    main()
