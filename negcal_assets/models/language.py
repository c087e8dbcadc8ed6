"""A pretrained language model, fine-tuned in full under the paper's head."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint as checkpoint_activations

from negcal_assets.core.errors import InputError
from negcal_assets.core.sequences import Sequences
from negcal_assets.models import checkpoints, weight_files
from negcal_assets.models.base import Holdout, HoldoutFit, TrainingTask
from negcal_assets.models.training import (
    LEARNING_RATE,
    MAX_EPOCHS,
    WEIGHT_DECAY,
    TrainingState,
    compute_progress,
    select_device,
)

HEAD_UNITS = 128
HEAD_DROPOUT = 0.3
# Limits on one forward pass, which bound memory. A batch of 101 nt fits in one.
MAX_PASS_TOKENS = 8192
MAX_PASS_TOKEN_PAIRS = 1 << 20


@dataclass(frozen=True)
class LanguageModel:
    """`weights` is a directory, or else a name on the Hugging Face hub."""

    weights: str = "multimolecule/splicebert"
    revision: str | None = None
    trust_remote_code: bool = False
    device: str = "auto"
    max_epochs: int = MAX_EPOCHS
    encoder_learning_rate: float = 3e-5
    head_learning_rate: float = LEARNING_RATE

    def __post_init__(self) -> None:
        if not (self.max_epochs >= 1 and self.encoder_learning_rate >= 0 < self.head_learning_rate):
            raise InputError(
                f"{self.weights}: set max_epochs to 1 or more, head_learning_rate above 0 and "
                "encoder_learning_rate to 0 or more."
            )

    def fingerprint(self) -> str:
        """Identifies the content of the checkpoint, whatever its name."""
        return weight_files.compute_fingerprint(
            weight_files.resolve_checkpoint_directory(self.weights, self.revision)
        )

    def fit(self, task: TrainingTask, holdouts: Sequence[Holdout]) -> Iterator[HoldoutFit]:
        device = select_device(self.device)
        states = [
            TrainingState(task, holdout, "language model", self.max_epochs) for holdout in holdouts
        ]
        checkpoint = checkpoints.load_checkpoint(
            self.weights, self.revision, self.trust_remote_code
        )
        chunks = tokenize_in_chunks(checkpoint, task.sequences)
        labels = torch.tensor(task.labels, dtype=torch.float32, device=device)
        for state in states:
            with _use_deterministic_mode(int(state.rng.integers(1 << 63)), device):
                classifier = Classifier(checkpoint, chunks, device)
                self._train(
                    classifier,
                    state,
                    labels,
                    lambda: task.report_progress(compute_progress(states)),
                )
                scores = classifier.score(state.holdout_rows)
            del classifier
            task.report_progress(compute_progress(states))
            yield state.create_fit(scores, device)

    def _train(
        self,
        classifier: Classifier,
        state: TrainingState,
        labels: Tensor,
        report_progress: Callable[[], None],
    ) -> None:
        """Leaves the classifier with the weights of its best epoch."""
        groups = [
            {"params": classifier.encoder.parameters(), "lr": self.encoder_learning_rate},
            {"params": classifier.head.parameters(), "lr": self.head_learning_rate},
        ]
        optimizer = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)
        while not state.is_finished:
            for batch in state.iterate_batches():
                classifier.accumulate_gradients(batch, labels)
                optimizer.step()
                optimizer.zero_grad()
                report_progress()
            if state.end_epoch(classifier.score(state.validation_rows)):
                best_weights = copy.deepcopy(classifier.state_dict())
        classifier.load_state_dict(best_weights)


def tokenize_in_chunks(
    checkpoint: checkpoints.Checkpoint, sequences: Sequences
) -> list[list[np.ndarray]]:
    """Each row's tokens, in the fewest even pieces that the encoder can read."""
    vocabulary = checkpoint.vocabulary
    chunk_size = checkpoint.max_token_count - len(vocabulary.prefix) - len(vocabulary.suffix)
    rows = vocabulary.encode(sequences)
    return [np.array_split(row, math.ceil(len(row) / chunk_size) or 1) for row in rows]


