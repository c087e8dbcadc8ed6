"""End-to-end results of the real study in ../shared/data/loci."""

import gzip

import pandas as pd
import pytest

from negcal_assets.pipeline.stages import cells
from negcal_assets_tests import studies
from negcal_assets_tests.shared_data import DATA, needs_data

pytestmark = needs_data

# The (mean, standard deviation) of benchmarks/recipe.py over six seeds,
# for the arms gc, dinuc and bias_aware.
EXPECTED_ARM_MEANS = {
    ("kmer4", "cross_fit", "composition_auroc"): [(0.760, 0.002), (0.610, 0.002), (0.840, 0.002)],
    ("kmer4", "cross_fit", "contribution"): [(0.0225, 0.0015), (0.0517, 0.0048), (0.0034, 0.0007)],
    ("kmer2", "two_stage", "contribution"): [(0.030, 0.003), (0.033, 0.002), (0.021, 0.001)],
    ("kmer2", "cross_fit", "contribution"): [(0.0005, 0.0005), (0.0004, 0.0006), (-0.0001, 0.0002)],
}


def test_arm_means_match_the_oracle_within_sampling_error(loci_run):
    means = studies.read_result_table(loci_run.run_directory, "arm_means")
    assert set(means.datasets) == {27}
    for (model, estimator, column), expected in EXPECTED_ARM_MEANS.items():
        actual = means[(means.model == model) & (means.estimator == estimator)][column]
        assert list(actual) == [pytest.approx(mean, abs=3 * std) for mean, std in expected]


def test_the_ledger_sums_to_each_files_peak_count(loci_run):
    ledger = studies.read_result_table(loci_run.run_directory, "ledger")
    peak_counts = ledger.groupby(["dataset", "arm"]).peaks.sum()
    assert len(peak_counts) == 95 * 3
    for (dataset, _), peak_count in peak_counts.items():
        with gzip.open(loci_run.datasets[dataset].peaks) as lines:
            assert peak_count == len(list(lines))


def test_match_quality_is_comparable_to_the_published_values(loci_run):
    quality = studies.read_result_table(loci_run.run_directory, "match_quality")
    quality_by_arm = quality.query("pairs >= 400").groupby("arm")
    assert quality_by_arm.gc_gap_max.max()["gc"] <= 0.15
    assert quality_by_arm.gc_within_tolerance.mean()["gc"] > 0.9
    distances = quality_by_arm.dinuc_l1_median.mean()
    assert distances["dinuc"] < distances["gc"] / 1.8


@pytest.fixture(scope="module")
def extended_run(loci_run, tmp_path_factory):
    """A read-only context of the loci study with the `shuffled` and `transcribed` arms added."""
    run_directory = tmp_path_factory.mktemp("arms") / "run"
    studies.copy_directory(loci_run.run_directory, run_directory)
    arms = "arms=[gc, dinuc, bias_aware, shuffled, transcribed]"
    return studies.build_study(DATA / "loci" / "study.yaml", run_directory, arms)


def test_additional_arms_do_not_change_the_spans(loci_run, extended_run):
    expected = studies.read_result_files(loci_run.run_directory)["spans.tsv"]
    assert studies.read_result_files(extended_run.run_directory)["spans.tsv"] == expected


def test_shuffled_negatives_have_a_composition_auroc_of_one_half(extended_run):
    aurocs = studies.read_result_table(extended_run.run_directory, "nested_auroc")
    shuffled = aurocs.query("arm == 'shuffled'")
    assert shuffled.dataset.nunique() >= 27 and set(shuffled.composition_auroc) == {0.5}


def test_every_transcribed_negative_is_within_a_gene_of_its_strand(extended_run):
    columns = {0: "chrom", 2: "feature", 3: "start", 4: "end", 6: "strand", 8: "attributes"}
    gtf = pd.read_csv(extended_run.study.annotation, sep="\t", header=None, comment="#")
    exons = gtf.rename(columns=columns).query("feature == 'exon'")
    exons = exons.assign(gene=exons.attributes.str.extract('gene_id "([^"]+)')[0])
    genes = exons.groupby(["chrom", "strand", "gene"]).agg({"start": "min", "end": "max"})
    windows = pd.concat(
        cells.load_windows_table(extended_run, dataset, "transcribed").to_pandas()
        for dataset in extended_run.datasets
        if cells.build_folds(extended_run, dataset, "transcribed").ok
    )
    assert len(windows) > 60_000
    for (chrom, strand), negatives in windows.query("label == 0").groupby(["chrom", "strand"]):
        gene_starts, gene_ends = genes.loc[chrom, strand].to_numpy().T  # GTF starts are 1-based
        starts, ends = (negatives[column].to_numpy()[:, None] for column in ("start", "end"))
        assert ((gene_starts - 1 <= starts) & (ends <= gene_ends)).any(axis=1).all()
