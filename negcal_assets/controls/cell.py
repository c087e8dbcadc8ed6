"""The data of one cell that a control measures, and the k-mer refits that controls share."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from negcal_assets.core.seeds import derive_seed
from negcal_assets.core.sequences import Sequences
from negcal_assets.core.settings import Settings
from negcal_assets.genome.sites import Sites
from negcal_assets.models.base import TrainingTask, fit_score_matrix
from negcal_assets.models.kmer import KmerModel
from negcal_assets.negatives.base import SamplingProtocol, SamplingTarget
from negcal_assets.negatives.cell import assemble_windows
from negcal_assets.stats.composition import compute_composition
from negcal_assets.stats.nested import ESTIMATORS, compute_contributions
from negcal_assets.stats.nested_fit import fit_nested_model
from negcal_assets.stats.ranks import rank_normalize

METRIC_LABELS = ["variant", "model", "estimator", "measure"]
ORIGINAL_VARIANT = "as_run"  # the cell as the study evaluated it
DEFAULT_K = 4

type Metrics = dict[tuple[str, str, str, str], float]
"""A cell's values, keyed by METRIC_LABELS. A label that does not apply is empty."""

type Predictors = Mapping[str, np.ndarray]
"""Out-of-fold predictors by name, as in a `NestedFit`."""


@dataclass(frozen=True, eq=False)
class SamplingContext:
    """How a cell was sampled. `peak_windows` is the table from `compute_peak_windows`."""

    protocol: SamplingProtocol
    target: SamplingTarget
    peak_windows: pa.Table


