"""KernelCCA on awkward data, against the same problem in 90 digits."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelnb as kn
from tests.awkward.data import KINDS, awkward

SIZE, ALPHA = 24, 0.1
FORMULAS = {
    "linear": (kn.Linear(), lambda x, z: mpmath.fdot(x, z)),
    "square": (kn.Polynomial(2, gamma=1, coef0=1), lambda x, z: (mpmath.fdot(x, z) + 1) ** 2),
    "rbf": (kn.RBF(0.5), lambda x, z: mpmath.exp(-(mpmath.norm(x - z) ** 2) / 2)),
    "wide": (kn.RBF(1e-20), lambda x, z: mpmath.exp(-1e-20 * mpmath.norm(x - z) ** 2)),
}


@mpmath.workdps(90)
def expected(formula, X, y):
    """Against one linear column, the component is the ridge regression on it."""
    rows = [mpmath.matrix(row.tolist()) for row in X]
    K = np.array([[formula(x, z) for z in rows[:SIZE]] for x in rows])
    K = K - K[:SIZE].sum(axis=0) / SIZE
    K = K - K.sum(axis=1, keepdims=True) / SIZE
    system = mpmath.matrix(K[:SIZE].tolist()) + ALPHA * mpmath.eye(SIZE)
    values = (K @ np.array(list(mpmath.lu_solve(system, (y - y.mean()).tolist())))).astype(float)
    return values / values[:SIZE].std(ddof=1)


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("kind", KINDS)
def test_either_view_may_be_awkward(kind, name):
    (kernel, formula), table = FORMULAS[name], awkward(kind, SIZE)
    rows = np.vstack([table.X, table.X_new])
    wanted = expected(formula, rows, table.y)
    for rank in None, SIZE:
        options = {"alpha": ALPHA, "rank": rank, "random_state": 0}
        first = kn.KernelCCA(1, kernel=kernel, kernel_y="linear", **options).fit(table.X, table.y)
        second = kn.KernelCCA(1, kernel="linear", kernel_y=kernel, **options)
        second.fit(table.y[:, None], table.X)
        for found in first.transform(rows), second.transform([[0]], rows)[1]:
            found = found[:, 0] * np.sign(found[:SIZE, 0] @ wanted[:SIZE])
            assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)


def test_a_tight_cluster_beside_distant_rows(rng):
    X = rng.normal(size=(400, 1)) * np.where(np.arange(400) < 5, 1, 1e-10)[:, None]
    K, y = np.exp(-((X - X.T) ** 2) / 2), X[:, 0] - X.mean()
    K = K - K.mean(axis=0) - K.mean(axis=1, keepdims=True) + K.mean()
    wanted = K @ np.linalg.solve(K + ALPHA * np.eye(400), y)
    model = kn.KernelCCA(1, kernel=kn.RBF(0.5), kernel_y="linear", alpha=ALPHA).fit(X, y)
    assert_allclose(abs(model.transform(X)[:, 0]), abs(wanted) / wanted.std(ddof=1), atol=1e-6)
