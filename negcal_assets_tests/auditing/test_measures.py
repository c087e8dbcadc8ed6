"""The AUROCs and contributions of an audit of simulated windows, against the reference recipe."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, rankdata
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score

from negcal_assets import audit
from negcal_assets.stats.nested import RESULT_COLUMNS
from negcal_assets_tests.oracle import recipe
from negcal_assets_tests.simulated_windows import compute_motif_score, get_measure, simulate_windows

SOLVER_TOLERANCE = 1e-9


@pytest.fixture(scope="module")
def large_table():
    return simulate_windows(4000)


def compute_cross_fit_contribution(table, compute_fold_scores):
    """Audit the score matrix whose column for each fold is `compute_fold_scores(fold)`."""
    table = table.assign(**{f"custom.{fold}": compute_fold_scores(fold) for fold in range(5)})
    return get_measure(audit(table, [], score="custom").table, "custom", "cross_fit")


def test_measures_match_the_recipe_with_rows_sorted_by_class(large_table):
    table = large_table.sort_values("label")
    actual, expected = audit(table, ["kmer4"]).table, recipe.estimate(table, 4, SOLVER_TOLERANCE)
    assert tuple(actual) == RESULT_COLUMNS
    assert set(actual.model) == {"kmer4"}
    for estimator in ("cross_fit", "two_stage"):
        contribution = get_measure(actual, "kmer4", estimator)
        assert contribution == pytest.approx(expected[estimator], abs=1e-4)
    for column in ("composition_auroc", "model_auroc"):
        assert actual[column][0] == pytest.approx(expected[column], abs=1e-4)


def test_a_motif_contributes_but_noise_and_a_linear_function_of_composition_do_not(large_table):
    rng = np.random.default_rng(0)
    linear_scores = recipe.composition(list(large_table.sequence)) @ rng.normal(size=19)
    contributions = {
        name: compute_cross_fit_contribution(large_table, compute_fold_scores)
        for name, compute_fold_scores in {
            "noise": lambda fold: rng.normal(size=len(large_table)),
            "linear": lambda fold: linear_scores,
            "motif": lambda fold: compute_motif_score(large_table, fold),
        }.items()
    }
    assert abs(contributions["noise"]) < 0.002
    assert abs(contributions["linear"]) < 0.0005
    assert contributions["motif"] > 0.05


def test_probabilities_and_their_logits_have_equal_contributions():
    table = simulate_windows().assign(logit=compute_motif_score)
    result = audit(table.assign(p=1 / (1 + np.exp(-table.logit))), [], score=["logit", "p"])
    assert result.table.contribution[0] == pytest.approx(result.table.contribution[1], abs=1e-6)
    assert result.notes == []


def test_with_a_split_the_baseline_and_kmer_models_are_fitted_on_the_training_rows():
    table = simulate_windows(1000)
    is_test, labels = (table.fold >= 3).to_numpy(), table.label.to_numpy()
    table = table.drop(columns="fold").assign(
        split=np.where(is_test, "test", "train"), custom=compute_motif_score(table).where(is_test)
    )
    result = audit(table, ["kmer3"], score="custom")
    assert set(result.table.estimator) == {"held_out"}
    assert set(result.table.pairs) == {200}

    kmer_counts = CountVectorizer(analyzer="char", ngram_range=(3, 3)).fit_transform(table.sequence)
    composition = recipe.composition(list(table.sequence))
    for model, scores in {
        "custom": table.custom,
        "kmer3": recipe.logit(kmer_counts, labels, ~is_test, SOLVER_TOLERANCE),
        "composition": recipe.logit(composition, labels, ~is_test, SOLVER_TOLERANCE),
    }.items():
        actual = get_measure(result.table, model, "held_out", "model_auroc")
        assert actual == pytest.approx(roc_auc_score(labels[is_test], scores[is_test]), abs=1e-4)

    baseline_features = recipe.composition(list(table.sequence[is_test]))
    quantiles = (rankdata(table.custom[is_test]) - 0.5) / is_test.sum()
    test_scores = recipe.standardised(norm.ppf(quantiles))
    folds = result.cells[0].folds
    baseline_auroc, combined_auroc = (
        recipe.pooled_auroc(
            dict.fromkeys(range(5), features), labels[is_test], folds, SOLVER_TOLERANCE
        )
        for features in (baseline_features, np.column_stack([baseline_features, test_scores]))
    )
    contribution = get_measure(result.table, "custom", "held_out")
    assert contribution == pytest.approx(combined_auroc - baseline_auroc, abs=1e-4)


def test_each_pair_of_models_gets_a_paired_comparison():
    table = simulate_windows().assign(motif=compute_motif_score, motif_copy=compute_motif_score)
    table["noise"] = np.random.default_rng(5).normal(size=len(table))
    result = audit(table, [], score=["motif", "motif_copy", "noise"])
    comparisons = result.comparisons.set_index(["model", "minus_model"])
    contributions = result.table.set_index("model").contribution
    identical_models = comparisons.loc[("motif", "motif_copy")]
    assert tuple(identical_models[["difference", "p", "auroc_p"]]) == (0, 1, 1)
    expected_difference = contributions.motif - contributions.noise
    assert comparisons.difference["motif", "noise"] == pytest.approx(expected_difference)
    assert comparisons.ci_low["motif", "noise"] > 0
    assert any(
        line.startswith("noise changes") and "no clear gain" in line for line in result.summary
    )


def test_imbalanced_classes_are_not_resampled():
    table = simulate_windows(1000).query("label == 0 or pair < 100").drop(columns="pair")
    result = audit(table, ["kmer3"])
    assert tuple(result.diagnostics.loc[0, ["positives", "negatives"]]) == (100, 500)
    expected = recipe.estimate(table, 3, SOLVER_TOLERANCE)["cross_fit"]
    assert get_measure(result.table, "kmer3", "cross_fit") == pytest.approx(expected, abs=1e-4)


def test_length_is_a_baseline_feature_and_short_rows_are_dropped_for_all_models(large_table):
    lengths = np.random.default_rng(0).integers(15, 36, len(large_table)) + 15 * large_table.label
    lengths[:7] = 3
    sequences = [
        sequence[:length] for sequence, length in zip(large_table.sequence, lengths, strict=True)
    ]
    table = large_table.assign(sequence=sequences)
    result = audit(table)
    diagnostics = result.diagnostics.iloc[0]
    assert diagnostics.too_short == 7
    assert result.table.pairs.nunique() == 1
    assert diagnostics.length_auroc == pytest.approx(roc_auc_score(table.label[7:], lengths[7:]))
    assert result.table.composition_auroc[0] > diagnostics.length_auroc - 0.005
    assert abs(get_measure(result.table, "kmer2", "cross_fit")) < 0.001


def test_two_folds_give_only_the_two_stage_estimator():
    table = simulate_windows()
    assert set(audit(table.assign(fold=table.fold % 2)).table.estimator) == {"two_stage"}


def test_repr_has_the_headline_and_html_escapes_file_names(tmp_path):
    table, windows_path, scores_path = (
        simulate_windows(),
        tmp_path / "<script>.csv",
        tmp_path / "<b>.csv",
    )
    table.assign(fold=table.fold + 1).to_csv(windows_path, index=False)
    # The unmatched id produces a note that names the score file.
    pd.DataFrame({"id": [*table.id, "unmatched"], "score": 2.0}).to_csv(scores_path, index=False)
    result = audit(windows_path, scores={"custom": scores_path}, held_out=True)
    row = result.table.query("model == 'kmer4'").iloc[0]
    headline = f"reaches {row.composition_auroc:.2f} of this benchmark's {row.model_auroc:.2f}"
    assert headline in repr(result)
    html = result._repr_html_()
    assert "<table" in html
    assert "&lt;b&gt;.csv" in html
    assert "<script>" not in html
