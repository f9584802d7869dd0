"""What landmarks leave of each row's k(x, x), and when a one-class problem must count that.

One class has no labels to keep w from 0: rows without features can take all the multipliers. In the
exact problem they cost k(x, x) β² / 2 each, which a private feature for each row restores.
"""

from __future__ import annotations

import numpy as np

from kernelnb.estimators.common.landmarks.features import LandmarkFeatures
from kernelnb.estimators.common.landmarks.selection import survey_partition
from kernelnb.solvers.landmarks.survey import survey
from kernelnb.solvers.svm.feature_rows import FeatureRows
from kernelnb.solvers.svm.problem import Problem, spread

# So many rows give a guess at the solution, and so many support vectors show what is missed.
_ROWS_FOR_GUESS, _ROWS_SURVEYED = 8192, 128


def of_all_rows(chosen: LandmarkFeatures) -> np.ndarray:
    job = chosen.anchors, chosen.lower, None
    surveys = chosen.source.partitions().each(survey_partition, job)
    return np.concatenate([missed for _, missed in surveys])


def outweighs(
    chosen: LandmarkFeatures, rows: np.ndarray, beta: np.ndarray, scores: np.ndarray
) -> bool:
    """Whether private features would add more to the dual objective than w = Σ β φ does.

    `scores` are w·φ. Their range counts too, since a constant in the kernel only raises them all.
    """
    if not len(support := np.flatnonzero(beta)):
        return False
    some = support[:: (step := 1 + len(support) // _ROWS_SURVEYED)]
    block = chosen.source.take(rows[some])
    diagonal = chosen.anchors.kernel._diagonal(block, rows[some])
    (missed,) = survey(chosen.anchors.gram(block), diagonal, chosen.lower)
    return bool(step * missed @ beta[some] ** 2 > min(beta @ scores, beta.sum() * np.ptp(scores)))


def outweighs_a_guess(chosen: LandmarkFeatures, problem: Problem, features: FeatureRows) -> bool:
    """The guess gives the multipliers to the rows least like the mean. `features` has all rows.

    That spares the solver a problem whose optimum is 0, on which it takes hundreds of steps.
    """
    some = np.arange(0, len(problem), step := 1 + len(problem) // _ROWS_FOR_GUESS)
    sample, upper = features.subset(problem.rows[some]), problem.upper[some]
    order = sample.times(sample.sums(np.arange(len(some)), upper)).argsort()
    beta = np.empty(len(some))
    beta[order] = spread(upper.sum() * problem.beta.sum() / problem.upper.sum(), upper[order])
    support = np.flatnonzero(beta)
    scores = step * sample.times(sample.sums(support, beta[support]))  # a row stands for `step`
    return outweighs(chosen, problem.rows[some], beta, scores)
