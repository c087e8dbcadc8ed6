"""The one rule that decides whether a contribution is a gain beyond linear composition."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from negcal_assets.core.verdict import Verdict

NULL_MODELS = ("kmer1", "kmer2")  # the baseline spans them, so their true contribution is zero
NULL_MODEL = "kmer2"  # its estimate is the floor of a biased estimator
BASELINE_MODEL = "composition"  # the baseline as a model, trained on a split's training rows
REFERENCE_MODELS = (*NULL_MODELS, BASELINE_MODEL)  # they calibrate the others, and make no claim
NO_FLOOR_NOTE = f"the two-stage estimate is biased, and its floor needs the model {NULL_MODEL}"


def add_verdicts(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return the contributions of one cell, or of one arm of a panel, with a `verdict` and `note`.

    A gain needs `ci_low` above zero and above the estimator's floor. If the score is used with its
    sign flipped, that is INVERTED instead.

    Args:
        rows: Each has `model`, `estimator`, `contribution`, `ci_low` and `is_inverted`. A `note`
            gives the cause that makes the row NOT_ASSESSABLE.
    """
    floors: dict[str, float] = {}
    for row in rows:
        # Both let a model gain from composition alone: two_stage by leaking the test fold's labels,
        # and held_out by training on more rows than the baseline has.
        if row["model"] in REFERENCE_MODELS and row["estimator"] != "cross_fit":
            floors[row["estimator"]] = max(row["contribution"], floors.get(row["estimator"], 0))
    if not any((row["model"], row["estimator"]) == (NULL_MODEL, "two_stage") for row in rows):
        floors.pop("two_stage", None)  # the 1-mer has fewer parameters, and understates the bias
    return [{**row, **_decide_verdict(row, floors.get(row["estimator"]))} for row in rows]


def _decide_verdict(row: Mapping[str, Any], floor: float | None) -> dict[str, str]:
    note = row.get("note", "")
    if note or math.isnan(row["ci_low"]):
        verdict = Verdict.NOT_ASSESSABLE
    elif row["model"] in REFERENCE_MODELS or row["ci_low"] <= (floor or 0):
        verdict = Verdict.NO_CLEAR_GAIN
    elif floor is None and row["estimator"] == "two_stage":
        verdict, note = Verdict.NOT_ASSESSABLE, NO_FLOOR_NOTE
    else:
        verdict = Verdict.INVERTED if row["is_inverted"] else Verdict.GAIN
    return {"verdict": verdict.value, "note": note}
