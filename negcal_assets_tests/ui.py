"""A real Dagster UI and daemon on a loopback port."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import Request, urlopen

import psutil

from negcal_assets_tests.servers import find_free_port, wait_until

START_TIMEOUT_SECONDS = 180
BACKFILL_TIMEOUT_SECONDS = 400
SHUTDOWN_TIMEOUT_SECONDS = 20


class UiClient:
    """A client of the UI's GraphQL API."""

    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def query(self, query, **variables):
        """Return the value of the query's one top-level field."""
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urlopen(request, timeout=120) as response:
            document = json.load(response)
        assert "errors" not in document, document
        return next(iter(document["data"].values()))

    def get_asset(self, name, fields):
        node = f"... on AssetNode {{ {fields} }}"
        return self.query(f'{{ assetNodeOrError(assetKey: {{path: ["{name}"]}}) {{ {node} }} }}')

    def datasets(self):
        """Return the dataset partition keys, or None until the server has loaded the graph."""
        with suppress(OSError):
            return self.get_asset("windows", "partitionKeys").get("partitionKeys")

    def launch_backfill(self, asset_names):
        """Launch a backfill of every partition of `asset_names`, and return the response."""
        mutation = """mutation($params: LaunchBackfillParams!) {
            launchPartitionBackfill(backfillParams: $params) {
                ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }"""
        selection = [{"path": name.split("/")} for name in asset_names]
        return self.query(mutation, params={"assetSelection": selection, "allPartitions": True})

    def get_backfill_statuses(self):
        """Return the status of each backfill, newest first."""
        query = "{ partitionBackfillsOrError { ... on PartitionBackfills { results { status } } } }"
        return [backfill["status"] for backfill in self.query(query)["results"]]

    def wait_for_backfill(self):
        """Return the final status of the newest backfill."""
        wait_until(
            lambda: self.get_backfill_statuses()[0] != "REQUESTED",
            "the end of the backfill",
            timeout_seconds=BACKFILL_TIMEOUT_SECONDS,
            poll_interval_seconds=1,
        )
        return self.get_backfill_statuses()[0]

    def get_runs(self):
        """Return the `jobName` and `status` of each run."""
        query = "{ runsOrError { ... on Runs { results { jobName status } } } }"
        return self.query(query)["results"]


@contextmanager
def serve_ui(command, log_path, **popen_options):
    """Run `command` with a free `--port`, and yield a UiClient once the datasets are listed."""
    port = find_free_port()
    with log_path.open("w") as log:
        process = subprocess.Popen(
            [*map(str, command), "--port", str(port)],
            stdout=log,
            stderr=log,
            env={name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **popen_options,
        )
    try:
        ui = UiClient(port)
        wait_until(
            lambda: process.poll() is not None or ui.datasets(),
            "the start of the UI",
            timeout_seconds=START_TIMEOUT_SECONDS,
            poll_interval_seconds=0.3,
        )
        assert process.poll() is None, log_path.read_text()
        yield ui
    finally:
        descendants = (
            psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        )
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(SHUTDOWN_TIMEOUT_SECONDS)
        for member in (*descendants, process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
