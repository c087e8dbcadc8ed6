"""A small simulated study: genes on a genome of uneven composition, and proteins with motifs.

Bases are coded 0 to 3 for A, C, G and T. The order of the random draws fixes the output.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from negcal_assets.core.files import write_atomically

SEGMENT_LENGTH = 400  # base composition is constant within a segment
SPLICE_SITES = np.array([[2, 3], [0, 2]], np.uint8)  # GT and AG
MOTIF_LENGTH = 6
CELL_LINES = ("simA", "simB")


@dataclass(frozen=True)
class Gene:
    """A gene with one transcript. `boundaries` holds each exon's start and end, ascending."""

    chromosome_index: int
    is_minus: bool
    boundaries: np.ndarray
    is_coding: bool


def write_simulated_study(
    output_directory: Path,
    *,
    proteins: int = 12,
    sites: int = 700,
    chromosomes: int = 10,
    seed: int = 1,
) -> dict[str, Any]:
    """Write a simulated genome, annotation, peak files and table of datasets.

    Args:
        output_directory: Files that already exist there are kept.
        proteins: The number of proteins. Every third one has a dataset in both cell lines.
        sites: The typical number of peaks in a dataset. The genome's size scales with it.
        chromosomes: The number of chromosomes.
        seed: Seeds all random draws.

    Returns:
        The study's keys, with paths relative to `output_directory`.
    """
    rng = np.random.default_rng(seed)
    genome = _simulate_genome(chromosomes, 12_000 * sites // chromosomes // SEGMENT_LENGTH, rng)
    genes = [
        gene
        for index in range(chromosomes)
        for gene in _simulate_genes(index, genome.shape[1], rng)
    ]
    text_by_path, dataset_lines = {}, ["dataset\tprotein\tcell_line\tpeaks\n"]
    for index in range(proteins):
        protein, base_preference = f"SIM{index + 1:02d}", rng.dirichlet(np.full(4, 1.5))
        motif = rng.choice(4, MOTIF_LENGTH, p=(base_preference + 0.25) / 2).astype(np.uint8)
        for cell_line in CELL_LINES if index % 3 == 0 else [CELL_LINES[index % 2]]:
            name, peak_count = f"{protein}_{cell_line}", int(sites * rng.uniform(0.8, 1.3))
            text_by_path[f"peaks/{name}.bed"] = _simulate_peaks(
                genome, genes, base_preference, motif, peak_count, rng
            )
            dataset_lines.append(f"{name}\t{protein}\t{cell_line}\tpeaks/{name}.bed\n")
    for gene in genes:
        _insert_splice_sites(genome, gene)
    text_by_path |= {
        "datasets.tsv": "".join(dataset_lines),
        "genes.gtf": _format_gtf(genes),
        "genome.fa": _format_fasta(genome),
    }
    for path, text in text_by_path.items():
        if not (output_directory / path).exists():
            write_atomically(output_directory / path, text.encode())
    paths = {"genome": "genome.fa", "annotation": "genes.gtf", "datasets": "datasets.tsv"}
    return {**paths, "simulated": True}


def _simulate_genome(
    chromosome_count: int, segment_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return base codes [chromosomes, length], with isochores, local skews and CpG depletion."""
    gc = 0.45 + 0.08 * np.sin(np.cumsum(rng.normal(0, 0.3, chromosome_count * segment_count)))
    mean_frequencies = np.column_stack([1 - gc, gc, gc, 1 - gc]) / 2
    cumulative_weights = np.cumsum(rng.gamma(30 * mean_frequencies), axis=1).astype(np.float32)
    draws = rng.random((len(gc), SEGMENT_LENGTH), np.float32) * cumulative_weights[:, 3:]
    codes = sum((draws > cumulative_weights[:, [base]]).view(np.uint8) for base in range(3))
    genome = np.reshape(codes, (chromosome_count, -1))
    cpg_positions = np.nonzero((genome[:, :-1] == 1) & (genome[:, 1:] == 2))
    genome[cpg_positions] = np.where(rng.random(len(cpg_positions[0])) < 0.7, 3, 1)  # CG to TG
    return genome


def _simulate_genes(
    chromosome_index: int, chromosome_length: int, rng: np.random.Generator
) -> list[Gene]:
    genes: list[Gene] = []
    start = 2000
    while True:
        exon_count = rng.integers(3, 8)
        exon_lengths = rng.integers(150, 500, exon_count)
        intron_lengths = rng.integers(500, 4000, exon_count)  # the last is unused
        exon_lengths[[0, -1]] = rng.integers(700, 1800, 2)
        lengths = np.column_stack([exon_lengths, intron_lengths]).ravel()[:-1]
        boundaries = start + np.append(0, np.cumsum(lengths))
        if boundaries[-1] + 2000 > chromosome_length:
            return genes
        genes.append(Gene(chromosome_index, rng.random() < 0.5, boundaries, rng.random() < 0.85))
        start = boundaries[-1] + rng.integers(500, 4000)


def _orient_to_strand(codes: np.ndarray, is_minus: bool) -> np.ndarray:
    return 3 - codes[::-1] if is_minus else codes


def _simulate_peaks(
    genome: np.ndarray,
    genes: list[Gene],
    base_preference: np.ndarray,
    motif: np.ndarray,
    peak_count: int,
    rng: np.random.Generator,
) -> str:
    """Return BED text of sites enriched in `base_preference`, and write `motif` into some."""
    candidates = [genes[index] for index in rng.integers(len(genes), size=8 * peak_count)]
    chromosomes, is_minus = np.array(
        [(gene.chromosome_index, gene.is_minus) for gene in candidates]
    ).T
    centers = rng.integers(*np.array([gene.boundaries[[0, -1]] for gene in candidates]).T)
    windows = genome[chromosomes[:, None], centers[:, None] + np.arange(-50, 51)]
    affinity = base_preference[np.where(is_minus[:, None], 3 - windows, windows)].mean(axis=1)
    # Taking the top scores after adding Gumbel noise is weighted sampling without replacement.
    scores = 1.3 * (affinity - affinity.mean()) / affinity.std() + rng.gumbel(size=len(candidates))
    motif_probability, lines = rng.uniform(0.3, 0.7), []
    for site in np.argsort(-scores)[:peak_count]:
        if rng.random() < motif_probability:
            start = centers[site] + rng.integers(-30, 25)
            oriented_motif = _orient_to_strand(motif, is_minus[site])
            genome[chromosomes[site], start : start + MOTIF_LENGTH] = oriented_motif
        interval = f"chr{chromosomes[site] + 1}\t{centers[site] - 20}\t{centers[site] + 20}"
        lines.append(f"{interval}\tsimulated\t0\t{'+-'[is_minus[site]]}\n")
    return "".join(lines)


def _insert_splice_sites(genome: np.ndarray, gene: Gene) -> None:
    splice_sites = SPLICE_SITES[::-1] if gene.is_minus else SPLICE_SITES
    left, right = (_orient_to_strand(site, gene.is_minus) for site in splice_sites)
    for intron_start, intron_end in gene.boundaries[1:-1].reshape(-1, 2):
        genome[gene.chromosome_index, intron_start : intron_start + 2] = left
        genome[gene.chromosome_index, intron_end - 2 : intron_end] = right


def _format_gtf(genes: list[Gene]) -> str:
    lines = ["# simulated genes\n"]
    for index, gene in enumerate(genes):
        exons = list(pairwise(gene.boundaries))[::2]
        cds_start, cds_end = gene.boundaries[1] - 300, gene.boundaries[-2] + 300
        cds = [(max(start, cds_start), min(end, cds_end)) for start, end in exons if gene.is_coding]
        attributes = f'gene_id "g{index}"; transcript_id "t{index}";'
        lines += [
            f"chr{gene.chromosome_index + 1}\tsimulated\t{feature}\t{start + 1}\t{end}\t.\t"
            f"{'-' if gene.is_minus else '+'}\t.\t{attributes}\n"
            for feature, intervals in (("exon", exons), ("CDS", cds))
            for start, end in intervals
        ]
    return "".join(lines)


def _format_fasta(genome: np.ndarray) -> str:
    letters = np.frombuffer(b"ACGT", np.uint8)[genome].reshape(len(genome), -1, 80)
    lines = np.pad(letters, ((0, 0), (0, 0), (0, 1)), constant_values=ord("\n"))
    return "".join(
        f">chr{number} simulated\n{rows.tobytes().decode()}" for number, rows in enumerate(lines, 1)
    )
