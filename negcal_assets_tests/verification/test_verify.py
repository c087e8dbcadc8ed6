"""`negcal verify` passes an unmodified run, and detects and names each kind of corruption."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest

from negcal_assets.core.files import RESOURCES_DIRECTORY, compute_digest
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import controls, results
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.storage.cache import compute_cache_key
from negcal_assets.storage.store import serialize_table
from negcal_assets.verification import aurocs
from negcal_assets.verification.suite import CHECKS, format_check_results, run_checks
from negcal_assets_tests import studies
from negcal_assets_tests.shared_data import needs_data

CELL = "SIM01_simA/gc"
SCORES_PATH, NESTED_PATH = f"scores/kmer4/{CELL}", f"nested_auroc/kmer4/{CELL}"
ALL_CELLS = 99  # a sample size above the number of cells per arm


@pytest.fixture
def run_directory(small_run, tmp_path):
    return studies.copy_directory(small_run, tmp_path / "run")


def get_failures(run_directory, *check_names, cells_per_arm=1):
    """Run the named checks, or all of them, and return each failed check's messages by name."""
    check_results = run_checks(run_directory, WorkerPool(1), cells_per_arm, check_names or CHECKS)
    return {
        name: "\n".join(result.failure_messages)
        for name, result in check_results.items()
        if result.failed
    }


def snapshot_directory(directory):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in directory.rglob("*")
    }


def modify_first_row(run_directory, record_path, column, transform, update_digest=True):
    store = StudyContext(run_directory).cache.store
    record = store.load_record(record_path)
    table = store.load_table(record)
    values = table[column].to_pylist()
    values[0] = transform(values[0])
    array = pa.array(values, table[column].type)
    data = serialize_table(table.set_column(table.column_names.index(column), column, array))
    if update_digest:
        record = replace(record, digest=compute_digest(data))
    store.save_record(record, data)


def update_downstream_checksums(run_directory):
    """Make every key, digest and result file consistent with a modified table."""
    store, store_directory = StudyContext(run_directory).cache.store, run_directory / "store"
    for stage in ("folds", "scores", "nested_auroc"):
        for json_path in (store_directory / stage).rglob("*.json"):
            record_path = json_path.relative_to(store_directory).as_posix().removesuffix(".json")
            record = store.load_record(record_path)
            digests = {path: store.load_record(path).digest for path in record.inputs}
            record = replace(record, inputs=digests)
            json_path.write_bytes(replace(record, key=compute_cache_key(record)).to_json())
    results.build_spans(StudyContext(run_directory, can_build=True))
    (run_directory / "report.html").unlink()


def get_score_column(run_directory, fold_offset):
    """Return the score column of the first row's fold, plus `fold_offset`."""
    store = StudyContext(run_directory).cache.store
    fold = store.load_table(store.load_record(f"folds/{CELL}"))["fold"][0].as_py()
    return f"score.{(fold + fold_offset) % 5}"


def test_unmodified_run_passes_and_is_not_written_to(run_directory):
    snapshot = snapshot_directory(run_directory)
    output = studies.run_negcal("verify", run_directory).stdout
    assert snapshot_directory(run_directory) == snapshot
    # 18 cells x 2 models x 19 values, and 6 sampled cells x 2 comparisons x 3 values.
    assert re.search(r"aurocs_recompute +passed +720 +720", output)
    assert re.search(r"null_is_near_zero +not assessable", output)
    assert "Verified:" in output and "simulated" in output


def test_command_fails_on_modified_scores_and_does_not_repair_them(run_directory):
    modify_first_row(
        run_directory, SCORES_PATH, "score.0", lambda score: score + 1e-3, update_digest=False
    )
    snapshot = snapshot_directory(run_directory)
    output = studies.run_negcal("verify", run_directory, status=1).stdout
    assert f"store/{SCORES_PATH}.parquet is missing, or has changed" in output
    assert "NOT VERIFIED" in output
    assert snapshot_directory(run_directory) == snapshot


def test_modified_scores_with_an_updated_digest_are_detected_downstream(run_directory):
    column = get_score_column(run_directory, fold_offset=1)
    modify_first_row(run_directory, SCORES_PATH, column, lambda score: score + 1e-3)
    expected = f"{SCORES_PATH} does not match the input digest in {NESTED_PATH}"
    assert expected in get_failures(run_directory)["store_is_intact"]


