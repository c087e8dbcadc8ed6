# For `dagster dev` in a checkout. It shares its instance with `make demo`.
telemetry:
  enabled: false

nux:
  enabled: false

instance_class:
  module: negcal_assets.defs._compat
  class: FastBackfillInstance

run_queue:
  dequeue_interval_seconds: 1

run_storage:
  module: dagster._core.storage.runs
  class: SqliteRunStorage
  config:
    base_dir: out/demo/dagster/history

event_log_storage:
  module: negcal_assets.defs._compat
  class: PooledSqliteEventLogStorage
  config:
    base_dir: out/demo/dagster/history/runs

schedule_storage:
  module: dagster._core.storage.schedules
  class: SqliteScheduleStorage
  config:
    base_dir: out/demo/dagster/schedules
