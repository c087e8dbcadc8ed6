"""One study by each entry point: the command, the UI's `update_study` job, and a full backfill.

    PYTHONPATH=. python benchmarks/ui.py STUDY        a study file, or demo

Each starts from an empty run directory, with the reference prepared and the code compiled. The UI
is the real server, driven by the tests' client, and is timed from launch to a success status.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from measure import NEGCAL_COMMAND, describe_machine, measure_command, time_function

from negcal_assets_tests.servers import wait_until
from negcal_assets_tests.ui import UiClient, serve_ui

LAUNCH_MUTATION = """mutation($job: JobOrPipelineSelector!) {
    launchRun(executionParams: {selector: $job}) { __typename } }"""
REPOSITORIES_QUERY = """{ repositoriesOrError {
    ... on RepositoryConnection { nodes { name location { name } } } } }"""
POLL_SECONDS = 1


def run_update_job(ui: UiClient) -> None:
    """Launch the `update_study` job, and wait until it succeeds."""
    (repository,) = ui.query(REPOSITORIES_QUERY)["nodes"]
    selector = {
        "repositoryName": repository["name"],
        "repositoryLocationName": repository["location"]["name"],
        "jobName": "update_study",
    }
    assert ui.query(LAUNCH_MUTATION, job=selector)["__typename"].endswith("Success")

    def get_terminal_statuses() -> set[str]:
        statuses = {run["status"] for run in ui.get_runs() if run["jobName"] == "update_study"}
        return statuses & {"SUCCESS", "FAILURE"}

    assert wait_until(
        get_terminal_statuses, timeout_seconds=3600, poll_interval_seconds=POLL_SECONDS
    ) == {"SUCCESS"}


def run_backfill(ui: UiClient) -> None:
    """Launch a backfill of every asset, and wait until it succeeds."""
    nodes = ui.query("{ assetNodes { assetKey { path } } }")
    assert "backfillId" in ui.launch_backfill(
        ["/".join(node["assetKey"]["path"]) for node in nodes]
    )
    wait_until(
        lambda: ui.get_backfill_statuses() != ["REQUESTED"],
        timeout_seconds=3600,
        poll_interval_seconds=POLL_SECONDS,
    )
    assert ui.get_backfill_statuses() == ["COMPLETED_SUCCESS"]


UI_ENTRY_POINTS = {"update_study": run_update_job, "backfill": run_backfill}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    command = [*NEGCAL_COMMAND, "run", parser.parse_args().study, "--out"]
    print(describe_machine())
    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory = Path(directory_name)
        measure_command([*command, temporary_directory / "warm-up"])
        seconds = measure_command([*command, temporary_directory / "run"]).seconds
        print(f"command: {seconds:.1f} s", flush=True)
        for label, run_study in UI_ENTRY_POINTS.items():
            run_directory = temporary_directory / label
            measure_command([*command, run_directory, "--set-up"])
            with serve_ui(
                [*NEGCAL_COMMAND, "ui", run_directory], temporary_directory / "log"
            ) as ui:
                print(f"{label}: {time_function(partial(run_study, ui)):.1f} s", flush=True)


if __name__ == "__main__":
    main()
