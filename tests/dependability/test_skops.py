"""A Pipeline that holds our estimators needs no pickle."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import kernelnb as kn
from kernelnb import state
from kernelnb.exceptions import ModelFileError

skops = pytest.importorskip("skops.io")

RNG = np.random.default_rng(0)
Y = np.arange(45) % 3
X = RNG.normal(size=(45, 3)) + 3 * np.eye(3)[Y]
DNA = ["".join(RNG.choice(list("ACGTacgtRYN"), 12)) for _ in Y]
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "dna": DNA})
PUBLIC = (getattr(kn, name) for name in kn.__all__)
ESTIMATORS = [
    kind
    for kind in PUBLIC
    if isinstance(kind, type) and issubclass(kind, BaseEstimator) and hasattr(kind, "fit")
]
CASES = {
    "named": ("rbf", X),
    "linear": ("linear", X),
    "sparse": ("rbf", sparse.csr_matrix(X)),
    "composed": (2 * kn.Matern() * kn.RBF().on([0, 1]) + kn.Polynomial(2).normalized(), X),
    "formula": (kn.Formula("exp(-g * norm(x - z)^2)", g=0.3), X),
    "dna": (kn.Spectrum(2, reverse_complement=True), DNA),
    "tokens": (kn.Subsequence(2), [[text[:2], *text[2:]] for text in DNA]),
    "sets": (kn.Subset(), [frozenset(text) for text in DNA]),
    "frame": (kn.RBF().on(["a", "b"]) + kn.Spectrum(2).on("dna"), FRAME),
}


def round_trip(model):
    data = skops.dumps(model)
    types = skops.get_untrusted_types(data=data)
    harmless = ("kernelnb.", "builtins.frozenset", "scipy.sparse.")
    assert not [name for name in types if not name.startswith(harmless)]
    return skops.loads(data, trusted=types)


def assert_survives(estimator, rows):
    is_numeric = isinstance(rows, np.ndarray) or sparse.issparse(rows)
    model = make_pipeline(MaxAbsScaler() if is_numeric else "passthrough", estimator).fit(rows, Y)
    loaded = round_trip(model)
    assert loaded[-1].kernel_ == model[-1].kernel_
    assert vars(loaded[-1]).keys() <= vars(model[-1]).keys()
    for method in ("predict", "predict_proba", "decision_function", "transform"):
        if hasattr(model, method):
            np.testing.assert_array_equal(*(getattr(m, method)(rows) for m in (loaded, model)))


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("case", ["linear", "composed", "frame"])
def test_every_estimator(kind, case):
    kernel, rows = CASES[case]
    options = {"n_components": 2} if "n_components" in kind().get_params() else {}
    assert_survives(kind(kernel=kernel, **options), rows)


@pytest.mark.parametrize(("kernel", "rows"), CASES.values(), ids=CASES)
def test_every_kind_of_data(kernel, rows):
    assert_survives(kn.SVC(kernel=kernel, probability=True), rows)
    assert_survives(kn.KernelRidge(kernel=kernel, rank=5, random_state=0), rows)


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(state, "FORMAT_VERSION", state.FORMAT_VERSION + 1)
        data = skops.dumps(kn.RBF())
    with pytest.raises(ModelFileError, match="newer format"):
        skops.loads(data, trusted=skops.get_untrusted_types(data=data))
