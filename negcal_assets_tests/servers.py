"""Real Redis, Postgres and GCS emulator processes, on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

HOST, BUCKET = "127.0.0.1", "negcal-test"
DEPLOY_DIRECTORY = Path(__file__).parent.parent / "deploy"
SERVER_START_TIMEOUT_SECONDS = 60
# The `dagster` CLI recommends the separate `dg` CLI, in a warning that tests would make an error.
DAGSTER_COMMAND = [sys.executable, "-W", "ignore::FutureWarning:click.core", "-m", "dagster"]


def require_installed(location, name):
    """Return `location` if it is truthy. Otherwise skip the test, or fail it in CI."""
    if not location:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return location


def find_executable(name):
    debian_paths = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(require_installed(shutil.which(name) or (debian_paths and debian_paths[-1]), name))


def find_free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def wait_until(
    condition, description="the condition", *, timeout_seconds=180, poll_interval_seconds=0.05
):
    """Call `condition` until it is truthy, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s: {description}"
        time.sleep(poll_interval_seconds)
    return value


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def is_running(process):
    """Return whether the psutil `process` exists, and is not a zombie."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_process_tree(process):
    """Send SIGKILL to `process` and its descendants, which simulates the loss of a machine."""
    if process.poll() is None:
        for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(ProcessLookupError):
                os.kill(member.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def start_process(command, log_path, **popen_options):
    """Yield the process of `command`, and kill it with its descendants when the block ends."""
    with log_path.open("w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **popen_options)
    try:
        yield process
    finally:
        kill_process_tree(process)


@contextmanager
def start_gcs_emulator(directory):
    """Yield the environment variables that point Google's libraries at it, with no credentials."""
    require_installed(
        find_spec("gcp_storage_emulator") and find_spec("dagster_gcp"), "the GCS emulator"
    )
    port = find_free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory"]
    options = ["--host", HOST, "--port", port, "--default-bucket", BUCKET]
    with start_process([*command, *options], directory / "gcs.log", cwd=directory):
        _wait_for_server(lambda: is_listening(port), "the GCS emulator")
        yield {"STORAGE_EMULATOR_HOST": f"http://{HOST}:{port}", "NO_GCE_CHECK": "true"}


@contextmanager
def start_redis(directory):
    """Yield the server's URL."""
    port = find_free_port()
    command = [find_executable("redis-server"), "--bind", HOST, "--port", port, "--save", ""]
    with start_process(command, directory / "redis.log", cwd=directory):
        _wait_for_server(lambda: is_listening(port), "Redis")
        yield f"redis://{HOST}:{port}/0"


@contextmanager
def start_postgres(directory):
    """Yield the server's SQLAlchemy URL."""
    initdb, postgres = find_executable("initdb"), find_executable("postgres")
    port, log_path = find_free_port(), directory / "postgres.log"
    # Postgres refuses to run as root, and other users cannot enter pytest's directories.
    with tempfile.TemporaryDirectory() as data_directory:
        popen_options = {"cwd": data_directory}
        if os.geteuid() == 0:
            popen_options["user"] = "postgres"
            shutil.chown(data_directory, "postgres")
        initdb_options = ["-U", "negcal", "-A", "trust", "-E", "UTF8", "--no-sync"]
        initdb_command = [initdb, "-D", data_directory, *initdb_options]
        subprocess.run(initdb_command, check=True, capture_output=True, **popen_options)
        command = [postgres, "-D", data_directory, "-h", HOST, "-p", port, "-k", "", "-F"]
        with start_process(command, log_path, **popen_options) as process:
            _wait_for_server(lambda: "ready to accept" in log_path.read_text(), "Postgres")
            try:
                yield f"postgresql+psycopg2://negcal@{HOST}:{port}/postgres"
            finally:
                process.send_signal(signal.SIGQUIT)  # frees its shared memory
                process.wait()


def _wait_for_server(is_ready, name):
    wait_until(is_ready, f"the start of {name}", timeout_seconds=SERVER_START_TIMEOUT_SECONDS)
