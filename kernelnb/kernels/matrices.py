"""Questions about a Gram matrix itself: whether it is one, and which features it implies."""

from __future__ import annotations

import dataclasses
import operator
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.aliases import Rows
from kernelnb.engine.memory import require_memory
from kernelnb.linalg.dense import Cholesky, bands_of, interruptible


@dataclasses.dataclass(frozen=True, eq=False)
class GramCheck:
    """Truthy if the matrix K is symmetric and positive semidefinite, up to rounding.

    Otherwise `cause` is one of three, each with its `witness` vector w: "not finite" (neither is
    K w), "not symmetric" (K w ≠ Kᵀw), or "not positive semidefinite" (wᵀK w < 0).
    """

    cause: str | None
    witness: np.ndarray | None
    message: str

    def __bool__(self) -> bool:
        return self.cause is None

    def __str__(self) -> str:
        return self.message


_VALID = GramCheck(None, None, "K is symmetric and positive semidefinite, up to rounding.")


def real_array(value: Any) -> np.ndarray:
    """A parameter in float64, or an empty array if it is not a table of real numbers."""
    try:
        array = value.toarray() if sparse.issparse(value) else np.asarray(value)
        return array.astype(np.float64) if array.dtype.kind in "biufO" else np.zeros(0)
    except (TypeError, ValueError):
        return np.zeros(0)


