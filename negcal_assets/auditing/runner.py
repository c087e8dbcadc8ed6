"""The audit of every cell of one or more datasets."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from negcal_assets.auditing.diagnostics import compute_diagnostics
from negcal_assets.auditing.preparation import PreparedCell, prepare_cell
from negcal_assets.auditing.result import CellAudit, SkippedDataset
from negcal_assets.auditing.settings import AuditSettings
from negcal_assets.core.errors import InputError, NegcalError
from negcal_assets.evaluation.cell import EvaluationCell, ModelScores
from negcal_assets.evaluation.comparison import compare_models
from negcal_assets.evaluation.score_sources import ScoreSource
from negcal_assets.models.registry import ModelSpec, parse_model_spec
from negcal_assets.readers.manifest import ManifestEntry
from negcal_assets.readers.scores import CELL_COLUMNS
from negcal_assets.sources.cell_windows import CellFiles, read_cell_files, resolve_names
from negcal_assets.splits.assignment import (
    ChromosomeMap,
    InsufficientDataError,
    assign_folds,
    balance_chromosomes,
    has_supplied_folds,
)
from negcal_assets.stats.verdict import BASELINE_MODEL, NULL_MODEL, add_verdicts


class AuditRunner:
    """Audits cells into `cells`. One that fails goes to `skipped`, and does not stop the others.

    `report_progress` receives a label and the fraction of that work that is complete.
    """

    def __init__(
        self, settings: AuditSettings, report_progress: Callable[[str, float], None]
    ) -> None:
        self.cells: list[CellAudit] = []
        self.skipped: list[SkippedDataset] = []
        self._settings, self._report_progress = settings, report_progress
        self._floor_spec = replace(parse_model_spec(NULL_MODEL), cross_fit=False)
        self._models = {spec.name: spec.build() for spec in (self._floor_spec, *settings.models)}
        self._score_sources = [ScoreSource(*item) for item in settings.score_files.items()]
        self._errors: list[NegcalError] = []

    def audit_entries(self, entries: Sequence[ManifestEntry]) -> None:
        """Audit every cell of `entries`.

        Raises:
            NegcalError: No cell could be audited, or a score source matched no cell.
        """
        names = [resolve_names(entry, {}) for entry in entries]
        varying_keys = {key for key in CELL_COLUMNS if len({row[key] for row in names}) > 1}
        entries_by_dataset = defaultdict(list)
        for entry, entry_names in zip(entries, names, strict=True):
            entries_by_dataset[entry_names["dataset"]].append(entry)
        for entry_index, dataset_entries in enumerate(entries_by_dataset.values()):
            datasets = self._read_datasets(dataset_entries)
            for done_count, arms in enumerate(datasets.values(), 1):
                keys = sorted(varying_keys.union(arms[0].varying_keys), reverse=True)
                self._audit_dataset(arms, keys)
                if keys:
                    done = entry_index + done_count / len(datasets)
                    self._report_progress("datasets", done / len(entries_by_dataset))
        self._require_results()

    def _read_datasets(self, entries: Sequence[ManifestEntry]) -> dict[str, list[CellFiles]]:
        """Return the arms by dataset. A single table may hold several datasets."""
        datasets = defaultdict(list)
        for entry in entries:
            with self._skip_on_error(resolve_names(entry, {})):
                for files in list(read_cell_files(entry)):
                    datasets[files.names["dataset"]].append(files)
        return datasets

    def _audit_dataset(self, arms: Sequence[CellFiles], varying_keys: list[str]) -> None:
        cells = []
        for files in arms:
            with self._skip_on_error(files.names):
                cells.append(prepare_cell(files, self._settings, self._score_sources, varying_keys))
        chromosome_map = balance_chromosomes(
            cell.rows.evaluation
            for cell in cells
            if not has_supplied_folds(cell.rows.evaluation, is_test_set=cell.is_test_set)
        )
        for cell in cells:
            with self._skip_on_error(cell.names):
                self.cells.append(self._audit_cell(cell, chromosome_map))

    def _audit_cell(self, prepared: PreparedCell, chromosome_map: ChromosomeMap) -> CellAudit:
        windows, seed, notes = prepared.windows, self._settings.seed, prepared.windows.notes
        assignment = assign_folds(
            prepared.rows.evaluation,
            windows.source_name,
            chromosome_map,
            seed,
            is_test_set=prepared.is_test_set,
        )
        cell, scores = EvaluationCell(prepared.rows, assignment.folds, seed), {}
        for joined in prepared.scores:
            scores[joined.name], score_notes = joined.to_model_scores(
                prepared.is_evaluated, assignment.names, is_held_out=prepared.is_test_set
            )
            notes += score_notes
        diagnostics = compute_diagnostics(prepared, assignment)
        scores |= self._fit_models(cell)
        fits = {name: cell.fit_nested(values) for name, values in scores.items()}
        floor_fits = {}
        if NULL_MODEL not in fits and any("two_stage" in fit.predictors for fit in fits.values()):
            floor_fits[NULL_MODEL] = cell.fit_nested(self._fit_model(cell, self._floor_spec))
        rows = add_verdicts(
            [
                {"model": name, **row}
                for name, fit in (fits | floor_fits).items()
                for row in cell.summarize_contributions(fit)
            ]
        )
        return CellAudit(
            names=prepared.names,
            source=windows.source_name,
            rows=[row for row in rows if row["model"] in fits],
            floor_rows=[row for row in rows if row["model"] in floor_fits],
            comparisons=list(compare_models(cell, fits)),
            diagnostics=diagnostics,
            left_out={reason.description: count for reason, count in (+windows.dropped).items()},
            notes=notes,
            labels=cell.labels,
            folds=cell.folds,
            predictors={name: dict(fit.predictors) for name, fit in fits.items()},
        )

    def _fit_models(self, cell: EvaluationCell) -> dict[str, ModelScores]:
        scores = {BASELINE_MODEL: cell.fit_baseline_model()} if cell.rows.has_training_rows else {}
        return scores | {spec.name: self._fit_model(cell, spec) for spec in self._settings.models}

    def _fit_model(self, cell: EvaluationCell, spec: ModelSpec) -> ModelScores:
        plan = cell.plan_training(spec)
        task = replace(plan.task, report_progress=partial(self._report_progress, spec.name))
        if not spec.k:  # a k-mer model is too fast to need a progress bar
            task.report_progress(0)
        return plan.assemble_scores(self._models[spec.name].fit(task, plan.holdouts))

    @contextmanager
    def _skip_on_error(self, names: dict[str, str]) -> Iterator[None]:
        try:
            yield
        except NegcalError as error:
            failed = not isinstance(error, InsufficientDataError)
            self._errors.append(error)
            self.skipped.append(SkippedDataset(names["dataset"], names["arm"], str(error), failed))

    def _require_results(self) -> None:
        if not self.cells:
            # A real failure is more informative than a dataset that is only too small.
            error = min(self._errors, key=lambda error: isinstance(error, InsufficientDataError))
            if len(self._errors) == 1:
                raise error
            raise type(error)(f"none of the {len(self._errors)} datasets could be audited. {error}")
        for source in self._score_sources:
            if not self._errors and not any(source.name in cell.predictors for cell in self.cells):
                raise InputError(
                    f"{source} has no scores of {source.name} for any audited dataset and arm. "
                    "Check the path, and the names in its dataset and arm columns."
                )
