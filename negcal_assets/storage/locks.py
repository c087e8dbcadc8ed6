"""The two locks of a run directory. The operating system releases both when a process dies.

LOCK_FILE is exclusive, and serializes commands and updates. STEPS_LOCK_FILE is a readers-writer
lock, which the steps on a cluster's workers acquire. A command holds both, and releases the second
while it waits for those steps.
"""

import errno
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, ReadWriteLock, Timeout

from negcal_assets.storage.run_directory import LOCK_FILE, STEPS_LOCK_FILE

logger = logging.getLogger(__name__)

# ReadWriteLock waits inside SQLite, where Python handles no signal. This bounds Ctrl-C's latency.
_ATTEMPT_TIMEOUT_SECONDS = 0.5


@contextmanager
def acquire_write_lock(run_directory: Path) -> Iterator[None]:
    """Wait until this process is the only writer. The lock is re-entrant, from any thread."""
    command_lock = FileLock(
        run_directory.resolve() / LOCK_FILE, is_singleton=True, thread_local=False
    )
    _wait_for_lock(command_lock.acquire, run_directory)
    steps_lock = None
    try:
        steps_lock = _get_steps_lock_if_supported(run_directory)
        if steps_lock and command_lock.lock_counter == 1:
            _wait_for_lock(steps_lock.acquire_write, run_directory)
        yield
    finally:
        if steps_lock and command_lock.lock_counter == 1:
            steps_lock.release(force=True)  # another thread may have acquired it
        command_lock.release()


@contextmanager
def acquire_step_lock(run_directory: Path, *, shared: bool) -> Iterator[None]:
    """Wait for a worker's lock. Steps with `shared` run concurrently, and any other runs alone."""
    lock = ReadWriteLock(run_directory / STEPS_LOCK_FILE)
    if shared:
        _wait_for_lock(lock.acquire_read, run_directory, log_wait=False)
    else:
        _wait_for_lock(lock.acquire_write, run_directory)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def release_steps_lock_temporarily(run_directory: Path) -> Iterator[None]:
    """Release STEPS_LOCK_FILE for the block, so that workers can acquire it.

    The caller must be inside `acquire_write_lock`. It keeps LOCK_FILE, so other commands wait.
    """
    lock = ReadWriteLock(run_directory / STEPS_LOCK_FILE)
    lock.release(force=True)
    try:
        yield
    finally:
        _wait_for_lock(lock.acquire_write, run_directory, log_wait=False)


def _get_steps_lock_if_supported(run_directory: Path) -> ReadWriteLock | None:
    """Return this process's instance of the lock, or None if the file system cannot support it.

    In a directory that other accounts can write to, ReadWriteLock needs hard links and private
    permissions, which exFAT and some network drives lack. There `acquire_step_lock` raises, so no
    worker can write, and LOCK_FILE alone is enough.
    """
    try:
        return ReadWriteLock(run_directory / STEPS_LOCK_FILE)
    except OSError as error:
        lacks_private_permissions = isinstance(error, PermissionError) and error.errno is None
        if lacks_private_permissions or error.errno in (errno.EPERM, errno.ENOTSUP):
            return None
        raise


def _wait_for_lock(
    acquire: Callable[[float], object], run_directory: Path, *, log_wait: bool = True
) -> None:
    """Call `acquire(timeout)` until it does not raise Timeout."""
    with suppress(Timeout):
        acquire(0)
        return
    if log_wait:
        logger.warning("Another run is writing to %s. Waiting for it to finish.", run_directory)
    while True:
        with suppress(Timeout):
            acquire(_ATTEMPT_TIMEOUT_SECONDS)
            return
