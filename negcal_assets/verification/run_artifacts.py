"""Read-only access to a run's records and result tables, shared by all checks."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from negcal_assets.core.errors import NegcalError
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import results
from negcal_assets.pipeline.stages.results import StudyResults
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.storage.cache import StaleError
from negcal_assets.storage.format_1_tables import migrate_table
from negcal_assets.storage.records import Record
from negcal_assets.storage.run_directory import RESULTS_DIRECTORY

ROUNDING_TOLERANCE = 0.51e-8  # result tables have eight decimals
_STRING_COLUMNS = ("dataset", "protein", "cell_line", "arm", "model", "minus_model", "estimator")


@dataclass(frozen=True, eq=False)
class RunArtifacts:
    """The input of every check.

    Attributes:
        reader: A read-only context of the run.
        workers: The pool for checks that recompute in parallel.
        cells_per_arm: The number of cells of each arm that the sampling checks rebuild.
    """

    reader: StudyContext
    workers: WorkerPool
    cells_per_arm: int

    @cached_property
    def records(self) -> dict[str, Record | None]:
        """Every record in the store by path, in use or not. An unreadable record is None."""
        store = self.reader.cache.store
        paths = [
            name.removesuffix(".json")
            for name in store.list_names()
            if name.endswith(".json") and name != "format.json"
        ]
        return {path: store.load_record(path) for path in paths}

    @cached_property
    def stale_reason(self) -> str:
        """Why the stored results do not match the current study, or "" if they do."""
        try:
            results.build_spans(self.reader)
        except NegcalError as error:
            return str(error)
        return ""

    @property
    def results(self) -> StudyResults:
        """The study's results. Raises StaleError if the stored results are stale."""
        if self.stale_reason:
            raise StaleError("check incomplete: the store has no current results for this study")
        return results.gather_results(self.reader)

    def get_record(self, path: str) -> Record:
        """Return the record at `path`. Raises NegcalError if it is missing or unreadable."""
        if (record := self.records.get(path)) is None:
            raise NegcalError(f"store/{path}.json is missing or unreadable")
        return record

    def read_result_table(self, name: str) -> pd.DataFrame:
        """Read `results/<name>.tsv`. Only empty fields are missing, as NA can be a protein name."""
        table = pd.read_csv(
            self.reader.run_directory / RESULTS_DIRECTORY / f"{name}.tsv",
            sep="\t",
            dtype=dict.fromkeys(_STRING_COLUMNS, str),
            keep_default_na=False,
            na_values=[""],
        )
        return migrate_table(name, table) if self.has_format_1_tables else table

    @property
    def has_format_1_tables(self) -> bool:
        return self.get_record("spans").version == "1"
