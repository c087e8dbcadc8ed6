"""The map from chromosome to fold, for a study of peaks."""

import numpy as np

from negcal_assets.core.chromosomes import get_natural_sort_key, select_primary_chromosomes
from negcal_assets.core.errors import InputError
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages.reference import get_reference
from negcal_assets.readers.fold_map import read_fold_map
from negcal_assets.readers.peaks import read_bed
from negcal_assets.splits.balancing import DEFAULT_FOLD_COUNT, balance_folds


def load_fold_map(context: StudyContext, location: str) -> dict[str, int]:
    """Return the map at `location` under the genome's names, for the study's `chromosomes`.

    Raises:
        InputError: A selected chromosome has no fold, or a fold has no chromosome in the genome.
    """
    file_map, genome = (
        read_fold_map(context.get_local_path(location)),
        get_reference(context).genome,
    )
    indexed_folds = zip(genome.get_chromosome_indices(file_map), file_map.values(), strict=True)
    fold_map = {genome.names[index]: fold for index, fold in indexed_folds if index >= 0}
    if (selected := _get_selected_chromosomes(context)) is not None:
        if unmapped := [name for name in selected if name not in fold_map]:
            raise InputError(f"{location} gives {unmapped[0]} no fold. Add it, or use folds: auto.")
        fold_map = {name: fold_map[name] for name in selected}
    if empty_folds := set(file_map.values()) - set(fold_map.values()):
        raise InputError(
            f"{location}: no chromosome of fold {min(empty_folds)} is in {context.study.genome}. "
            "Use a map for this genome, or folds: auto."
        )
    return fold_map


def balance_fold_map(context: StudyContext) -> dict[str, int]:
    """Return the run's earlier balanced map, or else balance one on the datasets' peak counts.

    Raises:
        InputError: No peak file is readable, or the peaks are on fewer chromosomes than folds.
    """
    reference, store = get_reference(context), context.cache.store
    names = _get_selected_chromosomes(context) or select_primary_chromosomes(
        reference.annotated_chromosomes, DEFAULT_FOLD_COUNT
    )
    # A new annotation or genome file with the same chromosomes must not move any of them.
    stored = store.load_record("fold_map")
    is_reusable = stored and not stored.files and stored.metadata.get("chromosomes") == names
    if stored and is_reusable and store.is_intact(stored):
        return dict(zip(names, context.cache.load_table(stored)["fold"].to_pylist(), strict=True))

    counts = _count_peaks(context, names)
    if (nonempty_count := counts.any(axis=0).sum()) < DEFAULT_FOLD_COUNT:
        example_files = ", ".join(dataset.peaks for dataset in list(context.datasets.values())[:3])
        raise InputError(
            f"{example_files}: the peaks lie on {nonempty_count} of the annotated chromosomes "
            f"({', '.join(names[:3])}, ...), and folds: auto needs {DEFAULT_FOLD_COUNT}. Check "
            "that the names match, or give a fold map."
        )
    return dict(zip(names, balance_folds(counts).tolist(), strict=True))


def _count_peaks(context: StudyContext, names: list[str]) -> np.ndarray:
    """Return the [datasets, names] peak counts of the readable datasets that have any."""
    genome, counts, errors = get_reference(context).genome, [], []
    indices = genome.get_chromosome_indices(names)
    for dataset in context.datasets.values():
        try:
            peaks = read_bed(context.get_local_path(dataset.peaks), require_strand=False)
        except InputError as error:  # that dataset fails alone, in its `windows` stage
            errors.append(str(error))
            continue
        column = peaks.drop_duplicates().chrom.cat
        chromosomes = genome.get_chromosome_indices(column.categories)[column.codes]
        # Bin 0 takes the peaks on chromosomes that the genome lacks.
        counts.append(np.bincount(chromosomes + 1, minlength=len(genome.names) + 1)[indices + 1])
    if not counts:
        raise InputError("\n".join(errors))
    return np.array([row for row in counts if row.any()]).reshape(-1, len(names))


def _get_selected_chromosomes(context: StudyContext) -> list[str] | None:
    """Return the study's `chromosomes` under the genome's names, or None if it sets none."""
    study = context.study
    if study.chromosomes is None:
        return None
    genome = get_reference(context).genome
    indices = genome.get_chromosome_indices(study.chromosomes)
    if (indices < 0).any():
        missing = study.chromosomes[int(indices.argmin())]
        raise InputError(f"chromosomes has {missing}, and {study.genome} does not. Remove it.")
    return sorted({genome.names[index] for index in indices}, key=get_natural_sort_key)
