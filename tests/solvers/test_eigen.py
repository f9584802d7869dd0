import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelnb as kn
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.linalg import symmetric
from kernelnb.solvers.eigen import davidson, full
from tests.support import precisions


def operator(kernel, points):
    bound = kernel._bind(points)
    return kernel._gram(bound, bound)


def leading(gram, count):
    passes, random = [], np.random.default_rng(0)
    pairs = davidson.leading_eigenpairs(
        gram, count, random, full.ACCURACY, 500, lambda done, **_: passes.append(done)
    )
    assert pairs.converged
    return pairs, len(passes)


def assert_leading(pairs, matrix):
    values, vectors, images = pairs.values, pairs.vectors, matrix @ pairs.vectors
    centred = matrix - matrix.mean(axis=0)
    expected = np.linalg.eigvalsh(centred - centred.mean(axis=1)[:, None])[::-1]
    assert_allclose(values, expected[: len(values)], atol=1e-8 * expected[0])
    assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-12)
    assert_allclose(images - pairs.means, vectors * values, atol=1e-7 * expected[0])


SPECTRA = {
    "repeated": np.r_[[5.0] * 9, np.linspace(4, 0, 391)],
    "flat": np.linspace(1.1, 1, 400),
    "indefinite": np.r_[np.linspace(3, 0, 300), np.linspace(-1, -50, 100)],
    "rank two": np.r_[9, 1e-3, np.zeros(398)],
    "steep": 10.0 ** -np.arange(0, 200, 0.5),
    "identity": np.ones(400),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_hard_spectra(rng, name):
    axes = np.linalg.qr(rng.normal(size=(400, 400)))[0]
    matrix = axes * SPECTRA[name] @ axes.T
    assert_leading(leading(MatrixGram(matrix, symmetric=True), 6)[0], matrix)


@pytest.mark.parametrize("name", SPECTRA)
def test_lanczos_answers_rightly_or_not_at_all(rng, name):
    axes = rng.normal(size=(401, 400))
    axes = np.linalg.qr(axes - axes.mean(axis=0))[0]
    matrix = axes * SPECTRA[name] @ axes.T
    pairs = full.lanczos_eigenpairs(MatrixGram(matrix, symmetric=True), 6, rng)
    assert bool(pairs) == (name == "steep") or name in ("flat", "indefinite")
    if pairs:
        assert_leading(pairs, matrix)


@pytest.mark.parametrize("count", [1, 6, 100])
@pytest.mark.parametrize("name", SPECTRA)
def test_dense_pairs_of_hard_spectra(rng, name, count):
    axes = rng.normal(size=(401, 400))
    axes = np.linalg.qr(axes - axes.mean(axis=0))[0]
    matrix = axes * (SPECTRA[name] + 1e-3) @ axes.T
    assert_leading(full.dense_eigenpairs(MatrixGram(matrix, symmetric=True), count), matrix)


@pytest.mark.parametrize("least", [0, -1e3, -1e60])
@pytest.mark.parametrize("excess", [0, 1e-9, 1e-5, 1])
def test_float32_never_hides_an_eigenvalue_at_the_bound(rng, excess, least):
    axes = np.linalg.qr(rng.normal(size=(300, 300)))[0]
    assert full._is_below(axes * np.linspace(0, 0.999, 300) @ axes.T, 1.0)
    assert not full._is_below(axes * np.linspace(least, 1 + excess, 300) @ axes.T, 1.0)


@pytest.mark.parametrize("scale", [1e-200, 1e-26, 1e200])
def test_lanczos_is_as_accurate_at_any_scale(rng, scale):
    matrix = kn.Linear()(rng.normal(size=(400, 60)))
    pairs = full.lanczos_eigenpairs(MatrixGram(scale * matrix, symmetric=True), 3, rng)
    assert_leading(pairs._replace(values=pairs.values / scale, means=pairs.means / scale), matrix)


def test_lanczos_notices_a_pair_that_it_missed(rng, monkeypatch):
    gram, eigsh = operator(kn.RBF(0.2), rng.normal(size=(300, 3))), full.linalg.eigsh
    assert_leading(full.lanczos_eigenpairs(gram, 4, rng), gram.square())

    def without_the_second(matrix, count, **options):
        return [np.delete(each, -2, -1) for each in eigsh(matrix, count + 1, **options)]

    monkeypatch.setattr(full.linalg, "eigsh", without_the_second)
    assert full.lanczos_eigenpairs(gram, 4, rng) is None


def test_a_direction_that_the_guess_misses_is_found(rng, monkeypatch):
    axes = rng.normal(size=(300, 40))
    factor = (np.linalg.qr(axes - axes.mean(axis=0))[0] * np.linspace(3, 1, 40)).T
    matrix = factor.T @ factor
    monkeypatch.setattr(
        davidson, "_guess", lambda gram, block, _: davidson._Guess(factor[1:], block)
    )
    assert_leading(leading(MatrixGram(matrix, symmetric=True), 3)[0], matrix)


@pytest.mark.parametrize("apart", [0, 1e6])
def test_float32_passes_cost_no_accuracy(rng, monkeypatch, apart):
    monkeypatch.setattr(symmetric, "FLOPS_PER_READ", 1e9)  # so that float32 is always quicker
    points, kernel = rng.normal(size=(1200, 5)), kn.RBF(0.2)
    points[::2, 0] += apart
    (pairs, _), used = precisions(monkeypatch, lambda: leading(operator(kernel, points), 8))
    assert "float32" in used
    assert_leading(pairs, kernel(points))


def test_the_guess_saves_passes(rng, monkeypatch):
    gram = operator(kn.RBF(0.2), rng.normal(size=(2000, 3)))
    _, guided = leading(gram, 8)
    monkeypatch.setattr("kernelnb.solvers.eigen.tuning.MOST_PIVOTS", 0)
    assert guided < leading(gram, 8)[1]
