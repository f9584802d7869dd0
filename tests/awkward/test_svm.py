"""Each SVM's optimality conditions, from its public attributes and in extended precision."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV

import kernelnb as kn
from kernelnb.solvers.svm import dual
from tests.awkward.data import KINDS, awkward
from tests.support import scores

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
TOL, NU = 1e-3, 0.4


def monomials(X, degree):
    """Features of (x·z + 1)^degree, or of x·z for degree 1."""
    X = np.asarray(X, np.longdouble)
    if degree == 1:
        return X
    X = np.column_stack([X, np.ones(len(X))])
    columns = []
    for chosen in itertools.combinations_with_replacement(range(X.shape[1]), degree):
        orders = math.factorial(degree) / math.prod(map(math.factorial, np.bincount(chosen)))
        columns.append(np.sqrt(np.longdouble(orders)) * X[:, chosen].prod(axis=1))
    return np.column_stack(columns)


def polynomial(degree):
    return kn.Linear() if degree == 1 else kn.Polynomial(degree)


def make(name, **options):
    return getattr(kn, name)(**({"nu": NU} if name.startswith(("Nu", "One")) else {}) | options)


def target_of(name, table):
    return np.where(table.y > np.median(table.y), 1.0, -1.0) if "SVC" in name else table.y


def multipliers(model, size):
    beta = np.zeros(size)
    beta[model.support_] = model.dual_coef_[0]
    return beta


def assert_kkt(model, X, y, weights):
    """β is feasible, and each row is where its multiplier says: inside, on or beyond the margin."""
    name, beta, values = type(model).__name__, multipliers(model, len(X)), scores(model, X)
    weights = np.ones(len(X)) if weights is None else weights
    limits, mass, unit = getattr(model, "C", 1) * weights, np.abs(beta).sum(), 1.0
    if name == "OneClassSVM":
        assert mass == pytest.approx(model.nu * weights.sum()) and (beta >= 0).all()
        assert weights[values < 0].sum() <= model.nu * weights.sum() * (1 + 1e-12)
        slack, unit = values, 10 * abs(model.offset_[0])
    else:
        assert abs(beta.sum()) <= 1e-10 * mass
    if "SVC" in name:
        assert (beta * y >= 0).all()
        slack = y * values - 1
    if name == "NuSVC":
        limits = weights * mass / (model.nu * weights.sum())
    if "SVR" in name:
        errors, tube = np.abs(y - values), getattr(model, "epsilon", None)
        if tube is None:
            tube = errors[beta != 0].min()
            assert mass <= model.nu * limits.sum() * (1 + 1e-9)
            assert tube <= 2 * TOL or mass == pytest.approx(model.nu * limits.sum())
        slack = tube - errors
        assert (np.sign(beta) * (y - values) >= -TOL).all()
    assert (np.abs(beta) <= limits * (1 + 1e-9)).all()
    allowed = TOL * unit * (11 if name == "NuSVC" else 2)
    dust = 1e-13 * limits * (name == "NuSVC")  # left by rounding ν times the total weight
    assert slack[np.abs(beta) > dust].max() <= allowed
    assert slack[np.abs(beta) < limits * (1 - 1e-9)].min(initial=0) >= -allowed


def assert_weights_are_the_sum(model, X, new, degree):
    """f = Σ β k(·, x), but for errors in the last digits of the features."""
    beta, (function,) = multipliers(model, len(X)), model.functions_
    features, at = monomials(X, degree), monomials(new, degree)
    room = np.abs(at) @ ((1e-12 * np.abs(beta) + 1e-24) @ np.abs(features))
    assert (np.abs(function(new) - at @ (beta @ features)) <= room + TOL).all()


def duality_gap(model, X, y, limits):
    """Relative, for a linear SVC or SVR. It bounds the distance from the best objective."""
    X, beta, w = X.astype(np.longdouble), multipliers(model, len(X)), model.coef_[0]
    values, tube = X @ w + model.intercept_, getattr(model, "epsilon", 0)
    losses = 1 - y * values if isinstance(model, kn.SVC) else np.abs(y - values) - tube
    primal = w @ w / 2 + limits @ np.maximum(losses, 0)
    summed = beta @ (X - np.median(X, axis=0))
    return 1 - (beta @ y - tube * np.abs(beta).sum() - summed @ summed / 2) / primal


@pytest.fixture
def without_smo(monkeypatch):
    """SMO gets no steps, so the interior-point method solves whatever it is given."""
    solve = dual.DualSolver.solve
    monkeypatch.setattr(dual.DualSolver, "solve", lambda s, p, _, *rest: solve(s, p, 0, *rest))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("degree", "size"), [(1, 120), (1, 600), (2, 120), (3, 24)])
@pytest.mark.parametrize("interior", [False, True])
def test_finite_kernels(kind, name, degree, size, interior, request):
    if interior:
        request.getfixturevalue("without_smo")
    table = awkward(kind, size)
    y = target_of(name, table)
    options = {"nu": min(NU, balance(y, table.weights))} if name == "NuSVC" else {}
    model = make(name, kernel=polynomial(degree), **options)
    try:
        model.fit(table.X, y, table.weights)
    except ValueError as refusal:
        # A sentinel's cube is 1e24, and whether float64 can place it on the margin is luck.
        assert (kind, degree) == ("sentinels", 3) and "Column" in str(refusal)
        return
    assert_kkt(model, table.X, y, table.weights)
    assert_weights_are_the_sum(model, table.X, table.X_new, degree)
    if degree == 1 and name in ("SVC", "SVR"):
        limits = np.ones(size) if table.weights is None else table.weights
        assert abs(duality_gap(model, table.X, y, limits)) < 2 * TOL


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_sentinel_does_not_close_the_tube(seed):
    table = awkward("sentinels", seed=seed)
    assert_kkt(make("NuSVR", kernel=polynomial(2)).fit(table.X, table.y), table.X, table.y, None)


def balance(y, weights):
    share = np.average(y > 0, weights=weights)
    return 1.8 * min(share, 1 - share)


ROUTES = {
    "one block": (120, {}),
    "float32 steering": (700, {}),
    "working sets": (700, {"cache_size": 0.2}),
    "Newton steps": (300, {"tol": 1e-6, "C": 300}),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("route", ROUTES)
def test_gaussian_kernel(kind, name, route):
    size, options = ROUTES[route]
    table, model = awkward(kind, size), make(name)
    options = {key: value for key, value in options.items() if key in model.get_params()}
    y, gamma = target_of(name, table), 0.1 / table.X[1:, 1].astype(float).var()
    model.set_params(gamma=gamma, **options).fit(table.X, y, table.weights)
    assert_kkt(model, table.X, y, table.weights)
    differences = table.X_new[:, None].astype(np.longdouble) - model.support_vectors_
    expected = np.exp(-gamma * (differences**2).sum(axis=2)) @ model.dual_coef_[0]
    found = scores(model, table.X_new) - model.intercept_
    np.testing.assert_allclose(found, expected, atol=1e-12 * np.abs(model.dual_coef_).sum())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_batched_pairs_equal_single_ones(kind, name):
    X, _, labels, weights, new = awkward(kind, 150)
    options = {"kernel": "linear", "tol": 1e-6}
    options |= {"nu": 0.6} if name == "NuSVC" else {}
    weights = np.ones(150) if weights is None else weights
    weights = weights * 50 / np.bincount(labels, weights)[labels]
    model = make(name, decision_function_shape="ovo", **options).fit(X, labels, weights)
    values = model.decision_function(new)
    for pair, (a, b) in enumerate(itertools.combinations(range(3), 2)):
        single = make(name, **options).fit(X, labels == a, weights * np.isin(labels, [a, b]))
        expected = single.decision_function(new)
        np.testing.assert_allclose(values[:, pair], expected, atol=1e-2, rtol=1e-2)
        np.testing.assert_allclose(
            model.functions_[pair](new) + model.intercept_[pair], values[:, pair], atol=1e-6
        )


@pytest.mark.parametrize("kind", ["timestamps", "money", "sentinels"])
def test_kept_rows_of_a_costly_kernel(kind):
    table = awkward(kind, 300)
    y, kernel = target_of("SVC", table), kn.RBF(0.3)
    model = kn.SVC(kernel=lambda A, B: kernel(A, B), cache_size=0.3).fit(table.X, y)
    assert_kkt(model, table.X, y, None)


@pytest.mark.parametrize("kind", KINDS)
def test_search_equals_separate_fits(kind):
    X, _, labels, _, _ = awkward(kind)
    options = {"cv": 3, "scoring": lambda model, X, y: model.decision_function(X)[:, 0].mean()}
    Cs, settings = [0.3, 3, 300], {"kernel": "linear", "tol": 1e-6}
    ours = kn.SVCCV(Cs, **settings, **options).fit(X, labels)
    theirs = GridSearchCV(kn.SVC(**settings), {"C": Cs}, **options).fit(X, labels)
    np.testing.assert_allclose(
        *(each.cv_results_["mean_test_score"] for each in (ours, theirs)), atol=1e-2
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "laplacian"])
@pytest.mark.parametrize("nu", [0.01, 0.5, 1])
def test_nu_bounds_the_flagged_weight_and_the_support(kind, kernel, nu):
    X, _, _, weights, _ = awkward(kind, 200)
    model = kn.OneClassSVM(kernel=kernel, nu=nu)
    if (kind, kernel) == ("milliseconds", "laplacian") and nu < 1:
        with pytest.raises(ValueError, match="no more than rounding"):
            model.fit(X)
        return
    model.fit(X, sample_weight=weights)
    flagged = np.concatenate([model.predict(part) < 0 for part in np.array_split(X, 7)])
    assert np.average(flagged, weights=weights) <= nu + 1e-12
    assert np.average(multipliers(model, 200) > 0, weights=weights) >= nu - 1e-12


@pytest.mark.parametrize("kind", ["coordinates", "float32", "timestamps", "sentinels"])
def test_a_nearly_constant_kernel_flags_its_share(kind):
    X = awkward(kind, 500).X
    assert (kn.OneClassSVM(nu=0.3).fit(X).predict(X) < 0).mean() > 0.27


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(400, 20), (40, 300)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_columns_of_many_scales(name, shape, form, rng):
    X = rng.random(shape) * np.geomspace(1, 1e8, shape[1])
    y = 10 * X[:, 0] + rng.normal(size=len(X))
    y = np.sign(y - np.median(y)) if "SVC" in name else y
    model = make(name, kernel="linear").fit(form(X), y)
    assert np.max(model.n_iter_) < 300_000
    dense = make(name, kernel="linear").fit(X, y)
    assert_kkt(dense, X, y, None)
    assert_weights_are_the_sum(dense, X, X, 1)
    np.testing.assert_allclose(
        scores(model, X), scores(dense, X), atol=1e-2 * scores(dense, X).std()
    )


@pytest.mark.parametrize("degree", [1, 2])
def test_raw_breast_cancer(degree):
    X, y = load_breast_cancer(return_X_y=True)
    X, y = X[:300], 2.0 * y[:300] - 1
    model = kn.SVC(kernel=polynomial(degree), C=100).fit(X, y)
    assert_kkt(model, X, y, None)
    assert_weights_are_the_sum(model, X, X, degree)


@pytest.mark.parametrize("model", [kn.NuSVR(), kn.SVR(epsilon=0)], ids=repr)
def test_a_tube_of_no_width_gives_the_shortest_interpolant(model, rng):
    X, y = 1e9 * rng.normal(size=(30, 12)) @ rng.normal(size=(12, 20)), rng.normal(size=12)
    X[:, 0] *= 1e3
    y = X[:, 1:13] @ y / 1e9
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    found = model.set_params(kernel="linear", tol=1e-6).fit(X, y).coef_[0]
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR", "OneClassSVM"])
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("share", [0.01, 0.1])
def test_codes_for_missing_values(name, degree, share, rng):
    table = awkward("timestamps", 300)
    X, y = table.X, target_of(name, table)
    X[rng.random(300) < share, 1] = 99999999
    X[rng.random(300) < share, 3] = -9999
    model = make(name, kernel=kn.Polynomial(degree)).fit(X, y)
    assert_kkt(model, X, y, None)


def test_hard_margin_beside_a_timestamp():
    table = awkward("timestamps")
    y = np.sign(table.X[:, 1])
    model = kn.SVC(kernel="linear", C=np.inf).fit(table.X, y)
    assert (y * model.decision_function(table.X)).min() == pytest.approx(1, abs=TOL)
    assert_weights_are_the_sum(model, table.X, table.X_new, 1)
    with pytest.raises(ValueError, match="C=inf"):
        kn.SVC(kernel="linear", C=np.inf).fit(table.X, target_of("SVC", table))


@pytest.mark.parametrize("name", NAMES)
def test_weights_are_saved_and_know_their_columns(name, tmp_path):
    table = awkward("sentinels")
    X, y = pd.DataFrame(table.X, columns=list("abcd")), target_of(name, table)
    model = make(name, kernel=kn.Polynomial(2), warm_start=True).fit(X, y)
    expected = scores(model, X)
    kn.save(model, tmp_path / "model.knb")
    for other in kn.load(tmp_path / "model.knb"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(scores(other, X), expected)
    found = model.functions_[0](X[list("dcba")]) + model.intercept_
    np.testing.assert_allclose(found, expected, atol=1e-6)
    np.testing.assert_allclose(scores(model.fit(X, y), X), expected, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("name", NAMES[:4])
def test_what_float64_cannot_hold_names_its_column(name):
    table = awkward("milliseconds")
    X = pd.DataFrame(table.X, columns=["time", *"bcd"])
    with pytest.raises(ValueError, match=r"Column 'time' reaches 1\.7e\+12.*scale the data"):
        make(name, kernel=kn.Linear() + kn.RBF()).fit(X, target_of(name, table))
