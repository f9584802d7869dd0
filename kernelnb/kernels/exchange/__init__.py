"""Kernels from and for `sklearn.gaussian_process`."""
