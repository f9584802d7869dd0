"""`serial_blas` on whichever BLAS is installed, and on a stand-in for MKL's per-thread counts."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import threadpoolctl

from kernelnb.engine import blas_threads, threads
from kernelnb.linalg.dense import interruptible


def installed_counts():
    libraries = threadpoolctl.threadpool_info()
    return {each["num_threads"] for each in libraries if each["user_api"] == "blas"}


@pytest.fixture(params=["installed", "per thread"])
def counts(request, monkeypatch):
    """A function for the thread counts that its caller has, which are above 1 at first."""
    own = threading.local()

    def set_local(count):
        before, own.count = getattr(own, "count", 0), count
        return before

    def get():
        return getattr(own, "count", 0) or 2

    if request.param == "per thread":
        native = SimpleNamespace(MKL_Get_Max_Threads=get, MKL_Set_Num_Threads_Local=set_local)
        library = SimpleNamespace(internal_api="mkl", dynlib=native)
        monkeypatch.setattr(blas_threads, "_libraries", lambda: [library])
    elif installed_counts() <= {1} or len(installed_counts()) > 1:
        pytest.skip("needs a BLAS with several threads")
    blas_threads._counts.cache_clear()
    yield installed_counts if request.param == "installed" else lambda: {get()}
    blas_threads._counts.cache_clear()


@pytest.fixture
def other():
    """Calls a function on one other thread, which stays alive between calls."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def test_the_first_thread_in_need_not_be_the_last_out(counts, other):
    before, theirs = counts(), threads.serial_blas()
    other(theirs.__enter__)
    with threads.serial_blas():
        other(theirs.__exit__, None, None, None)
        with threads.serial_blas():
            pass
        assert counts() == {1}
    assert counts() == other(counts) == before


def test_workers_have_the_limit_while_their_caller_does(counts):
    before, together = counts(), threading.Barrier(3)

    def task(_):
        together.wait()
        return counts()

    with threads.thread_limit(3):
        with threads.serial_blas():
            assert threads.run(task, range(3)) == [{1}] * 3
            assert interruptible(counts) == {1}
        assert threads.run(task, range(3)) == [before] * 3
        assert interruptible(counts) == before


def test_the_programs_own_limits_still_work(other):
    before = installed_counts()
    with threads.serial_blas():
        pass
    theirs = other(lambda: threadpoolctl.threadpool_limits(1, "blas").__enter__())
    assert other(installed_counts) == {1}
    with threads.serial_blas():
        other(theirs.__exit__, None, None, None)
    assert installed_counts() == other(installed_counts) == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_another_threads_fit_has_its_threads(counts, other):
    before, theirs = counts(), threads.serial_blas()
    other(theirs.__enter__)
    if not (child := os.fork()):
        os._exit(counts() != before)
    other(theirs.__exit__, None, None, None)
    assert os.waitpid(child, 0)[1] == 0
