"""Importing and compiling leave the garbage collector as they found it."""

import gc

import pytest
from numba.core.errors import TypingError

from kernelnb.engine.jit import compiled


@pytest.mark.parametrize("is_enabled", [True, False])
def test_a_failed_compilation_restores_the_collector(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        with pytest.raises(TypingError):
            compiled(lambda number: number.missing)(1)
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
