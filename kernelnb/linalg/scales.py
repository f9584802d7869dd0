"""The sizes of a matrix's columns, for putting them on one scale."""

import numpy as np


def _middle_sizes(matrix: np.ndarray) -> np.ndarray:
    """The lower and the upper median of each column's magnitudes, other than zeros."""
    sizes = np.sort(np.abs(matrix), axis=0)
    ends = np.count_nonzero(sizes == 0, axis=0) + len(sizes)
    middles = np.minimum([(ends - 1) // 2, ends // 2], len(sizes) - 1)
    return np.take_along_axis(sizes, middles, axis=0)


def median_sizes(matrix: np.ndarray) -> np.ndarray:
    """The median of each column's magnitudes, other than zeros. 0 if it has only zeros."""
    return _middle_sizes(matrix).mean(axis=0)


def column_sizes(matrix: np.ndarray) -> np.ndarray:
    """Powers of two near each column's largest entry, so that dividing by them is exact."""
    return np.ldexp(1.0, np.frexp(np.abs(matrix).max(axis=0, initial=0.0))[1])


def typical_sizes(matrix: np.ndarray) -> np.ndarray:
    """Powers of two near each column's lower median, which half of its entries cannot inflate."""
    return column_sizes(_middle_sizes(matrix)[:1])
