"""The `negcal` command. Each subcommand imports what it needs only when it runs."""

import os
import sys

import click

from negcal_assets.commands import audit, cluster, explain, export, fetch, run, spans, ui, verify
from negcal_assets.core.errors import EXIT_BAD_INPUT, EXIT_FAILURE, InputError, NegcalError
from negcal_assets.core.logs import forward_logs


@click.group(
    "negcal",
    help="What a sequence model adds beyond linear composition, under each choice of negatives.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="negcal")
@click.pass_context
def negcal(click_context: click.Context) -> None:
    click_context.with_resource(forward_logs(lambda level, message: click.echo(message, err=True)))


negcal.add_command(run.run_study)
negcal.add_command(fetch.fetch_study)
negcal.add_command(ui.start_ui)
negcal.add_command(cluster.start_worker)
negcal.add_command(export.export_windows)
negcal.add_command(audit.audit)
negcal.add_command(spans.spans)
negcal.add_command(verify.verify_run)
negcal.add_command(explain.explain_result)


def main() -> None:
    """Run the command. A NegcalError or OSError is printed without a traceback."""
    # The matrices are small, so more BLAS threads only add overhead, and change the rounding.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        negcal()
    except NegcalError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILURE)
    except OSError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(EXIT_FAILURE)
