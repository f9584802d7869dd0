"""The API reference: a page for each name in an `__all__`, and links to it from inline code."""

import importlib
import inspect
import pkgutil
from functools import cache
from types import ModuleType
from typing import Any

from docutils import nodes
from manual_pages import GENERATED, write
from sphinx import addnodes
from sphinx.application import Sphinx

import kernelnb

INTRODUCTION = """\
Every kernel has the methods of `Kernel`. Estimators also have those that scikit-learn's base
classes give, such as `get_params`, `set_params` and `score`.
"""


def public_modules() -> list[ModuleType]:
    """The package, and each module directly in it that has an `__all__`."""
    names = [found.name for found in pkgutil.iter_modules(kernelnb.__path__)]
    modules = [importlib.import_module(f"kernelnb.{name}") for name in names if name[0] != "_"]
    return [module for module in (kernelnb, *modules) if hasattr(module, "__all__")]


@cache
def public_names() -> dict[str, Any]:
    """Each public object by its dotted name. One that has several takes the first."""
    found: dict[int, tuple[str, Any]] = {}
    modules = public_modules()
    for module in modules:
        for name in sorted(module.__all__, key=str.lower):
            thing = getattr(module, name)
            if not any(thing is other for other in modules):
                found.setdefault(id(thing), (f"{module.__name__}.{name}", thing))
    return dict(found.values())


def section_of(path: str, thing: Any) -> str:
    module = path.rpartition(".")[0]
    if module != "kernelnb":
        return module
    if inspect.isclass(thing) and issubclass(thing, kernelnb.Kernel):
        return "Kernels"
    return "Estimators" if thing.__module__.startswith("kernelnb.estimators") else "Tools"


def own_members(cls: type) -> list[str]:
    """The public methods and properties that kernelnb defines, less those of every kernel."""
    is_kind_of_kernel = issubclass(cls, kernelnb.Kernel) and cls is not kernelnb.Kernel
    names = []
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if (
            (not name.startswith("_") or name == "__call__")
            and not (isinstance(member, property) and name.endswith("_"))  # under Attributes
            and owner.__module__.startswith("kernelnb")
            and (inspect.isroutine(member) or isinstance(member, property))
            and type(member).__name__ != "RequestMethod"  # scikit-learn's set_fit_request
            and not (is_kind_of_kernel and hasattr(kernelnb.Kernel, name))
        ):
            names.append(name)
    return names


def heading(title: str, rule: str) -> str:
    return f"{title}\n{rule * len(title)}\n"


def entry(path: str, thing: Any) -> str:
    module, _, name = path.rpartition(".")
    lines = [heading(path.removeprefix("kernelnb."), "="), f".. currentmodule:: {module}\n"]
    if inspect.isclass(thing):
        is_error = issubclass(thing, Exception)  # its bases say what catches it
        lines += [f".. autoclass:: {name}", "   :show-inheritance:\n" if is_error else ""]
        for member in own_members(thing):
            is_property = isinstance(inspect.getattr_static(thing, member), property)
            lines += [f"   .. auto{'property' if is_property else 'method'}:: {member}"]
    elif inspect.ismodule(thing):
        lines += [f".. automodule:: {thing.__name__}", "   :members:"]
    else:
        lines += [f".. auto{'function' if callable(thing) else 'data'}:: {name}"]
    return "\n".join(lines) + "\n"


def write_reference(app: Sphinx) -> None:
    sections: dict[str, list[str]] = {"Kernels": [], "Estimators": [], "Tools": []}
    for path, thing in public_names().items():
        sections.setdefault(section_of(path, thing), []).append(path)
        write(GENERATED / "api" / f"{path}.rst", entry(path, thing))
    lines = [heading("API reference", "="), INTRODUCTION]
    for title, paths in sections.items():
        lines += [heading(title, "-")]
        if title.startswith("kernelnb."):
            lines += [f".. automodule:: {title}\n", ".. currentmodule:: None\n"]
        lines += [".. autosummary::", "   :toctree:", "   :nosignatures:", ""]
        lines += [*(f"   ~{path}" for path in paths), ""]
    write(GENERATED / "api" / "index.rst", "\n".join(lines))


def link_names(app: Sphinx, page: nodes.document) -> None:
    """Link inline code such as `SVC`, `kn.SVC` or `RBF(gamma=1)` to that name's entry."""
    paths = {path.removeprefix("kernelnb."): path for path in public_names()}
    # A class is also known without its module. A function's bare name could mean anything.
    paths |= {
        p.rpartition(".")[2]: p for p, thing in public_names().items() if inspect.isclass(thing)
    }
    for code in list(page.findall(nodes.literal)):
        name = code.astext().partition("(")[0].removeprefix("kernelnb.").removeprefix("kn.")
        if name in paths and isinstance(code.parent, nodes.paragraph):
            link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=paths[name])
            code.replace_self(link)
            link += code


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_reference)
    app.connect("doctree-read", link_names)
