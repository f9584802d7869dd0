"""Living in a host program: threads, child processes and global state."""

import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernelnb as kn
from kernelnb.engine import threads
from tests.dependability.models import NAMES, make, outputs
from tests.processes import SMOKE_TEST, finish, run_code, start


def test_a_failure_cancels_the_other_tasks():
    def task(number):
        if number == 0:
            raise KeyboardInterrupt
        for _ in range(10_000):
            threads.checkpoint()
            time.sleep(0.001)
        finished.append(number)

    finished = []
    with kn.thread_limit(3), pytest.raises(KeyboardInterrupt):
        threads.run(task, [1, 2, 0, 3])
    assert not finished


def test_many_python_threads(rng):
    X = rng.normal(size=(900, 6))
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    shared = kn.SVC().fit(X, y)
    job = lambda name: np.c_[outputs(make(name).fit(X, y), X), outputs(shared, X)]
    with ThreadPoolExecutor(6) as pool:
        for name, found in zip(NAMES, list(pool.map(job, NAMES)), strict=True):
            np.testing.assert_allclose(found, job(name), atol=1e-6, err_msg=name)


def test_fork_spawn_and_joblib_after_use(tmp_path):
    script = """
        import multiprocessing, joblib, numpy as np, kernelnb as kn
        from sklearn.model_selection import GridSearchCV
        from kernelnb.engine.threads import thread_count
        X = np.random.default_rng(0).random((3000, 8))
        y = X[:, 0] > 0.5

        def job(_):
            return kn.SVC().fit(X, y).dual_objective_

        if __name__ == "__main__":
            expected = job(0)
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    assert pool.map(job, range(2)) == [expected] * 2
            share = lambda *_: __import__("kernelnb").engine.threads.thread_count()
            search = GridSearchCV(kn.SVC(), {"C": [1]}, cv=2, n_jobs=2, scoring=share).fit(X, y)
            assert search.best_score_ == max(1, joblib.cpu_count() // 2)
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    finish(start(tmp_path / "script.py", NUMBA_NUM_THREADS=None, OMP_NUM_THREADS=None))


def test_thread_count():
    code = "from kernelnb.engine.threads import *; print(thread_count())"
    assert run_code(code, NUMBA_NUM_THREADS=1) == "1\n"
    assert run_code(code, NUMBA_NUM_THREADS=None, OMP_NUM_THREADS=1) == "1\n"
    with kn.thread_limit(5):
        assert threads.thread_count() == 5
    with pytest.raises(ValueError, match="positive integer"), kn.thread_limit(0):
        pass


def test_importing_and_fitting_change_no_global_state():
    run_code("""
        import os, signal, sys, threading, warnings
        import mpmath, numba, numpy as np, scipy.linalg, sklearn.svm, sympy, threadpoolctl
        def state():
            return repr([
                os.environ, np.geterr(), np.random.get_state(), mpmath.mp.prec, mpmath.iv.prec,
                warnings.filters, signal.getsignal(signal.SIGINT), sys.getrecursionlimit(),
                sorted((i["filepath"], i["num_threads"]) for i in threadpoolctl.threadpool_info()),
                np.float64(1e-310) * 1,
            ])
        before = state()
        from kernelnb import *
        from kernelnb import verify
        assert state() == before and threading.active_count() == 1
        KernelRidge(kernel=Subsequence()).fit(["abcd", "bcde"] * 99, range(198))
        assert state() == before and "kernelnb.verify" in sys.modules
    """)


def test_the_numeric_path_never_imports_the_prover():
    run_code(
        SMOKE_TEST
        + "import sys; kn.SVR().fit(X, X[:, 0]); assert 'kernelnb.verify' not in sys.modules"
    )
