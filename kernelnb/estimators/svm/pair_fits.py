"""Solving a problem for each pair of classes: small pairs in batches, and the rest one by one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from kernelnb.engine import threads
from kernelnb.estimators.common.labels import Labelled
from kernelnb.estimators.svm.base import explaining_unbounded
from kernelnb.solvers.svm import tuning
from kernelnb.solvers.svm.problem import Problem, Solution
from kernelnb.solvers.svm.training import Trainer

Pair = tuple[int, int]
# Poses pairs whose rows lie end to end: from the rows, which are of a first class, their weights,
# and where each pair starts.
Pose = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], Problem]

# Classes are grouped up to this many rows, and one kernel matrix serves two groups' pairs.
_GROUP_ROWS = 400


def _batches(sizes: Sequence[int]) -> list[list[Pair]]:
    groups: list[list[int]] = []
    room = 0
    for number, size in enumerate(sizes):
        if size <= _GROUP_ROWS:
            if size > room:
                groups.append([])
                room = _GROUP_ROWS
            groups[-1].append(number)
            room -= size
    batches = [list(itertools.product(*two)) for two in itertools.combinations(groups, 2)] or [[]]
    for number, group in enumerate(groups):  # batch g - 1 has the first group and group g
        batches[max(number - 1, 0)] += itertools.combinations(group, 2)
    return [batch for batch in batches if len(batch) > 1]


def _solve_batch(
    trainer: Trainer, labelled: Labelled, path: Sequence[Pose], pairs: list[Pair], on_demand: bool
) -> dict[Pair, list[Solution]]:
    classes, sides = np.unique(pairs, return_inverse=True)
    rows = np.concatenate([labelled.members[each] for each in classes])
    sizes, sides = labelled.sizes[classes], sides.ravel()
    ends = sizes[sides].cumsum()
    places = np.arange(ends[-1]) + np.repeat(sizes.cumsum()[sides] - ends, sizes[sides])
    first = np.repeat(np.arange(len(sides)) % 2 == 0, sizes[sides])
    starts, weights = np.append(0, ends[1::2]), labelled.weights[rows][places]
    solved = trainer.solve_each(
        rows, [pose(places, first, weights, starts) for pose in path], starts, on_demand
    )
    return {pair: own for pair, own in zip(pairs, solved, strict=True) if own}


def solve_small_pairs(
    trainer: Trainer,
    labelled: Labelled,
    path: Sequence[Pose],
    report: Callable[[int], None] = lambda done: None,
) -> dict[Pair, list[Solution]]:
    """As `solve_pairs`, for those that batches solve."""
    found: dict[Pair, list[Solution]] = {}

    def in_batch(batch: list[Pair], on_demand: bool = False) -> None:
        found.update(_solve_batch(trainer, labelled, path, batch, on_demand))
        report(len(found))

    sizes, largest = labelled.sizes.tolist(), trainer.largest_on_demand
    threads.run(in_batch, _batches(sizes))
    middling = [
        (a, b)
        for a, b in itertools.combinations(range(len(sizes)), 2)
        if max(sizes[a], sizes[b]) > _GROUP_ROWS and sizes[a] + sizes[b] <= largest
    ]
    step = min(tuning.PAIRS_ON_DEMAND, 1 + len(middling) // 16)
    threads.run(lambda part: in_batch(middling[part], True), threads.spans(len(middling), step))
    return found


def solve_pairs(
    trainer: Trainer,
    labelled: Labelled,
    path: Sequence[Pose],
    solve: Callable[[int, int], list[Solution]],
    report: Callable[[int], None] = lambda done: None,
) -> list[list[Solution]]:
    """For each pair, its solution to each problem on a `path` of growing bounds.

    `solve` gives those of one pair. It takes what no batch solves, and all if the path is empty.
    """
    pairs = list(itertools.combinations(range(len(labelled.classes)), 2))
    in_batches = path and len(pairs) > 1 and not trainer.is_costly
    found = solve_small_pairs(trainer, labelled, path, report) if in_batches else {}

    def alone(pair: Pair) -> None:
        found[pair] = solve(*pair)
        report(len(found))

    left = [pair for pair in pairs if pair not in found]
    with explaining_unbounded("separate the classes"):
        # With many pairs, each gets a thread; with few, or a costly kernel, each gets them all.
        if trainer.is_costly or len(left) < 3 * threads.thread_count():
            for pair in left:
                alone(pair)
        else:
            threads.run(alone, left)
    return [found[pair] for pair in pairs]
