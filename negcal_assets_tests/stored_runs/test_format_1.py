"""Simulated runs that commit 30117e4 stored must open in every later release.

These tests use only the commands and the files on disk. Never relax one to fit a change.
"""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from negcal_assets_tests import studies
from negcal_assets_tests.ui import serve_ui

ARCHIVE = Path(__file__).parent / "format_1.tar.xz"
RUN_NAMES = ["peaks", "benchmark"]
MODELS = ["kmer4", "kmer2", "cnn", "bayes", "supplied"]
ROW_KEYS = ["dataset", "arm", "model", "estimator"]
POINT_ESTIMATES = ["pairs", "composition_auroc", "model_auroc", "combined_auroc", "contribution"]


@pytest.fixture
def root(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def read_point_estimates(run_directory):
    table = pd.read_csv(run_directory / "results" / "nested_auroc.tsv", sep="\t")
    return table.set_index(ROW_KEYS)[POINT_ESTIMATES].sort_index()


def get_passed_checks(run_directory):
    lines = studies.run_negcal("verify", run_directory).stdout.splitlines()
    return {line.split()[0] for line in lines if line.split()[1:2] == ["passed"]}


@pytest.mark.parametrize("name", RUN_NAMES)
def test_verify_passes_and_changes_nothing(root, name):
    run_directory = root / "runs" / name
    files_before = read_files(run_directory)
    assert get_passed_checks(run_directory) >= {
        "store_is_intact",
        "results_are_current",
        "files_match_store",
        "aurocs_recompute",
        "predictors_refit",
        "panel_recomputes",
    }
    assert read_files(run_directory) == files_before


@pytest.mark.parametrize(("name", "models"), [("peaks", MODELS), ("benchmark", MODELS[:2])])
def test_explain_gives_the_stored_numbers(root, name, models):
    run_directory = root / "runs" / name
    output = studies.run_negcal(
        "explain", run_directory, "--dataset", "SIM01_simB", "--arm", "gc"
    ).stdout
    assert "OUT OF DATE" not in output
    contributions = read_point_estimates(run_directory).contribution.loc["SIM01_simB", "gc"]
    assert {model for model, _ in contributions.index} == set(models)
    assert [value for value in contributions if f"{value:+.4f}" not in output] == []


@pytest.mark.parametrize("name", RUN_NAMES)
def test_export_gives_the_same_bytes(root, name):
    studies.run_negcal("export", root / "runs" / name, "--to", root / "cells", "--plan")
    assert read_files(root / "cells") == read_files(root / "exports" / name)


def test_the_ui_loads_the_graph_and_its_history(root):
    with serve_ui([*studies.NEGCAL_COMMAND, "ui", root / "runs" / "peaks"], root / "ui.log") as ui:
        assert sorted(ui.datasets()) == ["SIM01_simA", "SIM01_simB", "SIM02_simB", "SIM03_simA"]
        asset = ui.get_asset("nested_auroc", "assetMaterializations { partition }")
        assert len({event["partition"] for event in asset["assetMaterializations"]}) == 12


def test_run_refits_no_kmer_model_and_keeps_the_release(root):
    run_directory = root / "runs" / "peaks"
    (release,) = (run_directory / "releases").glob("0001_*")
    kept_directories = [
        release,
        *(run_directory / "store" / "scores" / name for name in MODELS[:2]),
    ]
    files_before = list(map(read_files, kept_directories))
    estimates_before = read_point_estimates(run_directory)

    studies.run_negcal(
        "run", root / "inputs" / "study.yaml", "--out", run_directory, "--workers", 1
    )

    assert all(files_before)
    assert list(map(read_files, kept_directories)) == files_before
    pd.testing.assert_frame_equal(
        read_point_estimates(run_directory).query("model.str.startswith('kmer')"),
        estimates_before.query("model.str.startswith('kmer')"),
    )
    assert read_point_estimates(run_directory).index.equals(estimates_before.index)
    assert (run_directory / "results" / "controls" / "baseline_order.tsv").exists()
    assert "cells_rebuild" in get_passed_checks(run_directory)


def test_run_updates_the_benchmark_study(root):
    run_directory = root / "runs" / "benchmark"
    studies.run_negcal(
        "run", root / "inputs" / "benchmark.yaml", "--out", run_directory, "--workers", 1
    )
    assert "cells_rebuild" in get_passed_checks(run_directory)


@pytest.mark.parametrize("command", ["verify", "explain", "export", "ui", "run"])
def test_a_newer_format_is_refused_and_left_unchanged(root, command):
    run_directory = root / "runs" / "peaks"
    (run_directory / "store" / "format.json").write_text(json.dumps({"format_version": 999}))
    with (run_directory / "study.yaml").open("a") as study_file:
        study_file.write("key_of_a_later_release: 1\n")
    files_before = read_files(run_directory)
    cell = ["--dataset", "SIM01_simB", "--arm", "gc"]
    arguments = {
        "explain": [run_directory, *cell],
        "export": [run_directory, *cell],
        "run": [root / "inputs" / "study.yaml", "--out", run_directory],
    }.get(command, [run_directory])
    error = studies.run_negcal(command, *arguments, status=2, timeout=120).stderr
    assert "store format 999" in error and "Upgrade negcal" in error
    assert read_files(run_directory) == files_before
