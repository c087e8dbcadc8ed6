"""Shared by the neural models: hyperparameters, data splits, early stopping and device choice."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from negcal_assets.core.errors import InputError, NegcalError, format_unknown_name
from negcal_assets.core.seeds import derive_seed
from negcal_assets.models.base import Holdout, HoldoutFit, TrainingTask, get_validation_fold
from negcal_assets.stats.auroc import compute_auroc

BATCH_SIZE = 32
MAX_EPOCHS = 12
PATIENCE = 4
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 0.01


def select_device(name: str) -> torch.device:
    """Return the device `name`. `auto` is the first available of CUDA, MPS and the CPU.

    Raises:
        InputError: This machine has no such device.
    """
    cuda_devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = [
        *(["cuda", *cuda_devices] if torch.cuda.is_available() else []),
        *(["mps"] if torch.backends.mps.is_available() else []),
        "cpu",
    ]
    if name not in ("auto", *available):
        raise InputError(
            f"On this machine, {format_unknown_name('device', name, ['auto', *available])}"
        )
    return torch.device(available[0] if name == "auto" else name)


class TrainingState:
    """The row indices, random generator and early-stopping state of one fit.

    `model_name` seeds the generator, so it must never change.

    Raises:
        InputError: There are too few folds, or the training or validation rows lack a class.
    """

    def __init__(
        self, task: TrainingTask, holdout: Holdout, model_name: str, max_epochs: int
    ) -> None:
        if task.fold_count < len(holdout) + 2:
            raise InputError(
                f"{model_name} cannot hold out {len(holdout)} of {task.fold_count} folds: it also "
                f"needs a validation and a training fold. Use at least {len(holdout) + 2} folds."
            )
        validation_fold = get_validation_fold(holdout, task.fold_count)
        self.holdout = holdout
        self.name = f"{model_name} without fold {' and '.join(map(str, holdout))}"
        self.holdout_rows = np.flatnonzero(task.get_fold_mask(holdout))
        self.validation_rows = np.flatnonzero(task.get_fold_mask([validation_fold]))
        self.training_rows = np.flatnonzero(~task.get_fold_mask([*holdout, validation_fold]))
        self.validation_labels = task.labels[self.validation_rows]
        for subset_name, labels in (
            (f"validation fold {validation_fold}", self.validation_labels),
            ("training set", task.labels[self.training_rows]),
        ):
            if len(np.unique(labels)) < 2:
                raise InputError(
                    f"{self.name}: the {subset_name} lacks positives or negatives. "
                    "Use fewer folds, or folds that each contain both classes."
                )
        self.rng = np.random.default_rng(derive_seed(task.seed, model_name, *holdout))
        self.max_epochs = max_epochs
        self.steps_per_epoch = math.ceil(len(self.training_rows) / BATCH_SIZE)
        self.step_count = self.epoch_count = self.best_epoch = 0
        self.best_auroc = -math.inf

    @property
    def is_finished(self) -> bool:
        return self.epoch_count >= min(self.max_epochs, self.best_epoch + PATIENCE)

    def iterate_batches(self) -> Iterator[np.ndarray]:
        """Yield the row indices of each batch of one shuffled epoch."""
        shuffled = self.rng.permutation(self.training_rows)
        for start in range(0, len(shuffled), BATCH_SIZE):
            self.step_count += 1
            yield shuffled[start : start + BATCH_SIZE]

    def end_epoch(self, validation_scores: np.ndarray) -> bool:
        """Record an epoch's validation AUROC, and return whether it is the best so far."""
        if not np.isfinite(validation_scores).all():
            raise NegcalError(
                f"{self.name} diverged: validation scores are not finite. Reduce the learning rate."
            )
        self.epoch_count += 1
        auroc = compute_auroc(self.validation_labels, validation_scores)
        if auroc > self.best_auroc:
            self.best_auroc, self.best_epoch = auroc, self.epoch_count
        return self.best_epoch == self.epoch_count

    def create_fit(self, scores: np.ndarray, device: torch.device) -> HoldoutFit:
        metadata: dict[str, Any] = {
            "device": str(device),
            "epochs": self.epoch_count,
            "best_epoch": self.best_epoch,
            "validation_auroc": self.best_auroc,
        }
        return HoldoutFit(self.holdout, scores, metadata)


def compute_progress(states: list[TrainingState]) -> float:
    """Return the completed fraction of steps, if unfinished fits run to `max_epochs`."""
    completed_steps = sum(state.step_count for state in states)
    remaining_steps = sum(
        state.max_epochs * state.steps_per_epoch - state.step_count
        for state in states
        if not state.is_finished
    )
    return completed_steps / (completed_steps + remaining_steps)
