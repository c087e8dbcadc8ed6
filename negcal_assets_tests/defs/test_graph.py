"""The assets and jobs, executed in this process as the UI would execute them."""

from dataclasses import replace

import dagster as dg
import pytest

from negcal_assets.defs.assets.events import compute_data_version
from negcal_assets.defs.partitions import make_cell_key
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages.comparisons import build_model_result
from negcal_assets_tests import studies

CELL_KEY = make_cell_key("SIM01_simA", "bias_aware")
MODEL_ASSETS = ["oof_scores", "cross_fit_scores", "nested_auroc"]
CELL_ASSETS = ["negatives", "folds", *MODEL_ASSETS]


def test_definitions_load_with_descriptions(load_graph, small_study):
    graph = load_graph(small_study)
    definitions = graph.definitions
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    assert {"windows", *CELL_ASSETS, "spans"} <= set(specs)
    assert not any(name.startswith("cnn") for name in specs)
    assert all(spec.description and spec.kinds and spec.group_name for spec in specs.values())
    steps = [*definitions.assets, *definitions.asset_checks]
    assert all(check.description for step in steps for check in step.check_specs)
    assert all(item.description for item in [*definitions.jobs, *definitions.sensors])
    assert not graph.instance.telemetry_enabled


def test_names_that_users_see_are_stable(load_graph, small_study):
    definitions = load_graph(small_study, "models=[kmer2, cnn]", "controls=region").definitions
    assert {
        job.name: {node.name for node in definitions.resolve_job_def(job.name).nodes}
        for job in definitions.jobs
    } == {
        "add_a_dataset": {"add", "bring_up_to_date"},
        "build_negatives": {"cells"},
        "follow_releases": {"refresh_datasets", "bring_up_to_date"},
        "update_study": {"bring_up_to_date"},
        "verify_results": {"verification"},
        "write_results": {"spans", "control_tables", "report", "verification"},
    }
    assert [sensor.name for sensor in definitions.sensors] == ["list_datasets", "finish_backfill"]
    assert [schedule.name for schedule in definitions.schedules] == ["new_releases"]
    assert set(definitions.resources) == {"folder", "io_manager"}


def test_single_partition_metadata_matches_the_commands_results(load_graph, small_study, small_run):
    graph = load_graph(small_study)
    assert graph.materialize(["nested_auroc"], CELL_KEY).success
    (event,) = graph.get_materializations("nested_auroc")
    table = studies.read_result_table(small_run, "nested_auroc")
    rows = table.set_index(["dataset", "arm", "model", "estimator"])
    expected = rows.loc["SIM01_simA", "bias_aware", "kmer4", "cross_fit"]
    metadata = {name: entry.value for name, entry in event.metadata.items()}
    contribution = metadata["kmer4 cross_fit contribution"]
    assert contribution == pytest.approx(expected.contribution, abs=1e-8)
    for estimator, row in rows.loc["SIM01_simA"].loc["bias_aware"].loc["kmer4"].iterrows():
        assert metadata[f"kmer4 {estimator} verdict"] == row.verdict
        interval = f"{row.ci_low:+.4f} to {row.ci_high:+.4f}"
        assert metadata[f"kmer4 {estimator} 95% interval"] == interval
    assert event.partition == CELL_KEY
    assert (metadata["kmer4 pairs"], metadata["seed"]) == (expected.pairs, 7)
    assert metadata["data"] == "simulated"
    assert all(len(record["inputs"]) == 3 for record in metadata["lineage"].values())


def test_materializing_only_spans_writes_the_commands_tables(load_graph, small_study, small_run):
    graph = load_graph(small_study)
    assert graph.materialize(["spans"]).success
    assert studies.read_result_files(graph.run_directory) == studies.read_result_files(small_run)
    assert graph.get_check_evaluation("spans", "every_cell_passed").passed


def test_update_records_each_partition_once_and_then_only_stale_ones(load_graph, small_study):
    graph = load_graph(small_study)
    graph.update_study()
    graph.update_study()
    event_counts = [len(graph.get_materializations(name)) for name in ("windows", *CELL_ASSETS)]
    assert event_counts == [6, *[18] * 5]
    assert graph.get_layer_names() == ["windows", "cells", *["results", "report"] * 2]
    load_graph(small_study, "gc_tolerance=0.02").update_study()
    new_events = graph.get_materializations("nested_auroc")[:-18]
    assert [event.partition[:3] for event in new_events] == ["gc|"] * 6