@dataclass(frozen=True, eq=False)
class ControlCell:
    """One dataset in one arm, with what the control's `dependencies` ask for.

    Attributes:
        windows: The cell's windows table, with its `fold` column.
        k: The k-mer length of the model that refits use.
        scores: The stored [rows, folds] score matrix of each model.
        predictors: The stored predictors of each model.
        ranked_models: The models whose scores have an arbitrary scale, so only their ranks count.
        sibling_windows: The windows table of each of the dataset's other span arms.
        load_sampling_context: Called at most once, on first use. A benchmark's cell has none.
        expressed_intervals: The merged [n, 2] intervals of expressed genes on the plus strand and
            on the minus strand, if the study has an expression table for the cell line.
    """

    dataset: str
    arm: str
    windows: pa.Table
    settings: Settings
    k: int = DEFAULT_K
    scores: Mapping[str, np.ndarray] = field(default_factory=dict)
    predictors: Mapping[str, Predictors] = field(default_factory=dict)
    ranked_models: Container[str] = ()
    sibling_windows: Mapping[str, pa.Table] = field(default_factory=dict)
    load_sampling_context: Callable[[], SamplingContext] | None = None
    expressed_intervals: tuple[np.ndarray, ...] | None = None

    @property
    def kmer_model_name(self) -> str:
        return f"kmer{self.k}"

    @cached_property
    def task(self) -> TrainingTask:
        return build_task(self.windows)

    @cached_property
    def composition(self) -> np.ndarray:
        """The [rows, features] matrix of the study's composition baseline."""
        return compute_composition(self.task.sequences)

    @cached_property
    def sampling_context(self) -> SamplingContext:
        assert self.load_sampling_context is not None
        return self.load_sampling_context()

    @property
    def target(self) -> SamplingTarget:
        return self.sampling_context.target

    @cached_property
    def sites(self) -> Sites:
        """Each row's locus. Positives are at even indices, each followed by its negative."""
        return Sites.from_table(self.windows, self.target.reference.genome)

    @cached_property
    def pair_indices(self) -> np.ndarray:
        """Each row's pair, numbered from 0. In a table without pairs, each row is its own pair."""
        if "pair" not in self.windows.column_names or self.windows["pair"].null_count:
            return np.arange(len(self.windows))
        return np.unique(self.windows["pair"].to_numpy(), return_inverse=True)[1]

    @cached_property
    def _original_predictors(self) -> Predictors:
        return self.get_or_fit_kmer_predictors(self.k)

    def compute_covariate(self, model: str, estimator: str = "two_stage") -> np.ndarray:
        """Return the scores of `model` as the study's second stage takes them under `estimator`."""
        scores = self.scores[model] if estimator == "cross_fit" else self.predictors[model]["model"]
        return rank_normalize(scores) if model in self.ranked_models else scores

    def get_or_fit_kmer_predictors(self, k: int) -> Predictors:
        """Return the `k`-mer model's stored predictors, or fit them if none are cross-fitted."""
        stored = self.predictors.get(f"kmer{k}", {})
        return stored if "cross_fit" in stored else fit_kmer_predictors(self.task, k)

    def create_rng(self, *purpose: object) -> np.random.Generator:
        """Return a generator seeded by the study's seed, the cell and `purpose`."""
        seed = derive_seed(self.settings.seed, self.dataset, self.arm, *purpose)
        return np.random.default_rng(seed)

    def measure_original(self, variant: str = ORIGINAL_VARIANT) -> Metrics:
        """Return the k-mer model's metrics on the unmodified cell, labelled `variant`."""
        return compute_metrics(
            variant, self.kmer_model_name, self.task.labels, self._original_predictors
        )

    def measure_refit(self, variant: str, task: TrainingTask) -> Metrics:
        """Refit the k-mer model on `task`. Return its metrics, or none if a fold lacks a class."""
        counts = np.bincount(2 * task.folds + task.labels, minlength=2 * self.task.fold_count)
        if not counts.all():
            return {}
        predictors = fit_kmer_predictors(task, self.k)
        return compute_metrics(variant, self.kmer_model_name, task.labels, predictors)

    def measure_subset(self, variant: str, row_mask: np.ndarray) -> Metrics:
        """Return the k-mer model's metrics on the rows in `row_mask`, as `measure_refit` does."""
        if row_mask.all():
            return self.measure_original(variant)
        return self.measure_refit(variant, select_rows(self.task, row_mask))

    def measure_without_pairs(self, variant: str, row_mask: np.ndarray) -> Metrics:
        """Remove each pair with a row in `row_mask`. Return the metrics and `share_removed`."""
        is_kept = ~np.isin(self.pair_indices, self.pair_indices[row_mask])
        metrics = self.measure_subset(variant, is_kept)
        return {(variant, "", "", "share_removed"): 1 - is_kept.mean(), **metrics}

    def sample_task(
        self, target: SamplingTarget, rng: np.random.Generator
    ) -> tuple[TrainingTask, np.ndarray]:
        """Sample new pairs for `target` with the cell's protocol.

        Returns:
            The pairs as a task, and a mask of the target's positives that were given a negative.
        """
        draw = self.sampling_context.protocol.draw(target, rng)
        sites, codes, has_negative = assemble_windows(target, draw)
        labels = np.tile([1, 0], len(sites) // 2)
        task = TrainingTask(Sequences.from_matrix(codes), labels, target.get_folds(sites.start))
        return task, has_negative


def build_task(windows: pa.Table) -> TrainingTask:
    """Return the `sequence`, `label` and `fold` columns of a windows table as a task."""
    labels, folds = (windows[column].to_numpy().astype(int) for column in ("label", "fold"))
    return TrainingTask(Sequences.from_strings(windows["sequence"]), labels, folds)


def select_rows(task: TrainingTask, row_mask: np.ndarray) -> TrainingTask:
    """Return the task of only the rows in `row_mask`."""
    return TrainingTask(task.sequences.take(row_mask), task.labels[row_mask], task.folds[row_mask])


def fit_kmer_predictors(task: TrainingTask, k: int) -> Predictors:
    """Cross-fit a `k`-mer model on `task`, and return its nested predictors."""
    return fit_predictors(task, fit_score_matrix(KmerModel(k), task))


def fit_predictors(task: TrainingTask, scores: np.ndarray) -> Predictors:
    """Return the nested predictors of the [rows, folds] `scores` over the task's composition."""
    composition = compute_composition(task.sequences)
    return fit_nested_model(composition, task.labels, task.folds, scores).predictors


def list_estimators(predictors: Predictors) -> list[str]:
    """Return the ESTIMATORS for which `predictors` has an entry."""
    return [estimator for estimator in ESTIMATORS if estimator in predictors]


def compute_metrics(
    variant: str, model: str, labels: np.ndarray, predictors: Predictors
) -> Metrics:
    """Return the composition AUROC, and the model's contribution under each estimator."""
    metrics: Metrics = {}
    for row in compute_contributions(labels, predictors):
        metrics[variant, "", "", "composition_auroc"] = row["composition_auroc"]
        metrics[variant, model, row["estimator"], "contribution"] = row["contribution"]
    return metrics


def select_contributions(metrics: Metrics) -> Metrics:
    """Return the metrics whose measure is `contribution`."""
    return {labels: value for labels, value in metrics.items() if labels[-1] == "contribution"}
