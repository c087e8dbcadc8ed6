import pytest

from negcal_assets.config.datasets import index_datasets, infer_datasets_from_files, read_datasets
from negcal_assets.config.study import read_study
from negcal_assets.core.errors import InputError
from negcal_assets.readers.fold_map import read_fold_map

STUDY_TEXT = "genome: g.fa\nannotation: ../a.gtf\ndatasets: d.tsv\n"
HEADER = "dataset\tprotein\tcell_line\tpeaks\n"


def write_file(directory, name, text):
    (directory / name).write_text(text)
    return directory / name


def test_a_study_has_defaults_absolute_paths_and_overrides_and_round_trips(tmp_path):
    path = write_file(tmp_path, "s.yaml", STUDY_TEXT)
    study = read_study(path)
    assert (study.seed, study.min_pairs, study.folds) == (7, 400, "auto")
    assert (study.arms, study.models) == (["gc", "dinuc", "bias_aware"], ["kmer4", "kmer2"])
    assert study.annotation == str(tmp_path.parent / "a.gtf")
    overridden = read_study(path, ["seed=8", "arms=gc,dinuc", "models=[]"])
    assert (overridden.seed, overridden.arms, overridden.models) == (8, ["gc", "dinuc"], [])
    assert read_study(write_file(tmp_path, "saved.yaml", overridden.to_yaml())) == overridden


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("min_pair: 3", "Did you mean 'min_pairs'"),
        ("arms: [dinucs]", "Did you mean 'dinuc'"),
        ("models: [kmer7]", "unknown model 'kmer7'"),
        ("arms: [gc]\nspan_arms: [dinuc]", "Add it to arms"),
        ("seed: many", "seed is 'many'"),
        ("clearance: -1", "clearance is '-1'"),
        ("seed: 1\nseed: 2", "line 5.*seed is set twice"),
        ("arms: [gc", "not valid YAML"),
    ],
)
def test_an_invalid_study_is_rejected(tmp_path, line, message):
    with pytest.raises(InputError, match=rf"s\.yaml.*{message}"):
        read_study(write_file(tmp_path, "s.yaml", STUDY_TEXT + line))


@pytest.mark.parametrize("name", ["../x", "A|B", "a/b", "=1+1", "<script>alert(1)</script>"])
def test_an_unsafe_dataset_name_is_rejected(tmp_path, name):
    with pytest.raises(InputError, match=r"line 2.*not a safe dataset name"):
        read_datasets(write_file(tmp_path, "d.tsv", f"{HEADER}{name}\tP\tK562\tp.bed\n"))


@pytest.mark.parametrize("name", ["=1+1", "<script>alert(1)</script>", "@SUM(A1)", "-2+3"])
def test_an_unsafe_protein_name_is_rejected(tmp_path, name):
    with pytest.raises(InputError, match=r"line 2.*not a safe protein name"):
        read_datasets(write_file(tmp_path, "d.tsv", f"{HEADER}d\t{name}\tK562\tp.bed\n"))


@pytest.mark.parametrize(
    ("second_row", "message"),
    [("A\tQ\tK562", "two datasets are named"), ("b\tQ\tk562", "Use one spelling")],
)
def test_names_that_differ_only_in_case_are_rejected(tmp_path, second_row, message):
    path = write_file(tmp_path, "d.tsv", f"{HEADER}a\tP\tK562\tp.bed\n{second_row}\tq.bed\n")
    with pytest.raises(InputError, match=message):
        index_datasets(read_datasets(path), "d.tsv")


def test_a_dataset_table_exported_from_a_spreadsheet_equals_plain_tsv(tmp_path):
    tsv_path = write_file(tmp_path, "d.tsv", HEADER + "001\tNA\tK562\tp.bed\n")
    csv_text = (
        "\ufeffMy study;;;\r\n\r\nDataset;Protein ;Cell line;Peaks\r\n001; NA;K562;p.bed\r\n;;;\r\n"
    )
    assert read_datasets(write_file(tmp_path, "d.csv", csv_text)) == read_datasets(tsv_path)
    assert (read_datasets(tsv_path)[0].dataset, read_datasets(tsv_path)[0].protein) == ("001", "NA")


def test_the_protein_is_inferred_from_peak_names_or_the_file_name(tmp_path):
    peak_name_by_file = {
        "ENCFF1.bed.gz": "QKI_HepG2_IDR",
        "K562_PUM2.rep1.narrowPeak": ".",
        "my peaks.bed": ".",
    }
    paths = [
        write_file(tmp_path, file_name, f"chr1\t1\t2\t{peak_name}\t0\t+\n")
        for file_name, peak_name in peak_name_by_file.items()
    ]
    datasets = infer_datasets_from_files(paths, None)
    assert [(entry.dataset, entry.protein, entry.cell_line) for entry in datasets] == [
        ("ENCFF1", "QKI", "HepG2"),
        ("K562_PUM2.rep1", "PUM2", "K562"),
        ("my_peaks", "my", "unspecified"),
    ]


def test_a_fold_map_is_renumbered_and_invalid_rows_are_rejected(tmp_path):
    text = "chrom\tfold\nchr1\t1\nchr2\t2\nchr3\t10\nchr1\t1\n"
    assert read_fold_map(write_file(tmp_path, "f.tsv", text)) == {"chr1": 0, "chr2": 1, "chr3": 2}
    with pytest.raises(InputError, match="line 6: 2 is in folds 2 and 1"):
        read_fold_map(write_file(tmp_path, "f.tsv", text + "2\t1\n"))
    with pytest.raises(InputError, match="line 6: fold is '#N/A'"):
        read_fold_map(write_file(tmp_path, "f.tsv", text + "chr4\t#N/A\n"))
