"""The definitions, written as slowly and plainly as possible."""

import itertools
from collections import Counter

import numpy as np


def subsequence_features(string, lengths, decay):
    features = Counter()
    for length in np.atleast_1d(lengths):
        for chosen in itertools.combinations(range(len(string)), length):
            features[tuple(string[i] for i in chosen)] += decay ** (chosen[-1] - chosen[0] + 1)
    return features


def spectrum_features(string, lengths, canonical=lambda word: word):
    return Counter(
        tuple(canonical(string[start : start + length]))
        for length in np.atleast_1d(lengths)
        for start in range(len(string) - length + 1)
    )


def products(features_of, X, Z, normalize=False):
    def dot(a, b):
        return sum(value * b[word] for word, value in a.items())

    def value(a, b):
        return dot(a, b) / ((dot(a, a) * dot(b, b)) ** 0.5 or 1) if normalize else dot(a, b)

    left, right = ([features_of(row) for row in rows] for rows in (X, Z))
    return np.array([[value(a, b) for b in right] for a in left], float)


def random_strings(rng, alphabet, lengths):
    return ["".join(rng.choice(list(alphabet), length)) for length in lengths]
