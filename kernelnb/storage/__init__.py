"""Saving and loading kernels and models as arrays and JSON."""
