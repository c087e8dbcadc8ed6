"""Studies whose `benchmark` is a manifest of supplied positives and negatives."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest

from negcal_assets import InputError, audit
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.export import format_cell
from negcal_assets.pipeline.stages import cells, results
from negcal_assets_tests import studies
from negcal_assets_tests.shared_data import DATA, needs_data
from negcal_assets_tests.simulated_windows import (
    assert_same_measures,
    simulate_windows,
    write_table,
)
from negcal_assets_tests.studies import run_negcal


def write_study_file(directory, manifest, min_pairs=50):
    path = directory / "study.yaml"
    path.write_text(f"benchmark: {manifest}\nmin_pairs: {min_pairs}\n")
    return path


def build_study_from_table(table, directory, *overrides):
    """Build a study whose only dataset, "d", has the windows in `table`."""
    write_table(table, directory / "windows.tsv")
    (directory / "manifest.tsv").write_text("dataset\twindows\nd\twindows.tsv\n")
    study_path = write_study_file(directory, "manifest.tsv")
    return studies.build_study(study_path, directory / "out", *overrides)


@needs_data
def test_a_manifest_of_fasta_files_needs_no_genome_and_matches_the_audit(tmp_path):
    negatives, positives = sorted((DATA / "benchmarks" / "rnaprot").iterdir())
    manifest = f"dataset\tpositives\tnegatives\nd\t{positives}\t{negatives}\n"
    (tmp_path / "manifest.tsv").write_text(manifest)
    context = studies.build_study(write_study_file(tmp_path, "manifest.tsv"), tmp_path / "out")
    assert "grouped by similarity" in " ".join(results.gather_results(context).notes)
    expected = audit(cells.load_windows_table(context, "d", "given").to_pandas()).table
    actual = studies.read_result_table(context.run_directory, "nested_auroc")
    np.testing.assert_allclose(actual.contribution, expected.contribution, atol=1e-4)


def test_an_export_used_as_a_benchmark_reproduces_the_contributions(small_run, tmp_path):
    run_negcal("export", small_run, "--to", tmp_path / "cells")
    study_path = write_study_file(tmp_path, "cells/cells.tsv", min_pairs=100)
    run_directory = studies.build_study(study_path, tmp_path / "out").run_directory
    actual = studies.read_result_table(run_directory, "nested_auroc")
    expected = studies.read_result_table(small_run, "nested_auroc")
    np.testing.assert_allclose(actual.contribution, expected.contribution, atol=1e-4)
    with pytest.raises(InputError, match="Did you mean 'dinuc'"):
        studies.build_study(study_path, run_directory, "arms=[dinucs]")
    shutil.rmtree(tmp_path / "cells")  # reading a run must not require its input files
    assert results.build_spans(StudyContext(run_directory)).ok


def test_collapsed_folds_of_a_benchmark_are_noted_without_a_mention_of_the_fold_map(tmp_path):
    table = simulate_windows()
    context = build_study_from_table(table.assign(fold=(table.fold - 2).clip(lower=0)), tmp_path)
    study_results = results.gather_results(context)
    assert set(study_results.nested_auroc.verdict) == {"not_assessable"}
    notes = " ".join(study_results.notes)
    assert "Not assessable in d given: one fold holds 60%" in notes and "fold map" not in notes


@pytest.mark.parametrize("uses_export", [False, True])
def test_scores_may_use_the_ids_and_fold_names_of_the_benchmark_or_its_export(
    tmp_path, uses_export
):
    table = simulate_windows()
    # An export escapes a leading "=" and numbers the folds from 0, so both columns differ in it.
    table = table.assign(id="=" + table.index.astype(str), fold=table.fold + 1)
    export_bytes = format_cell(build_study_from_table(table, tmp_path), "d", "given", "tsv")
    exported = pd.read_csv(io.BytesIO(export_bytes), sep="\t")
    assert exported.id.str.startswith("'=").all()
    windows = exported if uses_export else table
    scored = windows.assign(custom=windows.sequence.str.count("UGCA"))
    scores_path = write_table(scored[["id", "fold", "custom"]], tmp_path / "scores.tsv")
    context = build_study_from_table(table, tmp_path, f"scores={{custom: '{scores_path}'}}")
    actual = studies.read_result_table(context.run_directory, "nested_auroc")
    assert_same_measures(actual.query("model == 'custom'"), audit(scored, [], score="custom").table)
