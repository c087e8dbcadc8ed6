"""The interface between the stages of a cell and the origin of its windows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import pyarrow as pa

from negcal_assets.config.source_settings import PAPER, SUPPLIED
from negcal_assets.config.study import Study
from negcal_assets.core.chromosomes import get_natural_sort_key
from negcal_assets.evaluation.rows import CellRows
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages.reference import build_regions, require_success
from negcal_assets.storage.cache import StageOutput
from negcal_assets.storage.records import Record

PAPER_FOLD_MAP = "resources/folds.tsv"


class DatasetSource(ABC):
    """Builds the `fold_map`, `windows`, `negatives` and `folds` stages. It holds no state.

    Attributes:
        is_sampled: negcal draws one negative for each positive, so rows are paired, have one
            width, and differ between cells.
        input_unit: What one input row is, for the ledger's caption.
    """

    is_sampled: ClassVar[bool]
    input_unit: ClassVar[str]

    def build_fold_map(self, context: StudyContext) -> Record:
        """Return the `chrom fold` table. Datasets are not among its inputs, so it stays frozen."""
        study = context.study
        locations = {"auto": None, SUPPLIED: None, PAPER: PAPER_FOLD_MAP}
        location = locations.get(study.folds, study.folds)

        def compute() -> StageOutput:
            fold_map = self.compute_fold_map(context, location)
            names = sorted(fold_map, key=get_natural_sort_key)
            table = pa.table({"chrom": names, "fold": [fold_map[name] for name in names]})
            return StageOutput(table, {"folds": len(set(fold_map.values())), "chromosomes": names})

        record = context.cache.get_or_compute(
            "fold_map",
            compute,
            inputs=[build_regions(context)],
            files={"folds": location} if location else {},
            settings=study.get_values("chromosomes"),
        )
        return require_success(record)

    def get_chromosome_folds(self, context: StudyContext) -> dict[str, int]:
        table = context.cache.load_table(self.build_fold_map(context))
        return dict(zip(table["chrom"].to_pylist(), table["fold"].to_pylist(), strict=True))

    @abstractmethod
    def compute_fold_map(self, context: StudyContext, location: str | None) -> dict[str, int]:
        """Return each chromosome's fold, from the file at `location` if there is one."""

    @abstractmethod
    def build_windows(self, context: StudyContext, dataset: str) -> Record:
        """Return what all arms of `dataset` are made from."""

    @abstractmethod
    def build_negatives(self, context: StudyContext, dataset: str, arm: str) -> Record:
        """Return the evaluated rows: `id chrom start end strand region label pair sequence`."""

    @abstractmethod
    def build_folds(self, context: StudyContext, dataset: str, arm: str) -> Record:
        """Return the `fold` of each row of `build_negatives`."""

    @abstractmethod
    def load_rows(self, context: StudyContext, dataset: str, arm: str) -> CellRows:
        """Return the rows of `build_negatives`, with any rows that are only trained on."""

    @abstractmethod
    def get_training_seed(self, seed: int, dataset: str, arm: str) -> int:
        """Return the seed of the cell's fits, from the study's `seed`."""

    @abstractmethod
    def describe_windows(self, study: Study) -> Iterator[str]:
        """Yield the methods sentences on the origin of the positives and negatives."""
