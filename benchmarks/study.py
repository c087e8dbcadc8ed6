"""A whole study from a cold cache, unchanged, and from a warm cache, against `recipe.py study`.

    python benchmarks/full_scale.py FULL && python benchmarks/study.py FULL/study.yaml

A cold cache has no prepared reference and no compiled code.
"""

import argparse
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

RUN_DIRECTORY_NAMES = {"cold": "first", "unchanged": "first", "warm cache": "second"}


def print_pair_counts(label: str, results_file: Path) -> None:
    cells = pd.read_csv(results_file, sep="\t").drop_duplicates(["dataset", "arm"])
    pair_counts = cells.groupby("arm").pairs.sum().to_dict()
    print(f"{label}: {cells.dataset.nunique()} datasets, pairs {pair_counts}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--no-recipe", action="store_true")
    args = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory = Path(directory_name)
        env = get_cold_cache_env(temporary_directory)
        command = [*NEGCAL_COMMAND, "run", args.study, "--workers", args.workers, "--out"]
        runs = {
            label: measure_command([*command, temporary_directory / name], env)
            for label, name in RUN_DIRECTORY_NAMES.items()
        }
        for label, run in runs.items():
            print(f"negcal, {label}: {run.seconds:.1f} s, {run.peak_gb:.2f} GB", flush=True)
        print_pair_counts("negcal", temporary_directory / "first" / "results" / "nested_auroc.tsv")
        if args.no_recipe:
            return
        recipe_output = temporary_directory / "recipe.tsv"
        recipe_seconds = time_recipe_study(args.study, args.workers, recipe_output)
        speedup = recipe_seconds / runs["cold"].seconds
        print(f"recipe: {recipe_seconds:.0f} s, which is {speedup:.1f} times the cold run")
        print_pair_counts("recipe", recipe_output)


if __name__ == "__main__":
    main()
