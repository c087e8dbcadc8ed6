"""The stages that evaluate a cell: each model's score matrix, and its nested contribution."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from negcal_assets.core.errors import NegcalError
from negcal_assets.core.files import compute_digest
from negcal_assets.evaluation.cell import EvaluationCell, ModelScores, has_arbitrary_scale
from negcal_assets.models.base import HoldoutFit, plan_holdouts
from negcal_assets.models.registry import DIRECTORY_OPTION
from negcal_assets.pipeline import gates
from negcal_assets.pipeline.context import StudyContext, memoize_per_context
from negcal_assets.pipeline.stages import cells, supplied_scores
from negcal_assets.pipeline.stages.model_fitting import delete_checkpoints, fit_with_checkpoints
from negcal_assets.splits.balancing import DEFAULT_FOLD_COUNT
from negcal_assets.stats.auroc import compute_auroc
from negcal_assets.stats.nested import get_out_of_fold_scores
from negcal_assets.stats.nested_fit import NestedFit
from negcal_assets.stats.verdict import BASELINE_MODEL
from negcal_assets.storage.cache import StageOutput
from negcal_assets.storage.records import SKIPPED, ReasonCode, Record, RecordMetadata

SUPPLIED_SCORES_VERSION = "2"
NESTED_AUROC_VERSION = "2"


def load_cell(context: StudyContext, dataset: str, arm: str) -> EvaluationCell:
    """Return the cell in memory. Only the latest is kept, for its other models to reuse."""
    cached_names, cell = context.memo.get((load_cell,), (None, None))
    if cached_names != (dataset, arm):
        source = cells.get_dataset_source(context.study)
        folds = context.cache.load_table(cells.build_folds(context, dataset, arm))["fold"]
        cell = EvaluationCell(
            source.load_rows(context, dataset, arm),
            folds.to_numpy().astype(int),
            source.get_training_seed(context.study.seed, dataset, arm),
        )
        context.memo[(load_cell,)] = (dataset, arm), cell
        context.memo.pop((load_nested_fit,), None)
    return cell


@memoize_per_context
def get_scorable_folds(context: StudyContext, dataset: str, arm: str) -> Record:
    """Return the cell's folds, or a skipped record if it has too few pairs or an empty fold.

    `min_pairs` is applied here, so that it is in no cache key.
    """
    record, min_pairs = cells.build_folds(context, dataset, arm), context.study.min_pairs
    if not record.ok:
        return record
    if record.metadata["pairs"] < min_pairs:
        reason = f"{record.metadata['pairs']} pairs, fewer than min_pairs ({min_pairs})"
        return Record(record.path, SKIPPED, reason, ReasonCode.TOO_FEW_PAIRS)
    if 0 in (pair_counts := record.metadata["pairs_by_fold"]):
        return Record(record.path, SKIPPED, f"none of its pairs is in fold {pair_counts.index(0)}")
    return record


@memoize_per_context
def build_scores(context: StudyContext, dataset: str, arm: str, model: str) -> Record:
    """Return the model's score matrix. `oof_scores` and `cross_fit_scores` are views of it.

    `model` is one of the study's, or BASELINE_MODEL for a cell that has training rows.
    """
    path = f"scores/{model}/{dataset}/{arm}"
    inputs = [
        get_scorable_folds(context, dataset, arm),
        cells.build_negatives(context, dataset, arm),
    ]
    if cells.has_training_rows(context, dataset, arm):
        inputs.append(cells.build_windows(context, dataset))
    if model in context.study.model_specs:
        is_supplied = context.study.model_specs[model].is_supplied
        build = _build_supplied_scores if is_supplied else _build_fitted_scores
        return build(context, dataset, arm, model, path, inputs)

    def compute() -> StageOutput:
        assert model == BASELINE_MODEL
        cell = load_cell(context, dataset, arm)
        return _create_scores_output(cell, cell.fit_baseline_model())

    return context.cache.get_or_compute(path, compute, inputs=inputs)


def load_score_matrix(context: StudyContext, dataset: str, arm: str, model: str) -> np.ndarray:
    """Return [rows, folds] scores. Without cross-fitting, only each row's own fold is not NaN."""
    table = context.cache.load_table(build_scores(context, dataset, arm, model))
    return np.column_stack([column.to_numpy() for column in table.columns])


@memoize_per_context
def build_nested_auroc(context: StudyContext, dataset: str, arm: str, model: str) -> Record:
    """Return the model's contributions, with the per-row predictors that they are computed from."""
    scores_record = build_scores(context, dataset, arm, model)
    spec = context.study.model_specs.get(model)
    is_held_out = scores_record.metadata.get("held_out", False)
    uses_ranks = spec is not None and has_arbitrary_scale(spec)
    computed_fits = []

    def compute() -> StageOutput:
        cell, matrix = (
            load_cell(context, dataset, arm),
            load_score_matrix(context, dataset, arm, model),
        )
        fit = cell.fit_nested(ModelScores(matrix, is_held_out, uses_ranks))
        computed_fits.append(fit)
        metadata: RecordMetadata = {
            "contributions": cell.summarize_contributions(fit),
            "noise_fractions": dict(fit.noise_fractions),
            "coefficients": dict(fit.coefficients),
            "uses_ranks": fit.uses_ranks,
        }
        return StageOutput(pa.table(fit.predictors), metadata)

    inputs = [
        scores_record,
        cells.build_negatives(context, dataset, arm),
        cells.build_folds(context, dataset, arm),
    ]
    record = context.cache.get_or_compute(
        f"nested_auroc/{model}/{dataset}/{arm}",
        compute,
        version=NESTED_AUROC_VERSION,
        inputs=inputs,
        settings={"held_out": is_held_out, "uses_ranks": uses_ranks},
    )
    # `CellInference` remembers the ranks of these very objects, which comparisons then reuse.
    for fit in computed_fits:
        context.memo.setdefault((load_nested_fit,), {})[record.key] = fit
    return record


