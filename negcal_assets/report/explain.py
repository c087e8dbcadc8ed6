"""The text of `negcal explain`: one cell's results, their lineage and why they last changed."""

import json
from collections.abc import Iterator
from functools import cache

from negcal_assets.core.formatting import (
    ESTIMATOR_NAMES,
    format_count,
    format_name_list,
    format_table,
    format_with_interval,
)
from negcal_assets.core.verdict import Verdict
from negcal_assets.pipeline.context import StudyContext, get_if_cached
from negcal_assets.pipeline.stages import scoring
from negcal_assets.pipeline.stages.comparisons import list_cell_models
from negcal_assets.report.study_summary import SIMULATED_DATA_NOTICE
from negcal_assets.stats.verdict import add_verdicts
from negcal_assets.storage.cache import StaleError
from negcal_assets.storage.lineage import RecordLookup, collect_ancestors, collect_input_files
from negcal_assets.storage.records import ChangeCode, Record
from negcal_assets.storage.run_directory import OUT_OF_DATE_FILE, RESULTS_DIRECTORY

# In the order in which they are printed: last stage first.
STAGE_DESCRIPTIONS = {
    "nested_auroc": "the baseline fitted with and without the model's score",
    "scores": "each window scored by fits that did not see its fold",
    "folds": "each window's fold",
    "negatives": "each positive beside its negative",
    "site_pool": "the sites of the cell line's datasets",
    "windows": "a window for each peak",
    "fold_map": "each chromosome's fold",
    "regions": "the annotation's region classes",
    "genome": "the genome",
}


def explain_cell(reader: StudyContext, dataset: str, arm: str) -> str:
    """Return the results, history, steps, input files and packages of one cell, as plain text.

    `dataset` and `arm` must be in the study. A stale, skipped or failed cell is reported as such.
    """
    definition, lookup = reader.datasets[dataset], cache(reader.cache.store.load_record)
    paragraphs = [SIMULATED_DATA_NOTICE] if reader.study.simulated else []
    paragraphs.append(
        f"{dataset} ({definition.protein} in {definition.cell_line}), against {arm} negatives"
    )
    final_paths, warnings = _get_cell_status(reader, dataset, arm)
    paragraphs += warnings
    if ancestors := collect_ancestors(lookup, final_paths):
        # Other datasets' windows are inputs only as donors, so only their files are listed.
        records = [record for record in ancestors.values() if not _is_donor(record, dataset)]
        records.sort(key=_get_stage_index)
        paragraphs += [
            _format_contributions([ancestors[path] for path in final_paths if path in ancestors]),
            _format_ledger(records),
            _format_section("Why it last changed", _describe_changes(lookup, records, final_paths)),
            _format_section("How it was made, last step first", _describe_steps(lookup, records)),
            _format_section("Input files", _describe_files(list(ancestors.values()), records)),
            _format_section("Packages", _describe_packages(records)),
        ]
    return "\n\n".join(filter(None, paragraphs))


def find_root_causes(lookup: RecordLookup, record: Record) -> Iterator[tuple[list[str], str]]:
    """Yield each change that triggered the last build of `record`, as (paths, message).

    `paths` runs from the record in which the change occurred to `record` itself.
    """
    for change in record.changes:
        is_input_change = change.code == ChangeCode.INPUT_CHANGED
        input_record = lookup(change.input_path) if is_input_change else None
        if input_record is None:
            yield [record.path], change.message
        elif input_record.built_at > record.built_at:
            message = f"{change.message} (it has been rebuilt since, so the cause is not kept)"
            yield [record.path], message
        else:
            for paths, message in find_root_causes(lookup, input_record):
                yield [*paths, record.path], message


def _list_models(reader: StudyContext, dataset: str, arm: str) -> list[str]:
    """Return the cell's models, or one empty name for a study that has none."""
    models = get_if_cached(reader, list_cell_models, dataset, arm) or reader.study.model_specs
    return list(models) or [""]


def _get_cell_status(reader: StudyContext, dataset: str, arm: str) -> tuple[list[str], list[str]]:
    """Return the path of each model's most downstream stored record, and the cell's warnings."""
    cell_paths = [f"folds/{dataset}/{arm}", f"negatives/{dataset}/{arm}", f"windows/{dataset}"]
    final_paths, warnings = [], []
    for model in _list_models(reader, dataset, arm):
        model_paths = [f"{stage}/{model}/{dataset}/{arm}" for stage in ("nested_auroc", "scores")]
        records = list(filter(None, map(reader.cache.store.load_record, model_paths + cell_paths)))
        try:
            current_record = folds_record = scoring.get_scorable_folds(reader, dataset, arm)
            if model and folds_record.ok:
                current_record = scoring.build_nested_auroc(reader, dataset, arm, model)
        except StaleError as error:
            caveat = "\nWhat follows is of the last build, not of the study as it now is."
            warnings.append(f"OUT OF DATE: {error}{caveat if records else ''}")
        else:
            if not current_record.ok:
                label = "FAILED" if current_record.failed else "Left out"
                if folds_record.ok:
                    label += f" for {model}"
                warnings.append(f"{label}: {current_record.reason}")
                # Records downstream of the failed or skipped stage are from an earlier study.
                origins = [record for record in records if record.reason == current_record.reason]
                cell_records = [record for record in records if record.path in cell_paths]
                records = origins[-1:] or cell_records
        if records:
            final_paths.append(records[0].path)
    if (reader.run_directory / RESULTS_DIRECTORY / OUT_OF_DATE_FILE).exists():
        warnings.append("The tables in results/ are older than the study. Run it again.")
    return list(dict.fromkeys(final_paths)), list(dict.fromkeys(warnings))


