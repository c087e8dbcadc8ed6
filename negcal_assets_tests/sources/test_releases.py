"""End-to-end runs on simulated peaks, which the mock portal lists under simulated accessions."""

import hashlib
import json
import os
import signal
import subprocess
import sys
from itertools import product
from pathlib import Path

import dagster as dg
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

from negcal_assets.cli import negcal as negcal_command
from negcal_assets.commands.dagster_home import prepare_dagster_home
from negcal_assets.core.errors import InputError
from negcal_assets.core.files import RESOURCES_DIRECTORY
from negcal_assets.defs.schedules import build_release_schedule
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.releases import list_releases
from negcal_assets.pipeline.stages import cells, results
from negcal_assets.pipeline.study_setup import load_named_study
from negcal_assets.storage.cache import StaleError
from negcal_assets_tests import studies
from negcal_assets_tests.mock_portal import METADATA_NAME, OFFLINE_URL, get_file_url
from negcal_assets_tests.servers import wait_until
from negcal_assets_tests.studies import read_result_table

ARMS = ("gc", "dinuc", "bias_aware")
DATASETS = ["SIM01_simA", "SIM03_simA", "SIM01_simB", "SIM02_simB", "SIM04_simB", "SIM04_simA"]
NO_MODELS = "--set=models=[]"


