"""Warnings that point at the user's line, however deep in the library they arise."""

from __future__ import annotations

import sys
import warnings
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

# Ours, and those whose wrappers, pipelines and searches stand between the user and a fit.
_LIBRARIES = frozenset({"kernelnb", "sklearn", "joblib", "contextlib", "threading"})


class Location(NamedTuple):
    file: str
    line: int
    namespace: dict[str, Any]


# A pool thread has no user's frame on its stack, so it is told where its job was started.
inherited: ContextVar[Location | None] = ContextVar("inherited", default=None)


def location() -> Location:
    """The innermost line outside the libraries."""
    frame = sys._getframe(1)
    while _is_library(frame) and frame.f_back:
        frame = frame.f_back
    found = Location(frame.f_code.co_filename, frame.f_lineno, frame.f_globals)
    return (_is_library(frame) and inherited.get()) or found


def _is_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """`warnings.warn`, as if called from `location()`."""
    file, line, namespace = location()
    registry = namespace.setdefault("__warningregistry__", {})
    module = namespace.get("__name__", "<string>")
    warnings.warn_explicit(message, category, file, line, module, registry)
