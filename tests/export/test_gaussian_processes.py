"""onnxruntime gives a Gaussian process's means, spreads and probabilities."""

import numpy as np
import pytest
from scipy import special
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import kernels as gp

import kernelnb as kn
from tests.awkward.data import KINDS, awkward
from tests.export.serving import assert_serves, serve

rng = np.random.default_rng(0)
X, NEW = rng.random((150, 2)), 1.4 * rng.random((40, 2))
NEW[:3] = X[:3]
Y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2
LABELS = np.array(["low", "mid", "high", "top"])[np.digitize(Y, np.quantile(Y, [0.2, 0.5, 0.7]))]
NOISY = 2.0 * kn.Matern([0.5, 1]) + kn.White(0.01)


def regressor(kernel, **parameters):
    return kn.GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True, **parameters)


def assert_serves_spread(model, rows):
    found = serve(kn.to_onnx(model, dtype=rows.dtype, return_std=True), rows)
    assert list(found) == ["prediction", "std"]
    for ours, expected in zip(found.values(), model.predict(rows, return_std=True), strict=True):
        np.testing.assert_allclose(ours, expected, 0, 1e-9 * np.abs(expected).max(), strict=True)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (regressor(NOISY), Y),
        (regressor(NOISY), np.column_stack([Y, 100 * X[:, 0]])),
        (regressor(NOISY, rank=20, random_state=0), Y),
        (regressor((kn.Linear() + kn.Periodic().on(0) + kn.White(0.1)).normalized()), Y),
        (regressor(gp.DotProduct() + 3 * gp.RBF() + gp.WhiteKernel(0.1)), Y),
    ],
)
def test_regressors(model, y):
    assert_serves(kn.to_onnx(model.fit(X, y)), model, NEW)
    assert_serves_spread(model, NEW)


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_data(kind):
    table = awkward(kind, 60)
    model = regressor(kn.Matern("median") + kn.White(0.01)).fit(table.X, table.y)
    assert_serves_spread(model, table.X_new)


def test_a_trend_on_timestamps():
    shift, scale = [1.7e9, 0], [1e7, 1]
    model = regressor(kn.Linear() + 1 + kn.RBF().on(1) + kn.White(0.01)).fit(X * scale + shift, Y)
    assert model._has_trend
    assert_serves_spread(model, NEW * scale + shift)


def test_variances_keep_their_digits_without_noise():
    model = regressor(kn.RBF()).fit(X, Y)
    found = serve(kn.to_onnx(model, return_std=True), NEW)["std"]
    expected = model.predict(NEW, return_std=True)[1]
    inside = (NEW < 1).all(axis=1)
    np.testing.assert_allclose(found[inside] ** 2, expected[inside] ** 2, 0, 1e-13)


@pytest.mark.parametrize(
    ("labels", "parameters"),
    [(LABELS == "low", {}), (LABELS, {}), (LABELS, {"rank": 15, "random_state": 0})],
)
def test_classifiers(labels, parameters):
    model = kn.GaussianProcessClassifier(9 * NOISY, optimizer=None, **parameters).fit(X, labels)
    assert_serves(kn.to_onnx(model), model, NEW)


def test_pairs_of_classes_vote_and_settle_ties():
    model = kn.GaussianProcessClassifier(kn.RBF(30), optimizer=None, multi_class="one_vs_one")
    model.fit(X[:60], rng.permutation(LABELS)[:60])
    assert serve(kn.to_onnx(model), X)["label"].tolist() == model.predict(X).tolist()


def test_small_probabilities_keep_their_digits(monkeypatch):
    model = kn.GaussianProcessClassifier(kn.Linear(), optimizer=None).fit(X - 0.5, X[:, 0] > 0.5)
    monkeypatch.setattr(model, "_coefficients", 8 * model._coefficients)
    found, expected = serve(kn.to_onnx(model), NEW)["probabilities"], model.predict_proba(NEW)
    assert expected.min() < special.erfc(9)
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_refusals():
    with pytest.raises(NotFittedError):
        kn.to_onnx(regressor(NOISY))
    with pytest.raises(ValueError, match="return_std needs"):
        kn.to_onnx(kn.SVR().fit(X, Y), return_std=True)
    on_timestamps = kn.GaussianProcessClassifier(kn.Linear()).fit(
        1e4 * X + [1.7e9, 0], Y.mean() < Y
    )
    with pytest.raises(ValueError, match="Scale its large columns"):
        kn.to_onnx(on_timestamps)
    with pytest.raises(ValueError, match="reads strings"):
        kn.to_onnx(regressor(kn.Spectrum(1)).fit(["a", "b"], [0, 1]))
