"""Operators on kernel values that are already in memory: a whole matrix, or cached rows."""

import threading

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.gram import Gram
from kernelnb.engine.jit import compiled

_VALUES_PER_TASK = 1 << 18


@compiled
def _gather(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uint64(columns[j])]


@compiled
def _combine_rows(
    matrix: np.ndarray, rows: np.ndarray, factors: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(rows)):
        row, factor = matrix[rows[i]], factors[i]
        for j in range(len(columns)):
            out[j] += factor * row[np.uint64(columns[j])]


@compiled
def _combine_whole_rows(
    matrix: np.ndarray, rows: np.ndarray, factors: np.ndarray, left: int, out: np.ndarray
) -> None:
    """Four rows at once keep more of memory's bandwidth in use."""
    whole = len(rows) - len(rows) % 4
    for i in range(0, whole, 4):
        a, b = matrix[rows[i]][left:], matrix[rows[i + 1]][left:]
        c, d = matrix[rows[i + 2]][left:], matrix[rows[i + 3]][left:]
        p, q, r, s = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for j in range(len(out)):
            out[j] += (p * a[j] + q * b[j]) + (r * c[j] + s * d[j])
    for i in range(whole, len(rows)):
        row, factor = matrix[rows[i]][left:], factors[i]
        for j in range(len(out)):
            out[j] += factor * row[j]


class MatrixGram(Gram):
    """A float64 matrix. If it is `symmetric`, products read its rows in place of its columns."""

    def __init__(self, matrix: np.ndarray, symmetric: bool = False) -> None:
        self.matrix = np.ascontiguousarray(matrix, np.float64).view()
        self.matrix.flags.writeable = False  # one compiled signature serves read-only input too
        self.shape, self.symmetric = (len(matrix), matrix.shape[1]), symmetric

    def diag(self) -> np.ndarray:
        return self.matrix.diagonal().copy()

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        threads.run(
            lambda band: _gather(self.matrix, rows[band], columns, out[band]),
            threads.spans(len(rows), 1 + _VALUES_PER_TASK // len(columns)),
        )

    def _multiply(self, v: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self.symmetric and v.shape[1] == 1:
            return self.combine_rows(columns, v[:, 0], rows)[:, None]
        if 4 * len(rows) * len(columns) < self.matrix.size:
            return super()._multiply(v, rows, columns)
        spread = np.zeros((self.shape[1], v.shape[1]))
        np.add.at(spread, columns, v)
        return (self.matrix @ spread)[rows]

    def combine_rows(
        self, rows: np.ndarray, factors: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """`factors @ block(rows, columns)`."""
        factors, step = (
            np.array(factors, np.float64),
            max(1024, 4 * _VALUES_PER_TASK // (1 + len(rows))),
        )
        # Streaming whole rows in SIMD beats picking out even a quarter of their entries.
        is_whole = 4 * len(columns) > self.shape[1]
        out = np.zeros(self.shape[1] if is_whole else len(columns))

        def combine(part: slice) -> None:
            if is_whole:
                _combine_whole_rows(self.matrix, rows, factors, part.start, out[part])
            else:
                _combine_rows(self.matrix, rows, factors, columns[part], out[part])

        threads.run(combine, threads.spans(len(out), step))
        return out[columns] if is_whole else out


class KeptGram(MatrixGram):
    """All values of a symmetric operator, for work that would compute each many times."""

    def __init__(self, gram: Gram) -> None:
        super().__init__(gram.square(), symmetric=True)
        self.gram = gram

    def approximate(self) -> Gram:
        # For narrow rows, computing a float32 block is quicker than gathering one.
        return self if self.gram.cost > 20 else _RoughBlocks(self.gram.approximate(), self)


class _RoughBlocks(Gram):
    def __init__(self, rough: Gram, exact: Gram) -> None:
        self.rough, self.exact, self.shape, self.dtype = rough, exact, rough.shape, rough.dtype

    def diag(self) -> np.ndarray:
        return self.exact.diag()

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        self.rough._fill(rows, columns, out)

    def _fill_square(self, rows: np.ndarray, out: np.ndarray) -> None:
        self.rough._fill_square(rows, out)

    def _multiply(self, v: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.exact._multiply(v, rows, columns)


class RowCache(Gram):
    """Keeps whole rows of a costly symmetric operator, and drops the least recently used.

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
        for batch in threads.spans(len(missing), 1 + (1 << 22) // self.shape[0]):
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
