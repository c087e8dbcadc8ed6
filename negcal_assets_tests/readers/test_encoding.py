import gzip

import pytest

from negcal_assets.core.errors import InputError
from negcal_assets.readers import limits, lines
from negcal_assets.readers.annotation import read_annotation
from negcal_assets.readers.genome import read_genome
from negcal_assets.readers.peaks import read_bed
from negcal_assets.readers.table import read_table
from negcal_assets.readers.text import read_text
from negcal_assets.readers.windows import read_windows

# By format: the header, a record with an {id} on its first line, and a reader of the ids.
FORMATS = {
    "table": ("id\tlabel\n", "{id}\t1\n", lambda path: read_table(path, ["id"]).id),
    "fasta": ("", ">{id} label=1\nACGU\n", lambda path: read_windows(path)["id"].to_pylist()),
    "bed": ("", "{id}\t1\t2\t.\t0\t+\n", lambda path: read_bed(path).chrom),
    "annotation": (
        "",
        'chr1\t.\texon\t1\t9\t.\t+\t.\ttranscript_id "{id}";\n',
        lambda path: read_annotation(path).gene_id,
    ),
    "genome": ("", ">{id}\nACGT\n", lambda path: list(read_genome(path))[::2]),
    "study": ("arms:\n", "- {id}\n", lambda path: read_text(path).split()[2::2]),
}


def format_records(format_name, ids):
    header, record, _ = FORMATS[format_name]
    return header + "".join(record.format(id=record_id) for record_id in ids)


@pytest.mark.parametrize("format_name", FORMATS)
def test_non_ascii_ids_in_utf8_are_preserved(tmp_path, format_name):
    path = tmp_path / "input"
    path.write_bytes(format_records(format_name, ["é1", "è1"]).encode())
    assert list(FORMATS[format_name][2](path)) == ["é1", "è1"]


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("valid_record_count", [0, 70])  # in and after the header search
@pytest.mark.parametrize(
    ("line_ending", "compress"), [("\n", gzip.compress), ("\r\n", bytes), ("\r", bytes)]
)
def test_latin1_is_rejected_with_file_line_and_remedy(
    tmp_path, format_name, valid_record_count, line_ending, compress
):
    valid_ids = [f"a{index}" for index in range(valid_record_count)]
    line_number = format_records(format_name, valid_ids).count("\n") + 1
    text = format_records(format_name, [*valid_ids, "é1", "è1"]).replace("\n", line_ending)
    path = tmp_path / "input"
    path.write_bytes(compress(text.encode("latin-1")))
    with pytest.raises(InputError, match=f"input, line {line_number}: byte 0xe9 .* Save .* UTF-8"):
        FORMATS[format_name][2](path)


@pytest.mark.parametrize("block_bytes", range(1, 9))
def test_block_boundary_never_splits_a_character(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 12)
    path = tmp_path / "input"
    path.write_bytes("é€🧬\r".encode() * 20)
    assert "".join(block.decode() for block in lines.read_line_blocks(path)) == "é€🧬\n" * 20