@pytest.mark.parametrize(
    ("record_path", "fold_offset", "delta", "check_name"),
    [
        (SCORES_PATH, 0, 1e-3, "aurocs_recompute"),
        (SCORES_PATH, 1, 0.5, "predictors_refit"),
        (NESTED_PATH, None, -50, "aurocs_recompute"),
        (NESTED_PATH, None, 0.05, "predictors_refit"),
    ],
)
def test_recomputation_detects_modifications_with_consistent_checksums(
    run_directory, record_path, fold_offset, delta, check_name
):
    column = "cross_fit" if fold_offset is None else get_score_column(run_directory, fold_offset)
    modify_first_row(run_directory, record_path, column, lambda score: score + delta)
    update_downstream_checksums(run_directory)
    failures = get_failures(
        run_directory, "store_is_intact", "files_match_store", check_name, cells_per_arm=ALL_CELLS
    )
    assert list(failures) == [check_name]
    message = failures[check_name]
    assert record_path in message or "SIM01_simA gc kmer4 cross_fit" in message


def test_rebuild_detects_a_sequence_that_differs_from_the_genome(run_directory):
    record_path = f"negatives/{CELL}"
    modify_first_row(run_directory, record_path, "sequence", lambda sequence: sequence[::-1])
    update_downstream_checksums(run_directory)
    failures = get_failures(
        run_directory, "store_is_intact", "cells_rebuild", cells_per_arm=ALL_CELLS
    )
    assert list(failures) == ["cells_rebuild"]
    assert f"{record_path} does not rebuild: sequence of row 1" in failures["cells_rebuild"]


@pytest.mark.parametrize("update_checksum", [False, True])
def test_one_changed_digit_is_detected_in_every_result_table(run_directory, update_checksum):
    spans_path = run_directory / "store" / "spans.json"
    spans_record = json.loads(spans_path.read_text())
    table_paths = [
        path
        for path in (run_directory / "results").glob("*.tsv")
        if re.search(r"\d", path.read_text())
    ]
    assert len(table_paths) >= 10
    for path in table_paths:
        # Flip the lowest bit of the file's last digit.
        text = re.sub(r"\d(?=\D*$)", lambda digit: str(int(digit[0]) ^ 1), path.read_text())
        path.write_text(text)
        if update_checksum:
            spans_record["facts"]["files"][path.name] = compute_digest(path.read_bytes())
    spans_path.write_text(json.dumps(spans_record))
    message = get_failures(run_directory, "files_match_store")["files_match_store"]
    for path in table_paths:
        assert f"results/{path.name}, line " in message
        assert (f"results/{path.name} is missing, or has changed" in message) != update_checksum


@pytest.mark.parametrize(
    ("table_name", "column", "check_name"),
    [
        ("nested_auroc", "model_auroc", "aurocs_recompute"),
        ("nested_auroc", "ci_low", "aurocs_recompute"),
        ("nested_auroc", "delong_ci_low", "aurocs_recompute"),
        ("comparisons", "ci_high", "aurocs_recompute"),
        ("arm_means", "contribution", "panel_recomputes"),
        ("arm_means", "bootstrap_ci_low", "panel_recomputes"),
        ("arm_means", "ci_low", "panel_recomputes"),
        ("spans", "span", "panel_recomputes"),
    ],
)
def test_recomputed_values_are_compared_with_the_result_files(
    run_directory, table_name, column, check_name
):
    table = studies.read_result_table(run_directory, table_name)
    delta = {("spans", "span"): 0.01, ("arm_means", "ci_low"): 1e-4}.get((table_name, column), 1e-7)
    index = table[column].first_valid_index()
    if index is None:  # the panel has too few proteins for this interval, so any value is wrong
        table.loc[0, column] = 0
    else:
        table.loc[index, column] += delta
    table.to_csv(run_directory / "results" / f"{table_name}.tsv", sep="\t", index=False)
    message = get_failures(run_directory, check_name, cells_per_arm=ALL_CELLS)[check_name]
    assert re.search(f"results/{table_name}.tsv, .*: {column} is", message)


def test_check_fails_if_too_few_assertions_ran(run_directory):
    path = run_directory / "results" / "nested_auroc.tsv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert get_failures(run_directory, "aurocs_recompute") == {
        "aurocs_recompute": "only 693 of the 702 assertions that the study needs ran"
    }


