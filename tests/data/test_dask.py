import os
import signal

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import kernelnb as kn
from kernelnb.data.sources import DaskSource
from kernelnb.engine import threads
from kernelnb.estimators.common.landmarks.passes import Passes
from tests.strings.naive import random_strings
from tests.support import scores

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

MODELS = [
    kn.KernelRidge(0.1, kernel="rbf", gamma="scale", fit_intercept=True),
    kn.KernelLogisticRegression(5),
]
CHUNKS = ((400, 0, 1, 799), (3, 1))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    # Even without a dashboard, the scheduler would take port 8787 for its HTTP server.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def data(rng):
    X = 1 + rng.normal(size=(1200, 4))
    return X, (np.sin(2 * X[:, 0]) + X[:, 1] * rng.random(1200) > 0.5).astype(int)


def with_rank(model):
    return clone(model).set_params(rank=40, random_state=0)


def never_computed(X):
    def fail(block):
        raise AssertionError("The array was computed.")

    return da.from_array(X).map_blocks(fail, meta=X[:0, :0])


def test_kernel_matrices_are_lazy(client, data):
    X, kernel = data[0], kn.RBF(0.3) + kn.Linear()
    assert kernel(never_computed(X), X[:7]).shape == (1200, 7)
    lazy = da.from_array(X, CHUNKS)
    assert_allclose(kernel(lazy).compute(), kernel(X), atol=1e-12)
    assert_allclose(kernel(X[:9].tolist(), lazy).compute(), kernel(X[:9], X), atol=1e-12)
    assert kernel(lazy.astype("f4")).compute().dtype == np.float32
    with pytest.raises(ValueError, match="differ in shape"):
        kernel(lazy, X[:, :2])


def test_predictions_are_lazy_and_ignore_a_later_refit(client, data):
    X, y = data
    model = kn.KernelLogisticRegression().fit(X, np.array(["no", "yes"])[y])
    assert model.predict_proba(never_computed(X)).shape == (1200, 2)
    methods, lazy = (model.predict, model.predict_proba), da.from_array(X, CHUNKS)
    expected, results = [method(X) for method in methods], [method(lazy) for method in methods]
    model.fit(X[:50], y[:50])
    assert (results[0].compute() == expected[0]).all()
    assert_allclose(results[1].compute(), expected[1], atol=1e-12)


@pytest.mark.parametrize(
    ("name", "method"), [("SVC", "predict"), ("KernelPCA", "transform"), ("Nystroem", "transform")]
)
def test_other_estimators_are_lazy_too(client, data, name, method):
    X, y = data
    call = getattr(getattr(kn, name)().fit(X[:150], y[:150]), method)
    assert_allclose(call(da.from_array(X, CHUNKS)).compute(), call(X), atol=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_fits_match_local_ones_without_gathering(client, data, rng, monkeypatch, model):
    X, y = np.tile(data[0], (20, 1)) + 0.1 * rng.normal(size=(24_000, 4)), np.tile(data[1], 20)
    weights, fetched, fetch = rng.integers(0, 3, len(y)), [], DaskSource.take
    weights[:900] = 0

    def counting(self, rows):
        fetched.append(len(block := fetch(self, rows)))
        return block

    monkeypatch.setattr(DaskSource, "take", counting)
    model = with_rank(model).set_params(tol=1e-8)
    local = clone(model).fit(X, y, weights)
    model.fit(da.from_array(X, ((900, 0, 1, 23_099), 3)), da.from_array(y, 1000), weights)
    assert 0 < sum(fetched) < 4000
    assert (model.landmark_indices_ == local.landmark_indices_).all()
    assert model.trace_error_ == pytest.approx(local.trace_error_)
    assert model.kernel_.gamma == pytest.approx(local.kernel_.gamma)
    assert_allclose(scores(model, X), scores(local, X), atol=1e-5)


def test_strings_sparse_blocks_and_unknown_lengths(data, rng):
    import dask

    X, y = data
    texts = np.array(random_strings(rng, "abc", [8] * 1200))
    lazy, keep = da.from_array(X, 500), X[:, 0] > 0
    blocks = lazy.map_blocks(sparse.csr_matrix)
    with dask.config.set(scheduler="threads"):
        for model, remote, local, target in [
            (kn.KernelRidge(kernel=kn.Spectrum(2)), da.from_array(texts, 500), texts, y),
            (MODELS[0], blocks, X, y),
            (MODELS[0], lazy[lazy[:, 0] > 0], X[keep], y[keep]),
        ]:
            actual = with_rank(model).fit(remote, target).predict(remote).compute()
            assert_allclose(actual, with_rank(model).fit(local, target).predict(local), atol=1e-5)


@pytest.mark.parametrize(
    "name", ["KernelRidge", "KernelRidgeCV", "KernelLogisticRegression", "SVC"]
)
def test_exact_fits_refuse_to_gather(data, name):
    with pytest.raises(TypeError, match="all rows in one place"):
        getattr(kn, name)().fit(never_computed(data[0]), data[1])


def test_tasks_keep_to_one_thread(data):
    counts = []

    def kernel(A, B):
        counts.append(threads.thread_count())
        return A @ B.T

    model = kn.KernelLogisticRegression(kernel=kernel).fit(data[0][:50], data[1][:50])
    with kn.thread_limit(4):
        lazy = model.predict(da.from_array(data[0], 600))
        counts.clear()
        lazy.compute(scheduler="synchronous")
    assert set(counts) == {1}


def test_grid_search_on_the_dask_backend(client, data):
    X, y = data[0][:200], data[1][:200]
    search = GridSearchCV(kn.KernelRidge(kernel=kn.RBF()), {"kernel__gamma": [0.1, 1]}, cv=2)
    expected = clone(search).fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"):
        search.set_params(n_jobs=2).fit(X, y)
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    assert set(client.run(threads.thread_count).values()) == {1}


def test_a_fit_survives_a_lost_worker(client, data, monkeypatch):
    X, y = data
    calls, total = [], Passes.total

    def losing_a_worker(self, function):
        calls.append(function)
        if len(calls) == 3:
            held = client.has_what()
            busiest = max(held, key=lambda address: len(held[address]))
            assert held[busiest]
            workers = client.cluster.workers.values()
            os.kill(next(w.pid for w in workers if w.worker_address == busiest), signal.SIGTERM)
        return total(self, function)

    monkeypatch.setattr(Passes, "total", losing_a_worker)
    model = with_rank(MODELS[1]).fit(da.from_array(X, (200, 4)) + 0, y)
    assert len(calls) > 3
    assert_allclose(scores(model, X), scores(with_rank(MODELS[1]).fit(X, y), X), atol=1e-5)
