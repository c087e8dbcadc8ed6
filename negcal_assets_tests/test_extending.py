"""A new protocol, built-in model or control needs only its own definition and a registry entry."""

import html
import re

import pytest

from negcal_assets.controls import table_rows
from negcal_assets.controls.base import Control
from negcal_assets.controls.registry import CONTROLS
from negcal_assets.defs.graph import build_study_assets
from negcal_assets.models.base import HoldoutFit
from negcal_assets.models.registry import MODELS, ModelDefinition
from negcal_assets.negatives.base import Draw, SamplingProtocol, guarantee
from negcal_assets.negatives.registry import PROTOCOLS
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import controls
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.report import publishing
from negcal_assets.stats.kmers import count_kmers
from negcal_assets.storage.run_directory import REPORT_FILE
from negcal_assets_tests import studies

ARM_NAME, MODEL_NAME, CONTROL_NAME = "reversed", "mean_difference", "window_count"


def draw_reversed(target, rng):
    positives = target.positives
    codes = target.reference.genome.read_codes(positives.start, positives.is_minus, target.width)
    return Draw(positives, {}, codes[:, ::-1].copy())


@guarantee("is its positive, reversed")
def is_reversed(pairs, target):
    expected = pairs.positive_sequences.to_padded_matrix()[:, ::-1]
    return (pairs.negative_sequences.to_padded_matrix() == expected).all(axis=1)


class MeanDifferenceModel:
    def fit(self, task, holdouts):
        counts = count_kmers(task.sequences, 3)
        for holdout in holdouts:
            is_held_out = task.get_fold_mask(holdout)
            negative_mean, positive_mean = (
                counts[~is_held_out & (task.labels == label)].mean(axis=0) for label in (0, 1)
            )
            yield HoldoutFit(holdout, counts[is_held_out] @ (positive_mean - negative_mean))


def count_windows(cell):
    return {("", "", "", "windows"): len(cell.windows)}


PROTOCOL = SamplingProtocol(
    "each positive read backwards",
    draw_reversed,
    (is_reversed,),
    settings=(),
    unmatched_properties="the order of bases",
    is_genomic=False,
)
MODEL = ModelDefinition(
    "mean_difference",
    "negcal_assets_tests.test_extending:MeanDifferenceModel",
    "a nearest-centroid classifier on 3-mer counts",
)
CONTROL = Control("The number of windows in each cell", table_rows.summarize_metrics, count_windows)


@pytest.fixture(scope="module")
def extended_run(tmp_path_factory):
    """The context of a finished study that uses all three extensions, which stay registered."""
    directory = tmp_path_factory.mktemp("extending")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setitem(PROTOCOLS, ARM_NAME, PROTOCOL)
        monkeypatch.setitem(MODELS, MODEL_NAME, MODEL)
        monkeypatch.setitem(CONTROLS, CONTROL_NAME, CONTROL)
        study_file = studies.write_study(
            directory,
            proteins=2,
            arms=["gc", ARM_NAME],
            span_arms=["gc", ARM_NAME],
            models=["kmer4", MODEL_NAME],
            controls=["region", "strand", CONTROL_NAME],
            placebos=1,
            bootstrap_draws=100,
        )
        studies.build_study(study_file, directory / "run")
        context = StudyContext(directory / "run", can_build=True)
        with WorkerPool(1) as workers:  # a worker process would not have the registry entries
            controls.build_controls(context, workers, context.study.controls)
            publishing.build_report(context, workers)
        yield context


def read_table(context, name):
    return studies.read_result_table(context.run_directory, name)


def read_report_section(context, heading):
    """Return the plain text under the report's second-level `heading`."""
    sections = (context.run_directory / REPORT_FILE).read_text().split("<h2")[1:]
    (section,) = (text for text in sections if heading in text.partition("</h2>")[0])
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", section)).split())


def index_asset_specs(context):
    assets = build_study_assets(context.study)
    return {spec.key.to_user_string(): spec for asset in assets for spec in asset.specs}


def test_new_protocol_and_model_have_a_result_in_every_cell(extended_run):
    assert read_table(extended_run, "left_out").empty
    contributions = read_table(extended_run, "nested_auroc").query("estimator == 'cross_fit'")
    dataset_counts = contributions.groupby(["arm", "model"]).contribution.count().to_dict()
    assert dataset_counts == {
        (arm, model): len(extended_run.datasets)
        for arm in ("gc", ARM_NAME)
        for model in ("kmer4", MODEL_NAME)
    }
    assert ARM_NAME in set(read_table(extended_run, "arm_means").arm)
    assert MODEL_NAME in set(read_table(extended_run, "spans").model)


def test_new_control_publishes_its_table(extended_run):
    index = read_table(extended_run, "controls/index").set_index("control")
    assert set(index.status) == {"ok"}
    assert index.description[CONTROL_NAME] == CONTROL.description
    actual = read_table(extended_run, f"controls/{CONTROL_NAME}").set_index("arm").value
    expected = 2 * read_table(extended_run, "match_quality").groupby("arm").pairs.mean()
    assert actual.to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize("control", ["region", "strand"])
def test_genomic_control_excludes_the_new_non_genomic_arm(extended_run, control):
    assert set(read_table(extended_run, f"controls/{control}").arm.dropna()) == {"gc"}


def test_extensions_are_in_the_asset_graph(extended_run):
    specs = index_asset_specs(extended_run)
    partitions = specs["negatives"].partitions_def.get_partitions_def_for_dimension("arm")
    assert ARM_NAME in partitions.get_partition_keys()
    for stage in ("oof_scores", "cross_fit_scores", "nested_auroc"):
        assert f"{MODEL_NAME}/{stage}" in specs
    assert CONTROL.description in specs[f"controls/{CONTROL_NAME}"].description


def test_methods_text_uses_the_protocol_and_model_descriptions(extended_run):
    methods = read_report_section(extended_run, "Methods")
    assert f"The {ARM_NAME} arm took {PROTOCOL.description}." in methods
    assert f"{MODEL_NAME} ({MODEL.description})" in methods
    assert "user-supplied" not in methods


def test_methods_text_uses_the_control_description(extended_run):
    assert CONTROL.description.lower() in read_report_section(extended_run, "Methods").lower()


def test_report_has_the_new_control(extended_run):
    assert CONTROL.description in read_report_section(extended_run, "Controls")
