"""The engine's and the solver's tests again, compiled for other processors and with checks."""

import pytest

from kernelnb.engine.host import FEATURES
from tests.processes import finish, run_code, start

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
GENERIC = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
CHECKED = {"NUMBA_BOUNDSCHECK": "1"}
SUITES = ["tests/engine/test_gram.py", "tests/solvers/test_svm.py"]
SUITES += ["tests/linalg", "tests/solvers/test_neighbors.py"]


@pytest.mark.parametrize(("target", "width"), [(AVX2, 32), (GENERIC, 16)], ids=["avx2", "generic"])
def test_other_processors(target, width):
    if target is AVX2 and "+avx2" not in FEATURES:
        pytest.skip("this processor cannot run AVX2")
    assert (
        run_code("from kernelnb.engine.host import *; print(REGISTER_BYTES)", **target)
        == f"{width}\n"
    )
    finish(start("-m", "pytest", "-qx", "tests/engine/test_elementary.py", *SUITES, **target))


def test_nothing_is_read_out_of_bounds():
    finish(start("-m", "pytest", "-qx", *SUITES, "tests/strings", **CHECKED))


def test_the_checked_mode_catches_a_vector_that_overhangs():
    code = """
        import numba, numpy as np, pytest
        from kernelnb.engine.simd.types import load, store
        copy = numba.njit(lambda a, at: store(a, 0, load(a, at)))
        copy(np.zeros(16), 8)
        with pytest.raises(IndexError):
            copy(np.zeros(16), 15)
    """
    run_code(code, **CHECKED)
