import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernelnb.linalg import blas, dense


def definite(rng, size):
    a = rng.normal(size=(size, size + 5))
    return a @ a.T + np.eye(size)


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 5, 3), (4, 1, 3), (4, 5, 1), (7, 9, 8), (3, 0, 2)]
)
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_work_in_place_on_views(rng, shape, orders, dtype):
    height, depth, width = shape
    a = np.array(rng.normal(size=(12, 12)), dtype, order=orders[0])[1 : 1 + height, 2 : 2 + depth]
    b = np.array(rng.normal(size=(12, 12)), dtype, order=orders[1])[:depth, 3 : 3 + width]
    whole = np.ones((10, 11), dtype)
    expected = whole.copy()
    expected[2 : 2 + height, 1 : 1 + width] -= 2 * a @ b
    blas.add_product(whole[2 : 2 + height, 1 : 1 + width], a, b, -2)
    assert_allclose(whole, expected, atol=1e-5)
    square = np.zeros((height, height), dtype)
    blas.add_square(square, a)
    assert_allclose(square, np.tril(a @ a.T), atol=1e-5)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("transposed", [False, True])
def test_triangular_solves(rng, order, transposed):
    lower, b = np.linalg.cholesky(definite(rng, 6)), np.array(rng.normal(size=(6, 4)), order=order)
    expected = np.linalg.solve(lower.T if transposed else lower, b)
    blas.solve_lower(lower, b, transposed)
    assert_allclose(b, expected)


def test_mismatched_operands_never_reach_blas():
    with pytest.raises(TypeError, match="one type"):
        blas.add_product(np.zeros((2, 2)), np.ones((2, 2), "f4"), np.ones((2, 2)))
    with pytest.raises(ValueError, match="do not multiply"):
        blas.add_product(np.zeros((2, 2)), np.ones((2, 3)), np.ones((2, 2)))


@pytest.mark.parametrize("size", [1, 127, 128, 129, 400])
def test_cholesky_reads_only_the_lower_triangle(rng, size):
    matrix, b = definite(rng, size), rng.normal(size=(size, 130))
    assert_allclose(matrix @ dense.Cholesky.of(np.tril(matrix)).solve(b), b, atol=1e-9)


def test_cholesky_refuses_an_indefinite_matrix(rng):
    matrix = definite(rng, 300)
    matrix[290, 290] = -1
    with pytest.raises(np.linalg.LinAlgError):
        dense.Cholesky.of(matrix)


def test_weighted_gram(rng):
    rows, weights = rng.normal(size=(4200, 140)), rng.random(4200)
    expected = np.tril(rows.T * weights @ rows)
    assert_allclose(dense.add_gram(np.zeros((140, 140)), rows, weights), expected, atol=1e-9)


def test_interruptible_passes_on_results_and_errors():
    assert dense.interruptible(divmod, 7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        dense.interruptible(divmod, 7, 0)
