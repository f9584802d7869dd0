"""A numerical glance at a subgoal. It can only stop the prover from trying, never convince it."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import numpy as np

from kernelnb.verify.arithmetic import Floats, NoValue, evaluate
from kernelnb.verify.problem import Statistic, measure
from kernelnb.verify.trusted.rules import CND
from kernelnb.verify.trusted.space import Space, T


@functools.lru_cache(maxsize=256)
def _sample(statistic: Statistic, width: int, nonnegative: bool) -> np.ndarray:
    rng = np.random.default_rng(statistic.view)
    scales = np.array([0.05, 0.3, 1, 4])[:, None]
    points = rng.normal(size=(width, len(scales), 14)) * scales
    points = np.abs(points) if nonnegative else points
    name = {"Norm": "Dot", "Discrete": "Dot"}.get(statistic.name, statistic.name)
    x, z = [*points[..., :, None]], [*points[..., None, :]]
    values = measure(
        statistic._replace(name=name, column=statistic.column % width), (), x, z, Floats
    )
    return np.sqrt(values) if statistic.name in ("Norm", "SquaredDistance") else values


def is_plausible(space: Space, claim: str, e: Any) -> bool:
    """False if a few random points clearly contradict the claim, which spares a search."""
    values = {T: 0.01 + _sample(Statistic("SquaredDistance", 0, "xz"), 4, False) ** 2}
    for variable in space.variables(e):
        statistic = space.meanings[variable]
        facts = space.views[statistic.view]
        # Where only some columns are non-negative, so are all of the sample's.
        nonnegative = facts.nonnegative or bool(facts.nonnegative_columns)
        values[variable] = _sample(statistic, min(facts.width or 5, 12), nonnegative)
    with np.errstate(all="ignore"), contextlib.suppress(NoValue):
        grams = np.broadcast_to(evaluate(e, Floats, values), values[T].shape)
        grams = grams[np.isfinite(grams).all(axis=(1, 2))]
        noise = 1e-7 * (1 + np.abs(grams).max(axis=(1, 2)))
        if (np.abs(grams - grams.swapaxes(1, 2)).max(axis=(1, 2)) > noise).any():
            return False
        if claim == CND:
            grams = grams[:, :1] + grams[:, :, :1] - grams[:, :1, :1] - grams
        return not (np.linalg.eigvalsh(grams)[:, 0] < -noise).any()
    return True
