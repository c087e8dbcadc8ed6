"""The join of score files to simulated windows."""

import numpy as np
import pandas as pd
import pytest

from negcal_assets import InputError, audit
from negcal_assets.evaluation.score_matching import join_scores
from negcal_assets.evaluation.score_sources import ScoreSource
from negcal_assets.models.plan import build_plan_table
from negcal_assets.readers.window_fields import parse_window_fields
from negcal_assets.readers.windows import read_windows
from negcal_assets_tests.simulated_windows import (
    assert_same_measures,
    simulate_windows,
    write_table,
)

WINDOWS = simulate_windows(100)
SCORE_MATRIX = np.random.default_rng(0).normal(size=(100, 5))
OUT_OF_FOLD_SCORES = SCORE_MATRIX[np.arange(100), WINDOWS.fold]
SCORED = WINDOWS.assign(custom=OUT_OF_FOLD_SCORES)


def read_cell_scores(locations, arm="a", varying_keys=()):
    source = ScoreSource("custom", locations)
    return source.select_rows(source.list_files("any", arm), "any", arm, varying_keys)


def join_score_file(score_file, windows):
    joined = join_scores(score_file, parse_window_fields(read_windows(windows)))
    joined.validate_origin(is_held_out=False)
    return joined


def read_joined_scores(locations, windows=WINDOWS):
    """Return the scores at `locations` as an array, in the row order of `windows`."""
    return join_score_file(read_cell_scores(locations), windows).columns.values


def build_job_rows():
    """Return SCORE_MATRIX as `id job score` rows.

    By definition, column i of a row in fold j comes from the job that holds out folds i and j.
    """
    job_by_holdout = dict(zip(build_plan_table(5).score_folds, range(15), strict=True))
    rows = []
    for window in WINDOWS.itertuples():
        for column in range(5):
            holdout = ",".join(map(str, sorted({column, window.fold})))
            rows.append((window.id, job_by_holdout[holdout], SCORE_MATRIX[window.Index, column]))
    return pd.DataFrame(rows, columns=["id", "job", "score"])


JOB_ROWS = build_job_rows()


def test_each_job_of_the_plan_uses_every_fold_once():
    plan = build_plan_table(5)
    assert list(plan.job) == list(range(15))
    assert plan.score_folds.nunique() == 15
    for job in plan.itertuples():
        job_folds = f"{job.train_folds},{job.validation_fold},{job.score_folds}"
        assert sorted(job_folds.split(",")) == list("01234")


@pytest.mark.parametrize(
    "key_columns",
    [
        SCORED[["id"]],
        SCORED[["chrom", "start", "end", "strand"]].assign(chrom=SCORED.chrom.str[3:]),
        SCORED[["id"]].set_axis(["locus"], axis=1),
        SCORED.sequence.str.replace("U", "T").str.lower().to_frame("seq").assign(id=range(100)),
    ],
    ids=["id", "coordinates", "locus", "sequence"],
)
def test_rows_are_joined_by_id_locus_or_sequence_in_any_order(key_columns, tmp_path):
    table = key_columns.assign(fold=WINDOWS.fold, score=OUT_OF_FOLD_SCORES)
    shuffled = table.sample(frac=1, random_state=0)
    path = write_table(shuffled, tmp_path / "scores.csv", sep=";", decimal=",")
    np.testing.assert_allclose(read_joined_scores(path), OUT_OF_FOLD_SCORES)


def test_fold_columns_and_job_rows_give_the_same_score_matrix(tmp_path):
    fold_columns = WINDOWS[["id"]].assign(
        **{f"custom.{fold}": SCORE_MATRIX[:, fold] for fold in (4, 2, 0, 1, 3)}
    )
    jobs_directory, concatenated_path = tmp_path / "jobs", tmp_path / "concatenated.tsv"
    job_paths = [
        write_table(rows, jobs_directory / f"{job}.tsv") for job, rows in JOB_ROWS.groupby("job")
    ]
    (jobs_directory / "slurm-1.out").write_text("log")
    concatenated_path.write_text("".join(path.read_text() for path in job_paths))
    glob_pattern = f"{tmp_path}/j*/*.tsv"
    for locations in (fold_columns, job_paths, jobs_directory, glob_pattern, concatenated_path):
        np.testing.assert_array_equal(read_joined_scores(locations), SCORE_MATRIX)
    np.testing.assert_array_equal(read_joined_scores(job_paths[:5]), OUT_OF_FOLD_SCORES)
    expected = audit(WINDOWS.merge(fold_columns), [], score="custom").table
    assert_same_measures(audit(WINDOWS, [], scores={"custom": job_paths}).table, expected)
    assert list(expected.estimator) == ["cross_fit", "two_stage"]


def test_one_cell_is_selected_from_a_file_of_several_and_unmatched_rows_are_counted():
    table = pd.concat([SCORED.assign(arm="a"), SCORED.assign(arm="b", custom=-OUT_OF_FOLD_SCORES)])
    joined = join_score_file(read_cell_scores(table, "b", ["arm"]), WINDOWS[:90])
    np.testing.assert_array_equal(joined.columns.values, -OUT_OF_FOLD_SCORES[:90])
    assert joined.unmatched_count == 10
    assert "row 191" in joined.notes[0]
    assert read_cell_scores(table, "c", ["arm"]) is None


def test_duplicate_sequences_are_distinguished_by_fold():
    table = SCORED.copy()
    table.loc[2, "sequence"] = table.sequence[0]
    scores = table[["sequence", "fold", "custom"]]
    np.testing.assert_array_equal(read_joined_scores(scores[::-1], table), OUT_OF_FOLD_SCORES)
    actual = audit(table[["sequence", "label"]], [], scores={"custom": scores})
    assert_same_measures(actual.table, audit(table, [], score="custom").table)


def test_a_file_of_two_columns_needs_no_header(tmp_path):
    path = write_table(SCORED[["sequence", "custom"]], tmp_path / "scores.txt", header=False)
    actual = audit(WINDOWS, [], scores={"custom": path}, held_out=True)
    assert_same_measures(actual.table, audit(SCORED, [], score="custom", held_out=True).table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (SCORED.assign(label=1), "line 3: label is 1, but the window with this id has 0"),
        (SCORED.assign(fold=0), "line 4: fold is 0, but the window with this id has 1"),
        (SCORED.assign(sequence=SCORED.sequence.str[::-1]), "line 2: sequence is"),
        (SCORED.assign(start=SCORED.start + 1), "line 2: locus is chr1:101-150"),
        (SCORED[["id", "custom"]], "nothing says how the scores of custom were made"),
        (SCORED[["fold", "custom"]].assign(id="x"), "no row has the id of any window"),
        (pd.concat([SCORED, SCORED[:1].assign(custom=9)]), "line 102: an earlier row has this id"),
        (SCORED.assign(custom=np.nan), "line 2: score is empty"),
        (WINDOWS, "no column named custom or score"),
        (JOB_ROWS.query("job != 7"), "no scores from job 7"),
        (JOB_ROWS.assign(job=JOB_ROWS.job + 1), "jobs are 0 to 14"),
        (JOB_ROWS.assign(job=14 - JOB_ROWS.job), "That job scores only fold 0"),
    ],
)
def test_an_invalid_score_file_is_rejected_by_name(table, message, tmp_path):
    with pytest.raises(InputError, match=f"scores.tsv.*{message}"):
        read_joined_scores(write_table(table, tmp_path / "scores.tsv"))
