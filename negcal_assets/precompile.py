"""Fill numba's on-disk cache, so that no worker of the first run has to compile a kernel.

Run it once after installation: `python -m negcal_assets.precompile`.
"""

import os
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from negcal_assets.api import audit
from negcal_assets.config.study import parse_study
from negcal_assets.negatives.registry import PROTOCOLS
from negcal_assets.pipeline import study_setup
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import cells, scoring
from negcal_assets.sources.simulated import write_simulated_study
from negcal_assets.storage.run_directory import initialize_run_directory


def compile_kernels(scratch_directory: Path) -> None:
    """Run every arm and an audit on a tiny simulated study, which gives the real signatures."""
    os.environ["NEGCAL_CACHE"] = str(scratch_directory / "cache")
    fields = write_simulated_study(scratch_directory, proteins=2, sites=80)
    fields |= {"arms": list(PROTOCOLS), "min_pairs": 10, "models": ["kmer2", "kmer4", "kmer5"]}
    run_directory = scratch_directory / "run"
    initialize_run_directory(run_directory)
    study_setup.set_up_study(
        run_directory, parse_study(fields, scratch_directory, (), "the simulated study")
    )
    context, dataset = StudyContext(run_directory, can_build=True), "SIM01_simB"
    for arm, model in product(context.study.arms, context.study.model_specs):
        scoring.build_nested_auroc(context, dataset, arm, model)
    windows = cells.load_windows_table(context, dataset, "gc").select(["sequence", "label"])
    # Out of order, the rows also need the nearest-neighbour search for their pairs.
    audit(windows.to_pandas().sample(frac=1, random_state=0), progress=False)


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        compile_kernels(Path(directory))
