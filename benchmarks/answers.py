"""Checks that a timed answer is the peer's."""

import numpy as np


def close(tolerance):
    """Within a share of the peer's largest value, on a sample of rows."""

    def check(ours, theirs):
        ours, theirs = (np.asarray(a)[:: 1 + len(a) // 500] for a in (ours, theirs))
        return np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()

    return check


def same_labels(ours, theirs):
    return np.count_nonzero(ours != theirs) <= max(1, 0.01 * len(ours))


def agree(ours, theirs):
    """Labels or values of SVMs. At tol=0.001, peers differ from each other by about this much."""
    is_continuous = ours.dtype.kind == "f" and (ours % 1).any()
    return (close(0.01) if is_continuous else same_labels)(ours, theirs)


def predicts_alike(X, tolerance=None):
    check = agree if tolerance is None else close(tolerance)
    return lambda ours, theirs: check(ours.predict(X), theirs.predict(X))


def scores_as_well(X, y, slack):
    return lambda ours, theirs: ours.score(X, y) >= theirs.score(X, y) - slack
