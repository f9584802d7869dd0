"""Exports that load on first use, so that a program pays only for the parts that it needs."""

import importlib
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from kernelnb import collector


def _homes(code: CodeType) -> dict[str, str]:
    """The module of each name in the code's `from module import name` statements."""
    import dis

    homes, module = {}, ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            module = instruction.argval
        elif instruction.opname == "IMPORT_FROM":
            homes[instruction.argval] = module
    return homes


def exports() -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for the calling package.

    They carry out, a name at a time, the imports that it lists under `TYPE_CHECKING`. So programs
    and type checkers follow one list. It is read from bytecode, which needs no source file.
    """
    caller = sys._getframe(1)
    code, namespace = caller.f_code, caller.f_globals
    package = namespace["__name__"]

    def find(name: str) -> Any:
        home = _homes(code).get(name)
        if home is None:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with collector.paused():
            if home == package:
                return importlib.import_module(f"{package}.{name}")
            namespace[name] = getattr(importlib.import_module(home), name)
        return namespace[name]

    return find, lambda: sorted({*namespace, *_homes(code)})
