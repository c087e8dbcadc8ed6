"""Labelled windows, with the derived arrays that fold assignment and evaluation share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from negcal_assets.core.chromosomes import normalize_chromosome
from negcal_assets.core.sequences import Sequences
from negcal_assets.readers.text_table import encode_values
from negcal_assets.readers.window_fields import encode_in_natural_order, has_complete_column
from negcal_assets.stats.clusters import assign_clusters
from negcal_assets.stats.homology import RepeatedKmers, find_repeated_kmers


@dataclass(frozen=True, eq=False)
class LabelledWindows:
    """A table of window fields that has `label` and `sequence`, and its encoded sequences."""

    table: pa.Table
    sequences: Sequences

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        return cls(table, Sequences.from_strings(table["sequence"]))

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.table["label"].to_numpy().astype(int)

    @cached_property
    def repeated_kmers(self) -> RepeatedKmers:
        return find_repeated_kmers(self.sequences)

    @cached_property
    def groups(self) -> np.ndarray | None:
        """Each row's code in the `group` column (-1 for none), or None without that column."""
        return encode_values(self.table["group"])[0] if "group" in self.table.column_names else None

    @cached_property
    def clusters(self) -> np.ndarray:
        """Each row's cluster of dependent rows: its group, genomic tile, or 32-mer neighbours."""
        chromosomes = starts = None
        if all(has_complete_column(self.table, name) for name in ("chrom", "start")):
            chromosomes = encode_in_natural_order(self.table["chrom"], normalize_chromosome)[0]
            starts = self.table["start"].to_numpy()
        return assign_clusters(
            groups=self.groups,
            chromosomes=chromosomes,
            starts=starts,
            get_repeated_kmers=lambda: self.repeated_kmers,
        )

    def filter(self, mask: np.ndarray) -> LabelledWindows:
        """Return the rows where `mask` is true. If that is all of them, return this object."""
        if mask.all():
            return self
        return LabelledWindows(self.table.filter(mask), self.sequences.take(mask))
