"""Progress of a step, for the command's progress bars and the step's log."""

import time
from datetime import timedelta

import dagster as dg

from negcal_assets.defs.resources import get_run_directory_resource
from negcal_assets.pipeline.workers import ProgressCallback

LOG_INTERVAL_SECONDS = 30


def create_progress_callback(context: dg.AssetExecutionContext, label: str) -> ProgressCallback:
    """Return a callback that updates the bar `label`, and periodically logs the remaining time."""
    resource = get_run_directory_resource(context)
    start_time = last_log_time = time.monotonic()

    def report_progress(fraction: float) -> None:
        nonlocal last_log_time
        resource.report_progress(label, fraction)
        if fraction and (now := time.monotonic()) - last_log_time > LOG_INTERVAL_SECONDS:
            last_log_time = now
            remaining = timedelta(seconds=round((now - start_time) * (1 / fraction - 1)))
            context.log.info(f"{label}: {fraction:.0%} done, about {remaining} remaining")

    return report_progress
