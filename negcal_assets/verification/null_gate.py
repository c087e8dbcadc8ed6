"""The gate on the null model, whose true contribution is zero."""

import pandas as pd

from negcal_assets.core.formatting import format_with_interval
from negcal_assets.stats.bootstrap import MIN_PROTEINS
from negcal_assets.stats.verdict import NULL_MODEL
from negcal_assets.verification.check_result import CheckResult

NULL_TOLERANCE = 0.002  # AUROC


def evaluate_null_gate(arm_means: pd.DataFrame, result: CheckResult) -> None:
    """Assert that the cross-fitted null's interval overlaps ±NULL_TOLERANCE in each arm.

    Args:
        arm_means: The output of `Panel.compute_arm_means`.
        result: Receives one assertion for each arm that has enough proteins for an interval.
    """
    null_rows = arm_means[(arm_means.model == NULL_MODEL) & (arm_means.estimator == "cross_fit")]
    if null_rows.empty:
        result.notes.append(f"The panel has no cross-fitted {NULL_MODEL}.")
    has_too_few_proteins = null_rows.proteins < MIN_PROTEINS
    if has_too_few_proteins.any():
        arms = ", ".join(null_rows.arm[has_too_few_proteins])
        result.notes.append(f"This gate needs {MIN_PROTEINS} proteins. There are fewer in {arms}.")
    assessable_rows = null_rows[~has_too_few_proteins]
    result.required_count = len(assessable_rows)
    for row in assessable_rows.itertuples():
        contribution = format_with_interval(row.contribution, row.ci_low, row.ci_high)
        result.expect_true(
            row.ci_low <= NULL_TOLERANCE and row.ci_high >= -NULL_TOLERANCE,
            f"{NULL_MODEL} should add nothing under {row.arm}, and adds {contribution}",
        )
