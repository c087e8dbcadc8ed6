"""A study's cell-by-cell comparisons and verdicts, and the check of its fold map."""

import re

import numpy as np
import pandas as pd

from negcal_assets.commands.dagster_home import is_recorded
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages.results import gather_results
from negcal_assets.report.explain import explain_cell
from negcal_assets.report.study_page import build_study_page
from negcal_assets.report.study_summary import format_study_summary
from negcal_assets_tests import studies
from negcal_assets_tests.simulated_windows import write_table

ROW_KEYS = ["dataset", "arm", "estimator"]


def test_each_comparison_is_the_difference_of_two_results(small_run):
    table = studies.read_result_table(small_run, "nested_auroc").set_index(["model", *ROW_KEYS])
    actual = studies.read_result_table(small_run, "comparisons").set_index(ROW_KEYS)
    assert len(actual) == 18 * 2
    assert set(zip(actual.model, actual.minus_model, strict=True)) == {("kmer4", "kmer2")}
    for column, measure in (("difference", "contribution"), ("auroc_difference", "model_auroc")):
        expected = table[measure]["kmer4"] - table[measure]["kmer2"]
        np.testing.assert_allclose(actual[column], expected[actual.index], atol=2e-8)
    assert ((actual.ci_low < actual.difference) & (actual.difference < actual.ci_high)).all()


def test_missing_comparison_makes_an_update_due_and_is_rebuilt(small_study, small_run, tmp_path):
    run_directory = studies.copy_directory(small_run, tmp_path / "run")
    assert is_recorded(StudyContext(run_directory, is_strict=True))
    (run_directory / "store" / "comparisons" / "SIM01_simA" / "gc.json").unlink()
    assert not is_recorded(StudyContext(run_directory, is_strict=True))
    studies.build_study(small_study, run_directory)
    assert studies.read_result_files(run_directory) == studies.read_result_files(small_run)


def test_two_stage_gain_needs_a_lower_bound_above_the_null_model(small_run):
    table = studies.read_result_table(small_run, "nested_auroc").query("estimator == 'two_stage'")
    table = table.set_index(["model", "dataset", "arm"])
    rows, floors = table.loc["kmer4"], table.loc["kmer2"].contribution.clip(lower=0)
    assert ((rows.ci_low > 0) & (rows.ci_low <= floors)).any()
    assert list(rows.verdict == "gain") == list(rows.ci_low > floors)
    assert set(table.loc["kmer2"].verdict) == {"no_clear_gain"}


def test_explain_gives_the_verdicts_of_the_table(small_run):
    table, reader = studies.read_result_table(small_run, "nested_auroc"), StudyContext(small_run)
    assert {"gain", "no_clear_gain"} == set(table.verdict)
    for cell, rows in table.groupby(["dataset", "arm"]):
        actual = re.findall(r"^kmer.*\)  +(.*)$", explain_cell(reader, *cell), re.MULTILINE)
        assert actual == list(rows.verdict.str.replace("_", " "))


def test_fold_map_with_over_half_of_the_rows_in_one_fold_is_reported(
    small_study, small_run, tmp_path
):
    assert gather_results(StudyContext(small_run)).collapsed_datasets == []
    chromosomes = studies.read_result_table(small_run, "folds").chrom
    fold_map = pd.DataFrame({"chrom": chromosomes, "fold": [0] * (len(chromosomes) - 2) + [1, 2]})
    fold_map_path = write_table(fold_map, tmp_path / "folds.tsv")
    overrides = [f"folds={fold_map_path}", "arms=[gc]", "proteins=SIM03"]
    reader = studies.build_study(small_study, tmp_path / "run", *overrides)
    results = gather_results(reader)
    assert set(results.nested_auroc.verdict) == {"not_assessable"}
    summary = format_study_summary(results)
    assert "one fold holds over half of the rows of SIM03_simA" in summary
    assert "kmer4 is not assessable: one fold holds" in summary
    assert "over half of the rows of SIM03_simA" in build_study_page(reader, {}).methods_text
