import functools
import gc
import inspect
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, for the controller to find)
import threadpoolctl
from hypothesis import settings

from kernelnb import collector

# Otherwise each of the many child processes compiles the package's source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    config.pluginmanager.import_plugin("tests.schedule")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The modules and tests last until the end, so the garbage collector need not visit them."""
    with collector.paused():
        result = yield
        gc.freeze()
    return result


@pytest.fixture(scope="session")
def blas_controller():
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@functools.cache
def mentions_threads(test):
    return "thread" in test.__module__ + inspect.getsource(test)


@pytest.fixture(autouse=True)
def one_blas_thread(request, blas_controller):
    """BLAS's idle threads spin on the other worker's core. Tests about threads keep them."""
    with blas_controller.limit(limits=None if mentions_threads(request.function) else 1):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data_file():
    """The path of a real data set, which is not part of the repository; skips if it is missing."""
    folder = Path(os.environ.get("KERNELNB_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def locate(name):
        if not (folder / name).exists():
            pytest.skip(f"{name} is not in {folder}")
        return folder / name

    return locate


@pytest.fixture
def housing(data_file, rng):
    """The rows and targets of the California housing data, shuffled and unscaled."""
    with np.load(data_file("california_housing.npz")) as data:
        rows = rng.permutation(len(data["y"]))
        return data["X"][rows], data["y"][rows]
