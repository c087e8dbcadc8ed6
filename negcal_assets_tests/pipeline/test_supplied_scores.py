"""Externally computed scores as a model of a simulated study."""

import numpy as np
import pandas as pd
import pytest

from negcal_assets.evaluation.cell import ModelScores
from negcal_assets.models.base import plan_holdouts
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import cells, results, scoring
from negcal_assets.report.study_page import build_study_page
from negcal_assets_tests import studies
from negcal_assets_tests.simulated_windows import write_table
from negcal_assets_tests.studies import run_negcal

DATASET, ARM = "SIM01_simA", "dinuc"


def read_contributions(run_directory, model):
    table = studies.read_result_table(run_directory, "nested_auroc")
    return table[table.model == model].set_index(["dataset", "arm", "estimator"]).contribution


@pytest.fixture
def windows(small_run):
    return cells.load_windows_table(StudyContext(small_run), DATASET, ARM).to_pandas()


@pytest.fixture
def score_matrix(small_run):
    """The [windows, folds] scores of kmer4, which the tests supply as those of a user's model."""
    return scoring.load_score_matrix(StudyContext(small_run), DATASET, ARM, "kmer4").astype(float)


@pytest.fixture
def build_with_scores(small_study, small_run, tmp_path):
    """A function that adds `scores`, in shuffled order, to a copy of `small_run` as "custom"."""

    def build_with_scores(scores, path_pattern="scores.tsv"):
        path = tmp_path / path_pattern.format(dataset=DATASET, arm=ARM)
        write_table(scores.sample(frac=1, random_state=0), path)
        run_directory = studies.copy_directory(small_run, tmp_path / "out")
        override = f"scores={{custom: '{tmp_path / path_pattern}'}}"
        return studies.build_study(small_study, run_directory, override)

    return build_with_scores


def build_job_rows(windows, score_matrix):
    """Return `score_matrix` as the `id job score` rows that the jobs of plan.tsv would write."""
    job_tables = []
    for job, holdout in enumerate(plan_holdouts(5)):
        rows = windows[windows.fold.isin(holdout)]
        other_folds = holdout[0] + holdout[-1] - rows.fold
        job_tables.append(rows[["id"]].assign(job=job, score=score_matrix[rows.index, other_folds]))
    return pd.concat(job_tables)


@pytest.mark.parametrize("layout", ["out_of_fold", "matrix", "jobs"])
def test_supplied_scores_reproduce_the_contributions_of_their_model(
    layout, small_run, windows, score_matrix, build_with_scores
):
    cell = scoring.load_cell(StudyContext(small_run), DATASET, ARM)
    ranked_fit = cell.fit_nested(ModelScores(score_matrix, has_arbitrary_scale=True))
    expected = pd.DataFrame(cell.summarize_contributions(ranked_fit)).set_index("estimator")
    score_matrix = np.exp(score_matrix)  # a monotone rescaling must change nothing
    if layout == "out_of_fold":
        scores = windows[["id", "fold"]].assign(score=score_matrix[windows.index, windows.fold])
        context = build_with_scores(scores)
    elif layout == "matrix":
        scores = windows.assign(dataset=DATASET, arm=ARM)
        scores[[f"custom.{fold}" for fold in range(5)]] = score_matrix
        context = build_with_scores(scores)
    else:
        context = build_with_scores(build_job_rows(windows, score_matrix), "{dataset}/{arm}.tsv")
    actual = read_contributions(context.run_directory, "custom")
    assert len(actual) == (1 if layout == "out_of_fold" else 2)
    estimators = actual.index.get_level_values("estimator")
    np.testing.assert_allclose(actual, expected.contribution[estimators], atol=1e-7)
    # The built-in model's logits are used as they are, and differ from their rank-normal values.
    built_in = read_contributions(context.run_directory, "kmer4")[actual.index]
    np.testing.assert_allclose(actual, built_in, atol=1e-3)
    comparisons = studies.read_result_table(context.run_directory, "comparisons")
    comparisons = comparisons.query("model == 'kmer4' and minus_model == 'custom'")
    np.testing.assert_allclose(comparisons.difference, built_in - actual, atol=2e-8)
    assert "scores of custom entered the fits as rank" in build_study_page(context, {}).methods_text
    assert results.gather_results(context).failures.empty
    (context.run_directory / "report.html").unlink()  # stale: `build_study` writes no report
    # The run verifies although the other cells have no supplied scores.
    run_negcal("verify", context.run_directory, "--workers", 1)


@pytest.mark.parametrize(
    ("corrupt_scores", "message"),
    [
        (lambda rows: rows.assign(fold=(rows.fold + 1) % 5), "fold"),
        (lambda rows: rows.assign(sequence=rows.sequence.str[::-1]), "sequence"),
        (lambda rows: rows[5:], "lacks scores for 5"),
        (lambda rows: rows.drop(columns="fold"), "nothing says how"),
        (lambda rows: rows[["id", "fold", "score"]].assign(id="x" + rows.id), "no scores for it"),
    ],
)
def test_scores_that_do_not_match_the_windows_are_rejected(
    corrupt_scores, message, windows, score_matrix, build_with_scores
):
    context = build_with_scores(corrupt_scores(windows.assign(score=score_matrix[:, 0])))
    assert read_contributions(context.run_directory, "custom").empty
    assert message in results.gather_results(context).failures.reason.iloc[0]


@pytest.mark.parametrize("columns", [["id", "fold"], ["id", "fold", "label"]])
def test_scores_of_negatives_shuffled_with_another_seed_are_rejected(
    small_study, tmp_path, columns
):
    run_directory, scores_path = tmp_path / "out", tmp_path / "scores.csv"
    overrides = ["arms=[shuffled]", "proteins=SIM03", "models=[kmer4]"]
    context = studies.build_study(small_study, run_directory, *overrides)
    windows = cells.load_windows_table(context, "SIM03_simA", "shuffled").to_pandas()
    scores = windows[columns].assign(score=windows.sequence.str.count("UGC") - 1)
    scores.assign(dataset="SIM03_simA", arm="shuffled").to_csv(scores_path, index=False)
    overrides.append(f"scores={{custom: '{scores_path}'}}")
    context = studies.build_study(small_study, run_directory, *overrides)
    assert results.gather_results(context).failures.empty
    context = studies.build_study(small_study, run_directory, *overrides, "seed=8")
    assert "Score these windows again" in results.gather_results(context).failures.reason.iloc[0]
