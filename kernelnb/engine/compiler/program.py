"""A kernel's SymPy expression as a program of plain arrays.

Each distinct value becomes one step. Steps that need one row or none run once, in NumPy; only those
that need a pair of rows become instructions for the compiled evaluator.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy

from kernelnb.engine import symbols
from kernelnb.engine.compiler.assembler import Assembler
from kernelnb.engine.compiler.composites import written_out
from kernelnb.engine.compiler.lowering import Lowering
from kernelnb.engine.compiler.operations import OPERATIONS
from kernelnb.engine.compiler.rounding import ROUNDING
from kernelnb.engine.compiler.steps import COLUMN, NEITHER, PAIR, ProgramStep, X, Z, needed

__all__ = ["NEITHER", "PAIR", "Program", "X", "Z", "computed"]

_LOOK_UP_COST = 40


class Program:
    """`code` has a row for each instruction, as `Assembler` lays them out.

    `constants` and `sources` list the steps that the code reads; `strips` is its register space.
    The steps in `prepared` are what must be computed before it runs.
    """

    def __init__(self, expression: sympy.Expr) -> None:
        lowering = Lowering()  # a first pass finds the dot products that distances can reuse
        lowering.lower(expression, PAIR)
        payloads = (step.payload for step in lowering.steps if step.needs == PAIR)
        lowering = Lowering({leaf for leaf in payloads if isinstance(leaf, symbols.Dot)})
        stated = [lowering.lower(expression, rows) for rows in (PAIR, X)]
        result, self.diagonal = written_out(lowering, stated)
        self.result = lowering.per_pair(result)
        self.sole_leaf = lowering.steps[self.result].payload
        self._assemble(lowering.steps, [self.result])

    def _assemble(self, steps: list[ProgramStep], results: list[int]) -> dict[int, int]:
        """Returns the places of the steps. Those of the `results` hold them when the code ends."""
        self.steps = steps
        self.leaves = list(dict.fromkeys(s.payload for s in self.steps if s.name == "leaf"))
        self.rounding = next((n for n, s in enumerate(steps) if s.name == "rounding"), None)
        self.reads_rounding = any(s.name in ("rounding", "precision") for s in steps)
        per_pair = [n for n in needed(steps, results) if steps[n].needs == PAIR]
        terms = {n: self._term(n) for n in per_pair if steps[n].name == "fold"}
        assembled = Assembler(steps, sorted(set(per_pair).union(*terms.values())), results)
        self.code, self.strips = np.array(assembled.code, np.int64), assembled.strips
        self.constants, self.sources = assembled.constants, assembled.sources
        tables = [steps[n].inputs[1] for n in self.sources if steps[n].name == "look_up"]
        self.prepared = self.constants + tables + [n for n in self.sources if steps[n].needs < PAIR]
        self.cost = self._cost(per_pair)
        self.column_costs = {n: 6 + self._cost(term) for n, term in terms.items()}
        return assembled.places

    def _term(self, fold: int) -> list[int]:
        return [n for n in self.needed(self.steps[fold].inputs) if self.steps[n].needs > COLUMN]

    def _cost(self, steps: list[int]) -> int:
        names = [self.steps[n].name for n in steps]
        plain = sum(OPERATIONS[name].cost for name in names if name in OPERATIONS)
        return plain + _LOOK_UP_COST * names.count("look_up")

    def needed(self, wanted: Sequence[int]) -> list[int]:
        return needed(self.steps, wanted)

    def evaluate(
        self,
        wanted: Sequence[int],
        parameters: Sequence[float],
        leaf: Callable[[Any], Any],
        fold: Any = None,
        rounding: float = ROUNDING[np.dtype(np.float64)],
    ) -> list[Any]:
        """The values of steps that need one row or none. `leaf` gives a leaf's value at (x, x).

        `fold(view, operation, terms)` combines the terms that come from the values of an `Entry`.
        """
        values: dict[int, Any] = {}
        with np.errstate(all="ignore"):
            for n in self.needed(wanted):
                name, _, inputs, payload = step = self.steps[n]
                if name == "leaf":
                    values[n] = leaf(payload)
                elif name == "fold":
                    values[n] = fold(*payload[:2], values[inputs[0]])
                else:
                    values[n] = computed(step, values, parameters, rounding)
        return [values[n] for n in wanted]


def computed(step: ProgramStep, values: dict[int, Any], parameters: Any, rounding: float) -> Any:
    """The value of any step but a leaf or a fold, from the `values` of its inputs."""
    name, _, inputs, payload = step
    operands = [values[i] for i in inputs]
    if name in OPERATIONS:
        return OPERATIONS[name].on_arrays(*operands)
    if name == "parameter":
        return parameters[payload]
    if name == "table":
        from kernelnb.engine.compiler import tables  # few kernels need what it imports

        return getattr(tables, payload)(*map(float, operands))
    if name == "density":
        return operands[0].density
    if name == "look_up":
        return operands[1].at(operands[0])
    return rounding if name in ("rounding", "precision") else payload
