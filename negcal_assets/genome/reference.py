"""A genome and its annotation in global positions, validated as being from one assembly."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import get_or_build_cache_entry
from negcal_assets.core.sequences import AMBIGUOUS
from negcal_assets.genome.intervals import contains_windows, merge_intervals
from negcal_assets.genome.regions import REGIONS, prepare_annotation
from negcal_assets.genome.sequence_store import Genome, prepare_genome

NO_REGION = -1
GT_AG_CODES = [2, 3, 0, 2]
MIN_INTRON_COUNT = 50  # with fewer introns, the GT-AG fraction is not tested
# About 0.5% of misaligned introns have GT-AG splice sites by chance. Partly masked and simulated
# genomes lie between these two thresholds.
MIN_GT_AG_FRACTION = 0.025
EXPECTED_GT_AG_FRACTION = 0.8


@dataclass(frozen=True, eq=False)
class Reference:
    """An annotated genome. All intervals are [n, 2] arrays of global positions (see `Genome`).

    Attributes:
        genome: The sequence store.
        regions: One interval set for each region class, in the order of REGIONS.
        genes: The gene intervals of the plus strand and of the minus strand. They may overlap.
        gt_ag_fraction: The fraction of sampled introns with GT-AG splice sites, or NaN if there
            are fewer than MIN_INTRON_COUNT.
        has_renamed_chromosomes: Whether a chromosome of the annotation matched the genome only
            after name normalization, as `1` matches `chr1`.
    """

    genome: Genome
    regions: tuple[np.ndarray, ...]
    genes: tuple[np.ndarray, np.ndarray]
    gt_ag_fraction: float = np.nan
    has_renamed_chromosomes: bool = False

    @cached_property
    def merged_genes(self) -> tuple[np.ndarray, ...]:
        """The union of the genes of the plus strand, and of the minus strand."""
        return tuple(merge_intervals(*genes.T) for genes in self.genes)

    @cached_property
    def annotated_chromosomes(self) -> list[str]:
        """The names of the chromosomes that have a gene, in the order of the genome file."""
        chromosomes = np.unique(self.genome.locate_chromosomes(np.vstack(self.genes)[:, 0]))
        return [self.genome.names[index] for index in chromosomes]

    def get_regions(self, positions: np.ndarray) -> np.ndarray:
        """Return the region class of each of `positions` as an index into REGIONS, or NO_REGION."""
        masks = [contains_windows(intervals, positions) for intervals in self.regions]
        return np.select(masks, list(range(len(REGIONS))), NO_REGION).astype(np.int8)

    def is_in_gene(self, positions: np.ndarray, is_minus: np.ndarray) -> np.ndarray:
        """Return a mask of the `positions` that are in a gene of the strand `is_minus` selects."""
        in_plus_gene, in_minus_gene = (
            contains_windows(genes, positions) for genes in self.merged_genes
        )
        return np.where(is_minus, in_minus_gene, in_plus_gene)


def load_reference(genome_path: Path, annotation_path: Path) -> Reference:
    """Load a FASTA or 2bit genome and a GTF or GFF3 annotation, through the on-disk cache.

    Raises:
        InputError: A file is invalid, or the two are from different assemblies.
    """
    genome_directory = prepare_genome(genome_path)
    features_path = prepare_annotation(annotation_path)
    genome = Genome(genome_directory)

    def write_arrays(directory: Path) -> None:
        source_names = f"the annotation {annotation_path} and the genome {genome_path}"
        features = pd.read_parquet(features_path)
        for name, array in _map_features_to_genome(genome, features, source_names).items():
            np.save(directory / name, array)

    cache_directory = get_or_build_cache_entry(
        "references", f"{genome_directory.name}-{features_path.parent.name}", write_arrays
    )
    arrays = {path.stem: np.load(path) for path in cache_directory.glob("*.npy")}
    regions, genes = tuple(arrays[name] for name in REGIONS), (arrays["plus"], arrays["minus"])
    return Reference(genome, regions, genes, float(arrays["gt_ag"]), bool(arrays["renamed"]))


def _map_features_to_genome(
    genome: Genome, features: pd.DataFrame, source_names: str
) -> dict[str, np.ndarray]:
    """Validate `features` against `genome`, and return a Reference's arrays by cache file name."""

    def create_assembly_error(evidence: str) -> InputError:
        return InputError(
            f"{source_names} are from different assemblies: {evidence}. "
            "Use a genome and an annotation of the same assembly."
        )

    annotation_names = features.chrom.cat.categories
    indices = genome.get_chromosome_indices(annotation_names)
    if (indices < 0).all():
        raise InputError(
            f"{source_names} have no chromosome in common: the annotation has "
            f"{', '.join(annotation_names[:3])}, and the genome has {', '.join(genome.names[:3])}. "
            "Use files from the same provider and assembly."
        )
    features = features.assign(chromosome_index=indices[features.chrom.cat.codes])
    features = features[features.chromosome_index >= 0]
    if len(out_of_bounds := features[features.end > genome.lengths[features.chromosome_index]]):
        feature = out_of_bounds.iloc[0]
        raise create_assembly_error(
            f"a gene ends at {feature.chrom}:{feature.end}, beyond the chromosome's length of "
            f"{genome.lengths[feature.chromosome_index]} nt"
        )
    offsets = genome.offsets[features.chromosome_index, None]
    intervals = features[["start", "end"]].to_numpy() + offsets
    is_minus, is_gene = features.minus.to_numpy(), (features.kind == "gene").to_numpy()
    is_intron = (features.kind == "junction").to_numpy() & (intervals[:, 1] - intervals[:, 0] >= 4)
    gt_ag_fraction = _compute_gt_ag_fraction(genome, intervals[is_intron], is_minus[is_intron])
    if gt_ag_fraction < MIN_GT_AG_FRACTION:
        raise create_assembly_error(
            f"{gt_ag_fraction:.1%} of introns have GT-AG splice sites (expected nearly all)"
        )
    return {
        **{name: merge_intervals(*intervals[features.kind == name].T) for name in REGIONS},
        "plus": np.unique(intervals[is_gene & ~is_minus], axis=0),
        "minus": np.unique(intervals[is_gene & is_minus], axis=0),
        "gt_ag": np.array(gt_ag_fraction),
        "renamed": np.array(((indices >= 0) & ~annotation_names.isin(genome.names)).any()),
    }


def _compute_gt_ag_fraction(genome: Genome, introns: np.ndarray, is_minus: np.ndarray) -> float:
    """Return the GT-AG fraction of the introns with unambiguous ends, or NaN if too few."""
    left_codes = genome.read_codes(introns[:, 0], is_minus, 2)
    right_codes = genome.read_codes(introns[:, 1] - 2, is_minus, 2)
    splice_sites = np.where(
        is_minus[:, None],
        np.hstack([right_codes, left_codes]),
        np.hstack([left_codes, right_codes]),
    )
    splice_sites = splice_sites[(splice_sites < AMBIGUOUS).all(axis=1)]
    if len(splice_sites) < MIN_INTRON_COUNT:
        return np.nan
    return float((splice_sites == GT_AG_CODES).all(axis=1).mean())
