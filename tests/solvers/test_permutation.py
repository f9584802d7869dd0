"""Every permutation gives the statistic that its definition does."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import kernelnb as kn
from kernelnb.solvers.permutation import hsic, mmd
from kernelnb.solvers.permutation.relabellings import Relabellings
from tests.inference import reference

K = kn.RBF(0.3)


def unpacked(words, size):
    """[labelling][row]."""
    bits = (words[:, None] >> np.arange(32, dtype=np.uint32)[:, None]) & 1
    return bits.reshape(-1, words.shape[1])[:size].T.astype(bool)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(2, 200), st.integers(2, 200))
def test_every_relabelling_gives_its_own_mmd(m, n):
    rng = np.random.default_rng(m * n)
    X, words = rng.normal(size=(m + n, 2)), Relabellings(m + n, range(m), 4, rng).whole()
    matrix, marks = reference.gaussian(X, 0.3), unpacked(words, m + n)[:-1]
    assert (marks.sum(axis=1) == m).all() and marks[0, :m].all()
    expected = [float(reference.mmd(matrix, each)) for each in marks]
    assert_allclose(mmd.from_kernel(K.bind(X), words, m).values, expected, atol=1e-11)


def test_relabellings_are_uniform_within_and_across_blocks(rng):
    words = Relabellings(6, range(2), 6000, rng).whole()[0, 1:-1]
    subsets, counts = np.unique(words, return_counts=True)
    assert len(subsets) == 15 and stats.chisquare(counts).pvalue > 1e-3
    marks = unpacked(Relabellings(2100, range(700), 2000, rng).whole(), 2100)[1:-1]
    assert (marks.sum(axis=1) == 700).all()
    assert stats.chisquare(marks.sum(axis=0)).pvalue > 1e-3
    in_first = marks[:, :1024].sum(axis=1)
    assert in_first.var() == pytest.approx(stats.hypergeom(2100, 700, 1024).var(), rel=0.15)


@pytest.mark.parametrize("size", [4, 37, 130])
@pytest.mark.parametrize("room", [0, 1e9], ids=["tiles", "held"])
def test_every_order_gives_its_own_hsic(rng, size, room, monkeypatch):
    monkeypatch.setattr(hsic, "_MOST_VALUES_HELD", room)
    monkeypatch.setattr(hsic, "_SIDE", 40)
    sides = [(rng.normal(size=(size, 2)), np.linspace(0.3, 2, count)) for count in (4, 5)]
    orders = np.array([rng.permutation(size) for _ in range(3)])
    xs, ys = ([hsic.Centred(kn.RBF(g).bind(X), True) for g in gammas] for X, gammas in sides)
    matrices = ([reference.gaussian(X, g) for g in gammas] for X, gammas in sides)
    pairs = itertools.product(*matrices)
    for found, (a, b) in zip(hsic.from_kernels(xs, ys, orders), pairs, strict=True):
        expected = [float(reference.hsic(a, b[np.ix_(order, order)])) for order in orders]
        assert_allclose(found.values, expected, atol=1e-14)


def test_moving_groups_gives_the_hsic_of_that_permutation(rng):
    x, y = (each - each.mean(axis=0) for each in rng.normal(size=(2, 41, 3)))
    a, b = (np.column_stack([each, np.square(each).sum(axis=1)]) for each in (x, y))
    groups = rng.permutation(hsic.GROUPS)
    order = np.r_[np.arange(36).reshape(3, -1)[:, groups].ravel(), 36:41]
    squares = a[:, -1].sum(), b[:, -1].sum()
    found = hsic.from_features(hsic.group_products(a, b), squares, 41, groups[None])
    assert found.values[0] == pytest.approx(reference.hsic(x @ x.T, y[order] @ y[order].T))
