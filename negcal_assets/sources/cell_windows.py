"""From a benchmark's files to the windows of each dataset and arm, for audits and studies."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.errors import InputError, format_unknown_name
from negcal_assets.core.names import validate_name
from negcal_assets.evaluation.rows import DropReason
from negcal_assets.readers import limits
from negcal_assets.readers.manifest import DEFAULT_ARM, NAME_COLUMNS, ManifestEntry
from negcal_assets.readers.scores import CELL_COLUMNS
from negcal_assets.readers.text_table import TextTable, normalize_column_name
from negcal_assets.readers.window_fields import COLUMN_ALIASES, parse_window_fields
from negcal_assets.readers.windows import read_windows

MISSING_GROUP_VALUES = ("", ".", "na", "nan", "n/a")
MAX_CLASS_LIKE_GROUP_COUNT = 3  # a `group` column with so few values names the class or the split


@dataclass(frozen=True)
class CellFiles:
    """The unparsed tables of one dataset and arm.

    Attributes:
        names: Its value for each of NAME_COLUMNS.
        tables: By file role, such as `windows` or `test_positives`.
        varying_keys: Those of CELL_COLUMNS that differ between the cells of its table.
    """

    names: dict[str, str]
    tables: dict[str, TextTable]
    genome: Path | None
    varying_keys: list[str] = field(default_factory=list)


@dataclass
class CellWindows:
    """The parsed windows of one dataset and arm, in input order.

    Attributes:
        table: Window fields, with `label` and `sequence`.
        text_tables: The same rows as text, with all their columns, by file role.
        is_from_genome: Sequences were read from the genome, which keeps no letter case.
    """

    source_name: str
    table: pa.Table
    text_tables: dict[str, TextTable]
    is_from_genome: bool
    dropped: Counter[DropReason]
    notes: list[str]


def resolve_names(entry: ManifestEntry, table_names: dict[str, str]) -> dict[str, str]:
    """Return each of NAME_COLUMNS from the entry, else from `table_names`, else by default."""
    defaults = {"dataset": entry.default_dataset_name, "cell_line": "", "arm": DEFAULT_ARM}
    names = defaults | table_names | entry.names
    return {column: names.get(column, names["dataset"]) for column in NAME_COLUMNS}


def read_cell_files(entry: ManifestEntry) -> Iterator[CellFiles]:
    """Yield the entry's cells: one for each value of a table's `dataset` and `arm` columns.

    Raises:
        InputError: A file is invalid, or has no rows of the dataset and arm that the entry names.
    """
    tables = {
        role: read_windows(file, labelled=role == "windows") for role, file in entry.files.items()
    }
    if "windows" not in tables:
        yield CellFiles(resolve_names(entry, {}), tables, entry.genome)
        return
    table = tables["windows"]
    keys = [key for key in CELL_COLUMNS if key in table]
    groups = table.group_rows(keys)
    if len(groups) > 1:
        selection = {key: entry.names[key] for key in keys if key in entry.names}
        groups = {
            values: rows
            for values, rows in groups.items()
            if selection.items() <= dict(zip(keys, values, strict=True)).items()
        }
        if not groups:
            expected = " and ".join(f"{key} {name}" for key, name in selection.items())
            raise InputError(f"{table.source} has no rows of {expected}. Check the spelling.")
    varying_keys = [
        key for index, key in enumerate(keys) if len({values[index] for values in groups}) > 1
    ]
    for key in varying_keys:
        table.raise_on_invalid_rows(table.is_empty(key), key, "Fill it in.")
    for rows in groups.values():
        cell_table = table.take(rows)
        names = resolve_names(entry, _read_constant_names(cell_table))
        yield CellFiles(names, {"windows": cell_table}, entry.genome, varying_keys)


def parse_cell_windows(
    files: CellFiles, width: int | None, group_column: str | None = None
) -> CellWindows:
    """Parse a cell's tables into one. Loci are read from the genome, `width` nt wide if given.

    `group_column` names the column of groups of dependent rows. By default it is `group`, if any.

    Raises:
        InputError: A field is invalid, the cell is over MAX_ROWS, or a genome is needed.
    """
    source_name = " and ".join(table.source for table in files.tables.values())
    if sum(map(len, files.tables.values())) > limits.MAX_ROWS:
        raise InputError(
            f"{source_name} is over the limit of {limits.MAX_ROWS:,} windows. Use a sample."
        )
    dropped, notes, text_tables = Counter[DropReason](), list[str](), dict(files.tables)
    locus_roles = [role for role, table in text_tables.items() if "sequence" not in table]
    for role in locus_roles:
        # Imported on demand, as most benchmarks need no genome kernels.
        from negcal_assets.genome.sequence_store import load_genome
        from negcal_assets.sources.loci import add_sequences

        if files.genome is None:
            raise InputError(
                f"{text_tables[role].source} has no column named sequence. Add one, or give the "
                "genome (in an audit, --genome) to read the sequences from their loci."
            )
        genome = load_genome(files.genome)
        text_tables[role] = add_sequences(text_tables[role], genome, width, dropped, notes)
    has_test_files = "test_positives" in text_tables
    parts = [_parse_role(table, role, has_test_files) for role, table in text_tables.items()]
    table = pa.concat_tables(parts, promote_options="default")
    if (groups := _parse_groups(text_tables, group_column, notes)) is not None:
        table = table.append_column("group", groups)
    return CellWindows(source_name, table, text_tables, bool(locus_roles), dropped, notes)


def _read_constant_names(table: TextTable) -> dict[str, str]:
    return {
        column: validate_name(column.replace("_", " "), name, table.format_location(0))
        for column in NAME_COLUMNS
        if column in table and len(table[column].unique()) == 1
        if (name := table[column][0].as_py())
    }


def _parse_groups(
    tables: dict[str, TextTable], group_column: str | None, notes: list[str]
) -> pa.Array | None:
    """Return each row's group over all `tables`, with null for an empty cell, or None."""
    name, parts = normalize_column_name(group_column or "group"), []
    for table in tables.values():
        # The reader may have renamed the column, as it does `name` to `id`.
        column = name if name in table else COLUMN_ALIASES.get(name, name)
        if column in table:
            is_missing = pc.is_in(
                pc.utf8_lower(table[column]), pa.array(MISSING_GROUP_VALUES, table[column].type)
            )
            parts.append(pc.if_else(is_missing, None, table[column]))
        elif group_column:
            raise InputError(
                f"{table.source}: {format_unknown_name('column', group_column, table.columns)}"
            )
        else:
            return None
    groups = pa.concat_arrays(parts)
    if not group_column and pc.count_distinct(groups).as_py() <= MAX_CLASS_LIKE_GROUP_COUNT:
        notes.append(
            "The group column has too few values to hold genes or transcripts, and was ignored."
        )
        return None
    return groups


def _parse_role(table: TextTable, role: str, has_test_files: bool) -> pa.Table:
    """Parse a table, and add the label and split that its role implies."""
    fields = parse_window_fields(table)
    if role == "windows":
        return fields
    label = int(role.endswith("positives"))
    if "label" in table:
        hint = f"The file was given as {role.replace('_', ' ')}. Give it alone, or fix the row."
        table.raise_on_invalid_rows(fields["label"].to_numpy() != label, "label", hint)
    columns = {name: fields[name] for name in fields.column_names}
    columns["label"] = np.full(len(fields), label, np.int8)
    if has_test_files:
        columns["split"] = np.full(len(fields), role.startswith("test"))
    return pa.table(columns)
