"""The readers that are built on `read_table`: fold maps, TPM, contributions and manifests."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from negcal_assets.core.errors import InputError
from negcal_assets.readers.contributions import read_contributions
from negcal_assets.readers.expression import read_tpm
from negcal_assets.readers.fold_map import read_fold_map
from negcal_assets.readers.manifest import ManifestEntry, read_manifest

DELIMITERS = st.sampled_from("\t,;")
CONTRIBUTIONS_HEADER = ["dataset", "arm", "model", "estimator", "protein", "contribution"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def write_rows(directory, rows, delimiter="\t"):
    path = directory / "table.txt"
    path.write_text("\n".join(delimiter.join(map(str, row)) for row in rows))
    return path


@settings(max_examples=20)
@given(st.lists(st.integers(0, 120), min_size=3, max_size=10, unique=True), DELIMITERS)
def test_fold_index_is_the_numeric_rank_of_the_label(directory, labels, delimiter):
    rows = [(f"chr{index}", label) for index, label in enumerate(labels)]
    actual = read_fold_map(write_rows(directory, [("Chromosome", "Fold"), *rows], delimiter))
    assert actual == {chrom: sorted(labels).index(label) for chrom, label in rows}


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 99)), min_size=1), DELIMITERS)
def test_tpm_is_summed_by_unversioned_gene_id(directory, transcripts, delimiter):
    rows, expected = [("transcript_id", "gene_id", "TPM")], {}
    for index, (gene, tpm) in enumerate(transcripts):
        rows.append((f"t{index}", f"ENSG{gene}.{index}", tpm))
        expected[f"ENSG{gene}"] = expected.get(f"ENSG{gene}", 0) + tpm
    assert read_tpm(write_rows(directory, rows, delimiter)).to_dict() == expected


@settings(max_examples=20)
@given(st.lists(st.floats(-1, 1), min_size=1, max_size=5), DELIMITERS)
def test_contributions_round_trip_without_duplicate_rows(directory, values, delimiter):
    rows = [(f"d{i}", "gc", "kmer3", "cross_fit", "P", value) for i, value in enumerate(values)]
    path = write_rows(directory, [CONTRIBUTIONS_HEADER, *rows, *rows], delimiter)
    assert read_contributions(path).contribution.tolist() == values


@pytest.mark.parametrize(
    ("arm", "protein", "value", "cause"),
    [("b", "P", 2, "outside"), ("a", "P", 0.2, "another value"), ("b", "Q", 0, "another protein")],
)
def test_inconsistent_contribution_is_rejected(directory, arm, protein, value, cause):
    rows = [("d", "a", "m", "e", "P", 0.1), ("d", arm, "m", "e", protein, value)]
    with pytest.raises(InputError, match=f"line 3: d {arm} m e .*{cause}"):
        read_contributions(write_rows(directory, [CONTRIBUTIONS_HEADER, *rows]))


@settings(max_examples=20)
@given(st.lists(st.text("aB1_é", min_size=1, max_size=4), min_size=1, max_size=5), DELIMITERS)
def test_manifest_has_one_entry_per_dataset_with_resolved_paths(directory, datasets, delimiter):
    (directory / "windows.tsv").touch()
    rows = [("Name", "File"), *((dataset, "windows.tsv") for dataset in datasets)]
    assert read_manifest(write_rows(directory, rows, delimiter)) == [
        ManifestEntry({"windows": directory / "windows.tsv"}, names={"dataset": dataset})
        for dataset in dict.fromkeys(datasets)
    ]
