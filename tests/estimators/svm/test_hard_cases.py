import warnings

import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import kernelnb as kn
from tests.support import scores

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
Y = (X[:, 0] + RNG.normal(size=300) > 0).astype(int)
THREE = Y + (X[:, 1] > 0.5)


@pytest.mark.parametrize("precomputed", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SVC", {"class_weight": "balanced"}),
        ("NuSVC", {"nu": 0.3, "class_weight": "balanced"}),
        *((name, {}) for name in ("SVR", "NuSVR", "OneClassSVM")),
    ],
)
def test_weights_are_repetitions(name, options, precomputed, rng):
    weights = rng.integers(3, size=300)
    rows = np.repeat(np.arange(300), weights)
    data = kn.RBF(0.3)(X) if precomputed else X * (1 + weights[:, None])
    new = data[:, rows] if precomputed else data
    make = lambda: getattr(kn, name)(
        kernel="precomputed" if precomputed else "rbf", tol=1e-10, **options
    )
    weighted, repeated = make().fit(data, THREE, weights), make().fit(new[rows], THREE[rows])
    np.testing.assert_allclose(scores(weighted, data), scores(repeated, new), atol=1e-6)
    assert set(weighted.support_) == set(rows[repeated.support_])


def test_a_class_without_weight_is_left_out():
    kept = THREE != 1
    expected = kn.SVC(gamma=0.3).fit(X[kept], THREE[kept])
    for model in (
        kn.SVC(gamma=0.3).fit(X, THREE, kept),
        kn.SVC(gamma=0.3, class_weight={1: 0}).fit(X, THREE),
    ):
        assert model.classes_.tolist() == [0, 2]
        np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X))


def test_nusvc_honours_class_weights():
    by_class = kn.NuSVC(class_weight={0: 2}, gamma=0.3).fit(X, Y)
    by_row = kn.NuSVC(gamma=0.3).fit(X, Y, 2 - Y)
    np.testing.assert_allclose(by_class.decision_function(X), by_row.decision_function(X))


def test_nu_beyond_its_limit():
    with pytest.raises(ValueError, match="nu is infeasible"):
        kn.NuSVC(nu=0.9).fit(X, X[:, 0] > 1)
    with pytest.warns(UserWarning, match="infeasible for 2 of 3 pairs"):
        model = kn.NuSVC().fit(X, np.where(X[:, 1] > 1.5, 2, Y))
    assert model.score(X, Y) > 0.7


@pytest.mark.parametrize("name", ["NuSVC", "OneClassSVM"])
def test_nu_machines_ignore_the_scale_of_the_weights(name):
    plain, tiny = (getattr(kn, name)().fit(X, Y, np.full(300, w)) for w in (1, 1e-6))
    assert (plain.predict(X) == tiny.predict(X)).mean() > 0.97


def test_hard_margin():
    separable = X[:, 0] > 0
    model = kn.SVC(kernel="linear", C=np.inf, tol=1e-8).fit(X, separable)
    assert (model.decision_function(X) * (2 * separable - 1)).min() == pytest.approx(1)
    twins = np.vstack([X, X[:1]]), np.append(Y, 1 - Y[0])
    for kernel, data in (("linear", (X, Y)), ("sigmoid", (X, Y)), ("rbf", twins)):
        with pytest.raises(ValueError, match="C=inf the kernel must separate"):
            kn.SVC(kernel=kernel, C=np.inf).fit(*data)


