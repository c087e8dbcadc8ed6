"""Routing of the package's log messages to the terminal or to Dagster."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PACKAGE_LOGGER = logging.getLogger("negcal_assets")
_PACKAGE_LOGGER.setLevel(logging.INFO)


class _CallbackHandler(logging.Handler):
    def __init__(self, callback: Callable[[int, str], object]) -> None:
        super().__init__()
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        self._callback(record.levelno, record.getMessage())


@contextmanager
def forward_logs(callback: Callable[[int, str], object]) -> Iterator[None]:
    """Within the block, call `callback(level, message)` for each message that negcal logs."""
    handler = _CallbackHandler(callback)
    _PACKAGE_LOGGER.addHandler(handler)
    try:
        yield
    finally:
        _PACKAGE_LOGGER.removeHandler(handler)
