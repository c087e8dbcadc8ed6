"""The verdict rule, on rows with known answers."""

import math

import pytest

from negcal_assets.stats.verdict import NO_FLOOR_NOTE, add_verdicts


def build_row(model="custom", estimator="cross_fit", ci_low=0.03, **fields):
    defaults = {"contribution": ci_low + 0.01, "is_inverted": False}
    return {"model": model, "estimator": estimator, "ci_low": ci_low, **defaults, **fields}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "gain"),
        ({"ci_low": 0}, "no_clear_gain"),
        ({"is_inverted": True}, "inverted"),
        ({"is_inverted": True, "ci_low": -0.01}, "no_clear_gain"),
        ({"ci_low": math.nan}, "not_assessable"),
        ({"note": "a cause"}, "not_assessable"),
        ({"model": "kmer2"}, "no_clear_gain"),
        ({"estimator": "held_out"}, "gain"),
    ],
)
def test_a_single_row_gets_the_expected_verdict(fields, expected):
    assert add_verdicts([build_row(**fields)])[0]["verdict"] == expected


@pytest.mark.parametrize(
    ("estimator", "reference", "floor", "expected"),
    [
        ("two_stage", "kmer2", 0.042, "no_clear_gain"),
        ("two_stage", "kmer2", 0.02, "gain"),
        ("held_out", "composition", 0.042, "no_clear_gain"),
        ("cross_fit", "kmer2", 0.042, "gain"),
    ],
)
def test_only_a_biased_estimator_has_a_floor(estimator, reference, floor, expected):
    rows = [build_row(estimator=estimator), build_row(reference, estimator, contribution=floor)]
    assert add_verdicts(rows)[0]["verdict"] == expected


def test_a_negative_floor_does_not_lower_the_threshold():
    rows = [build_row("custom", "two_stage", -0.01), build_row("kmer2", "two_stage", -0.05)]
    assert add_verdicts(rows)[0]["verdict"] == "no_clear_gain"


def test_the_1_mer_is_not_a_substitute_for_the_two_stage_floor():
    rows = [build_row(estimator="two_stage"), build_row("kmer1", "two_stage", contribution=0.001)]
    actual = add_verdicts(rows)[0]
    assert (actual["verdict"], actual["note"]) == ("not_assessable", NO_FLOOR_NOTE)
