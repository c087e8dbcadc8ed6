"""Controls select arms by their protocols' declared properties, never by their names."""

from dataclasses import replace

import numpy as np
import pandas as pd

from negcal_assets.controls import position, region, strand
from negcal_assets.controls.base import MEASUREMENT_COLUMNS, ControlInputs
from negcal_assets.core.settings import Settings
from negcal_assets.negatives.registry import PROTOCOLS
from negcal_assets_tests.controls.helpers import build_panel, get_row

RENAMED_PROTOCOLS = {
    "matched": PROTOCOLS["gc"],
    "donated": PROTOCOLS["bias_aware"],
    "permuted": PROTOCOLS["shuffled"],
}


def build_arm_inputs(protocols):
    panel = build_panel(np.ones((1, len(protocols))), arms=list(protocols))
    return ControlInputs(panel, protocols=protocols)


def plan_by_arm(control_module):
    plan = control_module.plan_cells(build_arm_inputs(RENAMED_PROTOCOLS), Settings())
    return {arm: arguments for (_, arm), arguments in plan.items()}


def test_region_measures_only_genomic_arms():
    assert plan_by_arm(region) == {"matched": {}, "donated": {}}


def test_strand_refits_only_arms_that_inherit_the_strand():
    assert plan_by_arm(strand) == {"matched": {"refit": True}, "donated": {"refit": False}}


def test_position_recenters_only_arms_without_donors():
    is_recentered = {arm: plan["recentre"] for arm, plan in plan_by_arm(position).items()}
    assert is_recentered == {"matched": True, "donated": False, "permuted": True}


def test_genomic_controls_are_skipped_without_a_genomic_arm():
    inputs = build_arm_inputs({"permuted": PROTOCOLS["shuffled"]})
    for control in (region.CONTROL, strand.CONTROL):
        assert "positions on a genome" in control.get_skip_reason(inputs.panel, inputs.protocols)


def test_benchmark_arm_named_after_a_protocol_is_not_genomic():
    assert ControlInputs(build_panel(np.ones((1, 2)), arms=["gc", "dinuc"])).genomic_arms == []


def test_untested_strand_note_lists_the_registered_protocols(monkeypatch):
    measurement = ("D00", "donated", "own_strand", "", "", "share_of_negatives", 1.0)
    inputs = replace(
        build_arm_inputs({"donated": PROTOCOLS["bias_aware"]}),
        measurements=pd.DataFrame([measurement], columns=MEASUREMENT_COLUMNS),
    )

    def get_note():
        table = strand.CONTROL.build_table(inputs)
        return get_row(table, variant="own_strand", measure="kept_minus_placebo").note

    assert get_note() == "it is tested on gc and dinuc, and neither is a span arm"
    monkeypatch.setitem(PROTOCOLS, "matched", PROTOCOLS["gc"])
    assert get_note() == "it is tested on gc, dinuc and matched, and none is a span arm"
