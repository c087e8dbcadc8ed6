"""`negcal explain` reports a cell's lineage, as provenance.json and the UI do, and its changes."""

import hashlib
import json
from importlib import metadata
from pathlib import Path

import pytest

from negcal_assets.config.study import read_study
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.study_setup import set_up_study
from negcal_assets.report.explain import explain_cell
from negcal_assets_tests import studies

DATASET = "SIM01_simA"


@pytest.fixture
def run_directory(small_run, tmp_path):
    return studies.copy_directory(small_run, tmp_path / "run")


def get_change_section(reader, arm):
    output = explain_cell(reader, DATASET, arm)
    return output.partition("Why it last changed:")[2].partition("\n\n")[0]


def collect_lineage(records, path):
    """Return the entries of `records` for `path` and all of its ancestors."""
    lineage = {path: records[path]}
    for input_path in records[path].get("inputs", ()):
        lineage |= collect_lineage(records, input_path)
    return lineage


def read_event_log_records(run_directory):
    import dagster as dg

    from negcal_assets.commands.dagster_home import prepare_dagster_home

    records = {}
    with dg.DagsterInstance.from_config(str(prepare_dagster_home(run_directory))) as instance:
        for key in instance.get_asset_keys():
            for event in instance.fetch_materializations(key, 100).records:
                records |= event.asset_materialization.metadata["lineage"].data
    return records


def test_explain_provenance_and_event_log_have_the_same_lineage(run_directory):
    arguments = ["--dataset", DATASET, "--arm", "bias_aware"]
    output = studies.run_negcal("explain", run_directory, *arguments).stdout
    result_path, reader = f"nested_auroc/kmer4/{DATASET}/bias_aware", StudyContext(run_directory)
    provenance = json.loads((run_directory / "results/provenance.json").read_text())
    file_lineage = collect_lineage(provenance["records"], result_path)
    event_log_lineage = collect_lineage(read_event_log_records(run_directory), result_path)
    assert set(event_log_lineage) == set(file_lineage)
    locations = set()
    for path, record in file_lineage.items():
        for field in ("key", "version", "inputs", "files", "settings", "packages"):
            assert event_log_lineage[path].get(field, {}) == record[field]
        if path == f"windows/{DATASET}" or not path.startswith("windows/"):
            assert f"stage version {record['version']}, built" in output and record["key"] in output
        for input_file in record["files"].values():
            sha256 = hashlib.sha256(Path(input_file["location"]).read_bytes()).hexdigest()
            assert input_file["sha256"] == sha256
            assert f"{input_file['location']}\n    SHA-256 {sha256}" in output
            locations.add(input_file["location"])
    peaks = {dataset.peaks for dataset in reader.datasets.values() if dataset.cell_line == "simA"}
    assert locations == {reader.study.genome, reader.study.annotation, *peaks}
    table = studies.read_result_table(run_directory, "nested_auroc")
    rows = table.query("dataset == @DATASET and arm == 'bias_aware'")
    assert all(f"{value:+.4f} (" in output for value in rows.contribution)
    for expected in ("SIMULATED", "seed = 7", "first built", f"numpy {metadata.version('numpy')}"):
        assert expected in output


def test_changed_setting_is_traced_to_its_stage(small_study, run_directory):
    reader = studies.build_study(small_study, run_directory, "gc_tolerance=0.02")
    expected = f"in negatives/{DATASET}/gc, setting gc_tolerance changed from 0.05 to 0.02"
    assert expected in get_change_section(reader, "gc")
    assert "has not changed since" in get_change_section(reader, "dinuc")


def test_changed_peak_file_is_the_root_cause_of_a_rebuild_and_of_a_failure(tmp_path):
    study_path = studies.write_study(tmp_path / "inputs", arms=["bias_aware"], models=["kmer2"])
    run_directory = tmp_path / "run"
    datasets = studies.build_study(study_path, run_directory).datasets
    donor_path = Path(datasets["SIM03_simA"].peaks)

    donor_path.write_bytes(Path(datasets["SIM02_simB"].peaks).read_bytes())
    reader = studies.build_study(study_path, run_directory)
    expected = "in windows/SIM03_simA, file of peaks changed, which changed site_pool/donors/simA"
    assert expected in get_change_section(reader, "bias_aware")

    donor_path.write_text("no peaks here\n")
    reader = studies.build_study(study_path, run_directory)
    output = explain_cell(reader, "SIM03_simA", "bias_aware")
    assert f"FAILED: {donor_path}" in output and "file of peaks changed" in output
    assert "cross-fitted" not in output  # although the earlier results are still stored


def test_skipped_cell_has_its_reason_and_no_earlier_results(small_study, run_directory):
    reader = studies.build_study(small_study, run_directory, "min_pairs=5000")
    output = explain_cell(reader, DATASET, "gc")
    assert "fewer than min_pairs (5000)" in output and f"negatives/{DATASET}/gc" in output
    assert "cross-fitted" not in output


def test_staleness_warning_precedes_the_results(small_study, run_directory):
    set_up_study(run_directory, read_study(small_study, ["seed=9"]))
    output = explain_cell(StudyContext(run_directory), DATASET, "gc")
    assert "setting seed changed from 7 to 9" in output
    assert output.index("OUT OF DATE") < output.index("cross-fitted")


def test_unknown_dataset_is_an_input_error_with_a_suggestion(small_run):
    arguments = ["--dataset", "SIM1_simA", "--arm", "gc"]
    process = studies.run_negcal("explain", small_run, *arguments, status=2)
    assert f"Did you mean '{DATASET}'" in process.stderr
