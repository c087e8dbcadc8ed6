"""Checks of the panel's statistics: their recomputation, and the gate on the null model."""

import math

from negcal_assets.stats.panel import Panel
from negcal_assets.verification.check_result import CheckResult
from negcal_assets.verification.null_gate import evaluate_null_gate
from negcal_assets.verification.run_artifacts import ROUNDING_TOLERANCE, RunArtifacts

_MEAN_COLUMNS = ["composition_auroc", "model_auroc", "contribution"]
_INTERVAL_COLUMNS = ["bootstrap_ci_low", "bootstrap_ci_high"]
_CALIBRATED_COLUMNS = ["ci_low", "ci_high"]
# The skew correction amplifies the rounding of the per-dataset values.
_INTERVAL_TOLERANCE = 1e-5
_KEY_COLUMNS = ["model", "estimator", "arm"]


def check_panel_statistics(artifacts: RunArtifacts, result: CheckResult) -> None:
    """Compare arm_means.tsv and spans.tsv with values recomputed from nested_auroc.tsv alone."""
    study_results = artifacts.results
    datasets, span_arms = study_results.panel.datasets, study_results.panel.span_arms
    mean_row_count = len(study_results.panel.compute_arm_means())
    interval_columns = _INTERVAL_COLUMNS + (
        [] if artifacts.has_format_1_tables else _CALIBRATED_COLUMNS
    )
    result.required_count = len(_MEAN_COLUMNS + interval_columns) * mean_row_count
    result.required_count += int(study_results.spans.span.notna().sum())
    if not result.required_count:
        result.notes.append("The study has no panel.")
        return
    table = artifacts.read_result_table("nested_auroc")
    means = table[table.dataset.isin(datasets)].groupby(_KEY_COLUMNS)[_MEAN_COLUMNS].mean()
    panel = Panel(table, span_arms, artifacts.reader.study.bootstrap_draws, datasets)
    intervals = panel.compute_arm_means().set_index(_KEY_COLUMNS)[interval_columns]
    # NaN becomes infinity on both sides, so that two missing values compare equal.
    recomputed = means.join(intervals).fillna(math.inf)
    reported = artifacts.read_result_table("arm_means").set_index(_KEY_COLUMNS).fillna(math.inf)
    for key, row in reported.iterrows():
        for column, value in recomputed.loc[key].items():
            label = f"results/arm_means.tsv, {' '.join(key)}: {column}"
            tolerance = (
                _INTERVAL_TOLERANCE if column in _CALIBRATED_COLUMNS else 2 * ROUNDING_TOLERANCE
            )
            result.expect_close(label, row[column], value, tolerance)
    for row in artifacts.read_result_table("spans").dropna(subset="span").itertuples():
        contributions = means.contribution.loc[row.model, row.estimator].loc[span_arms]
        span = contributions.max() / contributions.min()
        # The rounding error of the two contributions propagates through their ratio.
        tolerance = ROUNDING_TOLERANCE * (1 + 2 * (1 + span) / contributions.min())
        label = f"results/spans.tsv, {row.model} {row.estimator}: span"
        result.expect_close(label, row.span, span, tolerance)


def check_null_model(artifacts: RunArtifacts, result: CheckResult) -> None:
    """Apply the null gate to the panel's arm means."""
    evaluate_null_gate(artifacts.results.panel.compute_arm_means(), result)