def at_unit_diagonal(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """B and s with `matrix` = sᵢ Bᵢⱼ sⱼ. In B, a small direction cannot hide behind a large one."""
    sizes = np.abs(matrix)
    scale = np.sqrt(np.where(sizes.diagonal() > 0, sizes.diagonal(), sizes.max(axis=1)))
    scale[scale == 0] = 1
    return matrix / np.outer(scale, scale), scale


def least_eigenvalue(symmetric: np.ndarray) -> float:
    return float(interruptible(np.linalg.eigvalsh, symmetric)[0])


def times_root(rows: Any, semidefinite: np.ndarray) -> np.ndarray:
    """`rows` @ R, where R Rᵀ is the given matrix."""
    balanced, scale = at_unit_diagonal(semidefinite)
    eigenvalues, vectors = interruptible(np.linalg.eigh, balanced)
    root = scale[:, None] * vectors * np.sqrt(eigenvalues.clip(0))
    return interruptible(operator.matmul, rows, root)


def _read_square(K: Any) -> tuple[np.ndarray, float]:
    """The matrix in float64, and the share of its largest entry that rounding may be off by."""
    K = K if sparse.issparse(K) else np.asarray(K)
    if K.ndim != 2 or not 0 < K.shape[0] == K.shape[1] or K.dtype.kind not in "biuf":
        raise ValueError(
            f"K must be a square matrix of real numbers; got shape {K.shape} and type {K.dtype}."
        )
    require_memory(
        40 * K.shape[0] ** 2, f"Decomposing a matrix of {K.shape[0]:,} rows", "Use fewer rows."
    )
    precision = np.finfo(K.dtype if K.dtype in (np.float16, np.float32) else np.float64).eps
    K = K.toarray() if sparse.issparse(K) else K
    return K.astype(np.float64, copy=False), float(precision) ** 0.75


def _failure(cause: str, witness: np.ndarray, detail: str) -> GramCheck:
    return GramCheck(cause, witness, f"K is {cause}: {detail}.")


def _largest_asymmetry(K: np.ndarray, band: slice) -> tuple[float, int, int]:
    """Half the largest |Kᵢⱼ - Kⱼᵢ| with j in the band and i before its end, then i ≤ j."""
    gaps = np.abs(K[band, : band.stop] / 2 - K[: band.stop, band].T / 2)
    row, column = divmod(int(gaps.argmax()), band.stop)
    i, j = sorted((band.start + row, column))
    return gaps[row, column], i, j


def _symmetric_part(K: np.ndarray, unit: float = 1.0) -> np.ndarray:
    """The lower triangle of (K + Kᵀ) / 2 `unit`, by bands so that Ctrl-C lands between them."""
    part = np.zeros(K.shape)
    for band in bands_of(len(K)):
        lower, upper = K[band, : band.stop] / unit, K[: band.stop, band] / unit
        part[band, : band.stop] = lower / 2 + upper.T / 2
    return part


def _check_entries(K: np.ndarray, rounding: float) -> GramCheck | None:
    if not np.isfinite(K).all():
        i, j = np.argwhere(~np.isfinite(K))[0]
        return _failure("not finite", np.eye(1, len(K), j)[0], f"K[{i}, {j}] is {K[i, j]}")
    _, i, j = max(_largest_asymmetry(K, band) for band in bands_of(len(K)))
    if abs(K[i, j] - K[j, i]) > rounding * max(K.max(), -K.min()):
        detail = f"K[{i}, {j}] is {K[i, j]:.12g}, but K[{j}, {i}] is {K[j, i]:.12g}"
        return _failure("not symmetric", np.eye(1, len(K), j)[0], detail)
    return None


def _factorises(K: np.ndarray, rounding: float) -> bool:
    """Cholesky's test of what `_decompose` asks of the eigenvalues, at a tenth of the work."""
    matrix = _symmetric_part(K, max(K.max(), -K.min()) or 1.0)
    matrix.flat[:: len(K) + 1] += rounding * len(K) / 2  # half the allowance leaves room to err
    try:
        Cholesky.of(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _decompose(K: np.ndarray, rounding: float) -> tuple[GramCheck, np.ndarray]:
    """The verdict on a finite, symmetric matrix and, if it is good, the features."""
    eigenvalues, vectors = interruptible(np.linalg.eigh, _symmetric_part(K))
    # Errors in the entries move an eigenvalue by at most their size times the number of rows.
    if eigenvalues[0] < -rounding * len(K) * np.abs(K).max():
        detail = f"wᵀKw = {eigenvalues[0]:.6g} for the unit vector w in .witness"
        return _failure("not positive semidefinite", vectors[:, 0].copy(), detail), K
    noise = max(-eigenvalues[0], np.finfo(float).eps * len(K) * eigenvalues[-1])
    kept = np.flatnonzero(eigenvalues > noise)[::-1]
    features = vectors[:, kept] * np.sqrt(eigenvalues[kept])
    largest = features[np.abs(features).argmax(axis=0), np.arange(len(kept))]
    return _VALID, features * np.sign(largest)


def check_gram(K: Rows) -> GramCheck:
    """Whether K could be a kernel's matrix; if not, the cause and a witness vector.

    One good matrix does not make a kernel valid: `verify.prove` decides that.

    Parameters
    ----------
    K : array-like or sparse matrix of shape (n, n)
        Real numbers. Their type sets how much rounding is allowed.

    Returns
    -------
    GramCheck
        Truthy if K is symmetric and positive semidefinite. Otherwise its `cause` is "not finite",
        "not symmetric" or "not positive semidefinite", its `witness` is a vector that shows it, and
        its `message` says so in words.

    Examples
    --------
    >>> import numpy as np
    >>> import kernelnb as kn
    >>> K = np.array([[1, 2], [2, 1]])
    >>> result = kn.check_gram(K)
    >>> bool(result), result.cause
    (False, 'not positive semidefinite')
    >>> print(round(result.witness @ K @ result.witness, 6))
    -1.0
    """
    K, rounding = _read_square(K)
    if (failure := _check_entries(K, rounding)) is not None:
        return failure
    return _VALID if _factorises(K, rounding) else _decompose(K, rounding)[0]


def mercer_features(K: Rows) -> np.ndarray:
    """The rows of V√Λ, where K = VΛVᵀ, so that their dot products are K.

    Parameters
    ----------
    K : array-like or sparse matrix of shape (n, n)
        A symmetric, positive semidefinite matrix.

    Returns
    -------
    ndarray of shape (n, rank)
        A column for each eigenvalue above rounding, largest first.

    Raises
    ------
    ValueError
        If `check_gram` rejects K.

    Examples
    --------
    >>> import kernelnb as kn
    >>> kn.mercer_features([[1, 2], [2, 4]]).round(3)
    array([[1.],
           [2.]])
    """
    K, rounding = _read_square(K)
    failure = _check_entries(K, rounding)
    verdict, features = _decompose(K, rounding) if failure is None else (failure, K)
    if not verdict:
        raise ValueError(f"{verdict} It has no features; check_gram(K) gives the witness.")
    return features
