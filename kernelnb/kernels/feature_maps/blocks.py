"""Blocks of features, and what the closure rules do to them.

A block knows its width before it has values, so one that cannot fit is refused before any work.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.engine.memory import require_memory
from kernelnb.engine.monomials import next_degree

ONE = "1"


class Block:
    """`values()` has `size` rows and `width` columns, which `names()` describes."""

    def __init__(
        self,
        size: int,
        width: int,
        values: Callable[[], Any],
        names: Callable[[], list[str]],
        is_sparse: bool = False,
    ) -> None:
        self.size, self.width, self.is_sparse = size, width, is_sparse
        self.values, self.names = values, names
        if not is_sparse:
            self.require_room()

    def require_room(self, per_name: int = 0) -> None:
        """A block and the pieces that it is joined from are in memory together."""
        count = f"{self.width:,}" if self.width < 10**15 else "over 10^15"
        require_memory(
            min(self.width, 10**200) * (per_name or 16 * self.size),
            f"A feature map of {self.size:,} rows and {count} features",
            "Lower the degree or order, or approximate the map with Nystroem.",
        )

    def dense(self) -> np.ndarray:
        if not self.is_sparse:
            return self.values()
        self.require_room()
        return self.values().toarray()


def known(matrix: Any, names: Callable[[], list[str]], keep_sparse: bool = False) -> Block:
    """A block whose values are at hand."""
    is_sparse = sparse.issparse(matrix)

    def values() -> Any:
        copy = matrix.astype(np.float64)
        return copy.toarray() if is_sparse and not keep_sparse else copy

    size, width = map(int, matrix.shape)
    return Block(size, width, values, names, is_sparse and keep_sparse)


def weighted(block: Block, weights: np.ndarray) -> Block:
    """f(x) k(x, z) f(z): each row times its weight."""

    def values() -> Any:
        if block.is_sparse:
            return sparse.csr_array(block.values().multiply(weights[:, None]))
        return block.values() * weights[:, None]

    return Block(block.size, block.width, values, block.names, block.is_sparse)


def joined(blocks: Sequence[Block]) -> Block:
    """A sum of kernels: their features side by side."""
    if len(blocks) == 1:
        return blocks[0]
    is_sparse = any(block.is_sparse for block in blocks)

    def values() -> Any:
        parts = [block.values() for block in blocks]
        if is_sparse:
            return sparse.hstack([sparse.csr_array(part) for part in parts], "csr")
        return np.hstack(parts)

    def names() -> list[str]:
        return [name for block in blocks for name in block.names()]

    return Block(blocks[0].size, sum(block.width for block in blocks), values, names, is_sparse)


def tensor(a: Block, b: Block) -> Block:
    """A product of kernels: each feature of one times each of the other."""

    def values() -> np.ndarray:
        return (a.dense()[:, :, None] * b.dense()[:, None, :]).reshape(a.size, a.width * b.width)

    def names() -> list[str]:
        pairs = itertools.product(a.names(), b.names())
        return [" ".join(name for name in pair if name != ONE) or ONE for pair in pairs]

    return Block(a.size, a.width * b.width, values, names)


def monomials(block: Block, degree: int, multinomial: bool = True) -> Block:
    """Each product of `degree` features once. With multinomial weights, it is a kernel's power."""

    def values() -> np.ndarray:
        return _monomial_values(block.dense(), degree, multinomial)

    def names() -> list[str]:
        labels = block.names()
        choices = itertools.combinations_with_replacement(range(block.width), degree)
        return [_monomial_name(choice, labels) for choice in choices]

    width = math.comb(block.width + degree - 1, degree) if degree else 1
    return Block(block.size, width, values, names)


def with_constant(block: Block) -> Block:
    return joined([ones(block.size), block])


def ones(size: int) -> Block:
    return known(np.ones((size, 1)), lambda: [ONE])


def series(block: Block, order: int, weights: np.ndarray) -> Block:
    """f(x) Σ kⁿ/n! f(z) up to n = `order`. The weights f go in first, so no power overflows."""
    shape = monomials(with_constant(block), order)

    def values() -> np.ndarray:
        base = block.dense()
        layers, repeats = [weights[:, None]], np.zeros(1)
        for degree in range(1, order + 1):
            layer, repeats = next_degree(base, layers[-1], repeats, degree)
            layers.append(layer)
        return np.hstack(layers)

    return Block(block.size, shape.width, values, shape.names)


def _monomial_values(base: np.ndarray, degree: int, multinomial: bool) -> np.ndarray:
    if base.shape[1] == 1:
        return base**degree
    layer, repeats = np.ones((len(base), 1)), np.zeros(1)
    for reached in range(1, degree + 1):
        scaled = base * math.sqrt(reached) if multinomial else base
        layer, repeats = next_degree(scaled, layer, repeats, reached, multinomial)
    return layer


def _monomial_name(choice: tuple[int, ...], labels: list[str]) -> str:
    def factor(label: str, exponent: int) -> str:
        if exponent == 1:
            return label
        return f"({label})^{exponent}" if set(label) & set(" ^*/") else f"{label}^{exponent}"

    used = Counter(index for index in choice if labels[index] != ONE)
    return " ".join(factor(labels[index], exponent) for index, exponent in used.items()) or ONE
