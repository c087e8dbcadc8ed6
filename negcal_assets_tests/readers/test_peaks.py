import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from negcal_assets.core.errors import InputError
from negcal_assets.readers.peaks import read_bed

EXPECTED_ROWS = [["chr1", 10, 20, "+"], ["chr2", 5, 6, "-"]]
BED = "chr1\t10\t20\t.\t0\t+\nchr2\t5\t6\tsite\t0\t-\n"


def read_rows(directory, text, **options):
    path = directory / "peaks.bed"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_bed(path, **options).to_numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        BED,
        gzip.compress(BED.encode(), mtime=0),
        "\ufeff" + BED.replace("\n", "\r\n"),
        BED.replace("\n", "\r").strip(),
        'browser position chr1:1-9\ntrack name="a b"\n# note\n\n' + BED + "\t\t\n\n",
        "My peaks\n\nchrom\tstart\tend\tname\tscore\tstrand\n" + BED,
        BED.replace("\t", "  "),
        BED.replace("\t", " ", 5),
        BED.replace("\t", ","),
        BED.replace("\t", ";").replace("chr1", '"chr1"'),
        BED.replace("site", "a site, 5'"),
        BED.replace("site", ""),
        BED.replace("site", "\xe9"),
        BED.replace("\t.\t", '\t"open\t'),
        "# comment\n" * 100 + BED,
        BED.replace("chr2", "track name=second\nchr2"),
        BED.replace("chr2\t5\t6\tsite\t0\t-", " chr2 5  6 site 0 - "),
        BED.replace("\n", "\t3.2\t4.1\t-1\t-1\n"),
        BED.replace("\t10\t", "\t10.0\t"),
    ],
)
def test_format_variants_parse_to_the_same_intervals(tmp_path, text):
    assert read_rows(tmp_path, text) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("track name=x\n", "no intervals"),
        (">chr1\nACGT\n", "line 1 is not BED"),
        ("<html><body>Not found</body></html>", "web page"),
        (gzip.compress(BED.encode() * 50, mtime=0)[:-12], "truncated"),
        (BED.encode("utf-16"), "UTF-8"),
        ("chr1\t10\t20\n", "line 1.*no strand.*strand_from_annotation"),
        (BED.replace("-\n", ".\n"), "line 2.*no strand"),
        ("#\n" + BED.replace("\t5\t", "\t7\t"), "line 3.*start is after end"),
        (BED.replace("\t5\t", "\t-5\t"), "line 2.*non-negative integer"),
        (BED.replace("\t10\t", "\tNA\t"), "line 1.*non-negative integer"),
        (BED.replace("\t20\t", "\t1.2E+08\t"), "line 1.*non-negative integer"),
        (BED + "chr3\t1", "line 3.*non-negative integer"),
    ],
)
def test_invalid_file_raises_error_with_line_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"peaks\.bed.*{cause}"):
        read_rows(tmp_path, text)


def test_exact_scientific_notation_from_r_is_accepted(tmp_path):
    assert read_rows(tmp_path, "chr1\t1e+05\t1.2e+07\t.\t0\t+") == [
        ["chr1", 10**5, 12 * 10**6, "+"]
    ]


def test_missing_strand_is_a_dot_if_not_required(tmp_path):
    assert read_rows(tmp_path, "chr1\t10\t20\n", require_strand=False) == [["chr1", 10, 20, "."]]


def test_extra_columns_are_read_from_rows_of_any_length(tmp_path):
    text = "chr1\t1\t2\nchr1\t3\t4\ta\t0\t-\t7\nchr1\t5\t6\tb\n"
    actual = read_rows(tmp_path, text, require_strand=False, extra_columns={"id": 3, "fold": 6})
    assert [row[3:] for row in actual] == [["", "", "."], ["a", "7", "-"], ["b", "", "."]]


INTERVALS = st.tuples(
    st.sampled_from(["chr1", "X", "2L", "NC_000001.11"]),
    st.integers(0, 2**33),
    st.sampled_from("+-"),
)


@settings(max_examples=50)
@given(
    st.lists(INTERVALS, min_size=1),
    st.sampled_from("\t ,;"),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_intervals_round_trip(tmp_path_factory, intervals, delimiter, line_ending):
    expected = [[chrom, start, start + 9, strand] for chrom, start, strand in intervals]
    lines = [delimiter.join(map(str, [*row[:3], ".", 0, row[3]])) for row in expected]
    assert read_rows(tmp_path_factory.getbasetemp(), line_ending.join(lines)) == expected
