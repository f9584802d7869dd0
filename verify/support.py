"""What the entries share: symbolic rows and matrices, and the step from symbols to numbers."""

import numpy as np
import sympy

GAMMA = sympy.Symbol("gamma", positive=True)


def vector(name, size):
    return sympy.Matrix(sympy.symbols(f"{name}:{size}", real=True))


def matrix(name, rows, columns):
    return sympy.Matrix(rows, columns, lambda i, j: sympy.Symbol(f"{name}{i}_{j}", real=True))


def symmetric(name, size):
    entries = matrix(name, size, size)
    return sympy.Matrix(size, size, lambda i, j: entries[min(i, j), max(i, j)])


def dot(a, b):
    return sum(p * q for p, q in zip(a, b, strict=True))


def equal(a, b):
    """Whether two expressions or matrices are the same for all values of their symbols."""
    differences = a - b if isinstance(a, sympy.MatrixBase) else [sympy.sympify(a - b)]
    return all(sympy.expand(d) == 0 or sympy.simplify(d) == 0 for d in differences)


def evaluate(expression, *assignments):
    """The floats of an expression or matrix, given pairs of symbols and values of equal shape."""
    values = {
        symbol: sympy.Float(value, 30)
        for symbols, numbers in assignments
        for symbol, value in zip(np.ravel(symbols), np.ravel(numbers).tolist(), strict=True)
    }
    return np.array(expression.xreplace(values), float).squeeze()


def features(phi, X):
    """A symbolic map's values on rows of numbers."""
    x = vector("x", X.shape[1])
    symbolic = sympy.Matrix(phi(tuple(x)))
    return np.array([evaluate(symbolic, (x, row)) for row in X]).reshape(len(X), -1)


def points(size, width, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (size, width))
