"""Recomputation of a sample of cells, stage by stage, for comparison with the stored tables."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import compute_digest, compute_file_checksum
from negcal_assets.core.formatting import format_name_list
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import cells, scoring
from negcal_assets.storage.cache import ResultCache, StageOutput
from negcal_assets.storage.lineage import collect_ancestors, collect_input_files
from negcal_assets.storage.records import Record
from negcal_assets.verification.check_result import CheckResult
from negcal_assets.verification.run_artifacts import RunArtifacts

LOGIT_TOLERANCE = 0.01  # fits are in single precision, and processors round differently
EARLIER_RELEASE_NOTE = "Steps that an earlier release computed differently were not recomputed."


@dataclass(kw_only=True)
class ReplayCache(ResultCache):
    """A read-only cache that also recomputes `pending_paths`, each from its stored inputs.

    Each comparison of a recomputed table with the stored one is an assertion of `check_result`.
    """

    pending_paths: set[str]
    check_result: CheckResult

    def get_or_compute(
        self, path: str, compute: Callable[[], StageOutput], **options: Any
    ) -> Record:
        record = super().get_or_compute(path, compute, **options)
        if path not in self.pending_paths:
            return record
        self.pending_paths.remove(path)
        if record.version != options.get("version", "1"):
            self.check_result.required_count -= 1
            if EARLIER_RELEASE_NOTE not in self.check_result.notes:
                self.check_result.notes.append(EARLIER_RELEASE_NOTE)
            return record
        difference = _describe_difference(self.load_table(record), compute())
        self.check_result.expect_true(
            not difference, f"store/{path} does not rebuild: {difference}"
        )
        return record


def create_replay_context(
    run_directory: Path, paths: set[str], check_result: CheckResult
) -> StudyContext:
    """Return a read-only context that checks each of `paths` when a stage first requests it."""
    context = StudyContext(run_directory)
    context.cache = ReplayCache(
        **vars(context.cache), pending_paths=set(paths), check_result=check_result
    )
    return context


def check_predictor_refit(artifacts: RunArtifacts, result: CheckResult) -> None:
    """Refit the k-mer models and the nested predictors of the sampled cells, and compare them."""
    reader, sampled_cells = artifacts.reader, select_sample_cells(artifacts)
    fits = [
        (dataset, arm, model)
        for (dataset, arm, model), record in artifacts.results.nested.items()
        if (dataset, arm) in sampled_cells and record.ok
    ]
    kmer_models = {name for name, spec in reader.study.model_specs.items() if spec.k}
    replay_paths = set()
    for dataset, arm, model in fits:
        replay_paths.add(scoring.build_nested_auroc(reader, dataset, arm, model).path)
        if model in kmer_models:
            replay_paths.add(scoring.build_scores(reader, dataset, arm, model).path)
    result.required_count = len(replay_paths)
    replay_context = create_replay_context(reader.run_directory, replay_paths, result)
    for fit in fits:
        scoring.build_nested_auroc(replay_context, *fit)
    if not fits:
        result.notes.append("No cell has a model's result.")
    if other_models := sorted({model for _, _, model in fits} - kmer_models):
        result.notes.append(
            f"The scores of {format_name_list(other_models)} were read, and not trained again."
        )


def check_cell_rebuild(artifacts: RunArtifacts, result: CheckResult) -> None:
    """Rebuild the sampled cells from their input files, where available, and compare them."""
    reader = artifacts.reader
    current_records = {record.path: record for record in artifacts.results.records}
    replay_paths: set[str] = set()
    unavailable_files: set[str] = set()
    rebuildable_cells = []
    for cell in select_sample_cells(artifacts):
        folds_record = cells.build_folds(reader, *cell)
        ancestors = collect_ancestors(current_records.get, [folds_record.path])
        locations = collect_input_files(ancestors.values())
        if missing := {location for location in locations if not _is_readable(reader, location)}:
            unavailable_files |= missing
            continue
        rebuildable_cells.append(cell)
        negatives_record = cells.build_negatives(reader, *cell)
        input_records = [ancestors[path] for path in negatives_record.inputs]
        # An `auto` fold map is frozen at its first build, so the current datasets need not give it.
        replay_paths |= {
            record.path
            for record in (folds_record, negatives_record, *input_records)
            if record.has_table and record.path != "fold_map"
        }
    result.required_count = len(replay_paths)
    replay_context = create_replay_context(reader.run_directory, replay_paths, result)
    for cell in rebuildable_cells:
        cells.build_folds(replay_context, *cell)
    if rebuildable_cells:
        result.notes.append(f"Rebuilt {format_name_list(map(' '.join, rebuildable_cells))}.")
    if unavailable_files:
        subject = "Some cells were not" if rebuildable_cells else "No cell was"
        result.notes.append(
            f"{subject} rebuilt from sequence, as these input files are unavailable: "
            f"{format_name_list(sorted(unavailable_files), 3)}."
        )


def select_sample_cells(artifacts: RunArtifacts) -> list[tuple[str, str]]:
    """Return up to `artifacts.cells_per_arm` (dataset, arm) pairs per arm, scorable cells first.

    The order is pseudorandom, seeded by the cache key of the results.
    """
    reader, all_cells = artifacts.reader, artifacts.results.cells
    results_key = artifacts.get_record("spans").key

    def get_sort_key(cell: tuple[str, str]) -> tuple[bool, str]:
        is_scorable = scoring.get_scorable_folds(reader, *cell).ok
        return not is_scorable, compute_digest([results_key, *cell])

    candidates = [
        cell for cell in sorted(all_cells, key=get_sort_key) if cells.build_folds(reader, *cell).ok
    ]
    cells_by_arm = ([cell for cell in candidates if cell[1] == arm] for arm in reader.study.arms)
    return [cell for arm_cells in cells_by_arm for cell in arm_cells[: artifacts.cells_per_arm]]


def _is_readable(reader: StudyContext, location: str) -> bool:
    try:
        return bool(compute_file_checksum(reader.get_local_path(location)))
    except InputError:
        return False


def _describe_difference(stored_table: pa.Table, output: StageOutput) -> str:
    """Describe how the recomputed `output` differs from `stored_table`, or return ""."""
    gate_errors = "; ".join(filter(None, output.gates.values()))
    if reason := output.failed or output.skipped or gate_errors:
        return reason
    rebuilt_table = output.table
    if (
        rebuilt_table is None
        or rebuilt_table.column_names != stored_table.column_names
        or len(rebuilt_table) != len(stored_table)
    ):
        return "its columns or its row count differ"
    for column in stored_table.column_names:
        stored, rebuilt = stored_table[column], rebuilt_table[column]
        if pa.types.is_floating(stored.type):
            is_equal = np.isclose(stored, rebuilt, rtol=0, atol=LOGIT_TOLERANCE, equal_nan=True)
        elif stored.equals(rebuilt):
            continue
        else:
            is_equal = np.array(stored.to_pylist(), object) == np.array(rebuilt.to_pylist(), object)
        if not is_equal.all():
            index = int(is_equal.argmin())
            return (
                f"{column} of row {index + 1} is {stored[index]}, "
                f"and recomputing gives {rebuilt[index]}"
            )
    return ""
