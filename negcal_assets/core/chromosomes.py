"""Chromosome names, whose spelling differs between genomes, annotations and peak files."""

import re
from collections.abc import Iterable

_Y_OR_ORGANELLE = re.compile(r"Y|M|MTDNA|MITO\w*|PT")
_SCAFFOLD = re.compile(
    r"^UN|_RANDOM$|_ALT$|_FIX$|_HAP\d|DECOY|PATCH|HSCHR|SCAFFOLD|CONTIG|^N[TW]_|[A-Z]{2}\d{6}"
    r"|^HLA-|^EBV$"
)


def normalize_chromosome(name: str) -> str:
    """Return the canonical form of `name`: `1` for `chr1` and `1`, `M` for `chrM` and `MT`."""
    unprefixed = name.upper().removeprefix("CHR")
    return "M" if unprefixed == "MT" else unprefixed


def get_natural_sort_key(name: str) -> tuple[list[str], str]:
    """Return a key that sorts chr2 before chr10, with or without the `chr` prefix."""
    tokens = re.split(r"(\d+)", normalize_chromosome(name))
    return [token.zfill(12) if token.isdigit() else token for token in tokens], name


def select_primary_chromosomes(names: Iterable[str], min_count: int) -> list[str]:
    """Return `names` in natural order, without Y, organelles, scaffolds and alternate contigs.

    Scaffolds and alternate contigs are kept if fewer than `min_count` names would remain.
    """
    nuclear = [name for name in names if not _Y_OR_ORGANELLE.fullmatch(normalize_chromosome(name))]
    assembled = [name for name in nuclear if not _SCAFFOLD.search(normalize_chromosome(name))]
    return sorted(assembled if len(assembled) >= min_count else nuclear, key=get_natural_sort_key)
