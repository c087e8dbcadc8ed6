"""`negcal spans`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from negcal_assets.commands.arguments import PATH_TYPE
from negcal_assets.commands.output import format_machine_readable, format_option, print_note
from negcal_assets.core.errors import InputError, format_unknown_name
from negcal_assets.core.formatting import (
    format_count,
    format_span,
    format_table,
    format_with_interval,
)

if TYPE_CHECKING:
    import pandas as pd

    from negcal_assets.stats.panel import Panel


@click.command(
    "spans",
    help="Panel statistics from any nested_auroc table.\n\n"
    "TABLE needs the columns dataset, protein, arm, model, estimator and contribution.",
)
@click.argument("table_path", metavar="TABLE", type=PATH_TYPE)
@click.option(
    "--arm",
    "arms",
    multiple=True,
    help="An arm to span; repeat it. Default: those of gc, dinuc and bias_aware in TABLE, or all.",
)
@click.option(
    "--control",
    "control_name",
    metavar="NAME",
    help="Print this control's table instead: rescalings, baseline_share or subsets.",
)
@format_option
def spans(
    table_path: Path, arms: tuple[str, ...], control_name: str | None, output_format: str
) -> None:
    from negcal_assets.readers.contributions import read_contributions
    from negcal_assets.stats.panel import Panel

    rows = read_contributions(table_path)
    for arm in arms:
        if arm not in set(rows.arm):
            raise InputError(f"{table_path}: {format_unknown_name('arm', arm, rows.arm.unique())}")
    panel = Panel(rows, list(dict.fromkeys(arms)))
    if not arms and (unspanned_arms := sorted(set(rows.arm) - set(panel.span_arms))):
        print_note(f"Not spanned: {', '.join(unspanned_arms)}. Choose arms with --arm.")
    if incomplete_datasets := sorted(set(rows.dataset) - set(panel.datasets)):
        print_note(f"Left out, for lack of an arm: {', '.join(incomplete_datasets)}")
    if control_name is None:
        click.echo(_format_spans(panel, output_format))
    else:
        click.echo(_format_control(table_path, panel, control_name, output_format))


def _format_spans(panel: Panel, output_format: str) -> str:
    from negcal_assets.report.verdict_text import describe_intervals

    span_table = panel.compute_spans()
    if output_format != "table":
        return format_machine_readable(span_table, output_format)
    arm_means = panel.compute_arm_means()
    arm_means = arm_means[arm_means.arm.isin(panel.span_arms)]
    has_intervals = arm_means.ci_low.notna().any()
    method = describe_intervals(len(panel.datasets), arm_means) if has_intervals else ""
    span_header = ["model", "estimator", "span (95% interval)", "paper's bootstrap", "note"]
    return "\n\n".join(
        [
            "Mean AUROC added beyond linear composition, over "
            f"{format_count(len(panel.datasets), 'dataset')} of "
            f"{format_count(panel.table.protein.nunique(), 'protein')}",
            _format_arm_means(arm_means),
            "Span: the largest of those means over the smallest",
            format_table(span_header, list(map(_format_span_row, span_table.itertuples()))),
            f"{method} --format tsv gives every span.".lstrip(),
        ]
    )


def _format_arm_means(arm_means: pd.DataFrame) -> str:
    from negcal_assets.core.verdict import Verdict

    rows = [
        [
            row.model,
            row.estimator,
            row.arm,
            format_with_interval(row.contribution, row.ci_low, row.ci_high),
            Verdict(row.verdict).label,
            row.note,
        ]
        for row in arm_means.itertuples()
    ]
    return format_table(
        ["model", "estimator", "arm", "mean (95% interval)", "verdict", "note"], rows
    )


def _format_span_row(row: Any) -> list[str]:
    """Return the fields of a row of `compute_spans`, with no span unless its low arm is a gain."""
    from negcal_assets.report.verdict_text import explain_unquoted_ratio
    from negcal_assets.stats.verdict import NULL_MODELS

    span, bootstrap_span, note = "none", "", row.note
    if row.model in NULL_MODELS and not math.isnan(row.span):
        note = "not quoted for a null model"
    elif not math.isnan(row.span):
        if reason := explain_unquoted_ratio(row.low_arm, row.low_arm_verdict):
            note = reason
        else:
            span = format_span(row.span, row.ci_low, row.ci_high)
            if not math.isnan(row.bootstrap_ci_low):
                bootstrap_span = format_span(row.span, row.bootstrap_ci_low, row.bootstrap_ci_high)
    return [row.model, row.estimator, span, bootstrap_span, note]


def _format_control(table_path: Path, panel: Panel, control_name: str, output_format: str) -> str:
    from negcal_assets.controls.base import ControlInputs
    from negcal_assets.controls.registry import CONTROLS

    if control_name not in CONTROLS:
        choices = [name for name, control in CONTROLS.items() if control.from_table]
        raise InputError(format_unknown_name("control", control_name, choices))
    control = CONTROLS[control_name]
    if not control.from_table:
        raise InputError(
            f"{control_name} needs a run's windows. Add it to `controls:` in the study file."
        )
    if reason := control.get_skip_reason(panel):
        raise InputError(f"{table_path} does not allow {control_name}: {reason}.")
    table = control.build_table(ControlInputs(panel))
    if output_format != "table":
        return format_machine_readable(table, output_format)
    rounded = table.drop(columns="measure").round(4).astype(object).where(table.notna(), "")
    return f"{control.description}\n\n{format_table(list(rounded), rounded.to_numpy().tolist())}"
