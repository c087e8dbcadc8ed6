"""TSV output, with escaping of text that a spreadsheet would evaluate as a formula."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

P_VALUE_COLUMNS = ["p_value", "p", "auroc_p"]
_FORMULA_PREFIX = r"([=@\t\r]|[+-].)"


def format_tsv(table: pd.DataFrame) -> str:
    """Return `table` as TSV, with eight decimals for floats and with formulas escaped.

    P_VALUE_COLUMNS get six significant digits instead, so that a small value is not written as 0.
    """
    escaped_table = table.copy()
    for column in table.columns.intersection(P_VALUE_COLUMNS):
        escaped_table[column] = table[column].map("{:.6g}".format, na_action="ignore")
    for column in table.select_dtypes(["object", "string"]):
        escaped_table[column] = table[column].replace(f"^{_FORMULA_PREFIX}", r"'\1", regex=True)
    return escaped_table.to_csv(sep="\t", index=False, float_format="%.8f", lineterminator="\n")


def escape_formulas(strings: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each of `strings` that starts like a formula."""
    return pc.replace_substring_regex(strings, f"^{_FORMULA_PREFIX}", r"'\1")


def unescape_formulas(strings: pa.Array) -> pa.Array:
    """Return `strings` without the apostrophes that `escape_formulas` adds."""
    if not pc.any(pc.starts_with(strings, "'")).as_py():
        return strings
    return pc.replace_substring_regex(strings, f"^'{_FORMULA_PREFIX}", r"\1")
