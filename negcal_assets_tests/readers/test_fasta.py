import textwrap

from hypothesis import given, settings
from hypothesis import strategies as st

from negcal_assets.readers.fasta import read_fasta, stream_fasta

RECORDS = st.lists(
    st.tuples(st.text("ab1_é", min_size=1, max_size=5), st.text("ACGTNacgu", max_size=30)),
    min_size=1,
    max_size=5,
)
LINE_WIDTHS = st.integers(1, 20)
LINE_ENDINGS = st.sampled_from(["\n", "\r\n", "\r"])


def write_fasta(directory, records, line_width, line_ending, separator_lines):
    """Return the path of the file, and the line numbers of its headers."""
    lines, line_numbers = [], []
    for name, sequence in records:
        lines += [*separator_lines, f">{name} a>b"]
        line_numbers.append(len(lines))
        lines += textwrap.wrap(sequence, line_width)
    path = directory / "records.fa"
    path.write_bytes(line_ending.join(lines).encode())
    return path, line_numbers


@settings(max_examples=50)
@given(RECORDS, LINE_WIDTHS, LINE_ENDINGS, st.lists(st.sampled_from(["", "# a", ";b"]), max_size=2))
def test_table_round_trips_records_and_line_numbers(
    tmp_path_factory, records, line_width, line_ending, separator_lines
):
    directory = tmp_path_factory.getbasetemp()
    path, line_numbers = write_fasta(directory, records, line_width, line_ending, separator_lines)
    table = read_fasta(path)
    assert list(zip(table["id"].to_pylist(), table["sequence"].to_pylist(), strict=True)) == records
    assert table.line_numbers.tolist() == line_numbers


@settings(max_examples=50)
@given(RECORDS, LINE_WIDTHS, LINE_ENDINGS, st.integers(1, 40))
def test_stream_round_trips_records_for_any_chunk_size(
    tmp_path_factory, records, line_width, line_ending, chunk_bytes
):
    path, _ = write_fasta(tmp_path_factory.getbasetemp(), records, line_width, line_ending, [""])
    actual = []
    for item in stream_fasta(path, chunk_bytes):
        if isinstance(item, str):
            actual.append((item, ""))
        else:
            assert len(item) <= chunk_bytes
            actual[-1] = (actual[-1][0], actual[-1][1] + item.decode())
    assert actual == records
