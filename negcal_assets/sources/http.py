"""Download of one file over HTTP, with rate limiting, retries and validation."""

import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from filelock import FileLock
from urllib3 import exceptions as urllib3_errors
from urllib3.util import Retry

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import compute_digest, get_cache_directory

REQUEST_INTERVAL_SECONDS = 0.115  # per host: ENCODE allows ten requests a second
MAX_ATTEMPTS, MAX_CONNECT_ATTEMPTS = 4, 2
BACKOFF_FACTOR_SECONDS = 1.0
MAX_RETRY_AFTER_SECONDS = 120
CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS = 4, 120
CHUNK_BYTES = 2**16
_TRANSIENT_STATUSES = frozenset({408, 429, *range(500, 600)})


class TransferError(Exception):
    """A download failed. The message is the cause, without the URL."""


class _TransientError(TransferError):
    """A failure that a retry may fix."""


class _ConnectError(_TransientError, urllib3_errors.ConnectTimeoutError):
    """No connection was made. The second base class makes `Retry` count it against `connect`."""

    def __init__(self, host: str) -> None:
        super().__init__(f"{host} is unreachable")
        self.host = host


class HttpClient:
    """Remembers unreachable hosts, so that being offline costs one timeout and not one a file."""

    def __init__(self) -> None:
        self._unreachable_hosts: set[str] = set()

    def download(
        self,
        url: str,
        destination: Path,
        validate: Callable[[Path], None],
        report_progress: Callable[[float], None],
    ) -> None:
        """Write the body of `url` to `destination`.

        Args:
            url: An http or https URL. Redirects are followed.
            destination: Overwritten by each attempt, and left in place after a failure.
            validate: Raises InputError if the file is invalid, which causes a retry.
            report_progress: Receives the fraction downloaded, or 0 if the size is unknown.

        Raises:
            TransferError: The failure is permanent, or the attempts are exhausted.
        """
        retry = Retry(
            total=MAX_ATTEMPTS - 1,
            connect=MAX_CONNECT_ATTEMPTS - 1,
            status_forcelist=_TRANSIENT_STATUSES,
            backoff_factor=BACKOFF_FACTOR_SECONDS,
            retry_after_max=MAX_RETRY_AFTER_SECONDS,
        )
        # Mounted on an adapter, Retry would bypass the rate limit, and would not see a truncated
        # or invalid body. So it is applied here, to whole attempts.
        while True:
            try:
                self._stream_to_file(url, destination, retry, report_progress)
                try:
                    return validate(destination)
                except InputError as error:
                    raise _TransientError(str(error)) from error
            except _TransientError as error:
                try:
                    retry = retry.increment("GET", url, error=error)
                except urllib3_errors.MaxRetryError:
                    if isinstance(error, _ConnectError):
                        self._unreachable_hosts.add(error.host)
                    raise error from error.__cause__
                retry.sleep()

    def _stream_to_file(
        self, url: str, destination: Path, retry: Retry, report_progress: Callable[[float], None]
    ) -> None:
        # Checksums are of the bytes as served, so the body must not be decompressed.
        user_agent = f"negcal/{metadata.version('negcal')}"
        headers = {"User-Agent": user_agent, "Accept-Encoding": "identity"}
        timeout = (CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS)
        try:
            with requests.Session() as session:
                for scheme in ("http://", "https://"):
                    session.mount(scheme, _RateLimitedAdapter(self._unreachable_hosts))
                with session.get(url, headers=headers, stream=True, timeout=timeout) as response:
                    _raise_for_status(response, retry)
                    total_bytes = response.raw.length_remaining
                    with destination.open("wb") as output:
                        for chunk in response.raw.stream(CHUNK_BYTES, decode_content=False):
                            output.write(chunk)
                            report_progress(output.tell() / total_bytes if total_bytes else 0)
        except TransferError:
            raise
        except (requests.exceptions.SSLError, requests.TooManyRedirects, ValueError) as error:
            raise TransferError(str(error)) from error
        except (requests.Timeout, urllib3_errors.ReadTimeoutError) as error:
            raise _TransientError(f"no data arrived for {READ_TIMEOUT_SECONDS} s") from error
        except (requests.RequestException, urllib3_errors.HTTPError) as error:
            raise _TransientError("the connection closed before the response ended") from error


class _RateLimitedAdapter(requests.adapters.HTTPAdapter):
    """Rate-limits every request, redirects included, and refuses `unreachable_hosts` at once."""

    def __init__(self, unreachable_hosts: set[str]) -> None:
        super().__init__()
        self._unreachable_hosts = unreachable_hosts

    def send(self, request: Any, *args: Any, **kwargs: Any) -> requests.Response:
        host = _get_host(request.url)
        if host in self._unreachable_hosts:
            raise TransferError(f"{host} is unreachable")  # permanent, so not retried
        _block_host(host, REQUEST_INTERVAL_SECONDS)
        try:
            return super().send(request, *args, **kwargs)
        except requests.ConnectionError as error:
            reason = getattr(error.args[0], "reason", None)
            if isinstance(reason, urllib3_errors.TimeoutError | urllib3_errors.ProxyError):
                raise _ConnectError(host) from error
            raise


def _get_host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def _block_host(host: str, seconds: float) -> None:
    """Sleep for `seconds`, during which no process that shares the cache may request `host`.

    pyrate-limiter shares a limit through SQLite in WAL mode, which does not work on the NFS volume
    that holds a cluster's cache. It also cannot pause other processes for a Retry-After.
    """
    lock_path = get_cache_directory("downloads") / f"{compute_digest(host)[:16]}.lock"
    with FileLock(lock_path).acquire(poll_interval=0.005):
        time.sleep(seconds)


def _raise_for_status(response: requests.Response, retry: Retry) -> None:
    status = response.status_code
    if status == HTTPStatus.OK:
        return
    with suppress(urllib3_errors.InvalidHeader):
        if seconds := retry.get_retry_after(response.raw):
            _block_host(_get_host(response.url), seconds)
    # After a redirect, 403 may mean that a signed URL has expired. A retry gets a new one.
    may_have_expired = status == HTTPStatus.FORBIDDEN and bool(response.history)
    is_transient = may_have_expired or retry.is_retry("GET", status)
    error_type = _TransientError if is_transient else TransferError
    raise error_type(f"the server returned HTTP {status} {response.reason}")
