import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernelnb.linalg.graded import GradedQR
from kernelnb.linalg.scales import median_sizes


@pytest.mark.parametrize("shape", [(40, 7), (7, 7), (5, 12), (1, 3), (150, 140)])
def test_every_row_keeps_its_own_digits(shape, rng):
    sizes = 10.0 ** rng.integers(-20, 20, (shape[0], 1))
    matrix = sizes * rng.normal(size=shape)
    qr, count = GradedQR(matrix), min(shape)
    basis, b = qr.basis(count), rng.normal(size=(shape[0], 2))
    assert_allclose(basis @ qr.factor / sizes, matrix / sizes, atol=1e-11)
    assert_allclose(basis.T @ basis, np.eye(count), atol=1e-13)
    assert_allclose(qr.basis(1), basis[:, :1], atol=1e-13)
    assert_allclose(qr.rotate(b)[:count], basis.T @ b, atol=1e-12)
    assert_allclose(qr.rotate_back(qr.rotate(b[:, 0])), b[:, 0], atol=1e-12)


def test_median_sizes_ignore_zeros_and_outliers():
    matrix = np.array([[0, 0, -2, 1e9], [0, 0, 3, 1], [0, -5, 1e9, 4], [0, 0, 0, 2]])
    assert_array_equal(median_sizes(matrix), [0, 5, 3, 3])
