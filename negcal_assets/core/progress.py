"""Progress bars on stderr."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

type LabelledProgressCallback = Callable[[str, float], None]
"""Receives a task's label and the fraction of the task that is complete, in [0, 1]."""


@contextmanager
def show_progress_bars(enabled: bool = True) -> Iterator[LabelledProgressCallback]:
    """Yield a thread-safe `report_progress(label, fraction)`, which draws one bar per label.

    The display starts at the first call, so a block that reports nothing prints nothing and does
    not import rich. If `enabled` is false, or the block has ended, the callback does nothing.
    """
    lock = Lock()
    display: Progress | None = None
    task_ids: dict[str, TaskID] = {}

    def report_progress(label: str, fraction: float) -> None:
        nonlocal display
        with lock:
            if not enabled:
                return
            if display is None:
                display = stack.enter_context(_create_display())
            if label not in task_ids:
                task_ids[label] = display.add_task(label, total=1)
            display.update(task_ids[label], completed=fraction)

    with ExitStack() as stack:
        try:
            yield report_progress
        finally:
            with lock:
                enabled = False


def _create_display() -> Progress:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
        refresh_per_second=4,
        speed_estimate_period=3600,
    )
