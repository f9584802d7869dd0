"""Choosing landmarks and the kernel's parameters in turns, since each depends on the other."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from kernelnb.data.checksum import checksum
from kernelnb.data.forms import Data
from kernelnb.data.sources import RowSource, Subset
from kernelnb.engine.memory import require_memory
from kernelnb.engine.threads import thread_count
from kernelnb.estimators.common import diagnosis
from kernelnb.estimators.common.base import Training
from kernelnb.estimators.common.landmarks.features import LandmarkFeatures
from kernelnb.estimators.common.targets import random_generator
from kernelnb.estimators.gaussian_process import landmark_trend, trend
from kernelnb.estimators.gaussian_process.base import GaussianProcess, warn_of
from kernelnb.estimators.gaussian_process.landmark_rows import Table
from kernelnb.estimators.gaussian_process.predictions import invalid
from kernelnb.estimators.gaussian_process.spaces import Space, compiled, space_of
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.noise import without_noise
from kernelnb.kernels.rkhs import Anchors
from kernelnb.kernels.validity import is_unproven
from kernelnb.progress import Report
from kernelnb.solvers.gaussian_process import inducing, tuning
from kernelnb.solvers.gaussian_process.objective import Objective, Optimum
from kernelnb.solvers.gaussian_process.optimiser import maximise, roughly
from kernelnb.solvers.gaussian_process.secants import Secants, measured_curvature
from kernelnb.solvers.results import PrecisionError

# So many rows are tested for a formula that is no kernel.
_PROBED_ROWS = 128
# A search holds about so many matrices of the landmarks, beside one for each block in hand.
_MATRICES = 16


class Landmarks(NamedTuple):
    """The training rows `numbers`, whose `data` is clean."""

    data: Data
    numbers: np.ndarray

    @classmethod
    def of(cls, source: RowSource, numbers: np.ndarray) -> Landmarks:
        return cls(source.take(numbers), numbers)

    def family(self, table: Table, space: Space) -> inducing.Family:
        return landmark_trend.family(space, table, *self)


class Objectives(NamedTuple):
    """How a model makes its objectives.

    `exact` is for some clean rows and their numbers. `on_landmarks` is for the rows at each theta,
    which stand for more than they are only if the model `uses_samples`.
    """

    exact: Callable[[Space, Data, np.ndarray], Objective]
    on_landmarks: Callable[[inducing.Family], Objective]
    uses_samples: bool = False


class LandmarkSearch:
    """`guide` is the y that the landmarks should serve."""

    def __init__(
        self, model: GaussianProcess, table: Table, guide: np.ndarray, report: Report | None
    ) -> None:
        self.model, self.table, self.guide, self.report = model, table, guide, report
        self.rank, self.random = int(model.rank or 0), random_generator(model.random_state)
        needed = 8.0 * self.rank**2 * (_MATRICES + tuning.BLOCKS_PER_THREAD * thread_count())
        require_memory(needed, f"A Gaussian process of rank {self.rank:,}", "Lower the rank.")
        self.probed = np.arange(0, len(guide), 1 + len(guide) // _PROBED_ROWS)
        self.probe = table.source.take(self.probed)

    def run(self, objectives: Objectives) -> inducing.Rows:
        """The rows under the kernel that was found. Sets that, and the landmarks."""
        model = self.model
        learns = self.report is not None and model.optimizer is not None
        if learns and len((space := space_of(model.kernel_)).theta):
            self._checked(compiled(model.kernel_))
            chosen, best = self._alternate(space, objectives)
            if best.value > -np.inf:
                warn_of(best, space)
                model.kernel_ = space.given_at(best.theta)
        else:
            chosen = self._choose(model.kernel_)
        kernel = self._checked(copy.deepcopy(compiled(model.kernel_)))
        model._anchors = Anchors.keep(kernel, chosen.data, numbers=chosen.numbers)
        model._table, model.landmark_indices_ = self.table, chosen.numbers
        self.table.checksum = checksum(self.table.source)
        return landmark_trend.rows_under(kernel, self.table, *chosen)

    def _checked(self, kernel: Kernel) -> Kernel:
        self.model._require_valid(kernel, kernel._restrict(self.probe, self.probed))
        return kernel

    def _choose(self, given: object) -> Landmarks:
        """Landmarks for a kernel of either kind."""
        kernel, training = compiled(given), Training(self.table.source, None)
        if self.table.pivots is not None and (parts := trend.split(kernel, self.probe)):
            kernel = parts.rest
            if trend.is_white(kernel):
                return Landmarks.of(training.source, np.arange(1))
        kernel = without_noise(kernel)
        kernel._check_training_shape(training.source.shape)
        found = LandmarkFeatures(
            self._checked(kernel), training, self.rank, self.random, y=self.guide, for_trace=True
        )
        return Landmarks.of(training.source, found.rows)

    def _filled(self, chosen: Landmarks) -> Landmarks:
        """A few landmarks that span a smooth kernel would hide that a rougher one is better."""
        if len(chosen.numbers) == self.rank:
            return chosen
        drawn = self.random.choice(self.table.source.size, self.rank, replace=False)
        numbers = np.append(chosen.numbers, drawn[~np.isin(drawn, chosen.numbers)])
        return Landmarks.of(self.table.source, numbers[: self.rank])

    def _pilot(self, space: Space, objectives: Objectives) -> np.ndarray | None:
        """A start from the exact model of a few rows, unless the user has an optimizer.

        Landmarks that miss most of the starting kernel would have it give up its signal for noise.
        """
        if callable(self.model.optimizer):
            return None
        source = self.table.source
        count = min(source.size, tuning.pilot_rows(self.rank))
        rows = np.sort(self.random.choice(source.size, count, replace=False))
        objective = objectives.exact(space, source.take(rows), rows)
        # With all rows no sample's luck is to be feared, and a trend has no rough search.
        if count == source.size or self.table.pivots is not None:
            return maximise(objective, space.theta, space.bounds).theta
        return roughly(objective, space.theta, space.bounds)

    def _alternate(self, space: Space, objectives: Objectives) -> tuple[Landmarks, Optimum]:
        """The turns are taken on a sample of a large table, and then a last search on all rows."""
        table, size, count = self.table, self.table.source.size, tuning.landmark_sample(self.rank)
        is_large = objectives.uses_samples and size > 2 * count
        trial = table.sample(count, self.random) if is_large else table
        tolerance = tuning.GAIN_FOR_MANY_ROWS * size if is_large else tuning.negligible_gain(size)

        def objective(landmarks: Landmarks, rows: Table = trial) -> Objective:
            return objectives.on_landmarks(landmarks.family(rows, space))

        def climb(goal: Objective, start: np.ndarray | None, curvature: np.ndarray) -> Optimum:
            assert self.report is not None
            goal = Secants(goal, curvature, tolerance)
            return self.model._optimum(space, goal, self.report, start)

        def climb_on(landmarks: Landmarks, start: np.ndarray, rows: Table = trial) -> Optimum:
            curvature = measured_curvature(objective(landmarks), start, space.bounds)
            return climb(objective(landmarks, rows), start, curvature)

        start = self._pilot(space, objectives)
        chosen = self._filled(self._choose(space.given_at(space.theta if start is None else start)))
        guess = tuning.CURVATURE_OF_A_ROW * size * np.eye(len(space.theta))
        best = climb(objective(chosen), start, guess)
        if start is not None and (self.model.n_restarts_optimizer or best.value == -np.inf):
            best = max(best, climb(objective(chosen), None, guess), key=lambda each: each.value)
        if best.value == -np.inf:
            return chosen, best
        worth = size * (tuning.GAIN_OF_A_SAMPLED_TURN if is_large else tuning.GAIN_OF_A_TURN)
        for _ in range(tuning.MOST_LANDMARK_TURNS):
            other, before = self._choose(space.given_at(best.theta)), best.value
            gain = objective(other).value(best.theta) - before
            if gain > -tolerance:  # with no gain, they may still be fewer
                chosen = self._filled(other) if gain > worth else other
            if is_large and gain <= worth:
                break
            if (best := climb_on(chosen, best.theta)).value - before <= worth:
                break
        return chosen, climb_on(chosen, best.theta, table) if is_large else best


def _training(model: GaussianProcess) -> tuple[Table, Landmarks]:
    if model._table is None:
        raise ValueError(
            "This reads the training rows again. A model on landmarks refers to them only until it "
            "is saved, copied or extended. Call attach(X, y) with all of them first."
        )
    if checksum(model._table.source) != model._table.checksum:
        raise ValueError(
            "This reads the training rows again, and X has changed since the fit. A model on "
            "landmarks keeps no copy of it. Call attach(X, y) with the rows as they were, or fit "
            "again."
        )
    numbers = model.landmark_indices_
    if isinstance(source := model._table.source, Subset):
        numbers = source.rows.searchsorted(numbers)
    return model._table, Landmarks.of(source, numbers)


def attach(model: GaussianProcess, table: Table, is_same: Callable[[], bool]) -> None:
    """Refer to training rows again, if `is_same` then finds that they give the fitted model."""
    model._table, table.checksum = table, checksum(table.source)
    if model._rotation is not None:
        table.pivots = landmark_trend.pivots_of(model._anchors.kernel, table.source)
    whole = table.source.whole if isinstance(table.source, Subset) else table.source
    try:
        if model.landmark_indices_.max() < whole.size and is_same():
            return
    except (np.linalg.LinAlgError, PrecisionError):
        pass
    raise ValueError(
        "These are not the rows, targets and noise that the model was fitted on. Pass all of them "
        "in the same order, with those of any partial_fit after the first."
    )


def training_rows(model: GaussianProcess) -> inducing.Rows:
    """Those of a fitted model, under its kernel."""
    table, chosen = _training(model)
    return landmark_trend.rows_under(model._anchors.kernel, table, *chosen, model._rotation)


def training_family(model: GaussianProcess, space: Space) -> inducing.Family:
    table, chosen = _training(model)
    return chosen.family(table, space)


@contextlib.contextmanager
def explaining(model: GaussianProcess, source: RowSource) -> Iterator[None]:
    """Turn a failed factorisation or check into an error that names the cause and the remedy."""
    try:
        yield
    except (np.linalg.LinAlgError, PrecisionError) as error:
        kernel, names = compiled(model.kernel_), vars(model).get("feature_names_in_")
        if isinstance(error, inducing.NoNoiseError):
            raise ValueError(str(error)) from None
        if isinstance(error, np.linalg.LinAlgError) and is_unproven(kernel):
            raise invalid(kernel) from None
        if isinstance(source, Subset):
            source = source.whole
        raise ValueError(diagnosis.explanation(model._name, kernel, source, None, names)) from None
