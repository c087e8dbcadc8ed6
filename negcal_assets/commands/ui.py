"""`negcal ui`."""

import os
import signal
import socket
import sys
from pathlib import Path

import click

from negcal_assets.commands.arguments import run_directory_argument
from negcal_assets.commands.output import print_note
from negcal_assets.core.errors import InputError

HOST = "127.0.0.1"  # the UI has no authentication

# `dagster dev` recommends `dg dev`, which needs another package. It is not deprecated, and it
# gives the webserver and the daemon one code server, so a reload in the UI applies to both.
SUPERSESSION_WARNING_FILTER = "ignore:Function `dev_command` is superseded"


@click.command("ui", help="Open the Dagster UI and daemon on a run.")
@run_directory_argument
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
def start_ui(run_directory: Path, port: int) -> None:
    from negcal_assets.commands.dagster_home import prepare_dagster_home
    from negcal_assets.storage.run_directory import require_run_directory

    require_run_directory(run_directory)
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"port {port}: {os.strerror(error.errno or 0)}. Try another --port."
        ) from None
    os.environ["DAGSTER_HOME"] = str(prepare_dagster_home(run_directory))
    os.environ["NEGCAL_RUN"] = str(run_directory.resolve())
    print_note(f"The UI will be at http://{HOST}:{port}. Stop it with Ctrl-C.")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits it as ignored
    command = [
        *(sys.executable, "-W", SUPERSESSION_WARNING_FILTER),
        *("-m", "dagster", "dev", "-m", "negcal_assets.definitions"),
        *("--log-level", "warning"),  # the daemon would otherwise log every tick
        *("--host", HOST, "--port", str(port)),
    ]
    os.execv(sys.executable, command)
