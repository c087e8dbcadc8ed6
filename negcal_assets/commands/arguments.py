"""The arguments and options that several commands share, and their validation."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from negcal_assets.core.errors import InputError, format_unknown_name

if TYPE_CHECKING:
    from negcal_assets.pipeline.context import StudyContext

PATH_TYPE = click.Path(path_type=Path)

run_directory_argument = click.argument("run_directory", metavar="DIR", type=PATH_TYPE)
overrides_option = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a study setting."
)
worker_count_option = click.option(
    "--workers",
    "worker_count",
    type=click.IntRange(min=1),
    help="The number of worker processes. Default: one per usable CPU.",
)


def validate_cell_options(
    run_directory: Path, reader: StudyContext, dataset: str | None, arm: str | None
) -> None:
    """Raise InputError if `dataset` or `arm` is set, and is not in the study."""
    options = (("dataset", dataset, reader.datasets), ("arm", arm, reader.study.arms))
    for option, value, choices in options:
        if value is not None and value not in choices:
            raise InputError(f"{run_directory}: {format_unknown_name(option, value, choices)}")
