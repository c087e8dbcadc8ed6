"""A memory-mapped genome, with its chromosomes concatenated into one coordinate system."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from negcal_assets.core.chromosomes import get_natural_sort_key, normalize_chromosome
from negcal_assets.core.errors import InputError
from negcal_assets.core.files import compute_file_checksum, get_or_build_cache_entry
from negcal_assets.genome import bits
from negcal_assets.genome.intervals import merge_intervals
from negcal_assets.readers.genome import read_genome

CACHE_FORMAT_VERSION = 1
BASES_PER_BLOCK = 64


class Genome:
    """The genome in `directory`, a cache entry that `prepare_genome` returned.

    A global position is a chromosome's offset plus a 0-based coordinate on that chromosome.
    Ambiguous bases separate the chromosomes, so intervals of different chromosomes never touch.

    Attributes:
        names: The chromosome names in file order. A chromosome index refers to this list.
        offsets: The global position of each chromosome's first base.
        lengths: The length of each chromosome in nt.
        planes: The sequence, as the bit planes of `genome.bits`.
        rank: The rank of each chromosome in natural sort order. Sorting by it makes a result
            independent of the order of the genome file.
    """

    def __init__(self, directory: Path) -> None:
        chromosomes = json.loads((directory / "chromosomes.json").read_text())
        self.names: list[str] = list(chromosomes)
        self.offsets, self.lengths = np.array(list(chromosomes.values()), np.int64).T.copy()
        self.planes = np.asarray(np.memmap(directory / "planes", np.uint64, "r")).reshape(-1, 3)
        self._index_by_name = {name: index for index, name in enumerate(self.names)}
        self._index_by_normalized_name = {
            normalize_chromosome(name): index for index, name in enumerate(self.names)
        }
        sorted_names = sorted(self.names, key=get_natural_sort_key)
        self.chromosome_ranks = np.argsort([self._index_by_name[name] for name in sorted_names])

    def get_chromosome_indices(self, names: Iterable[str]) -> np.ndarray:
        """Return the chromosome index of each of `names`, by exact or normalized match, or -1."""
        exact, normalized = self._index_by_name, self._index_by_normalized_name
        indices = (
            exact.get(name, normalized.get(normalize_chromosome(name), -1)) for name in names
        )
        return np.fromiter(indices, np.int64)

    def locate_chromosomes(self, positions: np.ndarray) -> np.ndarray:
        """Return the chromosome index of each of the global `positions`."""
        return np.searchsorted(self.offsets, positions, side="right") - 1

    def pad_intervals(
        self, starts: np.ndarray, ends: np.ndarray, left_padding: int, right_padding: int
    ) -> np.ndarray:
        """Return the union of `[starts, ends)`, each padded and then clipped to its chromosome."""
        chromosomes = self.locate_chromosomes(starts)
        return merge_intervals(
            np.maximum(starts - left_padding, self.offsets[chromosomes]),
            np.minimum(ends + right_padding, (self.offsets + self.lengths)[chromosomes]),
        )

    def read_codes(self, starts: np.ndarray, is_minus: np.ndarray, width: int) -> np.ndarray:
        """Return the [window_count, width] base codes at `starts`, 5' to 3' on each one's strand.

        Each window must be within its chromosome, as bounds are not checked.
        """
        return bits.unpack_codes(self.planes, np.array(starts, np.int64), np.array(is_minus), width)

    def count_gc(self, starts: np.ndarray, width: int) -> np.ndarray:
        """Return the G+C count of the window at each of `starts`, or -1 if a base is ambiguous."""
        return bits.count_gc(self.planes, np.array(starts, np.int64), width)


def prepare_genome(path: Path) -> Path:
    """Return the cache directory of the genome file `path`, built once for each file content.

    Raises:
        InputError: `path` is not a valid FASTA or 2bit file, repeats a name, or has no bases.
    """
    return get_or_build_cache_entry(
        "genomes",
        f"{compute_file_checksum(path)}-{CACHE_FORMAT_VERSION}",
        lambda directory: _write_sequence_store(path, directory),
    )


def load_genome(path: Path) -> Genome:
    """Open the genome file `path` through `prepare_genome`, which may raise InputError."""
    return Genome(prepare_genome(path))


def _write_sequence_store(genome_path: Path, directory: Path) -> None:
    extents: dict[str, list[int]] = {}  # [offset, length] by chromosome name
    with (directory / "planes").open("wb") as planes_file:
        written_count, partial_block, current_extent = 0, b"", [0, 0]

        def append_bases(bases: bytes) -> None:
            nonlocal written_count, partial_block
            bases = partial_block + bases
            aligned_count = len(bases) // BASES_PER_BLOCK * BASES_PER_BLOCK
            blocks = np.frombuffer(bases, np.uint8, aligned_count).reshape(-1, BASES_PER_BLOCK)
            planes_file.write(bits.pack_bases(blocks).data)
            written_count, partial_block = written_count + aligned_count, bases[aligned_count:]

        for name_or_bases in read_genome(genome_path):
            if isinstance(name_or_bases, bytes):
                append_bases(name_or_bases)
                current_extent[1] += len(name_or_bases)
            elif name_or_bases in extents:
                raise InputError(
                    f"{genome_path} has two sequences named {name_or_bases}. Rename or remove one."
                )
            else:
                append_bases(b"N" * (2 * BASES_PER_BLOCK - len(partial_block)))
                current_extent = extents[name_or_bases] = [written_count, 0]
        # The kernels read one block beyond a window's last base.
        append_bases(b"N" * (3 * BASES_PER_BLOCK - len(partial_block)))
    if not any(length for _, length in extents.values()):
        raise InputError(f"{genome_path} contains no sequence. Provide a FASTA or 2bit genome.")
    (directory / "chromosomes.json").write_text(json.dumps(extents))
