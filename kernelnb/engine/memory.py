"""Refusing a job before it allocates more memory than the machine has."""

import contextlib
import functools
import os
import sys
from pathlib import Path


@functools.cache
def memory_limit() -> int:
    """Bytes of physical memory, or the container's limit if that is lower."""
    limits = [sys.maxsize]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def require_memory(size: float, job: str, way_out: str) -> None:
    """Raise a MemoryError that names the job, its size in bytes and the way out."""
    if size > memory_limit():
        raise MemoryError(
            f"{job} needs {min(size, 1e300) / 1e9:,.4g} GB, and this machine has "
            f"{memory_limit() / 1e9:,.1f} GB. {way_out}"
        )
