"""A user's kernels, written with public names alone."""

import doctest
import itertools
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import kernelnb as kn
from kernelnb import checks, extend, testing
from kernelnb.engine import extrema, symbols
from kernelnb.exceptions import InvalidKernelWarning, ModelFileError
from kernelnb.kernels import explicit, vector
from kernelnb.state import names
from kernelnb.testing import check_kernel
from tests.dependability.models import NAMES, X, Y, make, outputs
from tests.dependability.released import TEXTS


class Cauchy(extend.VectorKernel):
    checks = {"scale": checks.positive}

    def __init__(self, scale=1.0):
        self.scale = scale

    @staticmethod
    def formula(view, scale):
        return 1 / (1 + extend.SquaredDistance(view) / scale**2)


class Pairs(extend.FeatureKernel):
    """Signed features, and a parameter that is no hashable value."""

    checks = {"weights": checks.each(checks.finite)}

    def __init__(self, weights=(1, -0.5)):
        self.weights = weights

    @staticmethod
    def features(item, weights):
        found = {}
        for gap, weight in enumerate(weights, 1):
            for pair in zip(item, item[gap:], strict=False):
                found[pair] = found.get(pair, 0) + weight
        return found


def pairs_product(s, t):
    a, b = (Pairs.features(each, (1, -0.5)) for each in (s, t))
    return sum(value * b.get(pair, 0) for pair, value in a.items())


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(names, "_users_classes", {})
    monkeypatch.setattr(names, "_users_names", {})


def test_users_kernels_conform_and_are_proved():
    extend.register(Cauchy), extend.register(Pairs)
    check_kernel(Cauchy(2), reference=lambda x, z: 1 / (1 + ((x - z) ** 2).sum() / 4))
    check_kernel(Pairs(), reference=pairs_product)
    check_kernel(Pairs(), ["", "a"], reference=pairs_product)
    wide = ["".join(each) for each in itertools.permutations("abcdefgh", 3)][::9]
    check_kernel(Pairs(), wide, reference=pairs_product)
    frame = pd.DataFrame({"age": X[:, 0], "title": TEXTS})
    check_kernel(Cauchy().on("age") * Pairs().normalized().on("title"), frame)
    assert kn.verify.prove(Cauchy(2)) and kn.verify.prove(Pairs().gaussian())


def test_the_feature_map_of_a_feature_kernel():
    features, labels = Pairs().feature_map(TEXTS, return_names=True)
    assert_allclose((features @ features.T).toarray(), Pairs()(TEXTS))
    assert features[[0]].toarray()[0, labels.index(str(tuple(TEXTS[0][:2])))]
    assert_array_equal(Pairs()(["xy"], TEXTS), 0)