def test_data_version_changes_when_a_null_model_changes_the_verdict(small_run):
    record = build_model_result(StudyContext(small_run), "SIM01_simA", "gc", "kmer4")
    rows = [row | {"verdict": "not_assessable"} for row in record.metadata["contributions"]]
    without_floor = replace(record, metadata=record.metadata | {"contributions": rows})
    assert compute_data_version([record]) != compute_data_version([without_floor])


def test_failed_cell_fails_its_gate_and_the_roll_up_check(load_graph, tmp_path):
    graph = load_graph(studies.write_study(tmp_path / "in"))
    graph.update_study()
    (tmp_path / "in" / "peaks" / "SIM01_simA.bed").write_text("<html>")
    assert not graph.materialize(CELL_ASSETS, CELL_KEY).success
    assert len(graph.get_materializations("negatives")) == 18
    for asset_name, gate in (("negatives", "protocol_holds"), ("spans", "every_cell_passed")):
        evaluation = graph.get_check_evaluation(asset_name, gate)
        assert not evaluation.passed
        assert "web page" in evaluation.description
    graph.update_study()
    assert not graph.get_check_evaluation("spans", "every_cell_passed").passed


def test_unknown_partition_key_is_never_used_as_a_path(load_graph, small_study, tmp_path):
    graph = load_graph(small_study)
    graph.instance.add_dynamic_partitions("dataset", ["../../x"])
    (failure,) = graph.materialize(["windows"], "../../x").get_step_failure_events()
    assert "not in the study" in failure.step_failure_data.error.message
    assert not list(tmp_path.rglob("x.*"))


def test_add_a_dataset_job_validates_and_builds_the_dataset(load_graph, small_study):
    graph = load_graph(small_study, "models=[kmer2]")
    job = graph.definitions.resolve_job_def("add_a_dataset")

    def add_dataset(**fields):
        config = {"ops": {"add": {"config": {"protein": "NEW", "cell_line": "simA", **fields}}}}
        return job.execute_in_process(config, **graph.execution_options)

    peaks = str(small_study.parent / "peaks" / "SIM02_simB.bed")
    assert not add_dataset(dataset="../x", peaks=peaks).success
    assert not add_dataset(dataset="SIM01_simA", peaks=peaks).success
    assert not add_dataset(dataset="new", peaks="mistyped.bed").success
    assert add_dataset(dataset="new", peaks=peaks).success
    table = studies.read_result_table(graph.run_directory, "nested_auroc")
    assert len(table.query("dataset == 'new'")) == 6
    assert len(graph.instance.get_dynamic_partitions("dataset")) == 7


def test_neural_model_has_prefixed_gpu_assets_that_run_after_folds(load_graph, small_study):
    graph = load_graph(small_study, "models=[kmer2, {name: cnn, cross_fit: false}]")
    op = graph.definitions.resolve_assets_def(["cnn", "oof_scores"]).op
    # Dagster's concurrency limits read the pool, and the Celery executor reads the tag.
    assert (op.pool, op.tags) == ("gpu", {"dagster-celery/queue": "gpu"})
    cnn_assets = [f"cnn/{name}" for name in MODEL_ASSETS]
    assert graph.materialize([*CELL_ASSETS, *cnn_assets, "spans"], CELL_KEY).success
    (event,) = graph.get_materializations("cnn/oof_scores")
    training = event.metadata["cnn training"].value
    assert len(training) == 5
    assert {"device", "epochs", "best_epoch", "validation_auroc"} <= set(training[0])
    rows = studies.read_result_table(graph.run_directory, "nested_auroc").query("model == 'cnn'")
    assert list(rows.estimator) == ["two_stage"]
    span = studies.read_result_table(graph.run_directory, "spans").query("model == 'cnn'").iloc[0]
    assert "lacks 17 of the panel's 18 cells" in span.note
    assert not graph.get_check_evaluation("spans", "every_cell_passed").passed
