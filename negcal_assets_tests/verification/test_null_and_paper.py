"""The gate on the null model, and the comparison with the paper's published values."""

import hashlib

import pandas as pd
import pytest

from negcal_assets.core.files import compute_file_checksum
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages.results import gather_results
from negcal_assets.stats.panel import Panel
from negcal_assets.verification import published
from negcal_assets.verification.check_result import CheckResult
from negcal_assets.verification.null_gate import evaluate_null_gate
from negcal_assets_tests import studies
from negcal_assets_tests.shared_data import DATA, needs_data

PAPER_RESULTS = published.read_resource_table("published")


def run_null_gate(table):
    result = CheckResult()
    evaluate_null_gate(Panel(table).compute_arm_means(), result)
    return result


def run_paper_check(reader):
    result = CheckResult()
    published.evaluate_agreement(published.compare_with_paper(gather_results(reader)), result)
    return result


@pytest.mark.parametrize("bias", [0, 0.001])
def test_null_gate_passes_on_published_values_even_with_a_small_significant_bias(bias):
    table = PAPER_RESULTS.assign(contribution=PAPER_RESULTS.contribution + bias)
    null_means = Panel(table).compute_arm_means().query("model == 'kmer2'")
    assert (null_means.query("estimator == 'cross_fit'").ci_low > 0).any() == (bias > 0)
    result = run_null_gate(table)
    assert (result.verdict, result.assertion_count) == ("passed", 3)


@pytest.mark.parametrize("sign", [1, -1])
def test_null_gate_fails_on_a_bias_as_large_as_the_two_stage_bias(sign):
    rows = PAPER_RESULTS[PAPER_RESULTS.estimator == "two_stage"].assign(estimator="cross_fit")
    assert len(run_null_gate(rows.assign(contribution=sign * rows.contribution)).errors) == 3


@pytest.mark.parametrize("row_mask", [PAPER_RESULTS.protein < "B", PAPER_RESULTS.model != "kmer2"])
def test_null_gate_is_not_assessable_with_few_proteins_or_no_null_model(row_mask):
    assert run_null_gate(PAPER_RESULTS[row_mask]).verdict == "not assessable"


@needs_data
def test_bundled_checksums_match_the_panel_peak_files():
    checksums = published.read_resource_table("peak_checksums")
    panel = published.read_resource_table("panel").merge(checksums)
    paths = [DATA / "encode" / "files" / f"{name}.bed.gz" for name in panel.file_accession]
    assert len(panel) == 95
    assert list(map(compute_file_checksum, paths)) == list(panel.sha256)


@pytest.fixture
def paper_tables(small_run, monkeypatch):
    """Mutable mocks of the bundled tables, in which the small simulated study is the paper's."""
    reader = StudyContext(small_run)
    reference_paths = map(reader.get_local_path, (reader.study.genome, reader.study.annotation))
    tables = {
        "published": studies.read_result_table(small_run, "nested_auroc")[list(PAPER_RESULTS)],
        "folds": studies.read_result_table(small_run, "folds"),
        "peak_checksums": pd.DataFrame(
            {"dataset": name, "sha256": compute_file_checksum(reader.get_local_path(dataset.peaks))}
            for name, dataset in reader.datasets.items()
        ),
        "references": pd.DataFrame(
            {"file": path.name, "url": "", "size_bytes": path.stat().st_size}
            | {"md5": hashlib.md5(path.read_bytes()).hexdigest()}
            for path in reference_paths
        ),
    }
    monkeypatch.setattr(published, "read_resource_table", lambda name: tables[name].copy())
    return tables


def test_results_of_another_seed_are_within_tolerance(paper_tables, small_study, tmp_path):
    result = run_paper_check(studies.build_study(small_study, tmp_path / "run", "seed=8"))
    assert (result.verdict, result.assertion_count) == ("passed", 2 * 12 * (6 + 1))


def test_errors_name_each_dataset_and_mean_outside_tolerance(paper_tables, small_run):
    table = paper_tables["published"]
    table.loc[0, "composition_auroc"] -= 0.2
    table.loc[(table.arm == "dinuc") & (table.model == "kmer4"), "contribution"] += 0.1
    errors = run_paper_check(StudyContext(small_run)).errors
    assert sorted(error.partition(" is ")[0] for error in errors) == [
        "SIM01_simA, kmer4 cross_fit gc: composition_auroc",
        "the mean of 6, kmer4 cross_fit dinuc: contribution",
        "the mean of 6, kmer4 two_stage dinuc: contribution",
    ]


@pytest.mark.parametrize(
    ("table_name", "column", "value", "expected_note"),
    [
        ("references", "md5", "0" * 32, "the genome is not known to be"),
        ("folds", "fold", 0, "the fold map"),
        ("peak_checksums", "sha256", list("abcdef"), "a different peak file"),
    ],
)
def test_different_inputs_are_not_compared(
    paper_tables, small_run, table_name, column, value, expected_note
):
    paper_tables["published"]["contribution"] += 1
    paper_tables[table_name][column] = value
    result = run_paper_check(StudyContext(small_run))
    assert result.verdict == "not assessable"
    assert expected_note in result.notes[0]


def test_different_settings_are_not_compared(paper_tables, small_study, small_run, tmp_path):
    run_directory = studies.copy_directory(small_run, tmp_path / "run")
    result = run_paper_check(studies.build_study(small_study, run_directory, "gc_tolerance=0.1"))
    assert result.verdict == "not assessable"
    assert "gc_tolerance" in result.notes[0]


def test_bias_aware_is_not_compared_if_donors_differ(paper_tables, small_run):
    paper_tables["peak_checksums"].loc[6] = ["SIM09_simA", "0" * 64]
    result = run_paper_check(StudyContext(small_run))
    assert result.assertion_count == 2 * 8 * (6 + 1)
    assert "bias_aware need not agree" in result.notes[0]
