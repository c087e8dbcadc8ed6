"""The errors that `negcal audit` reports for invalid windows and options."""

import pytest

from negcal_assets_tests.simulated_windows import (
    compute_motif_score,
    get_audit_error,
    simulate_windows,
    write_fasta,
    write_table,
)

WINDOWS = simulate_windows().assign(custom=compute_motif_score)
WITH_TWO_SCORE_COLUMNS = WINDOWS.assign(**{"matrix.0": 1, "matrix.1": 2})


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (WINDOWS.query("fold > 0 or label == 0"), [], "fold 0 has no positives"),
        (WINDOWS.assign(fold=1), [], "2 to 30 folds"),
        (WINDOWS.assign(fold=WINDOWS.pair), [], "2 to 30 folds"),
        (WINDOWS.assign(label=1), [], "600 positives and 0 negatives"),
        (WINDOWS[:12], [], "at least 10 of each"),
        (WINDOWS.assign(sequence="MKVLEQ"), [], "600 with a letter other than"),
        (
            WINDOWS.assign(custom=WINDOWS.custom[1:]),
            ["--score", "custom"],
            "line 2: custom is empty",
        ),
        (WINDOWS.assign(custom="NaN"), ["--score", "custom"], "line 2: custom is 'NaN'"),
        (WINDOWS.assign(custom="inf"), ["--score", "custom"], "line 2: custom is 'inf'"),
        (WITH_TWO_SCORE_COLUMNS, ["--score", "matrix"], "one column for each fold"),
        (WITH_TWO_SCORE_COLUMNS, ["--score", "matrix", "--held-out"], "Give one column"),
        (WINDOWS, ["--score", "cutsom"], "Did you mean 'custom'"),
        (WINDOWS, ["--score", "kmer3"], "built-in model"),
        (WINDOWS, ["--score", "custom", "--scores", "custom=x"], "two models or scores are named"),
        (WINDOWS, ["--scores", "scores.tsv"], "--scores mine=FILE"),
        (WINDOWS, ["--model", "kmer7"], "unknown model 'kmer7'"),
        (WINDOWS, ["--dataset", "../x"], "not a safe dataset name"),
        (WINDOWS, ["--positives", "x.fa"], "Got: windows, positives"),
        (WINDOWS, ["--manifest", "x.tsv"], "not both"),
        (WINDOWS, ["--width", "0"], "width is 0"),
        (WINDOWS.drop(columns="sequence"), [], "--genome"),
    ],
)
def test_invalid_windows_or_options_are_rejected(table, arguments, message, tmp_path):
    assert message in get_audit_error(write_table(table, tmp_path / "cell.tsv"), *arguments)


def test_a_class_file_with_a_label_of_the_other_class_is_rejected(tmp_path):
    path = write_fasta(WINDOWS, tmp_path / "all.fa", "{id} label={label}")
    assert "line 3: label is '0'" in get_audit_error("--positives", path, "--negatives", path)


@pytest.mark.parametrize(("limit_name", "limit"), [("MAX_ROWS", 599), ("MAX_BASES", 29_999)])
def test_a_dataset_over_a_size_limit_is_rejected(limit_name, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(f"negcal_assets.readers.limits.{limit_name}", limit)
    path = write_table(WINDOWS, tmp_path / "cell.tsv")
    assert f"over the limit of {limit:,}" in get_audit_error(path)
