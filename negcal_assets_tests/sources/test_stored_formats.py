"""The keys and values of the files in which a run stores its choice of datasets."""

import json

import pytest

from negcal_assets.config.datasets import Dataset
from negcal_assets.config.study import parse_study
from negcal_assets.core.errors import InputError
from negcal_assets.pipeline.subsampling import select_every_second
from negcal_assets.sources import dataset_selection
from negcal_assets.sources.encode import PeakFile
from negcal_assets.sources.listing import Listing, load_listing, save_listing


def make_study(directory, **fields):
    datasets = [{"dataset": "a", "protein": "A", "peaks": "a.bed"}]
    fields |= {"genome": "g.fa", "annotation": "a.gtf", "datasets": datasets}
    return parse_study(fields, directory, (), "the test")


def test_the_format_of_encode_files_json(tmp_path):
    file = PeakFile("QKI_K562", "QKI", "K562", "F1.bed", "F1", "E1", "0" * 32, "revoked")
    listing = Listing("encode", 1.5, (file,))
    save_listing(tmp_path, listing)
    row = {"dataset": "QKI_K562", "protein": "QKI", "cell_line": "K562", "peaks": "F1.bed"}
    row |= {"accession": "F1", "experiment": "E1", "md5": "0" * 32, "status": "revoked"}
    expected = {"source": "encode", "answered": 1.5, "files": [row]}
    assert (tmp_path / "encode_files.json").read_text() == json.dumps(expected, indent=1)
    assert load_listing(tmp_path) == listing


@pytest.mark.parametrize("text", ["", "[]", '{"source": "", "answered": 0, "files": [{}]}'])
def test_a_corrupt_listing_is_rejected(tmp_path, text):
    (tmp_path / "encode_files.json").write_text(text)
    with pytest.raises(InputError, match=r"encode_files\.json is corrupt"):
        load_listing(tmp_path)


def test_the_format_of_every_second_json(tmp_path):
    study = make_study(tmp_path, panel="every_second")
    decisions = select_every_second({}, {"a": 1, "b": 400, "c": 401}, 400)
    dataset_selection.save_subsampling_decisions(study, tmp_path, decisions)
    filters = ["proteins", "cell_lines", "accessions", "exclude_datasets", "exclude_proteins"]
    assert json.loads((tmp_path / "every_second.json").read_text()) == {
        "asked": {"datasets": study.datasets, "min_pairs": 400, **dict.fromkeys(filters)},
        "datasets": {
            "a": {"dinuc_pairs": 1, "verdict": "too small"},
            "b": {"dinuc_pairs": 400, "verdict": "in the panel"},
            "c": {"dinuc_pairs": 401, "verdict": "passed over"},
        },
    }
    assert dataset_selection.load_subsampling_decisions(study, tmp_path) == decisions


def test_the_format_of_added_datasets_tsv(tmp_path):
    study, dataset = make_study(tmp_path), Dataset("b", "B", "K562", str(tmp_path / "b.bed"))
    dataset_selection.add_dataset(study, tmp_path, dataset)
    expected = f"dataset\tprotein\tcell_line\tpeaks\nb\tB\tK562\t{dataset.peaks}\n"
    assert (tmp_path / "added_datasets.tsv").read_text() == expected
    assert dataset_selection.load_datasets(study, tmp_path)["b"] == dataset
