"""What some first landmarks leave unexplained of each row and of its target.

One pass finds that for all rows, so the final landmarks can be sought where they are needed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.wrappers import results_of
from kernelnb.linalg import dense, triangular
from kernelnb.linalg.pivoted_cholesky import EXPLAINED
from kernelnb.linalg.sampling import in_proportion
from kernelnb.solvers.landmarks import tuning


class Targets:
    """Standardises the columns of y or, if y is a vector of class codes, those of their indicators.

    The rows of a rare class, or of a rare large value, then have large norms.
    """

    def __init__(self, y: np.ndarray, weights: np.ndarray) -> None:
        """`weights` add up to 1."""
        if y.ndim == 1:
            self.means = np.bincount(y, weights)
            deviations = np.sqrt(self.means * np.abs(1 - self.means))
        else:
            self.means = np.einsum("i,ij->j", weights, y)
            with np.errstate(all="ignore"):
                variances = sum(
                    np.einsum("i,ij->j", weights[part], np.square(y[part] - self.means))
                    for part in self._parts(y)
                )
            deviations = np.sqrt(variances)
        self.deviations = np.where(deviations > 0, deviations, np.inf)

    def _parts(self, y: np.ndarray) -> list[slice]:
        return threads.spans(len(y), 1 + tuning.TARGETS_AT_ONCE // len(self.means))

    def standardised(self, y: np.ndarray) -> np.ndarray:
        columns = y[:, None] == np.arange(len(self.means)) if y.ndim == 1 else y
        # Only a row of nearly no weight lies beyond the clip, which keeps squares finite.
        with np.errstate(over="ignore"):
            return np.clip((columns - self.means) / self.deviations, -1e100, 1e100)

    def rarities(self, y: np.ndarray) -> np.ndarray:
        """How unusual each row's target is: the norm of its standardised values.

        For classes it is squared, which gives each the same total. For numbers that chases noise.
        """
        squares = np.concatenate([_squares(self.standardised(y[part])) for part in self._parts(y)])
        return squares if y.ndim == 1 else np.sqrt(squares, out=squares)


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


class Pilot(NamedTuple):
    """A least-squares model of the standardised targets on the first landmarks' features."""

    targets: Targets
    coefficients: np.ndarray

    @classmethod
    def fit(
        cls, targets: Targets, features: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> Pilot:
        scale = np.abs(features).max() or 1.0
        weighted = features.T * (in_proportion(weights) / scale)
        matrix = weighted @ (features / scale)
        matrix += np.eye(len(matrix)) * (tuning.PILOT_PENALTY * matrix.diagonal().mean() or 1.0)
        solution = dense.Cholesky.of(matrix).solve(weighted @ targets.standardised(y))
        return cls(targets, solution / scale)

    def errors(self, features: np.ndarray, y: np.ndarray) -> np.ndarray:
        errors = features @ self.coefficients - self.targets.standardised(y)
        return np.sqrt(_squares(np.clip(errors, -1e100, 1e100)))


def survey(
    gram: Gram,
    diagonal: np.ndarray,
    lower: np.ndarray,
    pilot: Pilot | None = None,
    y: np.ndarray | None = None,
) -> np.ndarray:
    """What the features L⁻¹ k(x) miss of each row's k(x, x) and, given a pilot, its errors.

    `gram` has these rows against the landmarks, whose factor is L.
    """
    out = np.empty((1 + (pilot is not None), len(diagonal)))

    def fill(part: slice) -> None:
        features = gram.block(part)
        triangular.solve_lower(lower, features.T)
        # Explaining too much is a fault too: it shows a kernel that is not valid.
        missed = np.abs(diagonal[part] - _squares(features))
        out[0, part] = missed * (missed > EXPLAINED * diagonal[part])
        if pilot is not None and y is not None:
            out[1, part] = pilot.errors(features, y[part])

    values = tuning.COSTLY_SURVEY_VALUES if gram.is_costly else tuning.SURVEY_VALUES
    height = max(tuning.FEWEST_TILE_ROWS, values // len(lower))
    with threads.serial_blas():
        list(results_of(gram, fill, threads.even_spans(len(diagonal), height)))
    return out
