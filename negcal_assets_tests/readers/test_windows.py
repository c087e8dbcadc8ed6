import csv
import gzip
import textwrap

import pytest

from negcal_assets.core.errors import InputError
from negcal_assets.readers.window_fields import parse_window_fields
from negcal_assets.readers.windows import read_windows
from negcal_assets_tests.simulated_windows import simulate_windows

TABLE = simulate_windows(12)[["id", "sequence", "label"]]
TSV = TABLE.to_csv(sep="\t", index=False)
TSV_BODY = TSV.partition("\n")[2]
FASTA = "".join(f">{row.id} label={row.label}\n{row.sequence}\n" for row in TABLE.itertuples())


def format_csv_with_labels(positive, negative):
    return TABLE.assign(label=TABLE.label.map({1: positive, 0: negative})).to_csv(index=False)


FORMAT_VARIANTS = {
    "commas": TABLE.to_csv(index=False),
    "pandas index": TABLE.to_csv(),
    "quoted": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "semicolons and BOM": "\ufeff" + TSV.replace("\t", ";"),
    "spaces": TSV.replace("\t", "   "),
    "CRLF": TSV.replace("\n", "\r\n"),
    "CR": TSV.replace("\n", "\r"),
    "header case": " ID \tSeq\t Label \n" + TSV_BODY,
    "title and empty rows": "The sequence and label\n\n" + TSV.replace("\n", "\n\t\t\n\n# note\n"),
    "trailing delimiters": "id\tsequence\tlabel\n" + TSV_BODY.replace("\n", "\t\n"),
    "header repeated": TSV + "id\tsequence\tlabel\n",
    "no header": TSV_BODY,
    "no header, other order": "Title\n" + TABLE.iloc[:, ::-1].to_csv(index=False, header=False),
    "true and false": format_csv_with_labels("TRUE", "False"),
    "words": format_csv_with_labels("Positive", "negative"),
    "floats": format_csv_with_labels(1.0, 0.0),
    "savetxt": format_csv_with_labels("1.000000e+00", "0.000000e+00").partition("\n")[2],
    "header as a comment": "#" + TSV,
    "comment and no header": "# RNA, label\n# sequence and label\n" + TSV_BODY,
    "minus one": format_csv_with_labels(1, -1),
    "fasta": FASTA,
    "fasta wrapped": "\r\n".join(
        line if line[0] == ">" else "\r\n".join(textwrap.wrap(line, 7)) + "\r\n"
        for line in FASTA.splitlines()
    ),
    "fasta with class": FASTA.replace(" label=", " site; class:"),
}


def read_fields(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return parse_window_fields(read_windows(path)).to_pandas()


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_format_variants_parse_to_the_same_windows(variant, compress, tmp_path):
    actual = read_fields(tmp_path / "windows", compress(FORMAT_VARIANTS[variant].encode()))
    expected = simulate_windows(12)[["id", "sequence", "label", "chrom", "start", "end", "strand"]]
    assert actual[expected.columns].to_dict() == expected.to_dict()
    assert [path.name for path in tmp_path.iterdir()] == ["windows"]


def test_parquet_and_dataframe_parse_like_tsv(tmp_path):
    expected = read_fields(tmp_path / "windows.tsv", TSV)
    typed_table = TABLE.astype({"label": bool, "sequence": "category"}).assign(extra=[[1.0]] * 12)
    assert read_fields(tmp_path / "windows", typed_table.to_parquet()).equals(expected)
    assert (
        parse_window_fields(read_windows(typed_table.set_index("id"))).to_pandas().equals(expected)
    )


@pytest.mark.parametrize(
    "header", ["chr2:5-9(-)", "peak7::chr2:5-9(-)", "pos_chr2:5-9:-", "chr2:5-9(-)shuffled"]
)
def test_locus_is_parsed_from_fasta_header(header, tmp_path):
    row = read_fields(tmp_path / "w.fa", f">{header} label=1\nACGU\n").iloc[0]
    assert (row.chrom, row.start, row.end, row.strand) == ("chr2", 5, 9, "-")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (gzip.compress(TSV.encode(), mtime=0)[:-30], "truncated"),
        (TABLE.to_parquet()[:-30], "truncated"),
        ("<!DOCTYPE html><html>", "web page"),
        (TSV.encode("utf-16"), "not UTF-8"),
        ("sequence\tlabel\n", "no rows"),
        (TSV.replace("label", "kind"), "no column named label"),
        (TSV.replace("id", "label", 1), "two columns are named label"),
        ("sequence,label\nACGU,1\n\nACGU,2\n", "line 4: label is '2'"),
        ("sequence,label\nACGU,0\nACGU,-1\n", "line 3: label is '-1'"),
        ("sequence,label\nACGU,1\nACGU\n", "line 3: label is empty"),
        ("sequence,label\nACGU,1,3\n", "line 2 has more cells"),
        ('sequence,label,note\nACGU,1,"open\nACGU,0,x\n', "line 2: a quotation mark"),
        ("sequence,label,fold\nACGU,1,\n", "line 2: fold is empty"),
        ("sequence,label,split\nACGU,1,maybe\n", "line 2: split is 'maybe'"),
        ("chrom,start,end,label\nchr1,9,5,1\n", "line 2: start is '9'. It is after end"),
        ("chrom;start;end;label\nchr1;1,000;2000;1\n", "line 2: start is '1,000'"),
        ("ACGU\t1\t0\nACGU\t0\t1\n", "either column_2 or column_3 could be the label"),
        (TSV_BODY.replace("\t1\n", "\tNaN\n", 1), "line 1: label is 'NaN'"),
        (">a\nACGU\n", "line 1: the header has no label"),
        (">a label=1\nACGU\n>b\nACGU\n", "line 3: label is empty"),
        (">a label=1\n" + "A" * 100_001, "limit of 100,000 nt"),
        (">chr1\n" + ("A" * 60 + "\n") * 150_000, "limit of 100,000 nt"),
        ("sequence,label\n" + "A" * 1_000_001, "line 2 is over the limit of 1,000,000 bytes"),
    ],
    ids=lambda value: repr(value[:25]),
)
def test_invalid_file_raises_error_with_path_and_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=f"windows.txt.*{message}"):
        read_fields(tmp_path / "windows.txt", content)


@pytest.mark.parametrize("limit", ["MAX_LINES", "MAX_FILE_BYTES"])
def test_file_over_size_limit_is_rejected(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(f"negcal_assets.readers.limits.{limit}", 10)
    with pytest.raises(InputError, match="over the limit"):
        read_fields(tmp_path / "windows.tsv", TSV)


def test_comment_before_bed_rows_is_not_a_header(tmp_path):
    path = tmp_path / "sites.bed"
    path.write_text("track name=RNA\n# RNA sites by chr\nY\t5\t9\t.\t0\t-\n")
    row = parse_window_fields(read_windows(path, labelled=False)).to_pylist()[0]
    assert (row["chrom"], row["start"], row["end"], row["strand"]) == ("Y", 5, 9, "-")


def test_dataset_column_with_train_and_test_is_renamed_to_split():
    table = read_windows(TABLE.assign(dataset=["Train", "Test"] * 6))
    assert parse_window_fields(table)["split"].to_pylist() == [False, True] * 6
