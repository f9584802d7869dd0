import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import kernelnb as kn
from kernelnb.estimators import explanation
from kernelnb.kernels import word_terms
from tests.strings import words
from tests.strings.naive import random_strings
from tests.support import scores

WORD_KERNELS = [
    kn.WeightedDegree(4),
    kn.GappedKmer(6, 4, 3),
    kn.GappedKmer(4, 2, 1, "count", reverse_complement=False, normalize=False),
    kn.Mismatch(3, 2, "dna"),
]
KERNELS = [
    *WORD_KERNELS,
    kn.Mismatch(3, 1),
    kn.Spectrum([1, 3, 40]),
    kn.Spectrum(4, reverse_complement=True),
    3 * (kn.Spectrum(2, normalize=False).normalized() + 0.5 * kn.WeightedDegree().named("site")),
    (kn.Spectrum(3, normalize=False) + 0.3 * kn.GappedKmer(4, 2)).normalized(),
    (2 * (kn.WeightedDegree(2) + kn.Spectrum(5)).normalized() + kn.Spectrum(1)).normalized(),
]


@pytest.fixture
def rows(rng):
    """A function's points, and others that have no words, or unknown letters."""
    X = words.relatives(rng, "ACGTN", [24, 20, 2, 24, 30, 26, 18])
    return X[:5], [X[5], "", "C", X[6][:8] + "N" + X[6][8:], "ACNGTA"]


@pytest.mark.parametrize("kernel", WORD_KERNELS, ids=repr)
def test_contributions_follow_the_definition(kernel, rows, rng):
    points, X = rows
    f = kn.RKHSFunction(kernel, points, rng.normal(size=len(points)))

    def norm(s):
        return np.sqrt(words.shares(kernel, s, s).sum() or 1) if kernel.normalize else 1

    for s, found in zip(X, kn.explain(f, X), strict=True):
        each = [words.shares(kernel, s, t) / norm(s) / norm(t) for t in points]
        assert_allclose(found, f.coefficients @ each, atol=1e-12)


def test_a_spectrum_shares_each_word_among_its_letters():
    f = kn.RKHSFunction(kn.Spectrum([1, 2], normalize=False), [["oil", "price", "oil"]], [2])
    assert kn.explain(f, [["the", "oil", "price"]])[0].tolist() == [0, 5, 3]
    changes = kn.explain(f, [["the", "price"]], mutations=True)
    assert changes[0].tolist() == [[6, 2], [2, 0]]
    f = kn.RKHSFunction(kn.Spectrum(2, False, reverse_complement=True), [b"AAC"], [2])
    assert kn.explain(f, [b"gttNA"])[0].tolist() == [1, 2, 1, 0, 0]
    assert kn.explain(f, [b"gn"], mutations=True, letters="TA")[0].tolist() == [[0, 0], [2, 0]]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_sums_and_mutations_agree_with_the_function(kernel, rows, rng, monkeypatch):
    monkeypatch.setattr(word_terms, "_SYMBOLS_AT_ONCE", 900)
    points, X = rows
    f = kn.RKHSFunction(kernel, points, rng.normal(size=len(points)))
    assert_allclose([each.sum() for each in kn.explain(f, X)], f(X), atol=1e-12)
    letters = explanation.Explainer(*explanation.open_model(f, X)).letters()
    for s, found in zip(X, kn.explain(f, X, mutations=True), strict=True):
        assert found.shape == (len(s), len(letters))
        variants = [s[:n] + new + s[n + 1 :] for n in range(len(s)) for new in letters]
        values = f([s, *variants])
        assert_allclose(found.ravel(), values[1:] - values[0], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (kn.SVC(), 2),
        (kn.SVC(decision_function_shape="ovo"), 3),
        (kn.SVC(rank=9), 2),
        (kn.SVC(rank=9, decision_function_shape="ovo"), 3),
        (kn.SVCCV(cv=2), 2),
        (kn.SVR(), 3),
        (kn.SVR(epsilon=9), 2),  # it has no support vectors
        (kn.OneClassSVM(), 2),
        (kn.KernelRidge(fit_intercept=True, rank=9), 2),
        (kn.KernelLogisticRegression(rank=9), 3),
    ],
    ids=repr,
)
def test_contributions_sum_to_the_decision_less_the_intercept(model, classes, rng):
    X = pd.DataFrame({"age": range(30), "dna": random_strings(rng, "ACGT", [16] * 30)})
    model.set_params(kernel=kn.GappedKmer(5, 3).on("dna")).fit(X[:24], np.arange(24) % classes)
    found = np.sum(kn.explain(model, X[24:]), axis=1)
    assert_allclose(
        found + getattr(model, "best_estimator_", model).intercept_,
        scores(model, X[24:]),
        atol=1e-10,
    )
    assert kn.explain(model, X[24:], mutations=True)[0].shape == (16, 4, *found.shape[1:])