class EncodeStudy:
    """The `encode` study, on a portal that initially lists the first five DATASETS as F0 to F4.

    The simulated genome and annotation are served under GENCODE's file names.
    """

    def __init__(self, portal, input_directory, run_directory):
        self.portal = portal
        self.input_directory, self.run_directory = input_directory, run_directory
        for index in range(5):
            self.release_dataset(index)
        references, md5s = pd.read_csv(RESOURCES_DIRECTORY / "references.tsv", sep="\t"), {}
        for row, name in zip(references.itertuples(), ["genome.fa", "genes.gtf"], strict=True):
            portal.files[row.file] = (input_directory / name).read_bytes()
            md5s[row.url] = hashlib.md5(portal.files[row.file]).hexdigest()
        overrides = [f"md5={json.dumps(md5s)}", "folds=auto", "min_pairs=100", "simulated=true"]
        self.options = [f"--set={override}" for override in overrides]

    def read_peaks(self, index):
        return (self.input_directory / "peaks" / f"{DATASETS[index]}.bed").read_bytes()

    def release_dataset(self, index, accession=None, peaks=None):
        labels = accession or f"F{index}", f"E{index}", *DATASETS[index].split("_")
        self.portal.add_peak_file(*labels, peaks or self.read_peaks(index))

    def run(self, *options, exit_code=0):
        """Invoke `negcal run encode` in this process, and return its output."""
        args = ["run", "encode", "--out", str(self.run_directory), "--workers", "1"]
        args += [*self.options, *options]
        result = CliRunner().invoke(negcal_command, args, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    def get_cell_mtimes(self):
        """Return the modification times of each cell's stored files, by (dataset, arm)."""
        mtimes = {}
        for path in (self.run_directory / "store").rglob("*.*"):
            parts = set(path.with_suffix("").parts)
            for cell in product(parts & set(DATASETS), parts & set(ARMS)):
                mtimes.setdefault(cell, {})[path] = path.stat().st_mtime_ns
        return mtimes

    def find_rebuilt_cells(self, old_mtimes):
        new_mtimes = self.get_cell_mtimes()
        return {cell for cell in new_mtimes if new_mtimes[cell] != old_mtimes.get(cell)}

    def read_latest_release(self, table_name):
        path = list_releases(self.run_directory)[-1] / f"{table_name}.tsv"
        return pd.read_csv(path, sep="\t", keep_default_na=False, na_values={"before": [""]})


def list_dependent_cells(dataset, *same_cell_line):
    """Return the cells of `dataset`, and those of `same_cell_line` that draw on its sites."""
    return {(dataset, arm) for arm in ARMS} | {(other, "bias_aware") for other in same_cell_line}


@pytest.fixture
def study(portal, no_delays, small_study, tmp_path):
    return EncodeStudy(portal, small_study.parent, tmp_path / "out")


def test_new_replaced_and_revoked_files_each_create_a_release(study, portal):
    run_directory = study.run_directory
    study.run()
    first_results, mtimes = studies.read_result_files(run_directory), study.get_cell_mtimes()
    assert len(mtimes) == 15
    records = json.loads((run_directory / "results" / "provenance.json").read_text())["records"]
    sha256 = hashlib.sha256(portal.files["F1.bed.gz"]).hexdigest()
    assert records["windows/SIM03_simA"]["files"] == {
        "peaks": {"location": get_file_url("F1"), "sha256": sha256}
    }
    assert records["genome"]["files"]["genome"]["location"] == load_named_study("encode").genome
    assert "Nothing has changed" in study.run()

    study.release_dataset(5)
    assert "ENCODE has released SIM04_simA (F5)" in study.run()
    expected_cells = list_dependent_cells("SIM04_simA", "SIM01_simA", "SIM03_simA")
    assert study.find_rebuilt_cells(mtimes) == expected_cells
    changes = study.read_latest_release("changes")
    assert changes[["dataset", "change"]].values.tolist() == [["SIM04_simA", "added"]]
    moved = study.read_latest_release("moved").query("quantity == 'contribution'")
    existing_cells = moved[(moved.table == "nested_auroc") & (moved.dataset != "SIM04_simA")]
    assert set(existing_cells.arm) == {"bias_aware"}
    old_means, new_means = (
        pd.read_csv(release / "arm_means.tsv", sep="\t").contribution
        for release in list_releases(run_directory)
    )
    mean_changes = moved[moved.table == "arm_means"].change.astype(float).tolist()
    assert mean_changes == pytest.approx((new_means - old_means).tolist(), abs=1e-8)

    mtimes = study.get_cell_mtimes()
    portal.set_status("F3", "archived")
    study.release_dataset(3, "F3b", b"".join(study.read_peaks(3).splitlines(keepends=True)[20:]))
    assert "F3 of SIM02_simB is replaced by F3b" in study.run()
    expected_cells = list_dependent_cells("SIM02_simB", "SIM01_simB", "SIM04_simB")
    assert study.find_rebuilt_cells(mtimes) == expected_cells
    assert study.read_latest_release("changes").values.tolist() == [
        ["SIM02_simB", "replaced", get_file_url("F3"), get_file_url("F3b")]
    ]

    mtimes = study.get_cell_mtimes()
    portal.set_status("F4", "revoked")
    study.run()
    analyzed = set(read_result_table(run_directory, "nested_auroc").dataset)
    assert analyzed == set(DATASETS) - {"SIM04_simB"}
    assert study.read_latest_release("changes").values.tolist() == [
        ["SIM04_simB", "revoked", get_file_url("F4"), ""]
    ]
    assert study.get_cell_mtimes()["SIM04_simB", "gc"] == mtimes["SIM04_simB", "gc"]
    releases = list_releases(run_directory)
    assert len(releases) == 4
    assert {name: (releases[0] / name).read_text() for name in first_results} == first_results
    assert pd.read_csv(run_directory / "releases" / "spans.tsv", sep="\t").release.nunique() == 4


def test_a_failed_or_incomplete_metadata_response_changes_nothing(study, portal, monkeypatch):
    rows = portal.rows
    study.run(NO_MODELS)

    def assert_rerun_changes_nothing(case):
        output = study.run(NO_MODELS)
        assert "No new list" in output and "Nothing has changed" in output, case

    for fault in (404, 500, "html", "empty", "truncated"):
        portal.faults[METADATA_NAME] = [fault] * 4
        assert_rerun_changes_nothing(fault)
    portal.faults.clear()
    header = "\t".join(rows[0]).encode() + b"\n"
    for body in (header, header + b"F0\tbed narrowPeak\tpeaks\tGRCh38\tE0"):
        portal.files[METADATA_NAME] = body
        assert_rerun_changes_nothing(body)
    del portal.files[METADATA_NAME]
    for incomplete_rows in (rows[:2], [row | {"File Status": "revoked"} for row in rows]):
        portal.rows = incomplete_rows
        assert_rerun_changes_nothing(incomplete_rows)
    monkeypatch.setenv("NEGCAL_ENCODE_URL", OFFLINE_URL)
    assert_rerun_changes_nothing("offline")
    assert len(list_releases(study.run_directory)) == 1


def test_a_failed_download_fails_only_its_dataset_and_is_retried(study, portal):
    data = portal.files.pop("F3.bed.gz")
    assert "HTTP 404" in study.run(exit_code=1)
    assert len(portal.get_request_times("F3")) == 1
    assert set(read_result_table(study.run_directory, "left_out").dataset) == {"SIM02_simB"}
    assert read_result_table(study.run_directory, "nested_auroc").dataset.nunique() == 4
    portal.files["F3.bed.gz"] = data
    study.run()
    assert read_result_table(study.run_directory, "nested_auroc").dataset.nunique() == 5


def test_a_read_only_context_never_downloads(study, portal, tmp_path, monkeypatch):
    run_directory = study.run_directory
    study.run(NO_MODELS)
    monkeypatch.setenv("NEGCAL_CACHE", str(tmp_path / "empty_cache"))
    portal.requests.clear()
    assert results.build_spans(StudyContext(run_directory)).ok
    with pytest.raises(StaleError):
        results.build_spans(StudyContext(run_directory, is_strict=True))
    with pytest.raises(InputError, match="not in the cache"):
        StudyContext(run_directory).get_local_path(get_file_url("F0"))
    assert portal.requests == []
    assert cells.build_windows(StudyContext(run_directory, can_build=True), "SIM01_simA").ok
    assert portal.get_request_times("F0")


def test_the_paper_study_runs_offline_after_fetch(study, portal):
    paper_panel = pd.read_csv(RESOURCES_DIRECTORY / "panel.tsv", sep="\t")
    selected = paper_panel[paper_panel.protein.isin(["AATF", "ABCF1", "FMR1", "FXR1"])]
    for index, row in enumerate(selected.itertuples()):
        labels = row.file_accession, row.experiment_accession, row.protein, row.cell_line
        portal.add_peak_file(*labels, study.read_peaks(index))
    portal.set_status(selected.file_accession.iloc[0], "archived")
    args = ["paper", *study.options, "--set", f"proteins={','.join(selected.protein)}"]
    run_args = ["run", *args, "--out", study.run_directory]
    offline_env = os.environ | dict.fromkeys(portal.env, OFFLINE_URL)
    error = studies.run_negcal(*run_args, status=2, env=offline_env).stderr
    for fragment in ("genome.fa.gz", "gencode.v45", *selected.file_accession, "negcal fetch"):
        assert fragment in error
    assert f"{len(selected) + 2} of them new" in studies.run_negcal("fetch", *args).stdout
    studies.run_negcal(*run_args, "--workers", 2, env=offline_env)
    analyzed = set(read_result_table(study.run_directory, "nested_auroc").dataset)
    assert analyzed == set(selected.dataset)


def test_an_offline_run_uses_a_newer_cached_listing(study, monkeypatch):
    study.run(NO_MODELS)
    study.release_dataset(5)
    assert CliRunner().invoke(negcal_command, ["fetch", "encode", *study.options]).exit_code == 0
    monkeypatch.setenv("NEGCAL_ENCODE_URL", OFFLINE_URL)
    study.run(NO_MODELS)
    assert set(StudyContext(study.run_directory).datasets) == set(DATASETS)


def test_every_second_orders_datasets_by_dinuc_pairs(study):
    study.run(NO_MODELS)
    sizes = read_result_table(study.run_directory, "match_quality").query("arm == 'dinuc'")
    sizes = sizes.sort_values(["pairs", "dataset"])
    min_pairs = sizes.pairs.iloc[0] + 1
    study.run_directory = study.run_directory.with_name("subsampled")
    study.run("--set=panel=every_second", f"--set=min_pairs={min_pairs}", "--set=arms=gc")
    expected = set(sizes.dataset[sizes.pairs >= min_pairs][::2])
    assert set(StudyContext(study.run_directory).datasets) == expected
    assert set(read_result_table(study.run_directory, "ledger").dataset) == expected


def test_every_file_of_a_study_may_be_a_url(portal, no_delays, small_study, small_run, tmp_path):
    portal.files |= {path.name: path.read_bytes() for path in small_study.parent.rglob("*.*")}
    files = {"genome": "genome.fa", "annotation": "genes.gtf", "datasets": "datasets.tsv"}
    base_url = f"{portal.storage_url}/study"
    overrides = [f"{key}={base_url}/{name}" for key, name in files.items()]
    reader = studies.build_study(small_study, tmp_path / "out", *overrides)
    assert reader.datasets["SIM01_simA"].peaks == f"{base_url}/peaks/SIM01_simA.bed"
    actual = read_result_table(reader.run_directory, "nested_auroc")
    pd.testing.assert_frame_equal(actual, read_result_table(small_run, "nested_auroc"), atol=1e-6)


def test_scores_and_exclusions_may_be_urls(portal, no_delays, small_study, small_run, tmp_path):
    windows = cells.load_windows_table(StudyContext(small_run), "SIM01_simA", "gc").to_pandas()
    scores = windows[["id", "fold"]].assign(score=windows.label + windows.start % 3)
    portal.files["SIM01_simA.gc.tsv"] = scores.to_csv(sep="\t", index=False).encode()
    portal.files["excluded.tsv"] = "\n".join(["dataset", *DATASETS[1:]]).encode()
    (tmp_path / "local.tsv").write_bytes(portal.files["SIM01_simA.gc.tsv"])
    url_pattern = portal.storage_url + "/{dataset}.{arm}.tsv"
    overrides = [
        f"scores={{remote: '{url_pattern}', local: {tmp_path}/local.tsv}}",
        f"exclude_datasets={portal.storage_url}/excluded.tsv",
        f"folds={small_run}/results/folds.tsv",
        *("arms=gc", "models=kmer2"),
    ]
    studies.build_study(small_study, tmp_path / "out", *overrides)
    table = read_result_table(tmp_path / "out", "nested_auroc").set_index("model")
    assert set(table.dataset) == {"SIM01_simA"}
    assert table.model_auroc["remote"] == table.model_auroc["local"] > 0.7


@pytest.mark.parametrize(
    ("study_name", "overrides", "status", "cron"),
    [
        ("encode", [], "RUNNING", "0 3 * * 1"),
        ("encode", ["schedule=off"], "STOPPED", "0 3 * * 1"),
        ("encode", ["schedule=30 2 * * *"], "RUNNING", "30 2 * * *"),
        ("encode", ["datasets=metadata.tsv"], "STOPPED", "0 3 * * 1"),
        ("paper", [], "STOPPED", "0 3 * * 1"),
    ],
)
def test_only_a_study_that_follows_the_portal_is_scheduled(study_name, overrides, status, cron):
    schedule = build_release_schedule(load_named_study(study_name, overrides))
    assert (schedule.default_status.value, schedule.cron_schedule) == (status, cron)


def test_the_daemon_adds_a_new_experiment_on_schedule(study, tmp_path):
    study.run("--set", 'schedule="* * * * *"')
    mtimes, dagster_home = study.get_cell_mtimes(), str(prepare_dagster_home(study.run_directory))
    study.release_dataset(5)
    executable = Path(sys.executable).with_name("dagster-daemon")
    command = [executable, "run", "-m", "negcal_assets.definitions"]
    env = os.environ | {"DAGSTER_HOME": dagster_home, "NEGCAL_RUN": str(study.run_directory)}
    log_path, run_filter = tmp_path / "daemon.log", dg.RunsFilter(job_name="follow_releases")
    with log_path.open("w") as log, dg.DagsterInstance.from_config(dagster_home) as instance:
        daemon = subprocess.Popen(command, env=env, stdout=log, stderr=log, cwd=tmp_path)

        def get_finished_runs():
            assert daemon.poll() is None, log_path.read_text()
            return [run for run in instance.get_runs(run_filter) if run.is_finished]

        try:
            first_run = wait_until(get_finished_runs, poll_interval_seconds=0.3)[-1]
        finally:
            parent = psutil.Process(daemon.pid)
            processes = [parent, *parent.children(recursive=True)]
            daemon.send_signal(signal.SIGTERM)
            for process in psutil.wait_procs(processes, timeout=2)[1]:
                process.kill()
        assert first_run.is_success, log_path.read_text()
        assert first_run.tags["dagster/schedule_name"] == "new_releases"
        assert set(instance.get_dynamic_partitions("dataset")) == set(DATASETS)
        spans = instance.get_latest_materialization_event(dg.AssetKey("spans"))
        assert spans.asset_materialization.metadata["datasets in the panel"].value == 6
    assert set(read_result_table(study.run_directory, "spans").datasets) == {6}
    expected_cells = list_dependent_cells("SIM04_simA", "SIM01_simA", "SIM03_simA")
    assert study.find_rebuilt_cells(mtimes) == expected_cells
    assert study.read_latest_release("changes").dataset.tolist() == ["SIM04_simA"]
