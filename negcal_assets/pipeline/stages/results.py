"""The study's result tables, gathered from its cells and published together."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from negcal_assets.core.files import compute_digest
from negcal_assets.core.formatting import format_name_list
from negcal_assets.core.tsv import format_tsv
from negcal_assets.evaluation.comparison import COMPARISON_COLUMNS
from negcal_assets.pipeline.context import StudyContext, get_if_cached, memoize_per_context
from negcal_assets.pipeline.stages import cells, inputs, reference, scoring
from negcal_assets.pipeline.stages.comparisons import build_comparisons, list_cell_models
from negcal_assets.pipeline.stages.dataset_sources.peaks import build_site_pools
from negcal_assets.readers.manifest import NAME_COLUMNS
from negcal_assets.splits.assignment import is_collapsed
from negcal_assets.stats.nested import RESULT_COLUMNS
from negcal_assets.stats.panel import Panel, get_default_span_arms
from negcal_assets.stats.verdict import BASELINE_MODEL, add_verdicts
from negcal_assets.storage.cache import StageOutput
from negcal_assets.storage.records import FAILED, FORMAT_VERSION, SKIPPED, Record
from negcal_assets.storage.run_directory import are_results_published, mark_current, replace_results

SPANS_VERSION = "2"
NOT_BUILT = "not built"
MAX_OVERLAP_FRACTION = 0.5  # above it, a dataset's overlapping windows get a note
MAX_SCORE_NOTES = 6
MAX_CAUSE_NOTES = 3
PROVENANCE_KEYS = ("status", "key", "digest", "version", "inputs", "files", "settings", "packages")


@dataclass(frozen=True, eq=False)
class StudyResults:
    """The records of a study, and the tables that are derived from them.

    Attributes:
        nested: The `nested_auroc` record of each (dataset, arm, model).
        comparison_records: By (dataset, arm), where the cell has two models with a result.
        records: Every stored record that the tables depend on.
    """

    context: StudyContext
    nested: dict[tuple[str, str, str], Record]
    comparison_records: dict[tuple[str, str], Record]
    records: list[Record]

    @cached_property
    def cells(self) -> list[tuple[str, str]]:
        return list(product(sorted(self.context.datasets), self.context.study.arms))

    @cached_property
    def nested_auroc(self) -> pd.DataFrame:
        records_by_cell: dict[tuple[str, str], dict[str, Record]] = defaultdict(dict)
        for (dataset, arm, model), record in self.nested.items():
            records_by_cell[dataset, arm][model] = record
        rows = [
            {**self.context.datasets[dataset].to_dict(), "arm": arm, **row}
            for (dataset, arm), records in records_by_cell.items()
            for row in add_verdicts(scoring.list_contributions(records))
        ]
        return pd.DataFrame(rows, columns=list(RESULT_COLUMNS))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The paired differences of each two models on each cell."""
        rows = [
            {**self.context.datasets[dataset].to_dict(), "arm": arm, **row}
            for (dataset, arm), record in self.comparison_records.items()
            for row in record.metadata["comparisons"]
        ]
        return pd.DataFrame(rows, columns=[*NAME_COLUMNS, *COMPARISON_COLUMNS])

    @cached_property
    def panel(self) -> Panel:
        """The datasets that are large enough in every span arm."""
        study = self.context.study
        scorable = {
            cell for cell in self.cells if scoring.get_scorable_folds(self.context, *cell).ok
        }
        scorable_arms = {arm for _, arm in scorable}
        span_arms = study.span_arms or get_default_span_arms(
            [arm for arm in study.arms if arm in scorable_arms] or study.arms
        )
        members = [
            dataset
            for dataset in self.context.datasets
            if all((dataset, arm) in scorable for arm in span_arms)
        ]
        return Panel(self.nested_auroc, span_arms, study.bootstrap_draws, members)

    @cached_property
    def missing_results(self) -> pd.DataFrame:
        """A row for each cell without a result, or for each model that alone has none."""
        study, rows = self.context.study, []
        for dataset, arm in self.cells:
            records = {"": scoring.get_scorable_folds(self.context, dataset, arm)}
            if records[""].ok:
                records = {model: self.nested[dataset, arm, model] for model in study.model_specs}
            rows += [
                (dataset, arm, model, record.status, record.reason, record.reason_code)
                for model, record in records.items()
                if not record.ok
            ]
        columns = ["dataset", "arm", "model", "status", "reason", "reason_code"]
        table = pd.DataFrame(rows, columns=columns)
        # Supplied scores may cover only some cells, but scores that match none are a mistake.
        matched = {model for (*_, model), record in self.nested.items() if record.status != SKIPPED}
        is_unmatched = table.model.isin(set(study.scores) - matched) & (table.status == SKIPPED)
        table.loc[is_unmatched, "status"] = FAILED
        return table

    @cached_property
    def left_out(self) -> pd.DataFrame:
        return self.missing_results.drop(columns="reason_code")

    @property
    def failures(self) -> pd.DataFrame:
        return self.left_out[self.left_out.status.isin([FAILED, NOT_BUILT])]

    @cached_property
    def notes(self) -> list[str]:
        """Notes for the user on how the inputs were read."""
        context = self.context
        windows = {name: cells.build_windows(context, name).metadata for name in context.datasets}
        notes = list(reference.build_regions(context).metadata["notes"])
        if any(metadata.get("renamed") for metadata in windows.values()):
            notes.append("The peaks' chromosome names were matched to the genome's.")
        if overlapping := [
            name
            for name, metadata in windows.items()
            if metadata.get("overlapping_share", 0) > MAX_OVERLAP_FRACTION
        ]:
            notes.append(
                f"Most windows overlap another in {format_name_list(overlapping)}, so rows repeat "
                "sequence, which widens the intervals. min_spacing thins such sites."
            )
        notes += self._describe_unassessable_cells()
        if pooled := [name for name, metadata in windows.items() if metadata.get("split_pooled")]:
            notes.append(
                f"The training and test rows of {format_name_list(pooled)} were pooled and "
                "cross-fitted. Run the study again for figures on the test rows alone."
            )
        if split := dict.fromkeys(
            cell[0] for cell in self.cells if cells.has_split(context, *cell)
        ):
            notes.append(
                f"The train/test split of {format_name_list(split)} was kept: every figure is of "
                "the test rows, in which the nested fits were cross-validated."
            )
        if methods := {r.metadata["made"] for r in self.records if "made" in r.metadata}:
            notes.append(f"The folds are {' or '.join(sorted(methods))}.")
        score_records = (record for record in self.records if record.path.startswith("scores/"))
        score_notes = [
            note for record in score_records for note in record.metadata.get("notes", ())
        ]
        return [*notes, *score_notes[:MAX_SCORE_NOTES], *filter(None, [self._failed_donor_note])]

    @cached_property
    def spans(self) -> pd.DataFrame:
        spans = self.panel.compute_spans()
        caveats = [
            "simulated data" if self.context.study.simulated else "",
            self._failed_donor_note,
        ]
        spans["note"] = ["; ".join(filter(None, [note, *caveats])) for note in spans.note]
        return spans

    @cached_property
    def ratios(self) -> pd.DataFrame:
        return self.panel.compute_ratios(self.context.study.ratio or ())

    def build_tables(self) -> dict[str, pd.DataFrame]:
        """Return every table of results/, by file stem."""
        return {
            "nested_auroc": self.nested_auroc,
            "comparisons": self.comparisons,
            "arm_means": self.panel.compute_arm_means(),
            "spans": self.spans,
            **({"ratios": self.ratios} if self.context.study.ratio else {}),
            "arm_contrasts": self.panel.compute_arm_contrasts(),
            "model_contrasts": self.panel.compute_model_contrasts(),
            "ledger": self.build_ledger(),
            "left_out": self.left_out,
            "folds": self.context.cache.load_table(inputs.build_fold_map(self.context)).to_pandas(),
            "match_quality": self.build_match_quality(),
            "checks": self.build_checks(),
        }

    def build_provenance(self) -> dict[str, Any]:
        """Return the content of provenance.json. It omits build times, so it is reproducible."""
        documents = {record.path: record.to_dict() for record in self.records}
        return {
            "format_version": FORMAT_VERSION,
            "study": self.context.study.model_dump(),
            "datasets": [dataset.to_dict() for dataset in self.context.datasets.values()],
            "panel": self.panel.datasets,
            "notes": self.notes,
            "records": {
                path: {key: document[key] for key in PROVENANCE_KEYS}
                for path, document in documents.items()
            },
        }

    def build_ledger(self) -> pd.DataFrame:
        """Return the count of input rows for each cell and outcome."""
        rows = []
        for dataset, arm in self.cells:
            cell = cells.build_negatives(self.context, dataset, arm)
            ledger = cell.metadata.get("ledger", {})
            if cell.failed:
                windows = cells.build_windows(self.context, dataset).metadata
                ledger = {"failed": windows["peaks"]} if "peaks" in windows else {}
            rows += [(dataset, arm, outcome, count) for outcome, count in sorted(ledger.items())]
        return pd.DataFrame(rows, columns=["dataset", "arm", "outcome", "peaks"])

    def build_match_quality(self) -> pd.DataFrame:
        """Return the composition gaps between the classes of each cell."""
        rows = [
            {
                "dataset": dataset,
                "arm": arm,
                "pairs": cell.metadata["pairs"],
                **cell.metadata["quality"],
                "lost_donors": ",".join(self._failed_donors.get((dataset, arm), [])),
            }
            for dataset, arm in self.cells
            if (cell := cells.build_negatives(self.context, dataset, arm)).ok
        ]
        return pd.DataFrame(rows, columns=None if rows else ["dataset", "arm", "pairs"])

    def build_checks(self) -> pd.DataFrame:
        """Return the result of each gate on each record."""
        rows = []
        for record in self.records:
            stage, *keys = record.path.split("/")
            model = keys.pop(0) if stage == "scores" else ""
            dataset, arm, *_ = *keys, "", ""
            rows += [
                (dataset, arm, model, stage, gate, not error, error)
                for gate, error in record.gates.items()
            ]
        columns = ["dataset", "arm", "model", "stage", "check", "passed", "problem"]
        return pd.DataFrame(rows, columns=columns)

    def _describe_unassessable_cells(self) -> Iterator[str]:
        """Yield a note on the fold map if it fails its check, and one on each other cause."""
        if self.collapsed_datasets:
            yield (
                "The fold map fails its check: one fold holds over half of the rows of "
                f"{format_name_list(self.collapsed_datasets)}. Such a cell is not assessable, but "
                "counts in the panel's means. Set folds to a map that spreads these datasets."
            )
        cells_by_cause = defaultdict(set)
        for (dataset, arm, _), record in self.nested.items():
            if record.ok and dataset not in self.collapsed_datasets:
                cells_by_cause[record.metadata["contributions"][0]["note"]].add(f"{dataset} {arm}")
        cells_by_cause.pop("", None)
        for cause, names in islice(cells_by_cause.items(), MAX_CAUSE_NOTES):
            yield f"Not assessable in {format_name_list(sorted(names))}: {cause}."
        if len(cells_by_cause) > MAX_CAUSE_NOTES:
            yield "More cells are not assessable. nested_auroc.tsv gives each cause."

    @cached_property
    def collapsed_datasets(self) -> list[str]:
        """The evaluated datasets on which the fold map fails the paper's check (Methods 2.5)."""
        if not cells.get_dataset_source(self.context.study).is_sampled:  # it has no fold map
            return []
        records = {cell: scoring.get_scorable_folds(self.context, *cell) for cell in self.cells}
        return sorted(
            {
                dataset
                for (dataset, _), record in records.items()
                if record.ok and is_collapsed(np.array(record.metadata["pairs_by_fold"]))
            }
        )

    @cached_property
    def _failed_donors(self) -> dict[tuple[str, str], list[str]]:
        return {
            cell: datasets
            for cell in self.cells
            if (datasets := cells.build_negatives(self.context, *cell).settings.get("lost_donors"))
        }

    @property
    def _failed_donor_note(self) -> str:
        datasets = sorted({name for names in self._failed_donors.values() for name in names})
        if not datasets:
            return ""
        arms = ", ".join(dict.fromkeys(arm for _, arm in self._failed_donors))
        names = format_name_list(datasets)
        return f"{names} failed, and gave no donor sites to {arms} in its cell line."


