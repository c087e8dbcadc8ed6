"""Choosing ENCODE's files, naming their datasets, and filtering and subsampling those."""

import hashlib

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import RESOURCES_DIRECTORY
from negcal_assets.pipeline.study_setup import load_named_study
from negcal_assets.pipeline.subsampling import select_every_second
from negcal_assets.sources.dataset_selection import NOT_SELECTED, SELECTED, load_datasets
from negcal_assets.sources.fetching import fetch_study_files
from negcal_assets.sources.listing import Listing, create_downloads
from negcal_assets_tests.mock_portal import (
    METADATA_NAME,
    OFFLINE_URL,
    format_metadata,
    get_file_url,
    make_metadata_row,
)
from negcal_assets_tests.shared_data import DATA, needs_data

METADATA_PATH = DATA / "encode" / "metadata.tsv.gz"
PAPER_PANEL = pd.read_csv(RESOURCES_DIRECTORY / "panel.tsv", sep="\t")
LOCAL_REFERENCE = ["genome=genome.fa", "annotation=genes.gtf"]


def fetch_study(name, *overrides):
    """Return the FetchResult of a built-in study, and its download cache."""
    study = load_named_study(name, [*LOCAL_REFERENCE, *overrides])
    result = fetch_study_files(study, None, lambda label, fraction: None)
    return result, create_downloads(study, result.listing)


def merge_rows(listing, rows, directory):
    path = directory / f"{len(list(directory.iterdir()))}.tsv"
    path.write_text(format_metadata(rows))
    return listing.merge_metadata("encode", path)


def get_accessions(listing):
    return {name: file.accession for name, file in listing.released.items()}


@needs_data
def test_250_files_are_chosen_and_downloaded_despite_faults(portal, no_delays, monkeypatch, caplog):
    portal.serve_directory(DATA / "encode")
    manifest = pd.read_csv(DATA / "encode" / "manifest.tsv", sep="\t")
    faults = ["wrong_content", "truncated", 429, 500, "html", 404]
    for accession, fault in zip(manifest.accession, faults, strict=False):
        portal.faults[f"{accession}.bed.gz"] = [fault]
    portal.faults[METADATA_NAME] = [500, "truncated", "html"]
    result, _ = fetch_study("encode")
    assert list(result.failures) == [get_file_url(manifest.accession[5])]
    assert not any(portal.faults.values())
    assert result.downloaded_count == 249
    assert fetch_study("encode")[0].downloaded_count == 1
    assert "Using the last one" not in caplog.text

    monkeypatch.setenv("NEGCAL_ENCODE_URL", OFFLINE_URL)
    result, downloads = fetch_study("encode")
    assert "Using the last one" in caplog.text
    datasets = result.datasets
    assert (len(datasets), result.failures) == (250, {})
    actual = {
        (dataset.peaks, dataset.protein, dataset.cell_line, hashlib.md5(data).hexdigest())
        for dataset in datasets.values()
        for data in [downloads.find_cached(dataset.peaks).read_bytes()]
    }
    assert actual == {
        (get_file_url(row.accession), row.protein, row.cell_line, row.md5sum)
        for row in manifest.itertuples()
    }
    paper_result, _ = fetch_study("paper")
    assert (len(paper_result.datasets), paper_result.downloaded_count) == (95, 0)
    for row in PAPER_PANEL.itertuples():
        assert datasets[row.dataset] == paper_result.datasets[row.dataset]
        assert datasets[row.dataset].peaks == get_file_url(row.file_accession)
    repeated = {dataset.protein for name, dataset in datasets.items() if "_ENCSR" in name}
    assert repeated == {"FMR1", "FXR1", "FXR2", "HNRNPK", "SRSF1", "TARDBP"}


@needs_data
def test_the_paper_study_keeps_archived_and_unlisted_files(portal, no_delays, caplog):
    portal.serve_directory(DATA / "encode")
    archived, unlisted = PAPER_PANEL[PAPER_PANEL.protein.isin(["AATF", "AKAP1"])].file_accession
    portal.set_status(archived, "archived")
    portal.rows = [row for row in portal.rows if row["File accession"] != unlisted]
    portal.faults[f"{archived}.bed.gz"] = ["wrong_content"]
    result, downloads = fetch_study("paper", "proteins=AATF,AKAP1")
    assert "No MD5 is known for 1 of" in caplog.text
    urls = [dataset.peaks for _, dataset in sorted(result.datasets.items())]
    assert urls == [get_file_url(archived), get_file_url(unlisted)]
    for accession in (archived, unlisted):
        expected = portal.files[f"{accession}.bed.gz"]
        assert downloads.find_cached(get_file_url(accession)).read_bytes() == expected


@needs_data
def test_files_next_to_a_local_metadata_file_are_not_downloaded(portal):
    result, _ = fetch_study("encode", f"datasets={METADATA_PATH}")
    assert (len(result.datasets), result.failures, portal.requests) == (250, {}, [])