@pytest.mark.parametrize("rank", [None, 9])
def test_a_gaussian_process_with_noise_and_a_constant(rank, rng):
    X, y = random_strings(rng, "ACGT", [12] * 24), rng.normal(5, 3, 20)
    kernel = kn.Constant(2) * kn.WeightedDegree() + kn.White(1) + 0.5
    model = kn.GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True, rank=rank)
    found = np.sum(kn.explain(model.fit(X[:20], y), X[18:]), axis=1)
    assert_allclose(found + model.predict([""]), model.predict(X[18:]))
    assert_allclose(model.functions_[0](X) + y.mean(), model.predict(X))


def test_a_search_is_explained_by_its_best_model(rng):
    X, y = random_strings(rng, "ACGT", [9] * 12), np.arange(12) % 2
    search = GridSearchCV(kn.SVC(kernel=kn.WeightedDegree()), {"C": [1]}, cv=2).fit(X, y)
    assert_array_equal(kn.explain(search, X), kn.explain(search.best_estimator_, X))


@pytest.mark.parametrize("rank", [None, 9])
@pytest.mark.parametrize("multi_class", ["one_vs_rest", "one_vs_one"])
def test_each_process_of_a_classifier_has_its_own_kernel(rank, multi_class, rng):
    y = np.arange(24) % 3
    X = [
        "ACG"[n] * (1 + n) + s
        for n, s in zip(y, random_strings(rng, "ACGT", [6] * 24), strict=True)
    ]
    kernel = kn.Constant(2) * kn.WeightedDegree()
    model = kn.GaussianProcessClassifier(kernel, rank=rank, multi_class=multi_class).fit(X, y)
    assert model.kernel_[0] != model.kernel_[1]
    means = [each.latent_mean_and_variance(X)[0] for each in model.estimators_]
    assert_allclose([each.sum(axis=0) for each in kn.explain(model, X)], np.transpose(means))


WORDS = (3 * kn.Mismatch(3, 1, "dna", normalize=False).on(0)).normalized()


@pytest.mark.parametrize(
    "steps",
    [
        [kn.SVC(kernel=WORDS)],
        ["passthrough", GridSearchCV(kn.SVC(kernel=WORDS), {"C": [1]}, cv=2)],
        [kn.Nystroem(WORDS, n_components=6), LogisticRegression()],
        [kn.KernelPCA(4, kernel=WORDS), kn.SVC(kernel="linear")],
    ],
)
def test_a_pipeline_is_explained_on_the_sequences_that_reach_its_kernel(steps, rng):
    X, y = random_strings(rng, "ACGT", [12] * 16), np.arange(16) % 2
    trim = FunctionTransformer(lambda rows: [row[2:] for row in rows])
    search = GridSearchCV(make_pipeline(trim, *steps), {}, cv=2).fit(X, y)
    *values, intercept, changed = search.decision_function([*X, "", X[0][:5] + "A" + X[0][6:]])
    assert_allclose(np.sum(kn.explain(search, X), axis=1) + intercept, values)
    (changes,) = kn.explain(search, X[:1], mutations=True)
    assert changes.shape == (10, 4)
    assert_allclose(changes[3, 0], changed - values[0], atol=1e-12)


