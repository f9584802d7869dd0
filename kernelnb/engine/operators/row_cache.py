"""A bounded cache of kernel rows."""

import threading

import numpy as np

from kernelnb.engine import threads, tuning
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import MatrixGram


class RowCache(Gram):
    """Caches whole rows of a costly symmetric operator, and drops the least recently used.

    A new row takes its values against cached rows from those rows, so while nothing has been
    dropped no pair is computed twice.
    """

    def __init__(self, gram: Gram, size: float) -> None:
        self.gram, self.shape = gram, gram.shape
        count = gram.shape[0]
        capacity = int(min(count, max(1, size // (8 * count))))
        self.values = np.empty((capacity, count))
        self.store = MatrixGram(self.values)
        self.slot_of = np.full(count, -1)
        self.row_in = np.full(capacity, -1)
        self.last_used = np.zeros(capacity, np.int64)
        self.clock = 0
        self.lock = threading.Lock()

    def diag(self) -> np.ndarray:
        return self.gram.diag()

    def _slots(self, rows: np.ndarray) -> np.ndarray:
        """Where rows lie in the store, computing those that are missing."""
        self.clock += 1
        slots = self.slot_of[rows]
        self.last_used[slots[slots >= 0]] = self.clock
        missing = np.unique(rows[slots < 0])
        for batch in threads.spans(len(missing), 1 + tuning.ROW_CACHE_BATCH // self.shape[0]):
            self._admit(missing[batch])
        return self.slot_of[rows]

    def _admit(self, rows: np.ndarray) -> None:
        known, unknown = np.flatnonzero(self.slot_of >= 0), self.slot_of < 0
        unknown[rows] = False
        fresh = np.empty((len(rows), self.shape[0]))
        fresh[:, known] = self.store.block(self.slot_of[known], rows).T
        fresh[:, rows] = self.gram.square(rows)
        fresh[:, unknown] = self.gram.block(rows, np.flatnonzero(unknown))
        slots = np.argsort(self.last_used, kind="stable")[: len(rows)]
        dropped = self.row_in[slots]
        self.slot_of[dropped[dropped >= 0]] = -1
        self.values[slots], self.row_in[slots], self.last_used[slots] = fresh, rows, self.clock
        self.slot_of[rows] = slots

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        with self.lock:
            for band in threads.spans(len(rows), len(self.values)):
                self.store._fill(self._slots(rows[band]), columns, out[band])

    def _fill_square(self, rows: np.ndarray, out: np.ndarray) -> None:
        if len(self.values) < self.shape[0] and (self.slot_of[rows] < 0).sum() > len(self.values):
            self.gram._fill_square(rows, out)
        else:
            self._fill(rows, rows, out)

    def _multiply(self, v: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        product = np.zeros((len(rows), v.shape[1]))
        with self.lock:
            cached_first = np.argsort(self.slot_of[columns] < 0, kind="stable")
            for part in threads.spans(len(columns), len(self.values)):
                chosen = cached_first[part]
                slots = self._slots(columns[chosen])
                for output in range(v.shape[1]):
                    product[:, output] += self.store.combine_rows(slots, v[chosen, output], rows)
        return product
