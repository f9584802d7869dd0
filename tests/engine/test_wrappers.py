"""An operator on some rows has the values of the whole one, and its fast paths."""

import numpy as np
import pytest

import kernelnb as kn
from kernelnb.engine.operators.tiled import TiledGram
from kernelnb.engine.operators.wrappers import select


@pytest.mark.parametrize("kernel", [kn.Linear(), kn.RBF(0.3)], ids=repr)
@pytest.mark.parametrize("count", [40, 25])
def test_selected_rows_keep_their_order(kernel, count):
    rng = np.random.default_rng(0)
    X, rows, v = rng.normal(size=(40, 3)), rng.permutation(40)[:count], rng.normal(size=count)
    gram, expected = select(kernel._operator(X, None), rows), kernel(X[rows])
    np.testing.assert_allclose(gram.square(), expected, atol=1e-12)
    np.testing.assert_allclose(gram.matvec(v), expected @ v, atol=1e-12)
    np.testing.assert_allclose(gram.in_float32().block(), expected, atol=1e-5)


@pytest.mark.parametrize("kernel, width", [("linear", 100), ("rbf", 8)])
def test_a_zero_weight_adds_no_kernel_values_to_ridge(kernel, width, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, width)), rng.normal(size=3000)
    work, sweep = [], TiledGram._sweep

    def counting(self, sources, left, right, *to):
        work.append(len(left) * len(right) * self.dtype.itemsize)
        sweep(self, sources, left, right, *to)

    def bytes_computed(weights):
        work.clear()
        kn.KernelRidge(kernel=kernel).fit(X, y, weights)
        return sum(work)

    monkeypatch.setattr(TiledGram, "_sweep", counting)
    assert bytes_computed(np.arange(3000) > 0) <= 1.1 * bytes_computed(np.ones(3000))
