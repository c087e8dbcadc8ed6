"""The verdicts of panels with known answers, and the sentences that quote them."""

import numpy as np
import pandas as pd
import pytest

from negcal_assets.report.data import ReportData
from negcal_assets.report.shared_text import describe_contributions, describe_estimation
from negcal_assets.report.tables import build_spans_table, format_dataframe
from negcal_assets.stats.panel import Panel

NOISE = np.array([-2, -1, 0, 0, 1, 2]) * 0.001


def create_rows(model, arm, contributions, estimator="cross_fit", **fields):
    """Return simulated results, with one dataset and protein for each of `contributions`."""
    names = [f"P{index}" for index in range(len(contributions))]
    columns = {"dataset": names, "protein": names, "arm": arm, "model": model}
    columns |= {"estimator": estimator, "contribution": contributions}
    columns |= {"composition_auroc": 0.7, "model_auroc": 0.7}
    return pd.DataFrame(columns | {"verdict": "gain", "is_inverted": False} | fields)


def create_panel(*tables):
    return Panel(pd.concat(tables, ignore_index=True), draws=100)


def get_report_data(panel):
    return ReportData.from_panel(panel, pd.DataFrame({"arm": []}))


def format_answer(panel):
    return " ".join(describe_contributions(get_report_data(panel), panel.compute_spans()))


@pytest.mark.parametrize(
    ("floor", "expected"), [(0.042, "no_clear_gain"), (0.02, "gain"), (None, "not_assessable")]
)
def test_two_stage_mean_is_judged_against_the_null_model(floor, expected):
    tables = [create_rows("cnn", "gc", 0.0396 + NOISE, "two_stage")]
    if floor:
        tables.append(create_rows("kmer2", "gc", floor + NOISE, "two_stage"))
    panel = create_panel(*tables)
    assert panel.compute_arm_means().verdict[0] == expected
    assert ("shows a gain beyond linear" in format_answer(panel)) == (expected == "gain")


def test_floor_is_the_mean_over_the_datasets_that_the_model_has():
    panel = create_panel(
        create_rows("custom", "gc", 0.04 + NOISE, "two_stage"),
        create_rows("kmer2", "gc", [0.05] * 6 + [0.0] * 12, "two_stage"),
    )
    means = panel.compute_arm_means().set_index("model")
    assert means.ci_low["custom"] > means.contribution["kmer2"]
    assert means.verdict["custom"] == "no_clear_gain"


def test_mean_of_inverted_scores_is_no_gain():
    panel = create_panel(
        create_rows("custom", "gc", 0.2 + NOISE, verdict="inverted", is_inverted=True)
    )
    assert panel.compute_arm_means().verdict[0] == "inverted"
    assert "sign flipped" in format_answer(panel)


def test_span_is_quoted_nowhere_if_its_denominator_is_not_clearly_positive():
    panel = create_panel(
        create_rows("kmer4", "gc", 0.001 + NOISE), create_rows("kmer4", "dinuc", 0.015 + NOISE)
    )
    spans = panel.compute_spans()
    assert (spans.span[0], spans.ci_high[0]) == (pytest.approx(15), np.inf)
    assert "No span is quoted" in format_answer(panel) and "-fold" not in format_answer(panel)
    assert build_spans_table(spans).rows[0][2] == "not quoted"


@pytest.mark.parametrize(
    ("dinuc_mean", "expected"),
    [(0.1, "changes its contribution 2.00-fold"), (0.051, "does not clearly change")],
)
def test_span_claims_a_change_only_if_the_arms_differ(dinuc_mean, expected):
    panel = create_panel(
        create_rows("kmer4", "gc", 0.05 + NOISE), create_rows("kmer4", "dinuc", dinuc_mean - NOISE)
    )
    assert expected in format_answer(panel)


def test_ratio_over_fewer_datasets_is_judged_on_those_datasets():
    panel = create_panel(
        create_rows("kmer4", "gc", [-0.01, 0.001, 0.02, *[0.05] * 9]),
        create_rows("kmer4", "shuffled", [0.1, 0.11, 0.12]),
    )
    assert panel.compute_arm_means().verdict[0] == "gain"
    assert panel.compute_ratios(["shuffled", "gc"]).over_arm_verdict[0] == "no_clear_gain"


@pytest.mark.parametrize("protein_count", [2, 3])
def test_methods_name_the_jackknife_only_if_it_gave_intervals(protein_count):
    panel = create_panel(create_rows("kmer4", "gc", 0.05 + NOISE[:protein_count]))
    methods_text = " ".join(describe_estimation(panel.table, get_report_data(panel)))
    assert ("jackknife" in methods_text) == (protein_count == 3)
    assert "bootstrap" not in methods_text and "composition-only" not in methods_text


def test_infinite_bounds_and_small_p_values_are_legible():
    frame = pd.DataFrame({"ci_low": [-np.inf], "ci_high": [np.inf], "p": [3e-12]})
    assert format_dataframe("", frame).rows == [["-infinity", "infinity", "3e-12"]]
