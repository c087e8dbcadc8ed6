"""A study's published benchmark: a manifest of positives and negatives, or the Horlacher layout."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.errors import InputError
from negcal_assets.evaluation.rows import CellRows, DropReason, select_usable_rows
from negcal_assets.genome.sites import format_locus_ids
from negcal_assets.readers.manifest import DEFAULT_ARM, ManifestEntry, read_manifest
from negcal_assets.readers.window_fields import LOCUS_COLUMNS, has_complete_column
from negcal_assets.sources import horlacher
from negcal_assets.sources.cell_windows import parse_cell_windows, read_cell_files

STORED_COLUMNS = {
    **dict.fromkeys(["id", "chrom"], pa.string()),
    **dict.fromkeys(["start", "end"], pa.int64()),
    **dict.fromkeys(["strand", "region"], pa.string()),
    "label": pa.int8(),
    **dict.fromkeys(["pair", "group", "fold"], pa.string()),
    "split": pa.bool_(),
    "sequence": pa.string(),
}


@dataclass(frozen=True)
class BenchmarkDataset:
    """One dataset of a benchmark. `files` is by arm, then role."""

    dataset: str
    protein: str
    cell_line: str | None
    files: dict[str, dict[str, Path]]
    is_horlacher_layout: bool = False


def read_benchmark(path: Path) -> dict[str, BenchmarkDataset]:
    """Return the datasets of a manifest, or of a Horlacher archive or directory, by name."""
    datasets: dict[str, BenchmarkDataset] = {}
    if horlacher.is_horlacher_layout(path):
        for name, files in horlacher.list_dataset_files(path).items():
            protein, _, cell_line = name.rpartition("_") if "_" in name else (name, "", "")
            datasets[name] = BenchmarkDataset(name, protein, cell_line or None, files, True)
        return datasets
    for entry in read_manifest(path):
        name = entry.names["dataset"]
        origin = (entry.names.get("protein", name), entry.names.get("cell_line"))
        dataset = datasets.setdefault(name, BenchmarkDataset(name, *origin, {}))
        if (dataset.protein, dataset.cell_line) != origin:
            raise InputError(f"{path}: {name} has two proteins or cell lines. Give it one of each.")
        arm_files = {role: Path(str(file)).resolve() for role, file in entry.files.items()}
        dataset.files[entry.names.get("arm", DEFAULT_ARM)] = arm_files
    return datasets


def read_benchmark_arm(
    dataset: BenchmarkDataset, arm: str, genome: Path | None, site_width: int
) -> tuple[pa.Table, Counter[DropReason]]:
    """Return an arm's usable windows with STORED_COLUMNS, and the count of the others by reason.

    Rows keep their input order. A column that the benchmark lacks is null. `site_width` is the
    width of the window around each site of the Horlacher layout.
    """
    files, names = dataset.files[arm], {"dataset": dataset.dataset, "arm": arm}
    tables = {"windows": horlacher.read_sites(files)} if dataset.is_horlacher_layout else files
    (cell_files,) = read_cell_files(ManifestEntry({**tables}, genome, names))
    windows = parse_cell_windows(cell_files, site_width if dataset.is_horlacher_layout else None)
    rows, _ = select_usable_rows(windows.table, windows.source_name, windows.dropped)
    return _to_stored_table(rows, windows.is_from_genome), +windows.dropped


def _to_stored_table(rows: CellRows, is_from_genome: bool) -> pa.Table:
    table, sequences = rows.all_rows.table, rows.all_rows.sequences
    columns = {
        name: table[name].combine_chunks().cast(column_type)
        if name in table.column_names
        else pa.nulls(len(table), column_type)
        for name, column_type in STORED_COLUMNS.items()
    }
    columns["sequence"] = sequences.to_arrow().cast(pa.string())
    has_loci = all(has_complete_column(table, name) for name in (*LOCUS_COLUMNS, "strand"))
    if is_from_genome and has_loci:  # the windows may be wider than the input's loci
        midpoints = (table["start"].to_numpy() + table["end"].to_numpy()) // 2
        starts = midpoints - sequences.lengths // 2
        columns |= {"start": pa.array(starts), "end": pa.array(starts + sequences.lengths)}
    if has_loci and not has_complete_column(table, "id"):
        columns["id"] = format_locus_ids(columns)
    columns["id"] = _make_ids_unique(columns["id"].fill_null("window"), rows.is_evaluated)
    return pa.table(columns)


def _make_ids_unique(ids: pa.Array, is_evaluated: np.ndarray) -> pa.Array:
    """Append `#1`, `#2` and so on to repeated ids. Training rows may reuse the test rows' ids."""
    if pc.count_distinct(ids).as_py() == len(ids):
        return ids
    text = ids.to_pandas()
    groups = text.groupby([text, is_evaluated])
    numbered = text + "#" + (groups.cumcount() + 1).astype(str)
    return pa.array(np.where(groups.transform("size") > 1, numbered, text), pa.string())
