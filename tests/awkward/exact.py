"""Slow, obvious models on explicit features, in arithmetic of 150 digits."""

import functools
import itertools
import math
from collections import Counter

import mpmath
import numpy as np

DIGITS = 150
mp = mpmath.mp.clone()
mp.dps = DIGITS


def exactly(values):
    return np.vectorize(mp.mpf, otypes=[object])(np.asarray(values, np.float64))


def floats(values):
    return np.asarray(values).astype(np.float64)


def features(X, degree):
    """Of x·z if the degree is None, and otherwise of (x·z + 1)^degree."""
    X = exactly(X)
    if degree is None:
        return X
    X, columns = np.hstack([X, exactly(np.ones((len(X), 1)))]), []
    for choice in itertools.combinations_with_replacement(range(X.shape[1]), degree):
        orders = math.factorial(degree) // math.prod(map(math.factorial, Counter(choice).values()))
        columns.append(X[:, choice].prod(axis=1) * mp.sqrt(orders))
    return np.stack(columns, axis=1)


def with_ones(F, wanted=True):
    return np.hstack([F, exactly(np.ones((len(F), int(wanted))))])


def product(A, B):
    """`A @ B` for matrices, several times faster, since each sum is rounded once."""
    columns = B.T.tolist()
    return np.array([[mp.fdot(row, column) for column in columns] for row in A.tolist()])


def inverse(matrix):
    return np.array((mp.matrix(matrix.tolist()) ** -1).tolist())


def weights_of(weights, size):
    return exactly(np.ones(size) if weights is None else weights)


def _penalty(width, fit_intercept):
    return np.diag([1] * width + [0] * fit_intercept)


def ridge(F, y, weights, alpha, fit_intercept):
    """The coefficients of `with_ones(F)`, and the inverse of the penalised scatter."""
    A, weights = with_ones(F, fit_intercept), weights_of(weights, len(F))
    core = inverse(product(A.T * weights, A) + mp.mpf(alpha) * _penalty(F.shape[1], fit_intercept))
    return core @ ((A.T * weights) @ exactly(y)), core


def held_out_residuals(F, y, weights, alpha, fit_intercept):
    """A weight above 1 stands for copies, of which one is held out."""
    x, core = ridge(F, y, weights, alpha, fit_intercept)
    A, weights = with_ones(F, fit_intercept), weights_of(weights, len(F))
    leverages = (product(A, core) * A).sum(axis=1) * np.minimum(weights, 1)
    return floats((exactly(y) - A @ x) / (1 - leverages))


def principal_axes(F):
    """The eigenvalues, largest first, the axes and the mean."""
    mean = F.sum(axis=0) / len(F)
    values, axes = mp.eigsy(mp.matrix(product((F - mean).T, F - mean).tolist()))
    return floats(values.tolist())[::-1, 0], np.array(axes.tolist())[:, ::-1], mean


def discriminant_scores(F, F_new, labels, weights, alpha):
    """Log-probabilities, up to a term that classes share, of Gaussians with one covariance."""
    weights, classes = weights_of(weights, len(F)), np.unique(labels)
    masses = np.array([weights[labels == c].sum() for c in classes])
    means = np.array([weights[labels == c] @ F[labels == c] for c in classes]) / masses[:, None]
    spread = F - means[labels]
    scatter = product(spread.T * weights, spread) + mp.mpf(alpha) * _penalty(F.shape[1], False)
    slopes = inverse(scatter) @ means.T * masses.sum()
    scores = F_new @ slopes - (means * slopes.T).sum(axis=1) / 2
    return floats(scores - scores[:, :1]) + np.log(floats(masses))


def _softmax(scores):
    odds = np.vectorize(mp.exp)(np.maximum(scores - scores.max(axis=1, keepdims=True), -1000))
    return odds / odds.sum(axis=1, keepdims=True)


def logistic_probabilities(F, F_new, labels, weights, C):
    """By damped Newton steps from 0, until the gain is far below what any row could hide."""
    A, weights, count = with_ones(F), weights_of(weights, len(F)), labels.max() + 1
    basis = np.array([[0, 1]]) if count == 2 else np.eye(count, dtype=int)[1:]
    # The scores of many classes are penalised about their mean.
    metric = basis @ basis.T - (mp.mpf(1) / count if count > 2 else 0)
    penalty = np.kron(metric, _penalty(F.shape[1], True)) / mp.mpf(C)
    own = np.eye(count, dtype=int)[labels]

    def probabilities(x, rows=A):
        return _softmax(product(rows, x.reshape(len(basis), -1).T) @ basis)

    @functools.cache
    def objective(*x):
        x = np.array(x)
        losses = -np.vectorize(mp.log)((probabilities(x) * own).sum(axis=1))
        return weights @ losses + x @ penalty @ x / 2

    x = exactly(np.zeros(len(penalty)))
    for _ in range(500):
        p = probabilities(x)[:, 1:]
        gradient = ((p - own[:, 1:]).T * weights @ A).ravel() + penalty @ x
        blocks = [
            [product(A.T * (weights * a * ((k == m) - b)), A) for m, b in enumerate(p.T)]
            for k, a in enumerate(p.T)
        ]
        hessian = mp.matrix((np.block(blocks) + penalty).tolist())
        step = -np.array(mp.lu_solve(hessian, gradient.tolist()).tolist())[:, 0]
        if -gradient @ step < 1e-45:
            return floats(probabilities(x, with_ones(F_new)))
        value = objective(*x)
        while objective(*x + 2 * step) < objective(*x + step):
            step = 2 * step
        while objective(*x + step) > value:
            step = step / 2
        x = x + step
    raise AssertionError("The reference did not converge.")


def gaussian_features(X, X_new, gamma):
    """Float64 features of RBF for all rows, from differences in extended precision."""
    rows = np.vstack([X, X_new]).astype(np.longdouble)
    values, vectors = np.linalg.eigh(floats(np.exp(-gamma * ((rows[:, None] - rows) ** 2).sum(2))))
    return np.split(vectors * np.sqrt(np.maximum(values, 0)), [len(X)])
