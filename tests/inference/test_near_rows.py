"""Kernels whose values are nearly equal, and other inputs where rounding could decide."""

import datetime

import dask.array
import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kernelnb as kn
from kernelnb.solvers.permutation.significance import Statistics, significance
from tests.inference import reference

FORMULAS = {
    "rbf": (kn.RBF(1e-18), lambda x, z: mpmath.exp(-1e-18 * mpmath.fdot(x - z, x - z))),
    "linear": (kn.Linear(), mpmath.fdot),
    "square": (
        kn.Polynomial(2, gamma=1e-18, coef0=1),
        lambda x, z: (1e-18 * mpmath.fdot(x, z) + 1) ** 2,
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
@mpmath.workdps(60)
def test_a_large_constant_column_hides_nothing(rng, name):
    (kernel, formula), is_first = FORMULAS[name], np.arange(24) < 10
    X = np.column_stack([np.full(24, 1.7e9), rng.normal(4 * is_first)])
    rows, y = np.vectorize(mpmath.mpf)(X), 1.0 * is_first
    K, L = np.array([[formula(x, z) for z in rows] for x in rows]), np.outer(y, y)
    witness = (K[:, is_first].mean(axis=1) - K[:, ~is_first].mean(axis=1)).astype(float)
    size, options = abs(witness).max(), {"n_permutations": 19, "random_state": 0}
    for rank in None, 5:
        result = kn.mmd_test(X[is_first], X[~is_first], kernel, rank=rank, **options)
        assert_allclose(tuple(result), [float(reference.mmd(K, is_first)), 0.05], rtol=1e-9)
        assert_allclose(result.witness(X), witness, atol=1e-5 * size)
    result = kn.hsic_test(X, y, kernel, "linear", **options)
    assert_allclose(tuple(result), [float(reference.hsic(K, L.astype(int))), 0.05], rtol=1e-9)
    assert_allclose(result.witness(X, y), y * witness * 10 * 14 / 24**2, atol=1e-9 * size)
    many = np.tile(X, (10, 1)), np.tile(y, 10)
    assert kn.hsic_test(*many, kernel, "linear", rank=5, **options).pvalue == 0.05


def test_the_most_telling_kernel_is_found_among_strong_ones(rng):
    null = rng.normal(size=9)
    each = [Statistics(np.append(observed, null), 1.0) for observed in (1e3, 1e4, 1e6, 1e5)]
    assert significance(each) == (0.1, 2)


@pytest.mark.parametrize(("usual", "rare"), [(1.5, np.nan), ("label", None)])
def test_dask_may_hold_a_missing_value_that_no_sample_meets(usual, rare):
    X = np.array([usual] * 29_999 + [rare])
    result = kn.mmd_test(dask.array.from_array(X, 20_000), X[:9], rank=2, n_permutations=1)
    assert result.statistic == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "convert", [lambda n: pd.Period("2000-01-01") + n, lambda n: datetime.time(*divmod(n, 60))]
)
def test_periods_and_times_of_day_are_times(convert):
    numbers = range(0, 400, 10), range(205, 605, 10)
    times = (pd.Series(map(convert, each)) for each in numbers)
    found, expected = (kn.mmd_test(*each, random_state=0) for each in (times, numbers))
    assert tuple(found) == pytest.approx(tuple(expected))


def test_distant_rows_that_the_landmarks_miss_stay_in_bounds(rng):
    X = rng.normal(size=(6000, 3)) * 1e-10
    X[0] = 1
    result = kn.mmd_test(X[:3000], X[3000:], kn.RBF(0.5), rank=20, n_permutations=1, random_state=0)
    assert abs(result.witness(X[:9])).max() <= 1.001 / 3000
