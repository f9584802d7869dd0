"""Every public name documents its whole signature, and has an example that runs."""

import dataclasses
import doctest
import inspect
import re
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.base import BaseEstimator

import kernelnb as kn
from tests.processes import ROOT

matplotlib.use("Agg")

PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (kn, kn.verify, kn.plot)
    for name in package.__all__
}
CLASSES = {name: each for name, each in PUBLIC.items() if inspect.isclass(each)}
ESTIMATORS = [each for each in CLASSES.values() if issubclass(each, BaseEstimator)]
# Settings under which an estimator has its optional attributes.
EXTRAS = {"rank": 5, "fit_inverse_transform": True, "store_cv_results": True, "kernel": "linear"}


def methods_of(kind):
    """Those that kernelnb defines. `formula` is a subclass's hook, which users do not call."""
    for name in dir(kind):
        if (name == "__call__" or not name.startswith("_")) and name != "formula":
            owner = next(base for base in kind.__mro__ if name in vars(base))
            is_ours = owner.__module__.startswith("kernelnb.")
            if is_ours and inspect.isfunction(inspect.unwrap(vars(owner)[name])):
                yield f"{owner.__name__}.{name}", getattr(kind, name)


DOCUMENTED = PUBLIC | {name: f for kind in CLASSES.values() for name, f in methods_of(kind)}


def entries(thing, title):
    """The heads of a section's entries, each of which must have a description."""
    text = inspect.cleandoc(thing.__doc__ or "")
    section = re.search(rf"^{title}\n-+\n(.*?)(?=\n\n\w+\n---|\Z)", text, re.DOTALL | re.MULTILINE)
    found = re.findall(r"^(\S.*)(\n    \S)?", section[1] if section else "", re.MULTILINE)
    assert all(description for _, description in found), found
    return [head for head, _ in found]


def types_by_name(thing, title):
    heads = (head.split(" : ") for head in entries(thing, title))
    return {name.lstrip("*"): kind for names, kind in heads for name in names.split(", ")}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_signature_is_covered(name):
    thing = DOCUMENTED[name]
    signature = inspect.signature(thing)
    parameters = {n: each for n, each in signature.parameters.items() if n != "self"}
    listed = types_by_name(thing, "Parameters")
    assert thing.__doc__
    if dataclasses.is_dataclass(thing) and not listed:  # a record, which kernelnb builds
        assert set(parameters) <= set(types_by_name(thing, "Attributes"))
        return
    assert list(listed) == list(parameters)
    for each in parameters.values():
        _, _, stated = listed[each.name].partition(", default=")
        assert (eval(stated) if stated else each.empty) == each.default, each.name
    if not inspect.isclass(thing) and signature.return_annotation not in (None, "None"):
        assert entries(thing, "Returns") or entries(thing, "Yields")


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_fitted_attributes_are_covered(kind, rng):
    y = np.arange(30) % 2
    X = pd.DataFrame(rng.normal(4 * y[:, None], size=(30, 2)), columns=["a", "b"])
    extras = {name: value for name, value in EXTRAS.items() if name in kind().get_params()}
    found = {
        name
        for model in (kind().fit(X, y), kind(**extras).fit(X, y))
        for name in dir(model)
        if re.fullmatch(r"[^_].*_", name) and hasattr(model, name)
    }
    assert found == set(types_by_name(kind, "Attributes"))


@pytest.mark.parametrize("name", PUBLIC)
def test_there_is_an_example(name):
    """A method has its own, or is called in its class's."""
    _, _, example = PUBLIC[name].__doc__.partition(">>>")
    assert example
    for method, function in methods_of(CLASSES[name]) if name in CLASSES else ():
        assert ">>>" in function.__doc__ or f".{method.split('.')[1]}(" in example, method


@pytest.mark.parametrize("name", [n for n, f in DOCUMENTED.items() if ">>>" in (f.__doc__ or "")])
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, {}, name, None, 0)
    result = doctest.DocTestRunner(verbose=False).run(example)
    pyplot.close("all")
    assert result.attempted and not result.failed


def test_classes_load_without_docstrings():
    code = """
from kernelnb.docstrings import documented
@documented()
class Model:
    "Dropped."
    def __init__(self): ...
raise SystemExit(Model.__doc__)
"""
    subprocess.run([sys.executable, "-OO", "-c", code], cwd=ROOT, check=True)
