"""Choosing landmarks, and fitting on them in passes over the rows."""
