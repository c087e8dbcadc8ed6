"""Cells whose positives and negatives a published benchmark supplies."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from typing import override

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.config.source_settings import SUPPLIED
from negcal_assets.config.study import Study
from negcal_assets.core.chromosomes import normalize_chromosome
from negcal_assets.core.errors import InputError
from negcal_assets.core.formatting import join_with_and
from negcal_assets.evaluation.rows import CellRows, DropReason, require_both_classes
from negcal_assets.genome.windows import KEPT, find_assembly_mismatch
from negcal_assets.pipeline import gates
from negcal_assets.pipeline.context import StudyContext, memoize_per_context
from negcal_assets.pipeline.stages.dataset_sources.base import DatasetSource
from negcal_assets.pipeline.stages.reference import build_regions, get_reference
from negcal_assets.readers.fold_map import read_fold_map
from negcal_assets.readers.window_fields import LOCUS_COLUMNS
from negcal_assets.sources.benchmarks import BenchmarkDataset, read_benchmark_arm
from negcal_assets.sources.dataset_selection import read_study_benchmark
from negcal_assets.splits.assignment import (
    FoldAssignment,
    FoldMethod,
    InsufficientDataError,
    apply_chromosome_map,
    assign_folds,
    balance_chromosomes,
    count_classes,
    has_supplied_folds,
)
from negcal_assets.splits.windows import LabelledWindows
from negcal_assets.stats.composition import compute_kmer_frequencies
from negcal_assets.stats.match_quality import compute_gc_content
from negcal_assets.storage.cache import StageOutput
from negcal_assets.storage.records import Record, RecordMetadata

STAGE_VERSION = "2"
TRAINING_OUTCOME = "training"  # in the ledger, beside KEPT for the evaluated rows
FOLD_METHOD_DESCRIPTIONS = {
    FoldMethod.SUPPLIED: "supplied",
    FoldMethod.CHROMOSOME: "blocked by chromosome",
    FoldMethod.SIMILARITY: "grouped by similarity",
}


class BenchmarkSource(DatasetSource):
    """The datasets of a study's `benchmark` key. Rows and folds are those of an audit."""

    is_sampled = False
    input_unit = "window"

    @override
    def compute_fold_map(self, context: StudyContext, location: str | None) -> dict[str, int]:
        # Without a file, each dataset gets its own map in `build_folds`.
        return read_fold_map(context.get_local_path(location)) if location else {}

    @override
    def build_windows(self, context: StudyContext, dataset: str) -> Record:
        return _build_windows(context, dataset)

    @override
    def build_negatives(self, context: StudyContext, dataset: str, arm: str) -> Record:
        return _build_negatives(context, dataset, arm)

    @override
    def build_folds(self, context: StudyContext, dataset: str, arm: str) -> Record:
        cell, windows = _build_negatives(context, dataset, arm), _build_windows(context, dataset)

        def compute() -> StageOutput:
            rows = self.load_rows(context, dataset, arm)
            try:
                assignment = self._assign_folds(context, dataset, arm, rows)
            except InsufficientDataError as error:
                return StageOutput(skipped=str(error))
            folds, gate_errors = assignment.folds, {}
            metadata: RecordMetadata = {
                "pairs": cell.metadata["pairs"],
                "pairs_by_fold": count_classes(folds, rows.evaluation.labels).min(axis=0).tolist(),
                "made": FOLD_METHOD_DESCRIPTIONS[assignment.method],
            }
            if assignment.names:
                metadata["fold_names"] = assignment.names
            if rows.has_split:
                metadata["training_rows"] = int((~rows.is_evaluated).sum())
            if assignment.method == FoldMethod.CHROMOSOME:
                chromosomes = rows.evaluation.table.select(["chrom"])
                gate_errors["folds_are_blocked"] = gates.check_fold_blocking(chromosomes, folds)
            return StageOutput(pa.table({"fold": folds.astype(np.int8)}), metadata, gate_errors)

        return context.cache.get_or_compute(
            f"folds/{dataset}/{arm}",
            compute,
            version=STAGE_VERSION,
            inputs=[cell, windows, self.build_fold_map(context)],
            settings=context.study.get_values("seed", "folds"),
        )

    @override
    def load_rows(self, context: StudyContext, dataset: str, arm: str) -> CellRows:
        table = _select_arm(context.cache.load_table(_build_windows(context, dataset)), arm)
        return _to_cell_rows(
            table if context.study.folds == SUPPLIED else table.drop_columns("fold")
        )

    @override
    def get_training_seed(self, seed: int, dataset: str, arm: str) -> int:
        return seed  # as in an audit

    @override
    def describe_windows(self, study: Study) -> Iterator[str]:
        yield (
            f"Positives and negatives ({join_with_and(study.arms)}) were those of the benchmark "
            f"{PurePath(study.benchmark).name}."
        )
        if study.genome:
            yield f"Loci were read from {PurePath(study.genome).name}."
        yield "Where windows differed in length, length was added to the baseline."

    def _assign_folds(
        self, context: StudyContext, dataset: str, arm: str, rows: CellRows
    ) -> FoldAssignment:
        study, windows = context.study, rows.evaluation
        if fold_map := self.get_chromosome_folds(context):
            return _apply_fold_map(windows, fold_map, study.folds)
        chromosome_map = {}
        if not has_supplied_folds(windows, is_test_set=rows.has_split):
            arms = [
                self.load_rows(context, dataset, other_arm)
                for other_arm in study.arms
                if _build_negatives(context, dataset, other_arm).ok
            ]
            chromosome_map = dict(
                balance_chromosomes(
                    other.evaluation
                    for other in arms
                    if not has_supplied_folds(other.evaluation, is_test_set=other.has_split)
                )
            )
        source_name = f"{study.benchmark}, {dataset} {arm}"
        return assign_folds(
            windows, source_name, chromosome_map, study.seed, is_test_set=rows.has_split
        )


