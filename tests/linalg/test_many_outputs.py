import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.linalg.many_outputs import add_row_combinations


@given(st.integers(1, 600), st.integers(1, 1200), st.integers(1, 9), st.floats(0, 1))
def test_row_combinations_on_ragged_sizes(height, width, outputs, density):
    rng = np.random.default_rng(0)
    matrix, out = rng.normal(size=(height, width)), np.ones((outputs, width))
    factors = sparse.random_array((outputs, height), density=density, format="csc", rng=rng)
    add_row_combinations(MatrixGram(matrix), factors, out)
    assert_allclose(out, 1 + factors @ matrix, atol=1e-11)
