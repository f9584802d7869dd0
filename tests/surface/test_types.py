"""Type checkers see the public names, and programs load only those that they use."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import kernelnb as kn
from tests.processes import ROOT

PROGRAM = Path(__file__).with_name("user_program.py")


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


def test_mypy_finds_each_mistake_and_nothing_else():
    lines = enumerate(PROGRAM.read_text(encoding="utf-8").splitlines(), 1)
    marked = {(str(n), line.split()[-1]) for n, line in lines if "# error:" in line}
    # As for an installed package, only the user's own file is reported on.
    report = python("-m", "mypy", "--follow-imports=silent", str(PROGRAM))
    found = set(re.findall(r":(\d+): error: .*\[([\w-]+)\]$", report.stdout, re.MULTILINE))
    assert marked and found == marked, report.stdout + report.stderr


@pytest.mark.parametrize("package", [kn, kn.verify, kn.plot], ids=lambda each: each.__name__)
def test_programs_and_checkers_get_the_same_names(package):
    values = {name: getattr(package, name) for name in dir(package)}
    ours = {n for n, v in values.items() if getattr(v, "__module__", "").startswith("kernelnb.")}
    assert {name for name in ours if not name.startswith("_")} == set(package.__all__)
    assert not hasattr(package, "SCV")


def test_importing_loads_no_dependency():
    code = "import sys, kernelnb; kernelnb.verify, dir(kernelnb); print(*sys.modules)"
    loaded = set(python("-c", code).stdout.split())
    assert "kernelnb.verify" in loaded and not loaded & {"numba", "numpy", "sklearn", "sympy"}
