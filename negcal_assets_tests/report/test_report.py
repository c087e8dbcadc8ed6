"""A study's report: when it is rebuilt, and how it behaves in a browser."""

import base64
import re
import shutil
from xml.etree import ElementTree

import pytest

from negcal_assets.commands.dagster_home import is_recorded, prepare_dagster_home
from negcal_assets.config.study import read_study
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import controls
from negcal_assets.pipeline.study_setup import set_up_study
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.report import publishing
from negcal_assets.report.figures import FIGURES
from negcal_assets_tests import studies
from negcal_assets_tests.browser import PHONE
from negcal_assets_tests.report.helpers import MARKUP_TEXT, assert_no_side_effects, open_report

SECTION_IDS = [
    *("answer", "arms", "datasets", "estimators", "baseline", "match", "controls", "table"),
    *("left-out", "gates", "paper", "practices", "methods"),
]


@pytest.fixture
def run_directory(small_run, tmp_path):
    return studies.copy_directory(small_run, tmp_path / "run")


def build_study_report(study_path, run_directory, *overrides):
    """Build the study, its controls and its report, and return the report's path."""
    studies.build_study(study_path, run_directory, *overrides)
    context = StudyContext(run_directory, can_build=True)
    if context.study.controls:
        controls.build_controls(context, WorkerPool(1), context.study.controls)
    publishing.build_report(context, WorkerPool(1))
    return run_directory / "report.html"


def read_column(page, heading):
    index = page.locator("#results th").all_text_contents().index(heading)
    return page.locator(f"#results td:nth-child({index + 1})").all_text_contents()


def test_report_is_self_contained_and_matches_the_result_tables(tab, small_run, tmp_path):
    page = open_report(tab, shutil.copy(small_run / "report.html", tmp_path))
    section_ids = page.locator("section").evaluate_all("nodes => nodes.map(node => node.id)")
    assert section_ids == SECTION_IDS
    arm_means = studies.read_result_table(small_run, "arm_means")
    for row in arm_means.query("model == 'kmer4' and estimator == 'cross_fit'").itertuples():
        assert f"{row.contribution:+.4f} against {row.arm}" in page.inner_text("#answer")
        assert f"{row.contribution:+.4f}" in page.text_content("#drawing-main")
    span = studies.read_result_table(small_run, "spans").span[0]
    assert f"{span:.2f}-fold" in page.inner_text("#answer")
    assert page.locator("#practices li").count() == 5
    assert "two-stage" in page.text_content("#drawing-estimators")
    assert "null: not assessable" in page.inner_text("#gates")
    assert page.locator("[data-out-of-date]").is_hidden()
    panels = page.locator(".panels use")
    widths = panels.evaluate_all("nodes => nodes.map(node => node.getBBox().width)")
    assert len(widths) == 10 and min(widths) > 500
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert_no_side_effects(tab)


def test_results_table_sorts_and_filters(tab, small_run):
    page = open_report(tab, small_run / "report.html")
    table = studies.read_result_table(small_run, "nested_auroc")
    expected = [float(f"{value:+.4f}") for value in sorted(table.contribution)]
    heading = page.get_by_role("button", name="contribution")
    heading.click()
    assert list(map(float, read_column(page, "contribution"))) == expected
    heading.click()
    assert list(map(float, read_column(page, "contribution"))) == expected[::-1]
    page.get_by_label("Search").fill("sim04 simb")
    page.get_by_label("arm", exact=True).select_option("dinuc")
    assert set(read_column(page, "dataset")) == {"SIM04_simB"}
    assert read_column(page, "arm") == ["dinuc"] * 4
    assert page.inner_text("output") == f"4 of {len(table)} rows"
    page.get_by_label("Search").fill("no such name")
    assert read_column(page, "dataset") == []
    assert_no_side_effects(tab)


def test_simulated_data_are_labeled_in_every_caption_and_figure(tab, small_run):
    page = open_report(tab, small_run / "report.html")
    texts = page.locator("title, header, figcaption, .caption, blockquote").all_text_contents()
    assert len(texts) > 10 and all("simulated" in text.lower() for text in texts)
    for name in FIGURES:
        svg = ElementTree.parse(small_run / "results" / "figures" / f"{name}.svg")
        assert "".join(svg.getroot().itertext()).count("SIMULATED DATA") == 2
        assert (small_run / "results" / "figures" / f"{name}.png").read_bytes()[1:4] == b"PNG"


