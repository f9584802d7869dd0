"""Warnings point at the user's line, and errors reach the user from other processes."""

import doctest
import pickle
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import kernelnb as kn
from kernelnb import exceptions
from kernelnb.caller import warn
from kernelnb.engine import threads
from kernelnb.solvers.results import Fit
from tests.dependability.models import NAMES, X, Y, make

INVALID = kn.Formula("norm(x - z)")
WIDE = np.random.default_rng(0).normal(size=(600, 20))
CASES = {
    "max_iter": (kn.SVC(max_iter=1), X, Y),
    "column-vector": (kn.SVC(), X, Y[:, None]),
    "column-vector|targets": (kn.SVR(), X, Y[:, None]),
    "max_iter|fold": (kn.SVCCV(max_iter=1, cv=2), X, Y),
    "max_iter|pipeline": (make_pipeline(kn.SVR(max_iter=1)), X, Y),
    "infeasible for": (kn.NuSVC(nu=0.5), X, np.minimum(np.arange(36) // 17, 2)),
    "not a valid kernel": (kn.SVC(kernel=INVALID), X, Y),
    "only the few rows": (kn.KernelLogisticRegression(kernel=kn.Sigmoid(0.1, -1)), X, Y),
    "short of tol": (kn.KernelLogisticRegression(max_iter=1, tol=1e-14), X, Y),
    "distinct clusters": (kn.KernelKMeans(3), np.ones((6, 2)), None),
    "n_components > n_samples": (kn.Nystroem(n_components=99), X, None),
    "eigenvectors did not": (
        kn.KernelPCA(5, kernel="rbf", eigen_solver="arpack", max_iter=1, tol=1e-14),
        WIDE,
        None,
    ),
}


def assert_points_here(model, data, y, message):
    method = getattr(model, "fit_transform", model.fit)
    with warnings.catch_warnings(record=True, action="always") as caught:
        method(data, y)
    assert any(message in str(each.message) for each in caught)
    lines = Path(__file__).read_text().splitlines()
    assert {each.filename for each in caught} == {__file__}
    assert {lines[each.lineno - 1].strip() for each in caught} == {"method(data, y)"}


@pytest.mark.parametrize("case", CASES)
def test_a_warning_points_at_the_call(case):
    assert_points_here(*CASES[case], case.partition("|")[0])


def test_so_does_the_discriminants(monkeypatch):
    monkeypatch.setattr(Fit, "converged", False)
    model = kn.KernelDiscriminantAnalysis(kernel="rbf")
    assert_points_here(model, X, Y, "discriminants did not")


def test_so_does_one_from_a_pool_thread():
    both = threading.Barrier(2, timeout=60)
    # The task must belong to the library, as the pool's tasks do.
    task = eval(
        "lambda _: (both.wait(), warn('from the pool'))",
        {"__name__": "kernelnb.task", "both": both, "warn": warn},
    )
    with kn.thread_limit(2), pytest.warns(UserWarning, match="from the pool") as caught:
        threads.run(task, [0, 1])
    assert [each.filename for each in caught] == [__file__] * 2


def test_nothing_else_counts_stack_levels():
    sources = Path(kn.__file__).parent.rglob("*.py")
    assert not [path for path in sources if "warnings.warn(" in path.read_text("utf-8")]


@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_without_brackets_gets_a_hint(name):
    with pytest.raises(ValueError, match=r"Add brackets: Linear\(\)"):
        make(name, kernel=kn.Linear).fit(X, Y)


@pytest.mark.parametrize("name", exceptions.__all__)
def test_exceptions_survive_pickling(name):
    kind = getattr(exceptions, name)
    for error in kind(), kind("a message"):
        copied = pickle.loads(pickle.dumps(error))
        assert type(copied) is kind and str(copied) == str(error)


def test_the_examples_of_the_exceptions():
    result = doctest.testmod(exceptions)
    assert result.attempted and not result.failed
