"""The report's figures. Each arm has the same color and marker in all of them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from negcal_assets.core.formatting import ESTIMATOR_NAMES, format_count, format_signed
from negcal_assets.report.data import ReportData, select_fit_rows
from negcal_assets.report.figure_layout import (
    GRAY,
    LIGHT_GRAY,
    TEXT_COLOR,
    MarkerStyle,
    PanelGrid,
    render_grid,
)
from negcal_assets.stats.nested import ESTIMATORS
from negcal_assets.stats.verdict import NULL_MODEL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The Okabe-Ito palette, which is distinguishable under each type of color blindness.
ARM_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
ARM_MARKERS = "osD^vP<X"
MAX_LABELED_DATASETS = 24
MAX_LABEL_LENGTH = 17
ARM_LEGEND_COLUMN_COUNT = 3
CONTRIBUTION_LABEL = "AUROC beyond linear composition"
GAP_TITLES = {"gc": "Gap in GC content", "dinuc": "Gap in dinucleotides (L1)"}
VALUE_LABEL_STYLE: dict[str, Any] = {
    "ha": "center",
    "size": 7.5,
    "bbox": {"fc": "white", "lw": 0, "pad": 1},
}
FILLED_MARKER: MarkerStyle = {"marker": "o", "ls": "", "ms": 6, "color": TEXT_COLOR}
HOLLOW_MARKER: MarkerStyle = {"marker": "o", "ls": "", "ms": 6, "color": GRAY, "mfc": "white"}
BASELINE_MARKER_OVERRIDES: MarkerStyle = {"mfc": "white", "ms": 8}


def plot_arm_means(data: ReportData, grid: PanelGrid) -> None:
    """Plot each model's apparent AUROC (left) and contribution (right) in each arm."""
    titles = []
    for model, estimator in data.primary_fits:
        titles += [
            f"Apparent AUROC of {_truncate_label(model)}\n{_format_mean_subtitle(data)}",
            f"What {_truncate_label(model)} adds\n{_format_estimator(estimator)}",
        ]
    panels = grid.create_panels(titles, _get_arm_axes_height(data), legend_row_count=1)
    for (model, estimator), auroc_axes, contribution_axes in zip(
        data.primary_fits, panels[::2], panels[1::2], strict=True
    ):
        rows = select_fit_rows(data.arm_means, model, estimator)
        # The paper's table has no model_auroc, so its figure shows the combined AUROC.
        has_model_auroc = rows.model_auroc.notna().all()
        for row in rows.itertuples():
            y, style = data.arms.index(row.arm), _get_arm_style(data, row.arm)
            auroc = row.model_auroc if has_model_auroc else row.composition_auroc + row.contribution
            auroc_axes.plot([row.composition_auroc, auroc], [y, y], color=style["color"], lw=1)
            auroc_axes.plot(row.composition_auroc, y, **style | BASELINE_MARKER_OVERRIDES)
            auroc_axes.plot(auroc, y, **style)
            auroc_axes.text(auroc, y - 0.24, f"{auroc:.3f}", **VALUE_LABEL_STYLE)
            _plot_contribution(contribution_axes, row, y, style)
            contribution_axes.text(
                row.contribution, y - 0.24, format_signed(row.contribution), **VALUE_LABEL_STYLE
            )
        auroc_axes.set_xlim(min(0.5, auroc_axes.get_xlim()[0]), 1.04)
        auroc_axes.set_xticks([0.5, 0.6, 0.7, 0.8, 0.9, 1])
        _set_category_axis(auroc_axes, data.arms, "AUROC", zero_line=False)
        _set_category_axis(contribution_axes, data.arms, CONTRIBUTION_LABEL)
        contribution_axes.margins(x=0.15)
        label = f"{_truncate_label(model)} {'alone' if has_model_auroc else 'and composition'}"
        entries = [("composition alone", HOLLOW_MARKER), (label, FILLED_MARKER)]
        grid.add_legend(auroc_axes, entries, column_count=2)


