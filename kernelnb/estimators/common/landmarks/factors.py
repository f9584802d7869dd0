"""The landmarks that a pivoted Cholesky factor of a sample's matrix stands for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.exceptions import IndefiniteKernelError
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.rkhs import Anchors
from kernelnb.linalg.curvature import CLEAR, DOUBLE_ROUNDING, SINGLE_ROUNDING, curves_down
from kernelnb.linalg.pivoted_cholesky import PivotedCholesky
from kernelnb.linalg.sampling import Sample

# A share of k(x, x) below which noise may be the rounding of a called kernel.
_LEAST_NOISE = 1e-9


class Landmarks(NamedTuple):
    """`lower` is the lower Cholesky factor L of their matrix, so x has the features L⁻¹ k(x).

    There are fewer than were asked for if those already span the rows, but at least one.
    `trace_error` is the share of all rows' weighted trace that they leave unexplained.
    `probabilities` are those that they had to be among the candidates.
    """

    rows: np.ndarray
    anchors: Anchors
    lower: np.ndarray
    trace_error: float
    probabilities: np.ndarray

    @property
    def sample(self) -> Sample:
        return Sample(self.rows, self.probabilities)


class Factorised(NamedTuple):
    """A sample of the training rows, its clean data, and the factor of its matrix."""

    sample: Sample
    data: Data
    cholesky: PivotedCholesky

    def landmarks(self, kernel: Kernel, count: int | None = None) -> Landmarks:
        """The first pivots. If the kernel is 0, any one row serves."""
        pivots, lower = self.cholesky.pivots[:count], self.cholesky.pivot_factor[:count, :count]
        if not len(pivots):
            pivots, lower = np.arange(1), np.eye(1)
        rows = self.sample.rows[pivots]
        anchors = Anchors.keep(kernel, self.data, pivots, numbers=rows)
        return Landmarks(
            rows, anchors, np.ascontiguousarray(lower), 0.0, self.sample.probabilities[pivots]
        )


def check_curvature(kernel: Kernel, cholesky: PivotedCholesky, strict: bool) -> None:
    """Small pivots magnify rounding, so a breakdown alone does not convict the kernel."""
    rounding = SINGLE_ROUNDING if kernel._is_external else DOUBLE_ROUNDING
    tolerance = rounding if strict or not cholesky.is_definite else CLEAR
    if curves_down(cholesky.gram.square(cholesky.witnesses()), tolerance):
        raise IndefiniteKernelError(
            f"{kernel!r} is not positive semidefinite on this data, so it has no features "
            "for landmarks to approximate. Use a valid kernel, or set rank=None."
        )


def refuse_noise(anchors: Anchors) -> None:
    """White noise gives each row a direction of its own, for which no landmark can stand."""
    kernel, points = anchors.kernel, anchors.points
    if not kernel.trace().has_noise:
        return
    noisy, plain = kernel._gram_of(points).diag(), anchors.gram(points).block().diagonal()
    if (np.abs(noisy - plain) > _LEAST_NOISE * np.abs(noisy)).any():
        raise ValueError(
            "The kernel has white noise, which landmarks cannot approximate. Set rank=None, or "
            "drop the WhiteKernel. In ridge regression, adding its level to alpha does the same."
        )