def test_features_must_be_finite():
    class Wild(extend.FeatureKernel):
        features = staticmethod(lambda item: {item: np.nan})

    with pytest.raises(ValueError, match=r"features\(\)"):
        Wild()(["a"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("kernel", "data"), [(Cauchy(2) + 1, X), (Pairs().gaussian(0.1), TEXTS)])
def test_models_of_registered_kernels_are_saved(name, kernel, data, tmp_path):
    extend.register(Cauchy), extend.register(Pairs, "tests.Pairs")
    model = make(name, kernel=kernel).fit(data, Y)
    kn.save(model, tmp_path / "m")
    for twin in kn.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(outputs(twin, data), outputs(model, data))


def test_an_unregistered_kernel_gets_advice_and_nothing_is_imported(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"Cauchy is not registered.*extend\.register"):
        kn.save(kn.SVC(kernel=Cauchy()), tmp_path / "m")
    (tmp_path / "mylab.py").write_text("class Cauchy: pass")
    monkeypatch.syspath_prepend(tmp_path)
    kn.save(extend.register(Cauchy, "mylab.Cauchy")(), tmp_path / "m")
    names._users_classes.clear()
    with pytest.raises(ModelFileError, match=r"'mylab.Cauchy'.*extend\.register before loading"):
        kn.load(tmp_path / "m")
    assert "mylab" not in sys.modules


def test_a_name_belongs_to_one_class(tmp_path):
    def define():
        return extend.register(type("Again", (Cauchy,), {}))

    first, second = define(), define()
    kn.save(first(2), tmp_path / "m")
    assert kn.load(tmp_path / "m") == second(2)
    for name in "Again", "RBF", "Sum":
        with pytest.raises(ValueError, match="is taken"):
            extend.register(Pairs, name)
    for stranger in kn.SVC, kn.RBF, Cauchy():
        with pytest.raises(ValueError, match="kernel class of your own"):
            extend.register(stranger)


def test_the_first_releases_recipe():
    class Old(vector.VectorKernel):
        checks = {"gamma": checks.one_or_each(checks.positive)}
        scale = ("gamma", 1)

        def __init__(self, gamma=1.0):
            self._store(gamma=gamma)

        @staticmethod
        def formula(view, gamma):
            return sympy.exp(-gamma * symbols.SquaredDistance(view))

    assert_allclose(Old([1, 2, 3, 4])(X / 9), kn.RBF([1, 2, 3, 4])(X / 9))


def altered(base=Cauchy, **members):
    return type("Broken", (base,), members)()


def with_formula(formula):
    return altered(extend.VectorKernel, formula=staticmethod(formula))


def with_unsaved_state():
    kernel = altered(diag=lambda k, X: Cauchy.diag(k, X) * getattr(k, "factor", 1))
    type(kernel).__call__ = lambda k, *rows: Cauchy.__call__(k, *rows) * getattr(k, "factor", 1)
    type(kernel).matvec = lambda k, X, Z, v: k(X, Z) @ v
    kernel.factor = 2
    return kernel


def with_lopsided_formula():
    return with_formula(lambda view: extend.Dot(view) + extend.AtX(extend.Dot(view)))


def test_a_users_formula_is_not_taken_for_valid():
    lopsided = with_lopsided_formula()
    assert_allclose(lopsided(X), X @ X.T + (X**2).sum(axis=1)[:, None])
    with pytest.raises(ValueError, match="not symmetric"):
        kn.KernelRidge(kernel=2 * lopsided).fit(X, Y)
    with pytest.warns(InvalidKernelWarning):
        kn.SVC(kernel=with_formula(lambda view: 1 + extend.L1Distance(view))).fit(X, Y)


def test_a_formula_that_reads_self_follows_its_changes():
    kernel = altered(formula=lambda k, view, scale: k.scale * extend.Dot(view))
    for scale in 1, 3, 1:
        assert_allclose(kernel.set_params(scale=scale)(X), scale * X @ X.T)


def test_a_parameter_without_a_check_is_not_ignored():
    formula = staticmethod(lambda view, scale=1: scale * extend.Dot(view))
    with pytest.raises(TypeError, match="entry for 'scale'"):
        altered(checks={}, formula=formula)(X)
    with pytest.raises(TypeError, match="entry for 'weights'"):
        altered(Pairs, checks={}, features=staticmethod(lambda item, weights=1: item))(TEXTS)


def test_keywords_passed_to_a_base_are_parameters():
    class Mine(kn.RBF):
        def __init__(self, **keywords):
            super().__init__(**keywords)

    check_kernel(extend.register(Mine)(gamma=3), reference=lambda x, z: kn.RBF(3)([x], [z]).item())


def test_parameters_with_several_entries():
    class Affine(Cauchy):
        checks = {"scale": checks.one_or_each(checks.positive)}
        formula = staticmethod(lambda view, scale: scale[0] + scale[1] * extend.Dot(view))

    assert_allclose(Affine([2, 3])(X), 2 + 3 * X @ X.T)
    for statistic in extend.Dot, lambda v: extend.AtX(extend.L1Norm(v)):
        formula = staticmethod(lambda view, scale, statistic=statistic: statistic(view) / scale)
        kernel = altered(Affine, per_column=("scale", -1), formula=formula)
        with pytest.raises(ValueError, match="per_column weights the terms of distances"):
            kernel.set_params(scale=[1, 2, 3, 4])(X)


def test_a_kernel_is_never_saved_as_a_changed_class(tmp_path):
    def define(degree):
        @extend.register
        class Monomial(extend.VectorKernel):
            formula = staticmethod(lambda view: extend.Dot(view) ** degree)

        return Monomial

    square, cube, _ = define(2), define(3), define(3)
    with pytest.raises(ValueError, match="taken its name"):
        kn.save(square(), tmp_path / "m")
    kn.save(cube(), tmp_path / "m")
    assert_allclose(kn.load(tmp_path / "m")(X), (X @ X.T) ** 3)


def test_a_longdouble_parameter_is_saved(tmp_path):
    kn.save(kn.RBF(np.longdouble(2)), tmp_path / "m")
    assert kn.load(tmp_path / "m") == kn.RBF(2)


def test_slips_in_a_formula_are_explained():
    with pytest.raises(ValueError, match=r"formula\(\) must be a SymPy expression"):
        with_formula(lambda view: None)(X)
    with pytest.raises(ValueError, match="inside AtX or AtZ"):
        with_formula(lambda view: extend.Coordinate(view, 0))(X)
    assert_array_equal(with_formula(lambda view: 2)(X), 2)


BROKEN = {
    "not positive semidefinite": with_formula(lambda view: 1 + extend.L1Distance(view)),
    r"differs from k\(z, x\)": with_lopsided_formula(),
    "not the diagonal": altered(diag=lambda k, X: np.zeros(len(X))),
    "matvec differs": altered(matvec=lambda k, X, Z, v: -k(X, Z) @ v),
    "depends on the other rows": altered(
        __call__=lambda k, X, Z=None: Cauchy.__call__(k, X, Z) * (1 if len(X) > 1 else 2)
    ),
    "store each argument": altered(__init__=lambda k, scale=1: setattr(k, "scale", scale + 1)),
    "under its own name": altered(__init__=lambda k, scale=1: setattr(k, "width", scale)),
    r"disagree about \['scale'\]": altered(checks={}),
    "do not give float32": altered(__call__=lambda k, *X: Cauchy.__call__(k, *X).astype(float)),
    "clone gives other values": with_unsaved_state(),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_check_kernel_finds(fault):
    with pytest.raises(AssertionError, match=fault):
        check_kernel(BROKEN[fault])


def test_check_kernel_compares_with_the_reference():
    with pytest.raises(AssertionError, match="differ from the reference"):
        check_kernel(kn.Linear(), reference=lambda x, z: x @ z * (1 + 1e-8))


@pytest.mark.parametrize("module", [extend, testing, checks, symbols, extrema, explicit, vector])
def test_examples(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 30), (0, 1e50), (0, 1e-50)])
def test_check_kernel_accepts_rows_that_float32_cannot_hold(offset, scale, rng):
    X = rng.normal(offset, scale, (8, 2))
    check_kernel(kn.RBF(scale**-2), X)
    check_kernel(kn.Linear(), X)


def test_check_kernel_accepts_rows_that_float32_moves_off_the_sphere(rng):
    X = rng.normal(size=(20, 3))
    check_kernel(kn.Formula("exp(-acos(dot(x, z)))"), X / np.linalg.norm(X, axis=1, keepdims=True))
