"""`negcal audit` with supplied scores, on simulated windows."""

import numpy as np
import pytest

from negcal_assets import InputError, audit
from negcal_assets_tests.simulated_windows import (
    assert_same_measures,
    compute_motif_score,
    get_audit_error,
    get_audit_output,
    get_measure,
    run_audit_command,
    simulate_windows,
    write_class_files,
    write_table,
)

WINDOWS = simulate_windows().assign(custom=compute_motif_score)


@pytest.fixture
def windows_path(tmp_path):
    return write_table(WINDOWS, tmp_path / "cell.tsv")


def test_the_origin_of_the_scores_determines_the_estimator(windows_path, tmp_path):
    def get_estimators(*arguments):
        return list(get_audit_output(*arguments).query("model == 'custom'").estimator)

    score_option = ("--score", "custom")
    no_folds_path = write_table(WINDOWS.drop(columns="fold"), tmp_path / "no_folds.tsv")
    assert get_estimators(windows_path, *score_option) == ["two_stage"]
    assert "that estimator's floor" in run_audit_command(windows_path, *score_option).stdout
    assert get_estimators(no_folds_path, *score_option, "--held-out") == ["held_out"]
    error = get_audit_error(no_folds_path, *score_option)
    assert "nothing says how the scores of custom were made" in error
    scores_path = write_table(WINDOWS[["id", "fold", "custom"]][::-1], tmp_path / "scores.tsv")
    actual = get_audit_output(no_folds_path, "--scores", f"custom={scores_path}")
    assert_same_measures(actual, get_audit_output(windows_path, *score_option))


def test_held_out_contribution_is_equal_with_and_without_training_files(tmp_path):
    training_rows, test_rows = WINDOWS[:400], WINDOWS[400:]
    scores_path = write_table(test_rows[["sequence", "custom"]], tmp_path / "custom.tsv")
    arguments = [
        *write_class_files(test_rows, tmp_path, "test-"),
        "--scores",
        f"custom={scores_path}",
    ]
    output = get_audit_output(*write_class_files(training_rows, tmp_path), *arguments)
    split_table = WINDOWS.drop(columns="fold").assign(split=["train"] * 400 + ["test"] * 200)
    assert_same_measures(output, audit(split_table, score="custom").table)
    assert list(output.model) == ["custom", "composition", "kmer4", "kmer2"]
    test_only_contribution = get_measure(get_audit_output(*arguments), "custom", "held_out")
    assert test_only_contribution == pytest.approx(output.contribution[0], abs=1e-4)


def test_unmatched_rows_are_reported(windows_path, tmp_path):
    scores = WINDOWS[["id", "fold", "custom"]].assign(id=["unknown1", "unknown2", *WINDOWS.id[2:]])
    arguments = [windows_path, "--scores", f"custom={write_table(scores, tmp_path / 'scores.tsv')}"]
    result = run_audit_command(*arguments)
    assert "no window has the id of 2 rows" in result.stderr
    assert "2 without a score" in result.stdout
    assert set(get_audit_output(*arguments).pairs) == {299}


def test_ambiguous_columns_and_arrays_are_rejected_and_binary_scores_get_a_note():
    table = simulate_windows()
    probabilities = 1 / (1 + np.exp(-compute_motif_score(table)))
    scores = table[["id", "fold"]].assign(
        prediction=probabilities.round(), probability=probabilities
    )
    with pytest.raises(InputError, match="several that could hold the scores"):
        audit(table, scores={"custom": scores})
    with pytest.raises(InputError, match="is a ndarray"):
        audit(table, scores={"custom": probabilities.to_numpy()})
    (cell,) = audit(table, scores={"custom": scores[["id", "fold", "prediction"]]}).cells
    assert "every score is 0 or 1" in str(cell.notes)
