"""The compile cache's key changes with all the source that a module can reach, and no other."""

import ast
import importlib.util
import shutil
from pathlib import Path

import pytest

import kernelnb
from kernelnb.engine import fingerprint
from tests.processes import run_code

CALLER = """
from . import sibling
from ..package import exported
import kernelnb.plain as plain, os
from kernelnb.package import (  # a bracket (in a comment)
    listed as renamed,
)

def function():
    from kernelnb \\
        import local
"""
FILES = {
    "__init__.py": "",
    "deep/__init__.py": "",
    "deep/caller.py": CALLER,
    "package/__init__.py": "from .inner import exported",
}
REACHED = ["deep/sibling.py", "package/inner.py", "package/listed.py", "plain.py", "local.py"]


@pytest.mark.parametrize("is_zipped", [False, True])
def test_every_form_of_import_is_followed(is_zipped, tmp_path):
    def digest(changed):
        place = tmp_path / changed.replace("/", "-")
        files = FILES | dict.fromkeys([*REACHED, "unused.py"], "") | {changed: "x = 1"}
        for name, text in (
            files | {"fingerprint.py": Path(fingerprint.__file__).read_text()}
        ).items():
            (place / "kernelnb" / name).parent.mkdir(parents=True, exist_ok=True)
            (place / "kernelnb" / name).write_text(text)
        path = shutil.make_archive(place, "zip", place) if is_zipped else place
        code = "from kernelnb.fingerprint import *; print(source_digest('kernelnb.deep.caller'))"
        return run_code(code, cwd=tmp_path, PYTHONPATH=path)

    unchanged = digest("unused.py")
    assert digest("also_unused.py") == unchanged
    for name in REACHED:
        assert digest(name) != unchanged, name


def test_no_import_that_the_parser_finds_is_missed():
    root = Path(kernelnb.__file__).parent
    files = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in root.rglob("*.py")
    }
    for module, path in files.items():
        package, names = ".".join(path.parent.relative_to(root.parent).parts), set()
        tree = ast.parse(path.read_bytes())
        tree.body = [n for n in tree.body if not ast.unparse(n).startswith("if TYPE_CHECKING:")]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                parent = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                names |= {parent, *(f"{parent}.{alias.name}" for alias in node.names)}
        assert names & files.keys() <= set(fingerprint.dependencies(module)), module


def test_compiled_code_does_not_depend_on_the_exports():
    reached = fingerprint.dependencies("kernelnb.solvers.svm.smo")
    assert "kernelnb" in reached and "kernelnb.estimators.svc" not in reached