def plot_dataset_contributions(data: ReportData, grid: PanelGrid) -> None:
    """Plot every dataset's contribution, grouped by arm (left) and by dataset (right)."""
    titles = [
        f"{_truncate_label(model)}, by {grouping}\n{_format_estimator(estimator)}"
        for model, estimator in data.primary_fits
        for grouping in ("arm", "dataset")
    ]
    has_labels = data.dataset_count <= MAX_LABELED_DATASETS
    height = max(_get_arm_axes_height(data), 0.135 * data.dataset_count if has_labels else 2.6)
    panels = grid.create_panels(titles, height, _count_arm_legend_rows(data))
    for fit, arm_axes, dataset_axes in zip(
        data.primary_fits, panels[::2], panels[1::2], strict=True
    ):
        rows = select_fit_rows(data.dataset_results, *fit)
        table = rows.pivot(index="dataset", columns="arm", values="contribution")
        table = table.loc[table.mean(axis=1).sort_values(ascending=False).index]
        contributions = table.reindex(columns=data.arms).to_numpy()  # (datasets, arms)
        ranks = np.arange(len(table))
        arm_positions = np.arange(len(data.arms)) + _compute_jitter(len(table))[:, None]
        _plot_connecting_lines(arm_axes, contributions, arm_positions)
        if has_labels:
            rank_positions = np.broadcast_to(ranks[:, None], contributions.shape)
            _plot_connecting_lines(dataset_axes, contributions, rank_positions)
        for index, arm in enumerate(data.arms):
            style = _get_scatter_style(data, arm)
            arm_axes.plot(contributions[:, index], arm_positions[:, index], **style)
            dataset_axes.plot(contributions[:, index], ranks, **style)
        _set_category_axis(arm_axes, data.arms, CONTRIBUTION_LABEL)
        dataset_labels = list(table.index) if has_labels else []
        _set_category_axis(dataset_axes, dataset_labels, CONTRIBUTION_LABEL)
        if not has_labels:
            dataset_axes.set_ylim(1.02 * len(table), -0.02 * len(table))
            dataset_axes.set_ylabel(f"{len(table)} datasets, by mean contribution")
            dataset_axes.yaxis.set_label_coords(-0.04, 0.5)
        _add_arm_legend(data, grid, dataset_axes)


def plot_estimators(data: ReportData, grid: PanelGrid) -> None:
    """Plot each model beside the null model, one panel per estimator, on a shared x scale."""
    available_fits = set(zip(data.arm_means.model, data.arm_means.estimator, strict=True))
    fits = [
        (model, estimator)
        for model, _ in data.primary_fits
        for estimator in ESTIMATORS
        if (model, estimator) in available_fits
    ]
    titles = [
        f"{_truncate_label(model)}, {ESTIMATOR_NAMES[estimator]}\n{_format_mean_subtitle(data)}"
        for model, estimator in fits
    ]
    panels = grid.create_panels(titles, _get_arm_axes_height(data), legend_row_count=1)
    for (model, estimator), axes in zip(fits, panels, strict=True):
        null_rows = select_fit_rows(data.arm_means, NULL_MODEL, estimator)
        for row in select_fit_rows(data.arm_means, model, estimator).itertuples():
            style = _get_arm_style(data, row.arm)
            _plot_contribution(axes, row, data.arms.index(row.arm) - 0.14, style)
        for row in null_rows.itertuples():
            _plot_contribution(axes, row, data.arms.index(row.arm) + 0.14, HOLLOW_MARKER)
        _set_category_axis(axes, data.arms, CONTRIBUTION_LABEL)
        null_entry = (
            ("2-mer null", HOLLOW_MARKER) if len(null_rows) else ("no 2-mer null was run", {})
        )
        grid.add_legend(axes, [(_truncate_label(model), FILLED_MARKER), null_entry], column_count=2)
    x_limits = [limit for axes in panels for limit in axes.get_xlim()]
    for axes in panels:
        axes.set_xlim(min(x_limits), max(x_limits))


def plot_against_baseline(data: ReportData, grid: PanelGrid) -> None:
    """Plot each cell's contribution (left) and model AUROC (right) against its baseline AUROC."""
    titles = []
    for model, estimator in data.primary_fits:
        titles += [
            f"Baseline and what {_truncate_label(model)} adds\n{_format_estimator(estimator)}",
            f"Baseline and {_truncate_label(model)} alone\nequal on the line",
        ]
    panels = grid.create_panels(titles, 2.0, _count_arm_legend_rows(data))
    for fit, contribution_axes, auroc_axes in zip(
        data.primary_fits, panels[::2], panels[1::2], strict=True
    ):
        rows = select_fit_rows(data.dataset_results, *fit)
        lower_limit = min(0.5, rows.composition_auroc.min(), rows.model_auroc.min()) - 0.02
        contribution_axes.axhline(0, color=GRAY, lw=0.7)
        auroc_axes.plot([lower_limit, 1], [lower_limit, 1], color=GRAY, lw=0.7)
        for axes, column, y_label in (
            (contribution_axes, "contribution", CONTRIBUTION_LABEL),
            (auroc_axes, "model_auroc", "AUROC of the model alone"),
        ):
            for arm, arm_rows in rows.groupby("arm", sort=False):
                style = _get_scatter_style(data, arm)
                axes.plot(arm_rows.composition_auroc.array, arm_rows[column].array, **style)
            axes.set(xlabel="AUROC of composition alone", ylabel=y_label, xlim=(lower_limit, 1.02))
            _add_arm_legend(data, grid, axes)


def plot_match_quality(data: ReportData, grid: PanelGrid) -> None:
    """Plot each cell's GC gap (left) and dinucleotide gap (right), grouped by arm."""
    titles = [f"{title}\n0 is a perfect match" for title in GAP_TITLES.values()]
    panels = grid.create_panels(titles, _get_arm_axes_height(data))
    for column, axes in zip(GAP_TITLES, panels, strict=True):
        for arm, arm_rows in data.match_quality.groupby("arm", sort=False):
            positions = data.arms.index(arm) + _compute_jitter(len(arm_rows))
            axes.plot(arm_rows[column].to_numpy(), positions, **_get_scatter_style(data, arm))
        _set_category_axis(axes, data.arms, "positives against negatives")


