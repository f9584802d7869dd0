import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import sympy

import kernelnb as kn
from kernelnb import verify
from kernelnb.verify import budget, decision
from kernelnb.verify.budget import Fault, Interrupted, call


@pytest.mark.skipif(os.name != "posix", reason="probes a process with signal 0")
def test_a_stalled_worker_is_ended():
    pid, worker = call(60, os.getpid), budget._idle[os.getpid()][-1]
    with ThreadPoolExecutor(1) as pool, pytest.raises(Interrupted, match="budget"):
        pool.submit(call, 0.2, pow, 9, 9**10).result()  # one C call, deaf to Python's signals
    assert worker.returncode == -signal.SIGKILL  # not by its own watchdog, which comes later
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_failure_is_no_answer():
    with pytest.raises(Interrupted, match="ValueError"):
        call(60, int, "one")
    assert call(60, int, "1") == 1


def test_the_budget_holds_when_sympy_stalls(monkeypatch):
    limits = []

    def recording(seconds, *arguments):
        limits.append(seconds)
        return call(seconds, *arguments)

    # On this clock, every stage uses all the time that it is given.
    monkeypatch.setattr(decision, "time", SimpleNamespace(monotonic=lambda: sum(limits)))
    monkeypatch.setattr(decision, "call", recording)
    verdict = verify.prove("(1+dot(x,z)+x[0]*z[0]+exp(-norm(x-z)))**999 - 0.5", 9, budget=1)
    assert verdict.status == "unknown" and "budget ran out" in verdict.reason
    assert verdict.timed_out and verdict.as_dict()["timed_out"]
    assert sum(limits) == pytest.approx(1)


def overrunning(calls):
    """A `call` whose searches find nothing, and overrun their share the first few times."""
    late = iter([True] * calls)

    def fake(limit, timed, stage, problem, seconds, depth):
        return None, seconds + next(late, False)

    return fake


def test_a_search_that_stops_itself_has_run_out_of_time(monkeypatch):
    monkeypatch.setattr(decision, "call", overrunning(100))
    verdict = verify.prove("dot(x,z)")
    assert verdict.timed_out and "budget ran out" in str(verdict)


def test_spare_time_goes_to_a_search_that_was_cut_short(monkeypatch):
    monkeypatch.setattr(decision, "call", overrunning(3))
    verdict = verify.prove("dot(x,z)")
    assert not verdict.timed_out and "budget" not in str(verdict)


def test_our_own_error_is_raised_though_a_later_stage_would_answer(monkeypatch):
    monkeypatch.setattr(decision, "_STAGES", ((divmod, 0, 0.1, 0.8), *decision._STAGES))
    with pytest.raises(RuntimeError, match="TypeError"):
        verify.prove("dot(x,z)", budget=60)


def test_sympy_may_give_up():
    with pytest.raises(Interrupted, match="failed with TypeError") as failure:
        call(60, bool, sympy.Symbol("a") > 0)
    assert not isinstance(failure.value, Fault)


def test_threads_get_their_own_answers():
    kernels = [kn.RBF().weighted(lambda X: X[:, 0]), kn.Sigmoid()] * 3
    with ThreadPoolExecutor(2) as pool:
        statuses = list(pool.map(lambda kernel: verify.prove(kernel, budget=60).status, kernels))
    assert statuses == ["valid", "invalid"] * 3


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_in_a_daemonic_process():
    parents_worker = call(60, os.getpid)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        verdict = pool.apply(verify.prove, ("exp(-norm(x-z))",), {"budget": 60})
        assert pool.apply(call, (60, os.getpid)) != parents_worker
    assert verdict and verdict.check()


def test_a_worker_that_is_still_starting_is_kept(monkeypatch):
    monkeypatch.setattr(budget, "_idle", {})
    with pytest.raises(Interrupted, match="budget"):
        call(1e-6, os.getpid)
    (worker,) = budget._idle[os.getpid()]
    assert call(60, int, "1") == 1 and budget._idle[os.getpid()] == [worker]
    budget._stop_idle()
