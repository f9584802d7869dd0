"""How much each row counts when landmarks are chosen, and which rows to choose them among."""

from __future__ import annotations

import numpy as np

from kernelnb.linalg.sampling import Sample, in_proportion, largest, priority_sample
from kernelnb.solvers.landmarks import tuning


def prior_importance(weights: np.ndarray, rarities: np.ndarray | None) -> np.ndarray:
    """Each row's importance before the survey: its weight, raised if its target is rare.

    `weights` add up to 1.
    """
    return weights if rarities is None else weights + in_proportion(weights, rarities)


def importance(
    prior: np.ndarray, weights: np.ndarray, errors: np.ndarray | None = None
) -> np.ndarray:
    """Each row's importance after the survey: landmarks help most where the pilot errs most."""
    if errors is None:
        return prior
    counts = in_proportion(weights, errors)
    counts /= tuning.PRIOR_IMPORTANCE
    counts += prior
    return counts


def worst_explained(
    counts: np.ndarray, missed: np.ndarray, count: int, random: np.random.Generator
) -> Sample:
    """A sample that stands for all rows, and favours those of which much is missed.

    Being missed at all counts too, or a rare column of large values would hide one of small ones.
    """
    scores = in_proportion(counts, missed)
    worst = largest(scores, count // tuning.CANDIDATES_PER_CERTAIN)
    scores += in_proportion(counts, missed > 0)
    scores += in_proportion(counts)
    scores[worst] = 0
    return priority_sample(scores, count - len(worst), random).including(Sample.certain(worst))
