"""The stages that list a study's datasets and its fold map."""

import pyarrow as pa

from negcal_assets.pipeline.context import StudyContext, memoize_per_context
from negcal_assets.pipeline.stages.cells import get_dataset_source
from negcal_assets.storage.cache import StageOutput
from negcal_assets.storage.records import Record


@memoize_per_context
def build_datasets(context: StudyContext) -> Record:
    """Return the table of datasets, which a reader uses when the study's list is unreachable."""
    rows = [dataset.to_dict() for dataset in context.datasets.values()]
    protein_count = len({row["protein"] for row in rows})
    output = StageOutput(
        pa.Table.from_pylist(rows), {"datasets": len(rows), "proteins": protein_count}
    )
    return context.cache.get_or_compute("datasets", lambda: output, settings={"datasets": rows})


@memoize_per_context
def build_fold_map(context: StudyContext) -> Record:
    """Return the `chrom fold` table."""
    return get_dataset_source(context.study).build_fold_map(context)


def get_chromosome_folds(context: StudyContext) -> dict[str, int]:
    return get_dataset_source(context.study).get_chromosome_folds(context)
