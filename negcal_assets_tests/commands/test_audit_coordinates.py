"""`negcal audit` with coordinates and a simulated genome instead of sequences."""

import numpy as np
import pandas as pd
import pytest

from negcal_assets import audit
from negcal_assets.readers.windows import read_windows
from negcal_assets_tests.oracle import to_rna
from negcal_assets_tests.simulated_windows import (
    assert_same_measures,
    compute_motif_score,
    get_audit_error,
    get_audit_output,
    run_audit_command,
    simulate_windows,
    write_table,
)

WINDOWS = simulate_windows().assign(custom=compute_motif_score)
BED6_COLUMNS = ["chrom", "start", "end", "id", "label", "strand"]


@pytest.fixture(scope="module")
def genome_path(tmp_path_factory):
    """A FASTA file that contains WINDOWS, with Ensembl chromosome names (no chr prefix)."""
    path = tmp_path_factory.mktemp("genome") / "genome.fa"
    with path.open("w") as fasta_file:
        for chromosome, rows in WINDOWS.groupby("chrom"):
            ensembl_name = chromosome.removeprefix("chr")
            bases = np.random.default_rng(int(ensembl_name)).choice(list("ACGT"), 37_000)
            for row in rows.itertuples():
                bases[row.start : row.end] = list(row.sequence.replace("U", "T"))
            fasta_file.write(f">{ensembl_name} dna\n{''.join(bases)}\n")
    return path


def write_class_bed_files(table, directory):
    """Write one BED file per class, and return the audit arguments that name the two files."""
    arguments = []
    for label, option in ((1, "positives"), (0, "negatives")):
        rows = table.loc[table.label == label, BED6_COLUMNS]
        arguments += [f"--{option}", write_table(rows, directory / f"{option}.bed", header=False)]
    return arguments


def test_coordinates_and_sequences_give_the_same_measures(genome_path, tmp_path):
    minus_sequences = [to_rna(sequence, "-") for sequence in WINDOWS.sequence[300:]]
    table = pd.concat([WINDOWS[:300], WINDOWS[300:].assign(strand="-", sequence=minus_sequences)])
    with_unusable_rows = pd.concat([table, table[:3], table[:1].assign(chrom="chrUn")])
    arguments = [*write_class_bed_files(with_unusable_rows, tmp_path), "--genome", genome_path]
    assert_same_measures(get_audit_output(*arguments), audit(table.drop(columns="fold")).table)
    result = run_audit_command(*arguments)
    assert "3 repeating an earlier interval; 1 on a chromosome that" in result.stdout
    assert result.stderr.count("matched up") == 1
    for path in (
        write_table(table[[*BED6_COLUMNS, "fold"]], tmp_path / "all.bed", header=False),
        write_table(table.drop(columns="sequence"), tmp_path / "loci.tsv"),
    ):
        assert_same_measures(get_audit_output(path, "--genome", genome_path), audit(table).table)


def test_single_nucleotide_sites_are_extended_to_the_window_width(genome_path, tmp_path):
    sites = WINDOWS.assign(start=WINDOWS.start + 25, end=WINDOWS.start + 26)
    arguments = [*write_class_bed_files(sites, tmp_path), "--genome", genome_path]
    assert get_audit_output(*arguments).length_min[0] == 101
    expected = audit(WINDOWS.drop(columns="fold")).table
    assert_same_measures(get_audit_output(*arguments, "--width", 50), expected)
    assert get_audit_output(*arguments, "--width", 300).left_out[0] == 1


@pytest.mark.parametrize(
    ("column_overrides", "message"),
    [
        ({"strand": "."}, "positives.bed, line 1 has no strand"),
        ({"chrom": "2L"}, "no chromosome in common"),
        ({"end": 40_000}, "different assemblies"),
        ({"end": 5}, "start is after end"),
        ({"id": "chr1:1-2(+)shuffled"}, "not in the genome"),
    ],
)
def test_invalid_bed_files_are_rejected(column_overrides, message, genome_path, tmp_path):
    arguments = write_class_bed_files(WINDOWS.assign(**column_overrides), tmp_path)
    assert message in get_audit_error(*arguments, "--genome", genome_path)


def test_decimal_coordinates_are_read_and_an_invalid_first_row_is_not_a_header(tmp_path):
    path = tmp_path / "windows.bed"
    lines = [
        f"chr1\t{start}.0\t{start + 50}.0\t.\t{start // 60 % 2}\t+" for start in range(0, 6000, 60)
    ]
    path.write_text("\n".join(lines))
    assert len(read_windows(path)) == len(lines)
    path.write_text("\n".join(["chr1\tabout 5\t55\t.\t1\t+", *lines]))
    assert "line 1" in get_audit_error(path)
