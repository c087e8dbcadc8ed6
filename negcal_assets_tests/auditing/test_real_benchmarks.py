"""Audits of published benchmarks, in their original file formats."""

import gzip

import pandas as pd
import pytest

from negcal_assets import audit
from negcal_assets_tests.shared_data import DATA, needs_data
from negcal_assets_tests.simulated_windows import get_audit_error, get_audit_output, write_table

pytestmark = needs_data
BENCHMARKS_DIRECTORY, LOCI_GENOME = DATA / "benchmarks", DATA / "loci" / "genome.fa.gz"
BED_COLUMNS = ["chrom", "start", "end", "name", "score", "strand"]


def count_gzip_lines(path):
    return len(gzip.decompress(path.read_bytes()).splitlines())


def test_the_cross_fitted_2_mer_contributes_zero_on_95_sets_of_unequal_length():
    positive_paths = sorted((BENCHMARKS_DIRECTORY / "eclip_shifted").glob("*.positive.fa.gz"))
    manifest = pd.DataFrame(
        {
            "dataset": [path.name.split(".")[0] for path in positive_paths],
            "positives": positive_paths,
            "negatives": [str(path).replace(".positive.", ".negative.") for path in positive_paths],
        }
    )
    result = audit(manifest=manifest)
    means, diagnostics = result.means.set_index(["model", "estimator"]), result.diagnostics
    assert set(means.datasets) == {95}
    assert set(diagnostics.folds_from) == {"chromosome"}
    assert abs(means.contribution["kmer2", "cross_fit"]) < 0.002
    assert means.contribution["kmer2", "two_stage"] > 0.01
    # Two files of equal size, with two lines per record, have as many records as one has lines.
    row_counts = diagnostics.positives + diagnostics.negatives + diagnostics.left_out
    assert list(row_counts) == list(map(count_gzip_lines, positive_paths))
    assert (diagnostics.negatives_overlapping_share > 0.2).any()


@pytest.mark.parametrize(
    ("dataset", "case_auroc"),
    [("ICLIP_TDP43", 0.50), ("PARCLIP_PUM2", 0.66), ("PARCLIP_QKI", 0.53)],
)
def test_headerless_tables_are_read_completely(dataset, case_auroc):
    path = BENCHMARKS_DIRECTORY / "rbp24" / f"{dataset}.tsv.gz"
    row = get_audit_output(path).iloc[0]
    assert row.positives + row.negatives + row.ambiguous == count_gzip_lines(path)
    assert (row.dataset, row.folds_from) == (dataset, "chromosome")
    assert round(row.case_auroc, 2) == case_auroc


def test_rna_fasta_without_coordinates_gets_similarity_folds():
    negatives, positives = sorted((BENCHMARKS_DIRECTORY / "rnaprot").iterdir())
    row = get_audit_output("--positives", positives, "--negatives", negatives).iloc[0]
    assert (row.pairs, row.folds_from) == (3000, "similarity")
    assert row.ci_low > 0.02


def test_circular_rna_ids_as_pairs_collapse_the_folds_and_get_no_verdict():
    rows = []
    for label, name in ((1, "positive"), (0, "negative")):
        path = BENCHMARKS_DIRECTORY / "as_published" / f"crip_PUM2.{name}.gz"
        lines = gzip.decompress(path.read_bytes()).decode().splitlines()
        rows += [
            {"pair": header[1:].split()[0], "sequence": sequence, "label": label}
            for header, sequence in zip(lines[::2], lines[1::2], strict=True)
        ]
    windows = pd.DataFrame(rows)
    unpaired = audit(windows.drop(columns="pair"))
    assert unpaired.diagnostics.largest_fold_share[0] < 0.21
    assert unpaired.table.contribution[0] == pytest.approx(0.031, abs=0.002)
    assert unpaired.table.verdict[0] == "gain"

    # The ids and shared 32-mers link 2,164 of the 4,658 rows into one component.
    paired = audit(windows)
    assert set(paired.table.verdict) == {"not_assessable"}
    assert "not assessable: one fold holds 86% of the rows" in paired.summary[0]
    assert not any("AUROC" in sentence for sentence in paired.summary)


def test_crosslink_sites_are_accepted_only_in_the_coordinates_of_the_genome(tmp_path):
    grch38_paths = sorted((BENCHMARKS_DIRECTORY / "crosslink_sites").iterdir())
    loci, lifted_paths = pd.read_csv(DATA / "loci" / "loci.tsv", sep="\t"), []
    loci = loci[["chrom", "grch38_start", "grch38_end", "kit_start"]]
    genome_option = ("--genome", LOCI_GENOME)
    for path in grch38_paths:
        error = get_audit_error("--positives", path, "--negatives", grch38_paths[0], *genome_option)
        assert "different assemblies" in error
        assert path.name in error
        sites = pd.read_csv(path, sep="\t", names=BED_COLUMNS)
        sites = sites.merge(loci, on="chrom").query("grch38_start <= start < grch38_end")
        offsets = sites.kit_start - sites.grch38_start
        lifted = sites.assign(start=sites.start + offsets, end=sites.end + offsets)[BED_COLUMNS]
        lifted_paths.append(write_table(lifted, tmp_path / f"{path.name}.bed", header=False))
    for positives, negatives in zip(lifted_paths[:3], lifted_paths[3:], strict=True):
        output = get_audit_output(
            "--positives", positives, "--negatives", negatives, *genome_option
        )
        assert output.length_max[0] == 101
        assert output.composition_auroc[0] > 0.7
