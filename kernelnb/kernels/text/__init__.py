"""Formulas as text: reading them, and printing them as LaTeX."""
