"""Kernels are resolved and bound without an estimator, from rows in any store."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kernelnb as kn
from kernelnb.data.forms import Reads
from kernelnb.data.sources import open_source
from kernelnb.kernels.resolve import resolve_kernel


@pytest.fixture(params=["array", "sparse", "memory map", "dask"])
def stored(request, tmp_path):
    """A table of integers, and the same in some store."""
    X = np.random.default_rng(0).integers(-3, 4, (90, 4)) + 100 * (request.param != "sparse")
    if request.param == "memory map":
        np.save(tmp_path / "X.npy", X)
        return X, np.load(tmp_path / "X.npy", mmap_mode="r")
    if request.param == "dask":
        return X, pytest.importorskip("dask.array").from_array(X, (40, 3))
    return X, sparse.csr_array(X) if request.param == "sparse" else X


def test_gamma_scale_counts_rows_by_their_weights(stored):
    X, store = stored
    weights = np.arange(90) // 40  # the first partition has none
    kernel = resolve_kernel("rbf", store, weights.astype(float), gamma="scale")
    assert kernel.gamma == pytest.approx(1 / (4 * np.repeat(X, weights, axis=0).var()))


def _weighted_sum(source, columns, factor):
    (weights,) = columns
    assert weights[0] == source.start
    return factor * sum(weights[part] @ block for part, block in source.blocks(16))


def test_tasks_meet_every_row_once(stored):
    X, store = stored
    source = open_source(store, Reads.VECTORS, by_blocks=True, on_dask=True)
    assert source.shape == X.shape and source.take(np.array([5, 70])).dtype == np.float64
    assert_allclose(source.partitions(np.arange(90)).total(_weighted_sum, 2), 2 * np.arange(90) @ X)


def test_bind_is_float64_on_float32_rows():
    X = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    exact = np.exp(-0.5 * np.square(X[:, None].astype(float) - X).sum(axis=2))
    assert_allclose(kn.RBF(0.5).bind(X).square(), exact, rtol=1e-12)
    assert_allclose(kn.RBF(0.5).bind(X[:7], X).block(), exact[:7], rtol=1e-12)
