"""The content of a study's report."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from negcal_assets.core.formatting import format_count, format_span, join_with_and
from negcal_assets.pipeline import gates
from negcal_assets.pipeline.context import StudyContext, memoize_per_context
from negcal_assets.pipeline.stages.cells import get_dataset_source
from negcal_assets.pipeline.stages.results import StudyResults, gather_results
from negcal_assets.report import methods_text, shared_text, tables
from negcal_assets.report.data import ReportData, select_fit_rows
from negcal_assets.report.page import ControlSection, Page
from negcal_assets.report.tables import Table
from negcal_assets.report.verdict_text import explain_unquoted_ratio
from negcal_assets.storage.lineage import collect_input_files
from negcal_assets.storage.run_directory import RESULTS_DIRECTORY, list_result_files
from negcal_assets.verification import published
from negcal_assets.verification.check_result import CheckResult
from negcal_assets.verification.null_gate import NULL_TOLERANCE, evaluate_null_gate

CONTROLS_DIRECTORY = "controls"
MAX_CONTROL_TABLE_ROWS = 300  # the control's file has the rest


@memoize_per_context
def get_report_data(context: StudyContext) -> ReportData:
    """Return the study's results in the form that the figures and the page use."""
    results = gather_results(context)
    # A benchmark's windows need not be paired, so its gaps are between the class means.
    statistic = "median" if get_dataset_source(context.study).is_sampled else "of_means"
    gap_columns = {f"gc_gap_{statistic}": "gc", f"dinuc_l1_{statistic}": "dinuc"}
    gaps = results.build_match_quality().reindex(columns=["dataset", "arm", *gap_columns])
    gaps = gaps.rename(columns=gap_columns)
    panel_gaps = gaps[gaps.dataset.isin(results.panel.datasets)]
    return ReportData.from_panel(
        results.panel,
        match_quality=panel_gaps if len(panel_gaps) else gaps,
        source_label="SIMULATED DATA" if context.study.simulated else "",
    )


def list_control_files(context: StudyContext) -> list[Path]:
    """Return the files that negcal wrote to `results/controls/` and that still exist."""
    results_directory = context.run_directory / RESULTS_DIRECTORY
    paths = (
        results_directory / name
        for name in list_result_files(results_directory)
        if name.startswith(f"{CONTROLS_DIRECTORY}/")
    )
    return [path for path in paths if path.is_file()]


def build_study_page(context: StudyContext, figure_svgs: Mapping[str, bytes]) -> Page:
    """Return the report of the study in `context`. `figure_svgs` has each figure's SVG by name."""
    study, results, data = context.study, gather_results(context), get_report_data(context)
    protein_count = len({dataset.protein for dataset in context.datasets.values()})
    comparison = published.compare_with_paper(results)
    baseline_sentences = [f"The baseline is {shared_text.BASELINE_DESCRIPTION}."]
    gap_description = shared_text.PAIRED_GAP_DESCRIPTION
    if not get_dataset_source(study).is_sampled:
        baseline_sentences.append(shared_text.LENGTH_FEATURE_NOTE)
        gap_description = shared_text.UNPAIRED_GAP_DESCRIPTION
    return Page(
        subject=(
            f"{format_count(len(context.datasets), 'dataset')} of "
            f"{format_count(protein_count, 'protein')}, under "
            f"{format_count(len(study.arms), 'choice')} of negatives"
        ),
        data=data,
        figure_svgs=figure_svgs,
        summary=list(_summarize_results(results, data)),
        notes=results.notes,
        arm_descriptions={arm: methods_text.summarize_arm(study, arm) for arm in study.arms},
        gap_description=gap_description,
        results_table=tables.build_results_table(results.nested_auroc),
        spans_table=tables.build_spans_table(results.spans),
        exclusion_tables=[_build_excluded_cells_table(results), _build_ledger_table(results)],
        gate_tables=[_build_gate_table(results)],
        gate_notes=[
            "A cell is one dataset in one arm. A cell that fails a gate gives no result.",
            _describe_null_gate(results),
        ],
        paper_tables=_build_paper_tables(comparison),
        paper_notes=_describe_paper_agreement(comparison),
        reporting_practices=[
            [_describe_negatives(context, arm) for arm in study.arms],
            [shared_text.describe_baseline_auroc(data)],
            baseline_sentences,
            _describe_baseline_orders(context),
            shared_text.describe_null_model(data),
        ],
        methods_text=_format_methods(results, data, protein_count),
        inputs_table=_build_inputs_table(results),
        controls=list(_build_control_sections(context)),
        is_simulated=study.simulated,
    )


