"""The methods text of a study, generated from its settings."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import PurePath

from negcal_assets.config.study import Study
from negcal_assets.core.formatting import format_count, join_with_and
from negcal_assets.pipeline.stages.cells import get_dataset_source
from negcal_assets.storage.records import RecordMetadata

_BENCHMARK_ARM_DESCRIPTION = "negatives that came with the benchmark"
_FOLD_MAP_DESCRIPTIONS = {
    "auto": "balanced on peak counts",
    "paper": "by the map of doi:10.5281/zenodo.22679284",
}


def summarize_arm(study: Study, arm: str) -> str:
    """Return a noun phrase for the negatives of `arm`, without the values of its settings."""
    protocol = study.protocols.get(arm)
    return protocol.description if protocol else _BENCHMARK_ARM_DESCRIPTION


def describe_arm(study: Study, arm: str) -> str:
    """Return a noun phrase for the negatives of `arm`, with the values of its settings."""
    protocol = study.protocols.get(arm)
    return protocol.describe(study) if protocol else _BENCHMARK_ARM_DESCRIPTION


def describe_design(
    study: Study, dataset_count: int, protein_count: int, fold_metadata: Sequence[RecordMetadata]
) -> list[str]:
    """Return the methods sentences on the data, negatives, folds and models.

    `fold_metadata` has the metadata of each cell's `folds` record.
    """
    sentences = ["All data were simulated."] if study.simulated else []
    sentences.append(
        f"We analysed {format_count(dataset_count, 'dataset')} of "
        f"{format_count(protein_count, 'protein')} with negcal {metadata.version('negcal')} "
        f"(seed {study.seed})."
    )
    sentences += get_dataset_source(study).describe_windows(study)
    fold_map = _FOLD_MAP_DESCRIPTIONS.get(study.folds, f"by {PurePath(study.folds).name}")
    default_method = f"of whole chromosomes, {fold_map}"
    fold_schemes = {
        f"{len(folds['pairs_by_fold'])} folds ({folds.get('made', default_method)})"
        for folds in fold_metadata
    }
    if fold_schemes:
        sentences.append(f"Cross-validation used {' or '.join(sorted(fold_schemes))}.")
    sentences.append(
        f"A dataset with fewer than {study.min_pairs:,} pairs in an arm was left out of it."
    )
    if models := [spec.describe() for spec in study.model_specs.values()]:
        sentences.append(f"In each arm we assessed {join_with_and(models)}.")
    return sentences
