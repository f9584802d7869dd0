import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelnb as kn
from kernelnb.linalg import pivots


def test_draws_follow_the_scores_in_order_and_never_repeat(rng):
    scores, uniforms = rng.random(50) * (rng.random(50) < 0.6), rng.random(80)
    expected = np.cumsum(scores).searchsorted(uniforms * scores.sum(), "right")
    assert pivots.draw(scores, uniforms).tolist() == list(dict.fromkeys(expected))


def test_extreme_numbers_draw_no_row_of_score_zero():
    assert pivots.draw(np.array([0, 0, 1, 2, 0.0]), np.array([0, 1.0])).tolist() == [2, 3]


def test_gains_leave_out_what_a_row_explains_of_itself(rng):
    candidates, test_rows = np.array([4, 1, 7]), np.array([0, 7, 2, 4])
    left, weights, residual = rng.normal(size=(4, 3)), rng.random(8), rng.random(8)
    expected = (
        weights[test_rows] @ (left**2 * (test_rows[:, None] != candidates)) / residual[candidates]
    )
    assert_allclose(pivots.gains(left, candidates, test_rows, weights, residual), expected)


@pytest.mark.parametrize("most", [1, 5, 99])
def test_novel_rows_are_allowed_and_factorised(rng, most):
    block, allowed = (3 * kn.RBF(1.0))(rng.normal(size=(60, 2))), np.arange(60) % 3 > 0
    kept, lower = pivots.most_novel(block, allowed, most)
    assert kept[0] == 1 and allowed[kept].all()
    assert_allclose(lower, np.linalg.cholesky(block[np.ix_(kept, kept)]), atol=1e-12)
    left = 3 - np.square(np.linalg.solve(lower, block[kept])).sum(axis=0)
    assert len(kept) == most or left[allowed].max() <= 0.2 * 3 < lower.diagonal().min() ** 2
