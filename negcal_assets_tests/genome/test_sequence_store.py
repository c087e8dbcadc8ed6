import gzip
import struct
import textwrap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from negcal_assets.core.errors import InputError
from negcal_assets.core.sequences import Sequences
from negcal_assets.genome import bits
from negcal_assets.genome.sequence_store import load_genome, prepare_genome
from negcal_assets.readers import genome as genome_reader
from negcal_assets_tests.oracle import generate_bases, recipe, to_rna

CHROMOSOMES = {"chr1": generate_bases(700), "chrM": generate_bases(128, 1)}
FASTA = "".join(f">{name}\n{textwrap.fill(bases, 60)}\n" for name, bases in CHROMOSOMES.items())


def read_chromosomes(genome):
    extents = zip(genome.names, genome.offsets, genome.lengths, strict=True)
    return {
        name: Sequences.from_matrix(genome.read_codes([start], [False], length)).to_strings()[0]
        for name, start, length in extents
    }


def encode_2bit(chromosomes):
    index, records = b"", b""
    offset = 16 + sum(len(name) + 5 for name in chromosomes)
    for name, bases in chromosomes.items():
        index += bytes([len(name)]) + name.encode() + struct.pack("<I", offset + len(records))
        packed = np.array(["TCAG".index(base) for base in bases]).reshape(-1, 4) @ [64, 16, 4, 1]
        records += struct.pack("<4I", len(bases), 0, 0, 0) + bytes(packed.tolist())
    return struct.pack("<4I", 0x1A412743, 0, len(chromosomes), 0) + index + records


GENOME_FILES = {
    "plain.fa": FASTA.encode(),
    "gzip.fa.gz": gzip.compress(FASTA.encode()),
    "blocks.fa.bgz": gzip.compress(FASTA[:100].encode()) + gzip.compress(FASTA[100:].encode()),
    "unpacked.fa.gz": FASTA.encode(),
    "windows.fa": b"\xef\xbb\xbf" + FASTA.replace("\n", "\r\n").encode(),
    "old_mac.fa": FASTA.replace("\n", "\r").encode(),
    "masked.fa": FASTA.replace("A", "a").replace("T", "u").encode(),
    "described.fa": FASTA.replace("chr1", "chr1 dna:chromosome a>b").strip().encode(),
    "genome.2bit": encode_2bit(CHROMOSOMES),
}


@pytest.mark.parametrize("name", GENOME_FILES)
def test_every_file_format_gives_the_same_genome(tmp_path, monkeypatch, name):
    monkeypatch.setattr(genome_reader, "FASTA_CHUNK_BYTES", 7)
    (tmp_path / name).write_bytes(GENOME_FILES[name])
    assert read_chromosomes(load_genome(tmp_path / name)) == {
        chromosome: to_rna(bases) for chromosome, bases in CHROMOSOMES.items()
    }
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("name", "content", "message_pattern"),
    [
        ("g.fa", b"", "empty"),
        ("g.fa.gz", GENOME_FILES["gzip.fa.gz"][:-30], "truncated"),
        ("g.fa.gz", b"<!DOCTYPE html><title>404</title>", "web page"),
        ("g.fa", b"chr1\t1\t2\n", "does not start with a >name"),
        ("g.fa", b">a\nAC\n>a\nGT\n", "two sequences named a"),
        ("g.fa", b">a\n", "no sequence"),
        ("g.2bit", b"nonsense", "not a 2bit"),
    ],
)
def test_an_invalid_genome_is_rejected(tmp_path, name, content, message_pattern):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message_pattern}"):
        load_genome(tmp_path / name)


def test_the_cache_is_keyed_by_file_content(tmp_path):
    first, second = tmp_path / "a.fa", tmp_path / "b.fa"
    for path in (first, second):
        path.write_text(FASTA)
    assert prepare_genome(first) == prepare_genome(second)
    second.write_text(FASTA.replace("AC", "CA", 1))
    assert prepare_genome(first) != prepare_genome(second)


def test_chromosome_names_match_after_normalization(tmp_path):
    (tmp_path / "g.fa").write_text(FASTA)
    indices = load_genome(tmp_path / "g.fa").get_chromosome_indices(["1", "MT", "chr2"])
    assert indices.tolist() == [0, 1, -1]


@pytest.fixture(scope="module")
def ambiguous_genome(tmp_path_factory):
    bases = generate_bases(500) + "NR" + generate_bases(300, 1)
    path = tmp_path_factory.mktemp("genome") / "g.fa"
    path.write_text(f">other\nACGT\n>chr\n{bases}\n")
    return bases, load_genome(path)


@settings(max_examples=300)
@given(st.integers(0, 600), st.integers(2, 202), st.booleans())
def test_window_codes_and_counts_match_string_operations(ambiguous_genome, start, width, is_minus):
    bases, genome = ambiguous_genome
    text, starts = bases[start : start + width], genome.offsets[1:] + start
    actual = Sequences.from_matrix(genome.read_codes(starts, [is_minus], width)).to_strings()
    assert actual == [to_rna(text.replace("R", "N"), "+-"[is_minus])]
    is_unambiguous = set(text) <= set("ACGT")
    expected_gc_count = text.count("G") + text.count("C") if is_unambiguous else -1
    assert genome.count_gc(starts, width) == expected_gc_count
    if is_unambiguous:
        counts = bits.count_dinucleotides(genome.planes, starts, width)
        assert counts[:, 0].tolist() == recipe.dinucleotide_counts(to_rna(text))
