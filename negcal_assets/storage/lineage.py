"""Tracing stored records back to their upstream records and input files."""

from collections.abc import Callable, Iterable

from negcal_assets.storage.records import Record

type RecordLookup = Callable[[str], Record | None]
"""Returns the record at a path, or None if there is none."""


def collect_ancestors(lookup: RecordLookup, paths: Iterable[str]) -> dict[str, Record]:
    """Return the records at `paths` and all their ancestors, by path, in breadth-first order.

    Missing records are skipped.
    """
    records: dict[str, Record] = {}
    queue = list(paths)
    for path in queue:
        if path not in records and (record := lookup(path)):
            records[path] = record
            queue += record.inputs
    return records


def collect_input_files(records: Iterable[Record]) -> dict[str, tuple[str, str]]:
    """Return the (role, SHA-256) of each file that `records` read, by location."""
    return {
        file["location"]: (role, file["sha256"])
        for record in records
        for role, file in record.files.items()
    }