def test_failure_is_reported_first_with_its_path_and_reason_escaped(tab, tmp_path):
    input_directory = tmp_path / MARKUP_TEXT.replace("/", "")
    study_path = studies.write_study(input_directory, arms=["gc"])
    next(input_directory.rglob("SIM03_simA*")).write_text(f"chr1\t{MARKUP_TEXT}\t9\tx\t0\t+\n")
    page = open_report(tab, build_study_report(study_path, tmp_path / "run"))
    assert page.inner_text("#answer p").startswith("These results are incomplete: 1 cell of 6")
    assert input_directory.name in page.inner_text("#left-out")
    assert input_directory.name in page.text_content("#methods")
    assert_no_side_effects(tab)


def test_methods_and_controls_reflect_the_settings(tab, small_study, run_directory):
    overrides = [
        *("seed=11", "gc_tolerance=0.04", "clearance=300", "arms=[gc]", "max_baseline_order=3"),
        "controls=[baseline_order,transfer]",
    ]
    page = open_report(tab, build_study_report(small_study, run_directory, *overrides))
    methods_text = page.inner_text("blockquote")
    assert all(text in methods_text for text in ("seed 11", "within 0.04", "at least 300 nt"))
    assert "bias_aware" not in methods_text
    assert page.locator("#controls summary").all_inner_texts() == [
        "baseline_order ran",
        "transfer not allowed",
    ]
    assert page.locator("#controls table").is_hidden()
    page.get_by_text("baseline_order", exact=True).click()
    rows = page.locator("#controls tbody tr")
    assert rows.first.is_visible()
    assert rows.count() == len(studies.read_result_table(run_directory, "controls/baseline_order"))
    assert re.search(r"gc: the baseline's own .* order 3", page.inner_text("#practices"))


@pytest.mark.parametrize(
    ("override", "expected"),
    [("models=[]", "no model was named"), ("min_pairs=5000", "There is no panel")],
)
def test_report_without_results_states_the_reason(
    tab, small_study, run_directory, override, expected
):
    page = open_report(tab, build_study_report(small_study, run_directory, override))
    assert expected in page.inner_text("#answer")
    assert not (run_directory / "results" / "figures" / "main.svg").exists()
    assert_no_side_effects(tab)


def test_stale_report_has_a_banner_until_it_is_rebuilt(tab, small_study, run_directory):
    report_path = run_directory / "report.html"
    original_html = report_path.read_bytes()
    set_up_study(run_directory, read_study(small_study, ["seed=9"]))
    assert open_report(tab, report_path).get_by_text("Out of date.").is_visible()
    assert build_study_report(small_study, run_directory).read_bytes() == original_html


@pytest.mark.parametrize("relative_path", ["report.html", "results/figures/main.png"])
def test_deleted_file_rebuilds_only_its_stage(run_directory, relative_path):
    deleted_path = run_directory / relative_path
    other_figure = run_directory / "results" / "figures" / "datasets.svg"
    original_content, original_mtime = deleted_path.read_bytes(), other_figure.stat().st_mtime_ns
    assert is_recorded(StudyContext(run_directory, is_strict=True))
    deleted_path.unlink()
    assert not is_recorded(StudyContext(run_directory, is_strict=True))
    publishing.build_report(StudyContext(run_directory, can_build=True), WorkerPool(1))
    assert deleted_path.read_bytes() == original_content
    assert is_recorded(StudyContext(run_directory, is_strict=True))
    assert (other_figure.stat().st_mtime_ns == original_mtime) == (relative_path == "report.html")


def test_run_prints_the_report_path_and_records_the_spans_and_figure(small_study, run_directory):
    import dagster as dg

    process = studies.run_negcal("run", small_study, "--out", run_directory)
    assert f"Report: {run_directory}/report.html" in process.stderr
    with dg.DagsterInstance.from_config(str(prepare_dagster_home(run_directory))) as instance:
        spans_event = instance.get_latest_materialization_event(dg.AssetKey("spans"))
        report_event = instance.get_latest_materialization_event(dg.AssetKey("report"))
    assert report_event.asset_materialization.metadata["path"].value.endswith("report.html")
    spans_metadata = spans_event.asset_materialization.metadata
    actual_span = spans_metadata["spans"].records[0].data["span (95% interval)"]
    row = studies.read_result_table(run_directory, "spans").iloc[0]
    assert actual_span == f"{row.span:.2f} ({row.ci_low:.2f} to {row.ci_high:.2f})"
    # The two-stage contributions of this study are not clearly above the null model's.
    assert spans_metadata["spans"].records[1].data["span (95% interval)"] == "not quoted"
    assert "kmer4 cross_fit span" in spans_metadata and "kmer4 two_stage span" not in spans_metadata
    png = base64.b64decode(re.search(r"base64,(.*)\)", spans_metadata["main figure"].value)[1])
    assert png == (run_directory / "results" / "figures" / "main.png").read_bytes()
