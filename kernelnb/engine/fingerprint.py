"""A digest of the source that a module's compiled code can depend on, without importing it."""

import contextlib
import functools
import hashlib
import importlib.util
import pkgutil
import re
from collections.abc import Iterator

_ROOT = __name__.partition(".")[0]
# Parsing the files would take many times longer. A false match only adds a file to the digest.
_IMPORT = re.compile(r"\n[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)")
# Such imports never run. The package's own list would put every module in every digest.
_FOR_TYPE_CHECKERS = re.compile(r"\nif TYPE_CHECKING:(\s*\n[ \t]+\S.*)+")


@functools.cache
def _read(module: str) -> tuple[bytes, str] | None:
    """The source and the package of one of our modules, from a folder or a zip file."""
    root, _, inner = module.partition(".")
    if root == _ROOT:
        path = inner.replace(".", "/")
        for file, package in (
            (f"{path}/__init__.py".lstrip("/"), module),
            (f"{path}.py", module.rpartition(".")[0]),
        ):
            with contextlib.suppress(OSError):
                return pkgutil.get_data(_ROOT, file) or b"", package
    return None


def _imported_names(source: bytes, package: str) -> Iterator[str]:
    """The full name of all that the source imports, at its top or within functions."""
    text = re.sub(r"#.*|\\\r?\n", "", f"\n{source.decode()}")
    for origin, names in _IMPORT.findall(_FOR_TYPE_CHECKERS.sub("", text)):
        parent = importlib.util.resolve_name(origin, package)
        if parent:
            yield parent
        for name in re.findall(r"[\w.]+", names):
            yield f"{parent}.{name}".lstrip(".")


@functools.cache
def _imports(module: str) -> list[str]:
    found = _read(module)
    return list(filter(_read, dict.fromkeys(_imported_names(*found)))) if found else []


def dependencies(module: str) -> list[str]:
    """The module and all of this package that it imports, directly or not."""
    modules = [module]
    for current in modules:
        modules.extend(name for name in _imports(current) if name not in modules)
    return modules


@functools.cache
def source_digest(module: str) -> str:
    """Changes with the source of any of the `dependencies`, so callees and constants count."""
    digest = hashlib.sha256()
    for source, _ in filter(None, map(_read, dependencies(module))):
        digest.update(source)
    return digest.hexdigest()
