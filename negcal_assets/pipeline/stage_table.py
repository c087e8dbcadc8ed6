"""The one table of a study's stages. The asset graph and the update order derive from it.

To add a stage, write its build function in `stages/`, and add a row below its dependencies.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from negcal_assets.pipeline.gates import GATE_DESCRIPTIONS
from negcal_assets.pipeline.stages import cells, comparisons, controls, inputs, results, scoring
from negcal_assets.pipeline.stages.dataset_sources.peaks import build_site_pools
from negcal_assets.pipeline.stages.reference import build_genome, build_regions

ROLL_UP_GATE = "every_cell_passed"


class Partitioning(Enum):
    """The unit for which a stage stores a result. It sets the signature of `Stage.build`."""

    NONE = auto()
    """`build(context)` returns a Record, or a list of them."""
    DATASET = auto()
    """`build(context, dataset)` returns a Record."""
    CELL = auto()
    """`build(context, dataset, arm)` returns a Record."""
    CELL_AND_MODEL = auto()
    """`build(context, dataset, arm, model)` returns a Record. Each model group has an asset."""
    CONTROL = auto()
    """`build(context, workers, names, report_progress)` returns a Record by control name. Each
    control has an unpartitioned asset."""


class Resource(Enum):
    """The hardware that a stage needs. On a cluster, it selects the queue."""

    CPU = auto()
    MODEL_DEVICE = auto()
    """A GPU for a neural model, and a CPU for any other."""


class Step(NamedTuple):
    """The stages that run together as one Dagster op.

    Attributes:
        name: The op's name.
        label: The name of its progress bar, and the tag of its runs.
        publishes: It writes files outside the store, so every update runs it.
    """

    name: str
    label: str
    publishes: bool = False


INPUTS_STEP = Step("study_inputs", "inputs")
WINDOWS_STEP = Step("windows", "windows")  # holds every DATASET stage
SITE_POOL_STEP = Step("site_pool", "site_pool")
CELLS_STEP = Step("cells", "cells")  # holds every CELL and CELL_AND_MODEL stage
SPANS_STEP = Step("spans", "results", publishes=True)
CONTROLS_STEP = Step("control_tables", "controls", publishes=True)
REPORT_STEP = Step("report", "report", publishes=True)


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One row of the stage table.

    Attributes:
        name: A component of the asset key. Users and stored run histories depend on it.
        dependencies: The names of the upstream stages.
        group: The asset group. The UI sorts groups by name, hence the letter prefix.
        build: Returns the stage's result, and computes it if it is stale. See `Partitioning`.
            It is None if the function is in a higher layer, where `defs` binds it.
        gates: The description of each gate by name. Each is shown as an asset check.
        kinds: The technology badges that the UI shows on the asset.
    """

    name: str
    description: str
    dependencies: tuple[str, ...] = ()
    partitioning: Partitioning = Partitioning.NONE
    step: Step
    group: str
    build: Callable[..., Any] | None
    gates: Mapping[str, str] = field(default_factory=dict)
    resource: Resource = Resource.CPU
    kinds: tuple[str, ...] = ("python", "parquet")

    def run(self, *args: Any) -> Any:
        """Return `build(*args)`."""
        assert self.build is not None, f"stage {self.name} has no build function bound"
        return self.build(*args)


def _describe_gates(*names: str) -> dict[str, str]:
    return {name: GATE_DESCRIPTIONS[name] for name in names}


