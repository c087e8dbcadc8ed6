"""negcal's cross-fitted CNN (15 networks) against the recipe's 5-fold CNN, on one CPU core.

    python benchmarks/cnn.py --loci ../shared/data/loci --seeds 3    # accuracy, and small cells
    python benchmarks/cnn.py --simulated 50000                       # a large cell, and memory
    python benchmarks/cnn.py CELL.tsv [CELL.tsv ...]

A cell is a windows table with `sequence`, `label` and `fold` columns, as `recipe.py negatives`
writes it. Prints a row for each cell and seed, then one JSON summary.
The implementations run alternately, each in a new process for each cell. Times exclude imports,
file reading and a warm-up. Peak memory is that of the whole process.
"""

import argparse
import gzip
import json
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import recipe

WARM_UP_ROW_COUNT = 4  # per fold and label
LOCI_CELL_COUNT = 10
MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


def write_largest_cells(loci_directory: Path, output_directory: Path) -> list[Path]:
    """Write the loci study's largest dinuc cells, built by the recipe, and return their paths."""
    from pyfaidx import Fasta

    genome_file = output_directory / "genome.fa"
    with (
        gzip.open(loci_directory / "genome.fa.gz") as source,
        genome_file.open("wb") as destination,
    ):
        shutil.copyfileobj(source, destination)
    genome = Fasta(genome_file)
    regions = recipe.read_regions(str(loci_directory / "annotation.gtf.gz"))
    peak_files = pd.read_csv(loci_directory / "datasets.tsv", sep="\t", index_col="dataset").peaks
    cell_sizes = pd.read_csv(loci_directory / "expected.tsv", sep="\t").query("arm == 'dinuc'")
    datasets = cell_sizes.nlargest(LOCI_CELL_COUNT, "pairs").dataset
    cell_files = [output_directory / f"{dataset}.tsv" for dataset in datasets]
    for cell_file in cell_files:
        peaks = recipe.read_peaks(loci_directory / peak_files[cell_file.stem])
        windows = recipe.build_arm(genome, regions, peaks, "dinuc", 7)
        windows.to_csv(cell_file, sep="\t", index=False)
    return cell_files


def write_simulated_cell(row_count: int, output_directory: Path) -> Path:
    """Write a cell of uniform bases with a motif in half of the positives, and return its path."""
    rng, motif = np.random.default_rng(7), list("UGCAUG")
    bases = rng.choice(list("ACGU"), (row_count, recipe.WIDTH))
    for sequence in bases[1::4]:
        start = rng.integers(recipe.WIDTH - len(motif))
        sequence[start : start + len(motif)] = motif
    indices, cell_file = np.arange(row_count), output_directory / "simulated.tsv"
    columns = {
        "sequence": list(map("".join, bases)),
        "label": indices % 2,
        "fold": indices // 2 % 5,
    }
    pd.DataFrame(columns).to_csv(cell_file, sep="\t", index=False)
    return cell_file


def train_negcal_cnn(windows: pd.DataFrame, seed: int) -> float:
    """Cross-fit negcal's CNN, and return its out-of-fold AUROC."""
    # Imported here, so that these modules do not count towards the recipe's peak memory.
    from negcal_assets.core.sequences import Sequences
    from negcal_assets.models.base import TrainingTask, fit_score_matrix
    from negcal_assets.models.cnn import ConvolutionalModel
    from negcal_assets.stats.auroc import compute_auroc
    from negcal_assets.stats.nested import get_out_of_fold_scores

    sequences = Sequences.from_strings(list(windows.sequence))
    task = TrainingTask(sequences, windows.label.to_numpy(), windows.fold.to_numpy(), seed)
    scores = fit_score_matrix(ConvolutionalModel("cpu"), task)
    return compute_auroc(task.labels, get_out_of_fold_scores(scores, task.folds))


def train_recipe_cnn(windows: pd.DataFrame, seed: int) -> float:
    """Cross-validate the recipe's CNN, and return its out-of-fold AUROC."""
    return recipe.cnn(windows, seed)["model_auroc"]


IMPLEMENTATIONS = {"recipe": train_recipe_cnn, "negcal": train_negcal_cnn}


def measure_training(implementation: str, cell_file: Path, seed_count: int) -> pd.DataFrame:
    """Return the AUROC, times and peak memory for each seed, prefixed with `implementation`."""
    train, windows = IMPLEMENTATIONS[implementation], pd.read_csv(cell_file, sep="\t")
    train(windows.groupby(["fold", "label"]).head(WARM_UP_ROW_COUNT), 0)
    rows = []
    for seed in range(1, seed_count + 1):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        auroc = train(windows, seed)
        seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_UNIT_BYTES / 1e6
        rows.append((cell_file.stem, len(windows), seed, auroc, seconds, cpu_seconds, peak_mb))
    index_columns = ["cell", "windows", "seed"]
    table = pd.DataFrame(
        rows, columns=[*index_columns, "auroc", "seconds", "cpu_seconds", "peak_mb"]
    )
    return table.set_index(index_columns).add_prefix(f"{implementation}_")


def measure_in_subprocess(implementation: str, cell_file: Path, seed_count: int) -> pd.DataFrame:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(measure_training, implementation, cell_file, seed_count).result()


def print_comparison(cell_files: list[Path], seed_count: int) -> None:
    tables: list[pd.DataFrame] = []
    for cell_file in cell_files:
        table = pd.concat(
            [measure_in_subprocess(name, cell_file, seed_count) for name in IMPLEMENTATIONS], axis=1
        )
        table["time_ratio"] = table.negcal_seconds / table.recipe_seconds
        print(table.round(4).to_csv(sep="\t", header=not tables), end="", flush=True)
        tables.append(table)
    runs = pd.concat(tables)
    auroc_differences = runs.negcal_auroc - runs.recipe_auroc
    summary = {
        "time_ratio": runs.negcal_seconds.sum() / runs.recipe_seconds.sum(),
        "cpu_time_ratio": runs.negcal_cpu_seconds.sum() / runs.recipe_cpu_seconds.sum(),
        "negcal_auroc": runs.negcal_auroc.mean(),
        "recipe_auroc": runs.recipe_auroc.mean(),
        "auroc_gap": auroc_differences.mean(),
        "auroc_gap_standard_error": auroc_differences.sem() if len(runs) > 1 else None,
        "negcal_peak_mb": runs.negcal_peak_mb.max(),
        "recipe_peak_mb": runs.recipe_peak_mb.max(),
    }
    print(json.dumps(summary))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cells", nargs="*", type=Path)
    parser.add_argument("--loci", type=Path, help="add this study's ten largest dinuc cells")
    parser.add_argument("--simulated", type=int, metavar="WINDOWS", help="add a simulated cell")
    parser.add_argument("--seeds", type=int, default=1, help="use seeds 1 to SEEDS")
    args = parser.parse_args()
    if not (args.cells or args.loci or args.simulated):
        parser.error("at least one of a cell file, --loci and --simulated is required")
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
    with tempfile.TemporaryDirectory() as temporary_directory:
        cell_files = list(args.cells)
        if args.loci:
            cell_files += write_largest_cells(args.loci, Path(temporary_directory))
        if args.simulated:
            cell_files.append(write_simulated_cell(args.simulated, Path(temporary_directory)))
        print_comparison(cell_files, args.seeds)


if __name__ == "__main__":
    main()