def load_nested_fit(context: StudyContext, record: Record) -> NestedFit:
    """Return the fit that a `nested_auroc` record of NESTED_AUROC_VERSION stores."""
    if fit := context.memo.get((load_nested_fit,), {}).get(record.key):
        return fit
    table, metadata = context.cache.load_table(record), record.metadata
    predictors = {name: table[name].to_numpy() for name in table.column_names}
    return NestedFit(
        predictors, metadata["noise_fractions"], metadata["coefficients"], metadata["uses_ranks"]
    )


def list_contributions(nested_records: Mapping[str, Record]) -> list[dict[str, Any]]:
    """Return the contributions in a cell's `nested_auroc` records, which are by model."""
    return [
        {"model": model, **row}
        for model, record in nested_records.items()
        for row in (record.metadata["contributions"] if record.ok else ())
    ]


def _build_fitted_scores(
    context: StudyContext, dataset: str, arm: str, model: str, path: str, inputs: list[Record]
) -> Record:
    spec, store, folds_record = context.study.model_specs[model], context.cache.store, inputs[0]
    # The fingerprint identifies a user's code, so its directory is not part of the key.
    options = {name: value for name, value in spec.options.items() if name != DIRECTORY_OPTION}
    settings = {"model": spec.definition.id, **spec.definition.options, **options}
    settings["cross_fit"] = spec.cross_fit
    if not spec.k and folds_record.ok:
        settings |= {
            "seed": context.study.seed,
            "fingerprint": _get_fingerprint(context, model, path),
        }

    def compute() -> StageOutput:
        cell = load_cell(context, dataset, arm)
        plan = cell.plan_training(spec)
        plan = replace(plan, task=replace(plan.task, report_progress=context.report_progress))
        if spec.k:
            fits = list(spec.build().fit(plan.task, plan.holdouts))
        else:
            digests = [record.digest for record in inputs]
            key = compute_digest([spec.definition.version, settings, digests])
            fits = fit_with_checkpoints(store, spec, plan, path, key)
        if error := gates.check_fits(plan.task, fits, plan.holdouts):
            return StageOutput(gates={"scored_once": error})
        return _create_scores_output(cell, plan.assemble_scores(fits), fits)

    record = context.cache.get_or_compute(
        path,
        compute,
        version=f"1.{spec.definition.version}",
        inputs=inputs,
        settings=settings,
        packages=spec.definition.required_packages,
    )
    if context.cache.can_build and record.ok and not spec.k:
        cross_fit_holdouts = plan_holdouts(len(folds_record.metadata["pairs_by_fold"]))
        delete_checkpoints(store, path, [*cross_fit_holdouts, (DEFAULT_FOLD_COUNT,)])
    return record


def _build_supplied_scores(
    context: StudyContext, dataset: str, arm: str, model: str, path: str, inputs: list[Record]
) -> Record:
    def compute() -> StageOutput:
        if (loaded := supplied_scores.load_supplied_scores(context, dataset, arm, model)) is None:
            return StageOutput(skipped=f"{context.study.scores[model]} has no scores for it")
        scores, notes = loaded
        output = _create_scores_output(load_cell(context, dataset, arm), scores)
        return replace(output, metadata=output.metadata | {"notes": notes})

    files = context.cache.list_input_files(
        path, lambda: supplied_scores.list_score_locations(context, dataset, arm, model)
    )
    settings = {
        "model": context.study.model_specs[model].definition.id,
        "varying_keys": supplied_scores.get_varying_keys(context),
    }
    return context.cache.get_or_compute(
        path,
        compute,
        version=SUPPLIED_SCORES_VERSION,
        inputs=inputs,
        files=files,
        settings=settings,
    )


def _create_scores_output(
    cell: EvaluationCell, scores: ModelScores, fits: Sequence[HoldoutFit] = ()
) -> StageOutput:
    """Return validated scores as a table with the columns `score.0`, `score.1` and so on."""
    matrix, rows = scores.values, np.arange(len(cell.folds))
    if matrix.ndim == 1:
        matrix = np.full((len(rows), cell.folds.max() + 1), np.nan, scores.values.dtype)
        matrix[rows, cell.folds] = scores.values
    metadata: RecordMetadata = {
        "rows": len(matrix),
        "fits": len(fits),
        "model_auroc": compute_auroc(cell.labels, get_out_of_fold_scores(matrix, cell.folds)),
        "training": [{"withheld": fit.holdout, **fit.metadata} for fit in fits if fit.metadata],
    }
    if scores.is_held_out:
        metadata["held_out"] = True
    table = pa.table({f"score.{fold}": column for fold, column in enumerate(matrix.T.copy())})
    return StageOutput(table, metadata, {"scored_once": ""})


def _get_fingerprint(context: StudyContext, model: str, scores_path: str) -> str:
    """Return the hash of the model's weights or code. A non-strict reader loads neither."""
    if context.cache.is_strict:
        return _compute_fingerprint(context, model)
    stored = context.cache.store.load_record(scores_path)
    return stored.settings.get("fingerprint", "") if stored else ""


@memoize_per_context
def _compute_fingerprint(context: StudyContext, model: str) -> str:
    try:
        return getattr(context.study.model_specs[model].build(), "fingerprint", str)()
    except NegcalError:  # the fit fails for the same reason, and reports it
        return "unavailable"
