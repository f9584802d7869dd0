"""One pool of threads for loops that release the GIL.

How work is cut into tasks may depend on the number of threads, but the order of each sum does not,
so neither do the results. The caller works too, which lets Ctrl-C land between two of its tasks.
"""

import contextlib
import os
import queue
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from numbers import Integral
from typing import Any, TypeVar

import joblib

from kernelnb import caller
from kernelnb.engine import abandoned, blas_threads
from kernelnb.engine.blas_threads import serial_blas as serial_blas

Task = TypeVar("Task")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_current_job: ContextVar["_Job | None"] = ContextVar("current_job", default=None)


def _requested() -> int:
    values = (os.environ.get(n, "").split(",")[0] for n in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"))
    return next((int(value) for value in values if value.isdigit()), 0)


# Read once: starting a Dask cluster sets these in this process too, for its workers to inherit.
_REQUESTED = _requested()


class _Cancelled(Exception):
    """Unwinds a task whose job has already failed elsewhere."""


class _Job:
    def __init__(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> None:
        self.function = function
        self.pending = list(enumerate(tasks))[::-1]
        self.results: list[Any] = [None] * len(tasks)
        self.errors: list[BaseException] = []
        self.busy_locks: list[threading.Lock] = []
        self.blas_counts = blas_threads.own_counts() if blas_threads.is_serial() else []
        self.caller = caller.location()

    def work(self) -> None:
        token = _current_job.set(self)
        try:
            while not self.errors:
                try:
                    position, task = self.pending.pop()
                except IndexError:
                    break
                self.results[position] = self.function(task)
        except BaseException as error:
            self.errors.append(error)
        finally:
            _current_job.reset(token)

    def assist(self) -> None:
        caller.inherited.set(self.caller)
        with (busy := threading.Lock()), blas_threads.adopt(self.blas_counts):
            self.busy_locks.append(busy)
            self.work()

    def finish(self) -> list[Any]:
        try:
            self.work()
            for busy in self.busy_locks:
                with busy:
                    pass
        except BaseException as error:
            self.errors.append(error)
            abandoned.add(self.busy_locks)
            raise
        if self.errors:
            raise self.errors[0]
        return self.results


class _Process:
    """The state that a forked child must not inherit."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.jobs: queue.SimpleQueue[weakref.ref[_Job]] = queue.SimpleQueue()
        self.workers = 0
        self.cores = 0

    def recruit(self, job: _Job, count: int) -> None:
        with self.lock:
            while self.workers < count:
                threading.Thread(target=self._serve, name="kernelnb", daemon=True).start()
                self.workers += 1
        for _ in range(count):  # a job that ends before a worker wakes must not keep its arrays
            self.jobs.put(weakref.ref(job))

    def _serve(self) -> None:
        while True:
            if job := self.jobs.get()():
                job.assist()
            del job


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.reset)


def thread_count() -> int:
    """How many threads the next operation may use."""
    if _current_job.get():
        return 1
    if limit := _limit.get():
        return limit
    _process.cores = _process.cores or joblib.cpu_count()
    return min(_REQUESTED or _process.cores, _process.cores)


@contextlib.contextmanager
def thread_limit(count: int) -> Iterator[None]:
    """Within the `with` block, kernelnb uses `count` threads for calls from this thread.

    Parameters
    ----------
    count : int
        The number of threads, at least 1.

    Returns
    -------
    context manager
        On leaving it, the earlier limit applies again.

    Examples
    --------
    >>> import kernelnb as kn
    >>> with kn.thread_limit(1):
    ...     matrix = kn.RBF()([[0], [1]])
    """
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"The thread count must be a positive integer; got {count!r}.")
    token = _limit.set(int(count))
    try:
        yield
    finally:
        _limit.reset(token)


def checkpoint() -> None:
    """Leave a long task early if another task of its job has failed or been interrupted."""
    if (job := _current_job.get()) and job.errors:
        raise _Cancelled


def run(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`[function(task) for task in tasks]` on all threads. Nested calls stay on their thread."""
    assistants = min(thread_count(), len(tasks)) - 1 if len(tasks) > 1 else 0
    if assistants:
        job = _Job(function, tasks)
        _process.recruit(job, assistants)
        return job.finish()
    results = []
    for task in tasks:
        checkpoint()
        results.append(function(task))
    return results


def spans(size: int, step: int) -> list[slice]:
    """Consecutive slices of at most `step` that cover `range(size)`."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def even_spans(size: int, step: int) -> list[slice]:
    """As `spans`, but all about as long as one another, and as near to `step` as they can be."""
    return spans(size, -(-size // max(round(size / step), 1)) or 1)