def _format_contributions(final_records: list[Record]) -> str:
    nested_records = {
        record.path.split("/")[1]: record  # nested_auroc/<model>/<dataset>/<arm>
        for record in final_records
        if "contributions" in record.metadata
    }
    contributions = add_verdicts(scoring.list_contributions(nested_records))
    rows = [
        [
            row["model"],
            ESTIMATOR_NAMES[row["estimator"]],
            f"{row['pairs']:,}",
            *(f"{row[f'{name}_auroc']:.4f}" for name in ("composition", "model", "combined")),
            format_with_interval(row["contribution"], row["ci_low"], row["ci_high"]),
            Verdict(row["verdict"]).label,
        ]
        for row in contributions
    ]
    if not rows:
        return ""
    header = ["model", "estimator", "pairs", "composition", "model alone", "combined"]
    table = format_table([*header, "contribution (95% interval)", "verdict"], rows)
    causes = dict.fromkeys(row["note"] for row in contributions if row["note"])
    return "\n".join(
        [
            table,
            "These are AUROCs. The contribution is combined less composition.",
            "Unless cross-fitted, it is judged against what composition-only models appear to add.",
            *(f"Not assessable: {cause}." for cause in causes),
        ]
    )


def _format_ledger(records: list[Record]) -> str:
    """Return a sentence on the first non-empty ledger in `records`, or "" if there is none."""
    for record in records:
        if ledger := record.metadata.get("ledger"):
            counts = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(ledger.items()))
            return f"Of {format_count(sum(ledger.values()), 'input row')}: {counts}."
    return ""


def _describe_changes(
    lookup: RecordLookup, records: list[Record], final_paths: list[str]
) -> Iterator[str]:
    for record in records:
        if record.path not in final_paths:
            continue
        if [change.code for change in record.changes] == [ChangeCode.FIRST_BUILD]:
            yield f"{record.path} was first built on {record.built_at}, and has not changed since."
            continue
        yield f"{record.path} was rebuilt on {record.built_at}, because:"
        chains_by_cause: dict[str, list[list[str]]] = {}
        for chain, cause in find_root_causes(lookup, record):
            chains_by_cause.setdefault(cause, []).append(chain)
        for cause, chains in chains_by_cause.items():
            origins = format_name_list(dict.fromkeys(chain[0] for chain in chains), 3)
            intermediate_paths = ", then ".join(min(chains, key=len)[1:-1])
            effects = f", which changed {intermediate_paths}" if intermediate_paths else ""
            yield f"  in {origins}, {cause}{effects}."


def _describe_steps(lookup: RecordLookup, records: list[Record]) -> Iterator[str]:
    for record in records:
        description = STAGE_DESCRIPTIONS.get(_get_stage(record))
        yield f"{record.path}: {description}" if description else record.path
        yield f"  stage version {record.version}, built {record.built_at}, key {record.key}"
        if record.inputs or record.files:
            files = [f"the {role} file" for role in record.files]
            yield f"  from {format_name_list([*files, *record.inputs], 4)}"
        for path, digest in record.inputs.items():
            if (input_record := lookup(path)) is None or input_record.digest != digest:
                yield f"  {path} is no longer what this step used"
        settings = [f"{name} = {_format_setting(value)}" for name, value in record.settings.items()]
        if settings:
            yield f"  with {', '.join(settings)}"
        for gate, error in record.gates.items():
            yield f"  gate {gate} FAILED: {error}" if error else f"  gate {gate} passed"
        yield from (f"  {line}" for line in record.metadata.get("traceback", "").splitlines())


def _describe_files(all_records: list[Record], cell_records: list[Record]) -> Iterator[str]:
    """Yield the input files of `cell_records`, then those that only the donors' records read."""
    cell_files = collect_input_files(cell_records)
    for location, (role, sha256) in (cell_files | collect_input_files(all_records)).items():
        label = role if location in cell_files else f"another dataset's {role}"
        yield f"{label}: {location}"
        yield f"  SHA-256 {sha256}" if sha256 else "  could not be read"


def _describe_packages(records: list[Record]) -> Iterator[str]:
    paths_by_versions: dict[str, list[str]] = {}
    for record in records:
        versions = ", ".join(f"{name} {version}" for name, version in record.packages.items())
        paths_by_versions.setdefault(versions, []).append(record.path)
    for versions, paths in paths_by_versions.items():
        yield versions + (f" (for {', '.join(paths)})" if len(paths_by_versions) > 1 else "")


def _format_setting(value: object) -> str:
    if isinstance(value, list | dict) and len(value) > 6:
        return f"[{format_name_list(map(str, value), 3)}]"
    return value if isinstance(value, str) else json.dumps(value)


def _is_donor(record: Record, dataset: str) -> bool:
    """Return whether `record` holds the windows of a dataset other than `dataset`."""
    return record.path.startswith("windows/") and record.path != f"windows/{dataset}"


def _get_stage(record: Record) -> str:
    return record.path.partition("/")[0]


def _get_stage_index(record: Record) -> int:
    """Return the index of the record's stage in STAGE_DESCRIPTIONS. Other stages sort last."""
    stage = _get_stage(record)
    return [*STAGE_DESCRIPTIONS, stage].index(stage)


def _format_section(title: str, lines: Iterator[str]) -> str:
    return "\n".join([f"{title}:", *(f"  {line}" for line in lines)])
