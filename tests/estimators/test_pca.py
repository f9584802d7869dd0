import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.preprocessing import scale

import kernelnb as kn
from kernelnb.engine import memory
from kernelnb.exceptions import InvalidKernelWarning
from tests.support import assert_close


@pytest.mark.parametrize("size", [80, 700])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "cosine", "sigmoid"])
def test_equals_scikit_learn(rng, kernel, size):
    X, Z = rng.normal(size=(size, 7)) + 0.3, rng.normal(size=(30, 7))
    ours, theirs = (each.KernelPCA(6, kernel=kernel) for each in (kn, decomposition))
    assert_close(ours.fit_transform(X), theirs.fit_transform(X))
    assert_close(ours.transform(Z), theirs.transform(Z))
    assert_close(ours.eigenvalues_, theirs.eigenvalues_, 1e-10)
    assert_array_equal(ours.X_fit_, X)
    assert ours.gamma_ == theirs.gamma_


def test_equals_scikit_learn_on_letters(data_file):
    X = scale(np.load(data_file("letter.npz"))["X"][:2600].astype(float))
    ours = kn.KernelPCA(20, kernel="rbf").fit(X[:2500])
    theirs = decomposition.KernelPCA(20, kernel="rbf", eigen_solver="arpack").fit(X[:2500])
    assert_close(ours.transform(X), theirs.transform(X))


@pytest.mark.parametrize("rank", [None, 9])
@pytest.mark.parametrize("size", [60, 600])
@pytest.mark.parametrize("offset", [0, 1e8])
def test_linear_kernel_is_pca_wherever_the_origin_is(rng, offset, size, rank):
    X = rng.normal(size=(size, 4)) * [4, 3, 2, 1] + offset
    model = kn.KernelPCA(6, rank=rank, random_state=0)
    scores = model.fit_transform(X)
    assert_close(np.abs(scores[:, :4]), np.abs(decomposition.PCA().fit_transform(X - offset)), 1e-9)
    assert_array_equal(scores[:, 4:], 0)
    assert_close(model.transform(X), scores, 1e-9)
    assert model.set_params(remove_zero_eig=True).fit_transform(X).shape == (size, 4)
    assert kn.KernelPCA(rank=rank).fit_transform(X).shape == (size, 4)


@pytest.mark.parametrize("count", [None, 3, 60])
def test_an_indefinite_matrix_gives_its_positive_part(rng, count):
    X = 2 * rng.normal(size=(60, 3))
    matrix, centring = kn.Sigmoid(1, -1)(X), np.eye(60) - 1 / 60
    values = np.linalg.eigvalsh(centring @ matrix @ centring)[::-1]
    model = kn.KernelPCA(count, kernel="precomputed")
    with pytest.warns(InvalidKernelWarning, match="precomputed"):
        assert_close(model.fit_transform(matrix), model.transform(matrix))
    assert values[-1] < -1
    expected = values[values > 1e-10] if count is None else np.maximum(values, 0)[:count]
    assert_close(model.eigenvalues_, expected, 1e-12)


@pytest.mark.parametrize("rank", [None, 5])
@pytest.mark.parametrize("size", [1, 400])
@pytest.mark.parametrize(("kernel", "value"), [("rbf", 0.7), ("poly", 0.7), ("linear", 0)])
def test_equal_rows_have_no_components(kernel, value, size, rank):
    X = np.full((size, 2), value)
    assert_array_equal(kn.KernelPCA(2, kernel=kernel, rank=rank).fit(X).transform(X + 1), 0)
    assert kn.KernelPCA(kernel=kernel, rank=rank).fit(X).transform(X).shape == (size, 0)


@pytest.mark.parametrize("rank", [None, 40])
def test_axes_are_orthonormal_functions(rng, rank):
    X = rng.normal(size=(90, 3))
    model = kn.KernelPCA(3, kernel=kn.RBF(0.4), rank=rank, random_state=0).fit(X)
    axes = model.functions_
    assert_close(np.array([[f.inner(g) for f in axes] for g in axes]), np.eye(3))
    assert_close(axes[1](X) - axes[1](X).mean(), model.transform(X)[:, 1])


def test_full_rank_is_the_exact_model_and_a_lower_one_is_near(rng):
    X, Z = rng.normal(size=(300, 3)), rng.normal(size=(20, 3))
    exact, full, low = (
        kn.KernelPCA(4, kernel="rbf", rank=m, random_state=0).fit(X) for m in (None, 300, 90)
    )
    assert_close(full.transform(Z), exact.transform(Z))
    assert_close(full.eigenvectors_, exact.eigenvectors_)
    assert_close(low.transform(Z), exact.transform(Z), 1e-2)
    assert len(low.X_fit_) == 90


def test_rank_reads_integers_in_place(rng):
    X, model = rng.integers(0, 9, (35_000, 3), np.uint8), kn.KernelPCA(2, kernel="rbf", rank=20)
    model.set_params(random_state=0)
    assert_close(model.fit_transform(X), model.fit_transform(X.astype(float)))


@pytest.mark.parametrize("rank", [None, 120])
def test_inverse_transform_equals_scikit_learn(rng, rank):
    X = rng.normal(size=(120, 4))
    settings = {"kernel": "rbf", "alpha": 0.01, "fit_inverse_transform": True}
    ours = kn.KernelPCA(5, rank=rank, **settings).fit(X)
    theirs = decomposition.KernelPCA(5, **settings).fit(X)
    scores = theirs.transform(rng.normal(size=(20, 4)))
    assert_close(ours.inverse_transform(scores), theirs.inverse_transform(scores))
    if rank is None:
        assert_close(ours.dual_coef_, theirs.dual_coef_)
        assert_close(ours.X_transformed_fit_, theirs.X_transformed_fit_)
    with pytest.raises(ValueError, match="not the 5 components"):
        ours.inverse_transform(X)
    with pytest.raises(NotFittedError, match="fit_inverse_transform"):
        ours.set_params(fit_inverse_transform=False).fit(X).inverse_transform(scores)


def test_impossible_jobs_are_named(rng, monkeypatch):
    X = rng.normal(size=(500, 5))
    with pytest.raises(ValueError, match="precomputed"):
        kn.KernelPCA(kernel="precomputed", fit_inverse_transform=True).fit(np.eye(3))
    with pytest.raises(ValueError, match="rows of numbers"):
        kn.KernelPCA(kernel=kn.Spectrum(1), fit_inverse_transform=True).fit(["ab", "cd"])
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        kn.KernelPCA(3, kernel="rbf", max_iter=1).fit(X)
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e6)
    with pytest.raises(MemoryError, match="rank="):
        kn.KernelPCA(kernel="rbf").fit(X)
