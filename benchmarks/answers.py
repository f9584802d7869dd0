"""Checks that a timed answer is the peer's."""

import numpy as np


def close(tolerance):
    """Within a share of the peer's largest value, on a sample of rows."""

    def check(ours, theirs):
        ours, theirs = (np.asarray(a)[:: 1 + len(a) // 500] for a in (ours, theirs))
        return np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()

    return check


def same_labels(ours, theirs):
    return np.mean(ours == theirs) >= 0.99


def predicts_alike(X, tolerance):
    return lambda ours, theirs: close(tolerance)(ours.predict(X), theirs.predict(X))


def scores_as_well(X, y, slack):
    return lambda ours, theirs: ours.score(X, y) >= theirs.score(X, y) - slack
