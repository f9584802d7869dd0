"""String kernels against strkernels, and whole corpora."""

import re

import numpy as np
import pytest
from sklearn import svm

import kernelnb as kn
from benchmarks import datasets
from benchmarks.answers import close
from benchmarks.peers import strings_peer

SAMPLES = [("splice", 1000, 500), ("scop_1.1_train", 200, 50), ("reuters4_train", 64, 100)]
# Of the corpora that are split at random.
TRAINING_ROWS = {"splice": 2400, "scop_1.1_train": 1750}


def sample(name, size):
    texts, _ = datasets.texts(name)
    return np.random.default_rng(0).permutation(texts)[: datasets.rows(size, 8)].astype(str)


def race_strings(race, job, kernel, texts, peers, target, equal=True):
    def check(ours, theirs):
        if theirs is None or not equal:
            return close(1e-10)(ours[:3], kernel(texts[:3], texts))
        return close(1e-10)(ours, theirs)

    race(job, lambda: kernel(texts), peers, check, target)


@pytest.mark.parametrize(("name", "size", "target"), SAMPLES)
def test_subsequence(race, name, size, target):
    texts = sample(name, size)
    peers = strings_peer(texts, "SubsequenceStringKernel", maxlen=5, ssk_lambda=0.5)
    job = f"Subsequence, lengths 1-5, {name} {size:,} x {size:,}"
    race_strings(race, job, kn.Subsequence(range(1, 6), 0.5), texts, peers, target)


@pytest.mark.parametrize(("name", "size", "_"), SAMPLES)
def test_spectrum(race, name, size, _):
    texts = sample(name, size)
    job = f"Spectrum, lengths 1-5, {name} {size:,} x {size:,}"
    # The peer counts only the letters ACGT, so values can agree only on rows without others.
    texts = (
        np.array([re.sub("[^ACGT]", "A", text) for text in texts]) if name == "splice" else texts
    )
    peers = strings_peer(texts, "SpectrumStringKernel", order=5)
    race_strings(race, job, kn.Spectrum(range(1, 6)), texts, peers, 10, equal=name == "splice")


@pytest.mark.parametrize(
    ("name", "kernel", "least"),
    [
        ("reuters4", kn.Subsequence(3, 0.5), 0.95),
        ("splice", kn.Subsequence(5, 0.5), 0.6),
        # Its own test file has 8 positives, too few to tell a good model from chance.
        ("scop_1.1_train", kn.Subsequence(3, 0.5), 0.95),
        ("scop_1.1_train", kn.Spectrum(3), 0.95),
    ],
    ids=str,
)
def test_corpus(race, name, kernel, least):
    if name in TRAINING_ROWS:
        X, y, X_test, y_test = datasets.split(*datasets.texts(name), TRAINING_ROWS[name])
    else:
        X, y, X_test, y_test = *datasets.texts(f"{name}_train"), *datasets.texts(f"{name}_test")
    chosen = np.random.default_rng(0).permutation(len(y))[: datasets.rows(len(y), 20)]
    X, y = X[chosen], y[chosen]
    if datasets.TOY:
        # So few rows teach little, so the bar is scikit-learn's score, less one test row.
        X_test, y_test = X_test[::50], y_test[::50]
        peer = svm.SVC(kernel="precomputed", C=10).fit(kernel(X), y)
        least = peer.score(kernel(X_test, X), y_test) - 1.5 / len(y_test)

    race(
        f"SVC(C=10) with {kernel!r}, train and test on {name}",
        lambda: kn.SVC(kernel=kernel, C=10).fit(X, y).score(X_test, y_test),
        {},
        lambda score, _: score >= least,
        note=lambda score, _: f"test accuracy {score:.3f}",
    )
