"""Loading a study, and setting up a run directory with its study file and inputs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from negcal_assets.config.source_settings import BUILT_IN_STUDIES, SUPPLIED
from negcal_assets.config.study import Study, parse_study, read_study
from negcal_assets.core.errors import InputError, format_unknown_name
from negcal_assets.core.files import RESOURCES_DIRECTORY, write_atomically
from negcal_assets.pipeline.releases import save_release
from negcal_assets.sources.dataset_selection import read_study_benchmark
from negcal_assets.sources.encode import RELEASED
from negcal_assets.sources.fetching import LabeledProgressCallback, fetch_study_files
from negcal_assets.sources.listing import Listing, load_listing, save_listing
from negcal_assets.sources.simulated import write_simulated_study
from negcal_assets.storage.run_directory import STUDY_FILE, mark_out_of_date

logger = logging.getLogger(__name__)


def create_demo_study(run_directory: Path, overrides: Sequence[str] = ()) -> Study:
    """Write simulated inputs into `run_directory`, and return their study with `overrides`."""
    input_directory = run_directory / "simulated_inputs"
    fields = write_simulated_study(input_directory)
    return parse_study(fields, input_directory, overrides, "the demo")


def load_named_study(name: str, overrides: Sequence[str] = ()) -> Study:
    """Read a study with KEY=VALUE `overrides`. `name` is `paper`, `encode` or a file's path."""
    path = RESOURCES_DIRECTORY / f"{name}.yaml" if name in BUILT_IN_STUDIES else Path(name)
    return read_study(path, overrides)


def set_up_study(
    run_directory: Path,
    study: Study,
    report_progress: LabeledProgressCallback = lambda label, fraction: None,
) -> None:
    """Fetch the inputs of `study`, and write it as the run's study file.

    The caller must hold the run's write lock.

    Raises:
        InputError: Required inputs are unavailable, or `arms` names an arm that a benchmark lacks.
    """
    refresh_inputs(run_directory, study, report_progress)
    study = _apply_benchmark_defaults(study) if study.benchmark else study
    path, data = run_directory / STUDY_FILE, study.to_yaml().encode()
    if not path.exists() or path.read_bytes() != data:
        mark_out_of_date(run_directory)
        write_atomically(path, data)


def refresh_inputs(
    run_directory: Path,
    study: Study,
    report_progress: LabeledProgressCallback = lambda label, fraction: None,
) -> None:
    """Fetch the study's latest list of datasets and its files, and update the run's listing.

    The caller must hold the run's write lock.

    Raises:
        InputError: The list, the reference or every peak file is unavailable.
    """
    current = fetch_study_files(study, run_directory, report_progress).listing
    if current and current != (previous := load_listing(run_directory)):
        if previous.source == current.source:
            _log_listing_changes(previous, current)
        if previous.released != current.released:
            save_release(run_directory)  # a backfill in the UI publishes without saving a release
            mark_out_of_date(run_directory)
        save_listing(run_directory, current)


def _log_listing_changes(previous: Listing, current: Listing) -> None:
    previous_files, current_files = previous.released, current.released
    for name, file in current_files.items():
        if name not in previous_files:
            logger.info("ENCODE has released %s (%s).", name, file.accession)
    for file in current.files:
        was_in_use = previous_files.get(file.dataset) == replace(file, status=RELEASED)
        if was_in_use and file.status != RELEASED:
            replacement = current_files.get(file.dataset)
            suffix = f" by {replacement.accession}" if replacement else ""
            logger.info("%s of %s is %s%s.", file.accession, file.dataset, file.status, suffix)


def _apply_benchmark_defaults(study: Study) -> Study:
    """Default to the benchmark's arms and folds, and with two arms, to the ratio between them."""
    datasets = read_study_benchmark(study).values()
    available_arms = list(dict.fromkeys(arm for dataset in datasets for arm in dataset.files))
    explicit_fields = study.model_dump(exclude_unset=True)
    arms = explicit_fields.get("arms", available_arms)
    for arm in arms:
        if arm not in available_arms:
            message = format_unknown_name("arm", arm, available_arms)
            raise InputError(f"{study.benchmark}: {message}")
    defaults = {"arms": arms, "folds": SUPPLIED, "ratio": arms if len(arms) == 2 else None}
    return parse_study(defaults | explicit_fields, Path.cwd(), (), study.benchmark)
