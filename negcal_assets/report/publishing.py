"""Cached builds of a run's `results/figures/` and `report.html`."""

from collections.abc import Callable
from pathlib import Path

from negcal_assets.core.files import compute_digest, write_atomically
from negcal_assets.pipeline.context import StudyContext, get_if_cached
from negcal_assets.pipeline.stages import results
from negcal_assets.pipeline.stages.reference import require_success
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.report import figures, study_page
from negcal_assets.report.data import ReportData
from negcal_assets.report.figure_layout import render_warmup_figure
from negcal_assets.storage.cache import StageOutput, StaleError
from negcal_assets.storage.records import Record
from negcal_assets.storage.run_directory import (
    REPORT_FILE,
    RESULTS_DIRECTORY,
    add_result_file,
    are_results_published,
)

FIGURES_DIRECTORY = "figures"
STAGE_VERSION = "2"  # increment it when a figure or the page's content changes, to rebuild both


def preload_matplotlib(workers: WorkerPool) -> None:
    """Start loading matplotlib in `workers`, and return without waiting."""
    for _ in range(min(workers.worker_count, len(figures.FIGURES))):
        workers.submit_background(render_warmup_figure)


def get_figure_path(context: StudyContext, file_name: str) -> Path:
    return context.run_directory / RESULTS_DIRECTORY / FIGURES_DIRECTORY / file_name


def build_figures(context: StudyContext, workers: WorkerPool) -> Record:
    """Write `results/figures/` unless it is current, and return the record of its checksums.

    Raises:
        StaleError: The figures or the results are stale, and `context` is read-only.
    """

    def compute() -> StageOutput:
        data = study_page.get_report_data(context)
        jobs = [(data, name) for name in figures.list_available_figures(data)]
        checksums = {}
        for (_, name), images in workers.map_unordered(context, _render_figure_job, jobs):
            for image_format, image in images.items():
                relative_path = f"{FIGURES_DIRECTORY}/{name}.{image_format}"
                add_result_file(context.run_directory, relative_path, image)
                checksums[relative_path] = compute_digest(image)
        return StageOutput(metadata={"files": dict(sorted(checksums.items()))})

    def are_files_intact(record: Record) -> bool:
        return are_results_published(context.run_directory, record.metadata["files"])

    spans_record = results.build_spans(context)
    return _get_or_write_files(
        context, FIGURES_DIRECTORY, compute, are_files_intact, spans_record, settings={}
    )


def build_report(context: StudyContext, workers: WorkerPool) -> Record:
    """Write the figures and `report.html` unless they are current, and return the page's record.

    Raises:
        StaleError: The report or one of its inputs is stale, and `context` is read-only.
        NegcalError: The figures or the page failed to build.
    """
    figures_record = require_success(build_figures(context, workers))
    report_path = context.run_directory / REPORT_FILE

    def compute() -> StageOutput:
        figure_svgs = {
            path.stem: get_figure_path(context, path.name).read_bytes()
            for path in map(Path, figures_record.metadata["files"])
            if path.suffix == ".svg"
        }
        page = study_page.build_study_page(context, figure_svgs)
        html = page.render_html().encode(errors="replace")
        write_atomically(report_path, html)
        return StageOutput(metadata={"page": compute_digest(html), "bytes": len(html)})

    def is_page_intact(record: Record) -> bool:
        return (
            report_path.is_file()
            and compute_digest(report_path.read_bytes()) == record.metadata["page"]
        )

    control_checksums = {
        path.name: compute_digest(path.read_bytes())
        for path in study_page.list_control_files(context)
    }
    record = _get_or_write_files(
        context, "report", compute, is_page_intact, figures_record, settings=control_checksums
    )
    return require_success(record)


def is_report_current(reader: StudyContext) -> bool:
    """Return whether the figures and `report.html` exist and match the current results."""
    return get_if_cached(reader, build_report, WorkerPool(1)) is not None


def _get_or_write_files(
    context: StudyContext,
    record_path: str,
    compute: Callable[[], StageOutput],
    are_files_intact: Callable[[Record], bool],
    input_record: Record,
    settings: dict[str, str],
) -> Record:
    """Like `ResultCache.get_or_compute`, for a stage that writes files outside the store.

    Its record holds only checksums, so it is invalid once `are_files_intact` returns False.
    """
    stored_record = context.cache.store.load_record(record_path)
    if stored_record and not (stored_record.ok and are_files_intact(stored_record)):
        if not context.cache.can_build:
            raise StaleError(
                f"{context.run_directory}: the {record_path} output is missing, modified or "
                "failed to build. Run the study to rebuild it."
            )
        context.cache.store.delete_record(record_path)
    return context.cache.get_or_compute(
        record_path,
        compute,
        version=STAGE_VERSION,
        inputs=[input_record],
        settings=settings,
        packages=["matplotlib"],
        feeds_results=False,
    )


def _render_figure_job(context: StudyContext, data: ReportData, name: str) -> dict[str, bytes]:
    """Adapt `render_figure` to `WorkerPool.map_unordered`, which passes a context first."""
    return figures.render_figure(data, name)
