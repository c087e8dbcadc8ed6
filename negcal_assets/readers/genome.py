"""FASTA and 2bit genomes, as a stream of chromosome names and sequence chunks."""

from collections.abc import Iterator
from pathlib import Path

from negcal_assets.core.errors import InputError
from negcal_assets.readers.fasta import stream_fasta

FASTA_CHUNK_BYTES = 2**20  # bytes per FASTA chunk: small enough to stay in the CPU cache
_TWO_BIT_CHUNK_LENGTH = 2**24


def read_genome(path: Path) -> Iterator[str | bytes]:
    """Yield each chromosome's name as `str`, then its sequence as chunks of ASCII `bytes`.

    Raises:
        InputError: `path` is not valid FASTA, or, if its suffix is .2bit, not valid 2bit.
    """
    return (
        _stream_2bit(path)
        if path.suffix.lower() == ".2bit"
        else stream_fasta(path, FASTA_CHUNK_BYTES)
    )


def _stream_2bit(path: Path) -> Iterator[str | bytes]:
    import py2bit

    try:
        with py2bit.open(str(path)) as genome:
            for name, length in genome.chroms().items():
                yield name
                for start in range(0, length, _TWO_BIT_CHUNK_LENGTH):
                    end = min(start + _TWO_BIT_CHUNK_LENGTH, length)
                    yield genome.sequence(name, start, end).encode()
    except RuntimeError:
        raise InputError(
            f"{path} is truncated, or is not a 2bit file. Download or copy it again."
        ) from None
