"""Orthonormal coordinates of the training rows in feature space, for a penalised fit."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.engine.memory import require_memory
from kernelnb.estimators.common import expansions, precision
from kernelnb.estimators.common.base import Training
from kernelnb.estimators.common.feature_space import NARROW, FeatureSpace
from kernelnb.estimators.common.landmarks.features import LandmarkFeatures
from kernelnb.exceptions import IndefiniteKernelError
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.feature_maps.finite import FeatureWeights
from kernelnb.linalg import triangular
from kernelnb.linalg.pivoted_cholesky import EXPLAINED
from kernelnb.solvers.eigen.on_features import principal_components

# With so many rows for each, finite features cost less than the kernel matrix.
_ROWS_PER_FEATURE = 8


class Coordinates:
    """From a pivoted Cholesky factor, which without a `rank` goes on until it explains every row.

    It then misses a share of the trace, and that over `alpha` bounds the error of a ridge fit.
    Finite features give their principal components instead, if they are few or the bound is large.
    """

    def __init__(
        self,
        kernel: Kernel,
        training: Training,
        rank: int | None,
        alpha: float,
        random: np.random.Generator,
        verbose: bool | int,
    ) -> None:
        self.source, size = training.source, training.size
        self.space = space = FeatureSpace.of(kernel, training)
        most = rank or size
        is_narrow = bool(space and space.is_narrow(max(NARROW, size / _ROWS_PER_FEATURE)))
        if space and is_narrow and not rank:
            most = space.width  # these landmarks only carry `functions`
        elif not rank:
            require_memory(32.0 * size**2, f"An exact fit on {size:,} rows", "Set rank=.")
        try:
            self.landmarks = LandmarkFeatures(
                kernel,
                training,
                most,
                random,
                keeps_table=True,
                allows_noise=not rank,
                verbose=verbose,
            )
        except IndefiniteKernelError:
            message = f"{kernel!r} is not positive semidefinite on this data. Use a valid kernel."
            raise IndefiniteKernelError(message) from None
        self.axes: FeatureWeights | None = None
        self.width = len(lower := self.landmarks.lower)
        if not rank:
            takes_features = is_narrow or self._needs_features(kernel, alpha)
        elif not (takes_features := bool(space and space.suits_landmarks(lower, rank))):
            precision.check_landmarks(lower, rank, alpha / size)
        if space and takes_features:
            roots, model, _ = principal_components(space.design(True), min(space.width, size))
            if len(roots):
                self.axes, self.width = space.functions(model), len(roots)

    def _needs_features(self, kernel: Kernel, alpha: float) -> bool:
        """Whether the factor may be too coarse. Raises if it is, and nothing can take its place."""
        diagonal = expansions.training_diagonal(kernel, self.source)
        error = precision.rounding(diagonal, np.ones(len(diagonal)))
        error += EXPLAINED * np.delete(diagonal, self.landmarks.rows).sum()
        if (
            error > precision.HARMLESS * alpha
            and self.space
            and self.space.is_worth_trying(diagonal)
        ):
            return True
        precision.require(error <= precision.TOLERABLE * alpha or not precision.is_large(diagonal))
        return False

    def as_map(self) -> Callable[[Data], np.ndarray]:
        """The coordinates of any clean rows. It holds no training rows, so it suits a worker."""
        return self.landmarks.as_map() if self.axes is None else self.axes.evaluate

    def __getitem__(self, rows: slice) -> np.ndarray:
        table = self.landmarks.table
        if self.axes is None and table is not None and table.shape[1] == self.width:
            return table[rows]
        return self.as_map()(self.source.take(rows))

    def functions(self, weights: np.ndarray) -> tuple[np.ndarray, FeatureWeights | None]:
        """With these weights on the coordinates: their expansions, and their finite form if any."""
        if self.space and self.axes is not None:
            primal = self.axes.combined(weights)
            return self.space.on_rows(primal.weights, self.landmarks.rows), primal
        triangular.solve_lower(self.landmarks.lower, weights := weights.copy(), transposed=True)
        return weights, None
