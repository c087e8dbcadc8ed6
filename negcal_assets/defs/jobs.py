"""The jobs that users launch from the UI.

The jobs of ops run in process even on a cluster. They only wait for the steps that they dispatch,
and on a worker they would occupy a slot that those steps need.
"""

from dataclasses import replace
from typing import Any

import dagster as dg
from pydantic import Field

from negcal_assets.config.datasets import parse_dataset
from negcal_assets.defs.checks import run_verification_checks
from negcal_assets.defs.partitions import sync_dataset_partitions
from negcal_assets.defs.resources import (
    RUN_DIRECTORY_RESOURCE_KEY,
    get_run_directory_resource,
    open_study,
)
from negcal_assets.defs.update import update_study
from negcal_assets.pipeline.study_setup import refresh_inputs
from negcal_assets.readers.peaks import read_bed
from negcal_assets.sources.dataset_selection import add_dataset, load_datasets

ADD_DATASET_OP_NAME = "add"  # also its key in the Launchpad


class NewDatasetConfig(dg.Config):
    dataset: str = Field(description="A new name, such as QKI_K562.")
    protein: str = Field(description="Datasets of one protein are never each other's donors.")
    cell_line: str = Field(description="Spelled as in the study's other datasets.")
    peaks: str = Field(description="A BED file with strands: a URL, or a path on the UI's machine.")


@dg.op(
    name="bring_up_to_date",
    description="Materializes every stale asset, in one run per layer of the graph.",
    ins={"after": dg.In(dg.Nothing)},
    required_resource_keys={RUN_DIRECTORY_RESOURCE_KEY},
)
def update_study_op(context: dg.OpExecutionContext) -> None:
    with open_study(context) as (_, workers):
        resource = replace(get_run_directory_resource(context), workers=workers)
        update_study(resource, context.instance)


@dg.op(
    name=ADD_DATASET_OP_NAME,
    description="Validates a peak file, and adds it to the study as a dataset.",
    out=dg.Out(dg.Nothing),
    required_resource_keys={RUN_DIRECTORY_RESOURCE_KEY},
)
def add_dataset_op(context: dg.OpExecutionContext, config: NewDatasetConfig) -> None:
    with open_study(context) as (study_context, _):
        study, run_directory = study_context.study, study_context.run_directory
        dataset = parse_dataset(config.model_dump(), "the launchpad", run_directory)
        # Read the file first, so that a mistyped path never enters the study.
        peaks_path = study_context.get_local_path(dataset.peaks)
        read_bed(peaks_path, require_strand=not study.strand_from_annotation)
        add_dataset(study, run_directory, dataset)
        sync_dataset_partitions(context.instance, load_datasets(study, run_directory))


@dg.op(
    name="refresh_datasets",
    description="Fetches the latest list of datasets, and downloads the new files.",
    out=dg.Out(dg.Nothing),
    required_resource_keys={RUN_DIRECTORY_RESOURCE_KEY},
)
def refresh_datasets_op(context: dg.OpExecutionContext) -> None:
    with open_study(context) as (study_context, _):
        refresh_inputs(study_context.run_directory, study_context.study)


@dg.job(
    name="update_study",
    description="Build whatever is stale, through to the results. The same as `negcal run`.",
    executor_def=dg.in_process_executor,
)
def update_study_job() -> None:
    update_study_op()


_EMPTY_DATASET_CONFIG: dict[str, Any] = {
    "ops": {ADD_DATASET_OP_NAME: {"config": dict.fromkeys(NewDatasetConfig.model_fields, "")}}
}


@dg.job(
    name="add_a_dataset",
    description="Fill in the four fields in the launchpad. The dataset is added to the study, "
    "and the results are updated.",
    config=_EMPTY_DATASET_CONFIG,
    executor_def=dg.in_process_executor,
)
def add_dataset_job() -> None:
    update_study_op(after=add_dataset_op())


@dg.job(
    name="follow_releases",
    description="Fetch the latest list of datasets, download the new files, and update the study.",
    executor_def=dg.in_process_executor,
)
def follow_releases_job() -> None:
    update_study_op(after=refresh_datasets_op())


build_negatives_job = dg.define_asset_job(
    name="build_negatives",
    selection=["negatives", "folds"],
    description="Negatives and folds of the selected cells, with no model fitted.",
)
verify_results_job = dg.define_asset_job(
    name="verify_results",
    selection=dg.AssetSelection.checks(run_verification_checks),
    description="Recompute the results from the stored evidence. The same as `negcal verify`.",
)
write_results_job = dg.define_asset_job(
    name="write_results",
    selection=dg.AssetSelection.assets("spans").downstream(),
    description="The tables in results/, the controls and the report, from the stored cells.",
)

JOBS = (
    add_dataset_job,
    build_negatives_job,
    follow_releases_job,
    update_study_job,
    verify_results_job,
    write_results_job,
)
