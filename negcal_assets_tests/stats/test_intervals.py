import json
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from negcal_assets.stats.composition import standardize_columns
from negcal_assets.stats.intervals import CellInference
from negcal_assets.stats.nested import compute_contributions
from negcal_assets.stats.nested_fit import NestedFit, estimate_noise_fraction, fit_nested_model


class SimulatedCell:
    """Gaussian features. `signal` is independent of the baseline within each class."""

    def __init__(self, seed=0, row_count=1000, baseline_shift=0.5):
        self.rng = np.random.default_rng(seed)
        self.labels, self.folds = np.arange(row_count) % 2, np.arange(row_count) // 2 % 5
        features = self.rng.normal(size=(row_count, 3)) + baseline_shift * self.labels[:, None]
        self.baseline = standardize_columns(features)
        self.noise = self.rng.normal(size=row_count)
        self.signal = self.rng.normal(size=row_count) + self.labels
        self.inference = CellInference(self.labels, np.arange(row_count))

    def fit(self, scores, **options):
        return fit_nested_model(self.baseline, self.labels, self.folds, scores, **options)

    def summarize(self, scores, **options):
        fit = self.fit(scores, **options)
        test = self.inference.create_residual_test(self.baseline, self.folds, fit)
        return self.inference.summarize_contributions(fit, test)[0]

    def build_score_matrix(self):
        return self.signal[:, None] + self.rng.normal(0, 0.2, (len(self.labels), 5))


def test_estimates_and_delong_bounds_equal_compute_contributions():
    cell = SimulatedCell()
    scores = cell.build_score_matrix()
    fit = cell.fit(scores)
    predictors = fit.predictors
    rows = cell.inference.summarize_contributions(fit)
    assert [row["estimator"] for row in rows] == ["cross_fit", "two_stage"]
    for row, expected in zip(rows, compute_contributions(cell.labels, predictors), strict=True):
        delong_row = row | {"ci_low": row["delong_ci_low"], "ci_high": row["delong_ci_high"]}
        assert {key: delong_row[key] for key in expected} == expected
        assert 0 < row["ci_low"] < row["delong_ci_low"] < row["delong_ci_high"] < row["ci_high"]


def test_estimators_and_noise_fractions_follow_score_origin():
    cell = SimulatedCell()
    matrix = cell.build_score_matrix()
    assert cell.fit(matrix).noise_fractions["cross_fit"] < 0.5
    matrix[0, 1] = np.nan
    for scores in (cell.signal, matrix):
        assert cell.fit(scores, use_ranks=True).noise_fractions == {"model": 1, "two_stage": 1}
    held_out = cell.fit(cell.signal, is_held_out=True)
    assert held_out.noise_fractions == pytest.approx({"model": 0, "held_out": 0}, abs=0.1)


def test_noise_fraction_matches_jackknife_formula():
    logits = SimulatedCell().build_score_matrix()
    centered = logits - logits.mean(axis=0)
    expected = 4 * centered.var(axis=1).mean() / centered.var()
    assert estimate_noise_fraction(logits) == pytest.approx(expected)
    assert estimate_noise_fraction(logits, logits) == 1


def test_fit_round_trips_through_json():
    cell = SimulatedCell()
    fit = cell.fit(cell.build_score_matrix())
    scalars = json.loads(json.dumps([fit.noise_fractions, fit.coefficients]))
    restored = NestedFit(dict(fit.predictors), *scalars)
    summarize = cell.inference.summarize_contributions
    np.testing.assert_equal(summarize(restored), summarize(fit))


def test_replicating_rows_within_clusters_does_not_narrow_interval():
    cell = SimulatedCell()
    fit, rows = cell.fit(cell.signal), np.repeat(np.arange(1000), 9)
    predictors = {name: values[rows] for name, values in fit.predictors.items()}
    replicated = NestedFit(predictors, fit.noise_fractions, fit.coefficients)
    (expected,) = cell.inference.summarize_contributions(fit)
    (actual,) = CellInference(cell.labels[rows], rows).summarize_contributions(replicated)
    assert actual["ci_low"] == pytest.approx(expected["ci_low"], abs=1e-3)
    assert actual["delong_ci_low"] > expected["delong_ci_low"] + 0.01


def test_interval_covers_binormal_contribution():
    truth = stats.norm.cdf(math.sqrt(1.75 / 2)) - stats.norm.cdf(math.sqrt(0.75 / 2))
    cells = [SimulatedCell(seed, 400) for seed in range(60)]
    rows = [cell.summarize(cell.signal, is_held_out=True) for cell in cells]
    assert np.mean([row["ci_low"] < truth < row["ci_high"] for row in rows]) >= 0.9
    assert np.mean([row["ci_low"] > 0 for row in rows]) >= 0.9


