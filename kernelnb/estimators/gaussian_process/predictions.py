"""Means and spreads of new rows, on the scale of the normalised targets."""

from __future__ import annotations

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.engine.simd.mirror import mirror
from kernelnb.exceptions import IndefiniteKernelError
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.external import DIAGONAL_STEP
from kernelnb.kernels.rkhs import Anchors
from kernelnb.kernels.validity import is_unproven
from kernelnb.linalg import dense
from kernelnb.linalg.curvature import CLEAR
from kernelnb.solvers.gaussian_process.posterior import Posterior


def invalid(kernel: Kernel) -> IndefiniteKernelError:
    return IndefiniteKernelError(
        f"{kernel._negative_curvature_message()} A Gaussian process needs a valid kernel as its "
        "covariance. If the search led there, limit the parameters with bounded or fixed."
    )


def noiseless(kernel: Kernel, data: Data) -> Gram:
    """White noise is shared only within one set of rows, so these are bound as two."""
    bind = kernel._binder()
    return kernel._gram(bind(data), bind(data))


def _require_formula(kernel: Kernel) -> None:
    if kernel._is_pairwise:
        raise ValueError("A precomputed matrix holds no values among new rows. Pass the kernel.")


def prior_variances(kernel: Kernel, data: Data, noise: bool = True) -> np.ndarray:
    _require_formula(kernel)
    if noise or not kernel.trace().has_noise:
        return kernel._squared_norms(data)
    gram = noiseless(kernel, data)
    parts = threads.spans(data.shape[0], DIAGONAL_STEP)
    return np.concatenate([gram.block(part, part).diagonal() for part in parts])


def prior_covariance(kernel: Kernel, data: Data, noise: bool = True) -> np.ndarray:
    _require_formula(kernel)
    if noise or not kernel.trace().has_noise:
        return kernel._gram_of(data).square()
    mirror(matrix := noiseless(kernel, data).block())
    return matrix


def left_over(kernel: Kernel, prior: np.ndarray, explained: np.ndarray | float) -> np.ndarray:
    """The difference, which under a valid kernel only rounding can make negative."""
    variances = prior - explained
    if is_unproven(kernel) and (variances < -CLEAR * np.abs(prior)).any():
        raise invalid(kernel)
    return np.maximum(variances, 0)


def _cross(anchors: Anchors, data: Data) -> Gram:
    """The prior has no rows, which no kernel can bind."""
    return anchors.gram(data) if len(anchors) else MatrixGram(np.zeros((data.shape[0], 0)))


def marginals(
    anchors: Anchors, posterior: Posterior, data: Data, noise: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """A row of means and one variance for each row of a `RowSource`'s data."""
    kernel, means, variances = anchors.kernel, [], []
    for _, block in RowSource(data).blocks():
        mean, explained = posterior.moments(_cross(anchors, block))
        means.append(mean)
        variances.append(left_over(kernel, prior_variances(kernel, block, noise), explained))
    return np.concatenate(means), np.concatenate(variances)


def require_room(size: int, anchors: int) -> None:
    require_memory(
        8.0 * size * (2 * size + anchors),
        f"The covariance of {size:,} rows",
        "Use return_std, or fewer rows.",
    )


def joint(
    anchors: Anchors, posterior: Posterior, data: Data, noise: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """A row of means for each clean row, and their covariance."""
    require_room(data.shape[0], len(anchors))
    covariance = prior_covariance(anchors.kernel, data, noise)
    block = _cross(anchors, data).block()
    means = dense.product(block, posterior.coefficients)
    explained = posterior.explained_jointly(block)
    variances = left_over(anchors.kernel, covariance.diagonal(), explained.diagonal())
    covariance -= explained
    np.fill_diagonal(covariance, variances)
    return means, covariance
