import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kernelnb as kn
from kernelnb import RKHSFunction

X, Z, NEW = np.random.default_rng(0).normal(size=(3, 5, 2))
A, B = np.random.default_rng(1).normal(size=(2, 5))
k = kn.Polynomial(2)


@pytest.mark.parametrize("left", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("right", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("kernel", [k, k.on([0, 1])], ids=repr)
def test_functions_act_as_their_weight_vectors(left, right, kernel):
    f, g = RKHSFunction(kernel, left(X), A), RKHSFunction(kernel, right(Z), B)
    v, w = A @ k.feature_map(X), B @ k.feature_map(Z)
    combination = sum([np.float64(2) * f, -g / 4]) - f * 3
    assert_allclose(combination(NEW), k.feature_map(NEW) @ (-v - w / 4))
    assert_allclose([f.inner(g), g.inner(f), f.norm()], [v @ w, v @ w, np.linalg.norm(v)])
    assert (f - f).norm() < 1e-6


@pytest.mark.parametrize("kernel", [k, k.on("a") + kn.Linear().on("b")], ids=repr)
def test_names_follow_reordered_frames(kernel):
    frame = pd.DataFrame(X, columns=["a", "b"])
    f, same = RKHSFunction(kernel, frame, A), RKHSFunction(kernel, frame[["b", "a"]], A)
    assert_allclose((f + same)(frame[["b", "a"]]), 2 * kernel(frame) @ A)
    assert_allclose(f.inner(same), f.norm() ** 2)


def test_frames_with_other_columns_are_refused():
    frames = [pd.DataFrame(X, columns=list(names)) for names in ("ab", "ac")]
    f, g = (RKHSFunction(k, frame, A) for frame in frames)
    for job in (lambda: f + g, lambda: f.inner(g), lambda: f(frames[1])):
        with pytest.raises(ValueError, match="has the columns"):
            job()


@pytest.mark.parametrize("kernel", [k.on([0]) + k.on("b"), k.compose(np.tanh)], ids=repr)
def test_a_stray_column_cannot_take_the_place_of_another(kernel):
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="has the columns"):
        RKHSFunction(kernel, frame, A)(frame.assign(id=1.0)[["id", "b"]])


def test_columns_that_no_part_reads_may_differ():
    frame = pd.DataFrame(X, columns=["a", "b"])
    f = RKHSFunction(k.on([0]) + k.on("b"), frame, A)
    assert_allclose(f(frame.assign(id=1.0)[["a", "id", "b"]]), f(frame))


def test_a_function_keeps_its_own_kernel_and_points():
    kernel, points = kn.RBF(), X.copy()
    f = RKHSFunction(kernel, points, A)
    kernel.gamma, points[:] = 9, 0
    assert_allclose(f(NEW), kn.RBF()(NEW, X) @ A)
    assert_allclose(pickle.loads(pickle.dumps(f))(NEW), f(NEW))


def test_the_function_without_points_is_zero():
    zero, f = RKHSFunction(k, X[:0], []), RKHSFunction(k, X, A)
    assert (zero.norm(), zero.inner(f), f.inner(zero)) == (0, 0, 0)
    assert_allclose((zero + f)(NEW), f(NEW))


def test_refusals():
    with pytest.raises(ValueError, match="one finite coefficient for each of the 5"):
        RKHSFunction(k, X, A[:4])
    with pytest.raises(ValueError, match="same kernel"):
        RKHSFunction(k, X, A) + RKHSFunction(kn.RBF(), X, A)
    with pytest.raises(ValueError, match="not a valid kernel"):
        RKHSFunction(kn.Formula("-dot(x, z)"), X, A).norm()
