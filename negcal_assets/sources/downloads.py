"""The download cache. Files are keyed by URL and MD5, and are added only after validation."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import FileLock

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import (
    compute_digest,
    compute_file_checksum,
    get_cache_directory,
    write_atomically,
)
from negcal_assets.readers.text import open_input_file

if TYPE_CHECKING:  # imported on first use, as most commands never need `requests`
    from negcal_assets.sources.http import HttpClient

MAX_CONCURRENT_DOWNLOADS = 6
FAILURE_TTL_SECONDS = 600  # so that the steps of a run do not each retry the same failed URL
_FAILURE_FILE = "failure.txt"
_GZIP_MAGIC = b"\x1f\x8b"


class DownloadError(InputError):
    """A URL could not be downloaded. `cause` is the reason, without the URL."""

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(f"{url} could not be downloaded ({cause}). Run again to retry.")
        self.cause = cause


class Downloads:
    """Access to the download cache, which all of a user's studies share.

    Attributes:
        mirrors: For a base URL, the base URL to request instead. Cache keys use the original.
        md5_by_url: The expected checksums, where they are known.
    """

    def __init__(self, mirrors: Mapping[str, str], md5_by_url: Mapping[str, str]) -> None:
        self.mirrors, self.md5_by_url = mirrors, dict(md5_by_url)

    def find_cached(self, url: str) -> Path | None:
        """Return the copy of `url` with the expected MD5, or the newest if no MD5 is known."""
        pattern = f"{self.md5_by_url.get(url) or '*'}/{_get_file_name(url)}"
        copies = _get_entry_directory(url).glob(pattern)
        return max(copies, key=lambda path: path.stat().st_mtime_ns, default=None)

    def find_intact(self, url: str) -> Path | None:
        """Return `find_cached(url)`, or None if that copy no longer matches its checksum."""
        path = self.find_cached(url)
        return path if path and compute_file_checksum(path, "md5") == path.parent.name else None

    def get_local_path(self, url: str, *, download: bool) -> Path:
        """Return the cached copy of `url`. If there is none, download it if `download` is true.

        Raises:
            InputError: `url` is not cached, and `download` is false.
            DownloadError: The download failed, now or within FAILURE_TTL_SECONDS.
        """
        if path := self.find_cached(url):
            return path
        if not download:
            raise InputError(f"{url} is not in the cache. Download it with: negcal fetch STUDY")
        failure = _get_entry_directory(url) / _FAILURE_FILE
        if failure.exists() and time.time() - failure.stat().st_mtime < FAILURE_TTL_SECONDS:
            raise DownloadError(url, failure.read_text())
        return self.fetch(url)

    def fetch(
        self,
        url: str,
        report_progress: Callable[[float], None] = lambda fraction: None,
        *,
        force: bool = False,
        validate: Callable[[Path], object] = lambda path: None,
    ) -> Path:
        """Return an intact cached copy of `url`, downloading it if necessary.

        Args:
            url: An http or https URL.
            report_progress: Receives the fraction downloaded.
            force: Download even if a copy is cached.
            validate: An additional check of a new download. It raises InputError to reject it.

        Raises:
            InputError: `url` has another scheme.
            DownloadError: No attempt gave a valid file.
        """
        from negcal_assets.sources.http import TransferError

        if urlsplit(url).scheme not in ("http", "https"):
            raise InputError(f"{url} is not an http or https URL. Use one, or a local path.")

        def validate_download(path: Path) -> None:
            _validate_content(path, self.md5_by_url.get(url))
            try:
                validate(path)
            except InputError as error:  # the temporary path means nothing to the user
                raise InputError(str(error).replace(str(path), "the response")) from error

        directory = get_cache_directory("downloads", _get_entry_directory(url).name)
        with FileLock(directory / "lock"):
            while (path := self.find_cached(url)) and not self.find_intact(url):
                path.unlink()
            if path and not force:
                return path
            partial_path = directory / "partial"
            try:
                request_url = self.apply_mirror(url)
                self._client.download(request_url, partial_path, validate_download, report_progress)
                path = directory / compute_file_checksum(partial_path, "md5") / _get_file_name(url)
                path.parent.mkdir(exist_ok=True)
                (directory / _FAILURE_FILE).unlink(missing_ok=True)
                return partial_path.replace(path)
            except TransferError as error:
                write_atomically(directory / _FAILURE_FILE, str(error).encode())
                raise DownloadError(url, str(error)) from error
            finally:
                partial_path.unlink(missing_ok=True)

    def fetch_all(
        self, urls: Sequence[str], report_progress: Callable[[float], None]
    ) -> dict[str, DownloadError]:
        """Fetch `urls` concurrently, reporting their mean progress. Return the errors by URL."""
        fraction_by_url, cancelled = dict.fromkeys(urls, 0.0), Event()

        def try_fetch(url: str) -> DownloadError | None:
            def update_progress(fraction: float) -> None:
                if cancelled.is_set():
                    raise CancelledError
                fraction_by_url[url] = fraction
                report_progress(sum(fraction_by_url.values()) / len(fraction_by_url))

            try:
                self.fetch(url, update_progress)
            except DownloadError as error:
                return error
            update_progress(1)
            return None

        with ThreadPoolExecutor(MAX_CONCURRENT_DOWNLOADS) as pool:
            try:
                errors = list(pool.map(try_fetch, urls))
            finally:
                cancelled.set()  # otherwise Ctrl-C would wait for running downloads to finish
        return {url: error for url, error in zip(urls, errors, strict=True) if error}

    def import_local_copy(self, url: str, directories: Sequence[Path]) -> bool:
        """Cache a file from `directories` with the name and MD5 of `url`. Return if one exists."""
        expected_md5 = self.md5_by_url.get(url)
        for path in (directory / _get_file_name(url) for directory in directories):
            if path.is_file() and (md5 := compute_file_checksum(path, "md5")) == expected_md5:
                write_atomically(_get_entry_directory(url) / md5 / path.name, path.read_bytes())
                return True
        return False

    def apply_mirror(self, url: str) -> str:
        """Return the URL to request for `url`."""
        for base, mirror in self.mirrors.items():
            if url.startswith(f"{base}/"):
                return mirror.rstrip("/") + url.removeprefix(base)
        return url

    @cached_property
    def _client(self) -> HttpClient:
        from negcal_assets.sources.http import HttpClient

        return HttpClient()


def _get_entry_directory(url: str) -> Path:
    return get_cache_directory() / "downloads" / compute_digest(url)[:24]


def _get_file_name(url: str) -> str:
    name = urlsplit(url).path.rstrip("/").rpartition("/")[2]
    return re.sub(r"[^\w.+-]", "_", name)[-100:].lstrip(".") or "file"


def _validate_content(path: Path, expected_md5: str | None) -> None:
    """Raise InputError unless the file has `expected_md5`, or without one, is readable data."""
    actual_md5 = compute_file_checksum(path, "md5") if expected_md5 else None
    if expected_md5 and actual_md5 == expected_md5:
        return
    with path.open("rb") as file:
        head = file.read(256)
    if not head:
        raise InputError("the response is empty")
    if head.startswith(_GZIP_MAGIC) or b"\0" not in head:  # not 2bit or Parquet
        try:
            with open_input_file(path) as stream:  # rejects a web page and a truncated gzip
                while not expected_md5 and stream.read(2**24):
                    pass
        except InputError as error:
            problem = "a web page" if head.lstrip().startswith(b"<") else "truncated or corrupt"
            raise InputError(f"the response is {problem}") from error
    if expected_md5:
        raise InputError(f"the response has MD5 {actual_md5}, expected {expected_md5}")