BENCHMARK_SOURCE = BenchmarkSource()


@memoize_per_context
def _get_benchmark(context: StudyContext) -> dict[str, BenchmarkDataset]:
    return read_study_benchmark(context.study)


@memoize_per_context
def _build_windows(context: StudyContext, dataset: str) -> Record:
    """Store the usable rows of every arm together, as a dataset's arms share one fold map."""
    study, path = context.study, f"windows/{dataset}"

    def list_arms() -> list[str]:
        return [arm for arm in _get_benchmark(context)[dataset].files if arm in study.arms]

    def list_files() -> dict[str, str]:
        files = _get_benchmark(context)[dataset].files
        return {
            f"{arm} {role}": str(file) for arm in list_arms() for role, file in files[arm].items()
        }

    def compute() -> StageOutput:
        entry, parts, ledgers = _get_benchmark(context)[dataset], [], {}
        genome = context.get_local_path(study.genome) if study.genome else None
        for arm in list_arms():
            table, dropped = read_benchmark_arm(entry, arm, genome, study.window_width)
            training_count = pc.sum(pc.invert(table["split"]), min_count=0).as_py()
            outcomes = Counter(
                {KEPT: len(table) - training_count, TRAINING_OUTCOME: training_count}
            )
            ledgers[arm] = {
                **+outcomes,
                **{str(reason): count for reason, count in dropped.items()},
            }
            parts.append(table.append_column("arm", pa.repeat(arm, len(table))))
        if not parts:
            return StageOutput(skipped="the benchmark has none of the study's arms for it")
        table = pa.concat_tables(parts)
        _validate_assembly(context, dataset, table)
        return StageOutput(table, {"windows": len(table), "ledgers": ledgers})

    return context.cache.get_or_compute(
        path,
        compute,
        version=STAGE_VERSION,
        inputs=[build_regions(context)],
        files=context.cache.list_input_files(path, list_files),
        settings=study.get_values("window_width"),
    )


