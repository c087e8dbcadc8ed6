import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from negcal_assets.core.files import RESOURCES_DIRECTORY
from negcal_assets.stats.panel import Panel
from negcal_assets_tests.studies import run_negcal


def build_table(model="kmer4", **arms):
    rows = [
        (f"d{i}", f"p{i}", arm, model, "cross_fit", value)
        for arm, values in arms.items()
        for i, value in enumerate(values)
    ]
    return pd.DataFrame(
        rows, columns=["dataset", "protein", "arm", "model", "estimator", "contribution"]
    )


def test_published_table_reproduces_published_spans():
    stdout = run_negcal("spans", RESOURCES_DIRECTORY / "published.tsv", "--format", "tsv").stdout
    spans = pd.read_csv(io.StringIO(stdout), sep="\t", index_col=["model", "estimator"])
    expected = {
        ("kmer4", "cross_fit"): (4.8409, 3.978, 5.813),
        ("kmer4", "two_stage"): (5.4173, 4.428, 6.583),
        ("kmer2", "two_stage"): (1.2411, np.nan, np.nan),
        ("kmer2", "cross_fit"): (np.nan, np.nan, np.nan),
        ("cnn", "two_stage"): (7.4235, 6.075, 9.307),
        ("splicebert", "two_stage"): (3.7227, 3.234, 4.299),
    }
    actual = spans.loc[list(expected), ["span", "bootstrap_ci_low", "bootstrap_ci_high"]]
    np.testing.assert_allclose(actual, list(expected.values()), atol=6e-4)


def test_spans_are_invariant_to_row_order():
    table = pd.read_csv(RESOURCES_DIRECTORY / "published.tsv", sep="\t").query("model == 'cnn'")
    assert (
        Panel(table)
        .compute_spans()
        .equals(Panel(table.sample(frac=1, random_state=0)).compute_spans())
    )


def test_non_positive_replicates_give_infinite_upper_bound():
    span = Panel(build_table(gc=[0.02, -0.015] * 10, dinuc=[0.05] * 20)).compute_spans().iloc[0]
    assert span.span == pytest.approx(20)
    assert 1 < span.ci_low < 20 and 1 < span.bootstrap_ci_low < 20
    assert span.ci_high == span.bootstrap_ci_high == np.inf
    assert span.note == "unbounded: the denominator is not clearly above zero"
    assert span.low_arm_verdict == "no_clear_gain"


@pytest.mark.parametrize(
    ("table", "note"),
    [
        (build_table(gc=[0.01, -0.01], dinuc=[0.05] * 2), "not positive"),
        (build_table("kmer2", gc=[0.001], dinuc=[0.002]), "null model"),
        (build_table(gc=[0.01]), "two arms"),
        (pd.concat([build_table(gc=[1], dinuc=[1]), build_table("cnn", gc=[1])]), "lacks 1 of"),
    ],
)
def test_undefined_span_is_nan_with_note(table, note):
    span = Panel(table).compute_spans().iloc[-1]
    assert np.isnan(span.span)
    assert note in span.note


@pytest.mark.parametrize(
    ("protein_count", "has_jackknife", "has_bootstrap"),
    [(2, False, False), (3, True, False), (9, True, False), (10, True, True)],
)
def test_each_interval_requires_its_minimum_protein_count(
    protein_count, has_jackknife, has_bootstrap
):
    table = build_table(gc=np.linspace(0.010, 0.011, protein_count))
    mean = Panel(table).compute_arm_means().iloc[0]
    assert (pd.notna(mean.ci_low), pd.notna(mean.bootstrap_ci_low)) == (
        has_jackknife,
        has_bootstrap,
    )
    assert mean.note == ("" if has_jackknife else "no interval from fewer than 3 proteins")
    assert mean.verdict == ("gain" if has_jackknife else "not_assessable")


def test_mean_interval_of_symmetric_values_is_a_scaled_t_interval():
    values = np.linspace(0.01, 0.05, 5)
    mean = Panel(build_table(gc=values)).compute_arm_means().iloc[0]
    expected = stats.t.interval(0.95, 4, values.mean(), stats.sem(values) * (5 / 4) ** 0.5)
    assert (mean.ci_low, mean.ci_high) == pytest.approx(expected)


def test_span_interval_starts_at_one_unless_the_arms_differ():
    values = np.linspace(0.04, 0.06, 6)
    similar, different = (
        Panel(build_table(gc=values, dinuc=values[::-1] + shift)).compute_spans().iloc[0]
        for shift in (0.002, 0.05)
    )
    assert similar.ci_low == 1 < similar.span < similar.ci_high
    assert 1 < different.ci_low < different.span < different.ci_high


def test_duplicated_datasets_do_not_narrow_interval():
    once = build_table(gc=np.linspace(0, 0.1, 12))
    twice = pd.concat([once, once.assign(dataset=once.dataset + "b")])
    intervals = [Panel(table).compute_arm_means()[["ci_low", "ci_high"]] for table in (once, twice)]
    np.testing.assert_allclose(*intervals)


def test_contrasts_are_paired():
    contributions = np.linspace(0, 0.5, 12)
    table = pd.concat(
        [
            build_table(gc=contributions, dinuc=contributions + 0.01),
            build_table("cnn", gc=contributions - 0.02),
        ]
    )
    columns = ["difference", "ci_low", "ci_high"]
    np.testing.assert_allclose(Panel(table).compute_arm_contrasts()[columns], [[0.01] * 3])
    np.testing.assert_allclose(Panel(table).compute_model_contrasts()[columns], [[0.02] * 3])


def test_non_span_arm_does_not_change_panel():
    table = build_table(gc=[0.01, 0.03], dinuc=[0.04, 0.04], shuffled=[0.3])
    assert Panel(table).compute_spans().loc[0, ["datasets", "span"]].tolist() == [
        2,
        pytest.approx(2),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("d0\tp0\tgc\tkmer4\tcross_fit\t0.5", "repeats"),
        ("d9\tp9\tgc\tkmer4\tcross_fit\tx", "number"),
    ],
)
def test_invalid_row_error_names_line(tmp_path, row, cause):
    path = tmp_path / "table.tsv"
    path.write_text(build_table(gc=[0.01]).to_csv(sep="\t", index=False) + row)
    message = run_negcal("spans", path, status=2).stderr
    assert "table.tsv, line 3" in message and cause in message
