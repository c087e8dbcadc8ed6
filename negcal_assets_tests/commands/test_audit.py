"""The options and output formats of `negcal audit`, on one simulated dataset."""

import io
import subprocess
import sys

import pandas as pd
import pytest

from negcal_assets import audit
from negcal_assets.stats.nested import RESULT_COLUMNS
from negcal_assets_tests.simulated_windows import (
    assert_same_measures,
    compute_motif_score,
    get_audit_output,
    get_measure,
    run_audit_command,
    simulate_windows,
    write_table,
)

WINDOWS = simulate_windows().assign(custom=compute_motif_score)


@pytest.fixture
def windows_path(tmp_path):
    return write_table(WINDOWS, tmp_path / "cell.tsv")


def test_each_output_format_matches_the_python_api(windows_path):
    expected = audit(WINDOWS).table
    tsv_result = run_audit_command(windows_path, "--format", "tsv")
    actual = pd.read_csv(io.StringIO(tsv_result.stdout), sep="\t")
    assert tuple(actual)[: len(RESULT_COLUMNS)] == RESULT_COLUMNS
    assert "Composition alone" in tsv_result.stderr
    assert list(actual.model) == ["kmer4", "kmer4", "kmer2", "kmer2"]
    assert_same_measures(actual, expected)
    assert_same_measures(get_audit_output(windows_path), expected)
    text_output = run_audit_command(windows_path).stdout
    assert f"{expected.contribution[0]:+.4f}" in text_output
    assert "5, as given" in text_output


def test_options_select_the_models_cell_names_and_output_table(windows_path):
    arguments = [windows_path, "--model", "kmer3", "--model", "{name: kmer5, cross_fit: false}"]
    output = get_audit_output(*arguments, "--dataset", "QKI", "--arm", "gc")
    assert list(output.model) == ["kmer3", "kmer3", "kmer5"]
    assert (output.dataset[0], output.arm[0]) == ("QKI", "gc")
    assert list(get_audit_output(*arguments, "--show", "comparisons").estimator) == ["two_stage"]


def test_the_seed_changes_the_result_without_folds_or_coordinates(tmp_path):
    path = write_table(WINDOWS[["sequence", "label"]], tmp_path / "cell.tsv")
    assert (
        get_audit_output(path).model_auroc[0] != get_audit_output(path, "--seed", 8).model_auroc[0]
    )


def test_a_neural_model_reports_progress_and_runs_on_folds_and_on_a_split(tmp_path):
    pytest.importorskip("torch")
    sequences = [sequence[index % 9 :] for index, sequence in enumerate(WINDOWS.sequence[:200])]
    table = WINDOWS[:200].assign(sequence=sequences)
    result = run_audit_command(write_table(table, tmp_path / "cell.tsv"), "--model", "cnn")
    assert "cnn    cross_fit" in result.stdout
    assert "100%" in result.stderr
    split_table = table.assign(split=["train"] * 140 + ["test"] * 60).drop(columns="fold")
    assert 0 < get_measure(audit(split_table, ["cnn"]).table, "cnn", "held_out", "model_auroc") < 1


@pytest.mark.parametrize("delimiter", " \t")
def test_a_table_with_r_row_names_gives_the_same_measures(delimiter, tmp_path):
    table = simulate_windows()[["sequence", "label", "fold"]].rename(index=str)
    r_options = {"sep": delimiter, "index": True, "index_label": False, "quoting": 2}
    path = write_table(table, tmp_path / "r", **r_options)
    assert_same_measures(audit(path).table, audit(table).table)


def test_help_and_the_audit_import_only_what_they_need(windows_path):
    script = f"""
import sys, negcal_assets.cli
assert not {{"numpy", "pandas"}} & set(sys.modules)
negcal_assets.audit({str(windows_path)!r})
assert not {{"dagster", "sklearn", "torch", "pyranges"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
