"""Simulated cells and panels with known answers, and a way to run controls without Dagster.

`codes` is a [rows, WIDTH] matrix of base codes, with positives in the even rows.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

from negcal_assets.controls.base import MEASUREMENT_COLUMNS, ControlInputs
from negcal_assets.controls.cell import ControlCell, build_task
from negcal_assets.core.sequences import Sequences
from negcal_assets.core.settings import Settings
from negcal_assets.models.base import fit_score_matrix
from negcal_assets.models.kmer import KmerModel
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import controls
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.stats.composition import compute_composition
from negcal_assets.stats.nested_fit import fit_nested_model
from negcal_assets.stats.panel import Panel
from negcal_assets_tests import studies

ARMS = ["gc", "dinuc", "bias_aware"]
WIDTH = 101
FAST_SETTINGS = (
    "placebos=2",
    "negative_draws=2",
    "fold_maps=1",
    "ladder_max_k=4",
    "bootstrap_draws=100",
)


def encode_bases(text):
    return ["ACGU".index(base) for base in text]


def simulate_noise(pair_count, seed=0):
    return np.random.default_rng(seed).integers(4, size=(2 * pair_count, WIDTH), dtype=np.uint8)


def simulate_motif(motif, pair_count=1000, seed=0, copy_count=1):
    """Return codes in which each positive has `motif` at `copy_count` random positions."""
    codes, rng = simulate_noise(pair_count, seed), np.random.default_rng([seed, 1])
    for row in np.repeat(np.arange(0, len(codes), 2), copy_count):
        start = rng.integers(WIDTH - len(motif))
        codes[row, start : start + len(motif)] = encode_bases(motif)
    return codes


def simulate_composition_neutral_motif(row_mask, seed=0):
    """Return codes with a motif in the rows of `row_mask`, and a decoy in the other rows.

    Each occurs three times, and both have the same dinucleotide counts.
    """
    codes = simulate_noise(len(row_mask) // 2, seed)
    motif, decoy = encode_bases("ACAGAU"), encode_bases("AGACAU")
    for start in (10, 45, 80):
        codes[:, start : start + len(motif)] = np.where(row_mask[:, None], motif, decoy)
    return codes


def build_windows(codes):
    pairs = np.arange(len(codes)) // 2
    sequences = Sequences.from_matrix(codes).to_arrow()
    labels = 1 - np.arange(len(codes)) % 2
    return pa.table({"label": labels, "pair": pairs, "fold": pairs % 5, "sequence": sequences})


def build_cell(codes, k=4, **fields):
    """Return a cell of `codes`, with the scores and predictors that a study would have stored."""
    windows = build_windows(codes)
    task = build_task(windows)
    scores = fit_score_matrix(KmerModel(k), task)
    predictors = fit_nested_model(
        compute_composition(task.sequences), task.labels, task.folds, scores
    ).predictors
    stored = {"scores": {f"kmer{k}": scores}, "predictors": {f"kmer{k}": predictors}}
    return ControlCell("D00", "gc", windows, Settings(), k, **stored, **fields)


def get_contribution(metrics, variant, model="kmer4", measure="contribution"):
    return metrics[variant, model, "cross_fit", measure]


def build_panel(contributions, baseline_aurocs=None, arms=ARMS):
    """Return a panel of [datasets, arms] arrays, with one protein per dataset and rising sizes."""
    rows = [
        {
            "dataset": f"D{dataset:02d}",
            "protein": f"P{dataset:02d}",
            "arm": arms[arm],
            "pairs": 400 + dataset,
            "model": "kmer4",
            "estimator": "cross_fit",
            "contribution": contribution,
            "composition_auroc": np.nan
            if baseline_aurocs is None
            else baseline_aurocs[dataset, arm],
        }
        for (dataset, arm), contribution in np.ndenumerate(contributions)
    ]
    return Panel(pd.DataFrame(rows), draws=500)


def build_inputs(contributions_by_variant):
    """Return ControlInputs whose measurements are a [datasets, arms] array for each variant."""
    rows = [
        (f"D{dataset:02d}", ARMS[arm], variant, "kmer4", "cross_fit", "contribution", value)
        for variant, contributions in contributions_by_variant.items()
        for (dataset, arm), value in np.ndenumerate(contributions)
    ]
    panel = build_panel(next(iter(contributions_by_variant.values())))
    return ControlInputs(panel, pd.DataFrame(rows, columns=MEASUREMENT_COLUMNS))


def get_row(table, **labels):
    """Return the only row of `table` that has `labels`."""
    (index,) = np.flatnonzero((table[list(labels)] == pd.Series(labels)).all(axis=1))
    return table.iloc[index]


def get_value(table, **labels):
    return get_row(table, **labels).value


def build_study_with_controls(study_file, run_directory, *overrides, worker_count=1):
    """Build the study and its controls in `run_directory`, and return that directory."""
    studies.build_study(study_file, run_directory, *overrides)
    context = StudyContext(run_directory, can_build=True)
    with WorkerPool(worker_count) as workers:
        controls.build_controls(context, workers, context.study.controls)
    return context.run_directory