# The keys are the file stems in results/figures/, and the figure ids in the report.
FIGURES: dict[str, Callable[[ReportData, PanelGrid], None]] = {
    "main": plot_arm_means,
    "datasets": plot_dataset_contributions,
    "estimators": plot_estimators,
    "baseline": plot_against_baseline,
    "match_quality": plot_match_quality,
}


def list_available_figures(data: ReportData) -> list[str]:
    """Return the keys of FIGURES for which `data` has something to plot."""
    return [
        name
        for name in FIGURES
        if len(data.match_quality if name == "match_quality" else data.primary_fits)
    ]


def render_figure(
    data: ReportData, name: str, formats: Sequence[str] = ("svg", "png")
) -> dict[str, bytes]:
    """Return the figure `name`, a key of FIGURES, as bytes in each of `formats`."""
    return render_grid(partial(FIGURES[name], data), data.source_label, formats)


def _get_arm_style(data: ReportData, arm: str) -> MarkerStyle:
    index = data.arms.index(arm)
    color, marker = ARM_COLORS[index % len(ARM_COLORS)], ARM_MARKERS[index % len(ARM_MARKERS)]
    return {"color": color, "marker": marker, "ls": "", "ms": 5.5}


def _get_scatter_style(data: ReportData, arm: str) -> MarkerStyle:
    """Return the arm's style, with smaller and more transparent markers for more datasets."""
    point_count = max(data.dataset_count, len(data.match_quality) // len(data.arms))
    size = 5.5 if point_count == 1 else 4 if point_count <= 40 else 2.6
    alpha = 0.85 if point_count <= 40 else 0.65
    return _get_arm_style(data, arm) | {"ms": size, "mew": 0, "alpha": alpha}


def _compute_jitter(point_count: int) -> np.ndarray:
    """Return deterministic, evenly spread offsets in ±0.22, from the golden-ratio sequence."""
    return ((np.arange(point_count) * 0.618034 + 0.5) % 1 - 0.5) * 0.44


def _plot_connecting_lines(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """Plot one line per row of `x` and `y`, both (lines, points), as one NaN-separated artist."""
    x, y = (np.column_stack([values, np.full(len(values), np.nan)]).ravel() for values in (x, y))
    axes.plot(x, y, color=LIGHT_GRAY, lw=0.7 if len(x) < 200 else 0.3, zorder=1)


def _plot_contribution(axes: Axes, row: Any, y: float, style: MarkerStyle) -> None:
    """Plot `row.contribution` at `y`, with its confidence interval if it has one."""
    if np.isfinite([row.ci_low, row.ci_high]).all():
        axes.plot([row.ci_low, row.ci_high], [y, y], color=style["color"], lw=1.4)
    axes.plot(row.contribution, y, **style)


def _set_category_axis(
    axes: Axes, categories: list[str], x_label: str, *, zero_line: bool = True
) -> None:
    """Label the y axis with `categories`, top to bottom. `zero_line` marks and includes x = 0."""
    font_size = 7.3 if max(map(len, categories), default=0) > 12 else 8.5
    axes.set_yticks(range(len(categories)), list(map(_truncate_label, categories)), size=font_size)
    axes.set(xlabel=x_label, ylim=(len(categories) - 0.5, -0.65))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    if zero_line:
        axes.axvline(0, color=GRAY, lw=0.7, zorder=0)
        axes.update_datalim([(0, 0)])
        axes.autoscale(axis="x")


def _add_arm_legend(data: ReportData, grid: PanelGrid, axes: Axes) -> None:
    entries = [(_truncate_label(arm), _get_arm_style(data, arm)) for arm in data.arms]
    grid.add_legend(axes, entries, ARM_LEGEND_COLUMN_COUNT)


def _count_arm_legend_rows(data: ReportData) -> int:
    return math.ceil(len(data.arms) / ARM_LEGEND_COLUMN_COUNT)


def _get_arm_axes_height(data: ReportData) -> float:
    """Return the height in inches of a plotting area with one row per arm."""
    return 0.25 + 0.42 * len(data.arms)


def _format_mean_subtitle(data: ReportData) -> str:
    if data.dataset_count == 1:
        return ""
    return f"mean of {format_count(data.dataset_count, 'dataset')}"


def _format_estimator(estimator: str) -> str:
    return ESTIMATOR_NAMES[estimator] + (", can be biased" if estimator == "two_stage" else "")


def _truncate_label(name: str) -> str:
    """Elide the middle of a long name, because names often differ only at their ends."""
    return name if len(name) <= MAX_LABEL_LENGTH else f"{name[:9]}…{name[-6:]}"
