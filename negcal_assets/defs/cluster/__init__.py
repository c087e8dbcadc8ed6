"""The same graph on Celery workers. Only `settings` imports without the `cluster` extra."""
