"""The Python API."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from negcal_assets.auditing import result
from negcal_assets.auditing.runner import AuditRunner
from negcal_assets.auditing.settings import AuditSettings, parse_models
from negcal_assets.core.errors import InputError
from negcal_assets.core.progress import show_progress_bars
from negcal_assets.evaluation.score_sources import ScoreLocations
from negcal_assets.readers.manifest import FILE_ROLES, ManifestEntry, read_manifest
from negcal_assets.readers.scores import CELL_COLUMNS
from negcal_assets.report.audit_summary import summarize_audit
from negcal_assets.report.audit_text import format_audit_html, format_audit_text
from negcal_assets.sources.cell_windows import resolve_names

type FilePath = str | PathLike[str]
type TableSource = FilePath | pd.DataFrame


class AuditResult(result.AuditTables):
    """An audit's tables, with their summary. It prints as text, and as HTML in a notebook."""

    @cached_property
    def summary(self) -> list[str]:
        """What the numbers mean, in a few sentences."""
        return summarize_audit(self)

    def __repr__(self) -> str:
        return "\n\n".join([format_audit_text(self), *self.notes])

    def _repr_html_(self) -> str:
        return format_audit_html(self)


def audit(
    windows: TableSource | None = None,
    models: Any = None,
    *,
    positives: TableSource | None = None,
    negatives: TableSource | None = None,
    test_positives: TableSource | None = None,
    test_negatives: TableSource | None = None,
    manifest: TableSource | None = None,
    genome: FilePath | None = None,
    score: str | Sequence[str] = (),
    scores: Mapping[str, ScoreLocations] | None = None,
    held_out: bool = False,
    group_column: str | None = None,
    width: int | None = None,
    dataset: str | None = None,
    arm: str | None = None,
    seed: int = 7,
    progress: bool = True,
) -> AuditResult:
    """Measure what each model adds beyond linear composition on a benchmark, and diagnose it.

    Give `windows`, or `positives` and `negatives`, or `manifest`. Each is a path or a DataFrame.

    Args:
        windows: A table with `sequence` (or a locus) and `label`.
        models: Model names (by default kmer4 and kmer2), or a mapping from a name to a
            scikit-learn-style estimator.
        positives: The positive windows, as FASTA, a table, or BED with `genome`.
        negatives: The negative windows.
        test_positives: The positive test rows. `positives` and `negatives` are then for training.
        test_negatives: The negative test rows.
        manifest: A table with the files of many datasets.
        genome: FASTA or 2bit, for windows that are given as loci.
        score: Columns of `windows` that hold your own scores.
        scores: Files or a DataFrame of your own scores, by model name.
        held_out: One model, trained on other rows, produced each of your scores.
        group_column: The column of genes, transcripts or other groups of dependent rows. By
            default it is `group`, if there is one.
        width: Centre each locus in a window of this many nt.
        dataset: Names the dataset, or selects one of several.
        arm: Names the arm, or selects one of several.
        seed: For training, and for folds that are assigned without coordinates.
        progress: Show progress bars for slow work.

    Returns:
        The tables, summary and notes of the audit.

    Raises:
        InputError: The input is invalid, or no dataset could be audited.
        NegcalError: A model failed on every dataset.
    """
    if scores is not None and not isinstance(scores, Mapping):
        raise InputError("scores maps a name to a file or DataFrame. For columns, give score.")
    for name, locations in (scores or {}).items():
        for location in locations if isinstance(locations, list | tuple) else [locations]:
            _parse_table_source(f"scores[{name!r}]", location)
    score_columns = [score] if isinstance(score, str) else list(dict.fromkeys(score))
    settings = AuditSettings(
        parse_models(models), score_columns, dict(scores or {}), held_out, width, seed, group_column
    )
    tables = (windows, positives, negatives, test_positives, test_negatives)
    entry = ManifestEntry(
        {
            role: _parse_table_source(role, table)
            for role, table in zip(FILE_ROLES, tables, strict=True)
            if table is not None
        },
        Path(genome).expanduser() if genome else None,
        {key: name for key, name in zip(CELL_COLUMNS, (dataset, arm), strict=True) if name},
    )
    entries = _list_entries(entry, manifest)
    display = show_progress_bars() if progress else nullcontext(lambda label, fraction: None)
    with display as report_progress:
        runner = AuditRunner(settings, report_progress)
        runner.audit_entries(entries)
    return AuditResult(runner.cells, runner.skipped, settings)


def _parse_table_source(parameter: str, source: Any) -> Path | pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"{parameter} is a {type(source).__name__}. Give a path or a pandas DataFrame."
        )
    return Path(source).expanduser()


def _list_entries(entry: ManifestEntry, manifest: TableSource | None) -> list[ManifestEntry]:
    """Return `entry` itself, or the rows of `manifest` that have the entry's names."""
    if manifest is None:
        entry.validate()
        return [entry]
    if entry.files:
        raise InputError("a manifest lists its own files. Give it, or the files, and not both.")
    rows = read_manifest(_parse_table_source("manifest", manifest), entry.genome)
    selected = [row for row in rows if entry.names.items() <= resolve_names(row, {}).items()]
    if not selected:
        raise InputError(f"the manifest has no row of {' '.join(entry.names.values())}.")
    return selected
