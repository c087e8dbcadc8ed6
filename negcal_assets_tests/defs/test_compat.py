"""Each private API in `_compat` is still needed, still works, and is used nowhere else.

A test's first half checks the stock behaviour. If that fails, delete the workaround.
"""

import ast
import inspect
import logging.config
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import dagster as dg
import pytest
import sqlalchemy
import yaml

import negcal_assets
from negcal_assets.commands.dagster_home import prepare_dagster_home
from negcal_assets.defs import _compat
from negcal_assets.defs.assets.events import create_partition_materialization
from negcal_assets.defs.partitions import define_cell_partitions, make_cell_key
from negcal_assets_tests.servers import require_installed
from negcal_assets_tests.shared_data import CHECKOUT


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.from_config(str(prepare_dagster_home(tmp_path / "run"))) as instance:
        yield instance


@pytest.fixture
def stock_instance(tmp_path):
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        yield instance


def list_imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("dg", "dagster"):
            yield f"dagster.{node.attr}"


def find_importers(is_match):
    package = Path(negcal_assets.__file__).parent
    return {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if any(map(is_match, list_imported_names(path)))
    }


def test_only_compat_imports_private_dagster_modules():
    def is_private(name):
        is_internal_package = name.startswith(("dagster_celery.", "dagster_shared"))
        return is_internal_package or (name.startswith("dagster") and "._" in name)

    assert find_importers(is_private) == {"defs/_compat.py"}


def test_only_commands_and_defs_import_dagster():
    importers = find_importers(lambda name: name.startswith("dagster"))
    assert {path.partition("/")[0] for path in importers} == {"commands", "defs", "definitions.py"}


