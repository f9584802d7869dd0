import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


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
