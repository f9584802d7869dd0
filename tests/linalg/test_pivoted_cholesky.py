import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelnb as kn
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.linalg import skinny, symmetric
from kernelnb.linalg.pivoted_cholesky import PivotedCholesky


def factorisation(matrix, rng, weights=None):
    return PivotedCholesky(MatrixGram(matrix, symmetric=True), rng, weights)


def test_factor_is_the_nystroem_approximation_on_its_pivots(rng):
    matrix, weights = kn.RBF(0.5)(rng.normal(size=(1200, 4))), rng.random(1200)
    cholesky = factorisation(matrix, rng, weights).extend(50).extend(230)
    factor, pivots = cholesky.factor, cholesky.pivots
    assert len(set(pivots)) == 230
    assert_allclose(factor @ cholesky.pivot_factor.T, matrix[:, pivots], atol=1e-12)
    assert cholesky.trace_error == pytest.approx(weights @ np.diag(matrix - factor @ factor.T))


def test_pivots_beat_uniform_landmarks_on_rare_clusters(rng):
    X = np.vstack([0.1 * rng.normal(size=(900, 2)), 10 * rng.normal(size=(20, 2))])
    assert factorisation(kn.RBF(1.0)(X), rng).extend(60).trace_error < 0.01


@pytest.mark.parametrize(("kernel", "rank"), [(kn.Linear(), 3), (kn.RBF(20.0), 40)])
def test_duplicates_end_the_factorisation_at_the_true_rank(rng, kernel, rank):
    matrix = kernel(np.tile(rng.normal(size=(40, 3)), (10, 1)))
    cholesky = factorisation(matrix, rng).extend(400)
    assert (cholesky.rank, cholesky.trace_error) == (rank, 0)
    assert_allclose(cholesky.factor @ cholesky.factor.T, matrix, atol=1e-11)


@pytest.mark.parametrize("kernel", [kn.Linear(), kn.RBF(0.05)])
def test_rounding_to_float32_is_not_taken_for_structure(rng, kernel):
    matrix = kernel(rng.normal(size=(800, 3))).astype("f4").astype("f8")
    cholesky = factorisation(matrix, rng).extend(800)
    assert cholesky.is_definite
    assert_allclose(cholesky.factor @ cholesky.factor.T, matrix, atol=1e-4)


def test_rows_of_weight_zero_are_never_pivots(rng):
    weights = np.arange(60) % 2.0
    pivots = factorisation(np.eye(60), rng, weights).extend(60).pivots
    assert sorted(pivots) == list(range(1, 60, 2))


@pytest.mark.parametrize("outputs", [1, 2, 9, 24, 27, 130])
@pytest.mark.parametrize("values", ["computed", "cached", "given"])
def test_symmetric_product(rng, monkeypatch, values, outputs):
    monkeypatch.setattr(
        "kernelnb.engine.operators.caching._ALWAYS_CACHED", 1e9 * (values == "cached")
    )
    # With narrow SIMD, even this kernel is costly enough to cache.
    monkeypatch.setattr("kernelnb.engine.operators.caching._pays", lambda *_: False)
    for size in (3, 2403):
        X, v, kernel = rng.normal(size=(size, 3)), rng.normal(size=(size, outputs)), kn.RBF(0.5)
        matrix = kernel(X)
        gram = MatrixGram(matrix, True) if values == "given" else kernel._operator(X, None)
        product = symmetric.SymmetricProduct(gram)
        expected = matrix @ v
        for _ in range(2):
            assert_allclose(product(v), expected, atol=1e-11)
        assert bool(product._tiles) == (values == "cached")


@pytest.mark.parametrize("outputs", [1, 2, 17, 50])
def test_skinny_product_takes_any_layout(rng, outputs):
    whole = rng.normal(size=(611, 523))
    views = whole, whole.T, whole[3:, 5:-7], whole[::2].T, whole[:, ::2], whole[::-1]
    column = whole[: len(whole) // outputs].reshape(-1, 1)
    for a in (*views, np.broadcast_to(whole[0], whole.shape), column):
        v = rng.normal(size=(outputs, a.shape[1])).T
        assert_allclose(skinny.product(a, v), a @ v, atol=1e-11)