@memoize_per_context
def gather_results(context: StudyContext) -> StudyResults:
    """Collect the records of every stage. Their order is hashed into the key of `spans`.

    A context that can build also builds the cells and k-mer models. Other models may need a GPU,
    so they are only read, and are NOT_BUILT if stale.
    """
    study, datasets = context.study, sorted(context.datasets)
    records = [
        inputs.build_datasets(context),
        reference.build_genome(context),
        reference.build_regions(context),
        inputs.build_fold_map(context),
        *(cells.build_windows(context, dataset) for dataset in datasets),
        *build_site_pools(context),
    ]
    reader = StudyContext(context.run_directory) if context.cache.can_build else context
    not_built = Record("", NOT_BUILT, "it has not been run on this cell as it now is")
    comparison_records = {}
    nested: dict[tuple[str, str, str], Record] = {}
    for cell in product(datasets, study.arms):
        records += [cells.build_negatives(context, *cell), cells.build_folds(context, *cell)]
        models = list_cell_models(context, *cell)
        fast_models = [
            name for name in models if name == BASELINE_MODEL or study.model_specs[name].k
        ]
        records += [scoring.build_scores(context, *cell, model) for model in fast_models]
        by_model = {
            model: scoring.build_nested_auroc(context, *cell, model) for model in fast_models
        }
        records += by_model.values()
        for model in (name for name in study.model_specs if name not in by_model):
            if record := get_if_cached(reader, scoring.build_nested_auroc, *cell, model):
                records += [scoring.build_scores(reader, *cell, model), record]
                by_model[model] = record
        by_model = {model: by_model.get(model, not_built) for model in models}
        nested |= {(*cell, model): record for model, record in by_model.items()}
        if comparisons := build_comparisons(context, *cell, by_model):
            records.append(reference.require_success(comparisons))
            comparison_records[cell] = comparisons
    stored_records = {record.path: record for record in records if record.key}
    return StudyResults(context, nested, comparison_records, list(stored_records.values()))


@memoize_per_context
def build_spans(context: StudyContext) -> Record:
    """Return the record of the result files. A context that can build also updates results/."""
    results = gather_results(context)

    @cache
    def format_files() -> dict[str, bytes]:
        tables = results.build_tables().items()
        files = {f"{name}.tsv": format_tsv(table).encode() for name, table in tables}
        return files | {
            "provenance.json": json.dumps(results.build_provenance(), indent=1).encode()
        }

    def compute() -> StageOutput:
        digests = {name: compute_digest(data) for name, data in format_files().items()}
        return StageOutput(metadata={"files": digests})

    lineage = [[record.path, record.key, record.reason, record.files] for record in results.records]
    record = context.cache.get_or_compute(
        "spans",
        compute,
        version=SPANS_VERSION,
        inputs=[record for record in results.records if record.ok],
        settings={"study": context.study.model_dump(), "lineage": compute_digest(lineage)},
    )
    reference.require_success(record)
    if context.cache.can_build:
        was_rebuilt = format_files.cache_info().currsize > 0
        if was_rebuilt or not are_results_published(
            context.run_directory, record.metadata["files"]
        ):
            replace_results(context.run_directory, format_files())
        else:
            mark_current(context.run_directory)
    return record
