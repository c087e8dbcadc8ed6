"""The asset graph of one study."""

from collections.abc import Callable
from functools import partial

import dagster as dg

from negcal_assets.config.study import Study
from negcal_assets.defs.assets.controls import define_control_assets
from negcal_assets.defs.assets.inputs import define_input_assets, define_site_pool_asset
from negcal_assets.defs.assets.partitioned import define_cell_assets, define_dataset_assets
from negcal_assets.defs.assets.report import define_report_asset
from negcal_assets.defs.assets.spans import define_spans_asset
from negcal_assets.defs.partitions import define_cell_partitions
from negcal_assets.pipeline import stage_table
from negcal_assets.pipeline.steps import PlannedStep, plan_steps


def build_study_assets(
    study: Study, backfill_policy: dg.BackfillPolicy | None = None
) -> list[dg.AssetsDefinition]:
    """Return one definition per step of `study`. By default, a backfill is one run per step."""
    policy = backfill_policy or dg.BackfillPolicy.single_run()
    cell_partitions = define_cell_partitions(study.arms)
    factories: dict[stage_table.Step, Callable[[PlannedStep], dg.AssetsDefinition]] = {
        stage_table.INPUTS_STEP: define_input_assets,
        stage_table.WINDOWS_STEP: partial(define_dataset_assets, policy=policy),
        stage_table.SITE_POOL_STEP: define_site_pool_asset,
        stage_table.CELLS_STEP: partial(
            define_cell_assets, partitions=cell_partitions, policy=policy
        ),
        stage_table.SPANS_STEP: define_spans_asset,
        stage_table.CONTROLS_STEP: define_control_assets,
        stage_table.REPORT_STEP: define_report_asset,
    }
    return [factories[planned.step](planned) for planned in plan_steps(study)]
