"""Verdicts, folds and sentences of audits of simulated windows with known answers."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from negcal_assets import audit
from negcal_assets.core.formatting import format_signed
from negcal_assets_tests.simulated_windows import (
    compute_motif_score,
    get_audit_error,
    get_audit_output,
    get_measure,
    run_audit_command,
    simulate_windows,
    write_table,
)

WINDOWS = simulate_windows().assign(
    motif=compute_motif_score,
    negated=lambda table: -table.motif,
    noise=np.random.default_rng(5).normal(size=600),
)
BARE = WINDOWS[["sequence", "label"]]
SCORE_NAMES = ["motif", "negated", "noise"]


def get_verdicts(table):
    """Return the verdict of each model's first estimator."""
    return table.drop_duplicates("model").set_index("model").verdict.to_dict()


def simulate_panel(dataset_count=4, arms=("a",)):
    tables = [
        simulate_windows(seed=10 * index + arm_index).assign(dataset=f"d{index}", arm=arm)
        for index in range(dataset_count)
        for arm_index, arm in enumerate(arms)
    ]
    panel = pd.concat(tables, ignore_index=True).assign(motif=compute_motif_score)
    return panel.assign(negated=-panel.motif)


def simulate_matched_noise(pair_count=400):
    """Return adjacent pairs that differ only in the order of the segments that start at an A."""
    rng, sequences = np.random.default_rng(0), []
    for probabilities in rng.dirichlet([12] * 4, pair_count):
        first, *inner, last = "".join(rng.choice(list("ACGU"), 101, p=probabilities)).split("A")
        for _ in range(2):
            bases = list("A".join([first, *rng.permutation(inner), last]))
            bases[rng.integers(len(bases))] = rng.choice(list("ACGU"))
            sequences.append("".join(bases))
    return pd.DataFrame({"sequence": sequences, "label": [1, 0] * pair_count})


def test_a_motif_is_a_gain_its_negation_is_inverted_and_noise_is_neither():
    table = audit(WINDOWS, score=SCORE_NAMES).table
    assert get_verdicts(table) == {
        "motif": "gain",
        "negated": "inverted",
        "noise": "no_clear_gain",
        "kmer4": "gain",
        "kmer2": "no_clear_gain",
    }
    assert get_measure(table, "motif", "two_stage", "p_value") < 1e-6
    assert get_measure(table, "negated", "two_stage", "p_value") > 0.99


@pytest.mark.parametrize("windows", [WINDOWS, simulate_panel()], ids=["cell", "panel"])
def test_no_sentence_credits_an_inverted_score(windows):
    result = audit(windows, score=["motif", "negated"])
    (sentence,) = (text for text in result.summary if "negated" in text)
    assert "is inverted" in sentence
    assert "+0." not in sentence
    assert "higher score means a positive" in sentence
    rows = result.comparisons.query("model == 'negated' or minus_model == 'negated'")
    assert set(rows.note) == {"negated helps only with its sign flipped"}


@pytest.mark.parametrize("models", [[], ["kmer4"], ["kmer1"]])
def test_two_stage_verdicts_use_the_floor_whether_or_not_the_2_mer_is_requested(models):
    result = audit(WINDOWS, models, score=SCORE_NAMES)
    expected = audit(WINDOWS, [*models, "kmer2"], score=SCORE_NAMES).table
    pd.testing.assert_frame_equal(result.table, expected.query("model != 'kmer2'"))
    assert get_verdicts(result.table)["motif"] == "gain"
    floor = format_signed(get_measure(expected, "kmer2", "two_stage"))
    assert any(f"{floor} two-stage: that estimator's floor" in text for text in result.summary)


def test_a_two_stage_interval_above_zero_but_not_above_the_floor_is_no_clear_gain():
    result = audit(WINDOWS, ["kmer4"])
    row = result.table.query("estimator == 'two_stage'").iloc[0]
    assert 0 < row.ci_low < get_measure(result.table_with_floor, "kmer2", "two_stage")
    assert row.verdict == "no_clear_gain"


