"""Selection of a run's datasets: the study's list, its filters, later additions and subsampling.

Nothing here uses the network.
"""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from negcal_assets.config.datasets import Dataset, index_datasets, parse_dataset, read_datasets
from negcal_assets.config.source_settings import BUILT_IN_STUDIES, PAPER
from negcal_assets.config.study import Study, is_url
from negcal_assets.core.errors import InputError, format_unknown_name
from negcal_assets.core.files import RESOURCES_DIRECTORY, write_atomically
from negcal_assets.core.tsv import format_tsv
from negcal_assets.readers.table import read_table
from negcal_assets.sources.benchmarks import BenchmarkDataset, read_benchmark
from negcal_assets.sources.listing import Listing, create_downloads, load_study_listing

ADDED_DATASETS_FILE, SUBSAMPLING_FILE = "added_datasets.tsv", "every_second.json"
# The outcomes of subsampling, as stored in SUBSAMPLING_FILE.
SELECTED, NOT_SELECTED, TOO_FEW_PAIRS = "in the panel", "passed over", "too small"


class SubsamplingDecision(NamedTuple):
    """A dataset's number of dinuc pairs, and its outcome under `panel: every_second`."""

    pair_count: int
    outcome: str


def load_datasets(study: Study, run_directory: Path) -> dict[str, Dataset]:
    """Return the run's datasets by name, without those that subsampling has dropped.

    Raises:
        InputError: The list of datasets is unavailable or invalid, or no dataset is selected.
    """
    candidates = select_datasets(study, run_directory, load_study_listing(study, run_directory))
    decisions = load_subsampling_decisions(study, run_directory)
    dropped = {name for name, decision in decisions.items() if decision.outcome != SELECTED}
    if candidates.keys() <= dropped:
        raise InputError(
            f"{run_directory / SUBSAMPLING_FILE} selects none of the datasets. "
            "Delete it to subsample again."
        )
    return {name: dataset for name, dataset in candidates.items() if name not in dropped}


def select_datasets(
    study: Study, run_directory: Path | None, listing: Listing | None
) -> dict[str, Dataset]:
    """Return by name the datasets that pass the study's filters, before any subsampling.

    Args:
        study: Names the source of the datasets, and the filters.
        run_directory: A run whose added datasets to include, unfiltered.
        listing: ENCODE's files, if they are the study's source.

    Raises:
        InputError: The source is unavailable or invalid, or a filter has an unknown name.
    """
    source_name, datasets = _read_source(study, run_directory or Path.cwd(), listing)
    datasets = _apply_inclusion_filters(study, datasets, listing, source_name)
    datasets = _apply_exclusion_filters(study, datasets, source_name)
    if run_directory:
        added = [entry for entry in _read_added_datasets(run_directory) if entry not in datasets]
        datasets += added
        source_name += f" with {run_directory / ADDED_DATASETS_FILE}" if added else ""
    return index_datasets(datasets, source_name)


def read_study_benchmark(study: Study) -> dict[str, BenchmarkDataset]:
    """Return the datasets of `study.benchmark` by name. A URL must already be cached."""
    return read_benchmark(_get_cached_path(study, study.benchmark))


def add_dataset(study: Study, run_directory: Path, dataset: Dataset) -> None:
    """Append `dataset` to the run's ADDED_DATASETS_FILE.

    Raises:
        InputError: The study is of a benchmark, or `dataset` conflicts with an existing one.
    """
    if study.benchmark:
        raise InputError(f"this study's datasets are those of {study.benchmark}. Add it there.")
    index_datasets([*load_datasets(study, run_directory).values(), dataset], str(run_directory))
    rows = [entry.to_dict() for entry in (*_read_added_datasets(run_directory), dataset)]
    write_atomically(run_directory / ADDED_DATASETS_FILE, format_tsv(pd.DataFrame(rows)).encode())


def load_subsampling_decisions(study: Study, run_directory: Path) -> dict[str, SubsamplingDecision]:
    """Return the stored decisions by dataset, or none if the filters or `min_pairs` changed."""
    path = run_directory / SUBSAMPLING_FILE
    if study.panel != "every_second" or not path.exists():
        return {}
    document = json.loads(path.read_bytes())
    if document["asked"] != _get_subsampling_settings(study):
        return {}
    return {
        name: SubsamplingDecision(row["dinuc_pairs"], row["verdict"])
        for name, row in document["datasets"].items()
    }


def save_subsampling_decisions(
    study: Study, run_directory: Path, decisions: Mapping[str, SubsamplingDecision]
) -> None:
    """Write `decisions`, by dataset, with the settings of `study` that they depend on."""
    rows = {
        name: {"dinuc_pairs": decision.pair_count, "verdict": decision.outcome}
        for name, decision in decisions.items()
    }
    document = {"asked": _get_subsampling_settings(study), "datasets": rows}
    write_atomically(run_directory / SUBSAMPLING_FILE, json.dumps(document, indent=1).encode())


