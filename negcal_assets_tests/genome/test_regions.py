import gzip
import re

import pytest

from negcal_assets.core.errors import InputError
from negcal_assets.genome.reference import load_reference
from negcal_assets.genome.regions import REGIONS, extract_features
from negcal_assets.readers.annotation import read_annotation
from negcal_assets_tests.oracle import format_gtf_rows, generate_bases, recipe, write_reference
from negcal_assets_tests.shared_data import DATA, needs_data

ANNOTATION_DIRECTORY = DATA / "annotation"
EXONS = [(100, 200), (300, 400), (500, 600)]
GTF = format_gtf_rows("chr1", "+", "a", EXONS, [(150, 200), (300, 398)]) + format_gtf_rows(
    "chr2", "-", "b", EXONS, [(302, 400), (500, 550)]
)


def read_regions(path):
    table = extract_features(read_annotation(path)).query(f"kind in {list(REGIONS)}")
    groups = table.groupby(["chrom", "kind"], observed=True)
    return {key: list(zip(rows.start, rows.end, strict=True)) for key, rows in groups}


def write_file(directory, content, name="genes.gtf"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


def test_utr_classes_depend_on_the_strand(tmp_path):
    regions = read_regions(write_file(tmp_path, GTF))
    assert regions["chr1", "utr5"] == [(100, 150)]
    assert regions["chr1", "utr3"] == [(398, 400), (500, 600)]
    assert regions["chr2", "utr5"] == [(550, 600)]
    assert regions["chr2", "intron"] == [(200, 300), (400, 500)]


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: "\ufeff#!genome-build x\ntrack name=x\n\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", " "),
        lambda text: text.replace("\n", "\t\n"),
        lambda text: "".join(reversed(text.splitlines(True))) + text,
    ],
)
def test_formatting_and_row_order_do_not_change_the_regions(tmp_path, transform):
    expected = read_regions(write_file(tmp_path, GTF))
    assert read_regions(write_file(tmp_path, transform(GTF), "transformed.gtf")) == expected


def test_a_stop_codon_split_by_an_intron_is_excluded_from_a_gff3_cds(tmp_path):
    gtf = format_gtf_rows("chr1", "+", "a", EXONS, [(151, 200), (300, 398)])
    with_stop = format_gtf_rows("chr1", "+", "a", EXONS, [(151, 200), (300, 400), (500, 501)])
    gff = re.sub("gene_id.*", "Parent=transcript:a", with_stop) + "##FASTA\n>chr1\nACGT\n"
    assert read_regions(write_file(tmp_path, gff, "genes.gff3")) == read_regions(
        write_file(tmp_path, gtf)
    )


@pytest.mark.parametrize(
    ("text", "message_pattern"),
    [
        (GTF[:-45], "nine"),
        (gzip.compress(GTF.encode(), mtime=0)[:-20], "truncated"),
        (GTF.replace("\t101\t", "\t901\t"), "after its end"),
        (GTF.replace("\t101\t", "\tx\t"), "integers"),
        (GTF.replace("transcript_id", "name"), "no transcript_id"),
        ("# only a comment\n", "no exon"),
    ],
)
def test_an_invalid_annotation_is_rejected(tmp_path, text, message_pattern):
    with pytest.raises(InputError, match=rf"genes\.gtf.*{message_pattern}"):
        read_annotation(write_file(tmp_path, text))


@pytest.mark.parametrize(
    ("chromosomes", "message_pattern"),
    [({"I": "ACGT"}, "no chromosome in common"), ({"1": generate_bases(550)}, "length of 550 nt")],
)
def test_an_annotation_of_another_genome_is_rejected(tmp_path, chromosomes, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        write_reference(tmp_path, chromosomes, GTF)


@needs_data
def test_a_shifted_annotation_is_rejected_by_its_splice_sites(tmp_path):
    text = gzip.decompress((DATA / "loci" / "annotation.gtf.gz").read_bytes()).decode()
    rows = [line.split("\t") for line in text.splitlines() if line.startswith("chr7\t")]
    for row in rows:
        row[3:5] = [str(max(1, int(value) - 37)) for value in row[3:5]]
    shifted_path = write_file(tmp_path, "\n".join(map("\t".join, rows)))
    with pytest.raises(InputError, match=r"different assemblies.*GT-AG"):
        load_reference(DATA / "loci" / "genome.fa.gz", shifted_path)


@needs_data
@pytest.mark.parametrize(
    "name",
    [
        "../loci/annotation.gtf.gz",
        "ensembl.head.gtf",
        "ensembl_human.GRCh38.reordered.gtf.gz",
        "gencode.v22.annotation.gtf.gz",
        "gencode.v29.head.gtf.gz",
        "overlap-features-bug.v50.annotation.gtf.gz",
        "seg1.gencodeV47.gtf",
    ],
)
def test_regions_of_real_annotations_match_the_oracle(tmp_path, name):
    path = ANNOTATION_DIRECTORY / name
    gzip_path = (
        path if path.suffix == ".gz" else write_file(tmp_path, gzip.compress(path.read_bytes()))
    )
    expected = recipe.read_regions(gzip_path)
    assert read_regions(path) == {key: bounds for key, bounds in expected.items() if bounds}


@needs_data
def test_gtf_and_gff3_of_a_gene_give_equal_regions():
    gtf, gff = (
        ANNOTATION_DIRECTORY / f"overlap-features-bug.v50.annotation.{suffix}.gz"
        for suffix in ("gtf", "gff3")
    )
    assert read_regions(gff) == read_regions(gtf)


@needs_data
def test_pseudoautosomal_genes_are_not_merged_across_chromosomes():
    v43_regions, v44_regions = (
        read_regions(ANNOTATION_DIRECTORY / f"par.{version}.gff3.gz") for version in ("V43", "V44")
    )
    assert v43_regions == v44_regions
    assert {chrom for chrom, _ in v43_regions} == {"chrX", "chrY"}
