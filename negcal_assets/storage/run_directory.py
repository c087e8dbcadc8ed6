"""The layout of a run directory, and publication of the files in its `results/`."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import compute_digest, write_atomically
from negcal_assets.storage.store import Store

STUDY_FILE, MARKER_FILE = "study.yaml", ".negcal"
LOCK_FILE, STEPS_LOCK_FILE = ".lock", ".steps.lock"  # see storage/locks.py
RESULTS_DIRECTORY, DAGSTER_DIRECTORY = "results", "dagster"
OUT_OF_DATE_FILE, REPORT_FILE = "OUT_OF_DATE.txt", "report.html"
_MANIFEST_FILE = ".published"  # lists the files in results/ that negcal wrote


def initialize_run_directory(run_directory: Path) -> None:
    """Create `run_directory` if necessary, and mark it as negcal's.

    Raises:
        InputError: It is a file, is not writable, holds unrelated files, or has a newer format.
    """
    if (run_directory / MARKER_FILE).exists():
        _check_store_format(run_directory)
        return
    hint = "Set --out to a new or empty directory."
    if run_directory.exists() and not run_directory.is_dir():
        raise InputError(f"{run_directory} is a file. {hint}")
    allowed_names = {MARKER_FILE, LOCK_FILE, STEPS_LOCK_FILE, ".DS_Store"}
    # `dagster dev` creates its instance before it imports negcal.
    if (run_directory / DAGSTER_DIRECTORY / "history").is_dir():
        allowed_names.add(DAGSTER_DIRECTORY)
    if any(path.name not in allowed_names for path in run_directory.glob("*")):
        raise InputError(f"{run_directory} is not empty, and negcal did not make it. {hint}")
    try:
        run_directory.mkdir(parents=True, exist_ok=True)
        (run_directory / MARKER_FILE).touch()
    except OSError as error:
        raise InputError(
            f"{run_directory}: {error.strerror}. Set --out to a writable directory."
        ) from error


def require_run_directory(run_directory: Path) -> None:
    """Raise InputError unless `run_directory` holds a run in a format that this release reads."""
    if not ((run_directory / MARKER_FILE).exists() and (run_directory / STUDY_FILE).exists()):
        raise InputError(
            f"{run_directory} holds no run. Use the directory that `negcal run --out` wrote."
        )
    _check_store_format(run_directory)  # first, as a newer study file may not parse


def mark_out_of_date(run_directory: Path) -> None:
    """If there are results, add OUT_OF_DATE_FILE to them and unhide the report's warning banner."""
    marker = run_directory / RESULTS_DIRECTORY / OUT_OF_DATE_FILE
    if marker.parent.is_dir() and not marker.exists():
        if (report := run_directory / REPORT_FILE).exists():
            write_atomically(
                report, report.read_bytes().replace(b" data-out-of-date hidden>", b">")
            )
        marker.write_text("The study has changed since these tables were made. Run it again.\n")


def mark_current(run_directory: Path) -> None:
    """Remove OUT_OF_DATE_FILE from `results/`."""
    (run_directory / RESULTS_DIRECTORY / OUT_OF_DATE_FILE).unlink(missing_ok=True)


def are_results_published(run_directory: Path, digests: Mapping[str, str]) -> bool:
    """Return whether `results/` matches `digests`, which holds each file's SHA-256 by path."""
    return all(
        (path := run_directory / RESULTS_DIRECTORY / name).is_file()
        and compute_digest(path.read_bytes()) == digest
        for name, digest in digests.items()
    )


def replace_results(run_directory: Path, files: Mapping[str, bytes]) -> None:
    """Swap in a new `results/` with `files`, by path. Files that the user added are kept."""
    current = run_directory / RESULTS_DIRECTORY
    staging, backup = run_directory / ".results.new", run_directory / ".results.old"
    if backup.is_dir() and not current.exists():  # the last swap was interrupted
        backup.rename(current)
    for leftover in (staging, backup):
        shutil.rmtree(leftover, ignore_errors=True)
    if current.is_dir():
        shutil.copytree(current, staging, symlinks=True)
        for name in [*list_result_files(current), OUT_OF_DATE_FILE]:
            (staging / name).unlink(missing_ok=True)
    for name, data in {**files, _MANIFEST_FILE: "\n".join(files).encode()}.items():
        write_atomically(staging / name, data)
    if current.is_dir():
        current.rename(backup)
    staging.rename(current)
    shutil.rmtree(backup, ignore_errors=True)


def add_result_file(run_directory: Path, name: str, data: bytes) -> None:
    """Write `data` to `results/NAME`. The next `replace_results` deletes it."""
    results_directory = run_directory / RESULTS_DIRECTORY
    names = sorted({*list_result_files(results_directory), name})
    write_atomically(results_directory / _MANIFEST_FILE, "\n".join(names).encode())
    write_atomically(results_directory / name, data)


def list_result_files(results_directory: Path) -> list[str]:
    """Return the relative paths of the files that negcal wrote in `results_directory`."""
    manifest = results_directory / _MANIFEST_FILE
    return manifest.read_text().splitlines() if manifest.exists() else []


def _check_store_format(run_directory: Path) -> None:
    Store(str(run_directory / "store"))  # the constructor rejects a newer format
