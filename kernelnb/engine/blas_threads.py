"""The thread counts of the BLAS libraries in the process, held at one and then given back.

threadpoolctl finds the libraries, but does not set OpenBLAS or MKL here. Its versions differ on
whether a limit binds one thread or all, and from 3.8 only the thread that limited OpenBLAS can
restore it, which fits that overlap in several threads cannot arrange.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import threadpoolctl


class _Count(NamedTuple):
    """A library's thread count. `swap` sets it, and returns the value that undoes that."""

    get: Callable[[], int]
    swap: Callable[[int], int]
    is_per_thread: bool


def _count(get: Callable[[], int], set_: Callable[[int], Any], is_per_thread: bool) -> _Count:
    def swap(count: int) -> int:
        if (before := get()) != count:
            set_(count)
        return before

    return _Count(get, swap, is_per_thread)


def _count_of(library: Any) -> _Count:
    native = library.dynlib
    if library.internal_api == "mkl":
        return _Count(native.MKL_Get_Max_Threads, native.MKL_Set_Num_Threads_Local, True)
    if library.internal_api == "openblas":
        if library.threading_layer == "openmp" and hasattr(native, "omp_set_num_threads"):
            return _count(native.omp_get_max_threads, native.omp_set_num_threads, True)
        for getter in library.check_symbols:  # each build has its own prefix and suffix
            if "get_num_threads" in getter and hasattr(native, getter):
                setter = getter.replace("get_", "set_")
                return _count(getattr(native, getter), getattr(native, setter), False)
    return _count(library.get_num_threads, library.set_num_threads, False)


@functools.cache
def _counts(*, per_thread: bool) -> list[_Count]:
    return [count for count in map(_count_of, _libraries()) if count.is_per_thread == per_thread]


@functools.cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller sees it)

    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


class _SharedLimit:
    """Counts that bind the whole process: the first thread in limits, the last out restores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[int] = set()
        self.originals: list[tuple[_Count, int]] = []

    def hold(self) -> None:
        counts = _counts(per_thread=False)
        with self.lock:
            self.holders.add(threading.get_ident())
            for count in counts:
                if (original := count.get()) != 1:
                    self.originals.append((count, original))
                    count.swap(1)

    def release(self) -> None:
        with self.lock:
            self.holders.discard(threading.get_ident())
            self._restore_if_free()

    def after_fork(self) -> None:
        """The child has only the thread that forked, so the others will never release."""
        self.lock = threading.Lock()
        self.holders &= {threading.get_ident()}
        self._restore_if_free()

    def _restore_if_free(self) -> None:
        while self.originals and not self.holders:
            count, original = self.originals[-1]
            if count.get() == 1:  # otherwise the program has since chosen a count of its own
                count.swap(original)
            self.originals.pop()


class _Thread(threading.local):
    is_serial = False


_shared, _thread = _SharedLimit(), _Thread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.after_fork)


def is_serial() -> bool:
    """Whether this thread is within `serial_blas`."""
    return _thread.is_serial


def own_counts() -> list[int]:
    """The counts that bind this thread alone, and that a thread working for it must `adopt`."""
    return [count.get() for count in _counts(per_thread=True)]


@contextlib.contextmanager
def adopt(values: Sequence[int]) -> Iterator[None]:
    """Within the `with` block, this thread has these `own_counts`. An empty list changes none."""
    with contextlib.ExitStack() as stack:
        for count, value in zip(_counts(per_thread=True) if values else [], values, strict=True):
            stack.callback(count.swap, count.swap(value))
        yield


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread, because its idle threads spin and would starve the pool."""
    if _thread.is_serial:
        yield
        return
    try:
        _thread.is_serial = True
        _shared.hold()
        with adopt([1] * len(_counts(per_thread=True))):
            yield
    finally:
        _thread.is_serial = False
        _shared.release()
