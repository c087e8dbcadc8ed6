"""`negcal audit`."""

import atexit
import gc
from pathlib import Path
from typing import Any

import click

from negcal_assets.commands.output import format_machine_readable, format_option, print_note
from negcal_assets.core.errors import InputError, NegcalError
from negcal_assets.core.formatting import format_count

PATH_TYPE = click.Path(path_type=Path)
TABLE_NAMES = ("results", "diagnostics", "comparisons", "means", "spans", "model_contrasts")


@click.command(no_args_is_help=True)
@click.argument("windows", metavar="[TABLE]", type=PATH_TYPE, required=False)
@click.option("--positives", type=PATH_TYPE, help="FASTA, or BED with --genome.")
@click.option("--negatives", type=PATH_TYPE, help="FASTA, or BED with --genome.")
@click.option(
    "--test-positives", type=PATH_TYPE, help="Test rows. The two above are then for training."
)
@click.option("--test-negatives", type=PATH_TYPE, help="Test rows.")
@click.option("--genome", type=PATH_TYPE, help="FASTA or 2bit, for windows that come as loci.")
@click.option("--width", type=int, help="Centre loci in windows this wide. Single sites get 101.")
@click.option(
    "--manifest",
    type=PATH_TYPE,
    help="Many datasets: dataset, and windows or positives and negatives.",
)
@click.option(
    "--model",
    "models",
    metavar="M",
    multiple=True,
    help="kmer1 to kmer6, cnn, splicebert or [NAME=]module:factory; repeat it. "
    "Default: kmer4 and kmer2.",
)
@click.option("--score", metavar="NAME", multiple=True, help="A column of TABLE with your scores.")
@click.option(
    "--scores",
    metavar="NAME=FILE",
    multiple=True,
    help="A file, directory or quoted glob of your scores, joined by id, locus or sequence.",
)
@click.option("--held-out", is_flag=True, help="One model, trained on other rows, made the scores.")
@click.option(
    "--group-column",
    metavar="C",
    help="Genes or other groups, kept within one fold. Default: group.",
)
@click.option("--dataset", help="Name the dataset, or choose one of several.")
@click.option("--arm", help="Name the arm, or choose one of several.")
@click.option("--seed", type=int, default=7, help="For folds and for training. Default: 7.")
@click.option("--report", type=PATH_TYPE, metavar="FILE.html", help="Also write a page to send on.")
@format_option
@click.option(
    "--show",
    type=click.Choice(TABLE_NAMES),
    default="results",
    help="Which table TSV and JSON hold. Default: results, with each dataset's diagnostics.",
)
def audit(
    models: tuple[str, ...], scores: tuple[str, ...], output_format: str, show: str, **options: Any
) -> None:
    """What a model adds beyond linear composition on your benchmark.

    TABLE is TSV, CSV or Parquet with the columns sequence and label, or anything that
    `negcal export` writes. A fold or split column is used where there is one.
    """
    if show != "results" and output_format == "table":
        raise InputError("--show chooses a table for TSV or JSON. Add --format tsv.")
    if (report := options.pop("report")) and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {report} is not an HTML file. Name it as in report.html.")
    model_entries, score_files = (
        list(map(_parse_model_option, models)) or None,
        _parse_score_options(scores),
    )

    # Imports are most of a small audit's time, and garbage collection during them is a sixth.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from negcal_assets import api
    from negcal_assets.report import audit_text

    result = api.audit(models=model_entries, scores=score_files, **options)
    for text in result.notes:
        print_note(text)
    if output_format == "table":
        click.echo(audit_text.format_audit_text(result))
    else:
        table = (
            result.table.merge(result.diagnostics) if show == "results" else getattr(result, show)
        )
        click.echo(format_machine_readable(table, output_format))
        print_note(audit_text.format_audit_summary(result))
    if report:
        from negcal_assets.report.audit_page import write_audit_report

        write_audit_report(result, report)
        print_note(f"Report: {report}")
    if result.failed:
        failed_count = sum(skipped.failed for skipped in result.skipped)
        raise NegcalError(
            f"{format_count(failed_count, 'dataset')} failed, for the reasons given above."
        )


def _parse_model_option(text: str) -> Any:
    """Parse a name, or an entry as in a study file, such as {name: cnn, device: cpu}."""
    if not text.startswith("{"):
        return text
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise InputError(f"--model {text} is not YAML. Write: {{name: cnn, device: cpu}}") from None


def _parse_score_options(options: tuple[str, ...]) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for option in options:
        name, _, path = option.partition("=")
        if not name or not path:
            raise InputError(f"--scores {option} lacks a name or a file. Write --scores mine=FILE.")
        files.setdefault(name, []).append(path)
    return files
