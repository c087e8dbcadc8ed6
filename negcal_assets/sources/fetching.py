"""Fetching a study's list of datasets, and downloading its files into the cache."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from negcal_assets.config.datasets import Dataset, read_datasets
from negcal_assets.config.source_settings import ENCODE, PAPER
from negcal_assets.config.study import Study, is_url
from negcal_assets.core.errors import InputError
from negcal_assets.core.files import get_cache_directory
from negcal_assets.core.formatting import format_count
from negcal_assets.sources import encode
from negcal_assets.sources.dataset_selection import select_datasets
from negcal_assets.sources.downloads import DownloadError, Downloads
from negcal_assets.sources.listing import (
    Listing,
    create_downloads,
    load_listing,
    load_study_listing,
)

logger = logging.getLogger(__name__)

type LabeledProgressCallback = Callable[[str, float], None]
"""Receives a task's label and the fraction of it that is complete."""

# A listing is rejected as incomplete if the files missing from it exceed both limits.
MAX_UNLISTED_COUNT, MAX_UNLISTED_FRACTION = 2, 0.1
MAX_URLS_PER_CAUSE = 6  # in an error message
_RETRY_HINT = "Run again, or run `negcal fetch` on an online machine that shares NEGCAL_CACHE."


@dataclass(frozen=True)
class FetchResult:
    """The outcome of `fetch_study_files`.

    Attributes:
        listing: ENCODE's files, or None if the study has another source.
        datasets: The selected datasets by name, before any subsampling.
        urls: Every remote file that the study needs.
        downloaded: The number of files that were newly downloaded.
        failures: The error of each URL that is still missing.
    """

    listing: Listing | None
    datasets: dict[str, Dataset]
    urls: list[str]
    downloaded_count: int
    failures: dict[str, DownloadError]


def fetch_study_files(
    study: Study, run_directory: Path | None, report_progress: LabeledProgressCallback
) -> FetchResult:
    """Download the study's latest list of datasets and its missing files into the cache.

    `run_directory`, if not None, supplies the last listing and added datasets. It is only read.

    Raises:
        InputError: The list, the reference or every peak file is unavailable.
    """
    downloads = create_downloads(study, None)
    listing = _fetch_listing(study, run_directory, downloads)
    downloads.md5_by_url = create_downloads(study, listing).md5_by_url

    selection_urls = _filter_urls([study.benchmark, study.exclude_datasets, study.exclude_proteins])
    missing_urls = [url for url in selection_urls if not downloads.find_intact(url)]
    if failures := downloads.fetch_all(missing_urls, partial(report_progress, "download")):
        raise InputError(format_download_failures(failures))
    attempted_count = len(missing_urls)

    datasets = select_datasets(study, run_directory, listing)
    reference_urls = _filter_urls([study.genome, study.annotation, study.folds])
    peak_urls = _filter_urls(dataset.peaks for dataset in datasets.values())
    table_urls = _filter_urls(_list_optional_tables(study, datasets))
    local_directories = _list_local_copy_directories(listing)
    for label, urls in {
        "reference": reference_urls,
        "peaks": peak_urls,
        "tables": table_urls,
    }.items():
        missing_urls = [
            url
            for url in urls
            if not (
                downloads.find_intact(url) or downloads.import_local_copy(url, local_directories)
            )
        ]
        failures |= downloads.fetch_all(missing_urls, partial(report_progress, f"download {label}"))
        attempted_count += len(missing_urls)
    has_no_peaks = all(dataset.peaks in failures for dataset in datasets.values())
    if failures.keys() & reference_urls or has_no_peaks:
        raise InputError(format_download_failures(failures))
    urls = [*selection_urls, *reference_urls, *peak_urls, *table_urls]
    return FetchResult(listing, datasets, urls, attempted_count - len(failures), failures)


def format_download_failures(failures: Mapping[str, DownloadError]) -> str:
    """Return an error message that lists the URLs in `failures`, grouped by cause."""
    urls_by_cause = defaultdict(list)
    for url, error in failures.items():
        urls_by_cause[error.cause].append(url)
    lines = [f"the cache {get_cache_directory()} lacks {format_count(len(failures), 'file')}."]
    for cause, urls in urls_by_cause.items():
        lines += [f"Download failed ({cause}):", *(f"  {url}" for url in urls[:MAX_URLS_PER_CAUSE])]
        if len(urls) > MAX_URLS_PER_CAUSE:
            lines.append(f"  and {len(urls) - MAX_URLS_PER_CAUSE} more")
    return "\n".join([*lines, _RETRY_HINT])


def _filter_urls(values: Iterable[object]) -> list[str]:
    """Return the distinct values that are URLs, in order."""
    return list(
        dict.fromkeys(value for value in values if isinstance(value, str) and is_url(value))
    )


