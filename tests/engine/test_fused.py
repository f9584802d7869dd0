"""The fused Gaussian loops, their bound on float32's error, and integer sums of pixels."""

import functools

import numba
import numpy as np
import pytest
from scipy import sparse

import kernelnb as kn
from kernelnb.engine import tuning
from kernelnb.engine.operators.gaussian import GaussianGram
from kernelnb.engine.operators.indexed import IndexedGram
from kernelnb.engine.simd import decay
from kernelnb.engine.simd.types import strip_lanes, traced
from kernelnb.engine.tiles import levels
from kernelnb.engine.tiles.source_table import LEVELS
from tests.awkward.data import KINDS, awkward

LONG = np.longdouble


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(tuning, "PAIRS_THAT_REPAY_FUSING", 0)
    monkeypatch.setattr(tuning, "PAIRS_THAT_REPAY_QUANTISING", 0)
    monkeypatch.setattr(tuning, "shared_rows_that_repay", lambda rows: 50)


def squares(X, Z):
    return np.array([((row - Z.astype(LONG)) ** 2).sum(axis=1) for row in X])


@traced
def _decay_strip(rate, values, at):
    values.store(at, decay.decay(rate, values.load(at, values.strip)))


@numba.njit
def _decay_all(rate, values):
    for at in range(0, len(values), strip_lanes(values)):
        _decay_strip(rate, values, at)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_decay_is_within_its_stated_roundings(dtype):
    form, rng = np.finfo(dtype), np.random.default_rng(0)
    x = np.append(rng.random(2**17) * 2, rng.random(2**14) * 1.1 * form.maxexp).astype(dtype)
    x[:3] = 0, form.max, np.inf
    expected, found = np.exp2(-x.astype(LONG)), x.copy()
    _decay_all(1.0, found)
    allowed = decay.MOST_ROUNDINGS * form.eps / 2 * expected + 3 * form.tiny
    assert (np.abs(found - expected) <= allowed).all() and found[:3].tolist() == [1, 0, 0]


@pytest.mark.parametrize("width", [1, 7, 24, "bits"])
def test_fused_blocks_and_products(width):
    rng = np.random.default_rng(1)
    X = 1.0 * (rng.random((333, 130)) < 0.1) if width == "bits" else rng.normal(size=(333, width))
    K, fused = np.exp(-0.1 * squares(X, X)), kn.RBF(0.1).bind(X).fused()
    rows, columns = rng.permutation(333)[:301], rng.integers(333, size=203)
    for gram in (fused, fused.in_float32()):
        assert isinstance(gram, GaussianGram)
        near = {"rtol": 0, "atol": 20 * np.finfo(gram.dtype).eps}
        for some in (rows, rows[:66], rows[:3]):
            np.testing.assert_allclose(gram.block(some, columns), K[some][:, columns], **near)
        square = gram.square(rows)
        assert (square == square.T).all() and (square.diagonal() == 1).all()
        for outputs, wanted in [(1, rows), (1, np.append(rows, columns)), (2, rows), (11, rows)]:
            v = rng.normal(size=(203, outputs)) / 10
            with kn.thread_limit(1):
                product = gram.matvec(v, wanted, columns)
            np.testing.assert_allclose(product, K[wanted][:, columns] @ v, **near)
            with kn.thread_limit(3):
                assert (gram.matvec(v, wanted, columns) == product).all()


def test_products_with_more_columns_than_the_cache_holds():
    rng, size = np.random.default_rng(3), 2 * tuning.FUSED_ROWS + 77
    gram, v = kn.RBF().bind(rng.normal(size=(size, 2))), rng.normal(size=size)
    for rows in (None, slice(100)):
        np.testing.assert_allclose(gram.fused().matvec(v, rows), gram.matvec(v, rows), 0, 1e-11)


@pytest.mark.parametrize(
    "kernel",
    [
        kn.RBF([1, 2]),
        kn.Laplacian(),
        kn.Laplacian(norm="l1"),
        2 * kn.RBF(),
        kn.Polynomial(),
        kn.RBF(1e-30),
        kn.RBF(1e30),
    ],
    ids=repr,
)
def test_other_kernels_are_left_alone(kernel):
    gram = kernel.bind(np.random.default_rng(0).normal(size=(70, 2)))
    assert gram.fused() is gram


@pytest.mark.parametrize("kind", KINDS)
def test_the_error_bound_holds_on_awkward_data(kind):
    table, rng, bounded = awkward(kind, 240), np.random.default_rng(2), 0
    Z = table.X
    X = np.concatenate([table.X_new, Z[:40]])
    distances, everything = squares(X, Z), (np.arange(len(X)), np.arange(len(Z)))
    for gamma in (1e-15, 1e-9, 1e-4, 0.3, 30, 1e4):
        gram = kn.RBF(gamma).bind(X, Z).fused()
        # Terms of one sign, terms that cancel, and terms of every size.
        for v in (np.ones((240, 1)), rng.normal(size=(240, 3)), rng.lognormal(0, 9, (240, 1))):
            estimate, bound = gram.estimate(v, *everything)
            error = np.abs(estimate - np.exp(-gamma * distances) @ v).max(axis=1)
            assert (error <= bound).all()
            bounded += (bound < 1e-4 * np.abs(v).sum()).mean()
    assert bounded >= 3  # at least under the widest kernel, it says something


