"""Nearest neighbours in a kernel's feature space."""
