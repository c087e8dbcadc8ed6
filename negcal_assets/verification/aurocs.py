"""Recomputation of every AUROC from the stored per-window predictors, with scikit-learn."""

from typing import Any

import numpy as np

from negcal_assets.evaluation.comparison import compare_models
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import scoring
from negcal_assets.stats.nested import MEASURES, compute_contributions, get_out_of_fold_scores
from negcal_assets.storage.records import Record
from negcal_assets.verification.check_result import CheckResult
from negcal_assets.verification.rebuild import select_sample_cells
from negcal_assets.verification.run_artifacts import ROUNDING_TOLERANCE, RunArtifacts

# Summed over all result rows. Below it, starting worker processes takes longer than the work.
MIN_PAIRS_FOR_WORKERS = 1_000_000
_REQUIRED_STAGES = ("negatives", "folds", "scores", "nested_auroc")
_COMPARISON_KEYS = ("model", "minus_model", "estimator")
_COMPARISON_MEASURES = ("difference", "ci_low", "ci_high")


def check_aurocs(artifacts: RunArtifacts, result: CheckResult) -> None:
    """Compare each row of nested_auroc.tsv with values recomputed from the stored predictors."""
    table = artifacts.read_result_table("nested_auroc")
    jobs = []
    for (dataset, arm, model), rows in table.groupby(["dataset", "arm", "model"]):
        with result.capture_errors(f"{dataset} {arm} {model}"):
            nested_record = artifacts.get_record(f"nested_auroc/{model}/{dataset}/{arm}")
            paths = (*nested_record.inputs, nested_record.path)
            path_by_stage = {path.partition("/")[0]: path for path in paths}
            records = [artifacts.get_record(path_by_stage[stage]) for stage in _REQUIRED_STAGES]
            jobs.append((records, rows.to_dict("records")))
    in_process = table.pairs.sum() < MIN_PAIRS_FOR_WORKERS
    for _, job_result in artifacts.workers.map_unordered(
        artifacts.reader, _check_model_rows, jobs, in_process=in_process
    ):
        result.merge_assertions(job_result)
    result.errors.sort()  # jobs complete in any order
    result.required_count = sum(
        1 + len(_list_checked_columns(record)) * len(record.metadata["contributions"])
        for record in artifacts.results.nested.values()
        if record.ok
    )
    if not result.required_count:
        result.notes.append("No cell has a model's result.")
    if artifacts.results.comparison_records:
        _check_comparisons(artifacts, result)


def _check_comparisons(artifacts: RunArtifacts, result: CheckResult) -> None:
    """Compare the sampled cells' rows of comparisons.tsv with values from the stored predictors."""
    reader, table = artifacts.reader, artifacts.read_result_table("comparisons")
    table = table.set_index(["dataset", "arm", *_COMPARISON_KEYS])
    for cell in select_sample_cells(artifacts):
        if (record := artifacts.results.comparison_records.get(cell)) is None:
            continue
        fits = {
            model: scoring.load_nested_fit(reader, artifacts.results.nested[*cell, model])
            for model, _ in record.settings["models"]
        }
        for row in compare_models(scoring.load_cell(reader, *cell), fits):
            key = (*cell, *(row[name] for name in _COMPARISON_KEYS))
            result.required_count += len(_COMPARISON_MEASURES)
            for column in _COMPARISON_MEASURES:
                label = f"results/comparisons.tsv, {' '.join(key)}: {column}"
                result.expect_close(label, table[column][key], row[column], ROUNDING_TOLERANCE)


def _list_checked_columns(nested_record: Record) -> list[str]:
    columns = ["pairs", *MEASURES, "delong_ci_low", "delong_ci_high"]
    if nested_record.version == scoring.NESTED_AUROC_VERSION:
        return columns
    return [column for column in columns if column not in ("ci_low", "ci_high")]


def _recompute_intervals(
    reader: StudyContext,
    nested_record: Record,
    labels: np.ndarray,
    predictors: dict[str, np.ndarray],
    row: dict[str, Any],
) -> list[dict[str, Any]]:
    """Return each estimator's intervals, for the cell that `row` of nested_auroc.tsv names."""
    if nested_record.version != scoring.NESTED_AUROC_VERSION:  # it has only DeLong's
        return [
            result | {"delong_ci_low": result["ci_low"], "delong_ci_high": result["ci_high"]}
            for result in compute_contributions(labels, predictors)
        ]
    cell = scoring.load_cell(reader, row["dataset"], row["arm"])
    return cell.inference.summarize_contributions(scoring.load_nested_fit(reader, nested_record))


def _check_model_rows(
    reader: StudyContext, records: list[Record], rows: list[dict[str, Any]]
) -> CheckResult:
    """Check the `rows` of one model in one cell. `records` follows `_REQUIRED_STAGES`."""
    from sklearn.metrics import roc_auc_score

    result = CheckResult()
    _, _, scores_record, nested_record = records
    with result.capture_errors(nested_record.path):
        cell_table, fold_table, score_table, predictor_table = map(reader.cache.load_table, records)
        labels = cell_table["label"].to_numpy()
        predictors = {
            name: predictor_table[name].to_numpy() for name in predictor_table.column_names
        }
        score_matrix = np.column_stack([column.to_numpy() for column in score_table.columns])
        out_of_fold_scores = get_out_of_fold_scores(score_matrix, fold_table["fold"].to_numpy())
        result.expect_true(
            np.array_equal(out_of_fold_scores, predictors["model"]),
            f"the scores in store/{scores_record.path} differ from those in {nested_record.path}",
        )
        aurocs = {name: roc_auc_score(labels, values) for name, values in predictors.items()}
        intervals = {
            row["estimator"]: row
            for row in _recompute_intervals(reader, nested_record, labels, predictors, rows[0])
        }
        for row in rows:
            estimator = row["estimator"]
            recomputed = {
                **intervals[estimator],
                "composition_auroc": aurocs["composition"],
                "model_auroc": aurocs["model"],
                "combined_auroc": aurocs[estimator],
                "contribution": aurocs[estimator] - aurocs["composition"],
            }
            row_label = f"{row['dataset']} {row['arm']} {row['model']} {estimator}"
            for column in _list_checked_columns(nested_record):
                label = f"results/nested_auroc.tsv, {row_label}: {column}"
                result.expect_close(label, row[column], recomputed[column], ROUNDING_TOLERANCE)
    return result
