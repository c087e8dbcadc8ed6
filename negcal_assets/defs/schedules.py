"""The schedule that updates a study with ENCODE's releases."""

import dagster as dg

from negcal_assets.config.source_settings import DEFAULT_CRON_SCHEDULE
from negcal_assets.config.study import Study
from negcal_assets.defs.jobs import follow_releases_job
from negcal_assets.sources.listing import follows_portal


def build_release_schedule(study: Study) -> dg.ScheduleDefinition:
    """Return the schedule. By default, it runs only if `study` follows the ENCODE portal."""
    is_running = follows_portal(study) if study.schedule is None else bool(study.schedule)
    return dg.ScheduleDefinition(
        name="new_releases",
        description="Applies new, replaced and revoked files. A failed request changes nothing.",
        job=follow_releases_job,
        cron_schedule=study.schedule if isinstance(study.schedule, str) else DEFAULT_CRON_SCHEDULE,
        execution_timezone="UTC",
        default_status=(
            dg.DefaultScheduleStatus.RUNNING if is_running else dg.DefaultScheduleStatus.STOPPED
        ),
    )
