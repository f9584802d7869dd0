"""The numbers that a fit finds for "scale" and "median"."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import clone

import kernelnb as kn
from kernelnb import verify
from tests.estimators.test_callables import each_model, output

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(1, 2, (41, 3)) * [1, 5, 20]
y, COUNTS = np.arange(len(X)) % 2, RANDOM.integers(0, 4, len(X))
RULES = ["scale", "median"]


def resolved(kernel, rows=X, weights=None):
    model = kn.KernelRidge(kernel=kernel, rank=2, random_state=0)
    return model.fit(rows, np.arange(np.shape(rows)[0]) % 2, weights).kernel_


@each_model
def test_scale_is_the_named_kernels(model):
    named = (
        clone(model).set_params(kernel="rbf", gamma="scale") if "gamma" in vars(model) else model
    )
    ours = clone(model).set_params(kernel=kn.RBF("scale")).fit(X, y)
    assert np.array_equal(output(ours, X), output(clone(named).fit(X, y), X))
    assert (ours.kernel.gamma, ours.kernel_.gamma) == ("scale", pytest.approx(1 / (3 * X.var())))


def test_each_rule_by_its_definition():
    gamma, median = 1 / (3 * X.var()), np.median(pdist(X))
    chi2 = np.median(pdist(X, lambda a, b: ((a - b) ** 2 / (a + b)).sum()))
    chord = np.median(pdist(X, lambda a, b: 2 * np.linalg.norm(np.sin(np.pi * (a - b) / 7))))
    apart = pdist(X, lambda a, b: (a @ a) ** 2 + (b @ b) ** 2 - 2 * (a @ b) ** 2)
    square = kn.Linear() ** 2
    for kernel, expected in [
        (kn.RBF("median"), 0.5 / median**2),
        (kn.Laplacian("median"), 1 / median),
        (kn.Laplacian("median", "l1"), 1 / np.median(pdist(X, "cityblock"))),
        (kn.Chi2("median"), 1 / chi2),
        (kn.Polynomial(gamma="scale"), gamma),
        (kn.Matern("median"), median),
        (kn.RationalQuadratic("scale"), (2 * gamma) ** -0.5),
        (kn.Periodic("median", 7), chord),
        (kn.Linear().gaussian("scale"), gamma),
        (square.gaussian("scale"), len(X) ** 2 / apart.sum()),
        (square.gaussian("median"), 0.5 / np.median(apart**0.5) ** 2),
    ]:
        found = resolved(kernel).get_params()
        assert found.get("gamma", found.get("length_scale")) == pytest.approx(expected), kernel


@pytest.mark.parametrize("rule", RULES)
def test_each_part_reads_its_own_columns(rule):
    frame, shared = pd.DataFrame(X, columns=list("abc")).assign(text="ab"), kn.RBF(rule)
    found = resolved(shared.on("a") + shared.compose(np.log).on(["b", "c"]), frame)
    assert found.k1.kernel.gamma == pytest.approx(resolved(shared, X[:, :1]).gamma)
    assert found.k2.kernel.kernel.gamma == pytest.approx(resolved(shared, np.log(X[:, 1:])).gamma)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("size", [len(X), 4000])
def test_weights_are_repeats_wherever_the_rows_lie(rule, size):
    rows, counts = np.random.default_rng(1).normal(3, size=(size, 3)), np.resize(COUNTS, size)
    kernel = kn.RBF(rule).on([0, 2])
    expected = resolved(kernel, rows.repeat(counts, 0)).kernel.gamma
    dask = pytest.importorskip("dask.array")
    for form in (rows, sparse.csr_array(rows), dask.from_array(rows, (size // 3, 3))):
        assert resolved(kernel, form, counts).kernel.gamma == pytest.approx(expected)


def test_a_sample_finds_the_median_of_ordered_rows():
    rows = np.sort(np.random.default_rng(2).normal(size=(3000, 1)), 0)
    found = resolved(kn.Matern("median"), rows).length_scale
    assert (pdist(rows) < found).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("rule", RULES)
def test_equal_rows_and_strings(rule):
    constant = resolved(kn.RBF(rule).on(0), np.full((9, 2), 0.1), np.linspace(1, 2, 9))
    assert 0.5 <= constant.kernel.gamma <= 1
    # Two orthogonal unit vectors: their squared distance is 2, and their variance 1/2.
    found = resolved(kn.Spectrum(1).gaussian(rule), np.array(["a", "b"]))
    assert found.gamma == pytest.approx({"scale": 2, "median": 0.25}[rule])


def test_a_rule_needs_a_fit(tmp_path):
    kernel = 2 * kn.RBF("scale")
    for use in (lambda: kernel(X), lambda: verify.prove(kernel), lambda: kernel.feature_map(X, 2)):
        with pytest.raises(ValueError, match="kernel_"):
            use()
    assert kernel._repr_latex_() is None
    with pytest.raises(ValueError, match="'scale' or 'median'"):
        kn.RBF("auto")
    kn.save(model := kn.SVC(kernel=kernel).fit(X, y), tmp_path / "model.knb")
    loaded = kn.load(tmp_path / "model.knb")
    assert (loaded.kernel, loaded.kernel_) == (kernel, model.kernel_)


@pytest.mark.parametrize("rare", [0, 3])
def test_the_median_finds_rare_rows(rare, rng):
    X = np.column_stack([np.full(20_000, 5.0), rng.normal(size=20_000)])
    X[rng.choice(len(X), rare), 0] += 1e-3 * rng.random(rare)
    model = kn.Nystroem(kernel=kn.Matern("median").on(0), n_components=1).fit(X)
    expected = np.median(X[X[:, 0] > 5, 0] - 5) if rare else 1
    assert model.kernel_.kernel.length_scale == pytest.approx(expected)
