"""The worker pool, with real processes."""

import os
import subprocess
import sys
import time

import psutil
import pytest

from negcal_assets.core.errors import NegcalError
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets_tests.servers import is_running, wait_until


def report_half_and_wait(context, release_path):
    context.report_progress(0.5)
    wait_until(release_path.exists, "the parent's receipt of the progress", timeout_seconds=60)


def exit_abruptly(context):
    os._exit(1)


def sleep_and_get_pid(context, seconds):
    time.sleep(seconds)
    return os.getpid()


def test_progress_within_a_job_reaches_the_parent(small_run, tmp_path):
    release_path, fractions = tmp_path / "release", []

    def report_progress(fraction):
        fractions.append(fraction)
        release_path.touch()

    with WorkerPool(2) as workers:
        context, jobs = StudyContext(small_run), [(release_path,)] * 2
        list(workers.map_unordered(context, report_half_and_wait, jobs, report_progress))
    assert (fractions[0], fractions[-1]) == (0.25, 1)


def test_dead_worker_raises_an_error_and_the_pool_restarts(small_run):
    context = StudyContext(small_run)
    with WorkerPool(2) as workers:
        with pytest.raises(NegcalError, match="a worker process died"):
            list(workers.map_unordered(context, exit_abruptly, [(), ()]))
        assert len(list(workers.map_unordered(context, sleep_and_get_pid, [(0,), (0,)]))) == 2


def test_exit_with_busy_workers_leaves_no_process_or_warning(small_run):
    script = f"""
import pathlib, psutil
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.workers import WorkerPool
from {__name__} import sleep_and_get_pid
context = StudyContext(pathlib.Path({str(small_run)!r}))
with WorkerPool(2) as workers:
    results = workers.map_unordered(context, sleep_and_get_pid, [(0,), *[(600,)] * 8])
    next(results)
    print(*(child.pid for child in psutil.Process().children()), flush=True)
    input()
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen([sys.executable, "-c", script], text=True, **pipes)
    children = [psutil.Process(int(pid)) for pid in process.stdout.readline().split()]
    _, stderr = process.communicate("\n", timeout=60)
    assert (process.returncode, stderr) == (0, "")
    assert len(children) >= 2
    wait_until(lambda: not any(map(is_running, children)), "the workers' exit", timeout_seconds=10)
