"""The content-keyed cache, which decides whether a stored result is stale."""

import importlib.metadata
import json
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from negcal_assets.core.errors import InputError, NegcalError
from negcal_assets.core.files import compute_digest
from negcal_assets.storage.records import (
    FAILED,
    OK,
    SKIPPED,
    Change,
    ChangeCode,
    InputFile,
    Record,
    RecordMetadata,
)
from negcal_assets.storage.run_directory import STUDY_FILE, mark_out_of_date
from negcal_assets.storage.store import Store, serialize_table

RECORDED_PACKAGES = ("negcal", "numpy", "numba", "pandas", "pyarrow")
MAX_TABLES_IN_MEMORY = 8
MAX_QUOTED_SETTING_LENGTH = 80

# These labels are hashed into every cache key. Changing one would invalidate every stored run.
_VERSION_LABEL = "stage version"
_INPUT_PREFIX, _FILE_PREFIX, _SETTING_PREFIX = "input ", "file of ", "setting "


class StaleError(NegcalError):
    """A read-only cache was asked for a result that is missing or out of date."""


@dataclass(frozen=True)
class StageOutput:
    """What a stage computed. `table` is stored only if no gate failed and no reason is set.

    Attributes:
        gates: Each gate's error message by gate name. It is empty if the gate passed.
        skipped: The reason why there is no result, if that is not a failure.
        failed: The reason why the stage failed.
    """

    table: pa.Table | None = None
    metadata: RecordMetadata = field(default_factory=RecordMetadata)
    gates: dict[str, str] = field(default_factory=dict)
    skipped: str = ""
    failed: str = ""


@dataclass
class ResultCache:
    """Stage results in `store`, keyed by the content of everything that they depend on.

    Attributes:
        get_checksum: Returns the SHA-256 of the file at a path or URL, or raises InputError.
        can_build: Compute stale results. Otherwise they raise StaleError.
        retry_failures: Treat a stored failure as stale.
        is_strict: Require every input file to be readable, and every stage version to be current.
            Otherwise the stored checksum of an unreachable file is trusted, and so is a result of
            an earlier release, so that any finished run can be read on any machine.
    """

    run_directory: Path
    store: Store
    get_checksum: Callable[[str], str]
    can_build: bool = False
    retry_failures: bool = False
    is_strict: bool = False
    recent_tables: dict[str, pa.Table] = field(default_factory=dict)  # by digest, oldest first

    def get_or_compute(
        self,
        path: str,
        compute: Callable[[], StageOutput],
        *,
        version: str = "1",
        inputs: Sequence[Record] = (),
        files: Mapping[str, str] | None = None,
        settings: Mapping[str, Any] | None = None,
        packages: Sequence[str] = (),
        feeds_results: bool = True,
    ) -> Record:
        """Return the record at `path` if its cache key matches. Otherwise compute and store it.

        Args:
            path: The result's name in the store.
            compute: Produces the result. An exception from it is stored as a failure.
            version: The version of the stage's code.
            inputs: Upstream records. If one failed or was skipped, its status and reason are
                returned in an unstored record, and `compute` is not called.
            files: The locations of the user's files that `compute` reads, by role.
            settings: Every other value that the result depends on.
            packages: Libraries whose versions to record, in addition to RECORDED_PACKAGES.
            feeds_results: Whether a rebuild makes the tables in results/ out of date.

        Raises:
            StaleError: The result must be computed, and `can_build` is false.
        """
        for status in (FAILED, SKIPPED):
            if blocker := next((record for record in inputs if record.status == status), None):
                return Record(path, status, blocker.reason, blocker.reason_code)
        stored = self.store.load_record(path)
        expected = Record(
            path,
            OK,
            version=version,
            inputs={record.path: record.digest for record in inputs},
            files={
                role: self._describe_file(role, location, stored)
                for role, location in (files or {}).items()
            },
            settings=json.loads(json.dumps(dict(settings or {}))),
        )
        expected = replace(expected, key=compute_cache_key(expected))
        if not (changes := self._find_changes(stored, expected)):
            assert stored is not None
            return replace(stored, files=expected.files)
        if not self.can_build:
            causes = "; ".join(change.message for change in changes)
            raise StaleError(
                f"{path} in {self.run_directory} is out of date: {causes}. "
                f"Run: negcal run {self.run_directory / STUDY_FILE} --out {self.run_directory}"
            )
        if feeds_results:
            mark_out_of_date(self.run_directory)
        versions = {name: _get_package_version(name) for name in (*RECORDED_PACKAGES, *packages)}
        record = replace(expected, changes=changes, packages=versions)
        return self._save_output(record, _run_stage(compute))

    def load_table(self, record: Record) -> pa.Table:
        """Return the table of `record`. Raise NegcalError if it has none, or it is damaged."""
        if not record.ok:
            raise NegcalError(record.reason)
        table = self.recent_tables.get(record.digest)
        return self._keep_in_memory(
            record, self.store.load_table(record) if table is None else table
        )

    def list_input_files(
        self, path: str, list_files: Callable[[], dict[str, str]]
    ) -> dict[str, str]:
        """Return `list_files()`, or the stored files of `path` if that list is unreachable."""
        with suppress(InputError):  # the stage raises it again, and it is then stored as a failure
            if (files := list_files()) or self.is_strict:
                return files
        stored = None if self.is_strict else self.store.load_record(path)
        return {role: file["location"] for role, file in stored.files.items()} if stored else {}

    def _describe_file(self, role: str, location: str, stored: Record | None) -> InputFile:
        try:
            sha256 = self.get_checksum(location)
        except InputError:
            stored_file = stored.files.get(role) if stored and not self.is_strict else None
            sha256 = stored_file["sha256"] if stored_file else ""
        return {"location": location, "sha256": sha256}

    def _find_changes(self, stored: Record | None, expected: Record) -> list[Change]:
        if stored is None:
            return [Change(ChangeCode.FIRST_BUILD, "it had not been built")]
        if stored.key != expected.key:
            before, after = _list_dependencies(stored), _list_dependencies(expected)
            # Another stage version may have other dependencies, so only the common ones count.
            accepts_old_version = stored.version != expected.version and not self.is_strict
            labels = [label for label in before | after if before.get(label) != after.get(label)]
            if accepts_old_version:
                labels = [name for name in labels if name in before.keys() & after.keys()]
                labels.remove(_VERSION_LABEL)
            if labels:
                return [
                    _describe_change(label, before.get(label), after.get(label)) for label in labels
                ]
            if not accepts_old_version:
                return [Change(ChangeCode.OTHER, "its record was altered")]
        if stored.failed and self.retry_failures:
            return [Change(ChangeCode.OTHER, "it had failed")]
        if not self.store.is_intact(stored):
            return [Change(ChangeCode.OTHER, "its stored table was missing or altered")]
        return []

    def _save_output(self, record: Record, output: StageOutput) -> Record:
        gate_errors = [
            f"gate {gate} failed: {error}" for gate, error in output.gates.items() if error
        ]
        failure = output.failed or "; ".join(gate_errors)
        status = FAILED if failure else SKIPPED if output.skipped else OK
        table = output.table if status == OK else None
        data = None if table is None else serialize_table(table)
        record = replace(
            record,
            status=status,
            reason=failure or output.skipped,
            digest=record.key if data is None else compute_digest(data),
            has_table=data is not None,
            metadata=json.loads(json.dumps(output.metadata)),
            gates=output.gates,
            built_at=datetime.now(UTC).isoformat(timespec="seconds"),
        )
        self.store.save_record(record, data)
        if table is not None:
            self._keep_in_memory(record, table)
        return record

    def _keep_in_memory(self, record: Record, table: pa.Table) -> pa.Table:
        self.recent_tables.pop(record.digest, None)
        self.recent_tables[record.digest] = table
        if len(self.recent_tables) > MAX_TABLES_IN_MEMORY:
            del self.recent_tables[next(iter(self.recent_tables))]
        return table


