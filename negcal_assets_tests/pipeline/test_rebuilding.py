"""Which records a change invalidates, and that results do not depend on the build history."""

import json
import random

import pytest

from negcal_assets.core.errors import InputError
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import cells, results
from negcal_assets.storage.cache import StaleError
from negcal_assets.storage.records import FORMAT_VERSION
from negcal_assets_tests import studies

SIM_A_DATASETS = ("SIM01_simA", "SIM03_simA", "SIM04_simA")
ARMS = ("gc", "dinuc", "bias_aware")


@pytest.fixture
def study_file(tmp_path):
    path = studies.write_study(tmp_path / "in", models=["kmer3"])
    studies.build_study(path, tmp_path / "out")
    return path


def rebuild_study(study_file, *overrides):
    """Build the study again with `overrides`, and return the paths of the records written."""
    store = study_file.parent.parent / "out" / "store"
    mtimes = {path: path.stat().st_mtime_ns for path in store.rglob("*.json")}
    studies.build_study(study_file, store.parent, *overrides)
    written = (
        path for path in store.rglob("*.json") if path.stat().st_mtime_ns != mtimes.get(path)
    )
    return {str(path.relative_to(store).with_suffix("")) for path in written}


def select_cells(paths, stage):
    """Return the (dataset, arm) of each record path of `stage`."""
    return {tuple(path.split("/")[-2:]) for path in paths if path.startswith(f"{stage}/")}


def edit_lines(path, transform):
    path.write_text("".join(transform(path.read_text().splitlines(keepends=True))))


def test_an_unchanged_study_recomputes_nothing(study_file):
    (study_file.parent / "peaks" / "SIM01_simA.bed").touch()
    assert rebuild_study(study_file) == set()


def test_an_edited_peak_file_invalidates_its_cells_and_the_cells_that_use_it_as_a_donor(
    study_file, tmp_path
):
    edit_lines(study_file.parent / "peaks" / "SIM03_simA.bed", lambda lines: lines[20:])
    with pytest.raises(StaleError, match="file of peaks changed"):
        cells.build_folds(StudyContext(tmp_path / "out"), "SIM03_simA", "gc")
    paths = rebuild_study(study_file)
    expected = {("SIM03_simA", arm) for arm in ARMS} | {
        (name, "bias_aware") for name in SIM_A_DATASETS
    }
    assert select_cells(paths, "negatives") == select_cells(paths, "nested_auroc") == expected
    assert "fold_map" not in paths


def test_reordered_peaks_rebuild_the_windows_but_no_cell(study_file, tmp_path):
    original = studies.read_result_files(tmp_path / "out")
    edit_lines(study_file.parent / "peaks" / "SIM03_simA.bed", lambda lines: lines[::-1])
    assert rebuild_study(study_file) == {"windows/SIM03_simA", "spans"}
    assert studies.read_result_files(tmp_path / "out") == original


def test_results_are_invariant_to_row_order_and_chromosome_naming(study_file, tmp_path):
    input_directory, sample = study_file.parent, random.Random(0).sample
    for path in [*input_directory.glob("peaks/*"), input_directory / "genes.gtf"]:
        edit_lines(
            path, lambda lines: [line.removeprefix("chr") for line in sample(lines, len(lines))]
        )
    edit_lines(input_directory / "datasets.tsv", lambda lines: [lines[0], *lines[:0:-1]])
    records = (input_directory / "genome.fa").read_text().split(">")[1:]
    (input_directory / "genome.fa").write_text("".join(f">{record}" for record in records[::-1]))
    reader = studies.build_study(study_file, tmp_path / "other")
    assert studies.read_result_files(reader.run_directory) == studies.read_result_files(
        tmp_path / "out"
    )
    assert sum("names were matched" in note for note in results.gather_results(reader).notes) == 2


