"""The classifier, and both processes on landmarks, with a linear term on raw timestamps."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels

import kernelnb as kn
from tests.awkward.exact import exactly, floats, mp
from tests.estimators.gaussian_process.dense import differences

pytestmark = pytest.mark.filterwarnings("ignore:The optimal value found")
SIZE, THETA = 14, np.log([2, 0.5, 30, 0.1])
KERNEL = 2 * kn.Linear() + 0.5 * kn.RBF(30).on([2]) + kn.White(0.1)
exp, log = np.vectorize(mp.exp), np.vectorize(mp.log)


def table(size, unit=1.0):
    """A start, an end soon after it, and a small column."""
    rng = np.random.default_rng(0)
    a, b, c = rng.random((3, size))
    X = np.column_stack([unit * (1.7e9 + 1e8 * a), unit * (1.7e9 + 1e8 * a + 1e3 * b), c])
    return X, b + np.sin(6 * c) + 0.1 * rng.normal(size=size) - 0.5


def inverse(matrix):
    """Of a definite matrix, and the logarithm of its determinant."""
    work, volume = np.hstack([matrix, exactly(np.eye(len(matrix)))]), 0
    for n in range(len(matrix)):
        volume, row = volume + mp.log(work[n, n]), work[n] / work[n, n]
        work -= np.outer(work[:, n], row)
        work[n] = row
    return work[:, len(matrix) :], volume


def priors(X, landmarks):
    """The whole noise-free matrix, and what the features and the landmarks hold of it."""
    rows = exactly(X)
    linear, smooth = 2 * rows @ rows.T, exp(-30 * (rows[:, 2, None] - rows[:, 2]) ** 2) / 2
    if landmarks is None:
        return linear + smooth, linear + smooth
    own = inverse(smooth[np.ix_(landmarks, landmarks)])[0]
    return linear + smooth, linear + smooth[:, landmarks] @ own @ smooth[landmarks]


def check_gradient(model):
    value, slope = model.log_marginal_likelihood(THETA, eval_gradient=True)
    assert_allclose(value, model.log_marginal_likelihood(), atol=1e-7)
    assert_allclose(slope, differences(model.log_marginal_likelihood, THETA, 1e-3), atol=1e-4)


@pytest.mark.parametrize(("rank", "unit"), [(None, 1), (5, 1e3)])
def test_classifier(rank, unit):
    X, y = table(SIZE + 3, unit)
    model = kn.GaussianProcessClassifier(KERNEL, optimizer=None, rank=rank, random_state=0)
    check_gradient(model.fit(X[:SIZE], labels := 1 * (y[:SIZE] > 0)))
    K, prior = priors(X, rank and model.landmark_indices_)
    np.fill_diagonal(prior, K.diagonal() + 0.1)
    # The mode is checked as a fixed point of Newton's step.
    chances, cross = exactly(model.pi_), prior[SIZE:, :SIZE]
    f, curvature = log(chances / (1 - chances)), chances * (1 - chances)
    noisy, volume = inverse(prior[:SIZE, :SIZE] + np.diag(1 / curvature))
    a = noisy @ (f + (labels - chances) / curvature)
    assert_allclose(floats(prior[:SIZE, :SIZE] @ a), floats(f), atol=1e-6)
    fit = log(np.where(labels, chances, 1 - chances)).sum() - a @ f / 2
    evidence = fit - (volume + log(curvature).sum()) / 2
    assert_allclose(model.log_marginal_likelihood(), float(evidence), atol=1e-6)
    variances = prior.diagonal()[SIZE:] - ((cross @ noisy) * cross).sum(axis=1)
    found = pickle.loads(pickle.dumps(model)).latent_mean_and_variance(X[SIZE:])
    assert_allclose(found, [floats(cross @ a), floats(variances)], atol=1e-6)
    if rank is None:
        assert_allclose(np.log(model.L_.diagonal()).sum(), float(fit - evidence), atol=1e-4)


def test_regressor(tmp_path):
    X, y = table(SIZE + 3)
    model = kn.GaussianProcessRegressor(KERNEL, alpha=0, optimizer=None, rank=5, random_state=0)
    check_gradient(model.fit(X[: SIZE - 1], y[: SIZE - 1]))
    kn.save(model, tmp_path / "model.knb")
    model = kn.load(tmp_path / "model.knb").partial_fit(X[[SIZE - 1]], y[[SIZE - 1]])
    (K, Q), y = priors(X, model.landmark_indices_), y[:SIZE]
    (noisy, volume), cross = inverse(Q[:SIZE, :SIZE] + 0.1 * np.eye(SIZE)), Q[SIZE:, :SIZE]
    cost = volume + SIZE * np.log(2 * np.pi) + (K - Q).diagonal()[:SIZE].sum() / 0.1 + y @ noisy @ y
    assert_allclose(model.log_marginal_likelihood(), float(-cost / 2), atol=1e-7)
    mean, cov = model.predict(X[SIZE:], return_cov=True, noise=False)
    assert_allclose(mean, floats(cross @ noisy @ y), atol=1e-7)
    assert_allclose(cov, floats(K[SIZE:, SIZE:] - cross @ noisy @ cross.T), atol=1e-7)
    assert_allclose(model.predict(X[SIZE:], True)[1] ** 2, cov.diagonal() + 0.1)
    with pytest.raises(np.linalg.LinAlgError, match="Scale"):
        model.predict_gradient(X)


def test_a_search_on_landmarks_reaches_the_exact_model():
    X, y = table(60)
    model = kn.GaussianProcessRegressor(KERNEL, random_state=0).fit(X, y)
    expected = model.log_marginal_likelihood(), *model.leave_one_out()
    model.set_params(rank=25).fit(X, y)
    assert_allclose((model.log_marginal_likelihood(), *model.leave_one_out()), expected, atol=0.02)


@pytest.mark.parametrize("rank", [None, 10])
def test_a_classifier_learns_from_small_columns_beside_timestamps(rank):
    X, _ = table(60)
    model = kn.GaussianProcessClassifier(1.0 * kernels.DotProduct(), rank=rank, random_state=0)
    assert model.fit(X, X[:, 2] > 0.5).score(X, X[:, 2] > 0.5) > 0.9


@pytest.mark.parametrize("rank", [None, 5])
def test_a_frame_gives_the_same_model(rank):
    X, y = table(SIZE)
    model = kn.GaussianProcessRegressor(KERNEL, optimizer=None, rank=rank, random_state=0)
    expected, frame = model.fit(X, y).predict(X, True), pd.DataFrame(X, columns=list("abc"))
    assert_allclose(model.fit(frame, y).predict(frame, True), expected)


@pytest.mark.parametrize("rank", [None, 4])
def test_more_features_than_rows(rank):
    X, y = table(8)
    rows = exactly(X := np.hstack([X, np.random.default_rng(1).random((8, 7))]))
    model = kn.GaussianProcessRegressor(kn.Linear(), alpha=0.1, rank=rank).fit(X[:6], y[:6])
    K = rows @ rows[:6].T
    expected = K[6:] @ inverse(K[:6] + 0.1 * np.eye(6))[0] @ y[:6]
    assert_allclose(model.predict(X[6:]), floats(expected), atol=1e-6)


@pytest.mark.parametrize("kind", [kn.GaussianProcessRegressor, kn.GaussianProcessClassifier])
@pytest.mark.parametrize("rank", [None, 20])
def test_a_part_that_is_not_compiled(kind, rank):
    class Own(kernels.RBF):
        def __call__(self, *arguments, **named):
            return super().__call__(*arguments, **named)

    X, y = table(24)
    rest, scales = kernels.DotProduct() + kernels.WhiteKernel(), [1e12, 1e12, 0.5]
    own, compiled = (
        kind(rest + each(scales, "fixed"), rank=rank, random_state=0).fit(X, 1 * (y > 0))
        for each in (Own, kernels.RBF)
    )
    assert_allclose(own.log_marginal_likelihood(), compiled.log_marginal_likelihood(), atol=0.02)
    assert_allclose(own.predict(X), compiled.predict(X), atol=0.01)


def test_columns_that_differ_by_less_than_rounding_are_named():
    X, y = table(SIZE, 1e9)
    with pytest.raises(ValueError, match="Column"):
        kn.GaussianProcessClassifier(kn.Linear()).fit(X[:, [0, 0, 2]], y > 0)
