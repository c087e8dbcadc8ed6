from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from negcal_assets.core.errors import NegcalError
from negcal_assets.core.sequences import Sequences
from negcal_assets.models.base import TrainingTask, fit_score_matrix
from negcal_assets.models.kmer import KmerModel
from negcal_assets.pipeline.stages import cells
from negcal_assets.stats import logistic
from negcal_assets.stats.composition import compute_composition
from negcal_assets.stats.nested import compute_contributions
from negcal_assets.stats.nested_fit import fit_nested_model
from negcal_assets_tests import studies
from negcal_assets_tests.oracle import recipe
from negcal_assets_tests.shared_data import needs_data


def build_task(windows):
    sequences = Sequences.from_strings(windows.sequence)
    return TrainingTask(sequences, windows.label.to_numpy(), windows.fold.to_numpy())


def load_real_cell(run, arm, nearest_pairs):
    rows = studies.read_result_table(run.run_directory, "nested_auroc").query("arm == @arm")
    dataset = rows.dataset[(rows.pairs - nearest_pairs).abs().idxmin()]
    return cells.load_windows_table(run, dataset, arm).to_pandas()


def simulate_task(row_count=600, motif=()):
    rng = np.random.default_rng(0)
    codes, labels = rng.integers(4, size=(row_count, 60), dtype=np.uint8), np.arange(row_count) % 2
    codes[labels == 1, 10 : 10 + len(motif)] = motif
    return TrainingTask(Sequences.from_matrix(codes), labels, np.arange(row_count) // 2 % 5)


def compute_estimates(task, k):
    scores, baseline = fit_score_matrix(KmerModel(k), task), compute_composition(task.sequences)
    predictors = fit_nested_model(baseline, task.labels, task.folds, scores).predictors
    return {row["estimator"]: row for row in compute_contributions(task.labels, predictors)}


@needs_data
@pytest.mark.parametrize(
    ("k", "arm", "pairs"),
    [
        *((k, "gc", 400) for k in range(2, 7)),
        *((k, arm, 2000) for k in (2, 3, 4) for arm in ("dinuc", "bias_aware")),
        (5, "dinuc", 1000),
        (6, "dinuc", 2000),
    ],
)
def test_estimates_match_scikit_learn_at_tight_tolerance(loci_run, monkeypatch, k, arm, pairs):
    if k == 6:  # the same optimum, where a 4,097-column Cholesky would take minutes
        build_estimator = lambda **options: LogisticRegression(**{**options, "solver": "newton-cg"})  # noqa: E731
        monkeypatch.setattr(recipe, "LogisticRegression", build_estimator)
    windows = load_real_cell(loci_run, arm, pairs)[: 2 * pairs]
    expected, actual = recipe.estimate(windows, k, 1e-9), compute_estimates(build_task(windows), k)
    assert set(actual) == {"cross_fit", "two_stage"}
    for estimator, row in actual.items():
        assert row["contribution"] == pytest.approx(expected[estimator], abs=1e-4)
        for name in ("composition_auroc", "model_auroc"):
            assert row[name] == pytest.approx(expected[name], abs=1e-4)


@needs_data
@pytest.mark.parametrize("k", range(1, 7))
def test_score_column_is_independent_of_held_out_labels(loci_run, k):
    task = build_task(load_real_cell(loci_run, "dinuc", 600))
    before = fit_score_matrix(KmerModel(k), task)
    for fold in range(5):
        flipped = replace(task, labels=np.where(task.folds == fold, 1 - task.labels, task.labels))
        max_changes = np.abs(fit_score_matrix(KmerModel(k), flipped) - before).max(axis=0)
        assert max_changes[fold] < 1e-4
        assert np.delete(max_changes, fold).min() > 0.01


def test_composition_matches_oracle():
    sequences = simulate_task().sequences
    expected = recipe.composition(sequences.to_strings())
    np.testing.assert_allclose(compute_composition(sequences), expected, atol=1e-4)


def test_planted_motif_gives_4mer_gain_and_no_2mer_gain():
    task = simulate_task(4000, motif=[0, 2, 1, 3, 3, 1, 0])
    assert compute_estimates(task, 4)["cross_fit"]["ci_low"] > 0.05
    assert abs(compute_estimates(task, 2)["cross_fit"]["contribution"]) < 0.002


def test_out_of_fold_scores_give_only_two_stage_estimator():
    task = simulate_task()
    scores = fit_score_matrix(KmerModel(3), task, cross_fit=False)
    actual = fit_nested_model(
        compute_composition(task.sequences), task.labels, task.folds, scores
    ).predictors
    assert set(actual) == {"model", "composition", "two_stage"}


@pytest.mark.parametrize("k", range(1, 7))
def test_perfect_separation_converges(k):
    labels = np.arange(400) % 2
    task = TrainingTask(
        Sequences.from_strings(["A" * 50, "GC" * 25] * 200), labels, np.arange(400) // 80
    )
    row = compute_estimates(task, k)["cross_fit"]
    assert (row["composition_auroc"], row["model_auroc"], row["contribution"]) == (1, 1, 0)


def test_non_convergence_raises(monkeypatch):
    monkeypatch.setattr(logistic, "MAX_STEPS", 2)
    with pytest.raises(NegcalError, match="did not converge"):
        fit_score_matrix(KmerModel(4), simulate_task())
