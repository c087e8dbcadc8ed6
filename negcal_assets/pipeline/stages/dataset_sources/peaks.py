"""Cells that negcal samples: a window for each peak, and a negative from each arm's protocol."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, override
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.config.study import Study
from negcal_assets.core.formatting import join_with_and
from negcal_assets.core.seeds import derive_seed
from negcal_assets.evaluation.rows import CellRows
from negcal_assets.genome.sites import Sites, get_row_chromosomes
from negcal_assets.genome.windows import (
    KEPT,
    WINDOW_SETTINGS,
    compute_overlap_fraction,
    compute_peak_windows,
    find_assembly_mismatch,
)
from negcal_assets.negatives.base import SamplingTarget
from negcal_assets.negatives.cell import (
    build_cell_table,
    build_sampling_target,
    extract_pairs,
    filter_windows,
)
from negcal_assets.negatives.registry import PROTOCOLS
from negcal_assets.pipeline import gates
from negcal_assets.pipeline.context import StudyContext, memoize_per_context
from negcal_assets.pipeline.stages.dataset_sources.base import DatasetSource
from negcal_assets.pipeline.stages.fold_map import balance_fold_map, load_fold_map
from negcal_assets.pipeline.stages.reference import build_regions, get_reference
from negcal_assets.readers.peaks import read_bed
from negcal_assets.stats.match_quality import summarize_match_quality
from negcal_assets.storage.cache import StageOutput
from negcal_assets.storage.records import Record, RecordMetadata


class PeakSource(DatasetSource):
    """The datasets of a study's `datasets` key."""

    is_sampled = True
    input_unit = "peak"

    @override
    def compute_fold_map(self, context: StudyContext, location: str | None) -> dict[str, int]:
        return load_fold_map(context, location) if location else balance_fold_map(context)

    @override
    def build_windows(self, context: StudyContext, dataset: str) -> Record:
        return _build_peak_windows(context, dataset)

    @override
    def build_negatives(self, context: StudyContext, dataset: str, arm: str) -> Record:
        return _build_negatives(context, dataset, arm)

    @override
    def build_folds(self, context: StudyContext, dataset: str, arm: str) -> Record:
        cell, fold_map = _build_negatives(context, dataset, arm), _build_fold_map(context)

        def compute() -> StageOutput:
            table, map_table = context.cache.load_table(cell), context.cache.load_table(fold_map)
            map_rows = pc.index_in(table["chrom"], map_table["chrom"].combine_chunks())
            folds = map_table["fold"].take(map_rows).fill_null(-1).to_numpy().astype(np.int8)
            positive_folds = folds[(table["label"].to_numpy() == 1) & (folds >= 0)]
            pair_counts = np.bincount(positive_folds, minlength=fold_map.metadata["folds"])
            return StageOutput(
                pa.table({"fold": folds}),
                {"pairs": cell.metadata["pairs"], "pairs_by_fold": pair_counts.tolist()},
                {"folds_are_blocked": gates.check_fold_blocking(table, folds)},
            )

        return context.cache.get_or_compute(
            f"folds/{dataset}/{arm}", compute, inputs=[cell, fold_map]
        )

    @override
    def load_rows(self, context: StudyContext, dataset: str, arm: str) -> CellRows:
        return CellRows.from_table(
            context.cache.load_table(_build_negatives(context, dataset, arm))
        )

    @override
    def get_training_seed(self, seed: int, dataset: str, arm: str) -> int:
        return derive_seed(seed, dataset, arm, "fit")

    @override
    def describe_windows(self, study: Study) -> Iterator[str]:
        yield (
            f"Each peak gave one {study.window_width}-nt window on its midpoint, read from "
            f"{PurePath(study.genome).name} and assigned a transcript region from "
            f"{PurePath(study.annotation).name}."
        )
        if study.strand_from_annotation:
            yield "The annotation supplied strands."
        if study.min_spacing:
            yield f"Sites were thinned to lie at least {study.min_spacing:,} nt apart."
        if study.chromosomes:
            yield f"Only {join_with_and(study.chromosomes)} were used."
        yield "Each positive was given one negative in each arm."
        for arm, protocol in study.protocols.items():
            yield f"The {arm} arm took {protocol.describe(study)}."


