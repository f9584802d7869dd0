"""Calls with a hard time limit.

They run in a worker process, because only a process can be stopped inside a long integer
operation. It is a fresh interpreter, not a fork, which would be unsafe beside other threads. It
sleeps between calls, and ends when its parent does.
"""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

_START = "import sys; sys.path[:] = sys.argv[1:]; from kernelnb.verify.budget import serve; serve()"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_LONGEST_WAIT = 10**6
_MAX_BYTES = 4 * 2**30  # a stall in SymPy can also fill the memory
# By process id, since a forked child must not talk to its parent's workers.
_idle: dict[int, list[Any]] = {}


class Interrupted(Exception):
    """The call gave no answer. The message says why."""


def call(seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, or `Interrupted`. The function must be importable."""
    if seconds <= 0:
        raise Interrupted("the time budget ran out")
    seconds = min(seconds, _LONGEST_WAIT)
    request = pickle.dumps((seconds, function, arguments))
    worker, expired = _worker(), threading.Event()

    def expire() -> None:
        expired.set()
        worker.kill()

    timer, reply = threading.Timer(seconds, expire), None
    try:
        timer.start()
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            worker.stdin.write(request)
            worker.stdin.flush()
            reply = pickle.load(worker.stdout)
    finally:
        timer.cancel()
        timer.join()
        if reply is None or expired.is_set():
            _stop(worker)
        else:
            _idle.setdefault(os.getpid(), []).append(worker)
    if reply is None:
        raise Interrupted("the time budget ran out" if expired.is_set() else "the search crashed")
    failure, result = reply
    if failure:
        raise Interrupted(f"the search failed with {failure}")
    return result


def _worker() -> Any:
    with contextlib.suppress(IndexError):
        while (worker := _idle.get(os.getpid(), []).pop()).poll() is not None:
            _stop(worker)
        return worker
    return subprocess.Popen(
        [sys.executable, "-c", _START, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # A fixed hash seed makes the search, and so the proof, the same on every run.
        env={**os.environ, **_ONE_THREAD, "PYTHONHASHSEED": "0"},
    )


def _stop(worker: Any) -> None:
    worker.kill()
    worker.wait()
    for pipe in (worker.stdin, worker.stdout):
        with contextlib.suppress(OSError):
            pipe.close()


@atexit.register
def _stop_idle() -> None:
    for worker in _idle.pop(os.getpid(), []):
        _stop(worker)


def serve() -> None:
    """The worker's loop."""
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    sys.setrecursionlimit(5000)
    with contextlib.suppress(ImportError, ValueError, OSError):  # not every system has limits
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MAX_BYTES, _MAX_BYTES))
    while requests.peek(1):  # type: ignore[union-attr]
        seconds, function, arguments = pickle.load(requests)
        # Should the parent die first, this watchdog ends the process; it needs no GIL.
        faulthandler.dump_traceback_later(seconds + 1, exit=True)
        try:
            reply = pickle.dumps((None, function(*arguments)))
        except Exception as error:  # SymPy fails in many ways, and none of them is a verdict
            reply = pickle.dumps((f"{type(error).__name__}: {error}"[:200], None))
        faulthandler.cancel_dump_traceback_later()
        replies.write(reply)
        replies.flush()
