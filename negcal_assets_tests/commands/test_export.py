import io

import pandas as pd
import pytest
from pyfaidx import Fasta

from negcal_assets_tests import studies
from negcal_assets_tests.oracle import recipe, to_rna
from negcal_assets_tests.studies import run_negcal

CELL_OPTIONS = ("--dataset", "SIM01_simA", "--arm", "dinuc")


@pytest.fixture(scope="module")
def exported_table(small_run):
    return pd.read_csv(io.StringIO(run_negcal("export", small_run, *CELL_OPTIONS).stdout), sep="\t")


def test_the_export_matches_the_genome_and_reproduces_the_stored_contribution(
    exported_table, small_run, small_study, tmp_path
):
    assert " ".join(exported_table) == "id chrom start end strand region label pair fold sequence"
    genome = Fasta(str(small_study.parent / "genome.fa"), indexname=str(tmp_path / "index"))
    for row in exported_table.itertuples():
        assert row.sequence == to_rna(str(genome[row.chrom][row.start : row.end]), row.strand)
        assert row.id == f"{row.chrom}:{row.start}-{row.end}({row.strand})"
    rows = studies.read_result_table(small_run, "nested_auroc").set_index(
        ["dataset", "arm", "model"]
    )
    stored = rows.sort_index().loc[("SIM01_simA", "dinuc", "kmer4")].set_index("estimator")
    expected = recipe.estimate(exported_table, 4, 1e-9)["cross_fit"]
    assert stored.contribution["cross_fit"] == pytest.approx(expected, abs=1e-4)


def test_bed_and_fasta_include_id_label_and_fold(exported_table, small_run):
    row = exported_table.iloc[1]
    bed = run_negcal("export", small_run, *CELL_OPTIONS, "--format", "bed").stdout.splitlines()
    columns = ["chrom", "start", "end", "id", "label", "strand", "fold"]
    assert len(bed) == len(exported_table) and bed[1].split("\t") == list(map(str, row[columns]))
    fasta = run_negcal("export", small_run, *CELL_OPTIONS, "--format", "fasta").stdout.splitlines()
    assert fasta[2:4] == [f">{row.id} label=0 fold={row.fold} pair=0", row.sequence]


def test_all_cells_and_the_plan_are_written_to_a_directory(exported_table, small_run, tmp_path):
    run_negcal("export", small_run, "--to", tmp_path, "--plan")
    cells_table = pd.read_csv(tmp_path / "cells.tsv", sep="\t")
    assert len(cells_table) == 18 and all(
        (tmp_path / path).exists() for path in cells_table.windows
    )
    assert pd.read_csv(tmp_path / "SIM01_simA" / "dinuc.tsv", sep="\t").equals(exported_table)
    assert len(pd.read_csv(tmp_path / "plan.tsv", sep="\t")) == 15


def test_invalid_arguments_are_rejected(small_run, tmp_path):
    (tmp_path / "unrelated.txt").touch()
    assert "other files" in run_negcal("export", small_run, "--to", tmp_path, status=2).stderr
    assert "holds no run" in run_negcal("export", tmp_path, *CELL_OPTIONS, status=2).stderr
    error = run_negcal("export", small_run, *CELL_OPTIONS[:3], "dinucs", status=2).stderr
    assert "Did you mean 'dinuc'" in error


def test_an_export_overwrites_an_earlier_one_unless_it_was_edited(small_run, tmp_path):
    for _ in range(2):
        run_negcal("export", small_run, "--to", tmp_path)
    edited_path = tmp_path / "SIM01_simA" / "dinuc.tsv"
    edited_path.write_text("edited by the user")
    assert "has changed" in run_negcal("export", small_run, "--to", tmp_path, status=2).stderr
    assert edited_path.read_text() == "edited by the user"
