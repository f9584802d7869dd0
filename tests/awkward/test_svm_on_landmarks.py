"""The SVMs with `rank=` on awkward tables, against features computed in extended precision."""

import numpy as np
import pytest
from scipy import sparse

import kernelnb as kn
from kernelnb.estimators.svm import unexplained
from kernelnb.estimators.svm.on_landmarks import LandmarkTrainer
from tests.awkward.data import KINDS, awkward
from tests.awkward.test_landmarks import gaussian_features, width_for
from tests.awkward.test_svm import (
    assert_kkt,
    assert_weights_are_the_sum,
    make,
    monomials,
    polynomial,
    target_of,
)
from tests.support import scores

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ["SVC", "SVR", "OneClassSVM"]


@pytest.fixture
def multipliers(monkeypatch):
    """Gives each row's multiplier in the last fit, which a model does not keep."""
    solve, found = LandmarkTrainer.solve, []

    def recorded(self, problem, *arguments):
        solution = solve(self, problem, *arguments)
        found.append(np.bincount(problem.rows, solution.beta, self.rows.size))
        return solution

    monkeypatch.setattr(LandmarkTrainer, "solve", recorded)
    return found.pop


def assert_optimal(model, X, y, weights, beta, features):
    """β is feasible, meets the KKT conditions under the model's values, and gives those values."""
    weights, values = np.ones(len(X)) if weights is None else weights, scores(model, X)
    slack, total, unit = values, 0.0, 1.0
    if isinstance(model, kn.SVC):
        beta, slack = -beta, y * values - 1
        assert (beta * y >= 0).all()
    elif isinstance(model, kn.SVR):
        slack = model.epsilon - np.abs(y - values)
        assert (np.sign(beta) * (y - values) >= 0).all()
    else:
        total, unit = model.nu * weights.sum(), max(1, abs(model.offset_[0]))
        assert (beta >= 0).all() and weights[values < 0].sum() <= total * (1 + 1e-9)
    assert (np.abs(beta) <= weights).all() and abs(beta.sum() - total) <= 1e-8 * np.abs(beta).sum()
    assert slack[beta != 0].max() <= 2 * model.tol * unit
    assert slack[np.abs(beta) < weights * (1 - 1e-9)].min(initial=0) >= -2 * model.tol * unit
    room = np.abs(features) @ (1e-11 * np.abs(beta) @ np.abs(features))
    error = np.abs(values - model.intercept_ - features @ (beta @ features))
    sizes = np.abs(features).max(axis=1)  # a sentinel's own multiplier is below β's last digit
    assert (error <= room + model.tol * unit)[sizes <= 1e6 * np.median(sizes)].all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMES)
def test_a_gaussian_kernel(name, kind, multipliers, monkeypatch):
    X, _, _, weights, _ = table = awkward(kind, 1500)
    gamma = width_for(X) * (30 if kind in ("timestamps", "milliseconds", "money") else 1)
    y = target_of(name, table)
    monkeypatch.setattr(unexplained, "outweighs", lambda *_: False)
    model = make(name, gamma=gamma, rank=12, random_state=0).fit(X, y, weights)
    features = gaussian_features(X, X[model.landmark_indices_], gamma)
    assert_optimal(model, X, y, weights, multipliers(), features)


@pytest.mark.parametrize("kind", KINDS)
def test_one_class_with_private_features(kind, monkeypatch):
    X, _, _, weights, _ = awkward(kind, 200)
    monkeypatch.setattr(unexplained, "outweighs", lambda *_: True)
    gamma, options = 30 * width_for(X), {"nu": 0.05, "tol": 1e-6}
    model = kn.OneClassSVM(gamma=gamma, rank=12, random_state=0, **options).fit(X, None, weights)
    features = gaussian_features(X, X[model.landmark_indices_], gamma)
    matrix = (features @ features.T).astype(float)
    whole = matrix + np.diag(1 - matrix.diagonal())
    exact = kn.OneClassSVM(kernel="precomputed", **options).fit(whole, None, weights)
    expected = exact.score_samples(matrix)
    np.testing.assert_allclose(model.score_samples(X), expected, atol=1e-3 * expected.max())


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMES)
def test_a_finite_kernel(name, kind, degree, multipliers):
    X, _, _, weights, _ = table = awkward(kind, 200)
    y = target_of(name, table)
    model = make(name, kernel=polynomial(degree), rank=20, random_state=0).fit(X, y, weights)
    assert_optimal(model, X, y, weights, multipliers(), monomials(X, degree))


@pytest.mark.parametrize("kind", KINDS)
def test_the_searches_and_a_warm_start(kind):
    """At full rank they are the exact ones, which meet their own references elsewhere."""
    X, y, labels, weights, _ = awkward(kind, 60)
    gamma = width_for(X) * (30 if kind in ("timestamps", "milliseconds", "money") else 1)
    ridges = (kn.KernelRidgeCV(gamma=gamma, rank=m).fit(X, y, weights) for m in (None, 60))
    np.testing.assert_allclose(*(each.cv_errors_ for each in ridges), rtol=1e-5)
    searches = (kn.SVCCV([1, 10], [gamma], 2, tol=1e-6, rank=m) for m in (None, 60))
    np.testing.assert_allclose(*(s.fit(X, labels, weights).best_score_ for s in searches))
    cold = kn.KernelLogisticRegression(3, gamma=gamma).fit(X, labels, weights)
    warm = kn.KernelLogisticRegression(gamma=gamma, rank=60, warm_start=True).fit(X, labels)
    warm.set_params(C=3).fit(X, labels, weights)
    np.testing.assert_allclose(warm.predict_proba(X), cold.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_exact_fits_on_many_rows(name, kind, monkeypatch):
    monkeypatch.setattr("kernelnb.solvers.svm.tuning.FEWEST_PRIMAL_ROWS", 0)
    X, _, _, weights, X_new = table = awkward(kind, 520)
    model = make(name, kernel="linear").fit(X, y := target_of(name, table), weights)
    assert_kkt(model, X, y, weights)
    assert_weights_are_the_sum(model, X, X_new, 1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_many_rows_take_few_steps(name, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 40)) * (rng.random((5000, 40)) < 0.1)
    y = np.sign(X.sum(axis=1) + rng.normal(size=len(X)))
    model = make(name, kernel="linear").fit(form(X), y)
    assert np.sum(model.n_iter_) < 100
    beta = sparse.csr_array(model.dual_coef_).toarray()
    values = X @ (beta[0] @ X[model.support_])
    np.testing.assert_allclose(scores(model, X), values + model.intercept_, atol=1e-9)
    peer = make(name, kernel="linear", max_iter=10**8).fit(X, y)  # which is left to SMO
    assert model.dual_objective_ == pytest.approx(peer.dual_objective_, rel=1e-6)
