"""Statements 13 to 16: kernels on strings and sets, as polynomials in the decay λ."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import kernelnb as kn
from verify.support import dot, equal, evaluate

POLYNOMIALS, LAMBDA = sympy.ring("lambda", sympy.ZZ)
(DECAY,) = POLYNOMIALS.symbols


def phi(s, n):
    found = defaultdict(lambda: POLYNOMIALS.zero)
    for indices in itertools.combinations(range(len(s)), n):
        found["".join(s[i] for i in indices)] += LAMBDA ** (indices[-1] - indices[0] + 1)
    return found


def by_definition(s, t, n):
    of_t = phi(t, n)
    return sum((value * of_t[u] for u, value in phi(s, n).items()), POLYNOMIALS.zero)


def by_recursion(matches, n, decay, gap=None):
    """Lodhi et al.'s recursion. matches[i][j] is 1 where s[i] = t[j], and 0 elsewhere."""
    gap, zero = decay if gap is None else gap, 0 * decay
    rows, columns = range(len(matches)), range(len(matches[0]))
    # prefixes[i, j] is K' of s[:i] and t[:j]: spans are measured to the ends of the prefixes.
    prefixes = defaultdict(lambda: zero + 1)
    for _ in range(n - 1):
        shorter, prefixes = prefixes, defaultdict(lambda: zero)
        for i in rows:
            running = zero
            for j in columns:
                running = gap * running + decay**2 * matches[i][j] * shorter[i, j]
                prefixes[i + 1, j + 1] = decay * prefixes[i, j + 1] + running
    return sum((decay**2 * matches[i][j] * prefixes[i, j] for i in rows for j in columns), zero)


def recursion(s, t, n):
    return by_recursion([[int(a == b) for b in t] for a in s], n, LAMBDA)


def at_half(polynomial):
    return evaluate(polynomial.as_expr(), (DECAY, 0.5))


def test_13_subsequence_features():
    """φᵤ(s) sums λ^(last - first + 1) over the index sequences at which s spells u.

    Kₙ(s, t) = Σᵤ φᵤ(s)φᵤ(t), over the words of exactly n letters.

    Covers: all λ, for the two strings here.
    """
    texts = ["Nasdaq", "lass das"]
    assert [phi(s, 3)["asd"] for s in texts] == [LAMBDA**3, 2 * LAMBDA**5]
    kernel = kn.Subsequence(3, 0.5, normalize=False)
    assert_allclose(kernel(texts)[0, 1], at_half(by_definition(*texts, 3)))
    up_to_three = sum(by_definition(*texts, n) for n in (1, 2, 3))
    assert not np.isclose(kernel(texts)[0, 1], at_half(up_to_three))
    features, names = kernel.feature_map(texts, return_names=True)
    assert_allclose(features.toarray(), [[at_half(phi(s, 3)[u]) for u in names] for s in texts])


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_14_the_recursion_equals_the_sum(n):
    """The O(n|s||t|) recursion equals that sum, as a polynomial in λ.

    Covers: all λ and n from 1 to 4, for all strings of up to 5 and 6 letters over any alphabet.
    Each match of two letters is a variable; a shorter string is one whose end matches nothing.
    """
    names = [f"m{i}_{j}" for i in range(5) for j in range(6)]
    _, decay, *variables = sympy.ring(["lambda", *names], sympy.ZZ)
    matches = [variables[6 * i : 6 * i + 6] for i in range(5)]
    total = sum(
        decay ** (left[-1] - left[0] + right[-1] - right[0] + 2)
        * sympy.prod(matches[i][j] for i, j in zip(left, right, strict=True))
        for left in itertools.combinations(range(5), n)
        for right in itertools.combinations(range(6), n)
    )
    assert by_recursion(matches, n, decay) == total
    if n > 1:  # a single letter has no gaps to get wrong
        assert by_recursion(matches, n, decay, gap=1) != total

    texts = ["abcab", "bacbab", "aaaaa", "ab"]
    assert recursion(*texts[:2], n) == by_definition(*texts[:2], n)
    expected = [[at_half(recursion(s, t, n)) for t in texts] for s in texts]
    assert_allclose(kn.Subsequence(n, 0.5, normalize=False)(texts), expected)


def normalised(s, t, n):
    st, ss, tt = (recursion(*pair, n).as_expr() for pair in ((s, t), (s, s), (t, t)))
    return st / sympy.sqrt(ss * tt)


def test_15_car_and_cat():
    """K₂("car", "cat") = λ⁴. Normalised, it is the cosine of the features: 1 / (2 + λ²).

    Covers: all λ > 0.
    """
    assert recursion("car", "cat", 2) == LAMBDA**4
    decay = sympy.Symbol("decay", positive=True)
    cosine = sympy.factor(normalised("car", "cat", 2).subs(DECAY, decay), deep=True)
    assert equal(cosine, 1 / (2 + decay**2))
    assert not equal(cosine, 1 / (2 - decay**2))
    assert_allclose(kn.Subsequence(2, 0.3)(["car"], ["cat"]), evaluate(cosine, (decay, 0.3)))


@pytest.mark.parametrize(
    ("n", "value"), [(1, 0.8487), (2, 0.580), (3, 0.478), (4, 0.439), (5, 0.406), (6, 0.370)]
)
def test_15_the_published_example(n, value):
    """λ = 0.5 gives the values of Lodhi et al. (2002) for n = 2…6.

    They print 0.580 for n = 1 too, where the definition gives 0.8487.

    Covers: this pair of sentences.
    """
    texts = ["science is organized knowledge", "wisdom is organized life"]
    exact = evaluate(normalised(*texts, n), (DECAY, 0.5))
    assert abs(exact - value) < 0.001
    assert_allclose(kn.Subsequence(n, 0.5)(texts)[0, 1], exact)


def test_16_the_subset_kernel():
    """2^|A ∩ B| is the inner product of the indicator vectors of all subsets.

    With aᵢ = 1 if i is in A and 0 if not, the inner product is ∏ (1 + aᵢbᵢ): a 2 per shared member.

    Covers: all subsets of four members.
    """
    a, b = sympy.symbols("a:4"), sympy.symbols("b:4")
    subsets = [each for size in range(5) for each in itertools.combinations(range(4), size)]
    of_a, of_b = ([sympy.prod(row[i] for i in each) for each in subsets] for row in (a, b))
    product = sympy.prod(1 + p * q for p, q in zip(a, b, strict=True))
    assert equal(dot(of_a, of_b), product)
    assert not equal(dot(of_a[1:], of_b[1:]), product)  # without the empty set

    inner = sympy.lambdify((a, b), product)
    bits, sets = [[i in each for i in range(4)] for each in subsets], list(map(set, subsets))
    expected = [[inner(p, q) for q in bits] for p in bits]
    assert expected == [[2 ** len(A & B) for B in sets] for A in sets]
    assert_allclose(kn.Subset()(sets), expected)
