"""`panel: every_second`, the paper's rule (Methods 2.1): alternate datasets in order of size."""

from collections.abc import Mapping
from functools import partial

from negcal_assets.core.errors import InputError
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import cells, inputs
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.sources.dataset_selection import (
    NOT_SELECTED,
    SELECTED,
    TOO_FEW_PAIRS,
    SubsamplingDecision,
    load_subsampling_decisions,
    save_subsampling_decisions,
)
from negcal_assets.sources.fetching import LabeledProgressCallback


def subsample_datasets(
    context: StudyContext, workers: WorkerPool | None, report_progress: LabeledProgressCallback
) -> None:
    """Store a decision for each dataset that has none, if the study has `panel: every_second`.

    A dataset whose dinuc negatives fail gets no decision, so it stays and is reported as failed.

    Raises:
        InputError: No dataset has `min_pairs` dinuc pairs.
    """
    study = context.study
    if study.panel != "every_second":
        return
    decisions = load_subsampling_decisions(study, context.run_directory)
    if not (jobs := [(name,) for name in context.datasets if name not in decisions]):
        return
    inputs.build_fold_map(context)
    results = (workers or WorkerPool(1)).map_unordered(
        context, _count_dinuc_pairs, jobs, partial(report_progress, "sizes")
    )
    pair_counts = {name: count for (name,), count in results if count is not None}
    decisions = select_every_second(decisions, pair_counts, study.min_pairs)
    if decisions and all(decision.outcome == TOO_FEW_PAIRS for decision in decisions.values()):
        raise InputError(
            f"no dataset has {study.min_pairs} dinuc pairs, so panel: every_second selects "
            "none. Lower min_pairs, or select other datasets."
        )
    save_subsampling_decisions(study, context.run_directory, decisions)


def select_every_second(
    previous: Mapping[str, SubsamplingDecision], pair_counts: Mapping[str, int], min_pairs: int
) -> dict[str, SubsamplingDecision]:
    """Return the `previous` decisions, and a new one for each dataset in `pair_counts`.

    Datasets with at least `min_pairs` pairs are selected alternately, smallest first. New datasets
    continue the alternation, so an earlier decision never changes.
    """
    decisions = dict(previous)
    eligible_count = sum(decision.outcome != TOO_FEW_PAIRS for decision in previous.values())
    for name in sorted(pair_counts, key=lambda name: (pair_counts[name], name)):
        if pair_counts[name] < min_pairs:
            outcome = TOO_FEW_PAIRS
        else:
            outcome = NOT_SELECTED if eligible_count % 2 else SELECTED
            eligible_count += 1
        decisions[name] = SubsamplingDecision(pair_counts[name], outcome)
    return decisions


def _count_dinuc_pairs(context: StudyContext, dataset: str) -> int | None:
    record = cells.build_negatives(context, dataset, "dinuc")
    return None if record.failed else record.metadata.get("pairs", 0)