def test_a_setting_invalidates_only_the_records_that_depend_on_it(study_file):
    paths = rebuild_study(study_file, "gc_tolerance=0.02")
    assert {arm for _, arm in select_cells(paths, "nested_auroc")} == {"gc"}
    assert rebuild_study(study_file, "gc_tolerance=0.02", "bootstrap_draws=500") == {"spans"}
    paths = rebuild_study(study_file, "gc_tolerance=0.02", "models=[kmer3, kmer2]")
    comparison_paths = {path for path in paths if path.startswith("comparisons/")}
    assert len(comparison_paths) == 18
    assert {path.split("/")[1] for path in paths - comparison_paths - {"spans"}} == {"kmer2"}


def test_a_removed_dataset_is_dropped_from_results_and_donors_but_stays_in_the_store(
    study_file, tmp_path
):
    edit_lines(
        study_file.parent / "datasets.tsv",
        lambda lines: [line for line in lines if "SIM03" not in line],
    )
    paths = rebuild_study(study_file)
    assert select_cells(paths, "negatives") == {
        (name, "bias_aware") for name in SIM_A_DATASETS[::2]
    }
    assert not any("SIM03" in text for text in studies.read_result_files(tmp_path / "out").values())
    assert (tmp_path / "out" / "store" / "negatives" / "SIM03_simA" / "gc.parquet").exists()


def test_an_added_dataset_does_not_change_the_fold_map(study_file, tmp_path):
    original = studies.read_result_files(tmp_path / "out")["folds.tsv"]
    peaks = [
        line for path in study_file.parent.glob("peaks/*") for line in path.read_text().splitlines()
    ]
    skewed_peaks = [line for line in peaks if line.startswith(("chr1\t", "chr5\t"))]
    (study_file.parent / "skewed.bed").write_text("\n".join(skewed_peaks))
    edit_lines(
        study_file.parent / "datasets.tsv", lambda lines: [*lines, "skewed\tS\tsimC\tskewed.bed\n"]
    )
    edit_lines(study_file.parent / "genes.gtf", lambda lines: ["# a new release\n", *lines])
    rebuild_study(study_file)
    assert studies.read_result_files(tmp_path / "out")["folds.tsv"] == original
    studies.build_study(study_file, tmp_path / "fresh")
    assert studies.read_result_files(tmp_path / "fresh")["folds.tsv"] != original


def test_corrupt_records_and_missing_results_are_rebuilt(study_file, tmp_path):
    run_directory, original = tmp_path / "out", studies.read_result_files(tmp_path / "out")
    (run_directory / "store" / "scores" / "kmer3" / "SIM01_simA" / "gc.parquet").write_bytes(
        b"truncated"
    )
    (run_directory / "store" / "folds" / "SIM01_simA" / "dinuc.json").write_text("{")
    (run_directory / "results" / "spans.tsv").unlink()
    (run_directory / "results" / "my notes.txt").write_text("user content")
    assert rebuild_study(study_file) == {"scores/kmer3/SIM01_simA/gc", "folds/SIM01_simA/dinuc"}
    assert studies.read_result_files(run_directory) == original
    assert (run_directory / "results" / "my notes.txt").read_text() == "user content"


def test_results_are_marked_out_of_date_when_any_record_is_rebuilt(study_file, tmp_path):
    marker_path = tmp_path / "out" / "results" / "OUT_OF_DATE.txt"
    edit_lines(study_file.parent / "peaks" / "SIM03_simA.bed", lambda lines: lines[1:])
    cells.build_windows(StudyContext(tmp_path / "out", can_build=True), "SIM03_simA")
    assert marker_path.exists()
    rebuild_study(study_file)
    assert not marker_path.exists()


def test_a_run_is_readable_without_its_input_files(study_file, tmp_path):
    study_file.parent.rename(tmp_path / "moved_inputs")
    reader = StudyContext((tmp_path / "out").rename(tmp_path / "moved"))
    assert results.build_spans(reader).ok
    assert len(cells.load_windows_table(reader, "SIM01_simA", "gc")) > 200


def test_a_store_with_a_newer_format_version_is_rejected(study_file, tmp_path):
    format_path = tmp_path / "out" / "store" / "format.json"
    assert json.loads(format_path.read_text()) == {"format_version": FORMAT_VERSION}
    format_path.write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="Upgrade negcal"):
        StudyContext(tmp_path / "out")
