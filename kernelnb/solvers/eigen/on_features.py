"""Principal components of explicit features, each accurate relative to its own size."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from kernelnb.engine import extended, threads
from kernelnb.linalg import dense
from kernelnb.solvers.design import Design, LinearModel
from kernelnb.solvers.results import PrecisionError

# The usual SVD errs by a rounding of the largest value, which suits values above this fraction.
_WELL_SCALED = 1e-6
# How far the scores may be from uncorrelated and of the right variance, before and after mending.
_NEGLIGIBLE_ERROR, _MOST_ERROR = 1e-7, 1e-2


class Components(NamedTuple):
    """Those with a variance above 0, largest first. `model` gives the centred `scores`."""

    singular_values: np.ndarray
    model: LinearModel
    scores: np.ndarray


def _centred(rows: np.ndarray) -> np.ndarray:
    """Rows whose products are the centred features', from rows that end in the column of ones.

    The rows fall in size. Rotating from the bottom up keeps large ones out of small ones.
    """
    rows = rows.copy()
    for i in reversed(range(len(rows) - 1)):
        cosine, sine, _ = lapack.dlartg(rows[i, -1], rows[i + 1, -1])
        rows[i : i + 2] = [[cosine, sine], [-sine, cosine]] @ rows[i : i + 2]
    return rows[1:, :-1]


def _by_jacobi(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The SVD of Drmač and Veselić (2008), which no scaling of rows and columns harms."""
    values, axes, _, work, _, failed = lapack.dgejsv(matrix.T, joba=2, jobu=0, jobv=0, jobr=0)
    if failed:
        raise PrecisionError
    return values * (work[0] / work[1]), axes


def _axes(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    if not len(matrix):
        return np.zeros(0), matrix.T
    _, values, axes = dense.factorise(lambda a: np.linalg.svd(a, False), matrix)
    if values[:count][-1] > _WELL_SCALED * values[0]:
        return values[:count], axes[:count].T
    values, axes = dense.factorise(_by_jacobi, matrix)
    count = min(count, int(np.count_nonzero(values)))
    return values[:count], axes[:, :count]


@threads.serial_blas()
def principal_components(design: Design, count: int) -> Components:
    """At most `count` of them. The design has an intercept, and weights of 1."""
    rows = design.triangle(np.empty((design.rows.size, 0))).matrix
    values, axes = _axes(_centred(rows), count)
    model = design.model(np.pad(axes, ((0, 1), (0, 0))))

    def measure(model: LinearModel) -> tuple[Components, np.ndarray, float]:
        scores = design.values(model)
        scores -= (means := scores.mean(axis=0))
        products = (scores / values).T @ (scores / values)
        error = np.abs(products - np.eye(len(values))).max(initial=0.0)
        return Components(values, model._replace(intercepts=-means), scores), products, error

    found, _, error = measure(model)
    if not error <= _NEGLIGIBLE_ERROR:
        # A rounded axis picks up a little of the far larger components. Its tail takes that out.
        model = model._replace(tail=np.zeros(model.weights.shape))
        upper, failed = lapack.dpotrf(measure(model)[1])
        if failed:
            raise PrecisionError
        mixing = linalg.solve_triangular(upper / upper.diagonal()[:, None], np.eye(len(values)))
        weights, tail = extended.combined(
            model.weights, model.tail, mixing * values / values[:, None]
        )
        found, _, error = measure(model._replace(weights=weights, tail=tail))
    if not error <= _MOST_ERROR:
        raise PrecisionError
    return found
