"""A pool of worker processes, which run the jobs of one step in parallel."""

import multiprocessing
import os
import signal
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import lru_cache, partial
from multiprocessing.queues import Queue
from pathlib import Path
from typing import Any, NamedTuple, Self

from threadpoolctl import threadpool_limits

from negcal_assets.core.errors import NegcalError
from negcal_assets.pipeline.context import StudyContext

type ProgressCallback = Callable[[float], None]
"""Receives the fraction of the work that is complete, in [0, 1]."""

POLL_INTERVAL_SECONDS = 0.5

type _ProgressQueue = Queue[tuple[str, int, float]]  # batch id, job index, completed fraction

_worker_progress_queue: _ProgressQueue  # set only in a worker process


class _Batch(NamedTuple):
    """One call of `map_unordered`, with what a worker needs to create its StudyContext."""

    batch_id: str
    run_directory: Path
    retry_failures: bool


def count_usable_cpus() -> int:
    """Return the number of CPUs in this process's affinity mask."""
    return os.process_cpu_count() or 1


class WorkerPool:
    """`worker_count` processes, by default one per usable CPU.

    They start with the first job, and are killed when the `with` block ends. A pool of one worker
    runs every job in the calling process.
    """

    def __init__(self, worker_count: int | None = None) -> None:
        self.worker_count = worker_count or count_usable_cpus()
        self._running: tuple[ProcessPoolExecutor, _ProgressQueue] | None = None
        self._background_futures: list[Future[Any]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill_workers()

    def submit_background(self, function: Callable[..., Any], *args: Any) -> None:
        """Start `function(*args)` in a worker, to fill a cache. A pool of one worker skips it.

        Its result and exceptions are dropped: whatever needs the cache entry raises them again.
        """
        if self.worker_count > 1:
            executor, _ = self._get_or_start_executor()
            self._background_futures.append(executor.submit(function, *args))

    def wait_for_background_jobs(self) -> None:
        """Block until every job of `submit_background` has ended."""
        wait(self._background_futures)

    def map_unordered[T](
        self,
        context: StudyContext,
        function: Callable[..., T],
        jobs: Sequence[tuple[Any, ...]],
        report_progress: ProgressCallback = lambda fraction: None,
        *,
        in_process: bool = False,
    ) -> Iterator[tuple[tuple[Any, ...], T]]:
        """Yield `(job, function(context, *job))` for each job, in order of completion.

        Args:
            context: A worker uses a new context of the same run directory, which can build.
            function: It must be picklable, as must `jobs` and its results.
            jobs: The arguments of each call.
            report_progress: Receives the mean completed fraction of all jobs.
            in_process: Run the jobs in the calling process.

        Raises:
            NegcalError: A worker process died.
        """
        fractions = [0.0] * len(jobs)

        def report_job_progress(index: int, fraction: float) -> None:
            fractions[index] = max(fractions[index], fraction)
            report_progress(sum(fractions) / len(fractions))

        if in_process or self.worker_count == 1 or len(jobs) < 2:
            for index, job in enumerate(jobs):
                context.report_progress = partial(report_job_progress, index)
                with threadpool_limits(1, "blas"):
                    result = function(context, *job)
                report_job_progress(index, 1)
                yield job, result
            return
        executor, progress_queue = self._get_or_start_executor()
        batch = _Batch(uuid.uuid4().hex, context.run_directory, context.cache.retry_failures)
        pending: dict[Future[T], int] = {}
        try:
            for index, job in enumerate(jobs):
                pending[executor.submit(_run_job, batch, index, function, job)] = index
            while pending:
                finished, _ = wait(pending, POLL_INTERVAL_SECONDS, FIRST_COMPLETED)
                while not progress_queue.empty():
                    batch_id, index, fraction = progress_queue.get()
                    if batch_id == batch.batch_id:
                        report_job_progress(index, fraction)
                for future in finished:
                    index = pending.pop(future)
                    report_job_progress(index, 1)
                    yield jobs[index], future.result()
        except BrokenProcessPool:
            raise NegcalError(
                "a worker process died, possibly because memory ran out. Finished cells are "
                f"stored: run again, with --workers below {self.worker_count} if it recurs."
            ) from None
        finally:
            context.cache.store.refresh()
            if pending:
                self._kill_workers()

    def _get_or_start_executor(self) -> tuple[ProcessPoolExecutor, _ProgressQueue]:
        if self._running is None:
            spawn = multiprocessing.get_context("spawn")
            queue: _ProgressQueue = spawn.Queue()
            executor = ProcessPoolExecutor(self.worker_count, spawn, _initialize_worker, (queue,))
            self._running = executor, queue
        return self._running

    def _kill_workers(self) -> None:
        # Every write to the store is atomic, so a worker can be killed at any point. It may then
        # hold the progress queue's lock, so the queue is discarded with the executor.
        if self._running:
            executor, _ = self._running
            self._running, self._background_futures = None, []
            executor.kill_workers()


def _initialize_worker(progress_queue: _ProgressQueue) -> None:
    global _worker_progress_queue
    _worker_progress_queue = progress_queue
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it, and kills the workers
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


@lru_cache(maxsize=1)
def _get_worker_context(batch: _Batch) -> StudyContext:
    return StudyContext(batch.run_directory, can_build=True, retry_failures=batch.retry_failures)


def _run_job[T](batch: _Batch, index: int, function: Callable[..., T], job: tuple[Any, ...]) -> T:
    context = _get_worker_context(batch)
    context.report_progress = lambda fraction: _worker_progress_queue.put(
        (batch.batch_id, index, fraction)
    )
    return function(context, *job)
