"""Compiled evaluation of kernels: SIMD, statistics, programs, threads and the compile cache."""
