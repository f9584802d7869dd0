"""A kernel's own code gets its parameters by name, in whatever order `checks` lists them."""

import kernelnb as kn
from kernelnb import checks
from kernelnb.engine.symbols import Dot
from kernelnb.kernels.vector import VectorKernel


def test_a_vector_kernels_formula():
    class Affine(VectorKernel):
        checks = {"offset": checks.positive, "slope": checks.positive}

        def __init__(self, slope, offset):
            self._store(slope=slope, offset=offset)

        @staticmethod
        def formula(view, slope, offset):
            return slope * Dot(view) + offset

    assert Affine(slope=2, offset=5)([[2]]) == 13


def test_a_discrete_kernels_encoding():
    class Reordered(kn.Subsequence):
        checks = dict(reversed(kn.Subsequence.checks.items()))

    assert Reordered(2, 0.5, normalize=False)(["ab"]) == 0.5**4
