import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

import kernelnb as kn
from tests.awkward.data import KINDS, awkward
from tests.awkward.reference import (
    ANGULAR,
    LINEAR,
    MIXED,
    NEARLY_FLAT,
    POLYNOMIAL,
    PRODUCTS,
    Case,
    cosine,
    dot,
    gap,
    matern,
    precise,
    rbf,
    rows_of,
    tanimoto,
)


def searcher(kernel, X, count=4):
    size = X.shape[0] if hasattr(X, "shape") else len(X)
    return kn.KernelNeighborsRegressor(count, kernel=kernel).fit(X, np.zeros(size))


def laplacian(x, z):
    return precise.exp(-precise.sqrt(gap(x, z)))


def head(x, z):
    return rbf(x[:1], z[:1])


def tail(x, z):
    return matern(x[1:], z[1:])


HEAD, TAIL = kn.RBF().on([0]), kn.Matern().on([1, 2, 3])
# Each kernel, and the terms that it is a sum of, apart from constants.
STATIONARY = [
    (kn.RBF(), [rbf]),
    (2 * kn.RBF() + 1, [rbf]),
    (kn.Matern(), [matern]),
    (kn.Matern(nu=2.5) ** 2, [lambda x, z: matern(x, z, 2.5) ** 2]),
    (kn.RationalQuadratic(), [lambda x, z: 1 / (1 + gap(x, z) / 2)]),
    (kn.Formula("1 / (1 + norm(x - z)^2)"), [lambda x, z: 1 / (1 + gap(x, z))]),
    (kn.RBF() + kn.RBF(3), [rbf, functools.partial(rbf, gamma=3)]),
    (kn.RBF() * kn.Laplacian(), [lambda x, z: rbf(x, z) * laplacian(x, z)]),
    (HEAD + 2 * TAIL, [head, lambda x, z: 2 * tail(x, z)]),
    ((HEAD * TAIL) ** 100, [lambda x, z: (head(x, z) * tail(x, z)) ** 100]),
    (HEAD * TAIL, [lambda x, z: head(x, z) * tail(x, z)]),
    ((HEAD + 1) * (TAIL + 1), [head, tail, lambda x, z: head(x, z) * tail(x, z)]),
    ((HEAD + TAIL).normalized(), [head, tail]),
    (kn.RBF().exp(), [rbf]),
    (kn.Formula("exp(exp(-norm(x - z)^2))"), [rbf]),
    (HEAD.exp() * kn.Constant(2), [head]),
    (kn.Matern().gaussian(), [matern]),
    ((2 * kn.Linear() + 1).gaussian(), [rbf]),
    (kn.Linear().exp().normalized(), [rbf]),
]


@pytest.mark.parametrize("scale", [1e-12, 1, 1e4])
@pytest.mark.parametrize(
    ("kernel", "terms"),
    STATIONARY,
    ids=lambda each: repr(each)[:50] if isinstance(each, kn.Kernel) else "",
)
def test_order_survives_underflow_and_rounding_to_one(rng, kernel, terms, scale):
    X = rng.normal(size=(30, 4))
    X[:, 0] = np.round(X[:, 0])  # so that one part ties, and a far smaller one decides
    X, Z = np.split(scale * X, [24])
    expected = []
    for z in rows_of(Z):
        values = np.array([[term(x, z) for term in terms] for x in rows_of(X)])
        compare = functools.cmp_to_key(lambda a, b, v=values: precise.sign(sum(v[b] - v[a])))
        expected.append(sorted(range(len(X)), key=compare)[:4])
    assert_array_equal(searcher(kernel, X).kneighbors(Z)[1], expected)


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_tables_have_the_right_neighbours(kind):
    table = awkward(kind, 30)
    X, Z = table.X, table.X_new[-4:]
    for case in [*LINEAR, *MIXED, *POLYNOMIAL, *ANGULAR, *NEARLY_FLAT]:
        squares = np.abs(case.squares(Z, X).astype(float))
        for form in (np.asarray, sparse.csr_array):
            distances, rows = searcher(case.kernel, form(X)).kneighbors(form(Z))
            for found in (distances**2, np.take_along_axis(squares, rows, 1)):
                assert_allclose(found, np.sort(squares)[:, :4], 1e-7, 1e-31, err_msg=case)


