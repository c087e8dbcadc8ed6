"""Scores that the user made elsewhere for a study's cells."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from negcal_assets.config.study import is_url
from negcal_assets.core.errors import InputError
from negcal_assets.evaluation.cell import ModelScores
from negcal_assets.evaluation.score_matching import join_scores
from negcal_assets.evaluation.score_sources import ScoreSource, fill_placeholders
from negcal_assets.pipeline.context import StudyContext, memoize_per_context
from negcal_assets.pipeline.stages import cells
from negcal_assets.readers.scores import ScoreFile
from negcal_assets.readers.text_table import TextTable
from negcal_assets.readers.window_fields import encode_in_natural_order, parse_window_fields


def list_score_locations(
    context: StudyContext, dataset: str, arm: str, model: str
) -> dict[str, str]:
    """Return the cell's score files by role. There may be none where the path has a placeholder."""
    pattern = context.study.scores[model]
    if is_url(pattern):
        return {"scores 1": fill_placeholders(pattern, dataset, arm)}
    paths = _get_score_source(context, model).list_files(dataset, arm)
    return {f"scores {number}": str(path) for number, path in enumerate(paths, 1)}


def get_varying_keys(context: StudyContext) -> list[str]:
    """Return those of `dataset` and `arm` that a score file needs to identify its cell."""
    counts = {"dataset": len(context.datasets), "arm": len(context.study.arms)}
    return [key for key, count in counts.items() if count > 1]


def load_supplied_scores(
    context: StudyContext, dataset: str, arm: str, model: str
) -> tuple[ModelScores, list[str]] | None:
    """Return the cell's scores and notes for the user, or None if the files are for other cells.

    Raises:
        InputError: The files are invalid, do not say how the scores were made, or miss a window.
    """
    locations = list_score_locations(context, dataset, arm, model).values()
    paths: list[Path] = [context.get_local_path(location) for location in locations]
    table = cells.load_export_table(context, dataset, arm)
    is_sampled = cells.get_dataset_source(context.study).is_sampled
    file = _get_score_source(context, model).select_rows(
        paths, dataset, arm, get_varying_keys(context), table if is_sampled else None
    )
    if file is None:
        return None
    is_held_out = cells.has_split(context, dataset, arm)
    fold_names = cells.build_folds(context, dataset, arm).metadata.get("fold_names")
    windows = _parse_windows(table, file, fold_names, is_held_out)
    joined = join_scores(file, windows)
    joined.validate_origin(is_held_out=is_held_out)
    is_evaluated = windows["split"].to_numpy() if is_held_out else np.ones(len(windows), bool)
    if (is_missing := is_evaluated & ~joined.columns.is_scored).any():
        raise InputError(
            f"{file.table.source} lacks scores for {is_missing.sum():,} of {is_evaluated.sum():,} "
            f"windows, such as {windows['id'][int(is_missing.argmax())]}. Export them again, and "
            "score them all."
        )
    fold_names = [] if is_held_out else encode_in_natural_order(windows["fold"])[1]
    return joined.to_model_scores(is_evaluated, fold_names, is_held_out=is_held_out)


@memoize_per_context
def _get_score_source(context: StudyContext, model: str) -> ScoreSource:
    return ScoreSource(model, context.study.scores[model])


def _parse_windows(
    table: pa.Table, file: ScoreFile, benchmark_fold_names: list[str] | None, is_held_out: bool
) -> pa.Table:
    """Return the window fields to join to, with folds named as `file` names them."""
    frame = table.to_pandas()
    if is_held_out:  # the folds of the test rows are not those that the model was trained with
        del frame["fold"]
    elif benchmark_fold_names and file.fold_names == set(benchmark_fold_names):
        frame["fold"] = np.array(benchmark_fold_names)[frame.fold]
    return parse_window_fields(TextTable.from_columns("the windows", frame.items()))
