import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from negcal_assets.core.sequences import Sequences


@given(st.lists(st.tuples(st.text("ACGTUacgtuNR-", max_size=8), st.booleans()), min_size=1))
def test_sequences_match_a_string_oracle(rows):
    strings, mask = map(list, zip(*rows, strict=True))
    expected = [re.sub("[^ACGU]", "N", text.upper().replace("T", "U")) for text in strings]
    sequences = Sequences.from_strings(strings)
    assert sequences.to_strings() == expected
    assert sequences.is_ambiguous.tolist() == ["N" in text for text in expected]
    selected = [text for text, is_selected in zip(expected, mask, strict=True) if is_selected]
    assert sequences.take(np.array(mask)).to_strings() == selected
    width = max(map(len, expected))
    padded = Sequences.from_matrix(sequences.to_padded_matrix())
    assert padded.to_strings() == [text.ljust(width, "N") for text in expected]
