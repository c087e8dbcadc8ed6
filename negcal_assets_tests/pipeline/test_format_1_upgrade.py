"""Format 1 has only the paper's intervals, which must never be taken for the calibrated ones."""

import tarfile

import pandas as pd

from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.releases import save_release
from negcal_assets.report.explain import explain_cell
from negcal_assets.storage.format_1_tables import migrate_table
from negcal_assets_tests.stored_runs.test_format_1 import ARCHIVE


def test_format_1_intervals_give_no_verdict_and_keep_their_meaning_in_releases(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    run_directory = tmp_path / "runs" / "peaks"
    output = explain_cell(StudyContext(run_directory), "SIM01_simB", "gc")
    assert "Not assessable: stored with no calibrated interval" in output
    assert " gain" not in output

    # The same values under the current column names are no change, and so no new release.
    (old_release,) = (run_directory / "releases").glob("0001_*")
    for name in ("nested_auroc", "arm_means", "spans", "arm_contrasts", "model_contrasts"):
        table = pd.read_csv(old_release / f"{name}.tsv", sep="\t", dtype=str)
        table = migrate_table(name, table)
        assert "ci_low" not in table
        if name == "model_contrasts":
            table["minus_estimator"] = table.estimator
        table.to_csv(run_directory / "results" / f"{name}.tsv", sep="\t", index=False)
    assert save_release(run_directory) is None
