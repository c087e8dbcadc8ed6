"""A user's table that assigns each chromosome to a fold."""

from pathlib import Path

from negcal_assets.core.chromosomes import get_natural_sort_key, normalize_chromosome
from negcal_assets.core.errors import InputError
from negcal_assets.readers.table import read_table, require_nonempty_cells

MIN_FOLD_COUNT, MAX_FOLD_COUNT = 3, 10


def read_fold_map(path: Path) -> dict[str, int]:
    """Return each chromosome's fold index. Indices start at 0, in natural order of the labels.

    Raises:
        InputError: The table at `path` is invalid, assigns a chromosome to two folds, or has
            fewer than MIN_FOLD_COUNT or more than MAX_FOLD_COUNT folds.
    """
    table = read_table(path, ["chrom", "fold"], {"chromosome": "chrom", "chr": "chrom"})
    require_nonempty_cells(path, table, ["chrom", "fold"])
    table["fold"] = table.fold.str.replace(r"(?<=\d)[.,]0+$", "", regex=True)
    is_integer = table.fold.str.fullmatch("[0-9]+")
    if is_integer.any() and not is_integer.all():
        line_number = is_integer.idxmin()
        raise InputError(
            f"{path}, line {line_number}: fold is {table.fold[line_number]!r}. "
            "Expected an integer, as in the other rows."
        )
    first_folds = table.groupby(table.chrom.map(normalize_chromosome)).fold.transform("first")
    if (is_conflicting := table.fold != first_folds).any():
        line_number = is_conflicting.idxmax()
        raise InputError(
            f"{path}, line {line_number}: {table.chrom[line_number]} is in folds "
            f"{first_folds[line_number]} and {table.fold[line_number]}. "
            "Assign each chromosome to one fold."
        )
    labels = sorted(set(table.fold), key=get_natural_sort_key)
    if not MIN_FOLD_COUNT <= len(labels) <= MAX_FOLD_COUNT:
        raise InputError(
            f"{path} has {len(labels)} folds. Use {MIN_FOLD_COUNT} to {MAX_FOLD_COUNT}."
        )
    return dict(zip(table.chrom, map(labels.index, table.fold), strict=True))
