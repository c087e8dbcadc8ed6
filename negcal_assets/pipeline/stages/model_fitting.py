"""Training of slow models, with each fit stored as it ends so that an interrupted cell resumes."""

from collections.abc import Iterable
from typing import cast

import pyarrow as pa

from negcal_assets.core.files import compute_digest
from negcal_assets.evaluation.cell import TrainingPlan
from negcal_assets.models.base import Holdout, HoldoutFit
from negcal_assets.models.registry import ModelSpec
from negcal_assets.storage.records import OK, Record, RecordMetadata
from negcal_assets.storage.store import Store, serialize_table


def fit_with_checkpoints(
    store: Store, spec: ModelSpec, plan: TrainingPlan, scores_path: str, key: str
) -> list[HoldoutFit]:
    """Return every fit of `plan`, in its order, training only those that are not yet stored.

    Args:
        scores_path: The path of the record that the fits are for.
        key: A hash of everything that the fits depend on.
    """
    fits = {}
    for holdout in plan.holdouts:
        record = store.load_record(_get_checkpoint_path(scores_path, holdout))
        if record and record.key == key and store.is_intact(record):
            scores = store.load_table(record)["score"].to_numpy()
            fits[holdout] = HoldoutFit(holdout, scores, dict(record.metadata))
    all_fits = list(fits.values())
    if missing := [holdout for holdout in plan.holdouts if holdout not in fits]:
        for fit in spec.build().fit(plan.task, missing):
            data = serialize_table(pa.table({"score": fit.scores}))
            record = Record(
                _get_checkpoint_path(scores_path, fit.holdout),
                OK,
                key=key,
                digest=compute_digest(data),
                has_table=True,
                metadata=cast(RecordMetadata, fit.metadata),
            )
            store.save_record(record, data)
            all_fits.append(fit)
    return sorted(all_fits, key=lambda fit: (len(fit.holdout), fit.holdout))


def delete_checkpoints(store: Store, scores_path: str, holdouts: Iterable[Holdout]) -> None:
    for holdout in holdouts:
        store.delete_record(_get_checkpoint_path(scores_path, holdout))


def _get_checkpoint_path(scores_path: str, holdout: Holdout) -> str:
    return f"{scores_path}.fit-{'-'.join(map(str, holdout))}"
