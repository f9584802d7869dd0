"""The SVM family against the faster of scikit-learn and scikit-learn-intelex."""

import functools
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

import kernelnb as kn
from benchmarks import datasets
from benchmarks.answers import agree, close
from benchmarks.conftest import peak_megabytes
from benchmarks.peers import svm_classes

MAIN_JOBS = [
    ("spam", "SVC", {"C": 10, "gamma": 1 / 57}),
    ("a9a", "SVC", {"C": 1, "gamma": 0.05}),
    ("a9a_csr", "SVC", {"C": 1, "gamma": 0.05}),
    ("ijcnn1", "SVC", {"C": 32, "gamma": 2}),
    ("letter", "SVC", {"C": 10, "gamma": 0.2}),
    ("mnist5k", "SVC", {"C": 10, "gamma": 0.02}),
    ("moneyfx", "SVC", {"C": 10, "gamma": 1}),
    ("housing", "SVR", {"C": 10, "gamma": 0.5}),
]
OTHER_JOBS = [
    ("spam", "SVC", {"kernel": "linear"}),
    ("moneyfx", "SVC", {"kernel": "linear"}),
    ("spam", "SVC", {"kernel": "poly", "coef0": 1}),
    ("letter", "SVC", {"kernel": "poly", "coef0": 1}),
    ("spam", "NuSVC", {"nu": 0.2}),
    ("letter", "NuSVC", {"nu": 0.1}),
    ("housing", "NuSVR", {}),
    ("housing", "OneClassSVM", {"nu": 0.1}),
    *(("spam", "SVC", {"C": C}) for C in (0.01, 1, 100, 10_000)),
    ("svmguide1", "SVC", {"C": 100}),
    ("digits", "SVC", {}),
]


def describe(job):
    data, name, options = job
    shown = (f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in options.items())
    return f"{name}({', '.join(shown)}), {data}"


FITTED = {}


def race_fit(race, job, target):
    (X, y, X_test, _), (_, name, options) = datasets.load(job[0]), job
    sample = X_test[:: 1 + X_test.shape[0] // 1000]

    def fit(peer, kind):
        FITTED[describe(job), peer] = kind(**options).fit(X, y)
        return FITTED[describe(job), peer]

    race(
        f"fit {describe(job)}",
        lambda: getattr(kn, name)(**options).fit(X, y),
        {peer: functools.partial(fit, peer, kind) for peer, kind in svm_classes(name).items()},
        lambda a, b: a.kkt_gap_ <= a.tol and agree(a.predict(sample), b.predict(sample)),
        target,
    )


def race_predict(race, job, size, target):
    (X, y, X_test, _), (_, name, options) = datasets.load(job[0]), job
    ours, new = getattr(kn, name)(**options).fit(X, y), X_test[:size]
    peers = {
        peer: FITTED.get((describe(job), peer)) or kind(**options).fit(X, y)
        for peer, kind in svm_classes(name).items()
    }
    race(
        f"predict {'one row, ' if size else ''}{describe(job)}",
        lambda: ours.predict(new),
        {peer: functools.partial(model.predict, new) for peer, model in peers.items()},
        agree,
        target,
    )


@pytest.mark.parametrize("job", MAIN_JOBS, ids=describe)
def test_fit(race, job):
    race_fit(race, job, 2)


@pytest.mark.parametrize("job", MAIN_JOBS, ids=describe)
def test_predict(race, job):
    race_predict(race, job, None, 1.5)


@pytest.mark.parametrize("job", OTHER_JOBS, ids=describe)
def test_other_fits(race, job):
    race_fit(race, job, 1.5)


def test_tiny_fit(race):
    race_fit(race, ("heart", "SVC", {}), 1)


@pytest.mark.parametrize("job", [("heart", "SVC", {}), *MAIN_JOBS[2:6]], ids=describe)
def test_one_row(race, job):
    race_predict(race, job, 1, 1)


@pytest.mark.parametrize(("data", "gamma"), [("spam", 1 / 57), ("letter", 1 / 16)])
def test_grid(race, data, gamma):
    X, y, _, _ = datasets.load(data)
    size = datasets.rows(5, 2)
    grid = {"C": np.logspace(-1, 3, 5)[:size], "gamma": gamma * 2.0 ** np.arange(-2, 3)[:size]}
    peers = svm_classes("SVC")
    if data == "letter" and len(peers) > 1:
        del peers["scikit-learn-intelex"]  # the slower peer on letter; it would add minutes
    race(
        f"5 x 5 grid, 5 folds, {data}",
        lambda: kn.SVCCV(grid["C"], grid["gamma"], size).fit(X, y),
        {
            peer: functools.partial(GridSearchCV(kind(), grid, cv=size, n_jobs=size // 2).fit, X, y)
            for peer, kind in peers.items()
        },
        lambda a, b: close(0.01)(*(m.cv_results_["mean_test_score"] for m in (a, b))),
        8,
    )


@pytest.mark.parametrize(
    "kernel", [kn.RBF(2) + kn.Polynomial(2), 2 * kn.RBF(2) + kn.Matern() * kn.Linear()], ids=repr
)
def test_composed_kernel(race, kernel):
    """Per kernel value: both models predict with the same support vectors."""
    X, y, X_test, _ = datasets.load("ijcnn1")
    model = kn.SVC(kernel=kernel, C=8).fit(X, y)
    (function,) = model.functions_
    plain = kn.RKHSFunction(kn.RBF(2), function.points, function.coefficients)
    race(
        f"SVC values with {kernel!r} beside RBF, ijcnn1",
        lambda: model.decision_function(X_test),
        {"kernelnb's RBF": lambda: plain(X_test)},
        lambda ours, _: close(1e-9)(ours[:99], function(X_test[:99]) + model.intercept_),
        0.5,
    )


def test_half_a_million_rows(race):
    X, _, X_test, _ = datasets.synthetic(500_000, 4)
    labels = X[:, 0] ** 2 + X[:, 1] > 1
    fit = functools.partial(kn.SVC(C=100).fit, X, labels)
    race(
        "fit SVC(C=100), 500,000 x 4",
        fit,
        {},
        lambda ours, _: ours.score(X_test, X_test[:, 0] ** 2 + X_test[:, 1] > 1) > 0.9,
        note=lambda *_: f"peak {peak_megabytes(fit):.0f} MB",
    )


SCRIPT = """
from sklearn.datasets import load_digits
from {} import SVC
X, y = load_digits(return_X_y=True)
print(SVC().fit(X, y).score(X, y))
"""


@pytest.mark.parametrize(("cache", "target"), [("warm", 1 / 2), ("empty", 1 / 12)])
def test_whole_process(race, cache, target, monkeypatch, tmp_path):
    def run(module):
        if cache == "empty" and not datasets.TOY:
            monkeypatch.setenv("NUMBA_CACHE_DIR", tempfile.mkdtemp(dir=tmp_path))
        return subprocess.check_output([sys.executable, "-c", SCRIPT.format(module)])

    race(
        f"whole process on digits, {cache} compile cache",
        lambda: run("kernelnb"),
        {"scikit-learn": lambda: run("sklearn.svm")},
        lambda ours, theirs: ours == theirs,
        target,
    )
