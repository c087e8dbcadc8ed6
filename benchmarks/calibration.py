"""Measure how often the 95% intervals cover the truth, and how often a gain is claimed falsely.

python benchmarks/calibration.py [--run LOCI_RUN] [--scale 0.5] [--seed 0] [--only REGEX]

`--run` is a finished study, whose windows give the scenarios named "real". Under a null the true
value is zero. With a planted motif it is the mean estimate over the replicates. All rates are
percentages, and `claimed` is the rate of a claimed gain or difference. The default seed was not
used to tune the intervals' constants.
"""

import argparse
import importlib.util
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import simulation

from negcal_assets import audit
from negcal_assets.core.files import RESOURCES_DIRECTORY
from negcal_assets.stats import jackknife
from negcal_assets.stats.panel import Panel
from negcal_assets.stats.verdict import NULL_MODELS

Simulator = Callable[[np.random.Generator, int, float], pd.DataFrame]

# Pair count: the motif fraction that makes detection hard, and the replicate count.
SIZES = {100: (0.9, 150), 400: (0.5, 200), 2000: (0.25, 100), 10_000: (0.12, 30)}
PANEL_SIZES = (3, 5, 10, 20)
PANEL_REPLICATE_COUNT = 1000
SPLITS_PER_CELL = 2
MIN_SPLIT_PAIRS = 400


