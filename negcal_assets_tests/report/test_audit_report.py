"""The page of `negcal audit --report`, tested in a browser."""

import io
from dataclasses import replace

import pandas as pd
import pytest

from negcal_assets import audit
from negcal_assets.auditing.result import SkippedDataset
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.export import format_cell
from negcal_assets.report.audit_page import write_audit_report
from negcal_assets_tests import studies
from negcal_assets_tests.browser import PHONE
from negcal_assets_tests.report.helpers import MARKUP_TEXT, assert_no_side_effects, open_report


@pytest.fixture
def export_cell(small_run, tmp_path):
    """A function that writes one cell of the small run as a TSV file, and returns its path."""

    def write_cell(dataset="SIM01_simA", arm="gc"):
        path = tmp_path / f"{dataset}.{arm}.tsv"
        path.write_bytes(format_cell(StudyContext(small_run), dataset, arm, "tsv"))
        return path

    return write_cell


@pytest.fixture
def report_path(tmp_path):
    return tmp_path / "audit.html"


def test_single_dataset_report_matches_the_tsv_output(tab, export_cell, report_path):
    process = studies.run_negcal("audit", export_cell(), "--format=tsv", "--report", report_path)
    row = pd.read_csv(io.StringIO(process.stdout), sep="\t").iloc[0]
    page = open_report(tab, report_path)
    assert f"{row.contribution:+.4f} ({row.ci_low:+.4f} to" in page.inner_text("#answer")
    assert page.locator("figure").count() == 5
    assert "clustered windows" in page.inner_text("#figure-main")
    assert_no_side_effects(tab)


def test_report_is_written_when_a_manifest_entry_fails(tab, export_cell, report_path, tmp_path):
    cells = [(name, arm) for name in ("SIM01_simA", "SIM04_simA") for arm in ("gc", "dinuc")]
    rows = [(*cell, export_cell(*cell)) for cell in cells] + [("invalid", "gc", "<b>invalid.tsv")]
    (tmp_path / "<b>invalid.tsv").write_text("<html>Not found</html>\n")
    manifest_path = tmp_path / "manifest.csv"
    pd.DataFrame(rows, columns=["dataset", "arm", "windows"]).to_csv(manifest_path, index=False)
    studies.run_negcal("audit", "--manifest", manifest_path, "--report", report_path, status=1)
    page = open_report(tab, report_path)
    assert page.locator("#results tbody tr").count() == 16
    assert "<b>invalid.tsv" in page.inner_text("#left-out")
    assert page.inner_text("#answer p").startswith("These results are incomplete")
    assert_no_side_effects(tab)


def test_markup_in_names_is_escaped(tab, export_cell, report_path):
    result = audit(export_cell())
    (cell,) = result.cells
    rows = [row | {"model": row["model"].replace("kmer4", MARKUP_TEXT)} for row in cell.rows]
    names = dict.fromkeys(cell.names, MARKUP_TEXT) | {"arm": "</text><script>"}
    cell = replace(cell, names=names, rows=rows, source=MARKUP_TEXT, notes=[MARKUP_TEXT])
    skipped = [SkippedDataset(MARKUP_TEXT, MARKUP_TEXT, MARKUP_TEXT, False)]
    write_audit_report(replace(result, cells=[cell], skipped=skipped), report_path)
    page = open_report(tab, report_path)
    assert page.inner_text("#results td") == MARKUP_TEXT and MARKUP_TEXT in page.title()
    assert "</text><script>" in page.text_content("#drawing-main")
    page.get_by_label("model", exact=True).select_option(MARKUP_TEXT)
    assert page.inner_text("output") == "2 of 4 rows"
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert_no_side_effects(tab)


def test_report_option_does_not_overwrite_an_input_file(export_cell):
    input_path = export_cell()
    original_content = input_path.read_bytes()
    process = studies.run_negcal("audit", input_path, "--report", input_path, status=2)
    assert "not an HTML file" in process.stderr
    assert input_path.read_bytes() == original_content
