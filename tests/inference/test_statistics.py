"""Statistics, p-values and witnesses against their definitions."""

from fractions import Fraction

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelnb as kn
from tests.awkward.data import KINDS, awkward
from tests.inference import reference

K = kn.RBF(0.3)


@pytest.mark.parametrize(("m", "n"), [(700, 650), (3, 40), (40, 3)])
@pytest.mark.parametrize("rank", [None, 80])
def test_mmd_and_its_witness(rng, m, n, rank):
    X, Z, new = rng.normal(size=m), rng.normal(0.3, size=n), rng.normal(size=(5, 1))
    result = kn.mmd_test(X, Z, K, rank=rank, n_permutations=49, random_state=0)
    expected = reference.mmd(reference.gaussian(np.r_[X, Z], 0.3), np.arange(m + n) < m)
    assert result.statistic == pytest.approx(float(expected), abs=1e-8)
    assert result.pvalue == (1 + (result.null_distribution >= result.statistic).sum()) / 50
    assert tuple(result) == (result.statistic, result.pvalue)
    witness = K(new, X[:, None]).mean(axis=1) - K(new, Z[:, None]).mean(axis=1)
    assert_allclose(result.witness(new), witness, atol=1e-5)


@pytest.mark.parametrize("rank", [None, 60])
def test_hsic_and_its_witness(rng, rank):
    x = rng.normal(size=(305, 1))
    y = x**2 + rng.normal(size=(305, 1))
    result = kn.hsic_test(x, y, K, K, rank=rank, n_permutations=19, random_state=0)
    a, b = reference.gaussian(x, 0.3), reference.gaussian(y, 0.3)
    assert result.statistic == pytest.approx(float(reference.hsic(a, b)), abs=1e-8)
    assert result.pvalue == 1 / 20
    witness = (a * b).mean(axis=1) - a.mean(axis=1) * b.mean(axis=1)
    assert_allclose(result.witness(x, y), witness.astype(float), atol=1e-13)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("degree", [1, 2])
def test_awkward_data_against_fractions(kind, degree):
    table, kernel = awkward(kind, 24), (kn.Linear() + 1) ** degree
    X, y = (np.vectorize(Fraction, [object])(each.astype(float)) for each in (table.X, table.y))
    matrix, outer = (X @ X.T + 1) ** degree, np.outer(y, y)
    found = kn.mmd_test(table.X[:10], table.X[10:], kernel, n_permutations=1).statistic
    assert found == pytest.approx(float(reference.mmd(matrix, np.arange(24) < 10)), rel=1e-6)
    found = kn.hsic_test(table.X, table.y, kernel, "linear", n_permutations=1).statistic
    assert found == pytest.approx(float(reference.hsic(matrix, outer)), rel=1e-6)
    a, b = (m - m.sum(0) / 24 - m.sum(1)[:, None] / 24 + m.sum() / 576 for m in (matrix, outer))
    squared = (a * b).sum() ** 2 / ((a * a).sum() * (b * b).sum())
    assert kn.alignment(table.X, table.y, kernel, "linear") == pytest.approx(float(squared) ** 0.5)


def test_alignment_over_several_tiles(rng):
    x = rng.normal(size=1100)
    y = x + rng.normal(size=1100)
    assert kn.alignment(x, y, "linear", "linear") == pytest.approx(np.corrcoef(x, y)[0, 1] ** 2)
    assert kn.alignment(np.outer(x, x), y, "precomputed", "rbf") == pytest.approx(
        kn.alignment(x, y, kn.Linear(), kn.RBF("scale"))
    )


@pytest.mark.parametrize("test", [kn.mmd_test, kn.hsic_test])
@pytest.mark.parametrize("rank", [None, 10])
def test_a_seed_fixes_the_result_on_any_threads(rng, test, rank):
    X, Z = rng.normal(size=(2, 600 if rank is None else 13_000, 2))
    found = []
    for count in 1, 3:
        with kn.thread_limit(count):
            found.append(test(X, Z, rank=rank, n_permutations=20, random_state=5))
    assert_array_equal(*(each.null_distribution for each in found))
    assert tuple(found[0]) == tuple(found[1])


def test_dask_gives_the_local_statistics(rng):
    X = rng.normal(size=(2500, 2))
    Z = X**2 + rng.normal(size=X.shape)
    chunked = [dask.array.from_array(each, chunks=(700, 1)) for each in (X, Z)]
    options = {"rank": 20, "n_permutations": 30, "random_state": 0}
    local, spread = kn.mmd_test(X, Z, **options), kn.mmd_test(*chunked, **options)
    assert_allclose(spread.null_distribution, local.null_distribution, atol=1e-12)
    assert_allclose(spread.witness(chunked[0]).compute(), local.witness(X), atol=1e-9)
    local, spread = (kn.hsic_test(*data, K, K, **options) for data in ((X, Z), chunked))
    assert_allclose(spread.null_distribution, local.null_distribution, atol=1e-12)
    with pytest.raises(TypeError, match="rank="):
        kn.mmd_test(*chunked)
