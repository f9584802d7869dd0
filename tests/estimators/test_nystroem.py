import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import kernel_approximation

import kernelnb as kn

both_draws = pytest.mark.parametrize("landmarks", ["pivoted", "uniform"])


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "chi2"])
def test_uniform_landmarks_equal_scikit_learn(rng, kernel):
    X, settings = rng.uniform(size=(200, 8)), {"n_components": 30, "random_state": 3}
    ours = kn.Nystroem(kernel, landmarks="uniform", **settings).fit(X)
    theirs = kernel_approximation.Nystroem(kernel, **settings).fit(X)
    assert_array_equal(ours.components_, theirs.components_)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-8)


@both_draws
def test_trace_error_is_what_the_features_miss(rng, landmarks):
    X, kernel = rng.normal(size=(500, 4)), kn.RBF(0.4)
    model = kn.Nystroem(kernel, 200, landmarks=landmarks, random_state=0)
    features = model.fit_transform(X)
    missed = kernel(X) - features @ features.T
    assert_allclose(model.trace_error_, missed.trace() / len(X))
    assert_allclose(missed[model.component_indices_], 0, atol=1e-9)
    assert_allclose(model.functions_[7](X), features[:, 7], atol=1e-9)


@both_draws
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize("size", [70, 3172, 3173, 5000])
def test_fit_transform_equals_fit_and_then_transform(rng, landmarks, dtype, size):
    X = rng.integers(0, 9, (size, 5)).astype(dtype)
    at_once, apart = (kn.Nystroem(n_components=min(size, 100), random_state=1) for _ in "ab")
    features = at_once.set_params(landmarks=landmarks).fit_transform(X)
    expected = apart.set_params(landmarks=landmarks).fit(X).transform(X)
    assert (features.dtype, features.flags.c_contiguous) == (expected.dtype, True)
    assert_allclose(features, expected, atol=1e-7 if dtype == "f4" else 1e-12)
    assert at_once.trace_error_ == pytest.approx(apart.trace_error_, abs=1e-12)
    assert at_once.trace_error_ == pytest.approx(1 - np.square(expected).sum() / size, abs=0.02)


def test_fit_transform_reads_a_slightly_asymmetric_matrix_as_transform_does(rng):
    matrix = kn.RBF(0.05)(rng.normal(size=(300, 3))) * rng.normal(1, 1e-7, (300, 300))
    model = kn.Nystroem("precomputed", random_state=0)
    assert_allclose(model.fit_transform(matrix), model.transform(matrix), atol=1e-12)


def test_pivots_do_not_favour_outliers_of_wide_rows(rng):
    X = rng.normal(size=(4000, 20)) * rng.choice([1, 2], (4000, 1))
    pivoted, uniform = (
        np.mean([model.set_params(random_state=seed).fit(X).trace_error_ for seed in range(6)])
        for model in (kn.Nystroem(gamma=0.02, landmarks=how) for how in ("pivoted", "uniform"))
    )
    assert pivoted < uniform - 0.005


def test_pivots_beat_uniform_draws_on_uneven_data(rng):
    X = np.vstack([0.05 * rng.normal(size=(900, 2)), 9 * rng.normal(size=(30, 2))])
    pivoted, uniform = (
        kn.Nystroem(gamma=1, n_components=50, landmarks=how, random_state=0).fit(X).trace_error_
        for how in ("pivoted", "uniform")
    )
    assert pivoted < uniform / 100


@both_draws
def test_repeated_rows_give_exact_features_of_the_full_width(rng, landmarks):
    X, kernel = np.tile(rng.normal(size=(6, 3)), (20, 1)), kn.RBF(0.5)
    model = kn.Nystroem(kernel, 60, landmarks=landmarks, random_state=0)
    features = model.fit_transform(X)
    assert features.shape == (120, 60)
    assert_allclose(features @ features.T, kernel(X), atol=1e-10)
    assert np.square(model.transform(rng.normal(size=(50, 3)))).sum(axis=1).max() <= 1 + 1e-9


@both_draws
def test_more_components_than_rows_and_a_zero_kernel(landmarks):
    with pytest.warns(UserWarning, match="n_components > n_samples"):
        features = kn.Nystroem("linear", landmarks=landmarks).fit_transform(np.zeros((4, 2)))
    assert_array_equal(features, np.zeros((4, 4)))


@pytest.mark.parametrize("distinct", [250, 900])
def test_many_components_skip_no_part_of_their_triangle(rng, distinct):
    X = np.resize(rng.normal(size=(distinct, 20)), (900, 20))
    model = kn.Nystroem(gamma=0.1, n_components=450, random_state=0).fit(X)
    expected = model.kernel_(X, model.components_) @ model.normalization_.T
    assert_allclose(model.transform(X), expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_a_small_distant_cluster_gets_a_landmark(seed):
    X = np.random.default_rng(seed).normal(size=(160, 500))
    X[:5] += 2
    model = kn.Nystroem(gamma=1e-3, n_components=100, random_state=seed).fit(X)
    assert model.component_indices_.min() < 5