def test_raising_baseline_from_below_chance_is_no_gain():
    cell = SimulatedCell()
    predictors = {"model": cell.noise, "composition": -cell.signal, "two_stage": cell.noise}
    fit = NestedFit(predictors, {"two_stage": 1}, {"two_stage": 1})
    (row,) = cell.inference.summarize_contributions(fit)
    assert row["ci_low"] < 0 < row["delong_ci_low"]


@pytest.mark.parametrize("use_ranks", [False, True])
def test_negated_score_is_inverted_with_equal_contribution(use_ranks):
    cell = SimulatedCell()
    row, negated = (cell.summarize(sign * cell.signal, use_ranks=use_ranks) for sign in (1, -1))
    assert (row["is_inverted"], negated["is_inverted"]) == (False, True)
    assert negated["contribution"] == pytest.approx(row["contribution"], abs=1e-4)
    assert 0 < row["p_value"] < 1e-10 and negated["p_value"] > 0.999


def test_inversion_is_conditional_on_baseline():
    cell = SimulatedCell()
    row = cell.summarize(3 * cell.baseline.sum(axis=1) - cell.signal)
    assert row["model_auroc"] > 0.6 and row["is_inverted"]


@pytest.mark.parametrize("transform", [lambda x: np.exp(9 * x), lambda x: 100 * expit(x)])
def test_rank_normalized_contribution_is_invariant_to_monotone_transform(transform):
    cell = SimulatedCell()
    scores = cell.build_score_matrix()
    expected, actual = (cell.summarize(s, use_ranks=True) for s in (scores, transform(scores)))
    assert actual == expected
    assert actual["contribution"] == pytest.approx(cell.summarize(scores)["contribution"], abs=3e-3)


def test_residual_p_values_are_uniform_under_null():
    cells = [SimulatedCell(seed, 400) for seed in range(60)]
    rows = [cell.summarize(cell.noise + cell.baseline[:, 0], is_held_out=True) for cell in cells]
    assert stats.kstest([row["p_value"] for row in rows], "uniform").pvalue > 0.01


def test_score_spanned_by_baseline_has_p_value_of_one():
    cell = SimulatedCell()
    for scores in (cell.baseline.sum(axis=1) + cell.folds, np.ones(1000)):
        assert cell.summarize(scores)["p_value"] == 1


@settings(max_examples=20)
@given(st.integers(0, 99), st.floats(0, 3), st.sampled_from(["model", "two_stage"]))
def test_comparison_is_antisymmetric_and_consistent_with_p_value(seed, noise_scale, name):
    cell = SimulatedCell(seed, 400)
    first, second = cell.fit(cell.signal), cell.fit(cell.signal + noise_scale * cell.noise)
    forward = cell.inference.compare_predictors(first, name, second, name)
    backward = cell.inference.compare_predictors(second, name, first, name)
    assert forward["ci_low"] < forward["difference"] < forward["ci_high"]
    assert (forward["ci_low"], forward["p"]) == pytest.approx((-backward["ci_high"], backward["p"]))
    assert (forward["p"] < 0.05) == (forward["ci_low"] > 0 or forward["ci_high"] < 0)


def test_comparison_across_estimators_is_difference_of_contributions():
    cell = SimulatedCell()
    fits = cell.fit(cell.build_score_matrix()), cell.fit(cell.noise, is_held_out=True)
    first, second = (cell.inference.summarize_contributions(fit)[0]["contribution"] for fit in fits)
    comparison = cell.inference.compare_predictors(fits[0], "cross_fit", fits[1], "held_out")
    assert comparison["difference"] == pytest.approx(first - second)
    assert comparison["ci_low"] > 0 and 0 < comparison["p"] < 1e-4


def test_single_cluster_gives_unbounded_intervals():
    cell = SimulatedCell()
    cell.inference = CellInference(cell.labels, np.zeros(1000, int))
    row, fit = cell.summarize(cell.signal), cell.fit(cell.signal)
    comparison = cell.inference.compare_predictors(fit, "model", fit, "model")
    expected = [-np.inf, np.inf, np.nan]
    np.testing.assert_equal([row[key] for key in ("ci_low", "ci_high", "p_value")], expected)
    np.testing.assert_equal([comparison[key] for key in ("ci_low", "ci_high", "p")], expected)


def test_intervals_do_not_import_slow_scipy_modules():
    program = (
        "import sys, negcal_assets.stats.intervals, negcal_assets.stats.jackknife;"
        "sys.exit(bool({'scipy.stats', 'scipy.special'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
