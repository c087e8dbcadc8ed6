"""Output shared by the commands. Results go to stdout, and progress and notes to stderr."""

import json
import math
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    import pandas as pd

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "tsv", "json"]),
    default="table",
    help="A table to read (default), or every column as TSV or JSON.",
)


def print_note(text: str) -> None:
    click.echo(text, err=True)


def format_machine_readable(table: pd.DataFrame, output_format: str) -> str:
    """Return `table` as TSV, or as a JSON list of rows with null for NaN and "inf" for infinity."""
    from negcal_assets.core.tsv import format_tsv

    if output_format == "tsv":
        return format_tsv(table).removesuffix("\n")
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    for row in rows:  # JSON has no infinity
        row.update(
            {key: str(value) for key, value in row.items() if value in (math.inf, -math.inf)}
        )
    return json.dumps(rows, indent=1)
