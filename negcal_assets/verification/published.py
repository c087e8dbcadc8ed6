"""Comparison of a study with the paper's published values, where its inputs are the paper's."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from negcal_assets.core.errors import InputError
from negcal_assets.core.files import RESOURCES_DIRECTORY
from negcal_assets.core.formatting import format_count, format_name_list
from negcal_assets.core.settings import Settings
from negcal_assets.genome.windows import WINDOW_SETTINGS
from negcal_assets.negatives.registry import PROTOCOLS
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import inputs
from negcal_assets.pipeline.stages.results import StudyResults
from negcal_assets.stats.panel import PAPER_ARMS
from negcal_assets.verification.check_result import CheckResult
from negcal_assets.verification.run_artifacts import RunArtifacts

COMPARED_COLUMNS = ("composition_auroc", "contribution")
KEY_COLUMNS = ["model", "estimator", "arm"]
# The paper's networks were unseeded and their weights can differ, so only these must agree.
REPRODUCIBLE_MODELS = ("kmer4", "kmer2")
# The tolerance is METHOD_TOLERANCE + SAMPLING_TOLERANCE / sqrt(pairs). On real peaks, two draws of
# negatives differ with a standard deviation of up to 0.4 / sqrt(pairs).
SAMPLING_TOLERANCE = 2
METHOD_TOLERANCE = 0.005  # for the small deviations from the paper's method


@dataclass(frozen=True, eq=False)
class PaperComparison:
    """A study's results joined with the paper's.

    Attributes:
        rows: The nested_auroc rows of datasets whose peak files are the paper's, with the
            published values in columns prefixed `paper_`.
        differences: A description of each other input or setting that differs from the paper's.
        name_collision_count: The number of datasets with a name from the paper and other peaks.
        has_same_donors: Whether bias_aware draws from the same datasets as in the paper.
    """

    rows: pd.DataFrame
    differences: list[str]
    name_collision_count: int
    has_same_donors: bool

    @property
    def caveats(self) -> list[str]:
        """Sentences that state which results are not compared, and why."""
        notes = []
        if self.name_collision_count:
            notes.append(
                f"No comparison is made for {format_count(self.name_collision_count, 'dataset')} "
                "with a name from the paper and a different peak file."
            )
        if self.rows.empty:
            return notes or ["No result is of one of the paper's peak files."]
        if self.differences:
            reasons = "; ".join(self.differences)
            notes.append(f"The peak files are the paper's, but values need not agree: {reasons}.")
        elif not self.has_same_donors and "bias_aware" in set(self.rows.arm):
            notes.append("bias_aware need not agree, as its donors are not the paper's panel.")
        return notes

    @property
    def comparable_rows(self) -> pd.DataFrame:
        """The rows that must agree with the paper."""
        is_reproducible = self.rows.model.isin(REPRODUCIBLE_MODELS) & (not self.differences)
        return self.rows[is_reproducible & (self.has_same_donors | (self.rows.arm != "bias_aware"))]


def read_resource_table(name: str) -> pd.DataFrame:
    """Read the bundled table `resources/<name>.tsv`."""
    return pd.read_csv(RESOURCES_DIRECTORY / f"{name}.tsv", sep="\t")


def compare_with_paper(results: StudyResults) -> PaperComparison:
    """Join `results` with the published values, matching datasets by peak file checksum."""
    context = results.context
    paper_dataset_by_checksum = read_resource_table("peak_checksums").set_index("sha256").dataset
    checksum_by_dataset = {
        record.path.partition("/")[2]: record.files["peaks"]["sha256"]
        for record in results.records
        if "peaks" in record.files
    }
    paper_names = {
        dataset: paper_dataset_by_checksum[checksum]
        for dataset, checksum in checksum_by_dataset.items()
        if checksum in paper_dataset_by_checksum
    }
    paper_rows = read_resource_table("published").drop(columns=["protein", "cell_line"])
    paper_rows = paper_rows.set_index(KEY_COLUMNS).add_prefix("paper_").reset_index()
    study_rows = results.nested_auroc.assign(
        paper_dataset=lambda table: table.dataset.map(paper_names.get)
    )
    rows = study_rows.merge(paper_rows, on=["paper_dataset", *KEY_COLUMNS])
    name_collisions = (set(context.datasets) & set(paper_dataset_by_checksum)) - set(paper_names)
    has_paper_panel = (
        len(context.datasets) == len(set(paper_names.values())) == len(paper_dataset_by_checksum)
    )
    return PaperComparison(
        rows,
        differences=_list_differences(context) if len(rows) else [],
        name_collision_count=len(name_collisions),
        has_same_donors=has_paper_panel and context.study.min_pairs <= Settings().min_pairs,
    )


def check_paper_agreement(artifacts: RunArtifacts, result: CheckResult) -> None:
    """Compare the run's results with the paper's, where inputs and settings are the same."""
    evaluate_agreement(compare_with_paper(artifacts.results), result)


def evaluate_agreement(comparison: PaperComparison, result: CheckResult) -> None:
    """Assert that each comparable row, and each mean over datasets, is within tolerance."""
    rows = comparison.comparable_rows
    result.notes += comparison.caveats
    result.required_count = len(COMPARED_COLUMNS) * (
        len(rows) + len(rows.drop_duplicates(KEY_COLUMNS))
    )
    for key, group in rows.groupby(KEY_COLUMNS, sort=False):
        for subject, subset in (*group.groupby("dataset"), (f"the mean of {len(group)}", group)):
            standard_error_scale = np.sqrt((1 / subset.pairs).sum()) / len(subset)
            tolerance = METHOD_TOLERANCE + SAMPLING_TOLERANCE * standard_error_scale
            for column in COMPARED_COLUMNS:
                actual, expected = subset[column].mean(), subset[f"paper_{column}"].mean()
                result.expect_true(
                    abs(actual - expected) <= tolerance,
                    f"{subject}, {' '.join(key)}: {column} is {actual:.4f}, and the paper has "
                    f"{expected:.4f}. They may differ by {tolerance:.4f}",
                )
    if len(rows):
        result.notes.append(
            f"Compared {format_count(rows.dataset.nunique(), 'dataset')}. Each may differ by "
            f"{METHOD_TOLERANCE} + {SAMPLING_TOLERANCE} / sqrt(pairs). "
            "In a mean, the second term shrinks as a standard error does."
        )


def _list_differences(context: StudyContext) -> list[str]:
    """Describe how the study's references, fold map and settings differ from the paper's."""
    study = context.study
    locations = {"genome": study.genome, "annotation": study.annotation}
    references = read_resource_table("references").to_dict("records")
    differences = [
        f"the {role} is not known to be its {reference['file']}"
        for (role, location), reference in zip(locations.items(), references, strict=True)
        if not _matches_reference(context, location, reference)
    ]
    paper_folds = read_resource_table("folds").set_index("chrom").fold.to_dict()
    if inputs.get_chromosome_folds(context) != paper_folds:
        differences.append("the fold map is not its own")
    arm_settings = (name for arm in PAPER_ARMS for name in PROTOCOLS[arm].settings)
    defaults = Settings().get_values(*WINDOW_SETTINGS, *arm_settings)
    values = study.get_values(*defaults)
    if changed_settings := [name for name in defaults if values[name] != defaults[name]]:
        differences.append(f"other values are set for {format_name_list(changed_settings)}")
    return differences


def _matches_reference(context: StudyContext, location: str, reference: dict[str, str]) -> bool:
    """Return whether `location` has the URL, or the size and MD5, of a row of references.tsv."""
    if location == reference["url"]:
        return True
    try:
        path = context.get_local_path(location)
        if path.stat().st_size != int(reference["size_bytes"]):
            return False
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "md5").hexdigest() == reference["md5"]
    except InputError, OSError:
        return False
