"""Docstring entries that several classes share are written once, in `entries`.

In a Parameters, Attributes or Returns section, a line of bare names, such as ``kernel, gamma``,
stands for those names' shared entries. Editors show that line, and `help` and the manual show the
entries, with each default taken from the signature.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from kernelnb.docstrings.entries import COMMON, Entries

Class = TypeVar("Class", bound=type)

# A line of names with neither a heading's rule nor a description below it.
_BARE_NAMES = re.compile(r"^\w+(?:, \w+)*$(?!\n[- ])", re.MULTILINE)


def _defaults(function: Any) -> dict[str, Any]:
    """Read from the code, since `inspect.signature` would take most of this module's time."""
    function = inspect.unwrap(function)
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    last = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return dict(last) | (function.__kwdefaults__ or {})


def _expanded(text: str, function: Any, entries: Entries) -> str:
    defaults = _defaults(function)

    def entry(name: str) -> str:
        kind, description = entries[name]
        default = f", default={defaults[name]!r}".replace("'", '"') if name in defaults else ""
        return f"{name} : {kind}{default}\n    " + description.replace("\n", "\n    ")

    sections, *examples = inspect.cleandoc(text).partition("\nExamples\n")
    sections = _BARE_NAMES.sub(lambda line: "\n".join(map(entry, line[0].split(", "))), sections)
    return "".join([sections, *examples])


def documented(*families: Entries) -> Callable[[Class], Class]:
    """Expand the shared entries of a class and its methods. A family's replace the common ones."""
    entries = {name: entry for table in (COMMON, *families) for name, entry in table.items()}

    def expand(cls: Any) -> Any:
        for name, member in [("", cls), *vars(cls).items()]:
            function = cls.__init__ if member is cls else inspect.unwrap(member)
            text = member.__doc__ or ""  # `python -OO` drops docstrings
            if inspect.isfunction(function) and "----\n" in text:
                member.__doc__ = _expanded(text, function, entries)
                while name and hasattr(member, "__wrapped__"):  # each decorator has a copy
                    member.__wrapped__.__doc__, member = member.__doc__, member.__wrapped__
        return cls

    return expand