def audit_frame(
    frame: pd.DataFrame, models: Sequence[str], score: Sequence[str] = (), held_out: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table and the comparisons of an audit. The arguments are those of `audit`."""
    result = audit(frame, list(models), score=list(score), held_out=held_out, progress=False)
    return result.table, result.comparisons


@dataclass(frozen=True)
class Scenario:
    """`scores` is the origin of the `left` and `right` scores: held_out, matrix, plain or none."""

    name: str
    simulate: Simulator
    pair_count: int
    motif_fraction: float
    replicate_count: int
    models: tuple[str, ...] = ("kmer4", "kmer2")
    scores: str = "held_out"

    @property
    def label(self) -> str:
        return f"{self.name}, {'motif' if self.motif_fraction else 'null'}, {self.pair_count}"

    def run_replicate(self, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
        frame = self.simulate(rng, self.pair_count, self.motif_fraction)
        if self.scores == "none":
            return audit_frame(frame, self.models)
        if self.scores == "held_out":
            frame = simulation.add_held_out_scores(frame)
        else:
            frame = simulation.add_cross_validated_scores(frame, is_matrix=self.scores == "matrix")
        return audit_frame(frame, self.models, list(simulation.HALVES), self.scores == "held_out")


def list_scenarios(cells: list[pd.DataFrame]) -> Iterator[Scenario]:
    independent, clustered = simulation.simulate_independent, simulation.simulate_clustered
    simulators = {"independent": independent}
    if cells:
        simulators["real"] = simulation.RealWindows(cells).simulate
    for name, simulate in simulators.items():
        for pair_count, (motif_fraction, replicate_count) in SIZES.items():
            for fraction in (0, motif_fraction):
                yield Scenario(name, simulate, pair_count, fraction, replicate_count)
    yield Scenario("clustered", clustered, 2000, 0, 100)
    yield Scenario("no coordinates", partial(clustered, has_coordinates=False), 400, 0, 100)
    yield Scenario("matched", simulation.simulate_matched, 400, 0, 100)
    yield Scenario("matched", simulation.simulate_matched, 400, 0.3, 100)
    shuffled = partial(simulation.simulate_matched, is_shuffled=True)
    yield Scenario("matched and shuffled", shuffled, 400, 0, 100)
    yield Scenario("matched and shuffled", shuffled, 2000, 0, 50)
    yield Scenario("1:5 classes", partial(independent, negative_ratio=5), 200, 0.6, 100)
    for fraction in (0, 0.8):
        yield Scenario("score matrix", independent, 400, fraction, 100, (), "matrix")
        yield Scenario("out-of-fold scores", independent, 400, fraction, 100, (), "plain")
    if importlib.util.find_spec("torch"):
        yield Scenario("cnn clustered", clustered, 400, 0, 20, ("cnn", "kmer2"), "none")
        yield Scenario("cnn independent", independent, 600, 0.9, 20, ("cnn", "kmer2"), "none")


def compute_coverage(low: pd.Series, high: pd.Series, truth: float) -> float:
    return 100 * ((low <= truth) & (truth <= high)).mean()


def summarize_contributions(table: pd.DataFrame, is_null: bool) -> Iterator[dict]:
    reported = table[~table.model.isin(["kmer2", "right"])]
    for (model, estimator), rows in reported.groupby(["model", "estimator"], sort=False):
        truth = 0 if is_null else rows.contribution.mean()
        yield {
            "estimate": f"{model} {estimator}",
            "mean": rows.contribution.mean(),
            "claimed": 100 * (rows.verdict == "gain").mean(),
            "coverage": compute_coverage(rows.ci_low, rows.ci_high, truth),
            "delong_coverage": compute_coverage(rows.delong_ci_low, rows.delong_ci_high, truth),
            "p_below_0.05": 100 * (rows.p_value < 0.05).mean(),
        }


def summarize_comparisons(comparisons: pd.DataFrame, is_null: bool) -> Iterator[dict]:
    """`left` and `right` never differ. The 4-mer and the 2-mer have equal gains under a null."""
    is_symmetric = comparisons.minus_model == "right"
    is_built_in = (comparisons.model == "kmer4") & (comparisons.estimator == "cross_fit")
    is_built_in &= comparisons.minus_model == "kmer2"
    keys = ["model", "minus_model", "estimator"]
    for (model, other, estimator), rows in comparisons[is_symmetric | is_built_in].groupby(keys):
        for prefix in ("", "auroc_"):
            low, high = rows[f"{prefix}ci_low"], rows[f"{prefix}ci_high"]
            mean = rows[f"{prefix}difference"].mean()
            truth = 0 if other == "right" or (is_null and not prefix) else mean
            yield {
                "estimate": f"{model} - {other} {estimator}{' own AUROC' if prefix else ''}",
                "mean": mean,
                "claimed": 100 - compute_coverage(low, high, 0),
                "coverage": compute_coverage(low, high, truth),
            }


def measure_scenario(scenario: Scenario, count: int, rng: np.random.Generator) -> pd.DataFrame:
    replicates = [scenario.run_replicate(rng) for _ in range(count)]
    table, comparisons = (
        pd.concat(frames, keys=range(count)).droplevel(1)
        for frames in zip(*replicates, strict=True)
    )
    is_null = scenario.motif_fraction == 0
    rows = [*summarize_contributions(table, is_null), *summarize_comparisons(comparisons, is_null)]
    return pd.DataFrame(rows)


def measure_halves(cells: list[pd.DataFrame], count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Split cells by chromosome, and count the halves that differ beyond their facing widths."""
    disagreements = defaultdict(list)
    for index in np.resize(rng.permutation(len(cells)), count):
        cell = cells[index]
        is_first = cell.chrom.isin(rng.permutation(sorted(set(cell.chrom)))[::2])
        halves = pd.concat(audit_frame(cell[mask], ["kmer4"])[0] for mask in (is_first, ~is_first))
        halves = halves.query("estimator == 'cross_fit'").sort_values("contribution")
        lower, upper = halves.to_dict("records")
        for name, prefix in {"calibrated": "", "DeLong": "delong_"}.items():
            limit = np.hypot(
                lower[f"{prefix}ci_high"] - lower["contribution"],
                upper["contribution"] - upper[f"{prefix}ci_low"],
            )
            disagreements[name].append(upper["contribution"] - lower["contribution"] > limit)
    rates = 100 * pd.DataFrame(disagreements).mean()
    return rates.rename_axis("interval").reset_index(name="disagree")


def measure_panels(protein_count: int, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Resample the proteins of the paper's table. Equal arms are its arms scaled to one mean."""
    table = pd.read_csv(RESOURCES_DIRECTORY / "published.tsv", sep="\t")
    panel, results = Panel(table), []
    proteins = table.groupby("dataset").protein.first()[panel.datasets]
    datasets_by_protein = list(proteins.groupby(proteins).indices.values())
    fits = table[~table.model.isin(NULL_MODELS)][["model", "estimator"]].drop_duplicates()
    for model, estimator in fits.itertuples(index=False):
        values = panel.pivot_by_arm(model, estimator)[panel.span_arms].to_numpy()
        means, outcomes = values.mean(axis=0), defaultdict(list)
        for _ in range(count):
            sampled = rng.integers(len(datasets_by_protein), size=protein_count)
            datasets = [datasets_by_protein[protein] for protein in sampled]
            sample = values[np.concatenate(datasets)]
            names = np.repeat(np.arange(protein_count), [len(rows) for rows in datasets])
            for arm, column, mean in zip(panel.span_arms, sample.T, means, strict=True):
                low, high = jackknife.compute_mean_interval(column, names)
                outcomes[f"mean {arm}"].append(low <= mean <= high)
            low, high = jackknife.compute_mean_interval(sample[:, 1] - sample[:, 0], names)
            outcomes["difference"].append(low <= means[1] - means[0] <= high)
            if sample.mean(axis=0).min() <= 0:  # no span is reported
                continue
            low, high = jackknife.compute_ratio_interval(sample[:, 1], sample[:, 0], names)
            outcomes["ratio"].append(low <= means[1] / means[0] <= high)
            low, high = jackknife.compute_span_interval(sample, names)
            outcomes["span"].append(low <= means.max() / means.min() <= high)
            low, _ = jackknife.compute_span_interval(sample / means, names)
            outcomes["equal arms exclude 1"].append(low > 1)
        rates = {name: 100 * np.mean(outcome) for name, outcome in outcomes.items()}
        results.append({"coverage of": f"{model} {estimator}", **rates})
    return pd.DataFrame(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--run", type=Path, help="the run directory of a study of real data")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the replicate counts")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for measurement names")
    options = parser.parse_args()
    cells = simulation.load_cells(options.run) if options.run else []
    if options.run and not cells:
        parser.error(f"--run: {options.run} has no built cell. Give a finished run directory.")
    measurements = {
        scenario.label: (partial(measure_scenario, scenario), scenario.replicate_count)
        for scenario in list_scenarios(cells)
    }
    if cells := [cell for cell in cells if cell.label.sum() >= MIN_SPLIT_PAIRS]:
        measurements["real halves"] = partial(measure_halves, cells), SPLITS_PER_CELL * len(cells)
    for size in PANEL_SIZES:
        measurements[f"panel of {size}"] = partial(measure_panels, size), PANEL_REPLICATE_COUNT
    for name, (measure, default_count) in measurements.items():
        if re.search(options.only, name):
            count = max(round(default_count * options.scale), 2)
            table = measure(count, np.random.default_rng([options.seed, zlib.crc32(name.encode())]))
            decimals = dict.fromkeys(table, 1) | {"mean": 4}
            text = table.round(decimals).to_string(index=False, na_rep="")
            print(f"{name} ({count} replicates)\n{text}\n", flush=True)


if __name__ == "__main__":
    main()
