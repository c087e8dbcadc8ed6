"""Timing and memory measurement, shared by the benchmarks in this directory."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

NEGCAL_COMMAND = [sys.executable, "-m", "negcal_assets"]
RECIPE_COMMAND = [sys.executable, str(Path(__file__).with_name("recipe.py"))]
POLL_SECONDS = 0.2
# A command is polled faster at first, so that the measurements of a short one are precise.
INITIAL_POLL_SECONDS, INITIAL_PERIOD_SECONDS = 0.005, 2


@dataclass(frozen=True)
class CommandMeasurement:
    """`peak_gb` is summed over the process tree, and excludes mapped files such as the genome."""

    seconds: float
    peak_gb: float
    stdout: str


def measure_command(
    command: Sequence[object], extra_env: Mapping[str, object] | None = None
) -> CommandMeasurement:
    """Run `command` with `extra_env` added to the environment. Exit with its output if it fails."""
    arguments = list(map(str, command))
    env = {**os.environ, **{name: str(value) for name, value in (extra_env or {}).items()}}
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time, peak_bytes = time.perf_counter(), 0
        process = subprocess.Popen(arguments, stdout=stdout, stderr=stderr, env=env)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, _get_private_memory_bytes(process.pid))
            is_initial = time.perf_counter() - start_time <= INITIAL_PERIOD_SECONDS
            with suppress(subprocess.TimeoutExpired):
                process.wait(INITIAL_POLL_SECONDS if is_initial else POLL_SECONDS)
        seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            sys.exit(
                f"{' '.join(arguments)} failed with exit status {process.returncode}:\n"
                f"{stdout.read()}{stderr.read()}"
            )
        return CommandMeasurement(seconds, peak_bytes / 1e9, stdout.read())


def get_cold_cache_env(temporary_directory: Path) -> dict[str, Path]:
    """Return the environment variables of a run with no prepared reference or compiled code."""
    return {
        "NEGCAL_CACHE": temporary_directory / "cache",
        "NUMBA_CACHE_DIR": temporary_directory / "numba",
    }


def time_recipe_study(study_file: Path, worker_count: int, output_file: Path) -> float:
    """Run `recipe.py study` on the study's inputs, and return the seconds that it reports."""
    from negcal_assets.config.study import read_study

    study = read_study(study_file)
    command = [*RECIPE_COMMAND, "study", study.genome, study.annotation, study.datasets]
    command += ["--workers", worker_count, "--out", output_file]
    return json.loads(measure_command(command).stdout)["seconds"]


def time_function(
    function: Callable[[], object],
    repeat_count: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Return the minimum seconds on `clock` of `repeat_count` calls of `function`."""

    def time_call() -> float:
        start_time = clock()
        function()
        return clock() - start_time

    return min(time_call() for _ in range(repeat_count))


def describe_machine() -> str:
    """Return the CPU model, the core count and the Python version."""
    cpuinfo, cpu_model = Path("/proc/cpuinfo"), platform.processor()
    if cpuinfo.exists():
        cpu_model = cpuinfo.read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
    return f"{cpu_model}, {os.cpu_count()} cores, Python {platform.python_version()}"


def _get_private_memory_bytes(pid: int) -> int:
    """Return the resident, unshared memory of process `pid` and its descendants."""
    total_bytes = 0
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            memory = process.memory_info()
            total_bytes += memory.rss - getattr(memory, "shared", 0)
    return total_bytes
