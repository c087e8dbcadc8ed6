"""The asset graph and the update order derive from the stage table."""

from dataclasses import replace

import dagster as dg
import pytest

from negcal_assets.config.study import read_study
from negcal_assets.defs.graph import build_study_assets
from negcal_assets.pipeline import stage_table
from negcal_assets.pipeline.stage_table import Partitioning, Stage
from negcal_assets.pipeline.stages.scoring import build_nested_auroc
from negcal_assets.pipeline.steps import plan_steps
from negcal_assets.storage.cache import StageOutput

OVERRIDES = ["models=[kmer2, cnn]", "controls=region"]
# Stored run histories refer to these keys. Each has its op, group and dependencies.
EXPECTED_GRAPH = {
    "datasets": ("study_inputs", "a_inputs", set()),
    "genome": ("study_inputs", "a_inputs", set()),
    "regions": ("study_inputs", "a_inputs", {"genome"}),
    "fold_map": ("study_inputs", "a_inputs", {"datasets", "regions"}),
    "windows": ("windows", "b_positives", {"datasets", "genome", "regions", "fold_map"}),
    "site_pool": ("site_pool", "b_positives", {"windows"}),
    "negatives": ("cells", "c_negatives", {"windows", "site_pool", "fold_map"}),
    "folds": ("cells", "c_negatives", {"negatives"}),
    "oof_scores": ("cells", "d_kmer_models", {"folds"}),
    "cross_fit_scores": ("cells", "d_kmer_models", {"oof_scores"}),
    "nested_auroc": ("cells", "d_kmer_models", {"cross_fit_scores"}),
    "cnn/oof_scores": ("cnn_cells", "d_cnn", {"folds"}),
    "cnn/cross_fit_scores": ("cnn_cells", "d_cnn", {"cnn/oof_scores"}),
    "cnn/nested_auroc": ("cnn_cells", "d_cnn", {"cnn/cross_fit_scores"}),
    "spans": ("spans", "e_results", {"nested_auroc", "cnn/nested_auroc"}),
    "controls/region": ("control_tables", "f_controls", {"spans"}),
    "report": ("report", "g_report", {"spans", "controls/region"}),
}


def describe_graph(study):
    return {
        spec.key.to_user_string(): (
            step.op.name,
            spec.group_name,
            {dependency.asset_key.to_user_string() for dependency in spec.deps},
        )
        for step in build_study_assets(study)
        for spec in step.specs
    }


def build_example(context, dataset, arm, model):
    return context.cache.get_or_compute(
        f"example/{model}/{dataset}/{arm}",
        lambda: StageOutput(metadata={"rows": 3}, gates={"example_holds": ""}),
        inputs=[build_nested_auroc(context, dataset, arm, model)],
    )


EXAMPLE_STAGE = Stage(
    name="example",
    description="A stage that only this test module has.",
    dependencies=("nested_auroc",),
    partitioning=Partitioning.CELL_AND_MODEL,
    step=stage_table.CELLS_STEP,
    group="d_kmer_models",
    build=build_example,
    gates={"example_holds": "It always passes."},
)


def test_graph_has_the_expected_keys_groups_and_dependencies(small_study):
    assert describe_graph(read_study(small_study, OVERRIDES)) == EXPECTED_GRAPH


def test_step_order_is_a_topological_order_of_the_graph(small_study):
    steps = plan_steps(read_study(small_study, OVERRIDES))
    order = ["/".join(asset.path) for step in steps for asset in step.assets]
    assert sorted(order) == sorted(EXPECTED_GRAPH)
    for index, name in enumerate(order):
        *_, dependencies = EXPECTED_GRAPH[name]
        assert dependencies <= set(order[:index])


def test_new_row_adds_an_asset_to_each_model_group(small_study, monkeypatch):
    monkeypatch.setattr(stage_table, "STAGES", (*stage_table.STAGES, EXAMPLE_STAGE))
    assert describe_graph(read_study(small_study, OVERRIDES)) == EXPECTED_GRAPH | {
        "example": ("cells", "d_kmer_models", {"nested_auroc"}),
        "cnn/example": ("cnn_cells", "d_cnn", {"cnn/nested_auroc"}),
    }


def test_update_builds_records_and_checks_a_new_row_once(load_graph, small_study, monkeypatch):
    monkeypatch.setattr(stage_table, "STAGES", (*stage_table.STAGES, EXAMPLE_STAGE))
    graph = load_graph(small_study, "models=[kmer2]", "arms=[gc]")
    graph.update_study()
    graph.update_study()
    events = graph.get_materializations("example")
    assert [event.metadata["kmer2 rows"].value for event in events] == [3] * 6
    assert len(graph.instance.get_materialized_partitions(dg.AssetKey("example"))) == 6
    assert graph.get_check_evaluation("example", "example_holds").passed


def test_dependency_on_a_later_step_is_rejected(small_study, monkeypatch):
    stage = replace(EXAMPLE_STAGE, dependencies=("spans",))
    monkeypatch.setattr(stage_table, "STAGES", (*stage_table.STAGES, stage))
    with pytest.raises(ValueError, match="stage example depends on spans"):
        plan_steps(read_study(small_study))