def test_a_panel_of_only_a_score_column_gets_a_verdict():
    result = audit(simulate_panel(), [], score="motif")
    assert get_verdicts(result.means) == {"motif": "gain"}
    assert result.model_contrasts.empty


def test_the_terminal_quotes_no_span_whose_denominator_is_not_a_gain():
    result = audit(simulate_panel(arms=("a", "b")), [], score=["motif", "negated"])
    assert result.spans.span.notna().all()
    lines = repr(result).partition("Largest arm mean over smallest")[2].splitlines()
    motif_line, negated_line = lines[3:5]
    assert f"{result.spans.span[0]:.2f}" in motif_line
    assert negated_line.split()[:4] == ["negated", "two_stage", "not", "quoted:"]


@pytest.mark.parametrize("columns", [["sequence", "label"], WINDOWS.columns.drop("fold")])
def test_no_group_is_split_between_folds(columns):
    genes = WINDOWS.index // 12  # each is on several chromosomes
    windows = WINDOWS[columns].assign(gene=genes)
    for group_column, is_split in ((None, True), ("gene", False)):
        folds = pd.Series(audit(windows, group_column=group_column).cells[0].folds)
        assert (folds.groupby(genes).nunique() > 1).any() == is_split
        assert folds.value_counts().max() < 0.25 * len(folds)


