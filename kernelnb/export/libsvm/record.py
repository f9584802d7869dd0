"""What a LIBSVM model file holds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kernelnb.solvers.svm.one_vs_one import pairs_of

CLASSIFIERS = ("c_svc", "nu_svc")
SVM_TYPES = (*CLASSIFIERS, "one_class", "epsilon_svr", "nu_svr")
KERNEL_PARAMETERS = {
    "linear": (),
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "precomputed": (),
}


class Record(NamedTuple):
    """Classifiers have `labels` and `counts`, and the layout of `solvers.svm.one_vs_one`.

    A decision is an expansion less `rho`. `sigmoids` has each pair's `probA` and `probB`. Under a
    precomputed kernel, `vectors` has one column: the training row's number, from 1.
    """

    svm_type: str
    kernel_type: str
    parameters: dict[str, float]
    rho: np.ndarray
    coefficients: np.ndarray
    vectors: sparse.csr_array
    labels: np.ndarray
    counts: np.ndarray
    sigmoids: np.ndarray | None

    def reordered(self, order: np.ndarray) -> Record:
        """The same classifier, with the classes in this order. A pair that turns changes sign."""
        count, (first, second) = len(order), pairs_of(len(order))
        members = np.split(np.arange(self.counts.sum()), np.cumsum(self.counts)[:-1])
        blocks = []
        for place, own in enumerate(order):
            others = np.delete(order, place)
            turned = (others > own) != (np.arange(count - 1) >= place)
            columns = self.coefficients[members[own]][:, others - (others > own)]
            blocks.append(np.where(turned, -columns, columns))
        numbers = np.zeros((count, count), np.int64)
        numbers[first, second] = numbers[second, first] = np.arange(len(first))
        pairs, signs = numbers[order[first], order[second]], np.sign(order[second] - order[first])
        sigmoids = self.sigmoids
        if sigmoids is not None:
            sigmoids = np.column_stack([sigmoids[pairs, 0], signs * sigmoids[pairs, 1]])
        return self._replace(
            rho=signs * self.rho[pairs],
            coefficients=np.concatenate(blocks),
            vectors=self.vectors[np.concatenate([members[own] for own in order])],
            labels=self.labels[order],
            counts=self.counts[order],
            sigmoids=sigmoids,
        )
