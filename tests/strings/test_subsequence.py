import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelnb as kn
from kernelnb.engine.strings.subsequence import choice, costs, features, matches, recursion
from kernelnb.engine.strings.subsequence.products import FeatureGram
from kernelnb.engine.strings.warmup import warmup
from tests.strings.naive import products, random_strings, subsequence_features


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("length", "decay"),
    [
        *((1, 0.5), (2, 1.0), (3, 0.3), (4, 0.9), (5, 0.5), (6, 0.01), (9, 0.7), (10, 0.7)),
        *(([1, 2], 0.4), ([3, 1], 1.0), ([2, 4], 0.2), (range(1, 6), 0.5), ([1, 5, 6, 10], 0.8)),
        *(([3, 4, 5], 0.6), ([4, 5], 0.6), ([3, 6, 7], 0.9), ([2, 3, 8], 0.3), ([5, 9], 0.7)),
    ],
)
def test_values_are_those_of_the_definition(algorithm, rng, length, decay, normalize):
    X = [*random_strings(rng, "ab", [0, 1, 4, 9, 11, 11]), "abcabcaabba", "cc"]
    Z = [*random_strings(rng, "ab", [11, 0, 5]), "abcab?aabba"]
    kernel = kn.Subsequence(length, decay, normalize)
    both = X + Z
    expected = products(lambda s: subsequence_features(s, length, decay), both, both, normalize)
    cross, v = expected[: len(X), len(X) :], rng.random((len(Z), 2))
    assert_allclose(kernel(both), expected, rtol=1e-12)
    assert_allclose(kernel(X, Z), cross, rtol=1e-12)
    assert_allclose(kernel(Z, X), cross.T, rtol=1e-12)
    assert_allclose(kernel.diag(both), expected.diagonal(), rtol=1e-12)
    assert_allclose(kernel.matvec(X, Z, v), cross @ v, rtol=1e-12)


def test_published_values():
    pair = ["science is organized knowledge", "wisdom is organized life"]
    values = [kn.Subsequence(n, 0.5)(pair)[0, 1] for n in range(1, 7)]
    assert_allclose(values, [0.8487, 0.580, 0.478, 0.439, 0.406, 0.370], atol=1e-3)
    assert kn.Subsequence(2, 0.3, False)(["car"], ["cat"]) == pytest.approx(0.3**4)
    assert kn.Subsequence(2, 0.3)(["car"], ["cat"]) == pytest.approx(1 / (2 + 0.3**2))
    phi, names = kn.Subsequence(3, 0.3, False)._features(["Nasdaq", "lass das"])
    assert_allclose(phi.toarray()[:, names.index("asd")], [0.3**3, 2 * 0.3**5])


@pytest.mark.parametrize(
    ("length", "decay"), [(3, 0.5), (range(1, 6), 0.5), (7, 0.05), ([2, 7], 0.99), (5, 1.0)]
)
def test_algorithms_agree_on_uneven_strings(force, rng, length, decay):
    strings = random_strings(rng, "acgt", [700, 333, 0, *rng.integers(1, 90, 30)])
    kernel, results = kn.Subsequence(length, decay), []
    for name in ("recursion", "matches", "features"):
        force(name)
        results.append(np.vstack([kernel(strings), kernel(strings[1:2], strings)]))
    assert_allclose(results[0], results[2], rtol=1e-11, atol=1e-100)
    assert_allclose(results[1], results[2], rtol=1e-11, atol=1e-100)


def test_a_large_block_takes_its_short_lengths_from_features(force, rng):
    strings = [*random_strings(rng, "abcdefghijklmnopqrst", [300] * 40), "rare?", "?!?"]
    queries, kernel = [*strings[:20], "new symbols?!"], kn.Subsequence(range(1, 6))
    slicing, every = kernel._operator(strings, None).scores, np.arange(len(strings))
    assert slicing.alphabet_for_short_lengths(every, every, True) == 22
    assert not slicing.alphabet_for_short_lengths(every[:1], every, False)
    found = np.vstack([kernel(strings), kernel(queries, strings)])
    force("recursion")
    assert_allclose(found, np.vstack([kernel(strings), kernel(queries, strings)]), rtol=1e-12)


