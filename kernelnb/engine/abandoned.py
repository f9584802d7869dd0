"""Threads that Ctrl-C left in native code, and how the process exits or forks while they run.

OpenBLAS stops its threads at exit and before a fork, and at exit it also unmaps its buffers. If a
call is still using them, the process crashes or hangs.
"""

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Iterable

_busy_locks: list[threading.Lock] = []


def add(busy_locks: Iterable[threading.Lock]) -> None:
    """Nobody waits any longer for the threads that hold these locks while they work."""
    _busy_locks.extend(busy_locks)


def _wait() -> None:
    for busy in _busy_locks.copy():
        with busy:
            pass


def _before_exit() -> None:
    """Let Python shut down in full, and then leave without unloading the C libraries.

    Python does the same after a KeyboardInterrupt that nobody caught. Only glibc tells an exit
    handler the status to leave with; elsewhere the calls must end first.
    """
    if any(busy.locked() for busy in _busy_locks):
        if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "on_exit"):
            libc.on_exit(libc._exit, None)
        else:
            _wait()


atexit.register(_before_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait, after_in_child=_busy_locks.clear)