@pytest.mark.parametrize(
    ("options", "data", "score"),
    [
        ({"kernel": "poly", "degree": 7, "gamma": 4000}, load_iris(return_X_y=True), 1),
        ({"kernel": "linear"}, (X * 1e4, Y), 0.69),
        ({"kernel": "linear"}, (X * 1e100, Y), 0.69),
        ({"kernel": "linear", "C": 1e300}, (X, Y), 0.69),
        ({"kernel": "poly", "degree": 2, "gamma": 1}, (np.c_[X, np.full(300, 99_999)], Y), 0.69),
        ({"kernel": "linear", "C": 1e40}, (X * 1e-20, Y), 0.69),
        ({"C": 1e300}, (X, Y), 1),
        ({"C": 1e-300}, (X, Y), 0.5),
        ({"gamma": 1e300}, (X, Y), 1),
        ({"gamma": 0}, (X, Y), 0.5),
        ({"kernel": "sigmoid", "gamma": 2, "coef0": -1, "C": 100}, (X, Y), 0.5),
    ],
)
def test_extreme_problems_converge(options, data, score):
    with warnings.catch_warnings(action="error"):
        model = kn.SVC(**options).fit(*data)
    assert model.kkt_gap_ <= 1e-3 and model.score(*data) >= score


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("name", "value"), [("tol", 1e-300), ("max_iter", 100)])
def test_a_limit_that_is_not_met_is_named(kernel, name, value):
    with pytest.warns(ConvergenceWarning, match=rf"KKT gap of \S+, above tol.*Raise {name}"):
        model = kn.SVC(kernel=kernel, **{name: value}).fit(X, Y)
    assert model.fit_status_ == 1 and model.n_iter_[0] < 2e6 and model.score(X, Y) > 0.6


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (np.where(X > 2, np.nan, X), Y), "NaN, first at row"),
        ({}, (np.where(X > 2, np.inf, X), Y), "infinity, first at row"),
        ({}, (X[:, 0], Y), "2D"),
        ({}, (X, Y[1:]), "X has 300, but y has 299"),
        ({}, (X, Y * 0), "1 class"),
        ({}, (X, np.ma.masked_equal(THREE, 2)), "y has masked"),
        ({}, ([[np.datetime64("NaT", "s")]] * 2, [0, 1]), "dates"),
        ({}, (X, Y, np.where(Y, np.nan, 1)), "sample_weight contains NaN"),
        ({}, (X, Y, Y - 0.5), "Negative values in sample_weight"),
        ({}, (np.zeros((5000, 1)), np.arange(5000)), "5,000 distinct labels"),
        ({"C": 0}, (X, Y), "'C' parameter"),
        ({"tol": np.nan}, (X, Y), "'tol' parameter"),
        ({"gamma": -1}, (X, Y), "gamma"),
        ({"kernel": "gaussian"}, (X, Y), "kernel must be"),
        ({"class_weight": {"a": 2}}, (X, Y), "class_weight names"),
        ({"kernel": kn.RBF(), "gamma": 2}, (X, Y), "kernel__gamma"),
        ({"kernel": "precomputed"}, (X, Y), "square"),
        ({"kernel": "precomputed"}, (np.triu(X @ X.T), Y), "not symmetric"),
        ({"kernel": kn.Formula("x[0] * z[1]")}, (X, Y), "not symmetric"),
        ({"kernel": lambda A, B: A}, (X, Y), "callable gave shape"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        kn.SVC(**options).fit(*arguments)


@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
def test_badly_scaled_regression_converges(name):
    data, y = load_iris(return_X_y=True)
    model = getattr(kn, name)(kernel="poly", degree=7, gamma=4000).fit(data, y)
    assert model.fit_status_ == 0 and model.score(data, y) > 0.95


def test_tiny_targets_are_fitted():
    plain = kn.NuSVR(tol=1e-6).fit(X, X[:, 0])
    tiny = kn.NuSVR(C=1e-6).fit(X, 1e-6 * X[:, 0])
    np.testing.assert_allclose(1e6 * tiny.predict(X), plain.predict(X), atol=0.1)


def test_stages_reach_the_nu_regression_of_a_large_c():
    ours, theirs = (m.NuSVR(kernel="linear", C=300).fit(X, X[:, 0] + Y) for m in (kn, svm))
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-2)
    assert np.abs(ours.dual_coef_).sum() == pytest.approx(300 * 0.5 * len(X))


def test_a_warm_start_that_goes_astray_starts_again():
    cold = kn.SVC(kernel="linear", C=1e18).fit(X, Y)
    warm = kn.SVC(kernel="linear", warm_start=True).fit(X, Y).set_params(C=1e18).fit(X, Y)
    np.testing.assert_array_equal(warm.predict(X), cold.predict(X))
    search = kn.SVCCV([1, 1e18], kernel="linear", cv=3, refit=lambda results: 1).fit(X, Y)
    assert np.ptp(search.cv_results_["mean_test_score"]) < 0.02 and search.best_params_["C"] == 1e18


@pytest.mark.parametrize(
    ("rows", "labels", "counts", "expected"),
    [
        ([[0], [1], [0], [1]], [0, 0, 1, 1], [90, 10, 10, 90], [0.1, 0.9, 0.1, 0.9]),
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], [50] * 4, [0, 1, 1, 0]),
    ],
)
def test_probabilities_on_rows_that_recur(rows, labels, counts, expected):
    model = kn.SVC(probability=True).fit(np.repeat(rows, counts, 0), np.repeat(labels, counts))
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], expected, atol=0.03)


def test_probabilities_never_oppose_decisions_or_fade_with_small_weights(rng):
    for _ in range(5):
        model = kn.SVC(probability=True).fit(X[:40], rng.permutation(40) % 2)
        order = model.decision_function(X).argsort()
        assert (np.diff(model.predict_proba(X)[order, 1]) >= 0).all()
    a, b = (kn.SVC(C=1 / w, probability=True).fit(X, Y, w).predict_proba(X) for w in (1, 1 / 256))
    np.testing.assert_allclose(a, b, atol=1e-6)


def test_nu_need_not_suit_the_folds_of_the_calibration():
    labels = np.argsort(np.argsort(X[:67, 0])) < 17
    assert kn.NuSVC(nu=0.5, probability=True).fit(X[:67], labels).predict_proba(X).shape == (300, 2)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_a_nu_below_the_overlap_is_reported(rng, kernel, classes):
    X = rng.normal(size=(150, 2))
    y = np.digitize(X[:, 0] + 2 * rng.normal(size=150), [0, 1.5][: classes - 1])
    with pytest.raises(ValueError, match=r"no margin is left.*Raise nu"):
        kn.NuSVC(nu=0.2, kernel=kernel).fit(X, y)


def test_a_gap_below_rounding_is_not_claimed(rng):
    X, y = rng.normal(size=(60, 3)), rng.random(60) < 0.5
    with pytest.warns(ConvergenceWarning):
        model = kn.SVC(kernel="sigmoid", C=1e9, tol=1e-12).fit(X, y)
    assert model.kkt_gap_ > 1e-9
