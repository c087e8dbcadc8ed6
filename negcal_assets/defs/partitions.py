"""Partitions: a dynamic one per dataset, and one per cell, which is a dataset under an arm."""

from collections.abc import Collection, Iterator, Sequence
from itertools import batched, groupby

import dagster as dg

DATASET_DIMENSION, ARM_DIMENSION = "dataset", "arm"
DATASET_PARTITIONS = dg.DynamicPartitionsDefinition(name=DATASET_DIMENSION)

type PartitionRange = tuple[str, str]
"""The first and last partition key. For cells, they are opposite corners of a rectangle."""


def define_cell_partitions(arms: Sequence[str]) -> dg.MultiPartitionsDefinition:
    arm_partitions = dg.StaticPartitionsDefinition(list(arms))
    return dg.MultiPartitionsDefinition(
        {ARM_DIMENSION: arm_partitions, DATASET_DIMENSION: DATASET_PARTITIONS}
    )


def make_cell_key(dataset: str, arm: str) -> dg.MultiPartitionKey:
    return dg.MultiPartitionKey({ARM_DIMENSION: arm, DATASET_DIMENSION: dataset})


def parse_cell_key(partition_key: str) -> tuple[str, str]:
    """Return `(dataset, arm)`. A dataset key added in the UI may contain "|", but no arm does."""
    arm, _, dataset = partition_key.partition("|")
    return dataset, arm


def sync_dataset_partitions(instance: dg.DagsterInstance, datasets: Collection[str]) -> None:
    """Make the dataset partitions equal `datasets`. A removed one keeps its history and results."""
    existing = instance.get_dynamic_partitions(DATASET_DIMENSION)
    added = [dataset for dataset in datasets if dataset not in existing]
    instance.add_dynamic_partitions(DATASET_DIMENSION, added)
    for dataset in existing:
        if dataset not in datasets:
            instance.delete_dynamic_partition(DATASET_DIMENSION, dataset)


def find_covering_ranges(
    cells: Sequence[tuple[str, str]], arms: Sequence[str]
) -> Iterator[PartitionRange]:
    """Yield rectangles that cover `cells`, which are `(dataset, arm)` in partition order.

    Adjacent `arms` with the same first and last dataset share a rectangle.
    """

    def get_dataset_bounds(arm: str) -> list[str]:
        datasets = [dataset for dataset, cell_arm in cells if cell_arm == arm]
        return datasets[:1] + datasets[-1:]

    for bounds, arm_group in groupby(arms, get_dataset_bounds):
        if bounds:
            range_arms = list(arm_group)
            yield make_cell_key(bounds[0], range_arms[0]), make_cell_key(bounds[1], range_arms[-1])


def split_into_batches(partition_keys: Sequence[str], batch_size: int) -> Iterator[PartitionRange]:
    """Yield ranges of at most `batch_size` keys that cover `partition_keys` exactly once.

    A batch of cells stays within one arm, so that its rectangle contains no other cell.
    """

    def get_arm(key: str) -> str:
        return parse_cell_key(key)[1] if isinstance(key, dg.MultiPartitionKey) else ""

    for _, arm_keys in groupby(sorted(partition_keys, key=get_arm), get_arm):
        for batch in batched(arm_keys, batch_size, strict=False):
            yield batch[0], batch[-1]