def _get_subsampling_settings(study: Study) -> dict[str, object]:
    filter_keys = ("proteins", "cell_lines", "accessions", "exclude_datasets", "exclude_proteins")
    return study.get_values("datasets", "min_pairs", *filter_keys)


def _read_source(study: Study, base: Path, listing: Listing | None) -> tuple[str, list[Dataset]]:
    """Return the name of the study's source, for error messages, and all its datasets."""
    rows: list[Mapping[str, object]]
    if source_name := study.benchmark:
        rows = [
            {"dataset": name, "protein": entry.protein, "cell_line": entry.cell_line}
            | {"peaks": source_name}
            for name, entry in read_study_benchmark(study).items()
        ]
    elif not isinstance(study.datasets, str):
        source_name, rows = "the study's datasets", list(study.datasets)
    elif listing:
        source_name, rows = study.datasets, [file.to_dict() for file in listing.released.values()]
    elif study.datasets in BUILT_IN_STUDIES:
        raise InputError(f"{base} has no list of ENCODE's files yet. Run `negcal run` to get it.")
    else:
        url = study.datasets if is_url(study.datasets) else None
        return study.datasets, read_datasets(_get_cached_path(study, study.datasets), url)
    return source_name, [parse_dataset(row, source_name, base) for row in rows]


def _get_cached_path(study: Study, location: str) -> Path:
    if is_url(location):
        return create_downloads(study, None).get_local_path(location, download=False)
    return Path(location)


def _apply_inclusion_filters(
    study: Study, datasets: list[Dataset], listing: Listing | None, source_name: str
) -> list[Dataset]:
    """Keep the datasets that match all of `proteins`, `cell_lines` and `accessions`."""
    if study.accessions and not listing:
        raise InputError(
            f"accessions requires ENCODE's metadata, which {source_name} is not. Remove accessions."
        )
    # Revoked and replaced files count too, so that a filter that names one stays valid.
    files = listing.files if listing else ()
    rows = [*(dataset.to_dict() for dataset in datasets), *(file.to_dict() for file in files)]
    for kind, requested, columns in (
        ("protein", study.proteins, ["protein"]),
        ("cell line", study.cell_lines, ["cell_line"]),
        ("accession", study.accessions, ["experiment", "accession"]),
    ):
        if not requested:
            continue
        labels = [(row[key], row["dataset"]) for row in rows for key in columns if key in row]
        names = _match_labels(kind, requested, labels, source_name)
        if not (datasets := [dataset for dataset in datasets if dataset.dataset in names]):
            raise InputError(
                f"{source_name} has no released dataset of {kind} {', '.join(requested)} that "
                "passes the other filters. Relax proteins, cell_lines or accessions."
            )
    return datasets


def _apply_exclusion_filters(
    study: Study, datasets: list[Dataset], source_name: str
) -> list[Dataset]:
    """Drop `exclude_datasets` and `exclude_proteins`: each a list of names, `paper` or a table."""
    for column, excluded in (
        ("dataset", study.exclude_datasets),
        ("protein", study.exclude_proteins),
    ):
        if isinstance(excluded, str):
            paper_panel = RESOURCES_DIRECTORY / "panel.tsv"
            path = paper_panel if excluded == PAPER else _get_cached_path(study, excluded)
            excluded = list(read_table(path, [column])[column])
        elif excluded:
            labels = [(dataset.to_dict()[column], dataset.dataset) for dataset in datasets]
            _match_labels(column, excluded, labels, source_name)  # rejects an unknown name
        names = {name.casefold() for name in excluded or ()}
        datasets = [entry for entry in datasets if entry.to_dict()[column].casefold() not in names]
    return datasets


def _match_labels(
    kind: str, requested: Collection[str], labels: Collection[tuple[str, str]], source_name: str
) -> set[str]:
    """Return the names of the datasets that have one of the `requested` labels, in any case.

    `labels` holds (label, dataset name) pairs. An unknown label raises InputError.
    """
    known_labels = {label.casefold(): label for label, _ in labels}
    for name in requested:
        if name.casefold() not in known_labels:
            message = format_unknown_name(kind, name, sorted(known_labels.values()), max_listed=12)
            raise InputError(f"{source_name}: {message}")
    casefolded = {name.casefold() for name in requested}
    return {dataset for label, dataset in labels if label.casefold() in casefolded}


def _read_added_datasets(run_directory: Path) -> list[Dataset]:
    path = run_directory / ADDED_DATASETS_FILE
    has_rows = path.exists() and len(path.read_bytes().strip().splitlines()) > 1
    return read_datasets(path) if has_rows else []
