"""Releases: snapshots of a run's result tables, each with its differences from the last."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from negcal_assets.core.files import write_atomically
from negcal_assets.core.tsv import format_tsv
from negcal_assets.sources.encode import RELEASED, REPLACED
from negcal_assets.sources.listing import LISTING_FILE, load_listing
from negcal_assets.storage.format_1_tables import migrate_table
from negcal_assets.storage.run_directory import OUT_OF_DATE_FILE, RESULTS_DIRECTORY, STUDY_FILE

RELEASES_DIRECTORY, PROVENANCE_FILE = "releases", "provenance.json"
COMPARED_TABLES = ("spans", "arm_means", "arm_contrasts", "model_contrasts", "nested_auroc")
_KEY_COLUMNS = [
    "dataset",
    "arm",
    "minus_arm",
    "model",
    "minus_model",
    "estimator",
    "minus_estimator",
]
_TEXT_COLUMNS = [
    "protein",
    "cell_line",
    "arms",
    "high_arm",
    "low_arm",
    "note",
    "verdict",
    "low_arm_verdict",
    "is_inverted",
]
_IGNORED_SETTINGS = ("encode_url", "gencode_url", "schedule")  # these cannot affect a result


def list_releases(run_directory: Path) -> list[Path]:
    """Return the directories of the run's releases, oldest first."""
    paths = (run_directory / RELEASES_DIRECTORY).glob("[0-9]" * 4 + "_*")
    return sorted(path for path in paths if path.is_dir())


def save_release(run_directory: Path) -> Path | None:
    """Copy `results/` to a new release, and return its directory.

    Returns None, and writes nothing, if the study is not of ENCODE's files, or if the results are
    missing, out of date or equal to the last release.
    """
    results_directory = run_directory / RESULTS_DIRECTORY
    listing_path = run_directory / LISTING_FILE
    provenance_path = results_directory / PROVENANCE_FILE
    if not listing_path.exists() or not provenance_path.exists():
        return None
    if (results_directory / OUT_OF_DATE_FILE).exists():
        return None
    last_release = next(reversed(list_releases(run_directory)), None)
    differences = {"changes": _compare_inputs(run_directory, last_release)}
    if last_release:
        differences["moved"] = _compare_values(last_release, results_directory)
        if all(table.empty for table in differences.values()):
            return None
    staging = run_directory / RELEASES_DIRECTORY / ".partial"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    study_path = run_directory / STUDY_FILE
    for path in (*results_directory.glob("*.tsv"), study_path, listing_path, provenance_path):
        shutil.copyfile(path, staging / path.name)
    for name, table in differences.items():
        (staging / f"{name}.tsv").write_text(format_tsv(table), "utf-8")
    number = int(last_release.name[:4]) + 1 if last_release else 1
    release = staging.rename(staging.with_name(f"{number:04d}_{datetime.now(UTC):%Y-%m-%d}"))
    _write_span_history(run_directory)
    return release


def _write_span_history(run_directory: Path) -> None:
    spans = {path.name: _read_text_table(path, "spans") for path in list_releases(run_directory)}
    history = pd.concat(spans, names=["release"])
    latest_columns = list(next(reversed(spans.values())))
    history = history[list(dict.fromkeys([*latest_columns, *history]))].reset_index(0)
    write_atomically(run_directory / RELEASES_DIRECTORY / "spans.tsv", format_tsv(history).encode())


def _compare_values(old_directory: Path, new_directory: Path) -> pd.DataFrame:
    """Return moved.tsv: a row for each number that changed, was added or was removed."""
    index_columns = ["table", *_KEY_COLUMNS, "quantity"]
    before, after = (
        _read_values(directory).set_index(index_columns).value
        for directory in (old_directory, new_directory)
    )
    values = pd.concat({"before": before, "after": after}, axis=1)
    changed = values[(values.before != values.after) & values.notna().any(axis=1)]
    changed = changed.assign(change=changed.after - changed.before).reset_index()
    return changed.sort_values(
        "table", key=lambda names: names.map(COMPARED_TABLES.index), kind="stable"
    )


def _read_text_table(directory: Path, name: str) -> pd.DataFrame:
    path = directory / f"{name}.tsv"
    if not path.exists():
        return pd.DataFrame()
    table = migrate_table(name, pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False))
    if "minus_model" in table and "minus_estimator" not in table:  # format 1 had one estimator
        table["minus_estimator"] = table.estimator
    return table


def _read_values(directory: Path) -> pd.DataFrame:
    """Return every number of COMPARED_TABLES in long format: table, keys, quantity and value."""
    parts = []
    for name in COMPARED_TABLES:
        table = _read_text_table(directory, name).drop(columns=_TEXT_COLUMNS, errors="ignore")
        table = table.assign(table=name, **{key: "" for key in _KEY_COLUMNS if key not in table})
        parts.append(table.melt(["table", *_KEY_COLUMNS], var_name="quantity", ignore_index=False))
    values = pd.concat(part.sort_index(kind="stable") for part in parts)
    return values.assign(value=pd.to_numeric(values.value, errors="coerce").astype(float))


def _compare_inputs(run_directory: Path, last_release: Path | None) -> pd.DataFrame:
    """Return changes.tsv: a row for each peak file or setting that differs from `last_release`."""
    new_provenance = _read_provenance(run_directory / RESULTS_DIRECTORY)
    old_provenance = _read_provenance(last_release) if last_release else None
    old_files = _get_peak_files(old_provenance) if old_provenance else {}
    new_files = _get_peak_files(new_provenance)
    listing = load_listing(run_directory)
    statuses = {(file.dataset, file.peaks): file.status for file in listing.files}
    rows: list[tuple[str, str, str, str]] = []
    for name in sorted(old_files | new_files):
        old_url, old_checksum = old_files.get(name, ("", ""))
        new_url, new_checksum = new_files.get(name, ("", ""))
        if not new_url:
            status = statuses.get((name, old_url), RELEASED)
            change = "no longer picked" if status == RELEASED else status
        elif (old_url, old_checksum) != (new_url, new_checksum):
            change = "not downloaded" if not new_checksum else REPLACED if old_checksum else "added"
        else:
            continue
        rows.append((name, change, old_url, new_url))
    if old_provenance:
        old_settings = old_provenance["study"]
        rows += [
            ("", f"setting {name}", json.dumps(old_settings.get(name)), json.dumps(value))
            for name, value in new_provenance["study"].items()
            if old_settings.get(name) != value and name not in _IGNORED_SETTINGS
        ]
    return pd.DataFrame(rows, columns=["dataset", "change", "before", "after"])


def _read_provenance(directory: Path) -> dict[str, Any]:
    return json.loads((directory / PROVENANCE_FILE).read_bytes())


def _get_peak_files(provenance: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """Return each dataset's (location, SHA-256). The checksum is empty if the download failed."""
    files = {}
    for row in provenance["datasets"]:
        record = provenance["records"].get(f"windows/{row['dataset']}", {})
        peak_file = record.get("files", {}).get("peaks", {})
        files[row["dataset"]] = row["peaks"], peak_file.get("sha256", "")
    return files
