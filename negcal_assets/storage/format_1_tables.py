"""The result tables of store format 1, under the current column names."""

import pandas as pd

# Format 1 had only the paper's intervals, and called them ci_low and ci_high.
_INTERVAL_PREFIX_BY_TABLE = {
    "nested_auroc": "delong",
    **dict.fromkeys(
        ["arm_means", "spans", "ratios", "arm_contrasts", "model_contrasts"], "bootstrap"
    ),
}


def migrate_table(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Rename the intervals of the result table `name`, and drop the notes that described them.

    A table of a later format is returned unchanged.
    """
    prefix = _INTERVAL_PREFIX_BY_TABLE.get(name)
    if prefix is None or f"{prefix}_ci_low" in table:
        return table
    columns = {bound: f"{prefix}_{bound}" for bound in ("ci_low", "ci_high")}
    return table.drop(columns="note", errors="ignore").rename(columns=columns)
