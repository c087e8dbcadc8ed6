"""Every arm with every control from a cold cache, against the recipe's three arms and no control.

    python benchmarks/full_scale.py FULL && python benchmarks/controls.py FULL/study.yaml --recipe

A cold cache has no prepared reference and no compiled code.
"""

import argparse
import os
import tempfile
from pathlib import Path

import pandas as pd
from measure import (
    NEGCAL_COMMAND,
    describe_machine,
    get_cold_cache_env,
    measure_command,
    time_recipe_study,
)

from negcal_assets.negatives.registry import PROTOCOLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, help="a new directory in which to keep the run")
    baseline = parser.add_mutually_exclusive_group()
    baseline.add_argument("--recipe", action="store_true", help="also time `recipe.py study`")
    baseline.add_argument("--recipe-seconds", type=float, help="the recipe's time on this machine")
    args = parser.parse_args()
    if args.out and args.out.exists():
        parser.error(f"--out {args.out} already exists. A cold run needs a new directory.")
    print(describe_machine())
    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory = Path(directory_name)
        run_directory = args.out or temporary_directory / "run"
        env = get_cold_cache_env(temporary_directory)
        command = [*NEGCAL_COMMAND, "run", args.study, "--workers", args.workers]
        command += ["--out", run_directory]
        command += ["--set", f"arms={','.join(PROTOCOLS)}", "--set", "controls=all"]
        cold_run, cpu_times = measure_command(command, env), os.times()
        cpu_seconds = cpu_times.children_user + cpu_times.children_system
        print(
            f"negcal, cold: {cold_run.seconds:.0f} s, {cpu_seconds:.0f} s of CPU, "
            f"{cold_run.peak_gb:.2f} GB"
        )
        index = pd.read_csv(run_directory / "results" / "controls" / "index.tsv", sep="\t")
        print(f"{len(PROTOCOLS)} arms, controls: {index.status.value_counts().to_dict()}")
        print(f"negcal, unchanged: {measure_command(command, env).seconds:.1f} s", flush=True)
        recipe_seconds = args.recipe_seconds
        if args.recipe:
            recipe_output = temporary_directory / "recipe.tsv"
            recipe_seconds = time_recipe_study(args.study, args.workers, recipe_output)
        if recipe_seconds:
            time_ratio = cold_run.seconds / recipe_seconds
            print(f"recipe: {recipe_seconds:.0f} s. negcal took {time_ratio:.2f} of that.")


if __name__ == "__main__":
    main()