PEAK_SOURCE = PeakSource()
_build_fold_map = memoize_per_context(PEAK_SOURCE.build_fold_map)


def build_site_pools(context: StudyContext) -> list[Record]:
    """Return the pool of each cell line, for each type of pool that the study's arms draw from."""
    pool_types = {protocol.pool for protocol in context.study.protocols.values() if protocol.pool}
    cell_lines = dict.fromkeys(dataset.cell_line for dataset in context.datasets.values())
    return [
        _build_site_pool(context, cell_line, pool_type)
        for pool_type in sorted(pool_types)
        for cell_line in cell_lines
    ]


def load_sampling_target(context: StudyContext, dataset: str, arm: str) -> SamplingTarget:
    """Return everything that the protocol of `arm` may use to draw negatives for `dataset`."""
    entry, pool_type, pooled_sites = context.datasets[dataset], PROTOCOLS[arm].pool, None
    if pool_type and _build_site_pool(context, entry.cell_line, pool_type).has_table:
        pooled_sites, proteins = _load_site_pool(context, entry.cell_line, pool_type)
        if pool_type == "donors":
            target_code = proteins.dictionary.index(entry.protein).as_py()
            pooled_sites = pooled_sites[proteins.indices.to_numpy() != target_code]
    windows = context.cache.load_table(_build_peak_windows(context, dataset))
    return build_sampling_target(
        windows, get_reference(context), context.study, _get_genome_folds(context), pooled_sites
    )


@memoize_per_context
def _build_peak_windows(context: StudyContext, dataset: str) -> Record:
    study, location = context.study, context.datasets[dataset].peaks
    chromosomes = _build_fold_map(context).metadata["chromosomes"]

    def compute() -> StageOutput:
        reference, path = get_reference(context), context.get_local_path(location)
        peaks = read_bed(path, require_strand=not study.strand_from_annotation)
        if mismatch := find_assembly_mismatch(peaks, reference, chromosomes):
            return StageOutput(
                metadata={
                    "peaks": len(peaks),
                    "ledger": {"refused": len(peaks)},
                    "bad_input": True,
                },
                failed=f"{location}: {mismatch}",
            )
        table = compute_peak_windows(peaks, reference, chromosomes, study)
        ledger = {row["values"]: row["counts"] for row in table["outcome"].value_counts().tolist()}
        starts = Sites.from_table(filter_windows(table), reference.genome).start
        metadata: RecordMetadata = {
            "peaks": len(peaks),
            "windows": len(starts),
            "ledger": ledger,
            "overlapping_share": compute_overlap_fraction(starts, study.window_width),
            "renamed": not set(pc.unique(table["chrom"]).tolist()) >= set(peaks.chrom.unique()),
        }
        ledger_error = gates.check_ledger(ledger, len(peaks), len(starts))
        return StageOutput(table, metadata, {"ledger_adds_up": ledger_error})

    return context.cache.get_or_compute(
        f"windows/{dataset}",
        compute,
        inputs=[build_regions(context)],
        files={"peaks": location},
        settings={**study.get_values(*WINDOW_SETTINGS), "chromosomes": chromosomes},
    )


@memoize_per_context
def _build_site_pool(context: StudyContext, cell_line: str, pool_type: str) -> Record:
    """Pool the windows of `all` datasets of a cell line, or of the `donors`, with `min_pairs`."""
    min_window_count = context.study.min_pairs if pool_type == "donors" else 1
    members = {
        entry: record
        for entry in context.datasets.values()
        if entry.cell_line == cell_line
        if (record := _build_peak_windows(context, entry.dataset)).ok
        if record.metadata["windows"] >= min_window_count
    }

    def compute() -> StageOutput:
        if not members:
            return StageOutput(metadata={"sites": 0})
        genome, parts = get_reference(context).genome, []
        for entry, record in members.items():
            windows = filter_windows(context.cache.load_table(record))
            windows = windows.select(["chrom", "start", "strand", "region"])
            parts.append(windows.append_column("protein", pa.repeat(entry.protein, len(windows))))
        table = pa.concat_tables(parts).combine_chunks()
        sites, ranks = (
            Sites.from_table(table, genome),
            genome.chromosome_ranks[get_row_chromosomes(table, genome)],
        )
        table = table.take(np.lexsort((2 * sites.start + sites.is_minus, ranks)))
        return StageOutput(table, {"sites": len(table)})

    return context.cache.get_or_compute(
        f"site_pool/{pool_type}/{quote(cell_line, safe='')}",
        compute,
        inputs=list(members.values()),
        settings={"proteins": {entry.dataset: entry.protein for entry in members}},
    )


