"""The stages that prepare a study's genome and annotation."""

from typing import cast

import numpy as np

from negcal_assets.core.errors import InputError, NegcalError
from negcal_assets.genome import regions, sequence_store
from negcal_assets.genome.reference import EXPECTED_GT_AG_FRACTION, Reference, load_reference
from negcal_assets.pipeline.context import StudyContext, get_if_cached, memoize_per_context
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.storage.cache import StageOutput
from negcal_assets.storage.records import Record, RecordMetadata


def require_success(record: Record) -> Record:
    """Return `record` if it is OK. Otherwise raise its reason, as the whole study depends on it."""
    if not record.ok:
        raise (InputError if record.metadata.get("bad_input") else NegcalError)(record.reason)
    return record


@memoize_per_context
def get_reference(context: StudyContext) -> Reference:
    """Return the study's genome with its annotation, from the user's cache."""
    study = context.study
    return load_reference(
        context.get_local_path(study.genome), context.get_local_path(study.annotation)
    )


def start_reference_preparation(context: StudyContext, workers: WorkerPool) -> None:
    """Start caching the genome and the annotation in parallel, unless `regions` is current."""
    study, reader = context.study, StudyContext(context.run_directory, is_strict=True)
    if study.annotation and get_if_cached(reader, build_regions) is None:
        workers.submit_background(
            regions.prepare_annotation, context.get_local_path(study.annotation)
        )
        workers.submit_background(
            sequence_store.prepare_genome, context.get_local_path(study.genome)
        )


@memoize_per_context
def build_genome(context: StudyContext) -> Record:
    """Return the record of the packed genome, which itself is in the user's cache."""
    location = context.study.genome
    if not location:  # a benchmark of sequences needs none
        return context.cache.get_or_compute("genome", StageOutput)

    def compute() -> StageOutput:
        lengths = sequence_store.load_genome(context.get_local_path(location)).lengths
        return StageOutput(metadata={"chromosomes": len(lengths), "bases": int(lengths.sum())})

    version = str(sequence_store.CACHE_FORMAT_VERSION)
    return require_success(
        context.cache.get_or_compute("genome", compute, version=version, files={"genome": location})
    )


@memoize_per_context
def build_regions(context: StudyContext) -> Record:
    """Return the record of the annotation's region classes, after validating them."""
    location, inputs = context.study.annotation, [build_genome(context)]
    if not location:
        empty_output = StageOutput(metadata={"notes": []})
        return context.cache.get_or_compute("regions", lambda: empty_output, inputs=inputs)

    def compute() -> StageOutput:
        reference, notes = get_reference(context), []
        if reference.has_renamed_chromosomes:
            notes.append("The annotation's chromosome names were matched to the genome's.")
        if reference.gt_ag_fraction < EXPECTED_GT_AG_FRACTION:
            notes.append(
                f"Only {reference.gt_ag_fraction:.0%} of introns read GT-AG: most of this genome's "
                "sequence is not what the annotation describes."
            )
        base_counts = {
            f"{name}_bases": int(np.diff(intervals).sum())
            for name, intervals in zip(regions.REGIONS, reference.regions, strict=True)
        }
        metadata = {**base_counts, "genes": sum(map(len, reference.genes)), "notes": notes}
        return StageOutput(metadata=cast(RecordMetadata, metadata))

    return require_success(
        context.cache.get_or_compute(
            "regions",
            compute,
            version=str(regions.CACHE_FORMAT_VERSION),
            inputs=inputs,
            files={"annotation": location},
        )
    )
