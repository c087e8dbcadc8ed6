"""The controls that need only per-dataset results, and the weighted statistics that they use."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from negcal_assets.commands.spans import spans
from negcal_assets.controls import table_rows, weighted
from negcal_assets.controls.base import BOOTSTRAP_COLUMNS, ControlInputs
from negcal_assets.controls.registry import CONTROLS
from negcal_assets.core.errors import InputError
from negcal_assets.core.files import RESOURCES_DIRECTORY
from negcal_assets_tests.controls.helpers import build_panel, get_row, get_value

PUBLISHED_RESULTS = RESOURCES_DIRECTORY / "published.tsv"


def run_spans_command(*args):
    return CliRunner().invoke(spans, list(map(str, args)), catch_exceptions=False).stdout


def run_on_published_results(control):
    output = run_spans_command(PUBLISHED_RESULTS, "--control", control, "--format", "tsv")
    table = pd.read_csv(io.StringIO(output), sep="\t")
    return table.query("model == 'kmer4' and estimator == 'two_stage'")


def test_rescalings_reproduce_the_published_values():
    table = run_on_published_results("rescalings")
    expected = {"raw": 5.42, "somers_d": 5.42, "arcsine": 3.99, "cloglog": 3.94, "binormal": 3.18}
    for variant, span in (expected | {"logit": 2.72, "headroom": 2.00}).items():
        assert round(get_value(table, variant=variant, statistic="span"), 2) == span
    assert round(get_value(table, variant="excess_over_chance", statistic="span"), 1) == 18.2
    headroom = get_row(table, variant="headroom", statistic="span")
    assert [round(bound, 2) for bound in headroom[BOOTSTRAP_COLUMNS]] == [1.67, 2.46]
    exponents = table.query("statistic == 'exponent'").value
    assert exponents.iloc[0] == 1.544
    assert list(exponents.round(2)[1:]) == [2.17, 2.64]
    change = get_row(table, statistic="rank_agreement_change", arm="dinuc~gc")
    assert list(change[["value", *BOOTSTRAP_COLUMNS]]) == pytest.approx(
        [0.051, 0.007, 0.115], abs=6e-4
    )
    # The paper's null distribution resamples datasets, not proteins, and is slightly narrower.
    null_median = get_value(table, variant="headroom", statistic="null_span_median")
    assert null_median == pytest.approx(1.064, abs=0.01)


def test_baseline_share_reproduces_the_published_values():
    table = run_on_published_results("baseline_share")
    assert round(get_value(table, variant="pooled", statistic="spearman"), 3) == -0.600
    correlations = table.query("variant == 'against_baseline'").value
    assert list(correlations.round(3)) == [-0.545, -0.462, -0.122]
    variance_fractions = table[table.statistic.str.startswith("variance")].value
    assert list(variance_fractions.round(4)) == [0.1104, 0.0100, 0.0633, 0.0033]


def test_subsets_reproduce_the_published_values():
    table = run_on_published_results("subsets")
    expected = {
        "median": 5.09,
        "trimmed_mean": 5.81,
        "cell_line_HepG2": 6.46,
        "cell_line_K562": 4.82,
        "without_largest_quartile": 5.24,
        "largest_quartile": 5.78,
    }
    actual = {name: round(get_value(table, variant=name, statistic="span"), 2) for name in expected}
    assert actual == expected
    assert round(get_value(table, statistic="greatest_span") - 5.4173, 2) == 0.21


def test_spans_command_rejects_controls_that_a_minimal_table_cannot_support(tmp_path):
    path = tmp_path / "minimal.csv"
    table = pd.read_csv(PUBLISHED_RESULTS, sep="\t").query("model == 'cnn'")
    table.drop(columns=["composition_auroc", "pairs", "cell_line"]).to_csv(path, index=False)
    assert "7.4235" in run_spans_command(path, "--control", "subsets")
    for control, message in {
        "rescalings": "needs each cell's composition_auroc",
        "transfer": "needs a run's windows",
        "subset": "Did you mean 'subsets'",
    }.items():
        with pytest.raises(InputError, match=message):
            run_spans_command(path, "--control", control)


def test_simulated_headroom_exponent_is_recovered():
    rng = np.random.default_rng(0)
    baseline_aurocs = rng.uniform(0.55, 0.65, (20, 3)) + np.array([0.1, 0, 0.25])
    inputs = ControlInputs(build_panel(0.3 * (1 - baseline_aurocs) ** 2, baseline_aurocs))
    rescalings = CONTROLS["rescalings"].build_table(inputs)
    assert list(rescalings.query("statistic == 'exponent'").value) == [2, 2, 2]
    pooled = CONTROLS["baseline_share"].build_table(inputs).query("variant == 'pooled'")
    assert get_value(pooled, statistic="spearman") == pytest.approx(-1)
    assert get_value(pooled, statistic="variance_from_arm") == pytest.approx(0, abs=1e-9)
    assert get_value(pooled, statistic="variance_from_baseline") > 0.01


def test_zero_denominator_makes_the_rescaled_span_undefined():
    panel = build_panel(np.full((3, 3), 0.01), np.tile([0.5, 1.0, 0.7], (3, 1)))
    table = CONTROLS["rescalings"].build_table(ControlInputs(panel))
    for variant in ("excess_over_chance", "headroom"):
        span = get_row(table, variant=variant, statistic="span")
        assert np.isnan(span.value) and "denominator is zero" in span.note


def test_three_proteins_give_jackknife_intervals_except_for_robust_averages():
    contributions = np.array([[0.09], [0.10], [0.11]]) * [1, 2, 4]
    table = CONTROLS["subsets"].build_table(ControlInputs(build_panel(contributions)))
    # The delete-one means of gc are 0.105, 0.1 and 0.095.
    margin = stats.t.ppf(0.975, 2) * 0.005 * 2**0.5
    for arm, factor in (("gc", 1), ("bias_aware-gc", 3)):
        interval = get_row(table, variant="all", arm=arm)[["ci_low", "ci_high"]]
        assert list(interval) == pytest.approx([factor * (0.1 - margin), factor * (0.1 + margin)])
    span = get_row(table, variant="all", statistic="span")
    assert [span.ci_low, span.ci_high] == pytest.approx([4, 4])  # the arms are proportional
    assert table[BOOTSTRAP_COLUMNS].isna().all(axis=None)
    medians = table.query("variant == 'median'")
    assert medians.ci_low.isna().all()
    assert set(medians.note) == {"no interval from fewer than 10 proteins"}


def test_robust_averages_have_only_a_bootstrap_interval():
    table = run_on_published_results("subsets").query("variant in ('median', 'trimmed_mean')")
    assert len(table) == 8 and table[["ci_low", "ci_high"]].isna().all(axis=None)
    assert table.value.between(table.bootstrap_ci_low, table.bootstrap_ci_high).all()
    assert set(table.note) == {"bootstrap interval only"}


def summarize_spearman(x, y):
    panel = build_panel(np.ones((len(x), 1)))
    return table_rows.summarize_correlation(
        panel, panel.datasets, lambda weights: weighted.compute_spearman(weights, x, y)
    )


def test_correlation_interval_is_the_jackknife_of_fisher_z():
    x, noise = np.random.default_rng(0).normal(size=(2, 12))
    y = x + noise
    row = summarize_spearman(x, y)
    z = np.arctanh(stats.spearmanr(x, y)[0])
    replicates = [stats.spearmanr(np.delete(x, i), np.delete(y, i))[0] for i in range(12)]
    margin = stats.t.ppf(0.975, 11) * np.linalg.norm(np.arctanh(replicates) - z)
    margins = z - np.arctanh(row["ci_low"]), np.arctanh(row["ci_high"]) - z
    assert min(margins) == pytest.approx(margin)  # the skewed side is wider
    assert row["note"] == ""


def test_perfect_correlation_has_no_jackknife_interval():
    row = summarize_spearman(np.arange(5.0), np.arange(5.0))
    assert row["value"] == pytest.approx(1) and "ci_low" not in row


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=4, max_size=25))
def test_weighted_statistics_equal_those_of_the_repeated_values(rows):
    counts, x, y = np.array([*rows, (1, 0, 1), (1, 1, 0)]).T
    weights, (repeated_x, repeated_y) = counts[None] * 1.0, np.repeat([x, y], counts, axis=1)
    assert weighted.compute_medians(weights, x)[0] == pytest.approx(np.median(repeated_x))
    trimmed_mean = stats.trim_mean(repeated_x, 0.1)
    assert weighted.compute_trimmed_means(weights, x)[0] == pytest.approx(trimmed_mean)
    correlation = stats.spearmanr(repeated_x, repeated_y)[0]
    assert weighted.compute_spearman(weights, x, y)[0] == pytest.approx(correlation)
    residuals = np.polyval(np.polyfit(repeated_x, repeated_y, 1), repeated_x) - repeated_y
    design = np.column_stack([np.ones(len(x)), x])
    actual_rss = weighted.compute_residual_sum_of_squares(weights, design, y)[0]
    assert actual_rss == pytest.approx((residuals**2).sum(), abs=1e-8)