@memoize_per_context
def _build_negatives(context: StudyContext, dataset: str, arm: str) -> Record:
    study, entry, protocol = context.study, context.datasets[dataset], PROTOCOLS[arm]
    windows = _build_peak_windows(context, dataset)
    inputs = [windows, build_regions(context)]
    settings: dict[str, Any] = study.get_values("seed", "window_width", *protocol.settings)
    if protocol.uses_folds:
        inputs.append(_build_fold_map(context))
    if protocol.pool:
        inputs.append(_build_site_pool(context, entry.cell_line, protocol.pool))
        failed_donors = _list_failed_donors(context, dataset, protocol.pool)
        settings |= {"protein": entry.protein, "lost_donors": failed_donors}
    return context.cache.get_or_compute(
        f"negatives/{dataset}/{arm}",
        lambda: _sample_negatives(context, dataset, arm, windows),
        version=f"1.{protocol.version}",
        inputs=inputs,
        settings=settings,
    )


def _sample_negatives(
    context: StudyContext, dataset: str, arm: str, windows: Record
) -> StageOutput:
    study, protocol = context.study, PROTOCOLS[arm]
    ledger = Counter(windows.metadata["ledger"])
    if not (window_count := ledger.pop(KEPT, 0)):
        return StageOutput(metadata={"ledger": ledger}, skipped="none of its peaks gave a window")
    target = load_sampling_target(context, dataset, arm)
    if protocol.pool and not target.pooled_sites:
        return StageOutput(
            metadata={"ledger": {**ledger, "no_donors": window_count}},
            skipped=f"{arm} needs another protein with {study.min_pairs} windows in the same "
            "cell line",
        )
    rng = np.random.default_rng(derive_seed(study.seed, dataset, arm))
    table, outcomes = build_cell_table(target, protocol.draw(target, rng))
    metadata: RecordMetadata = {"pairs": len(table) // 2, "ledger": ledger + outcomes}
    if not len(table):
        return StageOutput(metadata=metadata, skipped="no positive found a negative")
    pairs = extract_pairs(table, target.reference.genome)
    positive_count = int(pc.sum(table["label"]).as_py())
    gate_errors = {
        "ledger_adds_up": gates.check_ledger(
            metadata["ledger"], windows.metadata["peaks"], positive_count
        ),
        "classes_balance": gates.check_class_balance(table),
        "protocol_holds": gates.check_protocol(table, pairs, target, protocol),
    }
    if not any(gate_errors.values()):
        metadata["quality"] = summarize_match_quality(
            pairs.positive_sequences, pairs.negative_sequences
        )
    return StageOutput(table, metadata, gate_errors)


def _list_failed_donors(context: StudyContext, dataset: str, pool_type: str) -> list[str]:
    """Return the datasets that would be in the pool of `dataset` had they not failed."""
    entry = context.datasets[dataset]
    return [
        name
        for name, other in context.datasets.items()
        if other.cell_line == entry.cell_line and name != dataset
        if pool_type == "all" or other.protein != entry.protein
        if _build_peak_windows(context, name).failed
    ]


@memoize_per_context
def _load_site_pool(
    context: StudyContext, cell_line: str, pool_type: str
) -> tuple[Sites, pa.DictionaryArray]:
    """Return the pool's sites, and the protein of each."""
    table = context.cache.load_table(_build_site_pool(context, cell_line, pool_type))
    proteins = table["protein"].combine_chunks().dictionary_encode()
    return Sites.from_table(table, get_reference(context).genome), proteins


@memoize_per_context
def _get_genome_folds(context: StudyContext) -> np.ndarray:
    """Return the fold of each of the genome's chromosomes, or -1 where the map lacks it."""
    fold_map = PEAK_SOURCE.get_chromosome_folds(context)
    return np.array([fold_map.get(name, -1) for name in get_reference(context).genome.names])
