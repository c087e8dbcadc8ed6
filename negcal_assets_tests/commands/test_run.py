import io
import os
import subprocess

import pandas as pd
import psutil
import pytest

from negcal_assets.storage.locks import acquire_write_lock
from negcal_assets.storage.run_directory import initialize_run_directory
from negcal_assets_tests import studies
from negcal_assets_tests.servers import is_running, wait_until
from negcal_assets_tests.studies import NEGCAL_COMMAND, read_result_table, run_negcal


def run_with_import_log(*args):
    """Return the process of `negcal *args`, and the top-level packages that it imported."""
    process = run_negcal(*args, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    lines = [line for line in process.stderr.splitlines() if line.startswith("import time:")]
    return process, {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_help_does_not_import_dagster():
    _, packages = run_with_import_log("--help")
    assert "click" in packages and "dagster" not in packages


def test_demo_is_labelled_simulated_and_recovers_its_motifs(tmp_path):
    stdout = run_negcal("run", "demo", "--out", tmp_path).stdout
    for text in ("SIMULATED", "beyond a linear composition baseline", "2-mer null", "Span: "):
        assert text in stdout
    means = read_result_table(tmp_path, "arm_means").query("estimator == 'cross_fit'")
    assert (means.query("model == 'kmer4'").ci_low > 0).all()
    assert (means.query("model == 'kmer2'").contribution.abs() < 0.002).all()
    assert read_result_table(tmp_path, "spans").note.str.contains("simulated").all()
    rerun, packages = run_with_import_log("run", "demo", "--out", tmp_path)
    assert rerun.stdout == stdout and "Nothing has changed" in rerun.stderr
    assert "pandas" in packages and "dagster" not in packages


def test_repeatedly_killed_run_resumes_to_the_same_tables(small_study, small_run, tmp_path):
    arguments = ["run", str(small_study), "--out", str(tmp_path), "--workers", "2"]
    for stage in ("windows", "negatives", "nested_auroc"):
        process = subprocess.Popen(
            [*NEGCAL_COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        stage_directory = tmp_path / "store" / stage
        wait_until(
            stage_directory.exists,
            f"store/{stage}",
            timeout_seconds=120,
            poll_interval_seconds=0.005,
        )
        # The previous process may have reached this stage, so this one may have just started.
        workers = wait_until(psutil.Process(process.pid).children, "workers", timeout_seconds=60)
        process.kill()
        process.wait()
        wait_until(
            lambda workers=workers: not any(map(is_running, workers)),
            "the exit of the orphaned workers",
            timeout_seconds=30,
        )
    run_negcal(*arguments)
    assert studies.read_result_files(tmp_path) == studies.read_result_files(small_run)


def test_second_writer_waits_for_the_lock(small_study, tmp_path):
    initialize_run_directory(tmp_path)
    with acquire_write_lock(tmp_path):
        command = [*NEGCAL_COMMAND, "run", small_study, "--out", tmp_path, "--set", "models=[]"]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        assert "Waiting" in process.stderr.readline()
        assert not (tmp_path / "study.yaml").exists()
    assert "Built negatives for 18 cells" in process.communicate()[0]
    assert process.returncode == 0 and not (tmp_path / "store" / "scores").exists()


def test_invalid_dataset_fails_in_isolation_and_recovers_once_fixed(tmp_path):
    study_path, run_directory = studies.write_study(tmp_path / "in"), tmp_path / "out"
    studies.build_study(study_path, run_directory)
    expected_files = studies.read_result_files(run_directory)
    peaks_path = tmp_path / "in" / "peaks" / "SIM03_simA.bed"
    valid_peaks = peaks_path.read_text()
    peaks_path.write_text(valid_peaks + "chr1\t9\t5\t.\t0\t+\n")
    run_arguments = ["run", study_path, "--out", run_directory, "--workers", 1]

    stdout = run_negcal(*run_arguments, status=1).stdout
    assert "FAILED: SIM03_simA" in stdout and "start is after end" in stdout
    rows = read_result_table(run_directory, "nested_auroc")
    assert rows.dataset.nunique() == 5 and "SIM03_simA" not in set(rows.dataset)
    assert read_result_table(run_directory, "spans").note.str.contains("SIM03_simA failed").all()
    affected = read_result_table(run_directory, "match_quality").dropna(subset="lost_donors")
    assert list(affected.dataset + affected.arm) == ["SIM01_simAbias_aware", "SIM04_simAbias_aware"]
    export = run_negcal("export", run_directory, "--dataset", "SIM03_simA", "--arm", "gc", status=1)
    assert "start is after end" in export.stderr

    peaks_path.write_text(valid_peaks)
    run_negcal(*run_arguments)
    assert studies.read_result_files(run_directory) == expected_files


def test_single_peak_file_gets_an_interval_and_a_verdict(small_study, tmp_path):
    input_directory = small_study.parent
    arguments = [
        *("run", "--peaks", input_directory / "peaks" / "SIM01_simA.bed"),
        *("--genome", input_directory / "genome.fa", "--annotation", input_directory / "genes.gtf"),
        *("--out", tmp_path, "--workers", 1),
    ]
    process = run_negcal(*arguments, "--set", "min_pairs=100")
    assert "SIM01_simA: protein SIM01" in process.stderr
    assert "Verdict: Against " in process.stdout and "allow for clustered" in process.stdout
    assert "bias_aware needs another protein" in process.stdout
    assert read_result_table(tmp_path, "nested_auroc").ci_low.notna().all()
    assert set(read_result_table(tmp_path, "spans").arms) == {"gc,dinuc"}
    assert read_result_table(tmp_path, "ledger").groupby("arm").peaks.sum().nunique() == 1
    stdout = run_negcal(*arguments, status=1).stdout
    assert "Nothing was analysed" in stdout and "min_pairs (400)" in stdout


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("sed=1", "Did you mean 'seed'"),
        ("genome=nowhere.fa", "nowhere.fa does not exist"),
        ("models=[{name: kmer4, depth: 3}]", "unknown option 'depth'"),
    ],
)
def test_invalid_input_exits_with_status_2(small_study, tmp_path, override, expected_message):
    process = run_negcal("run", small_study, "--out", tmp_path, "--set", override, status=2)
    assert expected_message in process.stderr and not process.stdout


def test_non_empty_output_directory_is_rejected_and_unchanged(small_study, tmp_path):
    (tmp_path / "thesis.tex").write_text("unrelated")
    assert "is not empty" in run_negcal("run", small_study, "--out", tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_spans_command_reproduces_a_runs_spans_table(small_run):
    table_path = small_run / "results" / "nested_auroc.tsv"
    stdout = run_negcal("spans", table_path, "--format", "tsv").stdout
    actual = pd.read_csv(io.StringIO(stdout), sep="\t")
    expected = read_result_table(small_run, "spans")
    pd.testing.assert_frame_equal(actual.drop(columns="note"), expected.drop(columns="note"))
