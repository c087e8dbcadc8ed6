"""The store: each result is a Parquet table, next to a JSON record of its provenance."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from negcal_assets.config.study import is_url
from negcal_assets.core.errors import InputError, NegcalError
from negcal_assets.core.files import compute_digest, write_atomically
from negcal_assets.storage.records import FORMAT_VERSION, Record

_FORMAT_FILE = "format.json"
_DICTIONARY_COLUMNS = ["chrom", "strand", "region", "outcome", "protein", "label", "fold"]


class Store:
    """A store in a local directory, or at any URL that UPath supports. `gs://` has `GcsStore`.

    A result's `path`, such as `negatives/QKI/gc`, names the objects PATH.json and PATH.parquet.

    Raises:
        InputError: The store at `location` has a format newer than FORMAT_VERSION.
    """

    _has_current_format: bool

    def __init__(self, location: str) -> None:
        self.location = location
        self.root: Any = Path(location)
        if is_url(location):
            from upath import UPath

            self.root = UPath(location)
        self._check_format()

    def list_names(self) -> list[str]:
        """Return the sorted names of all objects, with their suffixes."""
        return sorted(path.relative_to(self.root).as_posix() for path in self.root.rglob("*.*"))

    def refresh(self) -> None:
        """Discard any cached view of the store. Call this after other processes have written."""

    def load_record(self, path: str) -> Record | None:
        """Return the record at `path`, or None if it is missing or corrupt."""
        try:
            return Record.from_json(self._read_record(path) or b"")
        except ValueError:
            return None

    def is_intact(self, record: Record) -> bool:
        """Return whether the table of `record`, if it has one, exists and matches its digest."""
        return not record.has_table or self._read_verified_table(record) is not None

    def load_table(self, record: Record) -> pa.Table:
        """Return the table of `record`. Raise NegcalError if it is missing or altered."""
        if (data := self._read_verified_table(record)) is None:
            raise NegcalError(
                f"{self.location}/{record.path}.parquet is missing, or has changed since it was "
                "written. Run the study again to rebuild it."
            )
        return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False).combine_chunks()

    def save_record(self, record: Record, table_data: bytes | None) -> None:
        """Write `record` and its serialized table. If `table_data` is None, delete any table."""
        if not self._has_current_format:
            document = {"format_version": FORMAT_VERSION}
            self._write_object(_FORMAT_FILE, json.dumps(document).encode())
            self._has_current_format = True
        if table_data is None:
            self._delete_object(f"{record.path}.parquet")
        else:
            self._write_object(f"{record.path}.parquet", table_data)
        # The record is last and holds the table's digest, so an interruption only causes a rebuild.
        self._write_object(f"{record.path}.json", record.to_json())

    def delete_record(self, path: str) -> None:
        """Delete the record at `path` and its table, if they exist."""
        self._delete_object(f"{path}.json")
        self._delete_object(f"{path}.parquet")

    def _check_format(self) -> None:
        data = self._read_object(_FORMAT_FILE)
        stored_version = json.loads(data)["format_version"] if data else 0
        self._has_current_format = stored_version == FORMAT_VERSION
        if stored_version > FORMAT_VERSION:
            raise InputError(
                f"{self.location} has store format {stored_version}, and this negcal reads up to "
                f"{FORMAT_VERSION}. Upgrade negcal."
            )

    def _read_record(self, path: str) -> bytes | None:
        return self._read_object(f"{path}.json")

    def _read_verified_table(self, record: Record) -> bytes | None:
        data = self._read_object(f"{record.path}.parquet")
        return data if data is not None and compute_digest(data) == record.digest else None

    def _read_object(self, name: str) -> bytes | None:
        try:
            return (self.root / name).read_bytes()
        except FileNotFoundError:
            return None

    def _write_object(self, name: str, data: bytes) -> None:
        if isinstance(self.root, Path):
            write_atomically(self.root / name, data)
        else:
            (self.root / name).write_bytes(data)  # writes to an object store are atomic

    def _delete_object(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)


def serialize_table(table: pa.Table) -> bytes:
    """Return `table` as Parquet. Equal tables give equal bytes."""
    sink = pa.BufferOutputStream()
    # Floating-point scores do not compress.
    codec_by_column = {
        field.name: "none" if pa.types.is_floating(field.type) else "zstd" for field in table.schema
    }
    pq.write_table(
        table.replace_schema_metadata().combine_chunks(),
        sink,
        compression=codec_by_column,
        use_dictionary=[name for name in table.column_names if name in _DICTIONARY_COLUMNS],
        write_statistics=False,
    )
    return sink.getvalue().to_pybytes()
