"""Every use of a private API of Dagster or dagster-celery.

Each item states what it provides. `test_compat.py` or `test_cluster.py` fails when one stops
applying. The timings are of the simulated demo, on two cores.

A run's `dagster/dagster.yaml` and the checkout's `dagster.yaml` name the two classes here. This
module must import without the `cluster` extra.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from logging import Logger
from typing import Any, Self

import dagster as dg
import sqlalchemy
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION
from dagster._core.execution.retries import RetryMode
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log import SqliteEventLogStorage

SQLITE_BUSY_TIMEOUT_SECONDS = 60
MAX_OPEN_SHARD_COUNT = 8
BACKFILL_INTERVAL_SECONDS = 2


class PooledSqliteEventLogStorage(SqliteEventLogStorage):
    """Dagster's SQLite event log, with its connections kept open and its schema lookups cached.

    The base class creates an engine and inspects the schema several times per event, which takes
    longer than computing a cell. Recording the demo's 846 events takes 3.5 s of CPU time with this
    class, and 11.7 s without it. The files on disk are the same.
    """

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._get_engine = lru_cache(maxsize=MAX_OPEN_SHARD_COUNT)(self._create_engine)
        self.has_table = cache(super().has_table)  # type: ignore[method-assign]
        self._has_column: dict[str, bool] = {}
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def wipe(self) -> None:
        self._get_engine.cache_clear()
        super().wipe()

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock, self._get_engine(shard).begin() as connection:
            yield connection

    def _has_asset_key_col_on_connection(self, conn: Any, column_name: str) -> bool:
        if column_name not in self._has_column:
            has_column = super()._has_asset_key_col_on_connection(conn, column_name)
            self._has_column[column_name] = has_column
        return self._has_column[column_name]

    def _create_engine(self, shard: str) -> sqlalchemy.Engine:
        engine = sqlalchemy.create_engine(
            self.conn_string_for_shard(shard),
            poolclass=sqlalchemy.StaticPool,
            connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "check_same_thread": False},
        )
        self._initdb(engine)
        with engine.connect() as connection:
            # In WAL mode a power failure can then lose the last events, but not corrupt the log.
            connection.exec_driver_sql("PRAGMA synchronous=NORMAL")
        return engine


class FastBackfillInstance(dg.DagsterInstance):
    """An instance whose backfill daemon ticks every 2 s. Dagster's 30 s interval has no setting.

    A backfill launches one layer of the graph per tick. One of every asset takes 72 s with this
    class, and 179 s without it, on a loaded machine.
    """

    # Dagster requires these two methods of any class that `instance_class` names.
    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def config_defaults(cls, base_dir: str) -> Mapping[str, Any]:
        return InstanceRef.config_defaults(base_dir)

    def get_backfill_settings(self) -> Mapping[str, Any]:
        # The daemon calls this before its backfill loop reads the constant.
        from dagster._daemon import controller

        controller.DEFAULT_DAEMON_INTERVAL_SECONDS = BACKFILL_INTERVAL_SECONDS
        return super().get_backfill_settings()


def create_output_without_materialization(output_name: str) -> dg.Output[None]:
    """Return an output that lets downstream steps start, but records no materialization.

    A step reports each partition as it finishes. A plain output would then record every partition
    of the range again, which doubles the events and hides each partition's metadata and version.
    """
    metadata = {SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION: True}
    return dg.Output(None, output_name, metadata=metadata)


def cache_log_handlers(instance: dg.DagsterInstance) -> None:
    """Make `instance` create its log handlers once, so that it can execute runs in threads.

    Otherwise each run calls `logging.config.dictConfig`, which can deadlock with a run that is
    logging in another thread.
    """
    handlers = instance.get_yaml_python_handlers()
    instance.get_yaml_python_handlers = lambda: handlers  # type: ignore[method-assign]


def create_celery_executor(
    broker_url: str,
    celery_settings: Mapping[str, Any],
    supervise_task: Callable[[Callable[[], Any], Logger], Any],
) -> dg.Executor:
    """Return dagster-celery's executor, with a hook around the submission of each step.

    The public executor has no such hook, and never returns if a step's worker is killed.

    Args:
        broker_url: The URL of Celery's broker and result backend.
        celery_settings: Celery's configuration.
        supervise_task: Receives a function that submits the step and returns its AsyncResult, and
            the step's logger. It returns an object with `ready`, `get` and `revoke`.
    """
    from dagster_celery.core_execution_loop import core_celery_execution_loop
    from dagster_celery.executor import CeleryExecutor, _submit_task

    def submit_step(app: Any, plan_context: Any, step: Any, *routing_args: Any) -> Any:
        submit = partial(_submit_task, app, plan_context, step, *routing_args)
        return supervise_task(submit, plan_context.for_step(step).log)

    class SupervisedCeleryExecutor(CeleryExecutor):
        def execute(self, plan_context: Any, execution_plan: Any) -> Any:
            return core_celery_execution_loop(plan_context, execution_plan, submit_step)

    return SupervisedCeleryExecutor(
        RetryMode.ENABLED, broker_url, broker_url, config_source=dict(celery_settings)
    )


def create_celery_app(broker_url: str, celery_settings: Mapping[str, Any]) -> Any:
    """Return the Celery app of a worker, with Dagster's step task registered.

    The public `dagster-celery worker start` runs Celery in a new interpreter, in which negcal's
    modules are not preloaded, so that every step would import them again.
    """
    from dagster_celery.executor import CeleryExecutor
    from dagster_celery.make_app import make_app
    from dagster_celery.tasks import create_task

    executor = CeleryExecutor(
        RetryMode.ENABLED, broker_url, broker_url, config_source=dict(celery_settings)
    )
    app = make_app(executor.app_args())
    create_task(app)
    return app
