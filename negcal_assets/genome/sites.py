"""Equal-width windows, and their conversion between global positions and table columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.genome.reference import NO_REGION
from negcal_assets.genome.regions import REGIONS
from negcal_assets.genome.sequence_store import Genome

_REGION_NAMES = pa.array([*REGIONS, "none"])
_STRANDS = pa.array(["+", "-"])


@dataclass(frozen=True, eq=False)
class Sites:
    """Equal-width windows, as parallel arrays.

    Attributes:
        start: The global position (see `Genome`) of each window's leftmost base.
        is_minus: Whether the window is on the minus strand.
        region: The window's region class as an index into REGIONS, or NO_REGION.
    """

    start: np.ndarray
    is_minus: np.ndarray
    region: np.ndarray

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: np.ndarray | slice) -> Sites:
        return Sites(self.start[rows], self.is_minus[rows], self.region[rows])

    @classmethod
    def interleave_rows(cls, parts: Sequence[Sites]) -> Sites:
        """Return row 0 of each of the equal-length `parts`, then row 1 of each, and so on."""
        fields = zip(*((part.start, part.is_minus, part.region) for part in parts), strict=True)
        return cls(*(np.column_stack(field).ravel() for field in fields))

    @classmethod
    def from_table(cls, table: pa.Table, genome: Genome) -> Sites:
        """Convert the columns `chrom start strand region` of `table`."""
        regions = pc.index_in(table["region"], _REGION_NAMES[:-1]).fill_null(NO_REGION).to_numpy()
        starts = table["start"].to_numpy() + genome.offsets[get_row_chromosomes(table, genome)]
        return cls(starts, pc.equal(table["strand"], "-").to_numpy(), regions.astype(np.int8))

    def to_columns(self, genome: Genome, width: int) -> dict[str, pa.Array]:
        """Return the columns `chrom start end strand region`, in chromosome coordinates."""
        chromosomes = genome.locate_chromosomes(self.start)
        starts = self.start - genome.offsets[chromosomes]
        return {
            "chrom": pa.array(genome.names).take(chromosomes),
            "start": pa.array(starts),
            "end": pa.array(starts + width),
            "strand": _STRANDS.take(self.is_minus.astype(np.int8)),
            "region": get_region_names(self.region),
        }


def get_region_names(regions: np.ndarray) -> pa.Array:
    """Return the name of each index into REGIONS, and `none` for NO_REGION."""
    return _REGION_NAMES.take(regions % len(_REGION_NAMES))


def get_row_chromosomes(table: pa.Table, genome: Genome) -> np.ndarray:
    """Return the chromosome index in `genome` of each value of `table["chrom"]`, or -1."""
    names = table["chrom"].combine_chunks().dictionary_encode()
    return genome.get_chromosome_indices(names.dictionary.to_pylist())[names.indices.to_numpy()]


def format_locus_ids(columns: dict[str, pa.Array], suffix: pa.Array | str = "") -> pa.Array:
    """Format the columns `chrom start end strand` as in `chr1:100-201(+)`, and append `suffix`."""
    starts, ends = (columns[name].cast(pa.string()) for name in ("start", "end"))
    parts = (columns["chrom"], ":", starts, "-", ends, "(", columns["strand"], ")", suffix)
    return pc.binary_join_element_wise(*parts, "")