class Classifier(nn.Module):
    """A copy of the encoder, a mean over each row's own tokens, and a new head."""

    def __init__(
        self,
        checkpoint: checkpoints.Checkpoint,
        chunks: list[list[np.ndarray]],
        device: torch.device,
    ) -> None:
        super().__init__()
        self.vocabulary, self.chunks, self.device = checkpoint.vocabulary, chunks, device
        self.mixed_precision = has_bfloat16(device)
        self.encoder = copy.deepcopy(checkpoint.encoder)
        self.head = nn.Sequential(
            nn.Linear(self.encoder.config.hidden_size, HEAD_UNITS),
            nn.ReLU(),
            nn.Dropout(HEAD_DROPOUT),
            nn.Linear(HEAD_UNITS, 1),
        )
        self.to(device)

    def forward(self, rows: np.ndarray) -> Tensor:
        chunks = [chunk for row in rows for chunk in self.chunks[row]]
        chunk_rows = np.repeat(np.arange(len(rows)), [len(self.chunks[row]) for row in rows])
        membership = (chunk_rows == np.arange(len(rows))[:, None]).astype(np.float32)
        pooling_weights = (
            membership
            / np.maximum(membership @ np.array([*map(len, chunks)], np.float32), 1)[:, None]
        )
        inputs = [
            torch.as_tensor(x, device=self.device) for x in self.vocabulary.pad_chunks(chunks)
        ]
        if len(rows) == 1 < len(chunks):
            # A row too long for one pass keeps the activations of one piece at a time.
            chunk_inputs = zip(*(x.split(1) for x in inputs), strict=True)
            sums = torch.cat(
                [
                    checkpoint_activations(self._sum_hidden_states, *tensors, use_reentrant=False)
                    for tensors in chunk_inputs
                ]
            )
        else:
            sums = self._sum_hidden_states(*inputs)
        # The head stays in single precision: bfloat16 logits would tie.
        return self.head(torch.as_tensor(pooling_weights, device=self.device) @ sums)[:, 0]

    def _sum_hidden_states(
        self, tokens: Tensor, attention_mask: Tensor, sequence_mask: Tensor
    ) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed_precision):
            states = self.encoder(input_ids=tokens, attention_mask=attention_mask.long())[0]
        return (states.float() * sequence_mask[..., None]).sum(1)

    def accumulate_gradients(self, batch: np.ndarray, labels: Tensor) -> None:
        """Of the batch's mean loss."""
        self.train()
        for indices in self._split_passes(batch):
            rows = batch[indices]
            loss = nn.functional.binary_cross_entropy_with_logits(
                self(rows), labels[rows], reduction="sum"
            )
            (loss / len(batch)).backward()

    @torch.no_grad()
    def score(self, rows: np.ndarray) -> np.ndarray:
        self.eval()
        scores = torch.empty(len(rows), device=self.device)
        for indices in self._split_passes(rows):
            scores[indices] = self(rows[indices])
        return scores.cpu().numpy()

    def _split_passes(self, rows: np.ndarray) -> Iterator[list[int]]:
        """Places in `rows`, grouped so that rows of like length go through together."""
        widths = [len(self.chunks[row][0]) for row in rows]
        indices: list[int] = []
        chunks = 0
        for index in np.argsort(widths, kind="stable").tolist():
            added, width = len(self.chunks[rows[index]]), widths[index]
            tokens = (chunks + added) * width
            if indices and (tokens > MAX_PASS_TOKENS or tokens * width > MAX_PASS_TOKEN_PAIRS):
                yield indices
                indices, chunks = [], 0
            indices.append(index)
            chunks += added
        if indices:
            yield indices


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than single precision."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def _use_deterministic_mode(seed: int, device: torch.device) -> Iterator[None]:
    """Dropout and fused attention obey only torch's global settings, so borrow those."""
    on_cpu = device.type == "cpu"
    device_indices = range(0 if on_cpu else torch.get_device_module(device).device_count())
    mode = torch.get_deterministic_debug_mode()
    with torch.random.fork_rng(device_indices, device_type=device.type), torch.enable_grad():
        (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(seed)
        torch.set_deterministic_debug_mode(mode if device.type == "mps" else "error")
        try:
            yield
        finally:
            torch.set_deterministic_debug_mode(mode)
