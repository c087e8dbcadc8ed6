from contextlib import ExitStack

import dagster as dg
import pytest

from negcal_assets.commands.dagster_home import prepare_dagster_home
from negcal_assets.config.study import read_study
from negcal_assets.definitions import defs
from negcal_assets.defs.layers import LAYER_TAG
from negcal_assets.defs.partitions import sync_dataset_partitions
from negcal_assets.defs.resources import RunDirectoryResource, bind_local_resources
from negcal_assets.defs.update import update_study
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.study_setup import set_up_study
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.storage.run_directory import initialize_run_directory
from negcal_assets_tests.browser import browser, tab

__all__ = ["browser", "tab"]


class GraphRunner:
    """Executes a run's definitions in this process. An asset's name is its key, joined by "/"."""

    def __init__(self, run_directory, instance):
        self.run_directory, self.instance, self.definitions = run_directory, instance, defs()
        self.resource = RunDirectoryResource(run_directory, WorkerPool(1))
        self.execution_options = {
            "instance": instance,
            "resources": bind_local_resources(self.resource),
            "raise_on_error": False,
        }
        sync_dataset_partitions(instance, StudyContext(run_directory).datasets)

    def materialize(self, asset_names, partition_key=None):
        return dg.materialize(
            self.definitions.assets,
            selection=[dg.AssetKey(name.split("/")) for name in asset_names],
            partition_key=partition_key,
            **self.execution_options,
        )

    def update_study(self):
        update_study(self.resource, self.instance)

    def get_layer_names(self):
        """Return the layer of each run, oldest first."""
        return [run.tags[LAYER_TAG] for run in self.instance.get_runs(ascending=True)]

    def get_materializations(self, asset_name):
        """Return the asset's materializations, newest first."""
        result = self.instance.fetch_materializations(dg.AssetKey(asset_name.split("/")), 1000)
        return [record.asset_materialization for record in result.records]

    def get_check_evaluation(self, asset_name, check_name):
        key = dg.AssetCheckKey(dg.AssetKey(asset_name), check_name)
        return self.instance.get_latest_asset_check_evaluation_record(key).evaluation


@pytest.fixture
def load_graph(tmp_path, monkeypatch):
    """Return a function that sets up a study in `tmp_path / "out"`, and returns its GraphRunner."""

    def load(study_path, *overrides):
        run_directory = tmp_path / "out"
        initialize_run_directory(run_directory)
        set_up_study(run_directory, read_study(study_path, overrides))
        monkeypatch.setenv("NEGCAL_RUN", str(run_directory))
        instance = dg.DagsterInstance.from_config(str(prepare_dagster_home(run_directory)))
        return GraphRunner(run_directory, stack.enter_context(instance))

    with ExitStack() as stack:
        yield load
