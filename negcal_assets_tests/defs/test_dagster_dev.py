"""The UI and daemon that `dagster dev` starts in a checkout."""

import shutil

from negcal_assets_tests import studies
from negcal_assets_tests.servers import DAGSTER_COMMAND
from negcal_assets_tests.shared_data import CHECKOUT
from negcal_assets_tests.ui import serve_ui

ASSETS = ["windows", "negatives", "folds", "oof_scores", "cross_fit_scores", "nested_auroc"]


def test_backfill_of_the_demo_writes_the_same_tables_as_the_command(tmp_path):
    for name in ("dagster.yaml", "workspace.yaml"):
        shutil.copy(CHECKOUT / name, tmp_path)
    with serve_ui([*DAGSTER_COMMAND, "dev"], tmp_path / "log", cwd=tmp_path) as ui:
        assert len(ui.datasets()) == 16
        assert "backfillId" in ui.launch_backfill([*ASSETS, "site_pool", "spans"])
        assert ui.wait_for_backfill() == "COMPLETED_SUCCESS"
        asset = ui.get_asset("nested_auroc", "partitionStats { numMaterialized }")
        assert asset == {"partitionStats": {"numMaterialized": 48}}
    studies.run_negcal("run", "demo", "--out", tmp_path / "by_command")
    expected_files = studies.read_result_files(tmp_path / "by_command")
    assert studies.read_result_files(tmp_path / "out" / "demo") == expected_files
