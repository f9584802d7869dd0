"""scikit-learn's installed tests pass on our classes, except where the manual says they differ."""

import json
import os
import re
from pathlib import Path

import pytest
import sklearn

from tests.processes import ROOT, finish, start
from tests.scikit_learn.differences import DIFFERENCES, VERSION

MODULES = [
    "sklearn.svm.tests.test_svm",
    "sklearn.svm.tests.test_sparse",
    "sklearn.tests.test_kernel_ridge",
    "sklearn.decomposition.tests.test_kernel_pca",
    "sklearn.tests.test_kernel_approximation",
    "sklearn.gaussian_process.tests.test_gpr",
    "sklearn.gaussian_process.tests.test_gpc",
]
EXPECTED = {name: count for each in DIFFERENCES for name, count in each.tests.items()}
MANUAL = (ROOT / "docs" / "scikit-learn.md").read_text(encoding="utf-8")


def stated_counts():
    return map(int, re.search(r"Of the (\d+) that use one of them, (\d+) pass", MANUAL).groups())


def run_their_tests(file):
    settings = {name: None for name in os.environ if name.startswith(("SKLEARN_", "PYTEST_"))}
    arguments = [
        *("-c", os.devnull, "--rootdir", Path(sklearn.__file__).parent, "-q", "--tb=short"),
        *("-p", "no:cacheprovider", "-p", "tests.scikit_learn.swap", f"--outcomes={file}"),
    ]
    settings |= {"SKLEARN_SKIP_NETWORK_TESTS": 1, "OPENBLAS_NUM_THREADS": 1}
    finish(start("-m", "pytest", *arguments, "--pyargs", *MODULES, **settings))
    return json.loads(file.read_text())


@pytest.mark.skipif(
    not sklearn.__version__.startswith(f"{VERSION}."), reason="tests differ between versions"
)
def test_exactly_the_listed_tests_fail(tmp_path):
    outcomes = run_their_tests(tmp_path / "outcomes.json")
    failures = {name: traceback for name, traceback in outcomes.items() if traceback}
    found = {}
    for pattern in EXPECTED:
        matches = re.compile(re.escape(pattern).replace(r"\*", ".*")).fullmatch
        found[pattern] = len([failures.pop(name) for name in list(failures) if matches(name)])
    assert not failures, "\n\n".join(f"{name}\n{text}" for name, text in failures.items())
    # Whether a last bit differs depends on the processor.
    by_luck = {name for each in DIFFERENCES if "Rounding" in each.case for name in each.tests}
    assert {name for name in EXPECTED if found[name] != EXPECTED[name]} <= by_luck
    assert len(outcomes) == next(stated_counts())


def test_the_manual_agrees_with_the_list():
    table = MANUAL.split(f"## Differences from scikit-learn {VERSION}\n")[1].split("\n## ")[0]
    assert {each.case for each in DIFFERENCES} <= set(re.findall(r"(?m)^\| (.+?) \|", table))
    total, passing = stated_counts()
    assert total - passing == sum(EXPECTED.values())