def test_work_resumes_where_it_paused(algorithm, monkeypatch, rng):
    strings = random_strings(rng, "abc", [300, 120, 0, *[40] * 20])
    kernel = kn.Subsequence([2, 6], 0.6)
    expected = kernel(strings)
    monkeypatch.setattr(costs, "LONGEST_CALL", 3000.0)
    monkeypatch.setattr(costs, "JOB_SYMBOLS", 500)
    assert_allclose(kernel(strings), expected, rtol=1e-12)


def test_one_very_long_string(force, rng):
    long, short = random_strings(rng, "ab", [70_000]), random_strings(rng, "ab", [9, 30])
    kernel, results = kn.Subsequence(3, 0.9, normalize=False), []
    for name in ("recursion", "matches", "features"):
        force(name)
        results.append([*kernel(long, short)[0], *kernel(short[:1], long + short)[0]])
    assert_allclose(results[:2], [results[2]] * 2, rtol=1e-11)


def test_blocks_take_any_indices(algorithm, rng):
    strings = [*random_strings(rng, "ab", rng.integers(0, 30, 20)), "abcab", "cabac"]
    kernel = kn.Subsequence(3, 0.7)
    matrix, gram = kernel(strings), kernel._operator(strings, None)
    rows, columns, v = np.array([21, 3, 3, 20, 21]), np.array([20, 0, 20]), rng.random(3)
    assert_allclose(gram.block(rows, columns), matrix[np.ix_(rows, columns)], rtol=1e-12)
    assert_allclose(gram.square(rows), matrix[np.ix_(rows, rows)], rtol=1e-12)
    assert_allclose(gram.matvec(v, rows, columns), matrix[np.ix_(rows, columns)] @ v, rtol=1e-12)
    assert_array_equal(gram.square(), gram.square().T)


def test_threads_change_no_bit(algorithm, rng):
    strings, kernel = random_strings(rng, "abcd", rng.integers(0, 150, 50)), kn.Subsequence(4)
    with kn.thread_limit(1):
        alone = kernel(strings)
    with kn.thread_limit(3):
        assert_array_equal(kernel(strings), alone)


def test_bound_rows_serve_queries_from_several_threads(rng):
    kernel, strings = kn.Subsequence(2), random_strings(rng, "acgt", [50] * 200)
    model = kernel._bind(np.array(strings, object))
    queries = [random_strings(rng, letters, [30] * 5) for letters in ["ac", "acgtn", "xg"] * 4]

    def answer(query):
        return kernel._gram(kernel._bind(np.array(query, object)), model).block()

    with ThreadPoolExecutor(4) as pool:
        for query, values in zip(queries, pool.map(answer, queries), strict=True):
            assert_array_equal(values, kernel(query, strings))


def test_decay_one_on_long_strings_does_not_overflow(algorithm):
    # In a string of one letter, the only feature counts the ways to choose positions.
    strings = ["a" * 700, "a" * 450, "a" * 200]
    assert math.comb(700, 200) ** 2 > 10**330
    assert_allclose(kn.Subsequence(200, 1.0)(strings), 1, rtol=1e-11)
    unnormalized = kn.Subsequence(200, 1.0, normalize=False)
    assert_allclose(unnormalized(strings[:1], strings[2:]), float(math.comb(700, 200)), rtol=1e-11)
    with pytest.raises(ValueError, match=r"overflows.*normalize=True"):
        unnormalized(strings[:1], strings[:1])


def test_weights_beyond_rescaling_are_refused():
    with pytest.raises(ValueError, match=r"100,000 symbols.*Lower the length"):
        kn.Subsequence(200, 1.0)(["ab" * 50_000])


