import pytest

from kernelnb.engine.strings import subsequence
from kernelnb.engine.strings.matches import MatchesGram
from kernelnb.engine.strings.recursion import RecursionGram

# Each algorithm, as the choices that force it: the pairwise one, and how many symbols to list.
ALGORITHMS = {
    "recursion": (RecursionGram, lambda symbols: 0),
    "matches": (MatchesGram, lambda symbols: 0),
    "features": (RecursionGram, lambda symbols: symbols),
    "features of common symbols": (RecursionGram, lambda symbols: max(symbols - 1, 0)),
}


@pytest.fixture
def force(monkeypatch):
    def choose(name):
        pairwise, size = ALGORITHMS[name]
        monkeypatch.setattr(subsequence, "choose_pairwise", pairwise)
        monkeypatch.setattr(
            subsequence, "choose_alphabet_size", lambda *arguments: size(len(arguments[-1]) - 1)
        )

    return choose


@pytest.fixture(params=ALGORITHMS)
def algorithm(request, force):
    force(request.param)
    return request.param
