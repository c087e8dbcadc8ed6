from hypothesis import given, settings
from hypothesis import strategies as st

from negcal_assets.readers.annotation import CDS, EXON, read_annotation


@settings(max_examples=40)
@given(
    st.lists(st.integers(1, 12), min_size=1, max_size=4).filter(lambda lengths: sum(lengths) > 3),
    st.sampled_from("+-"),
    st.sampled_from(["\t", " "]),
    st.booleans(),
)
def test_only_an_in_frame_gff3_cds_loses_its_last_codon(
    tmp_path_factory, exon_lengths, strand, delimiter, is_gff
):
    attributes = "Parent=t" if is_gff else 'gene_id "g"; transcript_id "t";'
    exons = [range(100 * index, 100 * index + length) for index, length in enumerate(exon_lengths)]
    rows = [
        ["chr1", ".", feature, exon.start + 1, exon.stop, ".", strand, 0, attributes]
        for exon in exons
        for feature in ("exon", "CDS")
    ]
    path = tmp_path_factory.getbasetemp() / "annotation.txt"
    path.write_text("\n".join(delimiter.join(map(str, row)) for row in rows))
    segments = read_annotation(path)

    def list_positions(part):
        selected = segments[segments.part == part].itertuples()
        return sorted(position for row in selected for position in range(row.start, row.end))

    expected = [position for exon in exons for position in exon]
    assert list_positions(EXON) == expected
    if is_gff and len(expected) % 3 == 0:
        expected = expected[:-3] if strand == "+" else expected[3:]
    assert list_positions(CDS) == expected
    assert set(segments.minus) == {strand == "-"}
