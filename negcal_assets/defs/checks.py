"""The checks of `negcal verify`, as asset checks on `spans`. An update does not run them."""

from collections.abc import Iterator

import dagster as dg

from negcal_assets.defs.assets.specs import CPU_QUEUE, QUEUE_TAG
from negcal_assets.defs.resources import RUN_DIRECTORY_RESOURCE_KEY, open_study
from negcal_assets.verification.suite import CHECKS, format_check_details, run_checks


@dg.multi_asset_check(
    name="verification",
    description="Recomputes the results from the stored evidence.",
    specs=[
        dg.AssetCheckSpec(name, asset="spans", description=check.description)
        for name, check in CHECKS.items()
    ],
    can_subset=True,
    required_resource_keys={RUN_DIRECTORY_RESOURCE_KEY},
    op_tags={QUEUE_TAG: CPU_QUEUE},
)
def run_verification_checks(
    context: dg.AssetCheckExecutionContext,
) -> Iterator[dg.AssetCheckResult]:
    names = {key.name for key in context.selected_asset_check_keys}
    with open_study(context, retry_failures=False) as (study_context, workers):
        check_results = run_checks(study_context.run_directory, workers, names=names)
    for name, result in check_results.items():
        lines = [f"{result.verdict.capitalize()}.", *format_check_details(result)]
        yield dg.AssetCheckResult(
            asset_key="spans",
            check_name=name,
            passed=not result.failed,
            description="\n".join(lines),
            metadata={
                "result": result.verdict,
                "assertions": result.assertion_count,
                "needed": result.required_count,
            },
        )
