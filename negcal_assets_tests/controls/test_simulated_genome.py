"""The controls that read the genome, on a simulated study."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from negcal_assets.controls import class_ratio, position, redraws, region, strand
from negcal_assets.core.errors import InputError
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import control_cells
from negcal_assets.readers.expression import read_expressed_genes
from negcal_assets_tests import studies
from negcal_assets_tests.controls.helpers import (
    build_windows,
    get_contribution,
    simulate_composition_neutral_motif,
)
from negcal_assets_tests.shared_data import DATA, needs_data


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """A study's inputs, with its run in `run/`.

    Alternate genes are expressed: their mean TPM over two replicates is 1.5, and the others' 0.75.
    """
    directory = tmp_path_factory.mktemp("simulated")
    fields = {"expression": {"simA": ["one.tsv", "two.csv"]}, "placebos": 3, "negative_draws": 3}
    study_file = studies.write_study(directory, proteins=3, sites=1200, **fields)
    gene_ids = read_genes(directory).index
    pd.DataFrame({"gene_id": gene_ids, "TPM": 0}).to_csv(
        directory / "one.tsv", sep="\t", index=False
    )
    tpms = np.where(np.arange(len(gene_ids)) % 2, 1.5, 3)
    pd.DataFrame({"gene_id": gene_ids, "TPM": tpms}).to_csv(directory / "two.csv", index=False)
    studies.build_study(study_file, directory / "run")
    return directory


def read_genes(study_directory):
    rows = pd.read_csv(study_directory / "genes.gtf", sep="\t", comment="#", header=None)
    extent = {"chrom": (0, "first"), "start": (3, "min"), "end": (4, "max"), "strand": (6, "first")}
    return rows.groupby(rows[8].str.split('"').str[1]).agg(**extent)


def load_cell(study_directory, arm):
    context = StudyContext(study_directory / "run", can_build=True)
    job = control_cells.create_job(context, "SIM01_simA", arm, {"strand": {}})
    return control_cells.load_cell(context, job)


def test_fractions_of_transcribed_negatives_match_the_annotation(study_directory):
    cell, genes = load_cell(study_directory, "gc"), read_genes(study_directory)
    genes["expressed"] = np.arange(len(genes)) % 2 == 0
    negatives = cell.windows.to_pandas().query("label == 0")
    overlaps = negatives.merge(genes, on="chrom", suffixes=("", "_gene"))
    overlaps = overlaps[(overlaps.start + 51).between(overlaps.start_gene, overlaps.end_gene)]
    is_same_strand = overlaps.strand == overlaps.strand_gene
    metrics = strand.measure_cell(cell, refit=False)
    for variant, mask in {
        "own_strand": is_same_strand,
        "expressed": overlaps.expressed,
        "expressed_on_own_strand": is_same_strand & overlaps.expressed,
    }.items():
        assert metrics[variant, "", "", "share_of_negatives"] == mask.sum() / len(negatives)
    donor_metrics = strand.measure_cell(load_cell(study_directory, "bias_aware"), refit=False)
    assert donor_metrics["own_strand", "", "", "share_of_negatives"] == 1


def test_strand_artifact_is_removed_by_the_filter_but_not_by_placebos(study_directory):
    cell = load_cell(study_directory, "gc")
    is_untranscribed = ~cell.target.reference.is_in_gene(cell.sites.start + 50, cell.sites.is_minus)
    sequences = build_windows(simulate_composition_neutral_motif(is_untranscribed))["sequence"]
    windows = cell.windows.drop_columns("sequence").append_column("sequence", sequences)
    cell = replace(cell, windows=windows, predictors={}, expressed_intervals=None)
    metrics = strand.measure_cell(cell, refit=True)
    assert abs(get_contribution(metrics, "own_strand", measure="kept_pairs")) < 0.03
    assert get_contribution(metrics, "own_strand", measure="placebo") > 0.04
    assert get_contribution(metrics, "own_strand", measure="kept_minus_placebo") < -0.04


def test_stratified_permutation_preserves_the_count_in_each_stratum():
    rng = np.random.default_rng(0)
    strata = rng.integers(5, size=500)
    mask = rng.random(500) < strata / 4
    permuted = strand.permute_within_strata(mask, strata, rng)
    assert np.array_equal(np.sort(strata[permuted]), np.sort(strata[mask]))
    assert (permuted != mask).mean() > 0.15


def test_class_ratios_are_achieved_and_preserve_the_contribution(study_directory):
    cell = load_cell(study_directory, "dinuc")
    metrics = class_ratio.measure_cell(cell)
    original = get_contribution(metrics, "as_run")
    for variant, ratio in {"1_to_2": 2, "1_to_4": 4, "2_to_1": 0.5}.items():
        assert metrics[variant, "", "", "negatives_a_positive"] == pytest.approx(ratio, rel=0.01)
        assert get_contribution(metrics, variant) == pytest.approx(original, abs=0.05)
    task = class_ratio.sample_multiple_negatives(cell, 4)
    unique_count = len(set(task.sequences.to_strings()))
    assert unique_count == len(task.labels) == 5 * len(cell.task.labels) / 2


def test_exhausted_donor_pool_lowers_the_achieved_ratio(study_directory):
    metrics = class_ratio.measure_cell(load_cell(study_directory, "bias_aware"))
    assert metrics["1_to_4", "", "", "negatives_a_positive"] < 1.5


def test_redraws_are_distinct_similar_and_deterministic(study_directory):
    metrics = redraws.measure_cell(load_cell(study_directory, "dinuc"))
    contributions = [get_contribution(metrics, name) for name in ("as_run", "draw_2", "draw_3")]
    assert len(set(contributions)) == 3 and np.ptp(contributions) < 0.05
    assert metrics == redraws.measure_cell(load_cell(study_directory, "dinuc"))


def test_negatives_inside_a_wide_peak_are_counted(study_directory):
    cell = load_cell(study_directory, "gc")
    starts = cell.sites.start[1::2]
    target = replace(cell.target, peaks=np.array([[0, np.sort(starts)[100] + 50]]))
    sampling_context = replace(cell.sampling_context, target=target)
    wide_peak_cell = replace(cell, load_sampling_context=lambda: sampling_context)
    labels = ("", "", "", "share_in_target_peaks")
    assert region.measure_cell(cell)[labels] == 0
    assert region.measure_cell(wide_peak_cell)[labels] == 100 / len(starts)


def test_recentering_shifts_each_window_along_its_strand(study_directory):
    cell = load_cell(study_directory, "gc")
    original, targets = cell.target.positives, position.build_recentered_targets(cell)
    # Simulated peaks are 40 nt wide, and half-open.
    for variant, (plus_shift, minus_shift) in {
        "centre_five_prime": (-20, 19),
        "centre_displaced": (25, -25),
    }.items():
        expected = original.start + np.where(original.is_minus, minus_shift, plus_shift)
        assert set(targets[variant].positives.start) <= set(expected)
        assert len(targets[variant].positives) > 0.98 * len(original)


def test_fold_maps_are_distinct_partitions_that_preserve_the_contribution(study_directory):
    cell = load_cell(study_directory, "dinuc")
    fold_maps = position.generate_fold_maps(cell.target, cell.settings)
    all_maps = (*fold_maps, cell.target.chromosome_folds)
    assert len({(fold_map[:, None] == fold_map).tobytes() for fold_map in all_maps}) == 4
    assert all(list(np.bincount(fold_map)) == [2] * 5 for fold_map in fold_maps)
    one_per_fold = replace(cell.target, chromosome_folds=np.array([0, 1, 2, 3, 4, *[-1] * 5]))
    assert position.generate_fold_maps(one_per_fold, cell.settings) == []
    metrics = position.measure_cell(cell, recentre=True)
    original = get_contribution(metrics, "as_run")
    for number in (1, 2, 3):
        assert 0 < abs(get_contribution(metrics, f"fold_map_{number}") - original) < 0.03
    assert {"centre_five_prime", "centre_displaced"} <= {variant for variant, *_ in metrics}


@needs_data
def test_gene_ids_match_across_gencode_releases(tmp_path):
    annotation, path = DATA / "annotation" / "gencode.v29.head.gtf.gz", tmp_path / "rsem.tsv"
    header = "gene_id\ttranscript_id(s)\tlength\tTPM\tFPKM\n"
    rows = "ENSG00000223972.4\tt1\t9\t0.6\t0\nENSG00000223972.4\tt2\t9\t0.6\t0\n"
    path.write_text(f"{header}{rows}ENSG00000227232.1\tt3\t9\t0.9\t50\n")
    genes = read_expressed_genes(annotation, [path], 1)
    assert genes.to_numpy().tolist() == [["chr1", 11868, 14409, False]]
    path.write_text(f"{header}DDX11L1\tt1\t9\t5\t5\n")
    with pytest.raises(InputError, match="only 0 of its 1 genes"):
        read_expressed_genes(annotation, [path], 1)
