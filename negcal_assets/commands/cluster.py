"""`negcal worker`, and the update of `negcal run --cluster`."""

import os
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import click

from negcal_assets.core.errors import InputError
from negcal_assets.core.progress import show_progress_bars

REQUIRED_PACKAGES = ("dagster_celery", "dagster_postgres", "dagster_gcp", "redis")


@click.command(
    "worker", help="Run the steps in a cluster's queue, from the Redis in NEGCAL_BROKER."
)
@click.argument("queue", type=click.Choice(["cpu", "gpu"]))
@click.option(
    "--steps",
    "concurrency",
    type=click.IntRange(1),
    help="The number of concurrent steps. Default: one per CPU, or 1 on the gpu queue.",
)
@click.option("--name", help="Unique in the cluster. Default: QUEUE@HOST.")
def start_worker(queue: str, concurrency: int | None, name: str | None) -> None:
    _require_cluster_packages()
    if queue == "cpu":
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    from negcal_assets.defs.cluster.executor import create_worker_app
    from negcal_assets.pipeline.workers import count_usable_cpus

    app = create_worker_app()
    # Each step is a fork of this process, so it does not import these again.
    import_module("negcal_assets.defs.cluster.dispatch")
    import_module("dagster_postgres")
    if queue == "gpu":
        with suppress(ImportError):  # torch is in another extra
            import_module("negcal_assets.models.cnn")
    concurrency = concurrency or (count_usable_cpus() if queue == "cpu" else 1)
    options = {"queues": queue, "concurrency": concurrency, "hostname": name or f"{queue}@%h"}
    flags = ["--loglevel=INFO", "--without-mingle", "--without-gossip"]
    app.worker_main(["worker", *(f"--{key}={value}" for key, value in options.items()), *flags])


def update_on_cluster(run_directory: Path) -> None:
    """Bring the run up to date on the Celery workers. The caller holds the write lock.

    Raises:
        InputError: An extra is not installed, or NEGCAL_BROKER or DAGSTER_HOME is invalid.
    """
    _require_cluster_packages()
    import dagster as dg

    from negcal_assets.defs.cluster.settings import get_broker_url
    from negcal_assets.defs.resources import RunDirectoryResource
    from negcal_assets.defs.update import update_study
    from negcal_assets.pipeline.workers import WorkerPool

    get_broker_url()  # validates it before any run is created
    if not Path(os.environ.get("DAGSTER_HOME", "/"), "dagster.yaml").exists():
        raise InputError(
            "DAGSTER_HOME has no dagster.yaml. Set it to the directory of the cluster's instance."
        )
    with dg.DagsterInstance.get() as instance, show_progress_bars() as report_progress:
        resource = RunDirectoryResource(
            run_directory, WorkerPool(1), report_progress, uses_cluster=True
        )
        update_study(resource, instance)


def _require_cluster_packages() -> None:
    if missing := [package for package in REQUIRED_PACKAGES if not find_spec(package)]:
        raise InputError(
            f"a cluster needs the packages {', '.join(missing)}. In a checkout, run: "
            "pip install '.[cluster,gcp]'"
        )
