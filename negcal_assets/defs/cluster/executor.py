"""A Celery executor that resubmits a step whose worker is lost.

Dagster's own waits forever for the result of a killed worker.
"""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from logging import Logger
from typing import Any

import dagster as dg
from celery import states
from celery.exceptions import TaskRevokedError, WorkerLostError

from negcal_assets.defs._compat import create_celery_app, create_celery_executor
from negcal_assets.defs.assets.specs import CPU_QUEUE
from negcal_assets.defs.cluster.settings import get_broker_url

MAX_ATTEMPT_COUNT = 3
HEARTBEAT_INTERVAL_SECONDS = 4
HEARTBEAT_TIMEOUT_SECONDS = 2
MAX_MISSED_HEARTBEATS = 3
CELERY_SETTINGS = {
    "task_default_queue": CPU_QUEUE,
    "task_track_started": True,  # records which worker runs a task
    "worker_disable_prefetch": True,  # a busy worker reserves no task, so its loss delays none
    "worker_max_tasks_per_child": 1,  # each step reloads the study, and frees the GPU's memory
    "worker_proc_alive_timeout": 60,
    "broker_transport_options": {"visibility_timeout": 60, "max_retries": 10},
}

cancellation_event: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)
"""Cancels a run that executes outside the main thread, which receives no signals."""


class SupervisedTask:
    """A proxy for the AsyncResult of `submit()`, which submits again if the worker is lost.

    A retry does not recompute the cells and fits that are already stored.
    """

    def __init__(self, submit: Callable[[], Any], logger: Logger) -> None:
        self._submit, self._logger = submit, logger
        self._attempt_count = 0
        self._error: Exception | None = None
        self._start_attempt()

    def ready(self) -> bool:
        if (cancellation := cancellation_event.get()) and cancellation.is_set():
            self.revoke()
        if self._error:
            return True
        task_metadata = self._result.backend.get_task_meta(self._result.id)
        if not self._is_worker_lost(task_metadata["status"], task_metadata["result"]):
            return task_metadata["status"] in states.READY_STATES
        self._result.revoke(terminate=True)  # the worker may only be disconnected
        if self._attempt_count == MAX_ATTEMPT_COUNT:
            self._error = WorkerLostError(
                f"{MAX_ATTEMPT_COUNT} workers were lost on this step, possibly because memory "
                "ran out"
            )
            return True
        self._logger.warning(
            f"The step's worker was lost. Retrying: attempt {self._attempt_count + 1}."
        )
        self._start_attempt()
        return False

    def get(self) -> list[str]:
        if self._error:
            raise self._error
        return self._result.get()

    def revoke(self) -> None:
        self._result.revoke(terminate=True)
        self._error = TaskRevokedError()

    def _start_attempt(self) -> None:
        self._result = self._submit()
        self._attempt_count += 1
        self._last_heartbeat_time, self._missed_heartbeats = time.monotonic(), 0

    def _is_worker_lost(self, state: str, task_info: Any) -> bool:
        """`task_info` names the worker of a started task, and is the exception of a failed one."""
        if state != states.STARTED:
            return isinstance(task_info, WorkerLostError)
        if time.monotonic() - self._last_heartbeat_time > HEARTBEAT_INTERVAL_SECONDS:
            inspector = self._result.app.control.inspect(
                [task_info["hostname"]], timeout=HEARTBEAT_TIMEOUT_SECONDS
            )
            has_task = any((inspector.query_task(self._result.id) or {}).values())
            self._missed_heartbeats = 0 if has_task else self._missed_heartbeats + 1
            self._last_heartbeat_time = time.monotonic()
        return self._missed_heartbeats >= MAX_MISSED_HEARTBEATS


# It has no config schema, so the broker's password reaches neither the UI nor the run's record.
@dg.executor(name="celery", requirements=dg.multiple_process_executor_requirements())
def celery_executor(context: dg.InitExecutorContext) -> dg.Executor:
    return create_celery_executor(get_broker_url(), CELERY_SETTINGS, SupervisedTask)


def create_worker_app() -> Any:
    """Return the Celery app that runs this executor's steps."""
    return create_celery_app(get_broker_url(), CELERY_SETTINGS)
