"""Logistic regression on k-mer counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from negcal_assets.core.sequences import Sequences
from negcal_assets.models.base import Holdout, HoldoutFit, TrainingTask
from negcal_assets.stats.dense_design import DenseDesign
from negcal_assets.stats.kmer_design import KmerDesign
from negcal_assets.stats.kmers import compute_length_scale, count_kmers
from negcal_assets.stats.logistic import Design, fit_logits
from negcal_assets.stats.simd import LANE_COUNT

MAX_DENSE_K = 2  # up to this k, a row has fewer columns than k-mer occurrences


@dataclass(frozen=True)
class KmerModel:
    """L2-regularized logistic regression on `k`-mer counts, with one SIMD lane per holdout."""

    k: int

    def fit(self, task: TrainingTask, holdouts: Sequence[Holdout]) -> Iterator[HoldoutFit]:
        design = self._build_design(task.sequences)
        for start in range(0, len(holdouts), LANE_COUNT):
            batch = holdouts[start : start + LANE_COUNT]
            is_training_fold = np.array(
                [[fold not in holdout for holdout in batch] for fold in range(task.fold_count)]
            )
            logits = fit_logits(design, task.labels, task.folds, is_training_fold)
            for lane, holdout in enumerate(batch):
                yield HoldoutFit(holdout, logits[:, lane].compress(task.get_fold_mask(holdout)))

    def _build_design(self, sequences: Sequences) -> Design:
        if self.k > MAX_DENSE_K:
            return KmerDesign(sequences, self.k)
        counts = count_kmers(sequences, self.k) * compute_length_scale(sequences, self.k)[:, None]
        return DenseDesign(counts - counts.mean(axis=0, dtype=float).astype(np.float32))
