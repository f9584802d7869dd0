"""Write api.md from the public docstrings: `python docs/make_api.py`."""

import inspect
from pathlib import Path

import kernelnb as kn

PAGE = Path(__file__).with_name("api.md")


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return found.replace(parameters=bare, return_annotation=found.empty)


def members(cls):
    """The public members that kernelnb defines. Those of all kernels are under `Kernel`."""
    for name, member in inspect.getmembers(cls):
        function = member.fget if isinstance(member, property) else member
        is_ours = inspect.isfunction(function) and function.__module__.startswith("kernelnb")
        inherited = cls is not kn.Kernel and hasattr(kn.Kernel, name)
        if is_ours and not name.startswith("_") and not inherited and function.__doc__:
            call = "" if isinstance(member, property) else signature(function)
            yield f"- `{name}{call}`: {' '.join(inspect.getdoc(function).split())}"


def entry(name, thing):
    parts = [f"## {name}", f"`{name}{signature(thing)}`", inspect.getdoc(thing)]
    return [*parts, "\n".join(members(thing))] if inspect.isclass(thing) else parts


def reference():
    things = {name: getattr(kn, name) for name in kn.__all__}
    for module in (kn.verify, kn.plot):
        prefix = module.__name__.removeprefix("kernelnb.")
        things |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    parts = [part for name, thing in things.items() for part in entry(name, thing) if part]
    return (
        "\n\n".join(["# API reference", "Written by `make docs` from the docstrings.", *parts])
        + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
