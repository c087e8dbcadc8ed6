"""The times of `negcal verify` and of the report, relative to that of the run.

python benchmarks/verify.py STUDY        a study file, or demo
"""

import argparse
import tempfile
from pathlib import Path

from measure import NEGCAL_COMMAND, describe_machine, measure_command, time_function

from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import results
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.report import publishing


def time_report(run_directory: Path) -> float:
    """Return the seconds to import matplotlib, draw the figures and write the report.

    The report gets a new context, because as a separate step it gathers the results again.
    """
    context = StudyContext(run_directory, can_build=True)
    results.build_spans(context)
    for record_path in (publishing.FIGURES_DIRECTORY, "report"):
        context.cache.store.delete_record(record_path)

    def rebuild_report() -> None:
        publishing.build_figures(context, WorkerPool(1))
        publishing.build_report(StudyContext(run_directory, can_build=True), WorkerPool(1))

    return time_function(rebuild_report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_directory = Path(temporary_directory, "run")
        worker_option = ["--workers", args.workers]
        command = [*NEGCAL_COMMAND, "run", args.study, "--out", run_directory, *worker_option]
        run_seconds = measure_command(command).seconds
        print(f"run: {run_seconds:.1f} s", flush=True)
        verify = measure_command([*NEGCAL_COMMAND, "verify", run_directory, *worker_option])
        print(f"verify: {verify.seconds:.1f} s, {verify.seconds / run_seconds:.0%} of the run")
        print(verify.stdout.splitlines()[-1])
        report_seconds = time_report(run_directory)
        overhead = report_seconds / (run_seconds - report_seconds)
        print(f"report, in one process: {report_seconds:.1f} s, {overhead:.0%} overhead")


if __name__ == "__main__":
    main()
