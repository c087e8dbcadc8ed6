"""The arm means and span under robust averages, and on subsets of the datasets and positives."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from negcal_assets.controls import table_rows, weighted
from negcal_assets.controls.base import (
    Control,
    ControlInputs,
    check_complete_model,
    sort_datasets_by_size,
)
from negcal_assets.controls.cell import ControlCell, Metrics
from negcal_assets.stats.bootstrap import compute_span
from negcal_assets.stats.panel import Panel, Row

ROBUST_AVERAGES = {
    "median": weighted.compute_medians,
    "trimmed_mean": weighted.compute_trimmed_means,
}


def measure_cell(cell: ControlCell) -> Metrics:
    """Return the original metrics, and a refit on the positives that every span arm retains."""
    is_common = np.ones(len(cell.windows), bool)
    for sibling in cell.sibling_windows.values():
        positives = sibling["sequence"].filter(pc.equal(sibling["label"], 1))
        is_common &= pc.is_in(cell.windows["sequence"], positives.combine_chunks()).to_numpy()
    is_excluded = (cell.task.labels == 1) & ~is_common
    return cell.measure_original() | cell.measure_without_pairs("common_positives", is_excluded)


def build_rows(inputs: ControlInputs) -> Iterator[Row]:
    """Yield each model's subsets, robust averages and leave-one-out spans, then the refits."""
    panel = inputs.panel
    for fit_labels, contributions, _ in inputs.iterate_fits():
        labels = {**fit_labels, "measure": "contribution"}
        for variant, datasets in _list_dataset_subsets(panel).items():
            rows = table_rows.compare_arms(panel, contributions.loc[sorted(datasets)])
            yield from table_rows.add_labels({**labels, "variant": variant}, rows)
        for average_name in ROBUST_AVERAGES:
            rows = _summarize_robust_average(panel, contributions, average_name)
            yield from table_rows.add_labels({**labels, "variant": average_name}, rows)
        yield from table_rows.add_labels(labels, _summarize_leave_one_out(panel, contributions))
    yield from table_rows.summarize_refits(inputs)


def _list_dataset_subsets(panel: Panel) -> dict[str, list[str]]:
    """Return the datasets by variant: all, by cell line and by size, where the table has those."""
    subsets, table = {"all": panel.datasets}, panel.table
    if "cell_line" in table and table.cell_line.nunique() > 1:
        for cell_line, datasets in table.groupby("cell_line").dataset.unique().items():
            if cell_line:
                subsets[f"cell_line_{cell_line}"] = list(datasets)
    if "pairs" in table and table.pairs.notna().all() and len(panel.datasets) >= 4:
        sorted_datasets = sort_datasets_by_size(panel)
        split_index = len(sorted_datasets) * 3 // 4
        subsets["without_largest_quartile"] = sorted_datasets[:split_index]
        subsets["largest_quartile"] = sorted_datasets[split_index:]
    return subsets


def _summarize_robust_average(
    panel: Panel, contributions: pd.DataFrame, average_name: str
) -> Iterator[Row]:
    """Yield each arm's average by one of ROBUST_AVERAGES, and the span of those averages."""
    arm_statistics = {
        arm: partial(ROBUST_AVERAGES[average_name], values=contributions[arm].to_numpy())
        for arm in contributions
    }

    def compute_spans(weights: np.ndarray) -> np.ndarray:
        averages = [statistic(weights) for statistic in arm_statistics.values()]
        return compute_span(np.column_stack(averages))

    estimates = {
        arm: table_rows.bootstrap_statistic(panel, contributions.index, statistic)
        for arm, statistic in arm_statistics.items()
    }
    yield from ({"arm": arm, "statistic": average_name, **row} for arm, row in estimates.items())
    if len(estimates) > 1:
        low_arm, *_, high_arm = sorted(estimates, key=lambda arm: estimates[arm]["value"])
        span = table_rows.bootstrap_statistic(panel, contributions.index, compute_spans)
        yield {"arm": f"{high_arm}/{low_arm}", "statistic": "span", **span}


def _summarize_leave_one_out(panel: Panel, contributions: pd.DataFrame) -> Iterator[Row]:
    """Yield the minimum and maximum span with one protein left out."""
    row_proteins = panel.table.groupby("dataset").protein.first()[contributions.index].to_numpy()
    proteins, values = np.unique(row_proteins), contributions.to_numpy()
    if len(proteins) < 2 or values.shape[1] < 2:
        return
    arm_means = np.array([values[row_proteins != protein].mean(axis=0) for protein in proteins])
    spans = compute_span(arm_means)
    for statistic, index in (("least_span", spans.argmin()), ("greatest_span", spans.argmax())):
        is_defined = np.isfinite(spans[index])
        yield {
            "variant": "leave_one_protein_out",
            "statistic": statistic,
            "datasets": (row_proteins != proteins[index]).sum(),
            "value": spans[index] if is_defined else np.nan,
            "note": f"{'' if is_defined else 'undefined '}without {proteins[index]}",
        }


CONTROL = Control(
    "The span under other averages, by cell line and size, without each protein, and on the "
    "positives that all arms keep",
    build_rows,
    measure_cell,
    preconditions=(check_complete_model,),
    dependencies=("siblings",),
    from_table=True,
)
