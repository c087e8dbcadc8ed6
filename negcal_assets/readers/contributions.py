"""A table of per-dataset contributions, with the columns of nested_auroc.tsv."""

from pathlib import Path

import pandas as pd

from negcal_assets.core.errors import InputError
from negcal_assets.core.verdict import Verdict
from negcal_assets.readers.table import parse_float_column, read_table, require_nonempty_cells

_KEY_COLUMNS = ["dataset", "arm", "model", "estimator"]
_BOOLEAN_BY_TEXT = {"true": True, "1": True, "false": False, "0": False, "": False}


def read_contributions(path: Path) -> pd.DataFrame:
    """Return one row per dataset, arm, model and estimator in `path`, indexed by line number.

    `contribution` is float, as are `composition_auroc`, `model_auroc` and `pairs` if present.
    A table with `verdict` also gets `ci_low`, `ci_high`, `note` and a boolean `is_inverted`.

    Raises:
        InputError: A column or a value is missing or invalid, or two rows contradict each other.
    """
    table = read_table(path, [*_KEY_COLUMNS, "protein", "contribution"])
    require_nonempty_cells(path, table, [*_KEY_COLUMNS, "protein"])
    table["contribution"] = parse_float_column(path, table.contribution)
    for column in {"composition_auroc", "model_auroc", "pairs"} & set(table):
        table[column] = parse_float_column(path, table[column], allow_empty=True)
    if "verdict" in table:
        table = _parse_verdict_columns(path, table)
    table = table.drop_duplicates([*_KEY_COLUMNS, "protein", "contribution"])
    first_proteins = table.groupby("dataset").protein.transform("first")
    invalid_rows_by_cause = {
        "is outside [-1, 1], so is not a difference of two AUROCs": table.contribution.abs() > 1,
        "repeats an earlier row with another value": table.duplicated(_KEY_COLUMNS),
        "names another protein than the dataset's first row": table.protein != first_proteins,
    }
    for cause, is_invalid in invalid_rows_by_cause.items():
        if is_invalid.any():
            line_number = is_invalid.idxmax()
            key = " ".join(table.loc[line_number, _KEY_COLUMNS])
            raise InputError(f"{path}, line {line_number}: {key} {cause}. Fix or remove the row.")
    return table


def _parse_verdict_columns(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with the columns that accompany `verdict` parsed, or added if absent."""
    missing_columns = [
        name for name in ("ci_low", "ci_high", "is_inverted", "note") if name not in table
    ]
    table = table.assign(**dict.fromkeys(missing_columns, ""))
    is_inverted = table.is_inverted.str.lower().map(_BOOLEAN_BY_TEXT)
    for column, is_invalid, choices in (
        ("verdict", ~table.verdict.isin(list(Verdict)), ", ".join(Verdict)),
        ("is_inverted", is_inverted.isna(), "True, False"),
    ):
        if is_invalid.any():
            line_number = is_invalid.idxmax()
            raise InputError(
                f"{path}, line {line_number}: {column} must be one of {choices}; "
                f"got {table.loc[line_number, column]!r}. Fix the value or remove the column."
            )
    return table.assign(
        is_inverted=is_inverted.astype(bool) | (table.verdict == Verdict.INVERTED),
        ci_low=parse_float_column(path, table.ci_low, allow_empty=True),
        ci_high=parse_float_column(path, table.ci_high, allow_empty=True),
    )
