"""Convert stored records to Dagster events: data versions, metadata and check evaluations."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from negcal_assets.config.study import Study
from negcal_assets.core.files import compute_digest
from negcal_assets.defs.assets.specs import get_asset_key
from negcal_assets.pipeline.steps import PlannedAsset
from negcal_assets.storage.records import Record

DATA_VERSION_TAG = "dagster/data_version"
FAILED_CELL_COUNT_KEY = "cells failed"  # in a step's failure: everything else in it was built
LOST_DONORS_KEY = "donors lost, as they failed"
MAX_LINEAGE_FIELD_LENGTH = 4000

_LINEAGE_KEYS = ("key", "inputs", "files", "settings", "version", "packages", "built", "changed")


def compute_data_version(records: Sequence[Record]) -> str:
    """Hash the keys of `records`, and their verdicts, which also depend on the null models."""
    states = [
        [
            record.key,
            record.reason,
            *(row.get("verdict") for row in record.metadata.get("contributions", ())),
        ]
        for record in records
    ]
    return compute_digest(states)[:32]


def build_metadata(
    records: Sequence[Record], study: Study, record_names: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the counts and main statistics of `records`, then the seed and their lineage.

    If there are several records, `record_names` has a prefix for the keys of each.
    """
    metadata: dict[str, Any] = {"data": "simulated"} if study.simulated else {}
    for record, name in zip(records, record_names or [""] * len(records), strict=True):
        summary = _summarize_record(record) if record.ok else {"left out": record.reason}
        metadata |= {f"{name} {label}".strip(): value for label, value in summary.items()}
    lineage = {record.path: _describe_lineage(record) for record in records if record.key}
    return {**metadata, "seed": study.seed, "lineage": dg.MetadataValue.json(lineage)}


def create_materialize_result(
    asset: PlannedAsset,
    records: Sequence[Record],
    metadata: Mapping[str, Any],
    check_results: Sequence[dg.AssetCheckResult] = (),
) -> dg.MaterializeResult:
    """Return the result of an unpartitioned asset."""
    return dg.MaterializeResult(
        asset_key=get_asset_key(asset),
        metadata=metadata,
        data_version=dg.DataVersion(compute_data_version(records)),
        check_results=check_results,
    )


def create_partition_materialization(
    asset: PlannedAsset, partition_key: str, records: Sequence[Record], metadata: Mapping[str, Any]
) -> dg.AssetMaterialization:
    """Return the event of one partition, with the tags that Dagster gives those of an output."""
    tags = {
        DATA_VERSION_TAG: compute_data_version(records),
        "dagster/data_version_is_user_provided": "true",
    }
    if isinstance(partition_key, dg.MultiPartitionKey):
        for dimension, key in partition_key.keys_by_dimension.items():
            tags[f"dagster/partition/{dimension}"] = key
    return dg.AssetMaterialization(
        get_asset_key(asset), partition=partition_key, metadata=metadata, tags=tags
    )


def create_gate_evaluations(
    asset: PlannedAsset, partition_key: str, records: Sequence[Record]
) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield the outcome of each gate. One that a failure prevented fails with the same reason."""
    for gate in asset.stage.gates:
        errors = [
            record.gates.get(gate, record.reason)
            for record in records
            if gate in record.gates or record.failed
        ]
        if errors:
            yield dg.AssetCheckEvaluation(
                asset_key=get_asset_key(asset),
                check_name=gate,
                passed=not any(errors),
                partition=partition_key,
                description="; ".join(dict.fromkeys(filter(None, errors))) or None,
            )


def _summarize_record(record: Record) -> dict[str, Any]:
    stored: Mapping[str, Any] = record.metadata
    summary: dict[str, Any] = {
        name: value for name, value in stored.items() if isinstance(value, int | float)
    }
    summary |= stored.get("quality", {})
    for row in stored.get("contributions", ()):
        summary |= {name: row[name] for name in ("pairs", "composition_auroc", "model_auroc")}
        summary[f"{row['estimator']} contribution"] = row["contribution"]
        summary[f"{row['estimator']} 95% interval"] = (
            "none"
            if math.isnan(row["ci_low"])
            else f"{row['ci_low']:+.4f} to {row['ci_high']:+.4f}"
        )
        summary[f"{row['estimator']} verdict"] = ": ".join(
            filter(None, [row["verdict"], row["note"]])
        )
    for name in ("ledger", "pairs_by_fold", "training", "notes"):
        if stored.get(name):
            summary[name] = dg.MetadataValue.json(stored[name])
    if lost_donors := record.settings.get("lost_donors"):
        summary[LOST_DONORS_KEY] = ", ".join(lost_donors)
    return summary


def _describe_lineage(record: Record) -> dict[str, Any]:
    """Return the provenance of `record`, without fields whose size grows with the study."""
    fields = record.to_dict() | {"changed": [change.message for change in record.changes]}
    return {
        key: value if len(str(value)) < MAX_LINEAGE_FIELD_LENGTH else "see results/provenance.json"
        for key in _LINEAGE_KEYS
        if (value := fields[key])
    }
