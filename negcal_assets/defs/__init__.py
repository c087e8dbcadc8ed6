"""The Dagster definitions: assets, checks, jobs, sensors, schedules, partitions and resources.

Dagster shows a function's docstring in the UI unless it has a `description`, so every definition
passes its name and description explicitly.
"""

import warnings

import dagster as dg

# Dagster's version is pinned, so its preview and beta APIs cannot change under negcal.
for category in (dg.PreviewWarning, dg.BetaWarning):
    warnings.filterwarnings("ignore", category=category)
