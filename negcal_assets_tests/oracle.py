"""The naive reference implementation in benchmarks/recipe.py, and builders of small inputs."""

import importlib.util

import numpy as np

from negcal_assets.genome.reference import load_reference
from negcal_assets_tests.shared_data import CHECKOUT

_spec = importlib.util.spec_from_file_location("recipe", CHECKOUT / "benchmarks" / "recipe.py")
recipe = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(recipe)


def generate_bases(length, seed=0):
    """Return a uniformly random DNA string."""
    return "".join(np.random.default_rng(seed).choice(list("ACGT"), length))


def format_gtf_rows(chrom, strand, transcript_id, exons, coding=()):
    """Return one transcript's GTF rows. `exons` and `coding` are 0-based half-open intervals."""
    attributes = f'gene_id "g{transcript_id}"; transcript_id "{transcript_id}";'
    return "".join(
        f"{chrom}\tx\t{feature}\t{start + 1}\t{end}\t.\t{strand}\t.\t{attributes}\n"
        for feature, intervals in (("exon", exons), ("CDS", coding))
        for start, end in intervals
    )


def write_reference(directory, chromosomes, gtf):
    """Write `chromosomes` (bases by name) and the text `gtf` to `directory`, and load them."""
    fasta = "".join(f">{name}\n{bases}\n" for name, bases in chromosomes.items())
    (directory / "genome.fa").write_text(fasta)
    (directory / "genes.gtf").write_text(gtf)
    return load_reference(directory / "genome.fa", directory / "genes.gtf")


def to_rna(bases, strand="+"):
    """Transcribe plus-strand DNA, with a reverse complement if `strand` is `-`."""
    return recipe.oriented(bases.upper().replace("T", "U"), strand)