@pytest.mark.parametrize(
    "relative_path",
    [
        "results/provenance.json",
        "results/figures/main.png",
        "results/spans.tsv",
        "report.html",
        f"store/{NESTED_PATH}.json",
        "store/spans.json",
    ],
)
def test_truncated_file_is_detected_and_named(run_directory, relative_path):
    path = run_directory / relative_path
    path.write_bytes(path.read_bytes()[:20])
    assert relative_path in format_check_results(run_checks(run_directory, WorkerPool(1), 1))
    assert get_failures(run_directory, "store_is_intact", "files_match_store")


def test_missing_and_modified_control_tables_are_detected(small_study, run_directory):
    studies.build_study(small_study, run_directory, "controls=[estimands]")
    (run_directory / "report.html").unlink()
    failures = get_failures(run_directory, "results_are_current")
    assert "control estimands" in failures["results_are_current"]
    context = StudyContext(run_directory, can_build=True)
    controls.build_controls(context, WorkerPool(1), ["estimands"])
    assert not get_failures(run_directory)
    path = run_directory / "results" / "controls" / "estimands.tsv"
    path.write_text(path.read_text().replace("0.0", "0.1", 1))
    failures = get_failures(run_directory)
    assert "results/controls/estimands.tsv, line" in failures["files_match_store"]


def test_modified_inputs_fail_and_unavailable_inputs_are_only_noted(tmp_path, monkeypatch):
    study_path = studies.write_study(tmp_path / "inputs", folds="paper", arms=["gc"])
    reader = studies.build_study(study_path, tmp_path / "run")
    with Path(reader.datasets["SIM01_simA"].peaks).open("ab") as peak_file:
        peak_file.write(b"\n")
    assert "windows/SIM01_simA" in get_failures(reader.run_directory)["results_are_current"]
    # On a reviewer's machine the inputs are absent, and negcal is installed at another path.
    shutil.rmtree(study_path.parent)
    moved_resources = shutil.copytree(RESOURCES_DIRECTORY, tmp_path / "resources")
    monkeypatch.setattr("negcal_assets.pipeline.context.RESOURCES_DIRECTORY", moved_resources)
    check_results = run_checks(reader.run_directory, WorkerPool(1))
    assert not any(result.failed for result in check_results.values())
    assert (
        check_results["predictors_refit"].assertion_count
        and not check_results["cells_rebuild"].assertion_count
    )
    expected = "No cell was rebuilt from sequence, as these input files are unavailable"
    assert expected in format_check_results(check_results)


def test_parallel_and_serial_results_are_equal(run_directory, monkeypatch):
    modify_first_row(run_directory, NESTED_PATH, "composition", lambda logit: -50.0)
    serial_results = run_checks(run_directory, WorkerPool(1), names=["aurocs_recompute"])
    monkeypatch.setattr(aurocs, "MIN_PAIRS_FOR_WORKERS", 0)
    with WorkerPool(2) as workers:
        assert run_checks(run_directory, workers, names=["aurocs_recompute"]) == serial_results
    assert "composition_auroc is" in "".join(serial_results["aurocs_recompute"].errors)


@needs_data
def test_loci_study_passes_the_null_gate_and_is_not_compared_with_the_paper(loci_run):
    check_results = run_checks(loci_run.run_directory, WorkerPool(1), 1)
    assert not any(result.failed for result in check_results.values())
    assert check_results["null_is_near_zero"].assertion_count == 3
    assert check_results["agrees_with_paper"].verdict == "not assessable"
    assert "95 datasets with a name from the paper" in check_results["agrees_with_paper"].notes[0]


def test_asset_checks_run_in_the_verify_job_but_not_in_negcal_run(run_directory, monkeypatch):
    import dagster as dg

    from negcal_assets.commands.dagster_home import prepare_dagster_home
    from negcal_assets.definitions import defs

    with dg.DagsterInstance.from_config(str(prepare_dagster_home(run_directory))) as instance:
        keys = [dg.AssetCheckKey(dg.AssetKey("spans"), name) for name in CHECKS]
        assert not instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    path = run_directory / "results" / "ledger.tsv"
    path.write_text(path.read_text() + "SIM01_simA\tgc\tkept\t1\n")
    monkeypatch.setenv("NEGCAL_RUN", str(run_directory))
    job_result = defs().resolve_job_def("verify_results").execute_in_process()
    evaluations = {
        evaluation.check_name: evaluation for evaluation in job_result.get_asset_check_evaluations()
    }
    assert set(evaluations) == set(CHECKS)
    failed_names = [name for name, evaluation in evaluations.items() if not evaluation.passed]
    assert failed_names == ["files_match_store"]
    assert "ledger.tsv" in evaluations["files_match_store"].description
    assert not job_result.get_asset_materialization_events()
