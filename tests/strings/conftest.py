import pytest

from kernelnb.engine.strings.subsequence import choice, costs
from kernelnb.engine.strings.subsequence.blockwise import SlicingGram
from kernelnb.engine.strings.subsequence.matches import MatchesGram
from kernelnb.engine.strings.subsequence.recursion import RecursionGram

# What forces each algorithm: the pairwise one, how many rare symbols get no features, and slicing.
ALGORITHMS = {
    "recursion": (RecursionGram, None, False),
    "recursion for the longer lengths": (RecursionGram, None, False),
    "matches": (MatchesGram, None, False),
    "features": (RecursionGram, 0, False),
    "features of common symbols": (RecursionGram, 1, False),
    "slices": (RecursionGram, 0, True),
    "slices of common symbols": (MatchesGram, 1, True),
}


@pytest.fixture
def force(monkeypatch):
    def choose(name):
        pairwise, left_out, in_slices = ALGORITHMS[name]

        def best_alphabet(lengths, work, rows_held, leftover, sliced=False):
            if left_out is None or sliced != in_slices:
                return 0, 0.0
            return max(len(leftover) - 1 - left_out, 0), 0.0

        def short_alphabet(gram, *_):
            short, long = gram.x.weights.split(costs.LONGEST_SHORT_LENGTH)
            splits = "longer lengths" in name and short.lengths and long.lengths
            return len(gram.x.text.vocabulary) if splits else 0

        monkeypatch.setattr(SlicingGram, "alphabet_for_short_lengths", short_alphabet)
        monkeypatch.setattr(choice, "pairwise", pairwise)
        monkeypatch.setattr(choice, "best_alphabet", best_alphabet)
        monkeypatch.setattr(costs, "SMALLEST_SLICED_BLOCK", 0)

    return choose


@pytest.fixture(params=ALGORITHMS)
def algorithm(request, force):
    force(request.param)
    return request.param
