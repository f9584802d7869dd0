import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.solvers.neighbors.nearest import nearest


@given(st.integers(1, 140), st.integers(1, 100), st.integers(1, 100), st.integers(0, 99))
def test_scan_is_a_stable_sort_on_ragged_sizes_with_ties(height, width, count, seed):
    rng, count = np.random.default_rng(seed), min(count, width)
    matrix, offsets = rng.integers(0, 9, (height, width)), rng.integers(0, 9, width)
    keys, columns = nearest(MatrixGram(matrix), offsets, count, lambda done: None)
    assert_array_equal(columns, np.argsort(offsets - 2 * matrix, kind="stable")[:, :count])
    assert_array_equal(keys, np.sort(offsets - 2 * matrix)[:, :count])
