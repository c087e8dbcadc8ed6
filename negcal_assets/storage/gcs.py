"""The store on Google Cloud Storage, with few round trips.

One listing gives the MD5 of every object. Under that MD5 the local cache holds the object's
summary: a record's content, or a table's SHA-256. So checking an unchanged store downloads nothing.
"""

import base64
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any, override

from negcal_assets.core.errors import InputError, NegcalError
from negcal_assets.core.files import compute_digest, get_cache_directory, write_atomically
from negcal_assets.storage.records import Record
from negcal_assets.storage.store import Store

GCS_SCHEME = "gs://"


@cache
def _get_default_client() -> Any:
    from google.cloud.storage import Client

    return Client(project=None)


_client_factory: ContextVar[Callable[[], Any]] = ContextVar(
    "gcs_client_factory", default=_get_default_client
)


@contextmanager
def use_gcs_client(get_client: Callable[[], Any]) -> Iterator[None]:
    """Make the stores that are opened within the block take their client from `get_client`."""
    token = _client_factory.set(get_client)
    try:
        yield
    finally:
        _client_factory.reset(token)


def open_store(location: str) -> Store:
    """Return the store at `location`, which is a directory or a URL."""
    return GcsStore(location) if location.startswith(GCS_SCHEME) else Store(location)


class GcsStore(Store):
    """A store at gs://BUCKET/PREFIX. It sees its first listing and its own writes until `refresh`.

    Raises:
        InputError: The `gcp` extra or Google credentials are missing, or the format is too new.
        NegcalError: A request failed. Any method may raise this.
    """

    def __init__(self, location: str) -> None:
        bucket_name, _, prefix = location.removeprefix(GCS_SCHEME).rstrip("/").partition("/")
        self.location, self._prefix = location, f"{prefix}/" if prefix else ""
        try:
            from google.auth.exceptions import DefaultCredentialsError

            try:
                self._bucket = _client_factory.get()().bucket(bucket_name)
            except DefaultCredentialsError as error:
                raise InputError(
                    f"{location} needs Google credentials. "
                    "Run: gcloud auth application-default login"
                ) from error
        except ImportError as error:
            raise InputError(
                f"{location} needs negcal's `gcp` extra: in a checkout, pip install '.[gcp]'."
            ) from error
        self._summary_directory = get_cache_directory("objects")
        self._check_format()

    @override
    def list_names(self) -> list[str]:
        return sorted(self._md5_by_name)

    @override
    def refresh(self) -> None:
        with suppress(AttributeError):  # not yet listed
            del self._md5_by_name

    @override
    def is_intact(self, record: Record) -> bool:
        name = f"{record.path}.parquet"
        return not record.has_table or self._get_summary(name) == record.digest.encode()

    @override
    def _read_record(self, path: str) -> bytes | None:
        return self._get_summary(f"{path}.json")

    @override
    def _read_object(self, name: str) -> bytes | None:
        from google.api_core.exceptions import NotFound

        with self._translate_errors(), suppress(NotFound):
            return self._bucket.blob(self._prefix + name).download_as_bytes()
        return None

    @override
    def _write_object(self, name: str, data: bytes) -> None:
        with self._translate_errors():  # uploads are atomic
            self._bucket.blob(self._prefix + name).upload_from_string(data, "binary/octet-stream")
        self._cache_summary(name, data)

    @override
    def _delete_object(self, name: str) -> None:
        from google.api_core.exceptions import NotFound

        if self._md5_by_name.pop(name, None) is not None:
            with self._translate_errors(), suppress(NotFound):
                self._bucket.blob(self._prefix + name).delete()

    @cached_property
    def _md5_by_name(self) -> dict[str, str]:
        """The listing. A composite object has no MD5, and maps to an empty string."""
        with self._translate_errors():
            fields = "items(name,md5Hash),nextPageToken"
            return {
                blob.name.removeprefix(self._prefix): base64.b64decode(blob.md5_hash or "").hex()
                for blob in self._bucket.list_blobs(prefix=self._prefix, fields=fields)
            }

    def _get_summary(self, name: str) -> bytes | None:
        if (md5 := self._md5_by_name.get(name)) is None:
            return None
        if md5:
            with suppress(FileNotFoundError):
                return (self._summary_directory / md5).read_bytes()
        data = self._read_object(name)
        return None if data is None else self._cache_summary(name, data)

    def _cache_summary(self, name: str, data: bytes) -> bytes:
        md5 = hashlib.md5(data, usedforsecurity=False).hexdigest()
        summary = data if name.endswith(".json") else compute_digest(data).encode()
        write_atomically(self._summary_directory / md5, summary)
        self._md5_by_name[name] = md5
        return summary

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        from google.api_core.exceptions import GoogleAPIError
        from google.auth.exceptions import GoogleAuthError

        try:
            yield
        except (GoogleAPIError, GoogleAuthError) as error:
            raise NegcalError(
                f"a request to the store {self.location} failed: {error}. "
                "Check that the bucket exists, and that this account has access to it."
            ) from error
