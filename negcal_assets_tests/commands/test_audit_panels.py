"""`negcal audit` on several simulated datasets: manifests, combined tables and exports."""

import numpy as np
import pandas as pd
import pytest

from negcal_assets import audit
from negcal_assets_tests import studies
from negcal_assets_tests.simulated_windows import (
    assert_same_measures,
    compute_motif_score,
    get_audit_error,
    get_audit_output,
    run_audit_command,
    simulate_windows,
    write_table,
)

WINDOWS = simulate_windows().assign(custom=compute_motif_score)
VALID_TABLES = {"a": WINDOWS, "b": simulate_windows(seed=1)}


@pytest.fixture
def write_manifest(tmp_path):
    """A function that writes a manifest and returns its `--manifest` option.

    The files a.tsv, b.tsv, small.tsv and invalid.tsv exist. `file_stems` defaults to `datasets`.
    """
    tables = VALID_TABLES | {"small": WINDOWS[:12], "invalid": WINDOWS.assign(label=2)}
    for file_stem, table in tables.items():
        write_table(table, tmp_path / f"{file_stem}.tsv")

    def write_manifest(*datasets, file_stems=None):
        file_names = [f"{file_stem}.tsv" for file_stem in file_stems or datasets]
        manifest = pd.DataFrame({"Dataset": datasets, "windows": file_names})
        return "--manifest", write_table(manifest, tmp_path / "manifest.csv", sep=";")

    return write_manifest


def test_panel_means_exclude_small_and_invalid_datasets(write_manifest):
    result = run_audit_command(*write_manifest("a", "b", "small"))
    assert "small given is left out" in result.stderr
    assert "Panel means" in result.stdout
    means = get_audit_output(*write_manifest("a", "b", "invalid"), "--show", "means", status=1)
    expected = np.mean([audit(table).table.contribution[0] for table in VALID_TABLES.values()])
    assert means.contribution[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("datasets", "file_stems", "message"),
    [
        (["small", "invalid"], None, "none of the 2 datasets"),
        (["a", "a"], ["a", "b"], "line 3: an earlier row also names"),
        (["=1+1"], ["a"], "not a safe dataset name"),
        (["a", "c"], None, "c.tsv does not exist"),
    ],
)
def test_an_invalid_manifest_is_rejected(datasets, file_stems, message, write_manifest):
    assert message in get_audit_error(*write_manifest(*datasets, file_stems=file_stems))


def test_scores_identify_their_dataset_by_column_or_path_placeholder(write_manifest, tmp_path):
    score_tables = []
    for dataset, table in VALID_TABLES.items():
        scores = table.assign(score=compute_motif_score)[["id", "fold", "score"]]
        write_table(scores, tmp_path / "scores" / f"{dataset}.tsv")
        score_tables.append(scores.assign(dataset=dataset))
    combined_path = write_table(pd.concat(score_tables), tmp_path / "combined.tsv")
    arguments = [*write_manifest("a", "b"), "--scores"]
    output = get_audit_output(*arguments, f"custom={combined_path}")
    assert output.equals(get_audit_output(*arguments, f"custom={tmp_path}/scores/{{dataset}}.tsv"))
    assert (output.query("model == 'custom'").contribution > 0.05).tolist() == [True, True]
    error = get_audit_error(*arguments, f"custom={tmp_path}/scores/a.tsv")
    assert "which dataset each score is for" in error


def test_a_table_of_several_datasets_is_not_pooled():
    combined = pd.concat(table.assign(dataset=name) for name, table in VALID_TABLES.items())
    expected = audit(VALID_TABLES["b"]).table
    assert_same_measures(audit(combined).table.query("dataset == 'b'"), expected)
    assert set(audit(combined, dataset="a").table.dataset) == {"a"}


def test_each_protein_is_a_dataset_unless_it_occurs_only_on_negatives():
    tables = {protein: simulate_windows(seed=seed) for seed, protein in enumerate("AB")}
    combined = pd.concat(table.assign(protein=protein) for protein, table in tables.items())
    actual = audit(combined).table
    for protein, table in tables.items():
        assert_same_measures(actual[actual.dataset == protein], audit(table).table)
    with_donors = tables["A"].assign(protein=np.where(tables["A"].label, "A", "B"))
    assert_same_measures(audit(with_donors).table, audit(tables["A"]).table)


def test_every_export_format_reproduces_the_measures_of_the_study(small_run, small_study, tmp_path):
    expected = studies.read_result_table(small_run, "nested_auroc")
    studies.run_negcal("export", small_run, "--to", tmp_path / "cells")
    actual = get_audit_output("--manifest", tmp_path / "cells" / "cells.tsv")
    sort_keys = ["dataset", "protein", "cell_line", "arm", "model", "estimator"]
    assert_same_measures(actual.sort_values(sort_keys), expected.sort_values(sort_keys))
    export_command = ["export", small_run, "--dataset", "SIM01_simA", "--arm", "dinuc"]
    for file_format in ("bed", "fasta"):
        path = tmp_path / f"cell.{file_format}"
        path.write_text(studies.run_negcal(*export_command, "--format", file_format).stdout)
        assert_same_measures(
            get_audit_output(path, "--genome", small_study.parent / "genome.fa"),
            actual.query("dataset == 'SIM01_simA' and arm == 'dinuc'"),
        )
