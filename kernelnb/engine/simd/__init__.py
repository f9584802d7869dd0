"""SIMD vectors as Numba types, and arithmetic on their lanes."""