STAGES: tuple[Stage, ...] = (
    Stage(
        name="datasets",
        description="One row is a dataset: its protein, cell line and peak file.",
        step=INPUTS_STEP,
        group="a_inputs",
        build=inputs.build_datasets,
        kinds=("python",),
    ),
    Stage(
        name="genome",
        description="The genome, packed and memory-mapped. It is cached by content.",
        step=INPUTS_STEP,
        group="a_inputs",
        build=build_genome,
        kinds=("python",),
    ),
    Stage(
        name="regions",
        description="One row is an interval of 5' UTR, 3' UTR, CDS, non-coding exon or intron. "
        "The annotation is first validated against the genome.",
        dependencies=("genome",),
        step=INPUTS_STEP,
        group="a_inputs",
        build=build_regions,
        kinds=("python",),
    ),
    Stage(
        name="fold_map",
        description="One row is a chromosome and its fold. An `auto` map is balanced once, then "
        "frozen.",
        dependencies=("datasets", "regions"),
        step=INPUTS_STEP,
        group="a_inputs",
        build=inputs.build_fold_map,
        kinds=("python",),
    ),
    Stage(
        name="windows",
        description="One row is an input peak, with its window or the reason why it has none.",
        dependencies=("datasets", "genome", "regions", "fold_map"),
        partitioning=Partitioning.DATASET,
        step=WINDOWS_STEP,
        group="b_positives",
        build=cells.build_windows,
        gates=_describe_gates("ledger_adds_up"),
    ),
    Stage(
        name="site_pool",
        description="One row is a window of a protein in a cell line, for the arms that sample "
        "negatives from other proteins' sites.",
        dependencies=("windows",),
        step=SITE_POOL_STEP,
        group="b_positives",
        build=build_site_pools,
    ),
    Stage(
        name="negatives",
        description="One row is a window: each positive, then its negative under this arm.",
        dependencies=("windows", "site_pool", "fold_map"),
        partitioning=Partitioning.CELL,
        step=CELLS_STEP,
        group="c_negatives",
        build=cells.build_negatives,
        gates=_describe_gates("ledger_adds_up", "classes_balance", "protocol_holds"),
    ),
    Stage(
        name="folds",
        description="One row is a window's fold, which is its chromosome's.",
        dependencies=("negatives",),
        partitioning=Partitioning.CELL,
        step=CELLS_STEP,
        group="c_negatives",
        build=cells.build_folds,
        gates=_describe_gates("folds_are_blocked"),
    ),
    # Both score assets are views of one stored score matrix.
    Stage(
        name="oof_scores",
        description="One row is a window's score from the model that was trained without its fold.",
        dependencies=("folds",),
        partitioning=Partitioning.CELL_AND_MODEL,
        step=CELLS_STEP,
        group="d_kmer_models",
        build=scoring.build_scores,
        gates=_describe_gates("scored_once"),
        resource=Resource.MODEL_DEVICE,
    ),
    Stage(
        name="cross_fit_scores",
        description="One row is a window's scores from the models that were trained without its "
        "fold and one other.",
        dependencies=("oof_scores",),
        partitioning=Partitioning.CELL_AND_MODEL,
        step=CELLS_STEP,
        group="d_kmer_models",
        build=scoring.build_scores,
        resource=Resource.MODEL_DEVICE,
    ),
    Stage(
        name="nested_auroc",
        description="One row is a model and an estimator, with the AUROC that the model adds "
        "beyond a linear composition baseline.",
        dependencies=("cross_fit_scores",),
        partitioning=Partitioning.CELL_AND_MODEL,
        step=CELLS_STEP,
        group="d_kmer_models",
        build=comparisons.build_model_result,
    ),
    Stage(
        name="spans",
        description="One row is a model and an estimator, with the ratio of its largest arm mean "
        "to its smallest. Materialising it writes every table in `results/`.",
        dependencies=("nested_auroc",),
        step=SPANS_STEP,
        group="e_results",
        build=results.build_spans,
        gates={ROLL_UP_GATE: "No cell failed, and none is missing."},
        kinds=("python", "pandas"),
    ),
    Stage(
        name="controls",
        description="One row is a statistic over the panel.",
        dependencies=("spans",),
        partitioning=Partitioning.CONTROL,
        step=CONTROLS_STEP,
        group="f_controls",
        build=controls.build_controls,
        kinds=("python", "pandas"),
    ),
    Stage(
        name="report",
        description="One page for a reviewer, which opens offline: the result, figures, tables "
        "and methods.",
        dependencies=("spans", "controls"),
        step=REPORT_STEP,
        group="g_report",
        build=None,
        kinds=("python",),
    ),
)


def get_stages_by_step() -> dict[Step, list[Stage]]:
    """Return the stages of each step. Both are in table order, which is the update order."""
    stages_by_step: dict[Step, list[Stage]] = {}
    for stage in STAGES:
        stages_by_step.setdefault(stage.step, []).append(stage)
    return stages_by_step