def test_the_bound_is_within_reach_of_rounded_rows():
    """All of a far cluster's rows round the same way, so their errors add up."""
    offset = 2.0**-16 * 0.999
    Z, X = np.full((64, 1), 256 + offset), np.zeros((99, 1))
    X[:8] = 257 - offset
    estimate, bound = (
        kn.RBF(1).bind(X, Z).fused().estimate(np.ones((64, 1)), np.arange(1), np.arange(64))
    )
    error = abs(estimate[0, 0] - 64 * np.exp(-((1 - 2 * offset) ** 2)))
    assert bound[0] / 4 < error < bound[0]


def test_rows_that_overflow_float32_get_no_estimate():
    X = np.random.default_rng(0).normal(size=(80, 2))
    X[3] = 1e39
    rows = np.arange(80)
    assert kn.RBF().bind(X).fused().estimate(np.ones((80, 1)), rows, rows) is None


def pixels(size, width=203):
    entries = np.random.default_rng(size).integers(256, size=(size, width))
    entries[0], entries[1], entries[2] = 0, 255, entries[3]
    entries[2, 0] ^= 1
    return entries


@pytest.mark.parametrize("scale", [lambda k: k / 255, lambda k: k * (1 / 255), lambda k: k * 7.0])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_on_levels_are_summed_in_integers(scale, form):
    X, Z = scale(pixels(70)), scale(pixels(131))
    gamma = 1 / float(squares(X, Z).mean())
    expected = np.exp(-gamma * squares(X, Z)) * (X.astype(LONG) @ Z.T)
    exact = (kn.RBF(gamma) * kn.Linear()).bind(form(X), form(Z))
    for gram in (exact, exact.in_float32()):
        assert (gram.table.direct["layout"] == LEVELS).all() == levels.IS_AVAILABLE
        rtol = (30 if levels.IS_AVAILABLE else 300) * np.finfo(gram.dtype).eps
        np.testing.assert_allclose(gram.block(), expected, rtol)
        np.testing.assert_allclose(gram.matvec(np.ones(131)), expected.sum(axis=1), rtol)


def test_the_widest_rows_on_levels_do_not_overflow():
    X = np.zeros((64, 2**15))
    X[1::2] = 255
    assert kn.Linear()(X)[1, 1] == 255**2 * 2**15
    assert kn.RBF(2.0**-31)(X)[0, 1] == pytest.approx(np.exp(-(255**2) / 2**16), rel=1e-14)


@pytest.mark.parametrize("stray", [np.nextafter(100 / 255, 1), -1 / 255, 256 / 255, 1e300])
def test_one_entry_off_the_levels_is_noticed(stray):
    X, Z = pixels(70) / 255, pixels(131) / 255
    X[69, 202] = stray
    for sides in ((X, Z), (Z, X)):
        assert kn.Linear().bind(*sides).table.direct["layout"][0] != LEVELS


def test_float32_distances_keep_their_digits_on_rounded_levels():
    X = np.tile(np.arange(200, dtype=np.float32), (256, 1))
    X[:, 0] = np.arange(256)
    X *= np.float32(1 / 255)
    np.testing.assert_allclose(kn.RBF(255**2)(X), np.exp(-(255**2) * squares(X, X)), 0, 5e-7)


@functools.cache
def sparse_rows_and_squares():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 500)) * (rng.random((300, 500)) < 0.04)
    X[::2, 7], X[0], X[1] = 1.5, 0, X[2] * (1 + 1e-4)
    X = X.astype(np.float32).astype(float)
    return X, squares(X, X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("gamma", [0.1, 1e6])
def test_products_by_an_inverted_index(form, gamma, monkeypatch, rng):
    monkeypatch.setattr(tuning, "FUSED_ROWS", 128)
    monkeypatch.setattr("kernelnb.engine.operators.indexed._FEWEST_INDEXED", 1)
    X, distances = sparse_rows_and_squares()
    K, v = np.exp(-gamma * distances), rng.normal(size=301)
    rows, columns = rng.permutation(300)[:277], rng.integers(300, size=301)
    gram = kn.RBF(gamma).bind(form(X), X).fused()
    assert isinstance(gram, IndexedGram) == (gamma < 1)  # else cancelling would show
    np.testing.assert_allclose(gram.matvec(v, rows, columns), K[rows][:, columns] @ v, 0, 1e-13)
