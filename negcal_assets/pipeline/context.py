"""The context that every stage receives: a run's study, its datasets and its result cache."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Any, Concatenate, Self

from negcal_assets.config.datasets import Dataset
from negcal_assets.config.study import Study, is_url, read_study
from negcal_assets.core.errors import InputError, NegcalError
from negcal_assets.core.files import RESOURCES_DIRECTORY, compute_file_checksum
from negcal_assets.sources.dataset_selection import load_datasets
from negcal_assets.sources.downloads import Downloads
from negcal_assets.sources.listing import create_downloads, load_listing, load_study_listing
from negcal_assets.storage.cache import ResultCache
from negcal_assets.storage.gcs import open_store
from negcal_assets.storage.run_directory import STUDY_FILE, require_run_directory


class StudyContext:
    """A snapshot of a run directory for one step of work.

    Each input file and each result is checked once per context, so create a new context to see
    later changes. `can_build`, `retry_failures` and `is_strict` are those of `ResultCache`, and
    `can_build` implies `is_strict`.

    Raises:
        InputError: `run_directory` holds no run, or its study file is invalid.
    """

    def __init__(
        self,
        run_directory: Path,
        *,
        can_build: bool = False,
        retry_failures: bool = False,
        is_strict: bool = False,
    ) -> None:
        require_run_directory(run_directory)
        self.run_directory = run_directory.resolve()
        self.study: Study = read_study(self.run_directory / STUDY_FILE)
        self.cache = ResultCache(
            self.run_directory,
            open_store(self.study.store or str(self.run_directory / "store")),
            partial(_get_input_checksum, self),
            can_build,
            retry_failures,
            is_strict or can_build,
        )
        self.report_progress: Callable[[float], None] = lambda fraction: None
        self.memo: dict[tuple[Any, ...], Any] = {}

    def as_read_only(self) -> Self:
        """Return a context that builds nothing, and shares this one's memoized results."""
        reader = copy(self)
        reader.cache = replace(self.cache, can_build=False)
        return reader

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        """The study's datasets by name."""
        try:
            return load_datasets(self.study, self.run_directory)
        except InputError:
            # A finished run must be readable without its inputs, as on a reviewer's machine.
            stored = None if self.cache.is_strict else self.cache.store.load_record("datasets")
            if stored is None or Path(self.study.benchmark or str(self.study.datasets)).exists():
                raise
            rows = self.cache.load_table(stored).to_pylist()
            return {row["dataset"]: Dataset(**row) for row in rows}

    def has_cell(self, dataset: str, arm: str) -> bool:
        return dataset in self.datasets and arm in self.study.arms

    def get_local_path(self, location: str) -> Path:
        """Return the local file for a path or URL. Only a context that can build downloads it."""
        if not is_url(location):
            return RESOURCES_DIRECTORY.parent / location  # only bundled files have relative paths
        return self._downloads.get_local_path(location, download=self.cache.can_build)

    @cached_property
    def _downloads(self) -> Downloads:
        listing = load_study_listing(self.study, self.run_directory)
        if listing is None and not self.cache.can_build:
            # The metadata file may be gone, and only its MD5s tell cached copies of a URL apart.
            stored = load_listing(self.run_directory)
            listing = stored if stored.source == self.study.datasets else None
        return create_downloads(self.study, listing)


def memoize_per_context[**P, T](
    function: Callable[Concatenate[StudyContext, P], T],
) -> Callable[Concatenate[StudyContext, P], T]:
    """Cache the return value of `function` in its first argument, by its other arguments."""

    @wraps(function)
    def memoized(context: StudyContext, /, *args: P.args, **kwargs: P.kwargs) -> T:
        call_key = (function, *args, *kwargs.items())
        if call_key not in context.memo:
            context.memo[call_key] = function(context, *args, **kwargs)
        return context.memo[call_key]

    return memoized


def get_if_cached[T](reader: StudyContext, function: Callable[..., T], *args: Any) -> T | None:
    """Return `function(reader, *args)`, or None if any result that it needs is stale."""
    try:
        return function(reader, *args)
    except NegcalError:
        return None


@memoize_per_context
def _get_input_checksum(context: StudyContext, location: str) -> str:
    return compute_file_checksum(context.get_local_path(location))