def test_groups_are_the_clusters_of_the_interval(tmp_path):
    # Each gene has one label and one score, so there are 60 independent rows and not 600.
    genes = WINDOWS.index % 60
    windows = BARE.assign(gene=genes, fold=genes // 2 % 5, custom=WINDOWS.motif[genes].to_numpy())
    path = write_table(windows, tmp_path / "windows.tsv")
    ungrouped, grouped = (
        get_audit_output(path, "--score", "custom", *options).iloc[0]
        for options in ([], ["--group-column", "gene"])
    )
    for column in ("contribution", "delong_ci_low", "delong_ci_high"):
        assert grouped[column] == ungrouped[column]
    assert grouped.ci_high - grouped.ci_low > 1.5 * (ungrouped.ci_high - ungrouped.ci_low)
    assert grouped.p_value > ungrouped.p_value


def test_a_missing_group_column_is_an_input_error(tmp_path):
    path = write_table(BARE.assign(gene=1), tmp_path / "windows.tsv")
    error = get_audit_error(path, "--group-column", "genes")
    assert all(text in error for text in ("windows.tsv", "column", "genes"))


def test_supplied_folds_that_split_matched_pairs_give_no_gain_and_a_hint():
    folds = np.random.default_rng(0).integers(5, size=2000)
    result = audit(simulate_matched_noise(1000).assign(fold=folds))
    assert result.table.contribution[0] > 0.1
    assert "gain" not in set(result.table.verdict)
    assert any("matched pairs lie in different folds" in text for text in result.summary)


@pytest.mark.parametrize(
    "transform",
    [
        lambda table: table,
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.assign(pair=""),
    ],
    ids=["ordered", "shuffled", "empty_pair_column"],
)
def test_matched_pairs_without_a_pair_column_get_no_gain_on_noise(transform):
    table = audit(transform(simulate_matched_noise())).table
    assert table.composition_auroc[0] == pytest.approx(0.5, abs=0.02)
    assert abs(table.contribution[0]) < 0.04
    assert set(table.verdict) == {"no_clear_gain"}


def test_a_dominant_chromosome_does_not_collapse_the_folds():
    windows = WINDOWS.drop(columns=["fold", "id"])
    result = audit(windows.assign(chrom=windows.chrom.where(windows.pair > 200, "chr1")))
    assert result.diagnostics.largest_fold_share[0] < 0.25
    assert get_verdicts(result.table)["kmer4"] == "gain"


@pytest.mark.parametrize(
    ("windows", "cause"),
    [
        (BARE.assign(pair=WINDOWS.pair.clip(lower=209)), "one fold holds 70% of the rows"),
        (WINDOWS.assign(fold=WINDOWS.fold.where(WINDOWS.pair >= 200, 0)), "one fold holds 73%"),
        (WINDOWS.assign(group=WINDOWS.index // 12), "50 of the groups lie in more than one fold"),
        (
            BARE.assign(group=WINDOWS.index // 12, split=np.where(WINDOWS.fold, "train", "test")),
            "50 of the groups have both training and test rows",
        ),
    ],
)
def test_biased_folds_are_not_assessable_and_no_estimate_is_quoted(windows, cause):
    result = audit(windows)
    assert set(result.table.verdict) == {"not_assessable"}
    assert result.table.note.str.contains(cause).all()
    assert result.comparisons.note.str.contains(cause).all()
    assert cause in result.summary[0]
    assert not any("AUROC" in text or "reaches" in text for text in result.summary)


def test_a_panel_summary_names_a_dataset_that_is_not_assessable():
    panel = simulate_panel()
    panel.loc[(panel.dataset == "d2") & (panel.pair < 200), "fold"] = 0
    summary = audit(panel).summary
    assert any(text.startswith("d2 is not assessable: one fold holds 73%") for text in summary)


@settings(max_examples=10)
@given(
    transform=st.sampled_from([np.exp, np.sinh, np.cbrt, lambda x: 1 / (1 + np.exp(-x))]),
    slope=st.floats(0.01, 4),
    exponent=st.integers(-280, 280),
)
@example(transform=np.exp, slope=100, exponent=0)
@example(transform=lambda x: 1 / (1 + np.exp(-x)), slope=4, exponent=0)
def test_a_score_keeps_its_result_under_any_increasing_transform(transform, slope, exponent):
    rescaled = transform(slope * WINDOWS.motif) * 10.0**exponent
    table = audit(WINDOWS.assign(rescaled=rescaled), [], score=["motif", "rescaled"]).table
    expected, actual = table.drop(columns="model").to_dict("records")
    assert actual == expected
    assert actual["verdict"] == "gain"


def test_a_held_out_score_is_compared_with_the_built_in_models_on_the_same_rows():
    result = audit(WINDOWS, score="noise", held_out=True)
    row = result.comparisons.query("model == 'noise' and minus_model == 'kmer4'").squeeze()
    assert (row.estimator, row.minus_estimator) == ("held_out", "cross_fit")
    assert row.difference == pytest.approx(
        get_measure(result.table, "noise", "held_out")
        - get_measure(result.table, "kmer4", "cross_fit")
    )
    assert row.ci_low < row.difference < row.ci_high < 0
    assert any(
        "of kmer4" in text and "held-out less cross-fitted" in text for text in result.summary
    )


def test_small_p_values_are_not_printed_as_zero(tmp_path):
    windows = WINDOWS.assign(custom=WINDOWS.noise + 3 * WINDOWS.label)
    expected = audit(windows, score="custom").table.p_value[0]
    assert 0 < expected < 1e-12
    arguments = (write_table(windows, tmp_path / "windows.tsv"), "--score", "custom")
    tsv = run_audit_command(*arguments, "--format", "tsv").stdout
    for table in (pd.read_csv(io.StringIO(tsv), sep="\t"), get_audit_output(*arguments)):
        assert table.p_value[0] == pytest.approx(expected, rel=1e-4, abs=0)
    assert f"{expected:.2g}" in run_audit_command(*arguments).stdout


@pytest.mark.parametrize("table_name", ["results", "comparisons", "means"])
def test_json_is_valid_with_infinite_bounds(table_name, tmp_path):
    path = write_table(WINDOWS.assign(gene=WINDOWS.label), tmp_path / "windows.tsv")
    options = ("--group-column", "gene", "--format", "json", "--show", table_name)
    stdout = run_audit_command(path, *options, "--report", tmp_path / "audit.html").stdout
    row = json.loads(stdout, parse_constant=pytest.fail)[0]
    assert (row["ci_low"], row["ci_high"]) == ("-inf", "inf")
    assert "one cluster" in row["note"]
