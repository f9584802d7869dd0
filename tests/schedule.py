"""A pytest plugin that orders the tests so that nothing is compiled twice and no worker idles.

Each of two workers starts on its own half of the list, and then takes from the end of the other's.
One fills the compile cache, while the other runs tests that have no use for that cache.
"""

import pytest
from xdist.scheduler import WorkStealingScheduling

_INSTALLATION = "tests/dependability/test_installation.py::"
# The last of these checks what all before it have run.
_WARMUP_AND_ITS_CHECK = (
    _INSTALLATION + "test_warmup_compiles_everything",
    "tests/dependability/test_messy_data.py::test_every_form_gives_the_clean_result",
    "tests/dependability/test_messy_data.py::test_booleans",
    "tests/estimators/svm/",
    _INSTALLATION + "test_the_tests_so_far_ran_only_what_warmup_compiles",
)
_LONG = (
    "tests/dependability/test_interrupts.py",
    "tests/dependability/test_processes.py",
    "tests/scikit_learn/test_their_tests.py",
    "tests/surface/test_types.py",
    _INSTALLATION,
)
_FIRST = _WARMUP_AND_ITS_CHECK + _LONG
_OTHER_TARGETS = "tests/engine/test_other_targets.py"
RAN_OTHER_TESTS = pytest.StashKey[bool]()


def _rank(item):
    return next((n for n, name in enumerate(_FIRST) if item.nodeid.startswith(name)), len(_FIRST))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    # Not `--dist` in pytest's settings, which would make pytest-benchmark stop timing.
    return WorkStealingScheduling(config, log) if config.getoption("dist") == "load" else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    apart = [item for item in items if item.nodeid.startswith(_OTHER_TARGETS)]
    rest = sorted((item for item in items if item not in apart), key=_rank)
    middle = max(len(items) // 2, sum(_rank(item) < len(_FIRST) for item in rest))
    items[:] = rest[:middle] + apart + rest[middle:]


def pytest_runtest_setup(item):
    if not item.nodeid.startswith(_WARMUP_AND_ITS_CHECK):
        item.config.stash[RAN_OTHER_TESTS] = True