@pytest.mark.parametrize(
    "case",
    [
        Case(kn.Linear().normalized(), cosine),
        Case(2 * kn.Cosine() + 1, lambda x, z: 2 * cosine(x, z) + 1),
        Case(kn.Cosine() * kn.RBF(0.1), lambda x, z: cosine(x, z) * rbf(x, z, 0.1)),
        Case(kn.Tanimoto() + kn.Linear(), lambda x, z: tanimoto(x, z) + dot(x, z)),
        Case(kn.Cosine() ** 3, lambda x, z: cosine(x, z) ** 3),
        Case(kn.Polynomial(2, coef0=0).normalized(), lambda x, z: cosine(x, z) ** 2),
        Case(kn.Cosine().exp(), lambda x, z: precise.exp(cosine(x, z))),
        Case(kn.Cosine().gaussian(), lambda x, z: precise.exp(2 * cosine(x, z) - 2)),
        Case((kn.Cosine() + 1).normalized(), lambda x, z: (cosine(x, z) + 1) / 2),
        Case(
            kn.Cosine().on([0, 1]) + kn.Tanimoto().on([2, 3]),
            lambda x, z: 2 if x is z else cosine(x[:2], z[:2]) + tanimoto(x[2:], z[2:]),
        ),
    ],
    ids=repr,
)
def test_a_zero_vector_is_orthogonal_under_any_normalised_part(rng, case):
    X = rng.normal(size=(16, 4))
    X[[0, 15]], X[3, :2] = 0, 0
    squares = case.squares(X[12:], X[:12]).astype(float)
    distances, rows = searcher(case.kernel, X[:12], 12).kneighbors(X[12:])
    assert_allclose(distances**2, np.sort(squares), 1e-9)
    assert_allclose(np.take_along_axis(squares, rows, 1), np.sort(squares), 1e-9)


@pytest.mark.parametrize(
    "kernel",
    [
        kn.Subsequence(),
        kn.Spectrum(normalize=False).normalized(),
        0.5 * kn.Spectrum() + kn.Subsequence() ** 2,
        kn.Spectrum().gaussian(),
    ],
    ids=repr,
)
def test_a_short_string_is_like_one_of_unknown_letters(kernel):
    texts, queries = ["stormy weather", "", "grain harvest", "ox"], ["weather", "rain", "a"]
    others = searcher(kernel, [texts[0], "###", texts[2], "%%%"]).kneighbors([*queries[:2], "@@@"])
    assert_allclose(searcher(kernel, texts).kneighbors(queries), others)


def test_a_matrix_or_callable_of_cosines_counts_as_normalised():
    table = awkward("empty rows", 30)
    X, Z = table.X, table.X_new
    expected = searcher(kn.Cosine(), X, 30).kneighbors(Z)[0]
    assert_allclose(searcher(cosine_similarity, X, 30).kneighbors(Z)[0], expected)
    model = searcher("precomputed", cosine_similarity(X), 30)
    assert_allclose(model.kneighbors(cosine_similarity(Z, X))[0], expected)


@pytest.mark.parametrize("case", POLYNOMIAL + ANGULAR + PRODUCTS, ids=repr)
def test_a_few_near_duplicates_among_ordinary_rows(rng, case):
    X, Z = rng.normal(size=(40, 4)), rng.normal(size=(24, 4))
    X[:6] = Z[0] + 1e-8 * rng.normal(size=(6, 4))  # their order cancels
    X[6] = Z[1] + 1e-7  # only its distance does
    expected = np.sort(case.squares(Z, X).astype(float))[:, :4]
    distances, rows = searcher(case.kernel, X).kneighbors(Z)
    assert_allclose(distances**2, expected, 1e-5)
    assert_allclose(np.take_along_axis(case.squares(Z, X).astype(float), rows, 1), expected, 1e-5)
