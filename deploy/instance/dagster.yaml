# The cluster's Dagster instance. Every process has this directory as its DAGSTER_HOME.
telemetry:
  enabled: false

nux:
  enabled: false

storage:
  postgres:
    postgres_url:
      env: NEGCAL_POSTGRES # postgresql+psycopg2://USER:PASSWORD@HOST:5432/DATABASE

# The UI cannot read a worker's disk. Events and log messages are in Postgres.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# A run that the UI launches is a subprocess of the code server, and only waits for its steps.
concurrency:
  runs:
    max_concurrent_runs: 16
