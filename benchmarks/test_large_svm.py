"""SVMs on many rows: with a rank, and with the linear kernel."""

import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

import kernelnb as kn
from benchmarks import datasets
from benchmarks.answers import scores_as_well
from benchmarks.conftest import peak_megabytes

pytestmark = pytest.mark.filterwarnings("ignore:Liblinear failed to converge")


def flights(size):
    X, delay = datasets.arrays("flights")
    X, y, X_test, y_test = datasets.split(scale(X), delay > 0, datasets.rows(size, 600))
    return X, y, X_test[: datasets.rows(100_000, 600)], y_test[: datasets.rows(100_000, 600)]


def test_rank_against_a_pipeline(race):
    (X, y, X_test, y_test), rank = flights(50_000), datasets.rows(1000, 50)
    peer = make_pipeline(Nystroem(gamma=0.25, n_components=rank, random_state=0), LinearSVC(C=10))

    def note(model, _):
        ours, theirs = (each.score(X_test, y_test) for each in (model, peer))
        return f"test accuracy {ours:.4f}, the peer's {theirs:.4f}"

    race(
        "SVC(C=10, gamma=0.25, rank=1000), flights, 50,000 rows",
        lambda: kn.SVC(C=10, gamma=0.25, rank=rank, random_state=0).fit(X, y),
        {"Nystroem + LinearSVC": lambda: peer.fit(X, y)},
        scores_as_well(X_test, y_test, 0.1 if datasets.TOY else 0.003),
        20,
        note,
    )


def test_a_million_rows(race):
    X, y, X_test, y_test = datasets.synthetic(1_000_000)
    y, y_test = y > 0, y_test > 0
    options = {"gamma": 1 / 32, "rank": datasets.rows(2000, 50), "random_state": 0}
    ours, logistic = kn.SVC(**options), kn.KernelLogisticRegression(**options)

    def note(model, _):
        peak = peak_megabytes(lambda: ours.fit(X, y))
        assert peak < 1000
        return f"test accuracy {model.score(X_test, y_test):.4f}; peak {peak:.0f} MB"

    race(
        "SVC(rank=2000), 1,000,000 x 16",
        lambda: ours.fit(X, y),
        {"KernelLogisticRegression": lambda: logistic.fit(X, y)},
        scores_as_well(X_test, y_test, 0.2 if datasets.TOY else 0.01),
        0.5,
        note,
    )


@pytest.mark.parametrize("name", ["a9a", "a9a_csr", "moneyfx", "flights"])
def test_linear(race, name):
    X, y, _, _ = flights(300_000) if name == "flights" else datasets.load(name)

    def objective(model):
        weights = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
        margins = np.where(y > 0, 1, -1) * (X @ weights[0] + model.intercept_)
        return weights[0] @ weights[0] / 2 + np.maximum(1 - margins, 0).sum()

    peer = LinearSVC(loss="hinge", random_state=0)
    race(
        f"Linear SVC, {name.replace('_csr', ' (sparse)')}, {len(y):,} rows",
        lambda: kn.SVC(kernel="linear").fit(X, y),
        {'LinearSVC(loss="hinge")': lambda: peer.fit(X, y)},
        lambda a, b: a.kkt_gap_ <= a.tol and objective(a) <= (1 + a.tol) * objective(b),
        1,
        lambda model, _: f"objective {objective(model):.2f}, the peer's {objective(peer):.2f}",
    )


@pytest.mark.parametrize("name", ["letter", "100 classes"])
def test_rank_with_many_classes(race, name):
    if name == "letter":
        X, y, X_test, y_test = datasets.load(name)
    else:
        rng, classes = np.random.default_rng(0), datasets.rows(100, 6)
        y = y_test = np.repeat(np.arange(classes), 30)
        X, X_test = rng.normal(size=(classes, 10))[y] + 0.5 * rng.normal(size=(2, len(y), 10))
    race(
        f"SVC(C=10, rank=300), {name}",
        lambda: kn.SVC(C=10, rank=300, random_state=0).fit(X, y),
        {"the exact SVC": lambda: kn.SVC(C=10).fit(X, y)},
        scores_as_well(X_test, y_test, 0.05),
    )
