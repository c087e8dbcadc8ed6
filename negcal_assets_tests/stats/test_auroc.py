import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from negcal_assets.stats.auroc import compute_auroc, compute_delong_difference, compute_placements

LABELS = np.array([1, 1, 1, 1, 0, 0, 0, 0, 0])
FIRST_SCORES, SECOND_SCORES = (
    np.array([9, 7, 5, 3, 6, 5, 2, 2, 1]),
    np.array([4, 8, 2, 2, 7, 2, 3, 1, 5]),
)


def test_delong_matches_known_answer():
    first, second = (
        compute_placements(LABELS, FIRST_SCORES),
        compute_placements(LABELS, SECOND_SCORES),
    )
    difference = compute_delong_difference(first, second)
    assert (first.auroc, second.auroc) == pytest.approx((33 / 40, 11 / 20))
    assert difference.standard_error**2 == pytest.approx(83 / 2400)
    assert (difference.z, difference.p) == pytest.approx((1.4787653593291288, 0.13920303710532003))


def test_identical_scores_have_zero_difference():
    difference = compute_delong_difference(
        compute_placements(LABELS, FIRST_SCORES), compute_placements(LABELS, FIRST_SCORES)
    )
    assert (difference.z, difference.p, difference.interval) == (0, 1, (0, 0))


def test_auroc_of_perfect_separation_and_ties():
    assert [compute_auroc(LABELS, scores) for scores in (LABELS, -LABELS, 0 * LABELS)] == [
        1,
        0,
        0.5,
    ]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6)), max_size=40))
def test_auroc_matches_scikit_learn(rows):
    labels, scores = np.array([(0, 3), (1, 3), *rows]).T
    assert compute_auroc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))
