"""Kernels as objects: repr, LaTeX, equality, copies, nested parameters and limits of size."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import kernelnb as kn
from kernelnb import RBF, Formula, Linear, Matern, Polynomial
from kernelnb.kernels.parameters import MAX_DEPTH
from tests.kernels import naive


@pytest.mark.parametrize(
    ("kernel", "text"),
    [
        (2 * RBF(0.5) + Polynomial(2), "2 * RBF(gamma=0.5) + Polynomial(degree=2)"),
        ((RBF() + 1) * Linear() ** 2, "(RBF() + 1) * Linear() ** 2"),
        (RBF() + (RBF() + Linear()), "RBF() + (RBF() + Linear())"),
        ((Linear() ** 2) ** 3, "(Linear() ** 2) ** 3"),
        ((2 * RBF()).on(["a"]).named("n"), "(2 * RBF()).on(['a']).named('n')"),
        (RBF(np.array([1.0, 2.0])).compose(np.tanh), "RBF(gamma=[1.0, 2.0]).compose(tanh)"),
        (RBF() + Formula("value", value=2), "RBF() + Formula('value', value=2)"),
        (Linear().compose(kn.MonomialBasis(3)), "Linear().compose(MonomialBasis(degree=3))"),
    ],
)
def test_repr_reads_like_the_code(kernel, text):
    assert repr(kernel) == text


@pytest.mark.parametrize(
    ("kernel", "latex"),
    [
        (RBF(), r"\exp\left(- \lVert x - z \rVert^2\right)"),
        (2 * kn.Laplacian(0.5), r"2 \, \exp\left(- 0.5 \, \lVert x - z \rVert\right)"),
        (Polynomial(2, 1, -1), r"\left(\langle x, z \rangle - 1\right)^{2}"),
        (Linear().polynomial([1, 0, 1e-7]), r"1 + 1 \cdot 10^{-7} \, {\langle x, z \rangle}^{2}"),
        (
            kn.Tanimoto(),
            r"\frac{\langle x, z \rangle}"
            r"{\langle x, x \rangle + \langle z, z \rangle - \langle x, z \rangle}",
        ),
        (Linear().on("a_b"), r"\langle x[\mathrm{a\_b}], z[\mathrm{a\_b}] \rangle"),
        (kn.Constant().weighted(naive.tilt), r"\mathrm{tilt}(x) \, \mathrm{tilt}(z)"),
        (Formula("x[0] - (z[0] - a)/2", a=3), r"{x}_{0} - \frac{{z}_{0} - 3}{2}"),
        (Formula("x[0] * -(z[0] + 1)"), r"- {x}_{0} \, \left({z}_{0} + 1\right)"),
    ],
)
def test_latex(kernel, latex):
    assert kernel._repr_latex_() == f"$k(x, z) = {latex}$"


@pytest.mark.parametrize("case", naive.CATALOGUE, ids=repr)
def test_latex_is_balanced_and_free_of_inner_names(case):
    text = case.kernel.normalized()._repr_latex_()
    assert text.count("{") == text.count("}")
    assert text.count(r"\left") == text.count(r"\right")
    assert "operatorname" not in text


def test_equality_is_by_kind_and_parameters():
    assert RBF([1, 2]) + 1 == RBF(np.array([1.0, 2.0])) + 1
    assert len({RBF(1), RBF(1.0), RBF(2), kn.Chi2(1), RBF([1]), RBF([1, 1])}) == 5
    assert RBF().on([True, False]) != RBF().on([1, 0])
    assert RBF().on(slice(2)) != RBF().on([0, 1])
    assert RBF().compose(np.tanh) != RBF().compose(np.sin)
    assert Formula("a", a=1) != Formula("a", a=2)
    assert kn.Bilinear(sparse.eye(2)) == kn.Bilinear(np.eye(2))
    assert RBF() != "rbf"


def test_nested_parameters_and_names():
    kernel = 2 * RBF().named("wide") + Formula("a * dot(x, z)", a=1).on(0).normalized()
    twin = clone(kernel).set_params(k1__factor=3, wide__gamma=4, k2__kernel__kernel__a=5)
    assert twin == 3 * RBF(4).named("wide") + Formula("a * dot(x, z)", a=5).on(0).normalized()
    assert kernel.get_params()["wide__gamma"] == kernel.get_params()["k2__kernel__kernel__a"] == 1
    assert twin.set_params(wide__nu=0.5, wide=Matern()).k1.kernel.kernel == Matern(nu=0.5)
    assert clone(kernel).set_params(**twin.get_params()) == twin
    with pytest.raises(ValueError, match=r"Invalid parameter 'gama'.*gamma"):
        kernel.set_params(wide__gama=1)


def test_parameters_are_checked_again_at_evaluation():
    with pytest.raises(ValueError, match="at least 0"):
        (2 * RBF()).set_params(factor=-1)(np.eye(2))
    with pytest.raises(ValueError, match="must be a kernel"):
        (2 * RBF()).set_params(kernel="rbf")(np.eye(2))
    with pytest.raises(ValueError, match="must be a kernel"):
        (RBF() + RBF()).set_params(k2=None)(np.eye(2))
    with pytest.raises(ValueError, match="finite"):
        Formula("a", a=1).set_params(a=np.nan)(np.eye(2))


def test_formula_parameters_are_attributes():
    formula = Formula("a * dot(x, z)", a=1)
    twin = copy.copy(formula)
    formula.a = 3
    assert (formula([[2.0]]), twin.a) == (12, 1)


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (RBF(), "gamma"),
        (Formula("exp(-g * norm(x-z)^2)", g=1), "g"),
        ((RBF().named("local") + 1).normalized(), "local__gamma"),
    ],
)
def test_grid_search_reaches_the_parameter(kernel, name, rng):
    X = rng.normal(size=(90, 2))
    grid = {f"kernel__{name}": [1e-6, 1, 1e6]}
    search = GridSearchCV(kn.SVC(kernel=kernel), grid, cv=3).fit(X, X[:, 0] * X[:, 1] > 0)
    assert search.best_estimator_.kernel_.get_params()[name] == 1
    assert search.best_score_ > 0.75


RULES = {
    "sum": lambda k: k + Linear(),
    "product": lambda k: kn.Constant() * k,
    "polynomial": lambda k: k.polynomial([0.1, 0.1]),
    "on": lambda k: k.on([1, 0]),
    "weighted": lambda k: k.weighted(naive.tilt),
}


@pytest.mark.parametrize("rule", RULES)
def test_the_deepest_kernel_works_and_one_deeper_is_refused(rule):
    kernel, X = Linear(), np.array([[1.0, 0.5], [0.2, 0.3]])
    for _ in range(MAX_DEPTH - 1):
        kernel = RULES[rule](kernel)
    features = kernel.feature_map(X)
    assert_allclose(features @ features.T, kernel(X))
    assert kernel == clone(kernel) == copy.deepcopy(kernel) == pickle.loads(pickle.dumps(kernel))
    assert "Linear()" in repr(kernel)
    assert kernel.domain == "real"
    assert len(kernel._repr_latex_() or "") < 20_000
    with pytest.raises(ValueError, match="may nest 100 deep"):
        RULES[rule](kernel)


def test_rules_that_repeat_their_operand_do_not_repeat_the_work():
    kernel, X = Linear(), np.array([[1.0, 0.5], [0.2, 0.3]])
    for _ in range(20):
        kernel = (kernel + 1).normalized()
    features = kernel.feature_map(X)
    assert_allclose(features @ features.T, kernel(X))
    assert (kernel.domain, kernel._repr_latex_()) == ("real", None)


def test_rules_that_deepen_the_formula_fast_are_refused_cleanly():
    kernel = RBF()
    for _ in range(MAX_DEPTH - 1):
        kernel = kernel.gaussian()
    with pytest.raises(ValueError, match="nests too deeply"):
        kernel(np.eye(2))


def test_too_many_parts_and_cycles_are_refused():
    kernel = RBF()
    with pytest.raises(ValueError, match="2000 parts"):
        for _ in range(50):
            kernel = kernel + kernel
    cycle = 2 * RBF()
    cycle.set_params(kernel=cycle)
    with pytest.raises(ValueError, match="may nest"):
        cycle(np.eye(2))


def test_a_long_sum_in_groups():
    kernel = sum(sum(RBF(i) for i in range(j, j + 20)) for j in range(0, 400, 20))
    assert_allclose(kernel([[0.0]], [[0.1]]), np.exp(-0.01 * np.arange(400)).sum())
