"""`negcal fetch`."""

import sys

import click

from negcal_assets.commands.arguments import overrides_option
from negcal_assets.commands.output import print_note
from negcal_assets.core.errors import EXIT_FAILURE
from negcal_assets.core.formatting import format_count
from negcal_assets.core.progress import show_progress_bars


@click.command(
    "fetch",
    help="Download a study's files, so that it can run offline.\n\n"
    "STUDY is a YAML file, `paper` or `encode`. Files go to the user's cache, or to NEGCAL_CACHE.",
)
@click.argument("study_name", metavar="STUDY")
@overrides_option
def fetch_study(study_name: str, overrides: tuple[str, ...]) -> None:
    from negcal_assets.core.files import get_cache_directory
    from negcal_assets.pipeline.study_setup import load_named_study
    from negcal_assets.sources import fetching

    if study_name == "demo":
        click.echo("The demo is simulated, and needs no download.")
        return
    study = load_named_study(study_name, overrides)
    with show_progress_bars() as report_progress:
        fetched = fetching.fetch_study_files(study, None, report_progress)
    for spec in study.model_specs.values():
        if spec.is_neural and (fingerprint := getattr(spec.build(), "fingerprint", None)):
            fingerprint()  # downloads the pretrained weights
    file_count = len(fetched.urls) - len(fetched.failures)
    click.echo(
        f"{format_count(len(fetched.datasets), 'dataset')}. {format_count(file_count, 'file')} in "
        f"{get_cache_directory()}, {fetched.downloaded_count} of them new."
    )
    if fetched.failures:
        print_note(f"Error: {fetching.format_download_failures(fetched.failures)}")
        sys.exit(EXIT_FAILURE)
