"""The sizes of a matrix's columns, for putting them on one scale."""

import numpy as np


def median_sizes(matrix: np.ndarray) -> np.ndarray:
    """The lower median of each column's magnitudes, other than zeros. 0 if it has only zeros."""
    sizes = np.sort(np.abs(matrix), axis=0)
    middle = (np.count_nonzero(sizes == 0, axis=0) + len(sizes) - 1) // 2
    return np.take_along_axis(sizes, middle[None], axis=0)[0]


def column_sizes(matrix: np.ndarray) -> np.ndarray:
    """Powers of two near each column's largest entry, so that dividing by them is exact."""
    return np.ldexp(1.0, np.frexp(np.abs(matrix).max(axis=0, initial=0.0))[1])


def typical_sizes(matrix: np.ndarray) -> np.ndarray:
    """Powers of two near the `median_sizes`."""
    return column_sizes(median_sizes(matrix)[None])
