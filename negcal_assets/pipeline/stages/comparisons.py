"""The results that relate a cell's models to each other: verdicts and paired comparisons."""

from collections.abc import Mapping
from dataclasses import replace

from negcal_assets.evaluation.comparison import compare_models
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import cells, scoring
from negcal_assets.stats.verdict import BASELINE_MODEL, REFERENCE_MODELS, add_verdicts
from negcal_assets.storage.cache import StageOutput
from negcal_assets.storage.records import Record


def list_cell_models(context: StudyContext, dataset: str, arm: str) -> list[str]:
    """Return the study's models, after BASELINE_MODEL if the cell has training rows."""
    models = list(context.study.model_specs)
    if models and cells.has_training_rows(context, dataset, arm):
        return [BASELINE_MODEL, *models]
    return models


def build_model_result(context: StudyContext, dataset: str, arm: str, model: str) -> Record:
    """Return the model's `nested_auroc` record, with a verdict added to each contribution.

    Verdicts are not stored, because they depend on which null models the study has.
    """
    record = scoring.build_nested_auroc(context, dataset, arm, model)
    if not record.ok:
        return record
    models, specs = list_cell_models(context, dataset, arm), context.study.model_specs
    # If no slower model follows, compare now, while the cell is in this worker's memory.
    is_last = context.cache.can_build and model == models[-1] and all(s.k for s in specs.values())
    records = {
        name: scoring.build_nested_auroc(context, dataset, arm, name)
        for name in models
        if is_last or name == model or name in REFERENCE_MODELS
    }
    if is_last:
        build_comparisons(context, dataset, arm, records)
    rows = add_verdicts(scoring.list_contributions(records))
    contributions = [row for row in rows if row["model"] == model]
    return replace(record, metadata=record.metadata | {"contributions": contributions})


def build_comparisons(
    context: StudyContext, dataset: str, arm: str, nested_records: Mapping[str, Record]
) -> Record | None:
    """Return the comparisons of the models whose record in `nested_records` has a result.

    There are none for a single model, or for records from before models were compared.
    """
    records = {
        model: record
        for model, record in nested_records.items()
        if record.ok and record.version == scoring.NESTED_AUROC_VERSION
    }
    if len(records) < 2:
        return None

    def compute() -> StageOutput:
        cell = scoring.load_cell(context, dataset, arm)
        fits = {
            model: scoring.load_nested_fit(context, record) for model, record in records.items()
        }
        return StageOutput(metadata={"comparisons": list(compare_models(cell, fits))})

    return context.cache.get_or_compute(
        f"comparisons/{dataset}/{arm}",
        compute,
        inputs=list(records.values()),
        # A predictor table does not determine the clusters, but the key of its record does.
        settings={"models": [[model, record.key] for model, record in records.items()]},
    )
