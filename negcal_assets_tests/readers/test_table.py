import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from negcal_assets.core.errors import InputError
from negcal_assets.readers.table import parse_float_column, read_table


@given(
    st.lists(st.lists(st.text('ab,;\t"\né', max_size=4), max_size=2), min_size=1, max_size=6),
    st.sampled_from("\t,;"),
)
def test_cells_and_line_numbers_round_trip(tmp_path_factory, rows, delimiter):
    buffer, expected = io.StringIO(), {}
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator="\n")
    writer.writerow(["key", "one", "two"])
    for row in rows:
        expected[buffer.getvalue().count("\n") + 1] = ["k", *map(str.strip, row), "", ""][:3]
        writer.writerow(["k", *row])
    path = tmp_path_factory.getbasetemp() / "table.txt"
    path.write_text(buffer.getvalue())
    assert read_table(path, ["key", "one"]).T.to_dict("list") == expected


def test_floats_may_have_a_decimal_comma_or_a_unicode_minus(tmp_path):
    column = pd.Series(["0,5", "\u22121e-3", "NA"], [2, 3, 5], name="score")
    actual = parse_float_column(tmp_path, column, allow_empty=True)
    assert actual.fillna(9).tolist() == [0.5, -0.001, 9]
    with pytest.raises(InputError, match="line 5: score is 'NA'"):
        parse_float_column(tmp_path, column)
