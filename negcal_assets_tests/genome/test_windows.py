import gzip

import numpy as np
import pandas as pd
import pytest
from pyfaidx import Fasta

from negcal_assets.core.settings import Settings
from negcal_assets.genome.windows import (
    compute_overlap_fraction,
    compute_peak_windows,
    find_assembly_mismatch,
)
from negcal_assets.pipeline.stages import cells
from negcal_assets.pipeline.stages.reference import get_reference
from negcal_assets.readers.peaks import read_bed
from negcal_assets_tests.oracle import format_gtf_rows, generate_bases, recipe, write_reference
from negcal_assets_tests.shared_data import DATA, needs_data


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    bases = generate_bases(3000) + "N" + generate_bases(2999)
    gtf = format_gtf_rows("chr1", "+", "a", [(0, 1000), (2000, 4000)], [(500, 1000)])
    gtf += format_gtf_rows("chr1", "-", "b", [(3500, 4500)])
    return write_reference(tmp_path_factory.mktemp("small"), {"chr1": bases, "chrY": bases}, gtf)


def compute_windows(tmp_path, reference, rows, **settings):
    lines = [f"{chrom}\t{start}\t{end}\t.\t0\t{strand}\n" for chrom, start, end, strand in rows]
    (tmp_path / "peaks.bed").write_text("".join(lines))
    peaks = read_bed(tmp_path / "peaks.bed", require_strand=False)
    return compute_peak_windows(peaks, reference, ["chr1"], Settings(**settings)).to_pandas()


def test_every_peak_gets_its_outcome_in_any_row_order(tmp_path, reference):
    expected_outcomes = {
        ("chr1", 40, 58, "+"): "off_chromosome_end",
        ("1", 41, 60, "+"): "kept",
        ("chr1", 499, 501, "+"): "kept",
        ("chr1", 480, 521, "-"): "duplicate",
        ("chr1", 2950, 2951, "+"): "ambiguous_base",
        ("chr1", 3700, 3701, "."): "strand_unknown",
        ("chr1", 4200, 4201, "."): "kept",
        ("chr1", 5000, 5001, "+"): "no_region",
        ("chrUn", 100, 200, "+"): "chromosome_not_in_genome",
        ("chrY", 100, 200, "+"): "chromosome_excluded",
    }
    for rows in (list(expected_outcomes), list(expected_outcomes)[::-1]):
        table = compute_windows(tmp_path, reference, rows)
        assert table.outcome.tolist() == list(expected_outcomes.values())
    kept = table.query("outcome == 'kept'")[["chrom", "start", "strand", "region"]]
    assert kept.to_numpy().tolist() == [
        ["chr1", 0, "+", "utr5"],
        ["chr1", 450, "+", "cds"],
        ["chr1", 4150, "-", "exon_nc"],
    ]


def test_min_spacing_is_measured_from_the_last_kept_window(tmp_path, reference):
    rows = [("chr1", position, position + 1, "+") for position in (100, 130, 149, 150, 199, 260)]
    table = compute_windows(tmp_path, reference, rows, min_spacing=50)
    assert (table.start[table.outcome == "kept"] + 50).tolist() == [100, 150, 260]
    assert compute_overlap_fraction(np.array([0, 100, 201, 500]), 101) == 0.5


@needs_data
def test_positives_match_the_oracle(loci_run, tmp_path):
    (tmp_path / "g.fa").write_bytes(gzip.decompress((DATA / "loci" / "genome.fa.gz").read_bytes()))
    genome, regions = Fasta(str(tmp_path / "g.fa")), recipe.read_regions(loci_run.study.annotation)
    for name in list(loci_run.datasets)[::12]:
        peaks = recipe.read_peaks(loci_run.datasets[name].peaks).sort_values("strand")
        expected = {
            (row["chrom"], row["start"], row["region"], recipe.oriented(row["plus"], row["strand"]))
            for row in recipe.positives(genome, regions, peaks)
        }
        cell = cells.load_windows_table(loci_run, name, "bias_aware").to_pandas()
        positives = cell.query("label == 1")[["chrom", "start", "region", "sequence"]]
        assert set(map(tuple, positives.to_numpy())) == expected


@needs_data
def test_real_peaks_are_accepted_and_shifted_peaks_are_rejected(loci_run):
    reference, is_shifted_rejected = get_reference(loci_run), []
    for dataset in loci_run.datasets.values():
        peaks = read_bed(loci_run.get_local_path(dataset.peaks))
        assert find_assembly_mismatch(peaks, reference, recipe.FOLD_OF) == ""
        lengths = reference.genome.lengths[reference.genome.get_chromosome_indices(peaks.chrom)]
        start = (peaks.start + 311_000) % (lengths - 1000)  # keeps every peak within bounds
        shifted_peaks = peaks.assign(start=start, end=start + 30)
        if len(peaks) >= 200:
            is_shifted_rejected.append(
                "assembly" in find_assembly_mismatch(shifted_peaks, reference, recipe.FOLD_OF)
            )
    assert len(is_shifted_rejected) > 40
    assert all(is_shifted_rejected), pd.Series(is_shifted_rejected).mean()


@needs_data
def test_whole_genome_coordinates_are_rejected_on_the_loci_genome(loci_run):
    paths = sorted((DATA / "benchmarks" / "crosslink_sites").rglob("*.bed*"))
    messages = [
        find_assembly_mismatch(read_bed(path), get_reference(loci_run), recipe.FOLD_OF)
        for path in paths
    ]
    assert messages and all("another assembly" in message for message in messages)