def test_a_term_on_numeric_columns_belongs_to_no_position(rng):
    table = np.array([random_strings(rng, "ACGT", [9] * 8), rng.random(8).tolist()], object).T
    a, of_words = rng.normal(size=8), kn.Spectrum(2).on(0)
    f = kn.RKHSFunction(of_words + 2 * kn.RBF().on(1), table, a)
    assert_allclose(np.sum(kn.explain(f, table), axis=1), of_words(table) @ a)
    for kernel in f.kernel.normalized(), of_words + kn.RBF().compose(_lengths).on(0):
        with pytest.raises(ValueError, match="no sum over the positions"):
            kn.explain(kn.RKHSFunction(kernel, table, a), table)


def _lengths(rows):
    return np.array([[len(row)] for row in np.ravel(rows)], float)


def test_refusals():
    X, y = ["ACGT", "TTGA"], [0, 1]
    model = kn.SVC(kernel=kn.WeightedDegree())
    with pytest.raises(NotFittedError):
        kn.explain(model, X)
    model.fit(X, y)
    for options in {}, {"mutations": True}:
        with pytest.raises(ValueError, match="Row 1 contains 'E'"):
            kn.explain(model, ["A", "E"], **options)
    with pytest.raises(TypeError, match="wrap it in a list"):
        kn.explain(model, "ACGT")
    for letters in "AE", ["AC"], "", 4:
        with pytest.raises(ValueError, match="letters must be"):
            kn.explain(model, X, mutations=True, letters=letters)
    with pytest.raises(ValueError, match="no effect"):
        kn.explain(model, X, letters="AC")
    for kernel in kn.Subsequence(), kn.Spectrum() ** 2, (kn.Spectrum() + 1).normalized():
        with pytest.raises(ValueError, match="no sum over the positions"):
            kn.explain(kn.SVC(kernel=kernel).fit(X, y), X)
    table = np.array([X, X[::-1]])
    with pytest.raises(ValueError, match="one column"):
        kn.explain(kn.SVC(kernel=kn.Spectrum().on(0) + kn.Spectrum().on(1)).fit(table, y), table)
    with pytest.raises(TypeError, match="functions_"):
        kn.explain(kn.KernelNeighborsClassifier(1, kernel=kn.Spectrum()).fit(X, y), X)


@pytest.mark.parametrize("mutations", [False, True])
def test_a_logo_draws_each_letter_as_tall_as_its_value(mutations, rng):
    pytest.importorskip("matplotlib").use("Agg")
    X, y = random_strings(rng, "ACGT", [9] * 12), np.arange(12) % 3
    model = kn.SVC(kernel=kn.WeightedDegree()).fit(X, y)
    with pytest.raises(ValueError, match="3 functions, output must be"):
        kn.plot.LogoDisplay.from_estimator(model, X[0])
    masked = X[0].lower().encode()
    display = kn.plot.LogoDisplay.from_estimator(model, masked, mutations=mutations, output=1)
    display.figure_.canvas.draw()
    values = kn.explain(model, X[:1], mutations=mutations)[0][..., 1].reshape(9, -1)
    boxes = [path.get_extents() for path in display.ax_.collections[0].get_paths()]
    for position, own in enumerate(values):
        stack = [box for box in boxes if box.x0 < position < box.x1]
        assert_allclose(sorted(box.height for box in stack), np.sort(abs(own[own != 0])))
        ends = min(0, *(box.y0 for box in stack)), max(0, *(box.y1 for box in stack))
        assert_allclose(ends, [own[own < 0].sum(), own[own > 0].sum()], atol=1e-12)
    if not mutations:
        assert "".join(display.letters[n] for n in abs(display.heights).argmax(axis=1)) == X[0]
    kn.plot.display.pyplot().close(display.figure_)
