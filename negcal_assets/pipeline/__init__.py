"""The stages of a study, over its store. Dagster schedules them, but no module here imports it."""
