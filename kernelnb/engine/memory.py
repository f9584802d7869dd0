"""Refusing a job before it allocates more memory than the machine has."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import psutil


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Linux's limits on this process's control group and on each group above it."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:
                mount, name = "sys/fs/cgroup", "memory.max"
            elif "memory" in controllers.split(","):
                mount, name = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
            else:
                continue
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                # A container sees only some of the folders, and "max" means no limit.
                with contextlib.suppress(OSError, ValueError):
                    yield int((root / mount / folder / name).read_text())


@functools.cache
def memory_limit(root: Path = Path("/")) -> int:
    """Bytes of physical memory, or the limit of a container or batch job if that is lower."""
    return min([psutil.virtual_memory().total, *_cgroup_limits(root)])


def require_memory(size: float, job: str, way_out: str) -> None:
    """Raise a MemoryError that names the job, its size in bytes and the way out."""
    if size > memory_limit():
        raise MemoryError(
            f"{job} needs {min(size, 1e300) / 1e9:,.4g} GB, and this machine has "
            f"{memory_limit() / 1e9:,.1f} GB. {way_out}"
        )