def compute_cache_key(record: Record) -> str:
    """Return the hash of the record's version, input digests, file checksums and settings."""
    return compute_digest(_list_dependencies(record))


def _list_dependencies(record: Record) -> dict[str, Any]:
    return {
        _VERSION_LABEL: record.version,
        **{_INPUT_PREFIX + path: digest for path, digest in record.inputs.items()},
        **{_FILE_PREFIX + role: file["sha256"] for role, file in record.files.items()},
        **{_SETTING_PREFIX + name: value for name, value in record.settings.items()},
    }


def _describe_change(label: str, old: Any, new: Any) -> Change:
    if old is None or new is None:
        return Change(ChangeCode.OTHER, f"{label} was {'added' if old is None else 'removed'}")
    if label.startswith(_INPUT_PREFIX):
        input_path = label.removeprefix(_INPUT_PREFIX)
        return Change(ChangeCode.INPUT_CHANGED, f"{label} changed", input_path)
    if label.startswith(_SETTING_PREFIX) and len(f"{old}{new}") < MAX_QUOTED_SETTING_LENGTH:
        return Change(ChangeCode.OTHER, f"{label} changed from {old} to {new}")
    return Change(ChangeCode.OTHER, f"{label} changed")


def _run_stage(compute: Callable[[], StageOutput]) -> StageOutput:
    try:
        return compute()
    except NegcalError as error:
        return StageOutput(failed=str(error), metadata={"bad_input": isinstance(error, InputError)})
    except Exception as error:  # a failure in one cell must not abort the others
        reason = f"unexpected {type(error).__name__}: {error}"
        return StageOutput(failed=reason, metadata={"traceback": traceback.format_exc()})


_get_package_version = cache(importlib.metadata.version)
