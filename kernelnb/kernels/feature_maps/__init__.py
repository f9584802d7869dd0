"""Explicit features, read off a kernel's expression."""
