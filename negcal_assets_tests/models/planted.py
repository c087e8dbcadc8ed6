"""Simulated tasks for the neural models."""

from dataclasses import replace

import numpy as np

from negcal_assets.core.sequences import Sequences
from negcal_assets.models.base import TrainingTask


def simulate_motif_task(
    row_count, lengths=(40,), folds=5, motif="UGCAUG", positive_period=2, seed=7
):
    """Return uniform random sequences. Each `positive_period`-th is a positive with `motif`."""
    rng = np.random.default_rng(0)
    labels = (np.arange(row_count) % positive_period == 0).astype(int)
    strings = []
    for label, length in zip(labels, rng.choice(lengths, row_count), strict=True):
        bases = rng.choice(list("ACGU"), length)
        if label:
            bases[rng.integers(length - len(motif) + 1) :][: len(motif)] = list(motif)
        strings.append("".join(bases))
    return TrainingTask(
        Sequences.from_strings(strings),
        labels,
        np.arange(row_count) // positive_period % folds,
        seed,
    )


def flip_fold_labels(task, fold):
    return replace(task, labels=np.where(task.folds == fold, 1 - task.labels, task.labels))
