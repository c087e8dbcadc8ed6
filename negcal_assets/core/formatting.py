"""Formatting of numbers, lists and tables for display."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

ESTIMATOR_NAMES = {"cross_fit": "cross-fitted", "two_stage": "two-stage", "held_out": "held-out"}


def format_signed(value: float) -> str:
    """Return `value` with its sign and four decimals, or "" for NaN."""
    return "" if math.isnan(value) else f"{value:+.4f}"


def format_with_interval(value: float, low: float, high: float) -> str:
    """Return the signed `value`, followed by "(low to high)" unless `low` is NaN."""
    return format_signed(value) + (
        "" if math.isnan(low) else f" ({format_signed(low)} to {format_signed(high)})"
    )


def format_span(span: float, low: float, high: float) -> str:
    """Return `span` with two decimals ("" for NaN), and "(low to high)" unless `low` is NaN."""
    if math.isnan(span):
        return ""
    upper_bound = "infinity" if math.isinf(high) else f"{high:.2f}"
    return f"{span:.2f}" + ("" if math.isnan(low) else f" ({low:.2f} to {upper_bound})")


def format_count(count: int, noun: str) -> str:
    """Return `count` and the singular or plural of `noun`: "1 row", "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Return `header` and `rows` as left-aligned columns, neither wrapped nor truncated."""
    text_rows = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    return "\n".join(
        "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in text_rows
    )


def format_name_list(names: Iterable[str], max_listed: int = 6) -> str:
    """Return the first `max_listed` of `names` and a count of the others: "a, b and 3 more"."""
    names = list(names)
    omitted_count = len(names) - max_listed
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(names[:max_listed]) + suffix


def join_with_and(items: Iterable[str]) -> str:
    """Return `items` as an English list: "a, b and c"."""
    *leading_items, last_item = list(items) or [""]
    return f"{', '.join(leading_items)} and {last_item}" if leading_items else last_item
