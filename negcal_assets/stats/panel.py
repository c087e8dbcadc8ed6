"""Panel statistics from per-dataset contributions: arm means, contrasts, ratios and spans."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from negcal_assets.core.verdict import Verdict
from negcal_assets.stats.bootstrap import (
    DEFAULT_DRAW_COUNT,
    ProteinBootstrap,
    compute_ratio,
    compute_span,
)
from negcal_assets.stats.jackknife import (
    MIN_JACKKNIFE_PROTEINS,
    compute_mean_interval,
    compute_ratio_interval,
    compute_span_interval,
)
from negcal_assets.stats.nested import pair_estimators
from negcal_assets.stats.verdict import NULL_MODELS, REFERENCE_MODELS, add_verdicts

PAPER_ARMS = ("gc", "dinuc", "bias_aware")

type Row = dict[str, Any]

_INTERVAL_COLUMNS = ["ci_low", "ci_high", "note", "bootstrap_ci_low", "bootstrap_ci_high"]
_COUNT_COLUMNS = ["datasets", "proteins"]
_AUROC_COLUMNS = ["composition_auroc", "model_auroc"]


def get_default_span_arms(arms: Iterable[str]) -> list[str]:
    """Return the `PAPER_ARMS` that are in `arms`, or all of `arms` if there are none."""
    unique_arms = list(dict.fromkeys(arms))
    return [arm for arm in PAPER_ARMS if arm in unique_arms] or unique_arms


class Panel:
    """The datasets that have a result in every span arm, and statistics over them."""

    def __init__(
        self,
        table: pd.DataFrame,
        span_arms: Sequence[str] | None = None,
        draws: int = DEFAULT_DRAW_COUNT,
        datasets: Iterable[str] | None = None,
    ) -> None:
        """Select the panel's rows from `table`.

        Args:
            table: Has at least the columns `dataset protein arm model estimator contribution`.
            span_arms: The arms that a span compares. Defaults to `get_default_span_arms`.
            draws: Number of bootstrap resamples.
            datasets: The panel. Defaults to the datasets with a result in every span arm.
        """
        self.span_arms = list(span_arms or get_default_span_arms(table.arm))
        if datasets is None:
            arms = table[table.arm.isin(self.span_arms)].groupby("dataset").arm.nunique()
            datasets = arms.index[arms == len(self.span_arms)]
        self.datasets = sorted(datasets)
        self.table = table[table.dataset.isin(self.datasets)]
        self.arms = list(dict.fromkeys([*self.span_arms, *self.table.arm]))
        self._fits = list(dict.fromkeys(zip(table.model, table.estimator, strict=True)))
        self._protein_by_dataset = dict(zip(table.dataset, table.protein, strict=True))
        self._draw_count = draws
        self._bootstraps: dict[tuple[str, ...], ProteinBootstrap] = {}

    def pivot_by_arm(
        self, model: str, estimator: str, column: str = "contribution"
    ) -> pd.DataFrame:
        """Return `column` as a datasets-by-arms table, with NaN for a missing cell."""
        rows = self.table[(self.table.model == model) & (self.table.estimator == estimator)]
        if column not in rows:
            return pd.DataFrame(np.nan, self.datasets, self.arms)
        by_arm = rows.pivot(index="dataset", columns="arm", values=column)
        return by_arm.reindex(index=self.datasets, columns=self.arms).astype(float)

    def get_proteins(self, datasets: Iterable[str]) -> tuple[str, ...]:
        """Return the protein of each of `datasets`."""
        return tuple(self._protein_by_dataset[dataset] for dataset in datasets)

    def get_bootstrap(self, datasets: Iterable[str]) -> ProteinBootstrap:
        """Return the cached bootstrap over the proteins of `datasets`."""
        proteins = self.get_proteins(datasets)
        if proteins not in self._bootstraps:
            self._bootstraps[proteins] = ProteinBootstrap(proteins, self._draw_count)
        return self._bootstraps[proteins]

    def summarize_mean(self, values: pd.Series, name: str = "contribution") -> Row:
        """Return the mean of per-dataset `values` under key `name`, with counts and interval."""
        values = values.dropna()
        bootstrap = self.get_bootstrap(values.index)
        intervals = summarize_intervals(
            compute_mean_interval(values.to_numpy(), self.get_proteins(values.index)),
            bootstrap.compute_mean_interval(values.to_numpy()),
            bootstrap.protein_count,
        )
        counts = {"datasets": len(values), "proteins": bootstrap.protein_count}
        return {**counts, name: values.mean(), **intervals}

    def summarize_span(self, by_arm: pd.DataFrame) -> Row:
        """Return max / min of the arm means of `by_arm`, or a `note` on why it is undefined."""
        values = by_arm[self.span_arms]
        bootstrap = self.get_bootstrap(values.dropna(how="all").index)
        row: Row = {"datasets": len(values), "proteins": bootstrap.protein_count}
        row["arms"] = ",".join(self.span_arms)
        if len(self.span_arms) < 2:
            return {**row, "note": "a span needs two arms"}
        if values.empty:
            return {**row, "note": "no dataset has a result in every arm"}
        if missing_count := int(values.isna().to_numpy().sum()):
            return {
                **row,
                "note": f"the model lacks {missing_count} of the panel's {values.size} cells",
            }
        means = values.mean()
        row |= {"high_arm": means.idxmax(), "low_arm": means.idxmin()}
        if means.min() <= 0:
            return {**row, "note": f"undefined: the mean of {means.idxmin()} is not positive"}
        intervals = summarize_intervals(
            compute_span_interval(values.to_numpy(), self.get_proteins(values.index)),
            bootstrap.compute_interval(compute_span(bootstrap.resample_means(values.to_numpy()))),
            bootstrap.protein_count,
        )
        return {**row, "span": means.max() / means.min(), **intervals}

    def compute_arm_means(self) -> pd.DataFrame:
        """Return the mean AUROCs, contribution and verdict for each model, estimator and arm."""
        columns = ["model", "estimator", "arm", *_COUNT_COLUMNS, *_AUROC_COLUMNS, "contribution"]
        rows = list(self._arm_means.values())
        return pd.DataFrame(rows, columns=[*columns, *_INTERVAL_COLUMNS, "verdict"])

    @cached_property
    def _arm_means(self) -> dict[tuple[str, str, str], Row]:
        """The rows of `compute_arm_means`, by model, estimator and arm."""
        means, evidence_by_key = {}, {}
        groups = dict(list(self.table.groupby(["model", "estimator", "arm"], sort=False)))
        for (model, estimator), arm in product(self._fits, self.arms):
            if (cells := groups.get((model, estimator, arm))) is None:
                continue
            cells = cells.set_index("dataset").sort_index()
            row = {"model": model, "estimator": estimator, "arm": arm}
            row |= {name: cells[name].mean() for name in _AUROC_COLUMNS if name in cells}
            row |= self.summarize_mean(cells.contribution)
            if len(self.datasets) == 1 and "verdict" in cells:  # one dataset has its own interval
                row |= (
                    cells[["ci_low", "ci_high", "verdict", "note"]]
                    .fillna({"note": ""})
                    .iloc[0]
                    .to_dict()
                )
            else:
                evidence = row | self._summarize_evidence(cells, row)
                evidence_by_key[model, estimator, arm] = evidence, cells.index
            means[model, estimator, arm] = row
        for (model, estimator, arm), (evidence, datasets) in evidence_by_key.items():
            # A model may lack some cells, so its floor is the mean over the datasets that it has.
            references = [
                evidence | {"model": name, "contribution": floors.mean()}
                for name in REFERENCE_MODELS
                if (cells := groups.get((name, estimator, arm))) is not None
                if len(floors := cells.contribution[cells.dataset.isin(datasets)].dropna())
            ]
            decided, row = add_verdicts([evidence, *references])[0], means[model, estimator, arm]
            row["verdict"] = decided["verdict"]
            notes = [row["note"], decided["note"]]
            if evidence["ci_low"] <= 0 < row["ci_low"]:
                notes.append("not clearly above zero without its inverted datasets")
            row["note"] = "; ".join(filter(None, notes))
        return means

    def _summarize_evidence(self, cells: pd.DataFrame, mean: Row) -> Row:
        """Return the fields of `add_verdicts` for the `mean` of `cells`, indexed by dataset."""
        evidence: Row = {"is_inverted": False, "note": ""}
        if "verdict" not in cells:
            return evidence
        unassessable_fraction = (cells.verdict == Verdict.NOT_ASSESSABLE).mean()
        if unassessable_fraction > 0.5 and mean["proteins"] >= MIN_JACKKNIFE_PROTEINS:
            evidence["note"] = "most of its datasets are not assessable"
        # What a score adds with its sign flipped is no gain, so the mean must hold without it.
        is_inverted = cells.is_inverted.astype(bool) & (cells.contribution > 0)
        credited = cells.contribution.mask(is_inverted, 0)
        if credited.mean() < mean["contribution"] / 2:
            evidence["is_inverted"] = True
        elif is_inverted.any():
            proteins = self.get_proteins(cells.index)
            evidence["ci_low"] = min(
                mean["ci_low"], compute_mean_interval(credited.to_numpy(), proteins)[0]
            )
        return evidence

    def _get_verdict(self, fit: Row, arm: str | None) -> str:
        row = self._arm_means.get((fit["model"], fit["estimator"], arm or ""), {})
        return row.get("verdict", "")

    def compute_spans(self) -> pd.DataFrame:
        """Return the span for each model and estimator."""
        rows = [{**fit, **self.summarize_span(by_arm)} for fit, by_arm in self._iterate_fits()]
        for row in rows:
            row["low_arm_verdict"] = self._get_verdict(row, row.get("low_arm"))
            if row["model"] in NULL_MODELS and "span" in row:
                row |= dict.fromkeys(_INTERVAL_COLUMNS, np.nan)
                if row["estimator"] == "two_stage":
                    row["note"] = "null model: this ratio is of the estimator's bias, not of a gain"
                else:
                    row |= {"span": np.nan, "note": "not quoted for a null model"}
        columns = ["model", "estimator", *_COUNT_COLUMNS, "arms", "high_arm", "low_arm", "span"]
        return pd.DataFrame(rows, columns=[*columns, *_INTERVAL_COLUMNS, "low_arm_verdict"])

    def compute_ratios(self, arms: Sequence[str] = ()) -> pd.DataFrame:
        """Return mean(`arms[0]`) / mean(`arms[1]`) for each fit. Unlike a span, it can be < 1."""
        rows = [
            {
                **fit,
                "arm": arms[0],
                "over_arm": arms[1],
                "over_arm_verdict": self._get_verdict(fit, arms[1]),
                **self._summarize_ratio(by_arm[list(arms)].dropna()),
            }
            for fit, by_arm in self._iterate_fits()
            if arms and set(arms) <= set(self.arms) and fit["model"] not in NULL_MODELS
        ]
        for row in rows:
            # The denominator omits datasets that lack `arms[0]`, so it can be the less certain.
            is_unbounded = np.isinf([row.get("ci_low", 0), row.get("ci_high", 0)]).any()
            if is_unbounded and row["over_arm_verdict"] == Verdict.GAIN:
                row["over_arm_verdict"] = Verdict.NO_CLEAR_GAIN.value
        columns = ["model", "estimator", "arm", "over_arm", *_COUNT_COLUMNS, "ratio"]
        return pd.DataFrame(rows, columns=[*columns, *_INTERVAL_COLUMNS, "over_arm_verdict"])

    def _summarize_ratio(self, values: pd.DataFrame) -> Row:
        bootstrap, (numerator, denominator) = self.get_bootstrap(values.index), values.mean()
        row: Row = {"datasets": len(values), "proteins": bootstrap.protein_count}
        if not denominator > 0:
            return {**row, "note": f"undefined: the mean of {values.columns[1]} is not positive"}
        intervals = summarize_intervals(
            compute_ratio_interval(
                values.iloc[:, 0].to_numpy(),
                values.iloc[:, 1].to_numpy(),
                self.get_proteins(values.index),
            ),
            bootstrap.compute_interval(
                compute_ratio(*bootstrap.resample_means(values.to_numpy()).T)
            ),
            bootstrap.protein_count,
        )
        return {**row, "ratio": numerator / denominator, **intervals}

    def compute_arm_contrasts(self) -> pd.DataFrame:
        """Return the mean paired difference for each pair of arms, by model and estimator."""
        rows = [
            {**fit, "arm": arm, "minus_arm": other, **contrast}
            for fit, by_arm in self._iterate_fits()
            for other, arm in combinations(self.arms, 2)
            if (contrast := self._summarize_contrast(by_arm[arm] - by_arm[other]))
        ]
        return _build_contrast_table(rows, ["model", "estimator", "arm", "minus_arm"])

    def compute_model_contrasts(self) -> pd.DataFrame:
        """Return each two models' mean paired difference in each arm, by `pair_estimators`."""
        estimators = defaultdict(list)
        for model, estimator in self._fits:
            estimators[model].append(estimator)
        rows = [
            {
                **fit,
                "minus_model": other["model"],
                "minus_estimator": other["estimator"],
                "arm": arm,
                **contrast,
            }
            for (fit, by_arm), (other, other_by_arm) in combinations(self._iterate_fits(), 2)
            if fit["model"] != other["model"]
            if (fit["estimator"], other["estimator"])
            in pair_estimators(estimators[fit["model"]], estimators[other["model"]])
            for arm in self.arms
            if (contrast := self._summarize_contrast(by_arm[arm] - other_by_arm[arm]))
        ]
        table = _build_contrast_table(rows, ["arm", "estimator", "model", "minus_model"])
        return table.assign(minus_estimator=[row["minus_estimator"] for row in rows])

    def _summarize_contrast(self, differences: pd.Series) -> Row:
        if differences.isna().all():
            return {}
        return {
            **self.summarize_mean(differences, "difference"),
            "datasets_above": (differences > 0).sum(),
        }

    def _iterate_fits(self) -> Iterator[tuple[Row, pd.DataFrame]]:
        for model, estimator in self._fits:
            yield {"model": model, "estimator": estimator}, self.pivot_by_arm(model, estimator)


def summarize_intervals(
    interval: tuple[float, float], bootstrap_interval: tuple[float, float], protein_count: int
) -> Row:
    """Return the columns of a calibrated `interval` and the paper's, with a note on the first."""
    note = ""
    if protein_count < MIN_JACKKNIFE_PROTEINS:
        note = f"no interval from fewer than {MIN_JACKKNIFE_PROTEINS} proteins"
    elif np.isinf(interval).any():
        note = "unbounded: the denominator is not clearly above zero"
    return dict(zip(_INTERVAL_COLUMNS, (*interval, note, *bootstrap_interval), strict=True))


def _build_contrast_table(rows: list[Row], keys: list[str]) -> pd.DataFrame:
    return pd.DataFrame(
        rows, columns=[*keys, *_COUNT_COLUMNS, "datasets_above", "difference", *_INTERVAL_COLUMNS]
    )
