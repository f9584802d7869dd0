"""How solvers use a Gram operator: on some of its rows, from threads, and at what cost."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.operators.gram import Gram

# Solvers weigh their choices in the flops that a float64 matrix product does in the same time.
FLOPS_PER_CYCLE, FLOPS_PER_READ = 17.0, 30.0


def results_of(gram: Gram, function: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
    """The results of tasks that read an operator, in order, with only a few held at a time.

    A costly operator gets them in turn: it uses all threads itself, or is a user's callable.
    """
    for batch in threads.spans(len(tasks), 1 if gram.is_costly else 16 * threads.thread_count()):
        yield from threads.run(function, tasks[batch])


class Selected(Gram):
    """The rows and columns `rows` of a square operator."""

    def __init__(self, gram: Gram, rows: np.ndarray) -> None:
        self.gram, self.rows = gram, rows
        self.shape, self.cost = (len(rows), len(rows)), gram.cost
        self.dtype, self.is_linear = gram.dtype, gram.is_linear

    def diag(self) -> np.ndarray:
        return self.gram.diag()[self.rows]

    def in_float32(self) -> Gram:
        single = self.gram.in_float32()
        return self if single is self.gram else Selected(single, self.rows)

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        self.gram._fill(self.rows[rows], self.rows[columns], out)

    def _multiply(self, v: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.gram._multiply(v, self.rows[rows], self.rows[columns])

    def _fill_square(self, rows: np.ndarray, out: np.ndarray) -> None:
        self.gram._fill_square(self.rows[rows], out)


def select(gram: Gram, rows: np.ndarray) -> Gram:
    """The operator on some rows, in the order given."""
    return gram if np.array_equal(rows, np.arange(gram.shape[0])) else Selected(gram, rows)
