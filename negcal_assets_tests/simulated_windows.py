"""Simulated windows, writers for their file formats, and an in-process `negcal audit`."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from negcal_assets import cli

MOTIF = "UGCAUG"


def simulate_windows(row_count=600, length=50, seed=0):
    """Return a table in the export format, with 10 chromosomes and 5 folds.

    Even rows are positives, each followed by its negative. Positives have 55% GC against 50%, and
    80% of them have MOTIF inserted.
    """
    rng, indices = np.random.default_rng(seed), np.arange(row_count)
    labels, pairs, sequences = 1 - indices % 2, indices // 2, []
    for is_positive in labels:
        gc = 0.5 + 0.05 * is_positive
        bases = rng.choice(list("ACGU"), length, p=np.array([1 - gc, gc, gc, 1 - gc]) / 2)
        if is_positive and rng.random() < 0.8:
            motif_start = rng.integers(length - len(MOTIF) + 1)
            bases[motif_start : motif_start + len(MOTIF)] = list(MOTIF)
        sequences.append("".join(bases))
    chromosomes, starts = [f"chr{1 + pair % 10}" for pair in pairs], 100 + indices * (length + 10)
    return pd.DataFrame(
        {
            "id": [
                f"{chromosome}:{start}-{start + length}(+)"
                for chromosome, start in zip(chromosomes, starts, strict=True)
            ],
            "chrom": chromosomes,
            "start": starts,
            "end": starts + length,
            "strand": "+",
            "region": "intron",
            "label": labels,
            "pair": pairs,
            "fold": pairs % 5,
            "sequence": sequences,
        }
    )


def compute_motif_score(table, seed=1):
    """Return standard normal noise for each row, plus 2 where the sequence contains MOTIF."""
    noise = np.random.default_rng(seed).normal(size=len(table))
    return 2 * table.sequence.str.contains(MOTIF) + noise


def write_table(table, path, **csv_options):
    """Write `table` to `path`, by default as TSV without an index, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, **{"sep": "\t", "index": False, **csv_options})
    return path


def write_fasta(table, path, header="{id}"):
    """Write `table` as FASTA and return `path`. `header` is a format string over the columns."""
    records = table.to_dict("records")
    path.write_text("".join(f">{header.format(**row)}\n{row['sequence']}\n" for row in records))
    return path


def write_class_files(table, directory, prefix="", header="{id}"):
    """Write one FASTA file per class, and return the audit arguments that name the two files."""
    arguments = []
    for label, option in ((1, f"{prefix}positives"), (0, f"{prefix}negatives")):
        path = write_fasta(table[table.label == label], directory / f"{option}.fa", header)
        arguments += [f"--{option}", path]
    return arguments


def run_audit_command(*arguments, status=0):
    """Run `negcal audit`, assert that it exits with `status`, and return its stdout and stderr."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        patch("sys.argv", ["negcal", "audit", *map(str, arguments)]),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as raised,
    ):
        cli.main()
    assert raised.value.code == status, stderr.getvalue()
    return SimpleNamespace(stdout=stdout.getvalue(), stderr=stderr.getvalue())


def get_audit_output(*arguments, status=0):
    """Run `negcal audit --format json`, and return its output as a DataFrame."""
    result = run_audit_command(*arguments, "--format", "json", status=status)
    return pd.DataFrame(json.loads(result.stdout))


def get_audit_error(*arguments):
    """Assert that `negcal audit` exits with status 2 and an empty stdout, and return its stderr."""
    result = run_audit_command(*arguments, status=2)
    assert not result.stdout
    return result.stderr


def get_measure(table, model, estimator, column="contribution"):
    """Return `column` of the row of a result table for `model` and `estimator`."""
    return table.set_index(["model", "estimator"]).loc[(model, estimator), column]


def assert_same_measures(actual, expected):
    """Assert that two result tables have equal estimators, AUROCs and contributions, row by row."""
    columns = ["composition_auroc", "model_auroc", "contribution"]
    assert list(actual.estimator) == list(expected.estimator)
    np.testing.assert_allclose(actual[columns], expected[columns], atol=1e-4)
