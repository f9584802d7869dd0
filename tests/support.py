"""Measurements and comparisons that several test files share."""

import tracemalloc

import numpy as np
from numpy.testing import assert_allclose

from kernelnb.engine.operators.gram import Gram


def assert_close(found, expected, share=1e-6):
    """The shapes are equal, and no error passes `share` of the largest expected value."""
    assert found.shape == expected.shape, (found.shape, expected.shape)
    assert_allclose(found, expected, rtol=0, atol=share * np.abs(expected).max())


def scores(model, X):
    """A classifier's decision values, or a regressor's predictions."""
    return getattr(model, "decision_function", model.predict)(X)


def peak_bytes(job):
    """The most memory that `job()` holds at once. Compile first, as the compiler's counts too."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def record_calls(monkeypatch, owner, name):
    """A list that gains the positional arguments of each call, to show that a route ran."""
    calls, function = [], getattr(owner, name)

    def recording(*arguments, **options):
        calls.append(arguments)
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, recording)
    return calls


def precisions(monkeypatch, job):
    """What `job()` returns, and the types in which it computed kernel values."""
    calls = [record_calls(monkeypatch, Gram, name) for name in ("block", "matvec")]
    return job(), {np.dtype(gram.dtype).name for each in calls for gram, *_ in each}
