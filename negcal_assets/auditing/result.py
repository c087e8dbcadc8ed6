"""The tables that an audit produces."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from negcal_assets.auditing.settings import AuditSettings
from negcal_assets.evaluation.cell import Predictors
from negcal_assets.evaluation.comparison import COMPARISON_COLUMNS
from negcal_assets.readers.manifest import NAME_COLUMNS
from negcal_assets.stats.nested import RESULT_COLUMNS
from negcal_assets.stats.panel import Panel


@dataclass(frozen=True, repr=False)
class CellAudit:
    """The result for one dataset and arm. Arrays cover the evaluated rows, in input order.

    Attributes:
        names: Its dataset, protein, cell line and arm.
        source: The files that it was read from.
        rows, comparisons, diagnostics: Its rows of the audit's tables, without `names`.
        floor_rows: The 2-mer's two-stage row, if a verdict requires it and `rows` lacks it.
        left_out: The count of unused input rows, by a description of the reason.
        predictors: By model.
    """

    names: dict[str, str]
    source: str
    rows: list[dict[str, Any]]
    floor_rows: list[dict[str, Any]]
    comparisons: list[dict[str, Any]]
    diagnostics: dict[str, Any]
    left_out: dict[str, int]
    notes: list[str]
    labels: np.ndarray
    folds: np.ndarray
    predictors: dict[str, Predictors]


@dataclass(frozen=True)
class SkippedDataset:
    """A cell with no result. `failed` is false if it is only too small."""

    dataset: str
    arm: str
    reason: str
    failed: bool


@dataclass(frozen=True, repr=False)
class AuditTables:
    """The cells of an audit, and the tables that are derived from them."""

    cells: list[CellAudit]
    skipped: list[SkippedDataset]
    settings: AuditSettings

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each dataset, arm, model and estimator, as in nested_auroc.tsv."""
        rows = [cell.names | row for cell in self.cells for row in cell.rows]
        return pd.DataFrame(rows, columns=RESULT_COLUMNS)

    @cached_property
    def table_with_floor(self) -> pd.DataFrame:
        """`table`, plus the 2-mer's two-stage rows if that model was fitted only for its floor."""
        rows = [cell.names | row for cell in self.cells for row in (*cell.rows, *cell.floor_rows)]
        return pd.DataFrame(rows, columns=RESULT_COLUMNS)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """A row for each dataset and arm."""
        return pd.DataFrame([cell.names | cell.diagnostics for cell in self.cells])

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Paired differences between two models: of contributions, and of their own AUROCs."""
        rows = [cell.names | row for cell in self.cells for row in cell.comparisons]
        return pd.DataFrame(rows, columns=[*NAME_COLUMNS, *COMPARISON_COLUMNS])

    @cached_property
    def panel(self) -> Panel:
        """The datasets that have every arm, or all datasets if none has."""
        table = self.table_with_floor
        panel = Panel(table)
        return panel if panel.datasets else Panel(table, datasets=set(table.dataset))

    @cached_property
    def means(self) -> pd.DataFrame:
        """Panel means, as in arm_means.tsv."""
        return self._select_requested_models(self.panel.compute_arm_means())

    @cached_property
    def spans(self) -> pd.DataFrame:
        """The largest arm mean over the smallest, as in spans.tsv."""
        return self._select_requested_models(self.panel.compute_spans())

    @cached_property
    def model_contrasts(self) -> pd.DataFrame:
        """Paired differences between two models, over the panel."""
        return self._select_requested_models(self.panel.compute_model_contrasts())

    @property
    def is_panel(self) -> bool:
        return len(self.cells) + len(self.skipped) > 1

    @property
    def failed(self) -> bool:
        return any(skipped.failed for skipped in self.skipped)

    @cached_property
    def notes(self) -> list[str]:
        """How the input was read, and which cells have no result."""
        cells_by_note = defaultdict(list)
        for cell in self.cells:
            for note in dict.fromkeys(cell.notes):
                cells_by_note[note].append(f"{cell.names['dataset']} {cell.names['arm']}")
        notes = [
            note if len(cell_names) == len(self.cells) else f"{', '.join(cell_names)}: {note}"
            for note, cell_names in cells_by_note.items()
        ]
        for skipped in self.skipped:
            status = "failed" if skipped.failed else "is left out"
            notes.append(f"{skipped.dataset} {skipped.arm} {status}: {skipped.reason}")
        return notes

    def _select_requested_models(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Drop the rows of a model that was fitted only for its floor."""
        is_requested = rows.filter(["model", "minus_model"]).isin(set(self.table.model)).all(axis=1)
        return rows[is_requested].reset_index(drop=True)
