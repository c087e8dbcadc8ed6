"""Studies on real Redis, Postgres and three Celery workers, with the store on the GCS emulator."""

import os
import shutil
from collections import defaultdict
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import dagster as dg
import psutil
import pytest

from negcal_assets.pipeline.context import StudyContext
from negcal_assets.storage.run_directory import STEPS_LOCK_FILE
from negcal_assets_tests import servers, studies
from negcal_assets_tests.servers import wait_until

CPU_WORKERS = {"cpu@one", "cpu@two"}
UPDATE_TIMEOUT_SECONDS = 400


class Cluster:
    """The worker processes by name. Every process logs to a file in `directory`."""

    def __init__(self, directory, exit_stack):
        self.directory, self.exit_stack, self.workers = directory, exit_stack, {}
        self.instance = exit_stack.enter_context(dg.DagsterInstance.get())

    def start_process(self, command, log_name):
        log_path = self.directory / f"{log_name}.log"
        return self.exit_stack.enter_context(servers.start_process(command, log_path))

    def start_worker(self, name):
        queue = name.partition("@")[0]
        command = [*studies.NEGCAL_COMMAND, "worker", queue, "--steps", 1, "--name", name]
        self.workers[name] = self.start_process(command, name)

    def read_log(self, log_name):
        return (self.directory / f"{log_name}.log").read_text()

    def count_received_steps(self, worker):
        return self.read_log(worker).count("] received")

    def is_computing(self, worker):
        """Return whether a step of `worker` has the lock file open, and so has finished loading."""
        with suppress(psutil.NoSuchProcess):
            steps = psutil.Process(self.workers[worker].pid).children()
            open_paths = (file.path for step in steps for file in step.open_files())
            return any(path.endswith(STEPS_LOCK_FILE) for path in open_paths)
        return False

    def get_run_ids(self):
        return {run.run_id for run in self.instance.get_runs()}

    def get_workers_by_step(self, run_ids):
        """Return the worker of each attempt, by step key."""
        workers_by_step = defaultdict(list)
        for run_id in run_ids:
            for entry in self.instance.all_logs(run_id, dg.DagsterEventType.ENGINE_EVENT):
                if worker := entry.dagster_event.engine_event_data.metadata.get("Celery worker"):
                    workers_by_step[entry.step_key].append(worker.value)
        return workers_by_step


