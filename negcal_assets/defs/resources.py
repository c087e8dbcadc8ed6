"""The resource through which every op opens the run directory."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from negcal_assets.core.errors import NegcalError
from negcal_assets.core.logs import forward_logs
from negcal_assets.core.progress import LabelledProgressCallback
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.storage.locks import acquire_write_lock

RUN_DIRECTORY_RESOURCE_KEY = "folder"  # the UI shows it

type ExecutionContext = (
    dg.OpExecutionContext | dg.AssetExecutionContext | dg.AssetCheckExecutionContext
)


@dataclass(frozen=True)
class RunDirectoryResource:
    """A run directory, and how its steps are computed.

    Attributes:
        workers: The pool of the command that runs the steps. If None, each step starts its own.
        report_progress: Updates the command's progress bars.
        uses_cluster: An update sends its steps to the Celery workers.
    """

    run_directory: Path
    workers: WorkerPool | None = None
    report_progress: LabelledProgressCallback = lambda label, fraction: None
    uses_cluster: bool = False

    def acquire_lock(self, is_shared: bool) -> AbstractContextManager[None]:
        """Lock the run directory for one step. Only a cluster's steps can share the lock."""
        return acquire_write_lock(self.run_directory)


def bind_local_resources(resource: RunDirectoryResource) -> dict[str, Any]:
    """Return the resources by key for the in-process executor."""
    return {RUN_DIRECTORY_RESOURCE_KEY: resource, "io_manager": dg.mem_io_manager}


def get_run_directory_resource(context: ExecutionContext) -> RunDirectoryResource:
    return context.resources.original_resource_dict[RUN_DIRECTORY_RESOURCE_KEY]


@contextmanager
def open_study(
    context: ExecutionContext, *, retry_failures: bool = True, is_shared: bool = False
) -> Iterator[tuple[StudyContext, WorkerPool]]:
    """Lock the run directory, and yield its current study and a worker pool.

    negcal's log messages go to the step's log within the block.

    Args:
        context: The context of an op that requires RUN_DIRECTORY_RESOURCE_KEY.
        retry_failures: Compute stored failures again.
        is_shared: On a cluster, run concurrently with other shared steps. Such a step may write
            only to the store.

    Raises:
        dagster.Failure: The block raised NegcalError.
    """
    resource = get_run_directory_resource(context)
    pool = nullcontext(resource.workers) if resource.workers else WorkerPool()
    try:
        with forward_logs(context.log.log), resource.acquire_lock(is_shared), pool as workers:
            study_context = StudyContext(
                resource.run_directory, can_build=True, retry_failures=retry_failures
            )
            yield study_context, workers
    except NegcalError as error:
        raise dg.Failure(str(error), allow_retries=True) from error
