"""Negatives that are not transcribed: on the wrong strand, or outside every expressed gene.

Filtering out their pairs also reduces the sample size, so the result is compared with placebos:
random subsets of the same size.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from negcal_assets.controls import table_rows
from negcal_assets.controls.base import CellPlan, Control, ControlInputs, check_genomic_arm
from negcal_assets.controls.cell import ControlCell, Metrics, select_contributions
from negcal_assets.core.formatting import join_with_and
from negcal_assets.core.settings import Settings
from negcal_assets.genome import intervals
from negcal_assets.negatives.registry import PROTOCOLS
from negcal_assets.stats.match_quality import compute_gc_content
from negcal_assets.stats.panel import Row

GC_BIN_COUNT = 5


def plan_cells(inputs: ControlInputs, settings: Settings) -> CellPlan:
    """Plan every genomic arm's cells, and refit those of span arms that inherit the strand."""
    refit_arms = _list_refit_arms(inputs)
    return {
        (dataset, arm): {"refit": arm in refit_arms}
        for dataset, arm in product(inputs.panel.datasets, inputs.genomic_arms)
    }


def _list_refit_arms(inputs: ControlInputs) -> list[str]:
    return [arm for arm in inputs.panel.span_arms if inputs.protocols[arm].inherits_strand]


def measure_cell(cell: ControlCell, refit: bool) -> Metrics:
    """Return the fraction of negatives that pass each filter and, if `refit`, the placebo test."""
    negatives = cell.sites[1::2]
    midpoints = negatives.start + cell.target.width // 2
    pair_masks = {"own_strand": cell.target.reference.is_in_gene(midpoints, negatives.is_minus)}
    metrics: Metrics = {}
    if cell.expressed_intervals is not None:
        in_plus_gene, in_minus_gene = (
            intervals.contains_windows(genes, midpoints) for genes in cell.expressed_intervals
        )
        pair_masks["expressed"] = in_plus_gene | in_minus_gene
        passes_both = np.where(negatives.is_minus, in_minus_gene, in_plus_gene)
        metrics["expressed_on_own_strand", "", "", "share_of_negatives"] = passes_both.mean()
    for variant, pair_mask in pair_masks.items():
        metrics[variant, "", "", "share_of_negatives"] = pair_mask.mean()
        if refit and pair_mask.sum() >= cell.settings.min_pairs / 2:
            metrics |= compare_with_placebos(cell, variant, pair_mask)
    return metrics


def compare_with_placebos(cell: ControlCell, variant: str, pair_mask: np.ndarray) -> Metrics:
    """Return the contributions on all pairs, on those in `pair_mask`, and on placebo subsets.

    Placebos are stratified by the negative's region and GC bin. There are no metrics if
    `pair_mask`, or every placebo, leaves a fold empty.
    """

    def measure_pairs(mask: np.ndarray) -> Metrics:
        return select_contributions(cell.measure_subset(variant, mask[cell.pair_indices]))

    if not (filtered := measure_pairs(pair_mask)):
        return {}
    gc_content = compute_gc_content(cell.task.sequences)[1::2]
    bin_edges = np.quantile(gc_content, np.arange(1, GC_BIN_COUNT) / GC_BIN_COUNT)
    gc_bins = np.searchsorted(bin_edges, gc_content)
    strata = cell.sites.region[1::2].astype(int) * GC_BIN_COUNT + gc_bins
    rng = cell.create_rng("placebo", variant)
    placebo_masks = (
        permute_within_strata(pair_mask, strata, rng) for _ in range(cell.settings.placebos)
    )
    if not (placebos := list(filter(None, map(measure_pairs, placebo_masks)))):
        return {}
    metrics: Metrics = {}
    unfiltered = cell.measure_original(variant)
    for labels, contribution in filtered.items():
        placebo_mean = float(np.mean([placebo[labels] for placebo in placebos]))
        values = {
            "all_pairs": unfiltered[labels],
            "kept_pairs": contribution,
            "placebo": placebo_mean,
            "kept_minus_placebo": contribution - placebo_mean,
        }
        metrics |= {(*labels[:3], measure): value for measure, value in values.items()}
    return metrics


def permute_within_strata(
    mask: np.ndarray, strata: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return `mask` with its entries randomly permuted among those of equal `strata`."""
    permuted = np.empty_like(mask)
    permuted[np.lexsort((rng.random(len(mask)), strata))] = mask[np.argsort(strata, kind="stable")]
    return permuted


def build_rows(inputs: ControlInputs) -> Iterator[Row]:
    """Yield each filter's pass rates and its placebo test, or the reason why it was not tested."""
    panel, tested_variants = inputs.panel, set()
    measurements = inputs.measurements.sort_values("variant", ascending=False, kind="stable")
    for labels, values in replace(inputs, measurements=measurements).iterate_metrics():
        if labels["measure"] == "share_of_negatives":
            yield from table_rows.add_labels(labels, table_rows.summarize_arm_means(panel, values))
        elif len(complete_values := values.dropna()):
            tested_variants.add(labels["variant"])
            rows = table_rows.compare_arms(panel, complete_values)
            yield from (labels | row for row in rows if row["statistic"] != "span")
    for variant in ("own_strand", "expressed"):
        if variant not in tested_variants:
            note = _get_untested_reason(inputs, variant)
            yield {"variant": variant, "measure": "kept_minus_placebo", "datasets": 0, "note": note}


def _get_untested_reason(inputs: ControlInputs, variant: str) -> str:
    if variant not in set(inputs.measurements.variant):
        return "the study gives no `expression` table for the panel's cell lines"
    if not _list_refit_arms(inputs):
        arms = [arm for arm, protocol in PROTOCOLS.items() if protocol.inherits_strand]
        quantifier = "neither" if len(arms) == 2 else "none"
        return f"it is tested on {join_with_and(arms)}, and {quantifier} is a span arm"
    return "no dataset keeps half of min_pairs, with some in every fold"


CONTROL = Control(
    "Negatives on a transcribed strand, or in an expressed gene, and the k-mer's contribution on "
    "those against matched placebos",
    build_rows,
    measure_cell,
    plan_cells,
    preconditions=(check_genomic_arm,),
    dependencies=("genome", "expression"),
    settings=("seed", "placebos", "min_pairs"),
)
