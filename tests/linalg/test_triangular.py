import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from kernelnb.linalg.triangular import solve_lower


@given(st.integers(1, 70), st.integers(0, 60), st.booleans(), st.sampled_from("CF"))
def test_solves_in_place_in_a_view_and_reads_only_the_triangle(height, width, transposed, order):
    rng = np.random.default_rng(height * width)
    lower = np.tril(rng.normal(size=(height, height))) + height * np.eye(height) + np.eye(height)
    stored = np.full((height + 2, height + 3), np.nan)
    stored[1:-1, 2:-1] = np.where(np.tri(height), lower, np.nan)
    whole = np.array(rng.normal(size=(height + 2, width + 2)), order=order)
    before = whole.copy()
    solve_lower(stored[1:-1, 2:-1], whole[1:-1, 1:-1], transposed)
    expected = np.linalg.solve(lower.T if transposed else lower, before[1:-1, 1:-1])
    assert_allclose(whole[1:-1, 1:-1], expected, rtol=1e-9, atol=1e-12)
    whole[1:-1, 1:-1] = before[1:-1, 1:-1]
    assert_array_equal(whole, before)


def test_a_triangle_of_another_size_is_refused():
    with pytest.raises(ValueError, match="cannot solve for 4 rows"):
        solve_lower(np.eye(3), np.ones((4, 2)))
