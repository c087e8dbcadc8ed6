"""`negcal spans` on the paper's table and on tables with verdicts."""

import io
import re

import pandas as pd
import pytest
from click.testing import CliRunner

from negcal_assets.commands.spans import spans
from negcal_assets.core.errors import InputError
from negcal_assets.core.files import RESOURCES_DIRECTORY


def run_spans(*args):
    return CliRunner().invoke(spans, list(map(str, args)), catch_exceptions=False).stdout


def read_spans(table_path):
    return pd.read_csv(io.StringIO(run_spans(table_path, "--format", "tsv")), sep="\t")


def write_table(directory, gc_values=(0.019, 0.02, 0.021), **columns):
    """Write simulated contributions whose span is 0.06 over the mean of `gc_values`."""
    rows = [
        (f"d{index}", f"p{index}", arm, "kmer4", "cross_fit", value)
        for index, gc_value in enumerate(gc_values)
        for arm, value in (("gc", gc_value), ("dinuc", 0.06))
    ]
    header = ["dataset", "protein", "arm", "model", "estimator", "contribution"]
    path = directory / "table.tsv"
    pd.DataFrame(rows, columns=header).assign(**columns).to_csv(path, sep="\t", index=False)
    return path


def test_published_table_shows_both_intervals_and_the_verdicts():
    stdout = re.sub(" +", " ", run_spans(RESOURCES_DIRECTORY / "published.tsv"))
    assert "kmer4 cross_fit 4.84 (3.98 to 5.89) 4.84 (3.98 to 5.81)\n" in stdout
    assert "kmer4 cross_fit bias_aware +0.0139 (+0.0110 to +0.0171) gain\n" in stdout
    # The 2-mer's two-stage floor in this arm is +0.0111.
    assert "kmer4 two_stage bias_aware +0.0122 (+0.0095 to +0.0154) no clear gain\n" in stdout


def test_span_with_an_unclear_denominator_is_only_in_machine_readable_output(tmp_path):
    path = write_table(tmp_path, gc_values=(-0.006, 0.004, 0.014))
    stdout = run_spans(path)
    assert "15.00" not in stdout
    assert "the gain under gc, its denominator, is not established" in stdout
    assert read_spans(path).span.tolist() == [15]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"verdict": "gain", "is_inverted": False, "note": ""}, "gain"),
        ({"verdict": "no_clear_gain", "is_inverted": True, "note": ""}, "inverted"),
        ({"verdict": "inverted"}, "inverted"),
        ({"verdict": "not_assessable"}, "not_assessable"),
        ({"ci_low": -1, "ci_high": 1}, "gain"),  # store format 1 has no verdicts
    ],
)
def test_per_dataset_verdicts_decide_the_panel_verdict(tmp_path, columns, expected):
    assert read_spans(write_table(tmp_path, **columns)).low_arm_verdict.tolist() == [expected]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"verdict": "gain"}, "gc +0.0200 (+0.0100 to +0.0700) gain"),
        ({}, "gc +0.0200 not assessable"),  # store format 1 has DeLong's interval in ci_low
    ],
)
def test_single_dataset_uses_only_a_calibrated_interval(tmp_path, columns, expected):
    path = write_table(tmp_path, gc_values=[0.02], ci_low=0.01, ci_high=0.07, **columns)
    assert expected in re.sub(" +", " ", run_spans(path))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"verdict": "good"}, "line 2: verdict must be one of gain, .*got 'good'"),
        ({"verdict": "gain", "is_inverted": "maybe"}, "line 2: is_inverted must be .*got 'maybe'"),
    ],
)
def test_invalid_verdict_column_is_rejected(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        run_spans(write_table(tmp_path, **columns))
