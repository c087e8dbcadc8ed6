"""`negcal ui`, driven in Chromium."""

from contextlib import contextmanager

from playwright.sync_api import expect

from negcal_assets_tests import studies
from negcal_assets_tests.servers import wait_until
from negcal_assets_tests.ui import serve_ui

PAGE_TIMEOUT_MILLISECONDS = 60_000
expect.set_options(timeout=PAGE_TIMEOUT_MILLISECONDS)


@contextmanager
def open_ui(run_directory, tab, log_path):
    """Yield a client of `negcal ui`. It must print no warning, and `tab` contact no other host."""
    tab.page.set_default_timeout(PAGE_TIMEOUT_MILLISECONDS)
    with serve_ui([*studies.NEGCAL_COMMAND, "ui", run_directory], log_path) as ui:
        yield ui
        tab.page.close()
    assert [url for url in tab.requests if not url.removeprefix("blob:").startswith(ui.url)] == []
    assert "SupersessionWarning" not in log_path.read_text()


def backfill_all_assets(ui, page):
    page.goto(f"{ui.url}/asset-groups")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("button", name="Launch backfill").click()
    wait_until(ui.get_backfill_statuses, "the launch of the backfill", timeout_seconds=60)
    return ui.wait_for_backfill()


def test_backfill_writes_the_same_tables_as_the_command(small_study, small_run, tab, tmp_path):
    run_directory = tmp_path / "out"
    studies.run_negcal("run", small_study, "--out", run_directory, "--set-up")
    with open_ui(run_directory, tab, tmp_path / "log") as ui:
        tab.page.goto(f"{ui.url}/asset-groups")
        for group in ("a_inputs", "c_negatives", "d_kmer_models", "e_results", "g_report"):
            expect(tab.page.get_by_text(group).first).to_be_visible()
        assert backfill_all_assets(ui, tab.page) == "COMPLETED_SUCCESS"
    assert studies.read_result_files(run_directory) == studies.read_result_files(small_run)
    assert (run_directory / "report.html").exists()


def test_asset_pages_show_the_table_figure_and_plots(small_run, tab, tmp_path):
    run_directory, page = studies.copy_directory(small_run, tmp_path / "out"), tab.page
    row = studies.read_result_table(run_directory, "spans").iloc[0]
    span_text = f"{row.span:.2f} ({row.ci_low:.2f} to {row.ci_high:.2f})"
    with open_ui(run_directory, tab, tmp_path / "log") as ui:
        page.goto(f"{ui.url}/assets/spans")
        expect(page.get_by_role("cell", name=span_text, exact=True).first).to_be_visible()
        page.get_by_role("row").filter(has_text="main figure").get_by_text("Show Markdown").click()
        figure = page.get_by_role("img", name="main figure")
        wait_until(
            lambda: figure.evaluate("image => image.naturalWidth") > 1000,
            "the main figure's image",
            timeout_seconds=20,
        )
        page.goto(f"{ui.url}/assets/nested_auroc")
        page.get_by_role("button", name="Plots").click()
        expect(page.get_by_text("kmer4 cross_fit contribution").first).to_be_visible()
        expect(page.locator("canvas").first).to_be_visible()


def test_failed_dataset_fails_the_check_and_the_others_finish(small_study, tab, tmp_path):
    input_directory = studies.copy_directory(small_study.parent, tmp_path / "in")
    run_directory, page = tmp_path / "out", tab.page
    studies.run_negcal("run", input_directory / "study.yaml", "--out", run_directory, "--set-up")
    (input_directory / "peaks" / "SIM02_simB.bed").write_text("<html>Not found</html>\n")
    with open_ui(run_directory, tab, tmp_path / "log") as ui:
        assert backfill_all_assets(ui, page) == "COMPLETED_FAILED"
        wait_until(
            lambda: {"jobName": "update_study", "status": "SUCCESS"} in ui.get_runs(),
            "the update that the failure sensor launches",
            timeout_seconds=240,
            poll_interval_seconds=1,
        )
        assert set(studies.read_result_table(run_directory, "left_out").dataset) == {"SIM02_simB"}
        assert studies.read_result_table(run_directory, "nested_auroc").dataset.nunique() == 5
        page.goto(f"{ui.url}/assets/spans?view=checks&checkDetail=every_cell_passed")
        expect(page.get_by_text("Failed", exact=True).first).to_be_visible()
        expect(page.get_by_text("SIM02_simB.bed").filter(has_text="web page").first).to_be_visible()