@needs_data
@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["proteins=qki, PUM2"], {"QKI_HepG2", "QKI_K562", "PUM2_K562"}),
        (["proteins=[QKI]", "cell_lines=k562"], {"QKI_K562"}),
        (["accessions=ENCFF955LYD,ENCSR356ZMO"], {"AATF_K562", "AKAP1_HepG2"}),
    ],
)
def test_filters_select_datasets(tmp_path, overrides, expected):
    study = load_named_study("encode", [f"datasets={METADATA_PATH}", *overrides])
    assert set(load_datasets(study, tmp_path)) == expected


@needs_data
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["proteins=QK1"], "unknown protein 'QK1'. Did you mean 'QKI'"),
        (["accessions=ENCFF250KNJ"], "unknown accession"),  # an hg19 file
        (["proteins=PUM2", "cell_lines=HepG2"], "no released dataset of cell line HepG2"),
    ],
)
def test_a_filter_without_a_match_is_rejected(tmp_path, overrides, message):
    study = load_named_study("encode", [f"datasets={METADATA_PATH}", *overrides])
    with pytest.raises(InputError, match=message):
        load_datasets(study, tmp_path)


def test_only_the_merged_released_grch38_bed_is_chosen(tmp_path):
    ineligible = [
        {"replicates": "1"},
        {"replicates": "1, 2, 3", "File assembly": "hg19"},
        {"replicates": "1, 2, 3", "File Status": "archived"},
        {"replicates": "1, 2, 3", "File format": "bigBed narrowPeak"},
        {"replicates": "1, 2, 3", "Output type": "signal"},
    ]
    rows = [
        make_metadata_row(f"F{index}", "E1", "eGFP-NEW", **columns)
        for index, columns in enumerate(ineligible)
    ]
    rows.append(make_metadata_row("F9", "E1", "eGFP-NEW"))
    rows.append(make_metadata_row("G1", "E2", "X", Assay="ChIP-seq"))
    (file,) = merge_rows(Listing(), rows, tmp_path).files
    assert (file.accession, file.dataset, file.protein) == ("F9", "eGFP-NEW_K562", "NEW")


def test_a_single_replicate_never_replaces_a_revoked_merged_file(tmp_path):
    replicate_rows = [make_metadata_row(f"F{n}", "E1", "A", replicates=str(n)) for n in (1, 2)]
    merged_row, other_row = make_metadata_row("F3", "E1", "A"), make_metadata_row("G1", "E2", "B")
    listing = merge_rows(Listing(), [*replicate_rows, merged_row, other_row], tmp_path)
    assert get_accessions(listing) == {"A_K562": "F3", "B_K562": "G1"}
    for revoked_rows in ([merged_row | {"File Status": "revoked"}], []):
        updated = merge_rows(listing, [*replicate_rows, *revoked_rows, other_row], tmp_path)
        assert get_accessions(updated) == {"B_K562": "G1"}


@hypothesis_settings(max_examples=15)
@given(st.lists(st.lists(st.integers(0, 5), min_size=1, unique=True), min_size=1, max_size=4))
def test_a_dataset_name_never_changes_and_is_never_reused(tmp_path_factory, responses):
    directory, listing, name_by_experiment = tmp_path_factory.mktemp("metadata"), Listing(), {}
    for index, experiment_numbers in enumerate(responses):
        rows = [
            make_metadata_row(f"F{number}.{index}", f"E{number}", ["AATF", "NEW"][number % 2])
            for number in experiment_numbers
        ]
        listing = merge_rows(listing, rows, directory)
        experiments = sorted(file.experiment for file in listing.released.values())
        assert experiments == sorted(f"E{number}" for number in experiment_numbers)
        for name, file in listing.released.items():
            assert name_by_experiment.setdefault(file.experiment, name) == name
    assert len(set(name_by_experiment.values())) == len(name_by_experiment)
    assert "AATF_K562" not in name_by_experiment.values()  # reserved for the paper's experiment


def test_every_second_selects_95_of_189_including_the_smallest_and_largest():
    pair_counts = {f"D{n:03d}": 400 + 7 * (n * 50 % 189) for n in range(189)} | {"small": 399}
    decisions = select_every_second({}, pair_counts, 400)
    selected_sizes = sorted(size for size, outcome in decisions.values() if outcome == SELECTED)
    assert selected_sizes == list(range(400, 400 + 7 * 189, 14))
    extended = select_every_second(decisions, {"a": 401, "b": 402}, 400)
    assert extended == decisions | {"a": (401, NOT_SELECTED), "b": (402, SELECTED)}


@pytest.mark.parametrize(
    "override", ["schedule=weekly", "schedule=61 3 * * 1", "encode_url=mirror", "md5={a: b}"]
)
def test_the_error_for_an_invalid_setting_names_its_key(override):
    with pytest.raises(InputError, match=override.partition("=")[0]):
        load_named_study("encode", [override])
