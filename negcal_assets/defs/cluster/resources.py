"""The resources of steps that run on a cluster."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg
from celery import current_task
from dagster_gcp import GCSResource

from negcal_assets.defs.resources import RUN_DIRECTORY_RESOURCE_KEY, RunDirectoryResource
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.storage.gcs import use_gcs_client
from negcal_assets.storage.locks import acquire_step_lock, acquire_write_lock


@dataclass(frozen=True)
class ClusterRunDirectoryResource(RunDirectoryResource):
    """A run directory on the shared volume, whose store may be in Google Cloud Storage."""

    get_gcs_client: Callable[[], Any] = field(kw_only=True)

    @contextmanager
    def acquire_lock(self, is_shared: bool) -> Iterator[None]:
        # On a Celery worker, the write lock is held by the update that dispatched the step.
        lock = (
            acquire_step_lock(self.run_directory, shared=is_shared)
            if current_task
            else acquire_write_lock(self.run_directory)
        )
        with lock, use_gcs_client(self.get_gcs_client):
            yield


class NullIOManager(dg.IOManager):
    """Steps exchange data only through the store, but Celery rejects the in-memory IO manager."""

    def handle_output(self, context: dg.OutputContext, obj: None) -> None:
        pass

    def load_input(self, context: dg.InputContext) -> None:
        pass


def create_cluster_resources(run_directory: Path) -> dict[str, Any]:
    """Return the resources by key for the Celery executor."""
    gcs = GCSResource(project=os.environ.get("GOOGLE_CLOUD_PROJECT"))
    resource = ClusterRunDirectoryResource(
        run_directory,
        WorkerPool(1),  # the cluster runs steps in parallel, so a step starts no process
        uses_cluster=True,
        # Created on first use, as a store on the shared volume needs no credentials.
        get_gcs_client=cache(gcs.get_client),
    )
    return {RUN_DIRECTORY_RESOURCE_KEY: resource, "io_manager": NullIOManager()}
