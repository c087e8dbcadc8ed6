"""A small PyTorch model, in the two ways that negcal can cross-fit it.

As an estimator, which negcal clones and trains:

    negcal audit windows.tsv --model mine=examples/torch_model.py:MotifNet

As one job of the plan, which does not need negcal installed (see plan.sbatch):

    python examples/torch_model.py windows.tsv plan.tsv JOB scores/JOB.tsv
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

CHANNEL_BY_BASE = {"A": 0, "C": 1, "G": 2, "U": 3}  # negcal passes upper-case RNA


def encode_one_hot(sequences: list[str]) -> torch.Tensor:
    """Return a [rows, 4, max_length] tensor, zero-padded after the end of each shorter row."""
    encoded = np.zeros((len(sequences), 4, max(map(len, sequences))), np.float32)
    for row, sequence in enumerate(sequences):
        encoded[row, [CHANNEL_BY_BASE[base] for base in sequence], range(len(sequence))] = 1
    return torch.from_numpy(encoded)


class MotifNet:
    """A convolution, global max pooling and a linear layer."""

    def __init__(self, epochs: int = 10, random_state: int | None = None) -> None:
        self.epochs = epochs
        self.random_state = random_state  # negcal sets this for each fit

    def fit(self, sequences: list[str], labels: np.ndarray) -> MotifNet:
        torch.manual_seed(self.random_state or 0)
        self.network = nn.Sequential(
            nn.Conv1d(4, 16, 8, padding=4),
            nn.AdaptiveMaxPool1d(1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16, 1),
        )
        inputs, targets = encode_one_hot(sequences), torch.tensor(labels, dtype=torch.float32)
        optimizer = torch.optim.AdamW(self.network.parameters(), lr=0.02)
        for _ in range(self.epochs):
            for batch in torch.randperm(len(targets)).split(64):
                optimizer.zero_grad()
                logits = self.network(inputs[batch])[:, 0]
                nn.functional.binary_cross_entropy_with_logits(logits, targets[batch]).backward()
                optimizer.step()
        return self

    def decision_function(self, sequences: list[str]) -> np.ndarray:
        with torch.no_grad():
            batches = encode_one_hot(sequences).split(1024)
            return torch.cat([self.network(batch)[:, 0] for batch in batches]).numpy()


def run_job(windows_file: str, plan_file: str, job: str, output_file: str) -> None:
    """Train the model for row `job` of `plan_file`, and write its scores to `output_file`."""
    windows = pd.read_csv(windows_file, sep="\t", dtype={"fold": str})
    folds = pd.read_csv(plan_file, sep="\t", dtype=str).set_index("job").loc[job]
    # This model has no early stopping, so it trains on the validation fold too.
    training = windows[windows.fold.isin([*folds.train_folds.split(","), folds.validation_fold])]
    holdout = windows[windows.fold.isin(folds.score_folds.split(","))]
    model = MotifNet(random_state=int(job)).fit(list(training.sequence), training.label.to_numpy())
    scores = holdout[["id"]].assign(job=job, score=model.decision_function(list(holdout.sequence)))
    Path(output_file).parent.mkdir(parents=True, exist_ok=True)
    scores.to_csv(output_file, sep="\t", index=False)


if __name__ == "__main__":
    run_job(*sys.argv[1:])
