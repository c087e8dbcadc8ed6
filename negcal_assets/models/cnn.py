"""The paper's convolutional network. All fits of a cell are trained in one stack."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adamw import adamw

from negcal_assets.models.base import Holdout, HoldoutFit, TrainingTask
from negcal_assets.models.cnn_network import (
    HIDDEN_UNITS,
    KmerIndex,
    compute_logits,
    initialize_weights,
)
from negcal_assets.models.training import (
    BATCH_SIZE,
    LEARNING_RATE,
    MAX_EPOCHS,
    WEIGHT_DECAY,
    TrainingState,
    compute_progress,
    select_device,
)

# Rows x pooled positions in one pass, which bounds memory. 15 batches of 101 nt fit in one.
MAX_PASS_POSITIONS = 16_384
STEPS_PER_REPORT = 50


@dataclass(frozen=True)
class ConvolutionalModel:
    device: str = "auto"

    def fit(self, task: TrainingTask, holdouts: Sequence[Holdout]) -> Iterator[HoldoutFit]:
        device = select_device(self.device)
        states = [TrainingState(task, holdout, "cnn", MAX_EPOCHS) for holdout in holdouts]
        trainer = Trainer(task, device)
        active = [Network(state, device) for state in states]
        while active:
            trainer.step(active)
            for network in active:
                state = network.state
                if state.step_count % state.steps_per_epoch:
                    continue
                if state.end_epoch(trainer.score(network.weights, state.validation_rows)):
                    network.best_weights = network.weights.clone()
                if state.is_finished:
                    scores = trainer.score(network.best_weights, state.holdout_rows)
                    yield state.create_fit(scores, device)
            active = [network for network in active if not network.state.is_finished]
            if not active or active[0].state.step_count % STEPS_PER_REPORT == 0:
                task.report_progress(compute_progress(states))


@dataclass(frozen=True)
class Batch:
    """A short batch is padded by repeating its rows, with zero `loss_weights`."""

    rows: np.ndarray
    loss_weights: np.ndarray
    dropout_bits: np.ndarray


class Network:
    """The weights, optimizer state and batch iterator of one fit."""

    def __init__(self, state: TrainingState, device: torch.device) -> None:
        self.state = state
        self.weights = torch.as_tensor(initialize_weights(state.rng), device=device)
        self.best_weights = self.weights.clone()
        self.first_moment = torch.zeros_like(self.weights)
        self.second_moment = torch.zeros_like(self.weights)
        self.adam_steps = torch.zeros((), device=device)
        self.batches = self._draw_batches()

    def _draw_batches(self) -> Iterator[Batch]:
        state = self.state
        uniform_weights = np.full(BATCH_SIZE, 1 / BATCH_SIZE, np.float32)
        while True:
            # Dropout is a half, so each random bit decides one unit.
            shape = (state.steps_per_epoch, BATCH_SIZE, HIDDEN_UNITS // 8)
            bits = state.rng.integers(256, size=shape, dtype=np.uint8)
            for rows, dropout_bits in zip(state.iterate_batches(), bits, strict=True):
                if len(rows) == BATCH_SIZE:
                    yield Batch(rows, uniform_weights, dropout_bits)
                else:
                    loss_weights = (np.arange(BATCH_SIZE) < len(rows)) / np.float32(len(rows))
                    yield Batch(np.resize(rows, BATCH_SIZE), loss_weights, dropout_bits)


class Trainer:
    """Trains and scores networks on one task's rows."""

    def __init__(self, task: TrainingTask, device: torch.device) -> None:
        self.device = device
        self.kmer_index = KmerIndex(task.sequences, device)
        self.labels = torch.tensor(task.labels, dtype=torch.float32, device=device)
        # Few distinct widths let batches of unequal sequences share a pass.
        lengths = np.maximum(self.kmer_index.pooled_lengths, 1)
        rounded = np.ceil(2 ** (np.ceil(2 * np.log2(lengths)) / 2)).astype(int)
        self.widths = rounded.clip(lengths, lengths.max())
        # Freeing one large block makes glibc keep its heap. Otherwise it returns each step's
        # buffers to the system, and faulting them in again costs a third of the time.
        np.empty(30 << 20, np.uint8)

    def step(self, networks: Sequence[Network]) -> None:
        """Apply one AdamW step to each network, on its next batch."""
        # A batch's width depends only on its rows, so other batches cannot affect its rounding.
        by_width: dict[int, list[tuple[Network, Batch]]] = defaultdict(list)
        for network in networks:
            batch = next(network.batches)
            by_width[int(self.widths[batch.rows].max())].append((network, batch))
        for width, members in by_width.items():
            capacity = max(1, MAX_PASS_POSITIONS // (BATCH_SIZE * width))
            for start in range(0, len(members), capacity):
                stack = members[start : start + capacity]
                _apply_adamw(
                    [network for network, _ in stack], self._compute_gradients(stack, width)
                )

    def score(self, weights: Tensor, rows: np.ndarray) -> np.ndarray:
        scores = np.empty(len(rows), np.float32)
        widths = self.widths[rows]
        with torch.no_grad():
            for width in np.unique(widths).tolist():
                indices = np.flatnonzero(widths == width)
                capacity = max(1, MAX_PASS_POSITIONS // width)
                for part in np.split(indices, range(capacity, len(indices), capacity)):
                    batch_scores = compute_logits(
                        weights[None], self.kmer_index, self._upload_arrays([rows[part]]), width
                    )
                    scores[part] = batch_scores[0].cpu().numpy()
        return scores

    def _compute_gradients(self, stack: Sequence[tuple[Network, Batch]], width: int) -> Tensor:
        weights = torch.stack([network.weights for network, _ in stack]).requires_grad_()
        rows = self._upload_arrays([batch.rows for _, batch in stack])
        loss_weights = self._upload_arrays([batch.loss_weights for _, batch in stack])
        dropout_mask = np.unpackbits(np.array([batch.dropout_bits for _, batch in stack]), axis=2)
        dropout = 2.0 * torch.as_tensor(dropout_mask, device=self.device)
        with torch.enable_grad():
            scores = compute_logits(weights, self.kmer_index, rows, width, dropout)
            loss = functional.binary_cross_entropy_with_logits(
                scores, self.labels[rows], loss_weights, reduction="sum"
            )
            return torch.autograd.grad(loss, weights)[0]

    def _upload_arrays(self, arrays: list[np.ndarray]) -> Tensor:
        return torch.as_tensor(np.array(arrays), device=self.device)


def _apply_adamw(networks: Sequence[Network], gradients: Tensor) -> None:
    # The function, because making a torch.optim.AdamW imports the compiler, which takes seconds.
    adamw(
        params=[network.weights for network in networks],
        grads=list(gradients.unbind()),
        exp_avgs=[network.first_moment for network in networks],
        exp_avg_sqs=[network.second_moment for network in networks],
        max_exp_avg_sqs=[],
        state_steps=[network.adam_steps for network in networks],
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        lr=LEARNING_RATE,
        weight_decay=WEIGHT_DECAY,
        eps=1e-8,
        maximize=False,
    )
