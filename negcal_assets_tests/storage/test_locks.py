import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from negcal_assets.storage.locks import (
    acquire_step_lock,
    acquire_write_lock,
    release_steps_lock_temporarily,
)
from negcal_assets.storage.run_directory import LOCK_FILE, STEPS_LOCK_FILE

ALL_WRITERS = {"command", "exclusive step", "shared step"}
PROBE_SCRIPT = f"""
from filelock import FileLock, ReadWriteLock, Timeout
steps_lock = ReadWriteLock({STEPS_LOCK_FILE!r})
for acquire in (FileLock({LOCK_FILE!r}).acquire, steps_lock.acquire_write, steps_lock.acquire_read):
    try:
        with acquire(0):
            print("free")
    except Timeout:
        print("held")
"""
HOLD_SCRIPT = """
import signal
import sys
from pathlib import Path
from negcal_assets.storage.locks import acquire_write_lock
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell job ignores it
with acquire_write_lock(Path(sys.argv[1])):
    print("acquired", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=[0o700, 0o770], ids=["private", "group_writable"])
def run_directory(tmp_path, request):
    """ReadWriteLock works differently if other accounts can write, as on a shared volume."""
    tmp_path.chmod(request.param)
    return tmp_path


def list_unblocked_writers(run_directory):
    """Return the kinds of writer that another process could start without waiting."""
    command = [sys.executable, "-c", PROBE_SCRIPT]
    states = subprocess.check_output(command, cwd=run_directory, text=True).split()
    can_lock, can_write, can_read = (state == "free" for state in states)
    is_unblocked = {
        "command": can_lock and can_write,
        "exclusive step": can_write,
        "shared step": can_read,
    }
    return {writer for writer in is_unblocked if is_unblocked[writer]}


@contextmanager
def start_writer(run_directory):
    command = [sys.executable, "-c", HOLD_SCRIPT, run_directory]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("shared", "expected"), [(True, {"shared step"}), (False, set())])
def test_only_shared_steps_run_concurrently(run_directory, shared, expected):
    with acquire_step_lock(run_directory, shared=shared):
        assert list_unblocked_writers(run_directory) == expected
    assert list_unblocked_writers(run_directory) == ALL_WRITERS


def test_releasing_the_steps_lock_admits_steps_but_not_commands(run_directory):
    with acquire_write_lock(run_directory):
        with acquire_write_lock(run_directory):
            assert list_unblocked_writers(run_directory) == set()
            with release_steps_lock_temporarily(run_directory):
                assert list_unblocked_writers(run_directory) == {"exclusive step", "shared step"}
        assert list_unblocked_writers(run_directory) == set()
    assert list_unblocked_writers(run_directory) == ALL_WRITERS


def test_the_write_lock_is_reentrant_from_another_thread(tmp_path):
    def reenter():
        with acquire_write_lock(tmp_path):
            pass

    with ThreadPoolExecutor(1) as pool, acquire_write_lock(tmp_path):
        pool.submit(reenter).result(timeout=30)
        assert list_unblocked_writers(tmp_path) == set()


def test_the_locks_are_released_when_their_process_is_killed(run_directory):
    with start_writer(run_directory) as writer:
        assert writer.stdout.readline() == "acquired\n"
        assert list_unblocked_writers(run_directory) == set()
    assert list_unblocked_writers(run_directory) == ALL_WRITERS


def test_a_command_waits_for_a_shared_step(run_directory):
    step_lock = acquire_step_lock(run_directory, shared=True)
    step_lock.__enter__()
    with start_writer(run_directory) as writer:
        assert "Waiting" in writer.stderr.readline()
        step_lock.__exit__(None, None, None)
        assert writer.stdout.readline() == "acquired\n"


def test_a_waiting_command_can_be_interrupted(tmp_path):
    with acquire_step_lock(tmp_path, shared=True), start_writer(tmp_path) as writer:
        assert "Waiting" in writer.stderr.readline()
        writer.send_signal(signal.SIGINT)
        assert writer.wait(timeout=30) == -signal.SIGINT


def test_without_hard_links_a_command_runs_and_a_step_fails(tmp_path, monkeypatch):
    def fail_to_link(*args, **kwargs):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    tmp_path.chmod(0o770)
    monkeypatch.setattr(os, "link", fail_to_link)
    with acquire_write_lock(tmp_path):
        assert "command" not in list_unblocked_writers(tmp_path)
    with pytest.raises(PermissionError), acquire_step_lock(tmp_path, shared=True):
        pass