class ClusterUpdate(NamedTuple):
    run_directory: Path
    run_ids: set
    build_times_before_kill: dict


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    for package in ("dagster_celery", "dagster_postgres", "torch"):
        servers.require_installed(find_spec(package), package)
    directory = tmp_path_factory.mktemp("cluster")
    dagster_home = shutil.copytree(servers.DEPLOY_DIRECTORY / "instance", directory / "instance")
    with ExitStack() as stack:
        monkeypatch = stack.enter_context(pytest.MonkeyPatch.context())
        variables = stack.enter_context(servers.start_gcs_emulator(directory)) | {
            "NEGCAL_BROKER": stack.enter_context(servers.start_redis(directory)),
            "NEGCAL_POSTGRES": stack.enter_context(servers.start_postgres(directory)),
            "DAGSTER_HOME": dagster_home,
            "NEGCAL_RUN": directory / "run",
            "NEGCAL_BATCH": 2,
            "OMP_NUM_THREADS": 1,
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        cluster = Cluster(directory, stack)
        for name in [*CPU_WORKERS, "gpu@one"]:
            cluster.start_worker(name)
        yield cluster


@pytest.fixture(scope="module")
def study_path(tmp_path_factory):
    fields = {"arms": ["gc", "bias_aware"], "models": ["kmer2", "cnn"], "min_pairs": 30}
    return studies.write_study(tmp_path_factory.mktemp("study"), proteins=3, sites=80, **fields)


def run_locally(study_path, run_directory, **options):
    environment = {name: value for name, value in os.environ.items() if name != "NEGCAL_BROKER"}
    arguments = ["run", study_path, "--out", run_directory, "--workers", 1]
    studies.run_negcal(*arguments, env=environment, **options)
    return run_directory


@pytest.fixture(scope="module")
def local_run(cluster, study_path, tmp_path_factory):
    return run_locally(study_path, tmp_path_factory.mktemp("local"))


def read_build_times(run_directory):
    store = StudyContext(run_directory).cache.store
    paths = [name.removesuffix(".json") for name in store.list_names() if name.endswith(".json")]
    return {path: record.built_at for path in paths if (record := store.load_record(path))}


@pytest.fixture(scope="module")
def update(cluster, study_path, local_run):
    """A finished `update_study` job. Its gpu worker was killed in its second step, and replaced."""
    run_directory, override = cluster.directory / "run", f"store=gs://{servers.BUCKET}/run"
    studies.run_negcal("run", study_path, "--out", run_directory, "--set", override, "--set-up")
    assert read_build_times(run_directory) == {}
    earlier_run_ids = cluster.get_run_ids()
    job_args = ["job", "execute", "-m", "negcal_assets.definitions", "-j", "update_study"]
    process = cluster.start_process([*servers.DAGSTER_COMMAND, *job_args], "update")

    def is_in_second_step():
        assert process.poll() is None, cluster.read_log("update")
        return cluster.count_received_steps("gpu@one") >= 2 and cluster.is_computing("gpu@one")

    wait_until(is_in_second_step, "gpu@one's second step", timeout_seconds=UPDATE_TIMEOUT_SECONDS)
    servers.kill_process_tree(cluster.workers["gpu@one"])
    build_times = {
        path: time for path, time in read_build_times(run_directory).items() if ".fit-" not in path
    }
    cluster.start_worker("gpu@two")
    assert process.wait(UPDATE_TIMEOUT_SECONDS) == 0, cluster.read_log("update")
    return ClusterUpdate(run_directory, cluster.get_run_ids() - earlier_run_ids, build_times)


def test_tables_equal_those_of_a_local_run(update, local_run):
    run_directory = update.run_directory
    assert set(studies.read_result_table(run_directory, "nested_auroc").model) == {"kmer2", "cnn"}
    assert studies.read_result_files(run_directory) == studies.read_result_files(local_run)
    assert not (run_directory / "store").exists()


def test_cpu_steps_use_both_cpu_workers_and_cnn_steps_use_neither(cluster, update):
    workers_by_step = cluster.get_workers_by_step(update.run_ids)
    assert set(workers_by_step["cells"]) == CPU_WORKERS
    assert set(workers_by_step.pop("cnn_cells")) == {"gpu@one", "gpu@two"}
    assert {"study_inputs", "windows", "site_pool", "spans"} <= set(workers_by_step)
    assert {worker for workers in workers_by_step.values() for worker in workers} == CPU_WORKERS


def test_step_of_a_killed_worker_is_retried_without_rebuilding_stored_results(cluster, update):
    attempts = [cluster.get_workers_by_step([run_id]).get("cnn_cells") for run_id in update.run_ids]
    assert attempts.count(["gpu@one", "gpu@two"]) == 1
    assert all(cluster.instance.get_run_by_id(run_id).is_success for run_id in update.run_ids)
    assert any(path.startswith("scores/cnn/") for path in update.build_times_before_kill)
    assert update.build_times_before_kill.items() <= read_build_times(update.run_directory).items()
    recorded = cluster.instance.get_materialized_partitions(dg.AssetKey(["cnn", "nested_auroc"]))
    assert len(recorded) == 2 * len(StudyContext(update.run_directory).datasets)


def test_commands_read_a_store_in_gcs(update, local_run):
    run_directory = update.run_directory
    cell_options = ("--dataset", next(iter(StudyContext(run_directory).datasets)), "--arm", "gc")
    exported = studies.run_negcal("export", run_directory, *cell_options).stdout
    assert exported == studies.run_negcal("export", local_run, *cell_options).stdout
    assert "contribution" in studies.run_negcal("explain", run_directory, *cell_options).stdout
    studies.run_negcal("verify", run_directory)


def test_dataset_failure_is_isolated_even_if_a_step_is_killed(cluster, update, tmp_path):
    study_path = studies.write_study(
        tmp_path, proteins=3, sites=80, arms=["gc", "bias_aware"], models=["kmer2"], min_pairs=30
    )
    corrupted = next(iter(studies.build_study(study_path, tmp_path / "names").datasets.values()))
    (tmp_path / corrupted.peaks).write_text("<html>Not found</html>\n")
    run_directory, earlier_run_ids = tmp_path / "out", cluster.get_run_ids()
    options = ["--out", run_directory, "--set", f"store=gs://{servers.BUCKET}/corrupted"]
    command = [*studies.NEGCAL_COMMAND, "run", study_path, *options, "--cluster"]
    process = cluster.start_process(command, "corrupted")
    wait_until(lambda: cluster.is_computing("cpu@one"), "a step on cpu@one", timeout_seconds=180)
    for step in psutil.Process(cluster.workers["cpu@one"].pid).children():
        step.kill()  # like the out-of-memory killer, which leaves the worker's main process
    assert process.wait(UPDATE_TIMEOUT_SECONDS) == 1
    assert "Traceback" not in cluster.read_log("corrupted")

    assert any(
        len(workers) == 2
        for run_id in cluster.get_run_ids() - earlier_run_ids
        for workers in cluster.get_workers_by_step([run_id]).values()
    )
    left_out = studies.read_result_table(run_directory, "left_out")
    assert set(left_out[left_out.status == "failed"].dataset) == {corrupted.dataset}
    assert len(studies.read_result_table(run_directory, "nested_auroc")) > 0
    local_run = run_locally(study_path, tmp_path / "local", status=1)
    assert studies.read_result_files(run_directory) == studies.read_result_files(local_run)
