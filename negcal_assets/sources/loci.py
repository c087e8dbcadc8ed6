"""Sequences from the genome, for windows that a benchmark gives as loci."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.errors import InputError
from negcal_assets.core.sequences import Sequences
from negcal_assets.evaluation.rows import DropReason, drop_rows
from negcal_assets.genome.sequence_store import Genome
from negcal_assets.readers import limits
from negcal_assets.readers.text_table import TextTable, encode_values
from negcal_assets.readers.window_fields import (
    LOCUS_COLUMNS,
    has_complete_column,
    is_shuffled_negative,
    parse_window_fields,
)

DEFAULT_SITE_WIDTH = 101


def add_sequences(
    table: TextTable,
    genome: Genome,
    width: int | None,
    dropped: Counter[DropReason],
    notes: list[str],
) -> TextTable:
    """Return the rows of `table` that can be read from `genome`, with a `sequence` column.

    Args:
        width: Centre each locus in a window of this many nt. With None, intervals are used as they
            are, unless all are single sites, which get DEFAULT_SITE_WIDTH.
        dropped: Updated with the count of the other rows, by reason.
        notes: Extended with notes for the user.

    Raises:
        InputError: A row has no locus or strand, or the loci are not on this genome.
    """
    fields = parse_window_fields(table)
    _require_loci(table, fields)
    name_codes, name_array = encode_values(fields["chrom"])
    names = name_array.to_pylist()
    indices = genome.get_chromosome_indices(names)
    if (indices < 0).all():
        raise InputError(
            f"{table.source} and the genome have no chromosome in common: {names[0]} against "
            f"{genome.names[0]}. Give the genome that the windows are on."
        )
    spellings = zip(indices, names, strict=True)
    if any(index >= 0 and genome.names[index] != name for index, name in spellings):
        notes.append("Chromosomes are spelled differently in the genome, and were matched up.")

    chromosomes = indices[name_codes]
    starts, ends = fields["start"].to_numpy(), fields["end"].to_numpy()
    is_minus = pc.equal(fields["strand"], "-").to_numpy()
    if (is_past_end := (chromosomes >= 0) & (ends > genome.lengths[chromosomes])).any():
        row = int(is_past_end.argmax())
        raise InputError(
            f"{table.format_location(row)} ends at {ends[row]:,}, past the "
            f"{genome.lengths[chromosomes[row]]:,} nt of {genome.names[chromosomes[row]]}. The "
            "windows and the genome seem to be of different assemblies. Give the genome that the "
            "windows are on."
        )
    identity = {"chrom": name_codes, "start": starts, "end": ends, "is_minus": is_minus}
    for name in {"label", "fold", "split"}.intersection(fields.column_names):
        identity[name] = encode_values(fields[name])[0]

    if width is None and (ends - starts <= 1).all():
        width = DEFAULT_SITE_WIDTH
        notes.append(f"Single sites were widened to {width} nt. --width sets another size.")
    if width:
        starts = (starts + ends) // 2 - width // 2
        ends = starts + width
    widths = ends - starts
    if widths.max() > limits.MAX_SEQUENCE_LENGTH or widths.sum() > limits.MAX_BASES:
        raise InputError(
            f"{table.source} is over the limit of {limits.MAX_SEQUENCE_LENGTH:,} nt an interval or "
            f"{limits.MAX_BASES:,} in all. Set --width."
        )
    masks = {
        DropReason.DUPLICATE_INTERVAL: pd.DataFrame(identity).duplicated().to_numpy(),
        DropReason.UNKNOWN_CHROMOSOME: chromosomes < 0,
        DropReason.OFF_CHROMOSOME: (starts < 0) | (ends > genome.lengths[chromosomes]),
    }
    if not (is_kept := drop_rows(masks, dropped)).any():
        raise InputError(f"{table.source}: every window runs off its chromosome. Lower --width.")
    positions = genome.offsets[chromosomes] + starts
    sequences = _read_sequences(genome, positions[is_kept], is_minus[is_kept], widths[is_kept])
    table = table.take(is_kept)
    return replace(table, columns={**table.columns, "sequence": sequences})


def _require_loci(table: TextTable, fields: pa.Table) -> None:
    if not all(has_complete_column(fields, name) for name in LOCUS_COLUMNS):
        raise InputError(
            f"{table.source} has no sequence column, nor a chrom, start and end for every row. "
            "Add one or the other."
        )
    if not has_complete_column(fields, "strand"):
        has_column = "strand" in fields.column_names
        row = pc.index(fields["strand"].is_null(), True).as_py() if has_column else 0
        raise InputError(
            f"{table.format_location(row)} has no strand (+ or -), which determines the RNA "
            "sequence. Add it, in column 6 of a BED file."
        )
    hint = "A shuffled negative is not in the genome. Give these windows as FASTA or TSV."
    table.raise_on_invalid_rows(is_shuffled_negative(fields), "id", hint)


def _read_sequences(
    genome: Genome, starts: np.ndarray, is_minus: np.ndarray, widths: np.ndarray
) -> pa.Array:
    """Read the windows in batches of equal width, which is what the genome's kernel takes."""
    order = np.argsort(widths, kind="stable")
    batches = []
    for rows in np.split(order, np.flatnonzero(np.diff(widths[order])) + 1):
        codes = genome.read_codes(starts[rows], is_minus[rows], int(widths[rows[0]]))
        batches.append(Sequences.from_matrix(codes).to_arrow())
    return pa.concat_arrays(batches).take(np.argsort(order))