def _summarize_results(results: StudyResults, data: ReportData) -> Iterator[str]:
    """Yield the report's opening paragraphs, with any warning about failed cells first."""
    if failed_count := len(results.failures.drop_duplicates(["dataset", "arm"])):
        yield shared_text.format_incomplete_warning(
            f"{format_count(failed_count, 'cell')} of {len(results.cells):,} failed or did not run"
        )
    span_arms, study = join_with_and(results.panel.span_arms), results.context.study
    if not data.primary_fits:
        if not study.model_specs:
            yield "Negatives were built, and no model was named."
        else:
            yield f"There is no panel: no dataset has a model's result in {span_arms}."
        return
    yield from shared_text.describe_contributions(data, results.spans)
    for fit in data.primary_fits:
        for row in select_fit_rows(results.ratios, *fit).dropna(subset="ratio").itertuples():
            reason = explain_unquoted_ratio(row.over_arm, row.over_arm_verdict)
            ratio = (
                f"not quoted, as {reason}"
                if reason
                else format_span(row.ratio, row.ci_low, row.ci_high)
            )
            yield f"For {row.model}, the ratio of {row.arm} over {row.over_arm} is {ratio}."
    if data.dataset_count < (total_count := len(results.context.datasets)):
        yield (
            f"These values rest on {data.dataset_count:,} of the {total_count:,} datasets: those "
            f"with at least {study.min_pairs:,} pairs and a result in {span_arms}."
        )


def _format_methods(results: StudyResults, data: ReportData, protein_count: int) -> str:
    study, total_count = results.context.study, len(results.context.datasets)
    fold_metadata = [
        record.metadata for record in results.records if "pairs_by_fold" in record.metadata
    ]
    sentences = methods_text.describe_design(study, total_count, protein_count, fold_metadata)
    if data.primary_fits and data.dataset_count < total_count:
        span_arms = join_with_and(results.panel.span_arms)
        sentences.append(f"The panel is those datasets that remained in {span_arms}.")
    if results.collapsed_datasets:
        sentences.append(
            f"One fold held over half of the rows of {join_with_and(results.collapsed_datasets)}."
        )
    sentences += shared_text.describe_estimation(results.nested_auroc, data)
    if ranked_models := dict.fromkeys(
        model for (*_, model), record in results.nested.items() if record.metadata.get("uses_ranks")
    ):
        sentences.append(
            f"The scores of {join_with_and(ranked_models)} entered the fits as rank-normal values."
        )
    sentences += [
        f"Control {section.name}: {section.description[0].lower()}{section.description[1:]}."
        for section in _build_control_sections(results.context)
        if section.table is not None
    ]
    return " ".join(sentences)


def _build_inputs_table(results: StudyResults) -> Table:
    input_files = collect_input_files(results.records)
    rows = [[role, location, sha256] for location, (role, sha256) in input_files.items()]
    return Table("Input files and their checksums", ["role", "location", "SHA-256"], rows)


def _build_excluded_cells_table(results: StudyResults) -> Table:
    """List the cells without a result, failures first. Arms with the same reason share a row."""
    cells = results.left_out.replace({"status": {"skipped": "left out"}})
    arms_by_reason = cells.groupby(["dataset", "model", "status", "reason"], sort=False).arm
    cells = arms_by_reason.agg(", ".join).reset_index()[list(cells)]
    cells = cells.sort_values("status", key=lambda status: status == "left out", kind="stable")
    if not cells.model.any():
        cells = cells.drop(columns="model")
    return tables.format_dataframe("Cells without a result", cells)


def _build_ledger_table(results: StudyResults) -> Table:
    """Count the input rows by ledger outcome and arm, most frequent outcome first."""
    study = results.context.study
    counts = results.build_ledger().groupby(["outcome", "arm"]).peaks.sum().unstack(fill_value=0)
    counts = counts[[arm for arm in study.arms if arm in counts]]
    counts = counts.loc[counts.sum(axis=1).sort_values(ascending=False).index].astype(int)
    rows = [
        [outcome.replace("_", " "), *(f"{count:,}" for count in arm_counts)]
        for outcome, arm_counts in counts.iterrows()
    ]
    title = f"What became of every input {get_dataset_source(study).input_unit}, by arm"
    return Table(title, ["outcome", *counts], rows, set(range(1, len(counts.columns) + 1)))


