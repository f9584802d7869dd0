"""Whether a block of a kernel matrix is indefinite by more than its rounding explains."""

import numpy as np

from kernelnb.linalg import dense

# Eigenvalues below 0, on the scale of a unit diagonal: what rounding in float64 and in float32
# explains, and what is clearly more.
DOUBLE_ROUNDING, SINGLE_ROUNDING, CLEAR = 1e-9, 1e-5, 1e-3


def curves_down(block: np.ndarray, tolerance: float) -> bool:
    """Whether an eigenvalue is below -`tolerance`. Overwrites `block`.

    Each row is measured on its own scale, so that a huge one hides nothing.
    """
    sizes = np.abs(block.diagonal())
    roots = np.sqrt(sizes / 2 + np.median(sizes) / 2 + np.finfo(float).tiny / tolerance)
    with np.errstate(all="ignore"):
        block /= roots
        block /= roots[:, None]
        np.einsum("ii->i", block)[:] += tolerance
        try:
            dense.Cholesky.of(block)
        except np.linalg.LinAlgError:
            return True
    return False
