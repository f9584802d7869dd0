"""Ctrl-C, sent to a real child process.

A delay is measured in the child's processor time, against that of a matrix product, so neither the
machine's speed nor its load decides the outcome.
"""

import contextlib
import signal
import textwrap
import time

import numpy as np
import psutil
import pytest

from kernelnb.engine import threads
from tests.processes import SMOKE_TEST, finish, start

LONG_JOBS = [
    "kn.RBF()(rng.random((6000, 8000)))",
    "kn.RBF().matvec(X, X, y)",
    "kn.Subsequence(6)(['abcdefghij' * 20000, 'jihgfedcbaklmnopqrstuvw' * 9000])",
    "kn.GlobalAlignment()([y, -y])",
    "kn.ShortestPath()([__import__('scipy.sparse').sparse.eye_array(200_000, k=1)])",
    "kn.GappedKmer()(['ACGTTGCAGT' * 100_000])",
    "kn.explain(kn.RKHSFunction(kn.GappedKmer(), s := ['ACGTTGCAGT' * 8000], [1]), s)",
    "kn.SVC().fit(X, y > 0)",
    "kn.SVC().fit(X, (y * 10).astype(int) % 5)",
    "kn.SVCCV().fit(X, y > 0)",
    "kn.SVC(gamma=4, rank=1000).fit(X, y > 0)",
    "kn.SVR(kernel='poly').fit(X[:80000], y[:80000])",
    "kn.SVR().fit(X[:3000], y[:3000]).predict(np.tile(X, (20, 1)))",
    "kn.KernelRidge(kernel='rbf', gamma=4, alpha=1e-4).fit(X[:30000], y[:30000])",
    "kn.KernelRidge(kernel='rbf', rank=3000).fit(X, y)",
    "kn.KernelRidgeCV().fit(X[:6000], y[:6000])",
    "kn.KernelLogisticRegression().fit(X[:50000], y[:50000] > 0)",
    "kn.KernelPCA(10, kernel='rbf').fit(X[:60000])",
    "kn.KernelKMeans().fit(X)",
    "kn.GaussianProcessRegressor(kn.RBF() + kn.White()).fit(X[:12000], y[:12000])",
    "kn.GaussianProcessRegressor(kn.RBF(9) + kn.White(), optimizer=None, rank=1500).fit(X, y)",
    "kn.GaussianProcessClassifier().fit(X[:8000], y[:8000] > 0)",
    "kn.KernelNeighborsRegressor().fit(X, y).predict(X)",
]
# Each spends ten times the allowance or more in one call to LAPACK, which runs on after Ctrl-C.
LAPACK_JOBS = [
    "kn.check_gram(indefinite)",
    "kn.mercer_features(indefinite)",
    "kn.Bilinear(indefinite)",
    "kn.KernelPCA(kernel='rbf').fit(X[:6000])",
]
CHILD = """
import signal, sys, time, numpy as np, kernelnb as kn
from kernelnb.warmup import warmup
signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(0)
X, y = rng.random((200_000, 12)), rng.normal(size=200_000)

def repeat(job):
    try:
        print("started", flush=True)
        while True:
            eval(compile(job, "job", "eval"))
    except KeyboardInterrupt:
        print(time.process_time(), flush=True)
"""


@pytest.fixture(scope="module")
def allowance():
    """The processor time of 10¹¹ operations: about a second on each of two cores."""
    square = np.ones((2000, 2000))
    with threads.serial_blas():
        before = time.thread_time()
        square @ square
        return (time.thread_time() - before) * 1e11 / (2 * len(square) ** 3)


@contextlib.contextmanager
def child(*parts):
    names = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    code = CHILD + "\n".join(map(textwrap.dedent, parts))
    with start("-c", code, **dict.fromkeys(names, 2)) as process:
        try:
            yield process
        finally:
            process.kill()


def work_done(process):
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def interrupt(process, head_start):
    """Let the next job work for a while. Returns how much more it works after Ctrl-C."""
    assert process.stdout.readline() == "started\n", process.stderr.read()
    due = work_done(process) + head_start
    while (sent := work_done(process)) < due:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    return float(process.stdout.readline()) - sent


def test_ctrl_c_stops_every_long_job_and_leaves_the_library_usable(allowance):
    with child("warmup()", f"for job in {LONG_JOBS}: repeat(job)", SMOKE_TEST) as process:
        for job in LONG_JOBS:
            assert interrupt(process, allowance / 2) < allowance, job
        finish(process)


@pytest.mark.parametrize("job", LAPACK_JOBS)
def test_ctrl_c_leaves_lapack_behind_and_the_exit_does_not_wait(job, allowance):
    code = f"""
        import atexit, contextlib
        # A small run first, so that the head start is not spent on importing and compiling.
        with contextlib.suppress(ValueError):
            eval({job!r}, dict(kn=kn, X=X[:600], indefinite=np.diag([1.0, -1.0])))
        indefinite = rng.random((6000, 6000))
        indefinite += indefinite.T
        atexit.register(print, "handlers ran, output flushed")
        repeat({job!r})
        sys.exit(3)
    """
    with child(code) as process:
        assert interrupt(process, 2 * allowance) < allowance
        due = work_done(process) + 3 * allowance
        while process.poll() is None:
            assert work_done(process) < due
            time.sleep(0.02)
        assert process.returncode == 3
        assert process.stdout.read() == "handlers ran, output flushed\n"


def test_a_fork_waits_for_the_call_that_was_left_behind():
    code = """
        import os, threading
        from kernelnb.linalg.dense import interruptible
        forking, ended = threading.Event(), threading.Event()
        os.register_at_fork(before=forking.set)

        def call():
            signal.raise_signal(signal.SIGINT)
            forking.wait()
            time.sleep(0.2)
            ended.set()

        try:
            interruptible(call)
        except KeyboardInterrupt:
            if not os.fork():
                os._exit(3 if ended.is_set() else 1)
            print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    with child(code) as process:
        assert finish(process) == "3\n"
