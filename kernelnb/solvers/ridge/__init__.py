"""Exact ridge regression, and what is built on it."""
