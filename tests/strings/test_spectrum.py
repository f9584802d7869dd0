from collections import Counter

import pytest
from numpy.testing import assert_allclose

import kernelnb as kn
from tests.strings.naive import products, random_strings, spectrum_features


def reverse_complement(word):
    return word.translate(str.maketrans("ACGTRYN", "TGCAYRN"))[::-1]


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("both_strands", [False, True])
@pytest.mark.parametrize("length", [1, 2, 5, [1, 3, 4], 45, [2, 200], 200])
def test_values_are_those_of_the_definition(rng, length, both_strands, normalize):
    X = random_strings(rng, "ACGT", [0, 1, 4, 30, 90, 90])
    Z = [X[4][10:70], reverse_complement(X[5]), "N" + X[4][1:], "", "ARYT"]
    canonical = (lambda w: min(w, reverse_complement(w))) if both_strands else (lambda w: w)
    both, kernel = X + Z, kn.Spectrum(length, normalize, both_strands)

    def features(string):
        counts = spectrum_features(string, length, canonical)
        return Counter({w: n for w, n in counts.items() if not both_strands or {*w} <= {*"ACGT"}})

    expected = products(features, both, both, normalize)
    cross, v = expected[: len(X), len(X) :], rng.random(len(Z))
    assert_allclose(kernel(both), expected, rtol=1e-13)
    assert_allclose(kernel(X, Z), cross, rtol=1e-13)
    assert_allclose(kernel(Z, X), cross.T, rtol=1e-13)
    assert_allclose(kernel.matvec(X, Z, v), cross @ v, rtol=1e-13)
    phi, names = kernel._features(both)
    assert_allclose((phi @ phi.T).toarray(), expected, rtol=1e-13)
    words = {word for string in both for word in features(string)}
    assert sorted(tuple(canonical(name)) for name in names) == sorted(words)


def test_features_are_named_counts():
    phi, names = kn.Spectrum([1, 2], normalize=False)._features(["abab", "b"])
    assert names == ["a", "b", "ab", "ba"]
    assert phi.toarray().tolist() == [[2, 2, 2, 1], [0, 1, 0, 0]]
    assert kn.Spectrum(2)._features([["new", "york"]])[1] == ["new york"]
    assert kn.Spectrum(2)._features([b"a\xff"])[1] == [r"a\xff"]
    assert kn.Spectrum(2, reverse_complement=True)._features(["TTG"])[1] == ["AA", "CA"]