@pytest.mark.parametrize("decay", [1e-8, 1e-30, 1e-200, 5e-324])
@pytest.mark.parametrize("length", [2, 5, 14])
def test_small_decay_tends_to_the_spectrum_kernel(rng, decay, length):
    (stem,) = random_strings(rng, "acgt", [40])
    strings = [stem + tail for tail in random_strings(rng, "acgt", range(0, 60, 3))]
    expected = kn.Spectrum(length)(strings)
    assert_allclose(kn.Subsequence(length, decay)(strings), expected, rtol=1e-12 + 100 * decay)


@pytest.mark.parametrize("decay", [1e-25, 1e-200])
def test_features_survive_small_decay(force, rng, decay):
    force("features")
    strings = random_strings(rng, "ab", range(0, 60, 3))
    assert_allclose(kn.Subsequence(4, decay)(strings), kn.Spectrum(4)(strings), atol=1e-14)


def test_the_callers_subnormals_are_left_alone(algorithm):
    kn.Subsequence(2)(["abab", "baba"])
    assert np.float64(1e-308) / 1e3 > 0


def scores_of(kernel, rows):
    """The operator that computes the whole matrix."""
    scores, every = kernel._operator(rows, None).scores, np.arange(len(rows))
    return scores if isinstance(scores, FeatureGram) else scores.for_block(every, every, True)


def test_the_algorithm_is_chosen_by_cost(rng):
    dna = random_strings(rng, "ACGT", [60] * 300)
    dna[5], dna[9] = "N" + dna[5], dna[9] + "RN"
    chosen = scores_of(kn.Subsequence(range(1, 6)), dna)
    assert isinstance(chosen, FeatureGram)
    assert np.flatnonzero(chosen.rare_rows).tolist() == [5, 9]
    proteins = random_strings(rng, "ACDEFGHIKLMNPQRSTVWY", [100] * 30)
    assert isinstance(scores_of(kn.Subsequence(5), proteins), recursion.RecursionGram)
    words = rng.integers(0, 5000, (30, 200)).tolist()
    assert isinstance(scores_of(kn.Subsequence(3), words), matches.MatchesGram)


def test_features_too_many_to_keep_are_built_in_slices_for_large_blocks(monkeypatch, rng):
    strings, kernel = random_strings(rng, "abcdefghijkl", [300] * 150), kn.Subsequence(3)
    expected, every = kernel(strings), np.arange(150)
    monkeypatch.setattr(choice, "memory_limit", lambda: 5e5 / costs.FEATURE_MEMORY_FRACTION)
    scores = kernel._operator(strings, None).scores
    assert isinstance(scores.for_block(every, every, True), FeatureGram)
    assert isinstance(scores.for_block(every[:1], every, False), recursion.RecursionGram)
    assert_allclose(kernel(strings), expected, rtol=1e-12)


def test_nothing_compiles_after_warmup(algorithm):
    warmup()
    for rows in (["abcab", "", "bca"], [b"abab"], [[1, 2, 1], [2]]):
        kn.Subsequence([1, 7], 1)(rows, rows[:1])
        kn.Subsequence(2, np.float32(0.25))(rows)
    for function in (recursion._advance, matches._advance, features._read_rows):
        assert len(function.signatures) == 1


@pytest.mark.parametrize("length", [1, 3, [1, 2, 4], 9, [2, 40]])
@pytest.mark.parametrize("normalize", [False, True])
def test_features_are_those_of_the_definition(length, normalize):
    strings, kernel = ["banana", "", "an\0a", "x", "nab"], kn.Subsequence(length, 0.6, normalize)
    phi, names = kernel._features(strings)
    assert len(set(names)) == len(names) == phi.shape[1]
    for string, row in zip(strings, phi.toarray(), strict=True):
        expected = subsequence_features(string, length, 0.6)
        norm = math.hypot(*expected.values()) if normalize else 1
        found = {tuple(name): value for name, value in zip(names, row, strict=True) if value}
        assert found == pytest.approx({word: value / norm for word, value in expected.items()})


def test_too_many_features_are_refused(rng):
    with pytest.raises(MemoryError, match="feature map of subsequences of length 12"):
        kn.Subsequence(12)._features(random_strings(rng, "abcdefghijklmnopqrst", [300]))
