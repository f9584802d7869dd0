import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernelnb.linalg import sketches
from kernelnb.solvers.logistic import hessians, tuning
from kernelnb.solvers.logistic.log_loss import LogLoss
from kernelnb.solvers.logistic.quasi_newton import _Corrections


@pytest.mark.parametrize("scores", [[0, 0, 0], [1, 2, -3], [60, 0, 1], [-900, 0, 900], [5, 5, -70]])
def test_softmax_loss_and_slopes_keep_their_digits(scores):
    loss, slopes = LogLoss().gradient(np.array([scores], float), np.array([0]), np.array([3.0]))
    with mpmath.workdps(80):
        total = sum(map(mpmath.exp, scores))
        expected = [3 * (mpmath.exp(score) / total - (n == 0)) for n, score in enumerate(scores)]
        assert_allclose(loss, float(3 * (mpmath.log(total) - scores[0])), rtol=1e-14)
    assert_allclose(slopes[0], list(map(float, expected)), rtol=1e-14)


def test_corrections_equal_bfgs_updates_by_the_latest_pairs(rng):
    size = 50
    first, hessian = np.diag(rng.uniform(1, 2, size)), np.cov(rng.normal(size=(size, 200)))
    gradient, steps = rng.normal(size=(size, 1)), rng.normal(size=(2 * tuning.MEMORY + 3, size, 1))
    corrections = _Corrections(gradient, gradient)
    for count, step in enumerate(steps, 1):
        corrections.add(step, change := hessian @ step, first @ change)
        inverse = first * np.vdot(change, step) / np.vdot(change, first @ change)
        for s in steps[:count][-tuning.MEMORY :]:
            curvature = np.vdot(s, hessian @ s)
            away = np.eye(size) - s @ (hessian @ s).T / curvature
            inverse = away @ inverse @ away.T + s @ s.T / curvature
        assert_allclose(corrections.apply(gradient, first @ gradient), inverse @ gradient)
    corrections.clear()
    assert_allclose(corrections.apply(gradient, first @ gradient), first @ gradient)


def test_a_sketch_gives_each_row_to_the_lightest_group(rng):
    factors, sketch = rng.normal(size=200) ** 3, np.zeros((13, 201))
    sketches.add_rows(np.eye(200), factors, sketch)
    loads = np.zeros(13)
    for square in np.sort(factors**2)[::-1]:
        loads[loads.argmin()] += square
    assert_allclose(np.sort(np.square(sketch[:, :-1]).sum(axis=1)), np.sort(loads))
    assert_allclose(sketch.sum(axis=0), [*factors, factors.sum()])


def with_ones(features):
    return np.column_stack([features, np.ones(len(features))])


@pytest.mark.parametrize(("size", "error"), [(30, 1e-12), (3000, 0.5)])
def test_class_moments_are_exact_on_few_rows_and_near_on_many(rng, size, error):
    features, curvatures = rng.normal(size=(size, 40)), rng.random((size, 3)) * [1, 10, 100]
    lower = np.linalg.cholesky(np.cov(rng.normal(size=(40, 200))))
    found, rows = (
        hessians.class_moments(features @ lower.T, curvatures, 0, lower),
        with_ones(features),
    )
    for own, h in zip(found, curvatures.T, strict=True):
        assert_allclose(own, np.tril(rows.T * h @ rows), atol=error * h.sum())


@pytest.mark.parametrize("leading", [2, 6])
def test_inverse_is_each_class_own_on_the_leading_features(rng, monkeypatch, leading):
    monkeypatch.setattr(tuning, "SHARED_PART", 0.0)
    rows, curvatures = with_ones(rng.normal(size=(50, 6))), rng.random((3, 50))
    metric, head = np.cov(rng.normal(size=(6, 20))), np.eye(7)[[*range(leading), 6]]
    penalty, losses = 0.3 * np.pad(metric, (0, 1)), [rows.T * h @ rows for h in curvatures]
    shared, gradient = np.mean(losses, axis=0), rng.normal(size=(7, 3))

    def on_head(loss):
        return head.T @ np.linalg.inv(head @ (loss + penalty) @ head.T) @ head

    own = np.column_stack([on_head(loss) @ g for loss, g in zip(losses, gradient.T, strict=True)])
    rest = (np.linalg.inv(shared + penalty) - on_head(shared)) @ gradient
    by_class = np.tril([head @ loss @ head.T for loss in losses])
    inverse = hessians.InverseHessian(np.tril(shared), by_class, True, 0.3, metric)
    assert_allclose(inverse(gradient), rest + own - own.mean(axis=1, keepdims=True), atol=1e-12)
