"""The SVM family against the faster of scikit-learn and scikit-learn-intelex."""

import compileall
import functools
import os
import pickle
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

import kernelnb as kn
from benchmarks import datasets
from benchmarks.answers import agree, close
from benchmarks.conftest import peak_megabytes, timed
from benchmarks.peers import svm_classes
from kernelnb.engine.host import FEATURES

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
FLIGHTS = ("flights", "SVC", {"C": 10, "gamma": 0.25})
FASHION = ("fashion", "SVC", {"C": 10})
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


FITTED, SECONDS = {}, {}


def sampled(job, size=None):
    """The training rows, and about 1,000 test rows on which to compare models."""
    X, y, X_test, _ = datasets.load(job[0], size)
    return X, y, X_test[:: 1 + X_test.shape[0] // 1000]


def race_fit(race, job, target, size=None, only_fastest=False):
    """scikit-learn-intelex is several times the faster peer on large data."""
    (X, y, sample), (_, name, options) = sampled(job, size), job
    peers = svm_classes(name)
    peers = dict([peers.popitem()]) if only_fastest else peers

    def fit(peer, kind):
        seconds, model = timed(lambda: kind(**options).fit(X, y))
        SECONDS[describe(job), peer] = min(seconds, SECONDS.get((describe(job), peer), seconds))
        FITTED[describe(job), peer] = model
        return model

    race(
        f"fit {describe(job)}{f', {size:,} rows' if size else ''}",
        lambda: getattr(kn, name)(**options).fit(X, y),
        {peer: functools.partial(fit, peer, kind) for peer, kind in peers.items()},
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
    race_fit(race, job, 6)


@pytest.mark.parametrize("job", MAIN_JOBS, ids=describe)
def test_predict(race, job):
    race_predict(race, job, None, 3)


FIT_ELSEWHERE = """
import pickle, sys, time
import kernelnb
(_, name, options), X, y, sample, repeats = pickle.load(sys.stdin.buffer)
getattr(kernelnb, name)(**options).fit(X[:20_000], y[:20_000])  # compiles
times = []
for _ in range(repeats):
    started = time.perf_counter()
    model = getattr(kernelnb, name)(**options).fit(X, y)
    times.append(time.perf_counter() - started)
result = {"own_seconds": min(times), "gap": model.kkt_gap_, "answers": model.predict(sample)}
pickle.dump(result, sys.stdout.buffer)
"""
ROOT, FIRST_RELEASE = Path(__file__).parents[1], "3bba4ab"
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}


def fit_elsewhere(job, data, repeats, checkout=ROOT, **environment):
    """In a new process, with the kernelnb of some checkout."""
    output = subprocess.check_output(
        [sys.executable, "-c", FIT_ELSEWHERE],
        input=pickle.dumps((job, *data, repeats)),
        cwd=checkout,
        env=os.environ | environment,
    )
    return types.SimpleNamespace(**pickle.loads(output))


@pytest.mark.skipif("+avx2" not in FEATURES, reason="this processor cannot run AVX2")
@pytest.mark.parametrize("job", MAIN_JOBS, ids=describe)
def test_fit_for_avx2(race, job):
    """The peers keep every instruction that the machine has, and their times from `test_fit`."""
    if datasets.TOY and job is not MAIN_JOBS[0]:
        pytest.skip("one new process is enough for a toy run")
    data, (_, name, options) = sampled(job), job

    @functools.cache
    def theirs(peer, kind):
        key = describe(job), peer
        if key not in FITTED:
            SECONDS[key], FITTED[key] = timed(lambda: kind(**options).fit(*data[:2]))
        return types.SimpleNamespace(own_seconds=SECONDS[key], answers=FITTED[key].predict(data[2]))

    race(
        f"fit {describe(job)}, compiled for AVX2",
        functools.cache(lambda: fit_elsewhere(job, data, datasets.rows(5, 1), **AVX2)),
        {peer: functools.partial(theirs, peer, kind) for peer, kind in svm_classes(name).items()},
        lambda a, b: a.gap <= 1e-3 and agree(a.answers, b.answers),
    )


@pytest.mark.parametrize(
    ("job", "size", "target"),
    [(FLIGHTS, 100_000, 30), (FASHION, 60_000, 12)],
    ids=["flights", "fashion"],
)
def test_large_fit(race, job, size, target):
    race_fit(race, job, target, size, only_fastest=True)


def test_flights_against_the_first_release(race, tmp_path):
    archive = subprocess.run(
        ["git", "archive", FIRST_RELEASE, "kernelnb"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {FIRST_RELEASE}")
    subprocess.run(["tar", "-x"], cwd=tmp_path, input=archive.stdout, check=True)
    X, y, sample = data = sampled(FLIGHTS)
    race(
        f"fit {describe(FLIGHTS)}, 300,000 rows",
        lambda: kn.SVC(**FLIGHTS[2]).fit(X, y),
        {"kernelnb's first release": lambda: fit_elsewhere(FLIGHTS, data, 1, tmp_path)},
        lambda a, b: a.kkt_gap_ <= a.tol and agree(a.predict(sample), b.answers),
        2.5,
    )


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
        18,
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


@pytest.mark.parametrize(("cache", "target"), [("warm", 1 / 1.25), ("empty", 1 / 3.5)])
def test_whole_process(race, cache, target, monkeypatch, tmp_path):
    # pip has compiled the peer's source to bytecode, as it would a wheel of ours.
    compileall.compile_dir(kn.__path__[0], quiet=1)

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
