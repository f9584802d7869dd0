"""Explicit subsequence features: a column for every word over a small alphabet.

Words are numbered with their last letter as the most significant digit, so that appending a letter
to all words of one length is one contiguous addition.
"""

import itertools
import math
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.engine import threads
from kernelnb.engine.jit import compiled, subroutine
from kernelnb.engine.lanes import Lanes, fma
from kernelnb.engine.memory import require_memory
from kernelnb.engine.simd import Memory, aligned, traced
from kernelnb.engine.strings import costs
from kernelnb.engine.strings.costs import LANES
from kernelnb.engine.strings.explicit import BYTES_PER_NAME, WordIndex
from kernelnb.engine.strings.jobs import cuts
from kernelnb.engine.strings.passes import scale_register
from kernelnb.engine.strings.sequences import Sequences, starts_of
from kernelnb.engine.strings.subnormals import (
    FLUSH_SUBNORMALS,
    extend_float_mode,
    restore_float_mode,
)
from kernelnb.engine.strings.weights import Weights

# Smaller features count as 0, so that no product of two is subnormal.
_NEGLIGIBLE = 2.0**-510


@traced
def _add_register(target: Memory, to: Lanes, source: Memory, at: Lanes, factor: Lanes) -> None:
    target.store(to, fma(source.load(at), factor, target.load(to)))


@subroutine
def _add(
    target: np.ndarray, to: int, source: np.ndarray, at: int, count: int, factor: float
) -> None:
    step = 0
    while step + LANES <= count:
        _add_register(target, to + step, source, at + step, factor)
        step += LANES
    while step < count:
        target[np.uint64(to + step)] += factor * source[np.uint64(at + step)]
        step += 1


@compiled
def _read_symbols(
    digits: np.ndarray,
    starts: np.ndarray,
    begin: int,
    end: int,
    levels: np.ndarray,
    factors: np.ndarray,
    decay: float,
    prefixes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Read the symbols from `begin` to `end` into the features of the rows that they belong to.

    `prefixes` weighs each word that is shorter than the longest, decayed up to the present symbol.
    Row l of `levels` has the number of words of length l, their place among the prefixes, and the
    place among the features of the words of length l + 1.
    """
    mode = extend_float_mode(FLUSH_SUBNORMALS)
    top = len(factors) - 1
    for row in range(len(out)):
        features, first, stop = out[row], max(begin, starts[row]), min(end, starts[row + 1])
        if first == starts[row] and first < stop:
            prefixes[:] = 0.0
            prefixes[0] = 1.0
        for position in range(first, stop):
            digit = digits[position]
            for level in range(top, -1, -1):
                count, at = levels[level, 0], levels[level, 1]
                if digit >= 0 and factors[level] != 0:
                    to = levels[level, 2] + digit * count
                    _add(features, to, prefixes, at, count, factors[level])
                if digit >= 0 and level < top:
                    _add(prefixes, levels[level + 1, 1] + digit * count, prefixes, at, count, 1.0)
                for step in range(0, count if level else 0, LANES):
                    scale_register(prefixes, at + step, decay)
        if first < stop and stop == starts[row + 1]:
            for column in range(len(features)):
                features[column] = features[column] if features[column] > _NEGLIGIBLE else 0.0
    restore_float_mode(mode)


def dense_features(
    digits: np.ndarray, starts: np.ndarray, size: int, weights: Weights, seed: float
) -> np.ndarray:
    """The features over an alphabet of `size` digits. A negative digit only widens gaps."""
    factors, counts = weights.of_features(seed), [size**n for n in range(weights.lengths[-1])]
    prefix_starts = starts_of(-(-count // LANES) * LANES for count in counts)
    feature_starts = starts_of(size * c * (n in weights.lengths) for n, c in enumerate(counts, 1))
    levels = np.column_stack([counts, prefix_starts[:-1], feature_starts[:-1]])
    out = np.zeros((len(starts) - 1, feature_starts[-1]))
    per_symbol = costs.feature_symbol(weights.lengths, size)
    symbols_per_call = math.ceil(costs.LONGEST_CALL / per_symbol)

    def build(rows: tuple[int, int]) -> None:
        own_starts, own_out = starts[rows[0] : rows[1] + 1], out[slice(*rows)]
        state = levels, factors, weights.decay, aligned(prefix_starts[-1], np.float64)
        for begin in range(own_starts[0], own_starts[-1], symbols_per_call):
            threads.checkpoint()
            _read_symbols(digits, own_starts, begin, begin + symbols_per_call, *state, own_out)

    work = np.diff(starts) * per_symbol + costs.feature_row(weights.lengths, size)
    threads.run(build, list(itertools.pairwise(cuts(work, costs.task_size(work.sum())).tolist())))
    return out


def named_features(text: Sequences, weights: Weights, seed: float) -> tuple[Any, list[str]]:
    """A CSR column for each subsequence that occurs, and its name. Each row has its own alphabet."""
    strings = [
        np.unique(text.codes[begin:end], return_inverse=True)
        for begin, end in itertools.pairwise(text.starts)
    ]
    _require_room(text, [len(alphabet) for alphabet, _ in strings], weights.lengths)
    found: dict[int, list[Any]] = {length: [] for length in weights.lengths}
    for alphabet, digits in strings:
        size, features = len(alphabet), np.zeros(0)
        if fitting := tuple(n for n in weights.lengths if n <= len(digits)):
            starts, own_weights = starts_of([len(digits)]), weights._replace(lengths=fitting)
            (features,) = dense_features(digits.astype(np.int32), starts, size, own_weights, seed)
        for length in weights.lengths:
            own, features = features[: size**length], features[size**length :]
            numbers = np.flatnonzero(own)
            places = size ** np.arange(length if length in fitting else 0)
            words = alphabet[numbers[:, None] // places % max(size, 1)].reshape(-1, length)
            found[length].append((own[numbers], words))
    blocks, names = [], []
    for rows in found.values():
        values, words = (np.concatenate(part) for part in zip(*rows, strict=True))
        index = WordIndex(words.T, len(text.vocabulary) + 1)
        row_starts = starts_of(len(own) for own, _ in rows)
        blocks.append(
            sparse.csr_array((values, index.numbers, row_starts), (len(text), index.size))
        )
        names += map(text.spell, words[index.examples()].tolist())
    return sparse.hstack(blocks, "csr").sorted_indices(), names


def _require_room(text: Sequences, alphabet_sizes: list[int], lengths: tuple[int, ...]) -> None:
    rows = list(zip(text.lengths.tolist(), alphabet_sizes, strict=True))
    entries = sum(min(size**n, math.comb(count, n)) for count, size in rows for n in lengths)
    columns = min(entries, costs.feature_count(lengths, len(text.vocabulary)))
    table = max(sum(size**n for n in lengths if n <= count) for count, size in rows)
    require_memory(
        min(entries * (48 + 16 * lengths[-1]) + columns * BYTES_PER_NAME + 24 * table, 10**300),
        f"The feature map of subsequences of length {lengths[-1]}",
        "Use a shorter length, or the kernel's values, which need no features.",
    )