def test_local_definitions_import_no_package_of_an_extra():
    script = """
import sys, negcal_assets.defs._compat, negcal_assets.definitions
assert not {"celery", "dagster_celery", "dagster_gcp", "dagster_postgres"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def count_connections_and_schema_queries(instance):
    """Count them over ten materializations, after one that fills the caches."""
    calls = []

    def record_connection(*_):
        calls.append("connect")

    def record_statement(connection, cursor, statement, *_):
        if "PRAGMA" in statement or "sqlite_master" in statement:
            calls.append("schema")

    listeners = [
        (sqlalchemy.Pool, "connect", record_connection),
        (sqlalchemy.Engine, "before_cursor_execute", record_statement),
    ]
    instance.report_runless_asset_event(dg.AssetMaterialization("example"))
    for listener in listeners:
        sqlalchemy.event.listen(*listener)
    try:
        for _ in range(10):
            instance.report_runless_asset_event(dg.AssetMaterialization("example"))
    finally:
        for listener in listeners:
            sqlalchemy.event.remove(*listener)
    assert len(instance.fetch_materializations(dg.AssetKey("example"), 100).records) == 11
    return calls.count("connect"), calls.count("schema")


def test_pooled_event_log_reuses_connections_and_schema(instance, stock_instance):
    assert min(count_connections_and_schema_queries(stock_instance)) >= 10
    assert count_connections_and_schema_queries(instance) == (0, 0)


def test_backfill_daemon_sleeps_for_the_shortened_interval(instance, stock_instance, monkeypatch):
    from dagster._daemon import backfill, controller

    interval_name = "DEFAULT_DAEMON_INTERVAL_SECONDS"
    monkeypatch.setattr(
        controller, interval_name, getattr(controller, interval_name)
    )  # restores it
    monkeypatch.setattr(backfill, "execute_backfill_iteration", lambda *args, **kwargs: iter(()))

    def get_sleep_seconds(instance):
        shutdown_event = Mock(**{"wait.side_effect": InterruptedError})
        workspace_context = Mock(instance=instance)
        with (
            controller.create_daemon_of_type("BACKFILL", instance) as daemon,
            pytest.raises(InterruptedError),
        ):
            list(daemon.core_loop(workspace_context, shutdown_event))
        return shutdown_event.wait.call_args.args[0]

    assert get_sleep_seconds(stock_instance) > 20
    assert get_sleep_seconds(instance) <= _compat.BACKFILL_INTERVAL_SECONDS


@pytest.mark.parametrize(
    ("create_output", "expected_count"),
    [(lambda name: dg.Output(None, name), 1), (_compat.create_output_without_materialization, 0)],
    ids=["stock", "compat"],
)
def test_output_starts_downstream_steps_without_a_materialization(create_output, expected_count):
    @dg.asset
    def upstream():
        yield create_output("result")

    @dg.asset(deps=[upstream])
    def downstream():
        pass

    result = dg.materialize_to_memory([upstream, downstream])
    assert len(result.asset_materializations_for_node("upstream")) == expected_count
    assert len(result.asset_materializations_for_node("downstream")) == 1


def test_partition_event_has_the_tags_of_a_stock_materialization(instance):
    key = make_cell_key("example", "gc")
    tags = create_partition_materialization(Mock(path=("cells",)), key, [], {}).tags

    @dg.asset(partitions_def=define_cell_partitions(["gc"]))
    def cells():
        return dg.MaterializeResult(data_version=dg.DataVersion(tags["dagster/data_version"]))

    instance.add_dynamic_partitions("dataset", ["example"])
    result = dg.materialize_to_memory([cells], instance=instance, partition_key=key)
    (stock_event,) = result.asset_materializations_for_node("cells")
    assert len(tags) == 4 and tags.items() <= stock_event.tags.items()


def test_cached_log_handlers_stop_runs_from_reconfiguring_logging(stock_instance, monkeypatch):
    @dg.job
    def empty_job():
        pass

    configure_logging = Mock(wraps=logging.config.dictConfig)
    monkeypatch.setattr(logging.config, "dictConfig", configure_logging)
    empty_job.execute_in_process(instance=stock_instance)
    assert configure_logging.called
    _compat.cache_log_handlers(stock_instance)
    configure_logging.reset_mock()
    empty_job.execute_in_process(instance=stock_instance)
    assert not configure_logging.called


def test_stock_celery_loop_does_not_detect_a_lost_worker():
    # deploy/test_cluster.py tests the replacement, on real workers.
    require_installed(find_spec("dagster_celery"), "dagster_celery")
    from dagster_celery import core_execution_loop

    source = inspect.getsource(core_execution_loop)
    assert ".ready()" in source
    assert "WorkerLostError" not in source and "query_task" not in source


def test_settings_of_the_last_release_are_rewritten_and_user_settings_kept(tmp_path):
    path = tmp_path / "dagster" / "dagster.yaml"
    path.parent.mkdir()
    stored_settings = {
        "instance_class": {"module": "negcal_assets.defs.instance", "class": "PromptInstance"},
        "event_log_storage": {"module": "negcal_assets.defs.event_log", "class": "PooledEventLog"},
        "run_queue": {"max_concurrent_runs": 3},
    }
    path.write_text(yaml.safe_dump(stored_settings))
    with dg.DagsterInstance.from_config(str(prepare_dagster_home(tmp_path))) as instance:
        assert isinstance(instance, _compat.FastBackfillInstance)
        assert isinstance(instance.event_log_storage, _compat.PooledSqliteEventLogStorage)
        assert instance.run_coordinator.dequeue_interval_seconds == 1
        assert instance.get_concurrency_config().run_queue_config.max_concurrent_runs == 3


def test_user_run_coordinator_replaces_the_default_run_queue(tmp_path):
    coordinator = {"module": "dagster", "class": "QueuedRunCoordinator"}
    coordinator["config"] = {"dequeue_interval_seconds": 9}
    with (prepare_dagster_home(tmp_path) / "dagster.yaml").open("a") as file:
        yaml.safe_dump({"run_coordinator": coordinator}, file)
    with dg.DagsterInstance.from_config(str(prepare_dagster_home(tmp_path))) as instance:
        assert instance.run_coordinator.dequeue_interval_seconds == 9


def test_checkout_has_the_same_instance_settings_as_a_run(tmp_path):
    expected = yaml.safe_load((prepare_dagster_home(tmp_path) / "dagster.yaml").read_text())
    actual = yaml.safe_load((CHECKOUT / "dagster.yaml").read_text())
    for settings in (expected, actual):
        del settings["event_log_storage"]["config"]
    assert {key: actual[key] for key in expected} == expected
