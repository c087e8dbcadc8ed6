"""A run's Dagster instance directory. This module does not import Dagster."""

from pathlib import Path
from typing import Any

import yaml

from negcal_assets.core.files import write_atomically
from negcal_assets.pipeline.context import StudyContext, get_if_cached
from negcal_assets.pipeline.stages import controls, results
from negcal_assets.report import publishing
from negcal_assets.storage.run_directory import (
    DAGSTER_DIRECTORY,
    OUT_OF_DATE_FILE,
    RESULTS_DIRECTORY,
    are_results_published,
)

RECORDED_KEY_FILE = "recorded"  # holds the cache key of `spans` after the last complete update
COMPAT_MODULE = "negcal_assets.defs._compat"
DEQUEUE_INTERVAL_SECONDS = 1  # Dagster's default delays each run by up to 5 s


def prepare_dagster_home(run_directory: Path) -> Path:
    """Write the run's `dagster.yaml`, and return its directory, for use as DAGSTER_HOME.

    negcal's settings are overwritten, as the run may have been moved or written by an earlier
    release. Settings that the user added are kept.
    """
    dagster_home = run_directory.resolve() / DAGSTER_DIRECTORY
    path = dagster_home / "dagster.yaml"
    stored_settings = (yaml.safe_load(path.read_text()) if path.exists() else None) or {}
    settings: dict[str, Any] = stored_settings | {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},  # the dialog that asks for an email address
        "instance_class": {"module": COMPAT_MODULE, "class": "FastBackfillInstance"},
        "event_log_storage": {
            "module": COMPAT_MODULE,
            "class": "PooledSqliteEventLogStorage",
            "config": {"base_dir": str(dagster_home / "history" / "runs")},
        },
    }
    default_queue = {"dequeue_interval_seconds": DEQUEUE_INTERVAL_SECONDS}
    if "run_coordinator" not in settings:
        settings["run_queue"] = default_queue | (settings.get("run_queue") or {})
    elif settings.get("run_queue") == default_queue:
        del settings["run_queue"]  # Dagster rejects a file with both keys
    if settings != stored_settings:
        write_atomically(path, yaml.safe_dump(settings).encode())
    return dagster_home


def mark_recorded(reader: StudyContext) -> None:
    """Note that the run's Dagster instance has the events of the current results."""
    path = reader.run_directory / DAGSTER_DIRECTORY / RECORDED_KEY_FILE
    write_atomically(path, results.build_spans(reader).key.encode())


def is_recorded(reader: StudyContext) -> bool:
    """Return whether every result is current, published and recorded, so that no update is due."""
    key_path = reader.run_directory / DAGSTER_DIRECTORY / RECORDED_KEY_FILE
    out_of_date_marker = reader.run_directory / RESULTS_DIRECTORY / OUT_OF_DATE_FILE
    if not key_path.exists() or out_of_date_marker.exists():
        return False
    record = get_if_cached(reader, results.build_spans)
    return (
        record is not None
        and record.key == key_path.read_text()
        and are_results_published(reader.run_directory, record.metadata["files"])
        and results.gather_results(reader).failures.empty
        and controls.are_controls_published(reader)
        and publishing.is_report_current(reader)
    )
