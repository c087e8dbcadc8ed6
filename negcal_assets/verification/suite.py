"""The table of verification checks, their runner, and the text that `negcal verify` prints."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from negcal_assets.core.errors import InputError
from negcal_assets.core.formatting import format_count, format_table
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.storage.run_directory import RESULTS_DIRECTORY
from negcal_assets.verification import aurocs, integrity, panel_statistics, published, rebuild
from negcal_assets.verification.check_result import CheckResult
from negcal_assets.verification.null_gate import NULL_TOLERANCE
from negcal_assets.verification.run_artifacts import RunArtifacts

MAX_PRINTED_FAILURES = 10  # per check


@dataclass
class Check:
    """A function that records its assertions in a CheckResult, and its description for users."""

    function: Callable[[RunArtifacts, CheckResult], None]
    description: str


# The keys are the public check names. Checks run and print in this order.
CHECKS = {
    "store_is_intact": Check(
        integrity.check_store_integrity,
        "Each stored table matches its checksum, and the digest that later steps recorded for it.",
    ),
    "results_are_current": Check(
        integrity.check_results_current,
        "The stored results match the current study, and no gate, cell or control failed.",
    ),
    "files_match_store": Check(
        integrity.check_result_files,
        "Each result file matches its checksum, and each table matches the store's records.",
    ),
    "aurocs_recompute": Check(
        aurocs.check_aurocs,
        "scikit-learn reproduces every AUROC of nested_auroc.tsv from the stored per-window "
        "predictors.",
    ),
    "predictors_refit": Check(
        rebuild.check_predictor_refit,
        "On a sample of cells, refitting reproduces the stored k-mer scores and predictors.",
    ),
    "cells_rebuild": Check(
        rebuild.check_cell_rebuild,
        "Rebuilding a sample of cells from the input files reproduces the stored cells.",
    ),
    "panel_recomputes": Check(
        panel_statistics.check_panel_statistics,
        "Arm means, their intervals and the spans follow from nested_auroc.tsv.",
    ),
    "null_is_near_zero": Check(
        panel_statistics.check_null_model,
        f"In every arm, the cross-fitted 2-mer's interval overlaps -{NULL_TOLERANCE} to "
        f"+{NULL_TOLERANCE}.",
    ),
    "agrees_with_paper": Check(
        published.check_paper_agreement,
        "Where inputs and settings are the paper's, values match the paper's to within the "
        "sampling error of the negatives.",
    ),
}


def run_checks(
    run_directory: Path,
    workers: WorkerPool,
    cells_per_arm: int = 2,
    names: Collection[str] = CHECKS.keys(),
) -> dict[str, CheckResult]:
    """Run the checks in `names` on a finished run, without modifying it.

    Args:
        run_directory: The run to verify.
        workers: The pool for checks that recompute in parallel.
        cells_per_arm: The number of cells of each arm to refit and rebuild.
        names: Keys of CHECKS.

    Returns:
        Each check's result by name, in the order of CHECKS.

    Raises:
        InputError: `run_directory` holds no run, or the run has no results.
    """
    artifacts = RunArtifacts(StudyContext(run_directory), workers, cells_per_arm)
    if "spans" not in artifacts.records and not (run_directory / RESULTS_DIRECTORY).exists():
        raise InputError(f"{run_directory} has no results yet. Finish it with `negcal run`.")
    results = {name: CheckResult() for name in CHECKS if name in names}
    for name, result in results.items():
        with result.capture_errors("the stored data"):
            CHECKS[name].function(artifacts, result)
    if artifacts.reader.study.simulated:
        next(iter(results.values())).notes.append("The study's data are simulated.")
    return results


def format_check_details(result: CheckResult) -> list[str]:
    """Return the first MAX_PRINTED_FAILURES failure messages of `result`, then its notes."""
    messages = result.failure_messages
    if (omitted_count := len(messages) - MAX_PRINTED_FAILURES) > 0:
        messages[MAX_PRINTED_FAILURES:] = [f"and {omitted_count:,} more"]
    return [*messages, *result.notes]


def format_check_results(results: dict[str, CheckResult]) -> str:
    """Return a table of `results`, the details of each check, and the overall verdict."""
    rows = [
        [name, result.verdict, f"{result.assertion_count:,}", f"{result.required_count:,}"]
        for name, result in results.items()
    ]
    paragraphs = [format_table(["check", "result", "assertions", "needed"], rows)]
    for name, result in results.items():
        if details := format_check_details(result):
            paragraphs.append("\n  ".join([f"{name}, {result.verdict}:", *details]))
    return "\n\n".join([*paragraphs, _format_overall_verdict(results)])


def _format_overall_verdict(results: dict[str, CheckResult]) -> str:
    assertions = format_count(
        sum(result.assertion_count for result in results.values()), "assertion"
    )
    if failed_names := [name for name, result in results.items() if result.failed]:
        return f"NOT VERIFIED: {', '.join(failed_names)} failed. {assertions} ran."
    required_count = sum(result.required_count for result in results.values())
    verdict = f"Verified: {assertions} ran and held. The study needs {required_count:,}."
    if unassessed_names := [name for name, result in results.items() if not result.assertion_count]:
        verdict += f" Not assessable: {', '.join(unassessed_names)}."
    return verdict
