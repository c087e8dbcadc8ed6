import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from negcal_assets.stats.ranks import rank_normalize


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=30))
def test_ties_get_the_mean_of_their_normal_quantiles(values):
    scores = np.array(values, float)
    quantiles = stats.norm.ppf((stats.rankdata(scores, "ordinal") - 0.5) / len(scores))
    expected = [quantiles[scores == score].mean() for score in scores]
    np.testing.assert_allclose(rank_normalize(scores), expected, atol=1e-12)
    np.testing.assert_allclose(rank_normalize(-scores), -rank_normalize(scores), atol=1e-12)
    np.testing.assert_array_equal(rank_normalize(np.exp(20 * scores)), rank_normalize(scores))


def test_matrix_columns_are_ranked_separately():
    matrix = np.random.default_rng(0).normal([0, 5, -3], size=(41, 3))
    expected = np.column_stack([rank_normalize(column) for column in matrix.T])
    np.testing.assert_array_equal(rank_normalize(matrix), expected)
