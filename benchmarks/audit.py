"""The audit's start-up time, its speed relative to the recipe, and its scaling to 10^6 windows.

    python benchmarks/audit.py                          # simulated windows
    python benchmarks/audit.py --windows CELL.tsv       # compare speeds on this windows table
    python benchmarks/audit.py --only speed --cpu       # CPU seconds, for a busy machine

Prints one JSON object. Each time is the minimum of its repeats, after a warm-up, on one thread.
`function` excludes imports and file reading for both implementations; `process` includes them.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import recipe
from measure import NEGCAL_COMMAND, RECIPE_COMMAND, time_function
from threadpoolctl import threadpool_limits

import negcal_assets
from negcal_assets.core.sequences import Sequences

SINGLE_THREAD_ENV = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# A child process inherits its parent's peak memory, so this small process launches the command.
LAUNCHER_SCRIPT = """
import json, resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
seconds = time.perf_counter() - start_time
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss]))
"""
MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
SCALING_ROW_COUNTS = (100_000, 1_000_000)
MOTIF_CODES = [3, 2, 1, 0, 3, 2]  # UGCAUG


@dataclass(frozen=True)
class Timer:
    """Reports the minimum time of `repeat_count` runs, after one warm-up run."""

    repeat_count: int
    use_cpu_time: bool

    def time_function(self, function: Callable[[], object]) -> float:
        """Return the seconds of a call of `function`."""
        function()
        clock = time.process_time if self.use_cpu_time else time.perf_counter
        return time_function(function, self.repeat_count, clock)

    def measure_process(self, command: list[Any]) -> tuple[float, float]:
        """Return the seconds of `command`, and its peak memory in GB."""
        launcher = [sys.executable, "-c", LAUNCHER_SCRIPT, *map(str, command)]
        _, *runs = (
            json.loads(subprocess.check_output(launcher, env=SINGLE_THREAD_ENV))
            for _ in range(1 + self.repeat_count)
        )
        wall_seconds, cpu_seconds, max_rss = zip(*runs, strict=True)
        seconds = min(cpu_seconds if self.use_cpu_time else wall_seconds)
        return seconds, max(max_rss) * MAXRSS_UNIT_BYTES / 1e9


def simulate_windows(row_count: int) -> pd.DataFrame:
    """Return a table in `negcal export` format. GC varies, and half the positives have a motif."""
    rng, row_indices = np.random.default_rng(7), np.arange(row_count)
    labels, shape = 1 - row_indices % 2, (row_count, recipe.WIDTH)
    gc_content = rng.beta(10 + labels, 10)[:, None]
    is_gc = rng.random(shape, np.float32) < gc_content
    is_g_or_u = rng.integers(2, size=shape, dtype="u1")
    codes = np.where(is_gc, 1 + is_g_or_u, 3 * is_g_or_u)
    motif_rows = row_indices[::4]
    motif_starts = rng.integers(recipe.WIDTH - len(MOTIF_CODES), size=len(motif_rows))
    codes[motif_rows[:, None], motif_starts[:, None] + np.arange(len(MOTIF_CODES))] = MOTIF_CODES
    pairs = row_indices // 2
    chromosomes = pd.Series(np.array(list(recipe.FOLD_OF))[pairs % len(recipe.FOLD_OF)])
    starts = pd.Series(rng.permutation(row_count) * 200)
    ends = starts + recipe.WIDTH
    return pd.DataFrame(
        {
            "id": chromosomes + ":" + starts.astype(str) + "-" + ends.astype(str) + "(+)",
            "chrom": chromosomes,
            "start": starts,
            "end": ends,
            "strand": "+",
            "region": "intron",
            "label": labels,
            "pair": pairs,
            "fold": chromosomes.map(recipe.FOLD_OF),
            "sequence": Sequences.from_matrix(codes).to_strings(),
        }
    )


def measure_start_up(timer: Timer) -> dict[str, float]:
    """Compare `negcal --help` with importing Dagster."""
    help_seconds, _ = timer.measure_process([*NEGCAL_COMMAND, "--help"])
    import_seconds, _ = timer.measure_process([sys.executable, "-c", "import dagster"])
    return {
        "help_seconds": help_seconds,
        "import_dagster_seconds": import_seconds,
        "share": help_seconds / import_seconds,
    }


def measure_speed(timer: Timer, windows_file: Path) -> dict[str, Any]:
    """Compare the audit with the recipe on `windows_file`, as functions and as processes."""
    windows = pd.read_csv(windows_file, sep="\t")
    audit_timer = replace(timer, repeat_count=5 * timer.repeat_count)
    timings = {
        "function": (
            audit_timer.time_function(lambda: negcal_assets.audit(windows, ["kmer4"])),
            timer.time_function(lambda: recipe.estimate(windows, 4, 1e-4)),
        ),
        "process": (
            timer.measure_process([*NEGCAL_COMMAND, "audit", windows_file])[0],
            timer.measure_process([*RECIPE_COMMAND, "estimate", windows_file])[0],
        ),
    }
    return {"windows": len(windows)} | {
        scope: {
            "audit_seconds": audit_seconds,
            "recipe_seconds": recipe_seconds,
            "times_faster": recipe_seconds / audit_seconds,
        }
        for scope, (audit_seconds, recipe_seconds) in timings.items()
    }


def measure_scaling(timer: Timer, temporary_directory: Path) -> dict[str, Any]:
    """Time the default audit at each size, with all columns and with only sequence and label."""
    results: dict[str, Any] = {"with_folds": {}, "bare": {}}
    path = temporary_directory / "scale.tsv"
    for row_count in SCALING_ROW_COUNTS:
        windows = simulate_windows(row_count)
        for layout, table in (("with_folds", windows), ("bare", windows[["sequence", "label"]])):
            table.to_csv(path, sep="\t", index=False)
            process_seconds, peak_gb = timer.measure_process([*NEGCAL_COMMAND, "audit", path])
            results[layout][row_count] = {
                "process": process_seconds,
                "function": timer.time_function(partial(negcal_assets.audit, path)),
                "peak_gb": peak_gb,
            }
    for by_size in results.values():
        small, large = by_size.values()
        by_size["growth"] = {
            scope: large[scope] / small[scope] for scope in ("process", "function")
        }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--windows", type=Path, help="default: 10,000 simulated windows")
    parser.add_argument("--only", choices=("start_up", "speed", "scale"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="CPU seconds, not wall seconds")
    args = parser.parse_args()
    threadpool_limits(1)
    timer = Timer(args.repeats, args.cpu)
    with tempfile.TemporaryDirectory() as temporary_directory:
        windows_file = args.windows or Path(temporary_directory, "windows.tsv")
        if not args.windows:
            simulate_windows(10_000).to_csv(windows_file, sep="\t", index=False)
        benchmarks = {
            "start_up": partial(measure_start_up, timer),
            "speed": partial(measure_speed, timer, windows_file),
            "scale": partial(measure_scaling, timer, Path(temporary_directory)),
        }
        results = {name: run() for name, run in benchmarks.items() if args.only in (None, name)}
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
