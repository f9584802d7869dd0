"""Compilation, and a disk cache that survives upgrades, races, damage and read-only installs.

Each compiled signature is one checksummed file, written by atomic rename and named after a digest
of everything that shapes its code, so there is no index to lock and nothing can go stale.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, config, serialize
from numba.core.runtime import rtsys

import kernelnb
from kernelnb import collector
from kernelnb.engine.fingerprint import source_digest
from kernelnb.engine.host import BOUNDS_CHECKED

_PACKAGE = Path(kernelnb.__file__).parent
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def cache_folders() -> list[Path]:
    """Where compiled code is looked for; it is written to the first that allows it."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "kernelnb")]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [_PACKAGE / "__pycache__" / "compiled", Path(home, "kernelnb")]


def writable_cache_folder() -> Path:
    for folder in cache_folders():
        if os.access(folder, os.W_OK):
            return folder
    raise OSError(f"Cannot write to {cache_folders()}. Set NUMBA_CACHE_DIR to a writable folder.")


class _DiskCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.module, self.name = function.__module__, function.__name__
        # Read on import: by the first call, an upgrade may have replaced the files.
        self.source = source_digest(self.module)

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        identity = (
            (self.module, self.source, kernelnb.__version__, str(signature)),
            (codegen.magic_tuple(), BOUNDS_CHECKED, numba.__version__, sys.version),
        )
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        return [folder / f"{self.name}-{digest}.bin" for folder in cache_folders()]

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(signature, context.codegen()):
            with contextlib.suppress(OSError):
                content = path.read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    rtsys.initialize(context)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        payload = serialize.dumps(result._reduce())
        for path in self._paths(signature, result.codegen):
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
                return


def compiled(function: Callable[..., Any]) -> Any:
    """A module-level function that Python calls. It releases the GIL and is cached on disk.

    Callers pass in every buffer: without Numba's allocator there is no reference counting.
    """
    dispatcher = numba.njit(**_OPTIONS, _nrt=False)(function)
    dispatcher._cache = _DiskCache(function)
    dispatcher.compile = collector.paused()(dispatcher.compile)
    return dispatcher


def subroutine(function: Callable[..., Any]) -> Any:
    """A function that only compiled code calls."""
    return numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A named part of its one compiled caller. A subroutine would have its callees optimised again,
    which lengthens a cold start."""
    return numba.njit(**_OPTIONS, _nrt=False, inline="always")(function)
