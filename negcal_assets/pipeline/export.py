"""Export of a run's cells as TSV, BED or FASTA."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.errors import InputError, NegcalError
from negcal_assets.core.files import compute_digest, compute_file_checksum, write_atomically
from negcal_assets.core.formatting import join_with_and
from negcal_assets.core.sequences import get_text_buffers
from negcal_assets.core.tsv import escape_formulas, format_tsv
from negcal_assets.models.plan import MIN_PLAN_FOLD_COUNT, build_plan_table
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import cells
from negcal_assets.readers.window_fields import is_shuffled_negative
from negcal_assets.storage.records import Record

CHECKSUMS_FILE = ".negcal-export"  # the SHA-256 of every file ever exported to the directory
CELLS_FILE, PLAN_FILE = "cells.tsv", "plan.tsv"
BED_COLUMNS = ("chrom", "start", "end", "id", "label", "strand", "fold")


def format_cell(context: StudyContext, dataset: str, arm: str, file_format: str) -> bytes:
    """Return the windows of one cell in `file_format`, which is "tsv", "bed" or "fasta".

    Raises:
        NegcalError: The cell was skipped, failed or is stale.
        InputError: `file_format` is "bed", and a window has no genomic coordinates.
    """
    if not (record := cells.build_folds(context, dataset, arm)).ok:
        raise NegcalError(f"{dataset} has no {arm} cell: {record.reason}")
    table = cells.load_export_table(context, dataset, arm)
    columns = {name: table[name].cast(pa.string()).fill_null("") for name in table.column_names}
    for name in columns.keys() & {"id", "chrom", "pair", "group"}:  # users' own text
        columns[name] = escape_formulas(columns[name])
    if file_format == "fasta":
        tag_names = [
            name for name in ("label", "fold", "pair", "group", "split") if name in columns
        ]
        tags = [part for name in tag_names for part in (f" {name}=", columns[name])]
        return _format_lines(">", columns["id"], *tags, "\n", columns["sequence"])
    if file_format == "bed":
        if "split" in columns:
            raise InputError(
                f"{dataset} has a train/test split, which BED cannot hold. Use tsv or fasta."
            )
        if table["chrom"].null_count or is_shuffled_negative(table).any():
            raise InputError(f"{arm} has windows that are not on the genome. Use tsv or fasta.")
        bed_columns = (columns[name] for name in BED_COLUMNS)
        return _format_lines(pc.binary_join_element_wise(*bed_columns, "\t"))
    header = "\t".join(columns) + "\n"
    return header.encode() + _format_lines(pc.binary_join_element_wise(*columns.values(), "\t"))


def export_cells(
    context: StudyContext,
    datasets: Sequence[str],
    arms: Sequence[str],
    output_directory: Path,
    file_format: str,
    *,
    plan: bool,
) -> tuple[int, list[str]]:
    """Write each cell of `datasets` and `arms` to DATASET/ARM.FORMAT, and list them in CELLS_FILE.

    With `plan`, also write PLAN_FILE, which lists the fits that cross-fitting a model requires.

    Returns:
        The number of cells written, and a message for each cell that was skipped or failed.

    Raises:
        NegcalError: No cell was built.
        InputError: `output_directory` holds unrelated files, or an export that was edited.
    """
    records = {cell: cells.build_folds(context, *cell) for cell in product(datasets, arms)}
    omissions = [
        f"{dataset} {arm}: {record.reason}"
        for (dataset, arm), record in records.items()
        if not record.ok
    ]
    built_records = {cell: record for cell, record in records.items() if record.ok}
    if not built_records:
        raise NegcalError("no cell was built.\n" + "\n".join(omissions))
    file_names = {
        (dataset, arm): f"{dataset}/{arm}.{file_format}" for dataset, arm in built_records
    }
    index_files = [CELLS_FILE, PLAN_FILE] if plan else [CELLS_FILE]
    plan_table = _build_common_plan(context, built_records) if plan else None
    _require_safe_to_overwrite(output_directory, [*file_names.values(), *index_files])
    rows = []
    for (name, arm), record in built_records.items():
        file_name, dataset = file_names[name, arm], context.datasets[name]
        _write_file(output_directory, file_name, format_cell(context, name, arm, file_format))
        pair_count = record.metadata["pairs"]
        rows.append((name, dataset.protein, dataset.cell_line, arm, pair_count, file_name))
    cells_table = pd.DataFrame(
        rows, columns=["dataset", "protein", "cell_line", "arm", "pairs", "windows"]
    )
    _write_file(output_directory, CELLS_FILE, format_tsv(cells_table).encode())
    if plan_table is not None:
        _write_file(output_directory, PLAN_FILE, format_tsv(plan_table).encode())
    return len(rows), omissions


def _build_common_plan(
    context: StudyContext, fold_records: Mapping[tuple[str, str], Record]
) -> pd.DataFrame:
    """Return the cross-fitting plan that applies to every cell of `fold_records`."""
    cell_by_fold_count = {}
    for (dataset, arm), record in fold_records.items():
        if cells.has_split(context, dataset, arm):
            raise InputError(
                f"{dataset} has a train/test split, so it needs one fit and no plan. Omit --plan, "
                "train on the rows with split=train, and score those with split=test."
            )
        cell_by_fold_count[len(record.metadata["pairs_by_fold"])] = f"{dataset} {arm}"
    if len(cell_by_fold_count) > 1:
        counts = [f"{cell} has {count}" for count, cell in cell_by_fold_count.items()]
        raise InputError(
            f"--plan needs one number of folds, and {join_with_and(counts)}. "
            "Export each with its own --dataset, --arm and --to."
        )
    (fold_count,) = cell_by_fold_count
    if fold_count < MIN_PLAN_FOLD_COUNT:
        raise InputError(
            f"--plan needs at least {MIN_PLAN_FOLD_COUNT} folds (two to score and one to train "
            f"on), and the cells have {fold_count}. Use more folds, or omit --plan."
        )
    return build_plan_table(fold_count)


def _require_safe_to_overwrite(output_directory: Path, file_names: Sequence[str]) -> None:
    checksums_path = output_directory / CHECKSUMS_FILE
    if not checksums_path.exists():
        if output_directory.is_file() or any(output_directory.glob("*")):
            raise InputError(
                f"{output_directory} holds other files. Set --to to a new or empty directory."
            )
        return
    exported_checksums = set(checksums_path.read_text().split())
    for path in (output_directory / name for name in file_names):
        if path.exists() and compute_file_checksum(path) not in exported_checksums:
            raise InputError(
                f"{path} has changed since it was exported. Move it, or use another --to."
            )


def _write_file(output_directory: Path, file_name: str, data: bytes) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    with (output_directory / CHECKSUMS_FILE).open("a") as checksums:
        checksums.write(f"{compute_digest(data)}\n")
    write_atomically(output_directory / file_name, data)


def _format_lines(*parts: pa.ChunkedArray | str) -> bytes:
    """Concatenate `parts` row by row, with a newline after each row."""
    return get_text_buffers(pc.binary_join_element_wise(*parts, "\n", ""))[0]