@memoize_per_context
def _build_negatives(context: StudyContext, dataset: str, arm: str) -> Record:
    windows = _build_windows(context, dataset)

    def compute() -> StageOutput:
        if (ledger := windows.metadata["ledgers"].get(arm)) is None:
            return StageOutput(skipped=f"the benchmark has no {arm} for it")
        table = _select_arm(context.cache.load_table(windows), arm)
        rows = _to_cell_rows(table)
        negative_count, positive_count = np.bincount(rows.evaluation.labels, minlength=2).tolist()
        metadata: RecordMetadata = {
            "positives": positive_count,
            "negatives": negative_count,
            "pairs": min(positive_count, negative_count),
            "ledger": ledger,
        }
        dropped = Counter({reason: ledger.get(reason, 0) for reason in DropReason})
        try:
            require_both_classes(rows, f"{context.study.benchmark}, {dataset} {arm}", dropped)
        except InsufficientDataError as error:
            return StageOutput(metadata=metadata, skipped=str(error))
        metadata["quality"] = _compute_class_gaps(rows.evaluation)
        table = table.filter(rows.is_evaluated).drop_columns(["fold", "split"])
        if table["group"].null_count == len(table):
            table = table.drop_columns("group")
        ledger_error = gates.check_ledger(ledger, sum(ledger.values()), len(table))
        return StageOutput(table, metadata, {"ledger_adds_up": ledger_error})

    return context.cache.get_or_compute(
        f"negatives/{dataset}/{arm}", compute, version=STAGE_VERSION, inputs=[windows]
    )


def _select_arm(table: pa.Table, arm: str) -> pa.Table:
    return table.filter(pc.equal(table["arm"], arm)).drop_columns("arm").combine_chunks()


def _to_cell_rows(table: pa.Table) -> CellRows:
    """Wrap one arm's stored rows, without the null columns that stand for fields it lacks."""
    null_columns = [name for name in table.column_names if 0 < table[name].null_count == len(table)]
    return CellRows.from_table(table.drop_columns(null_columns))


def _compute_class_gaps(windows: LabelledWindows) -> dict[str, float]:
    """Return the L1 distances between the classes' means, as the rows need not be paired."""
    is_positive = windows.labels == 1
    features = {
        "gc_gap_of_means": compute_gc_content(windows.sequences),
        "dinuc_l1_of_means": compute_kmer_frequencies(windows.sequences, 2),
    }
    return {
        name: float(
            np.abs(values[is_positive].mean(0, float) - values[~is_positive].mean(0, float)).sum()
        )
        for name, values in features.items()
    }


def _apply_fold_map(
    windows: LabelledWindows, fold_map: dict[str, int], map_name: str
) -> FoldAssignment:
    if "chrom" not in windows.table.column_names:
        raise InputError(f"folds: {map_name} needs coordinates. Add them, or set folds: auto.")
    normalized_map = {normalize_chromosome(name): fold for name, fold in fold_map.items()}
    folds = apply_chromosome_map(windows, normalized_map)
    if (folds < 0).any():
        chromosome = windows.table["chrom"][int(folds.argmin())].as_py() or "(none)"
        raise InputError(f"folds: {map_name} has no {chromosome}. Add it, or set folds: auto.")
    return FoldAssignment(folds, FoldMethod.CHROMOSOME)


def _validate_assembly(context: StudyContext, dataset: str, table: pa.Table) -> None:
    positives = table.filter(pc.equal(table["label"], 1))
    loci = positives.select([*LOCUS_COLUMNS, "strand"]).drop_null()
    if context.study.annotation and len(loci):
        reference, frame = get_reference(context), loci.to_pandas(categories=["chrom"])
        if mismatch := find_assembly_mismatch(frame, reference, reference.annotated_chromosomes):
            raise InputError(f"{context.study.benchmark}, {dataset}: {mismatch}")
