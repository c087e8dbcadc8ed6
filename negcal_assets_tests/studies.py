"""Helpers that write and build small simulated studies, and run the CLI in a subprocess."""

import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pandas as pd
import yaml

from negcal_assets.config.study import read_study
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.execution import build_cells, get_model_groups
from negcal_assets.pipeline.stages import results
from negcal_assets.pipeline.study_setup import set_up_study
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.sources.simulated import write_simulated_study
from negcal_assets.storage.run_directory import initialize_run_directory

NEGCAL_COMMAND = [sys.executable, "-m", "negcal_assets"]


def run_negcal(*args, status=0, **subprocess_options):
    """Run the CLI, assert that it exits with `status` and no traceback, and return the process."""
    process = subprocess.run(
        [*NEGCAL_COMMAND, *map(str, args)], capture_output=True, text=True, **subprocess_options
    )
    assert process.returncode == status, process.stdout + process.stderr
    assert "Traceback" not in process.stderr, process.stderr
    return process


def write_study(directory, *, proteins=4, sites=250, **fields):
    """Write simulated inputs and a study file with the extra `fields`, and return the file's path.

    The default has six datasets: SIM01 and SIM04 in both cell lines, SIM02_simB and SIM03_simA.
    """
    study = write_simulated_study(directory, proteins=proteins, sites=sites)
    (directory / "study.yaml").write_text(yaml.safe_dump({**study, "min_pairs": 100, **fields}))
    return directory / "study.yaml"


def build_study(study_file, run_directory, *overrides):
    """Build store/ and results/ in process, without Dagster, and return a read-only context."""
    initialize_run_directory(run_directory)
    set_up_study(run_directory, read_study(study_file, overrides))
    context = StudyContext(run_directory, can_build=True, retry_failures=True)
    cells = list(product(context.datasets, context.study.arms))
    for model_group in get_model_groups(context.study):
        list(build_cells(context, WorkerPool(1), model_group, cells))
    results.build_spans(context)
    return StudyContext(run_directory)


def copy_directory(run_directory, destination):
    """Copy a run so that a test can modify it. The copy still reads the original input files."""
    return Path(shutil.copytree(run_directory, destination))


def read_result_table(run_directory, name):
    """Return results/NAME.tsv as a DataFrame."""
    return pd.read_csv(Path(run_directory) / "results" / f"{name}.tsv", sep="\t")


def read_result_files(run_directory):
    """Return the text of each results/*.tsv by file name."""
    return {path.name: path.read_text() for path in (Path(run_directory) / "results").glob("*.tsv")}