def _build_gate_table(results: StudyResults) -> Table:
    rows = [
        [
            gate,
            "passed" if passed.all() else "FAILED",
            f"{passed.sum():,} of {len(passed):,}",
            gates.GATE_DESCRIPTIONS[gate],
        ]
        for gate, passed in results.build_checks().groupby("check", sort=False).passed
    ]
    header = ["gate", "result", "held in", "what must hold"]
    return Table("Gates", header, rows, numeric_indices={2})


def _describe_null_gate(results: StudyResults) -> str:
    check_result = CheckResult()
    evaluate_null_gate(results.panel.compute_arm_means(), check_result)
    if check_result.verdict == "passed":
        check_result.notes.append(
            f"In no arm does the 2-mer's whole interval lie outside ±{NULL_TOLERANCE}."
        )
    return _format_check_result("The gate on the cross-fitted null", check_result)


def _describe_paper_agreement(comparison: published.PaperComparison) -> list[str]:
    check_result = CheckResult()
    published.evaluate_agreement(comparison, check_result)
    if not check_result.assertion_count:
        return check_result.notes
    return [_format_check_result("Agreement with the paper", check_result)]


def _format_check_result(title: str, check_result: CheckResult) -> str:
    """Return a paragraph with the verdict, the first three failures and the notes."""
    failures = [f"{message}." for message in check_result.failure_messages[:3]]
    return " ".join([f"{title}: {check_result.verdict}.", *failures, *check_result.notes])


def _build_paper_tables(comparison: published.PaperComparison) -> list[Table]:
    value_columns = [
        f"{prefix}{column}"
        for column in reversed(published.COMPARED_COLUMNS)
        for prefix in ("", "paper_")
    ]
    groups = comparison.rows.groupby(published.KEY_COLUMNS, sort=False)
    means = groups[value_columns].mean().assign(datasets=groups.size()).reset_index()
    dataset_rows = comparison.rows[["dataset", *published.KEY_COLUMNS, *value_columns]]
    return [
        tables.format_dataframe("Means over the datasets that have the paper's peak files", means),
        tables.format_dataframe("Each of those datasets", dataset_rows),
    ]


def _describe_negatives(context: StudyContext, arm: str) -> str:
    """Return a paragraph on how `arm` draws negatives, how well they match and what can differ."""
    protocol = context.study.protocols.get(arm)
    sentences = [
        f"{arm}: {methods_text.describe_arm(context.study, arm)}.",
        shared_text.describe_match_quality(get_report_data(context), arm),
        f"Left unmatched: {protocol.unmatched_properties}." if protocol else "",
    ]
    return " ".join(filter(None, sentences))


def _read_control_table(context: StudyContext, name: str) -> pd.DataFrame | None:
    """Read `results/controls/<name>.tsv`, or return None if negcal has written no such file."""
    path = context.run_directory / RESULTS_DIRECTORY / CONTROLS_DIRECTORY / f"{name}.tsv"
    if path not in list_control_files(context):
        return None
    return pd.read_csv(path, sep="\t", keep_default_na=False, na_values=[""])


def _build_control_sections(context: StudyContext) -> Iterator[ControlSection]:
    index_table = _read_control_table(context, "index")
    if index_table is None:
        return
    for row in index_table.fillna("").itertuples():
        table = None
        if (frame := _read_control_table(context, row.control)) is not None:
            table = tables.format_dataframe(
                f"results/{CONTROLS_DIRECTORY}/{row.control}.tsv",
                frame.dropna(axis=1, how="all"),
                MAX_CONTROL_TABLE_ROWS,
            )
        yield ControlSection(row.control, row.status, row.reason, row.description, table)


def _describe_baseline_orders(context: StudyContext) -> list[str]:
    """Return one sentence per arm on the order at which the baseline's AUROC stops rising."""
    table = _read_control_table(context, "baseline_order")
    stopping_rows = None if table is None else table[table.statistic == "stopped"]
    if stopping_rows is None or stopping_rows.empty:
        return [f"{shared_text.ORDER_NOT_CHECKED_NOTE} The control baseline_order checks it."]
    sentences = []
    for arm, rows in stopping_rows.groupby("arm", sort=False):
        orders = rows.variant.str.replace("_", " ")
        plateau_orders = orders[rows.value == 1]
        if len(plateau_orders):
            trend = f"shows no clear rise at {plateau_orders.iloc[0]}"
        else:
            trend = f"still rises at {orders.iloc[-1]}, the highest that was tried"
        sentences.append(f"{arm}: the baseline's own out-of-fold AUROC {trend}.")
    return sentences
