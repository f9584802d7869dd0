"""Calls with a hard time limit.

They run in a worker process, because only a process can be stopped inside a long integer
operation. It is a fresh interpreter, not a fork, which would be unsafe beside other threads. It
sleeps between calls, and ends when its parent does.
"""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import importlib
import inspect
import os
import pickle
import shutil
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable
from traceback import format_exception, walk_tb
from typing import Any

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from kernelnb.verify.budget import serve; serve(sys.argv[1].split())"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# A reply follows this, so whatever a site's start-up code prints is skipped.
_REPLY_MARK = b"kernelnb's reply:\n"
_LONGEST_WAIT = 10**6
_MAX_BYTES = 4 * 2**30  # a stall in SymPy can also fill the memory
# By process id, since a forked child must not talk to its parent's workers.
_idle: dict[int, list[Any]] = {}


class Interrupted(Exception):
    """The call gave no answer. The message says why."""


class OutOfTime(Interrupted):
    def __init__(self) -> None:
        super().__init__("the time budget ran out")


class Fault(Interrupted, RuntimeError):
    """Our own code failed. Callers let it through, since it would hide behind a later answer."""


def is_sympy_giving_up(error: Exception) -> bool:
    """SymPy fails in many ways on expressions that it finds hard, and none of them is a verdict."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    packages = [name.partition(".")[0] for name in modules]
    culprits = [package for package in packages if package in ("sympy", "kernelnb")]
    return isinstance(error, RecursionError | MemoryError) or culprits[-1:] == ["sympy"]


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the seconds that it took."""
    start = time.monotonic()
    return function(*arguments), time.monotonic() - start


def call(seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, or `Interrupted`. The function must be importable."""
    if seconds <= 0:
        raise OutOfTime
    seconds = min(seconds, _LONGEST_WAIT)
    deadline, request = time.monotonic() + seconds, pickle.dumps((seconds, function, arguments))
    modules = [each.__module__ for each in (function, *arguments) if inspect.isfunction(each)]
    worker, expired = _started_worker(modules, seconds), threading.Event()

    def expire() -> None:
        expired.set()
        worker.kill()

    timer, reply = threading.Timer(deadline - time.monotonic(), expire), None
    try:
        timer.start()
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            worker.stdin.write(request)
            worker.stdin.flush()
            if _finds_mark(worker.stdout):
                reply = pickle.load(worker.stdout)
    finally:
        timer.cancel()
        timer.join()
        if reply is None or expired.is_set():
            _stop(worker)
        else:
            _idle.setdefault(os.getpid(), []).append(worker)
    if reply is None:
        raise OutOfTime() if expired.is_set() else Interrupted("the search crashed")
    failure, result = reply
    if failure:
        raise failure
    return result


def _interpreter() -> str:
    """A program that embeds Python, such as a web server, may not know of one."""
    if sys.executable:
        return sys.executable
    name = "python" if os.name == "nt" else f"python{sysconfig.get_python_version()}"
    folders = (sys.exec_prefix, sys.base_exec_prefix)
    path = os.pathsep.join(os.path.join(folder, part) for folder in folders for part in ("bin", ""))
    if not (found := shutil.which(name, path=path)):
        raise RuntimeError(
            f"The prover runs in a second Python process, but sys.executable is not set and there "
            f"is no {name} under {sys.exec_prefix}. Set sys.executable to an interpreter."
        )
    return found


def _finds_mark(pipe: Any) -> bool:
    return any(line.endswith(_REPLY_MARK) for line in iter(pipe.readline, b""))


def _started_worker(modules: list[str], seconds: float) -> Any:
    """One that is slow to start is kept for the next call, or short budgets would never get one."""
    worker, has_started = _worker(modules), False
    try:
        worker.starting.join(seconds)
        has_started = not worker.starting.is_alive()
    finally:
        if not has_started:
            _idle.setdefault(os.getpid(), []).append(worker)
    if not has_started:
        raise OutOfTime
    return worker


def _await_start(pipe: Any) -> None:
    with contextlib.suppress(OSError, ValueError):  # the worker was stopped meanwhile
        _finds_mark(pipe)


def _worker(modules: list[str]) -> Any:
    """An idle worker, or a new one that imports the modules."""
    with contextlib.suppress(IndexError):
        while (idle := _idle.get(os.getpid(), []).pop()).poll() is not None:
            _stop(idle)
        return idle
    worker: Any = subprocess.Popen(
        [_interpreter(), "-c", _START, " ".join(modules), *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # A fixed hash seed makes the search, and so the proof, the same on every run.
        env={**os.environ, **_ONE_THREAD, "PYTHONHASHSEED": "0"},
    )
    # Unbuffered, so the thread holds no lock at a fork or at exit.
    worker.starting = threading.Thread(target=_await_start, args=[worker.stdout.raw], daemon=True)
    worker.starting.start()
    return worker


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


def _failure(error: Exception) -> Interrupted:
    if is_sympy_giving_up(error):
        return Interrupted(f"the search failed with {type(error).__name__}: {error}"[:220])
    return Fault(f"An internal error of the prover:\n{''.join(format_exception(error))}")


def serve(modules: list[str]) -> None:
    """The worker's loop."""
    sys.stdout.flush()
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    sys.setrecursionlimit(5000)
    with contextlib.suppress(ImportError, ValueError, OSError):  # not every system has limits
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MAX_BYTES, _MAX_BYTES))
    for module in modules:
        importlib.import_module(module)
    replies.write(_REPLY_MARK)
    replies.flush()
    while requests.peek(1):  # type: ignore[union-attr]
        seconds, function, arguments = pickle.load(requests)
        # Should the parent die first, this watchdog ends the process; it needs no GIL.
        faulthandler.dump_traceback_later(seconds + 1, exit=True)
        try:
            reply = pickle.dumps((None, function(*arguments)))
        except Exception as error:
            reply = pickle.dumps((_failure(error), None))
        faulthandler.cancel_dump_traceback_later()
        replies.write(_REPLY_MARK + reply)
        replies.flush()