def _list_optional_tables(study: Study, dataset_names: Iterable[str]) -> Iterator[str]:
    """Yield the locations of the tables without which only a model or a control fails."""
    for pattern, dataset, arm in product(study.scores.values(), dataset_names, study.arms):
        yield pattern.replace("{dataset}", dataset).replace("{arm}", arm)
    if study.controls:
        for locations in (study.expression or {}).values():
            yield from locations


def _list_local_copy_directories(listing: Listing | None) -> list[Path]:
    """Return the directories next to a local metadata.tsv that may hold its peak files."""
    if not listing or not (metadata_path := Path(listing.source)).is_absolute():
        return []
    return [metadata_path.parent, metadata_path.parent / "files"]


def _fetch_listing(
    study: Study, run_directory: Path | None, downloads: Downloads
) -> Listing | None:
    """Download a remote list of datasets again, falling back on the newest earlier copy.

    Returns None if the list is not ENCODE's metadata.
    """
    source = study.datasets
    if source == PAPER:
        return _fetch_paper_listing(load_listing(run_directory), downloads)
    previous = load_study_listing(study, run_directory)
    if not (isinstance(source, str) and (source == ENCODE or is_url(source))):
        return previous
    url = encode.METADATA_URL if source == ENCODE else source

    def parse_listing(path: Path) -> Listing | None:
        if source != ENCODE and not previous and not encode.is_metadata(path):
            read_datasets(path, url)  # only validates the user's table
            return None
        listing = load_listing(run_directory).merge_metadata(source, path)
        if previous:
            _require_complete_listing(previous, listing)
        return listing

    try:
        return parse_listing(downloads.fetch(url, force=True, validate=parse_listing))
    except DownloadError as error:
        cached_path = downloads.find_intact(url)
        if not (cached_path or previous):
            raise InputError(_format_listing_failure(study, downloads, url, error)) from error
        logger.warning("No new list of datasets (%s). Using the last one.", error.cause)
    # `negcal fetch` on another machine may have cached a newer list than the run's.
    if not cached_path or (previous and previous.retrieved_at >= cached_path.stat().st_mtime):
        return previous
    try:
        return parse_listing(cached_path)
    except InputError:
        return previous


def _format_listing_failure(
    study: Study, downloads: Downloads, url: str, error: DownloadError
) -> str:
    reference_urls = _filter_urls([study.genome, study.annotation])
    missing_urls = [url for url in reference_urls if not downloads.find_cached(url)]
    missing_note = f" It also lacks {' and '.join(missing_urls)}." if missing_urls else ""
    return (
        f"the list of datasets could not be downloaded from {downloads.apply_mirror(url)} "
        f"({error.cause}). The cache {get_cache_directory()} has no earlier list.{missing_note} "
        f"{_RETRY_HINT}"
    )


def _require_complete_listing(previous: Listing, current: Listing) -> None:
    previous_files = previous.released.values()
    unlisted = {file.accession for file in current.files if file.status == encode.UNLISTED}
    unlisted_count = sum(file.accession in unlisted for file in previous_files)
    if unlisted_count > max(MAX_UNLISTED_COUNT, MAX_UNLISTED_FRACTION * len(previous_files)):
        raise InputError(
            f"the response is incomplete: it lacks {unlisted_count} of {len(previous_files)} files"
        )


def _fetch_paper_listing(stored: Listing, downloads: Downloads) -> Listing:
    """Return the paper's files, whatever their status. The portal is queried only for MD5s."""
    paper_files = encode.load_paper_files()
    md5_by_accession = {file.accession: file.md5 for file in stored.files if file.md5}

    def collect_md5s(metadata_path: Path) -> None:
        for row in encode.read_metadata(metadata_path):
            if row["md5sum"]:
                md5_by_accession.setdefault(row["file_accession"], row["md5sum"])

    def count_missing_md5s() -> int:
        return sum(file.accession not in md5_by_accession for file in paper_files)

    if count_missing_md5s() and (cached_path := downloads.find_intact(encode.METADATA_URL)):
        collect_md5s(cached_path)
    if count_missing_md5s():
        try:
            downloads.fetch(encode.METADATA_URL, force=True, validate=collect_md5s)
            cause = "the portal no longer lists them"
        except DownloadError as error:
            cause = error.cause
        if missing_count := count_missing_md5s():
            logger.warning(
                "No MD5 is known for %d of the paper's files (%s).", missing_count, cause
            )
    files = [replace(file, md5=md5_by_accession.get(file.accession, "")) for file in paper_files]
    paper_accessions = {file.accession for file in paper_files}
    other_files = [
        replace(file, status=encode.NOT_IN_PAPER) if file.status == encode.RELEASED else file
        for file in stored.files
        if file.accession not in paper_accessions
    ]
    return Listing(PAPER, 0, (*other_files, *files))
