"""Studies of an archive in the layout of Horlacher et al., built from real crosslink sites."""

import shutil
import tarfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import cells
from negcal_assets_tests import studies
from negcal_assets_tests.oracle import recipe
from negcal_assets_tests.shared_data import DATA, needs_data
from negcal_assets_tests.simulated_windows import write_table
from negcal_assets_tests.studies import run_negcal

pytestmark = needs_data
BED_COLUMNS = ["chrom", "start", "end", "name", "score", "strand"]


def load_crosslink_sites():
    """Return a sample of each dataset's sites, in the coordinates of the loci genome.

    Each site has the bounds of its locus (`kit_start`, `kit_end`) and a fold, which is per locus.
    """
    loci = pd.read_csv(DATA / "loci" / "loci.tsv", sep="\t")
    loci = loci.drop(columns="strand", errors="ignore").assign(fold=loci.index % 5)
    sites_by_dataset = {}
    for path in sorted((DATA / "benchmarks" / "crosslink_sites").iterdir()):
        sites = pd.read_csv(path, sep="\t", names=BED_COLUMNS)
        sites = sites.sample(n=600, random_state=0, replace=True).merge(loci, on="chrom")
        sites["start"] += sites.kit_start - sites.grch38_start
        is_in_locus = sites.start.between(sites.kit_start, sites.kit_end - 1)
        sites_by_dataset[path.name.split(".")[0]] = sites[is_in_locus]
    return sites_by_dataset


@pytest.fixture(scope="module")
def study_path(tmp_path_factory):
    """A study file, next to its archive samples.tar.gz and the unpacked directory samples/."""
    directory, rng = tmp_path_factory.mktemp("horlacher"), np.random.default_rng(0)
    processed_directory, sites_by_dataset = directory / "samples/processed", load_crosslink_sites()
    for dataset, positives in sites_by_dataset.items():
        dataset_directory = processed_directory / "ENCODE" / dataset
        donor_sites = pd.concat(
            sites for donor, sites in sites_by_dataset.items() if donor != dataset
        )
        random_starts = rng.integers(positives.kit_start + 60, positives.kit_end - 60)
        sites_by_class = {
            "positive": positives,
            "negative-1": positives.assign(start=random_starts),
            "negative-2": donor_sites.sample(len(positives) + 50, random_state=0),
        }
        for class_name, sites in sites_by_class.items():
            for fold, fold_sites in sites.assign(end=sites.start + 1).groupby("fold"):
                path = dataset_directory / f"fold-{fold}" / f"{class_name}.fold-{fold}.bed"
                write_table(fold_sites[BED_COLUMNS], path, header=False)
        (dataset_directory / "positive.transcripts.bed").write_text("not sites")
    shutil.copytree(
        processed_directory / "ENCODE/PUM2_K562", processed_directory / "iONMF/OLD_HEK293"
    )
    with tarfile.open(directory / "samples.tar.gz", "w:gz") as archive:
        archive.add(directory / "samples", "samples")
    genome_path = DATA / "loci" / "genome.fa.gz"
    (directory / "study.yaml").write_text(f"benchmark: samples.tar.gz\ngenome: {genome_path}\n")
    return directory / "study.yaml"


@pytest.fixture(scope="module")
def completed_run(study_path):
    """The `run_directory` and `stdout` of `negcal run` with the archive's folds."""
    run_directory = study_path.parent / "out"
    stdout = run_negcal("run", study_path, "--out", run_directory, "--workers", 1).stdout
    return SimpleNamespace(run_directory=run_directory, stdout=stdout)


def test_contributions_match_the_recipe_and_give_a_directional_ratio(completed_run):
    run_directory, cell_query = (
        completed_run.run_directory,
        "dataset == 'QKI_HepG2' and arm == 'negative-2'",
    )
    assert "Directional ratio, negative-1 over negative-2" in completed_run.stdout
    assert "The folds are supplied" in completed_run.stdout
    model_rows = studies.read_result_table(run_directory, "nested_auroc").query("model == 'kmer4'")
    assert model_rows.dataset.nunique() == 6
    assert set(model_rows.cell_line) == {"K562", "HepG2"}

    reader = StudyContext(run_directory)
    windows = cells.load_windows_table(reader, "QKI_HepG2", "negative-2").to_pandas()
    assert set(windows.end - windows.start) == {101}
    assert windows.id.is_unique
    sites, positives = load_crosslink_sites()["QKI_HepG2"], windows.query("label == 1")
    centers_and_folds = set(zip(positives.start + 50, positives.fold, strict=True))
    assert centers_and_folds <= set(zip(sites.start, sites.fold, strict=True))

    expected = recipe.estimate(windows, 4, 1e-9)
    for row in model_rows.query(cell_query).itertuples():
        assert row.contribution == pytest.approx(expected[row.estimator], abs=1e-4)
    means = model_rows.groupby(["estimator", "arm"]).contribution.mean().unstack()
    ratios = studies.read_result_table(run_directory, "ratios").set_index("estimator").ratio
    np.testing.assert_allclose(ratios, means["negative-1"] / means["negative-2"], rtol=1e-5)
    ledger = studies.read_result_table(run_directory, "ledger").query(cell_query)
    assert ledger.peaks.sum() == 2 * len(sites) + 50


def test_the_unpacked_directory_gives_the_same_tables(study_path, completed_run, tmp_path):
    context = studies.build_study(
        study_path, tmp_path, f"benchmark={study_path.parent / 'samples'}"
    )
    expected = studies.read_result_files(completed_run.run_directory)
    assert studies.read_result_files(context.run_directory) == expected


def test_chromosome_blocked_folds_are_the_same_in_both_arms(study_path, tmp_path):
    context = studies.build_study(study_path, tmp_path, "folds=auto", "min_pairs=100")
    for dataset in context.datasets:
        windows = pd.concat(
            cells.load_windows_table(context, dataset, arm).to_pandas()
            for arm in context.study.arms
        )
        assert windows.groupby("chrom").fold.nunique().max() == 1
        assert windows.fold.nunique() == 5


def test_datasets_or_proteins_of_another_panel_can_be_excluded(study_path, completed_run, tmp_path):
    all_datasets = set(StudyContext(completed_run.run_directory).datasets)
    panel_path = tmp_path / "panel.tsv"
    panel_path.write_text("dataset\tprotein\nQKI_K562\tQKI\nPUM2_K562\tPUM2\n")
    paper_panel = pd.read_csv(DATA.parent / "paper" / "panel.tsv", sep="\t")
    for override, expected_excluded in {
        f"exclude_datasets={panel_path}": {"PUM2_K562"},
        f"exclude_proteins={panel_path}": {"PUM2_K562", "QKI_HepG2"},
        "exclude_datasets=paper": all_datasets & set(paper_panel.dataset),
    }.items():
        context = studies.build_study(study_path, tmp_path / "out", override, "models=[]")
        assert expected_excluded
        assert all_datasets - set(context.datasets) == expected_excluded
