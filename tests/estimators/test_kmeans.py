import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import kernelnb as kn
from kernelnb.estimators import kmeans
from tests.support import peak_bytes


@pytest.mark.parametrize("max_iter", [2, 300])
@pytest.mark.parametrize("rank", [None, 20])
@pytest.mark.parametrize("kernel", [kn.Linear(), kn.Polynomial(2)], ids=repr)
def test_equals_scikit_learn_on_the_explicit_features(rng, kernel, rank, max_iter):
    X, Z, weights = rng.normal(size=(700, 3)), rng.normal(size=(50, 3)), rng.uniform(0.5, 2, 700)

    def features(rows):
        if kernel == kn.Linear():
            return rows
        rows = np.column_stack([rows, np.ones(len(rows))])
        return np.einsum("ia,ib->iab", rows, rows).reshape(len(rows), -1)

    ours = kn.KernelKMeans(6, kernel=kernel, init=np.arange(6), max_iter=max_iter, rank=rank)
    theirs = KMeans(6, init=features(X[:6]), max_iter=max_iter, tol=0)
    ours.fit(X, sample_weight=weights), theirs.fit(features(X), sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.predict(X), ours.labels_)
    assert_allclose(ours.inertia_, theirs.inertia_)
    assert_allclose(ours.transform(Z), theirs.transform(features(Z)))
    assert_allclose(ours.score(Z), theirs.score(features(Z)))
    assert_allclose(ours.functions_[2](Z), features(Z) @ theirs.cluster_centers_[2], atol=1e-9)


def test_starts_find_small_distant_clusters():
    centres = 20 * np.array([[i, j] for i in range(3) for j in range(3)])
    X, truth = make_blobs([400] + [8] * 8, centers=centres, random_state=0)
    model = kn.KernelKMeans(9, gamma=1e-4, random_state=0).fit(X)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert model.inertia_ < model.set_params(init="random", n_init=1).fit(X).inertia_


def test_runs_are_the_same_together_and_apart(rng, monkeypatch):
    X, model = rng.normal(size=(300, 4)), kn.KernelKMeans(7, random_state=2)
    labels, inertia = model.fit(X).labels_, model.inertia_
    monkeypatch.setattr(kmeans, "_BATCH_BYTES", 1)
    assert_array_equal(model.fit(X).labels_, labels)
    assert inertia < model.set_params(n_init=1).fit(X).inertia_


def test_full_rank_is_the_exact_model(rng):
    X, Z = rng.normal(size=(150, 4)), rng.normal(size=(20, 4))
    exact, full = (kn.KernelKMeans(5, rank=m, random_state=0).fit(X) for m in (None, 150))
    assert_array_equal(full.labels_, exact.labels_)
    assert_allclose(full.transform(Z), exact.transform(Z), rtol=1e-8)


def test_rank_reads_a_mapped_file_without_a_table_of_features(tmp_path):
    X, truth = make_blobs(40_000, 8, centers=3, random_state=0)
    np.save(tmp_path / "X.npy", (10 * X).astype(np.int16))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = kn.KernelKMeans(3, rank=400, n_init=1, random_state=0).fit(mapped[:500])
    assert peak_bytes(lambda: model.fit(mapped)) < 8 * len(X) * 400 / 2
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    assert_array_equal(model.predict(mapped), model.labels_)


@pytest.mark.parametrize("rank", [None, 10])
def test_offset_rows_cluster_like_centred_ones(rng, rank):
    X, model = rng.normal(size=(200, 3)), kn.KernelKMeans(4, kernel="linear", rank=rank)
    model.set_params(random_state=0)
    assert_allclose(model.fit_transform(X + 1e9), model.fit_transform(X), atol=1e-5)


def test_an_empty_cluster_is_reseeded():
    X = np.array([[0.0], [0.0], [0.1], [5.0], [5.1], [30.0]])
    model = kn.KernelKMeans(3, kernel=kn.RBF(1e-3), init=[0, 1, 3]).fit(X)
    assert adjusted_rand_score([0, 0, 0, 1, 1, 2], model.labels_) == 1


@pytest.mark.parametrize("rank", [None, 4])
@pytest.mark.parametrize(("kernel", "value"), [("rbf", 1), ("linear", 1), ("linear", 0)])
def test_equal_rows_warn_and_stay_finite(kernel, value, rank):
    X = np.full((10, 2), value)
    with pytest.warns(ConvergenceWarning, match="Found 1 distinct"):
        model = kn.KernelKMeans(3, kernel=kernel, rank=rank, random_state=0).fit(X)
    assert_allclose(model.transform(X), 0, atol=1e-7)


@pytest.mark.parametrize("init", [[0, 0], [0], [0, 9], [[0.0], [1.0]], "best"])
def test_bad_starts_are_refused(init):
    with pytest.raises(ValueError, match="init"):
        kn.KernelKMeans(2, init=init).fit(np.eye(4))
