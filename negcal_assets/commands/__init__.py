"""The subcommands. Each imports its dependencies only when it runs, so that `--help` is fast."""
