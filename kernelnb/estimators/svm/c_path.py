"""Fitting one cross-validation fold at every C."""

from __future__ import annotations

import copy
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.data.sources import RowSource
from kernelnb.estimators.common.labels import Labelled
from kernelnb.estimators.svc import SVC
from kernelnb.estimators.svm.pair_fits import solve_pairs
from kernelnb.kernels.base import Kernel
from kernelnb.solvers.svm import one_vs_one
from kernelnb.solvers.svm.problem import Solution
from kernelnb.solvers.svm.training import Trainer


class _FoldModel(SVC):
    """An SVC that scores its held-out rows with the training operator, and so with its cache."""

    held_out: tuple[Any, np.ndarray, Trainer]

    def _decide(self, X: Any, summarise: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
        X_test, test, trainer = self.held_out
        if X is not X_test or self._primal is not None:
            return super()._decide(X, summarise)
        parts = (
            one_vs_one.pair_decisions(
                trainer.gram, self._coefficients, self.n_support_, test[band], self.support_
            )
            for band in self._bands(len(test))
        )
        offsets, count = self._sign * self.intercept_, len(self.classes_)
        return np.concatenate([summarise(values + offsets, count) for values in parts])


_FoldModel.__name__ = "SVC"  # as its warnings and errors should call it


class SharedTrainer:
    """One kernel setting's operator and cached values, held until its last fold has taken them."""

    def __init__(self, folds: int, uses: int, classes: int) -> None:
        self.waiting, self.work, self.lock = folds, (uses, classes), threading.Lock()
        self.latest: tuple[Kernel, Trainer] | None = None

    def take(self, model: SVC, data: Data) -> Trainer:
        with self.lock:
            # gamma="scale" gives each fold a kernel of its own.
            if self.latest is None or self.latest[0] != model.kernel_:
                self.latest = None
                trainer = model._trainer(data, *self.work)
                self.latest = model.kernel_, trainer
            trainer, self.waiting = self.latest[1], self.waiting - 1
            self.latest = self.latest if self.waiting else None
            return trainer


class Fold:
    """Held-out rows have weight 0, so all folds address one operator on the whole data."""

    def __init__(
        self, template: SVC, X: Any, data: Data, weights: np.ndarray, shared: SharedTrainer
    ) -> None:
        self.model, self.data = _FoldModel(**template.get_params(deep=False)), data
        _, self.weights = self.model._start_fit(X, weights, source=RowSource(data))
        self.trainer = shared.take(self.model, data)

    def fit_path(self, y: Any, Cs: np.ndarray, X_test: Any, test: np.ndarray) -> Iterator[SVC]:
        """Solve for every C. The models come in the order of `Cs`, each built as it is used."""
        labelled = Labelled(y, self.data.shape[0], self.weights, self.model.class_weight)
        ascending = np.unique(Cs).tolist()

        models = [copy.copy(self.model).set_params(C=C) for C in ascending]

        def solve(a: int, b: int) -> list[Solution]:
            pair, solver = labelled.pair(a, b), self.trainer.solver()
            if len(ascending) > 2:
                solver.dual.expect_many(pair[0])
            path = [solver.solve(models[0]._problem(*pair))]
            for last, model in itertools.pairwise(models):
                path.append(solver.solve(model._problem(*pair), last=(path[-1], model.C / last.C)))
            return path

        paths = solve_pairs(self.trainer, labelled, [model._problems for model in models], solve)

        def model_at(C: float) -> SVC:
            model = copy.copy(models[stop := ascending.index(C)])
            model.held_out = X_test, test, self.trainer
            model._adopt(self.data, labelled, [path[stop] for path in paths])
            return model

        return map(model_at, Cs.tolist())
