"""Searching for a proof, from the goal backwards. The search only proposes; the rules decide."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterator
from typing import Any

import sympy
from sympy import Add, Mul

from kernelnb.verify import shapes
from kernelnb.verify.arithmetic import Quotient
from kernelnb.verify.forms import tidy
from kernelnb.verify.problem import Problem
from kernelnb.verify.proof import Proof, Step
from kernelnb.verify.rules import CND, PSD, dimension
from kernelnb.verify.sampling import is_plausible
from kernelnb.verify.signs import translate
from kernelnb.verify.space import R, Rejected, S, Space, T

_MAX_GROUPINGS, _MAX_DESCENTS = 40, 4
# A rule's name, its subgoals as pairs of a claim and an expression, and its data.
Move = tuple[Any, ...]


def search(problem: Problem, seconds: float, max_effort: int) -> Proof | str:
    """A checked proof, or what stood in its way."""
    deadline = time.monotonic() + seconds
    attempts: dict[Any, Prover] = {}
    obstacles = []
    for in_coordinates in (False, True):
        space = Space(problem, in_coordinates)
        try:
            attempts.setdefault(translate(problem, space), Prover(space, deadline))
        except Rejected as rejection:
            obstacles.append(f"{rejection} is not shown to be defined on the whole domain")
    with contextlib.suppress(TimeoutError):
        for effort, (kernel, prover) in itertools.product(range(max_effort + 1), attempts.items()):
            if root := prover.show(PSD, kernel, effort):
                space = prover.space
                variables = tuple(space.meanings.values())
                proof = Proof(root, space.in_coordinates, variables, space.latex_names)
                if proof.proves(problem):
                    return proof
    for kernel, prover in attempts.items():
        return f"no rule shows that {prover.obstacle(kernel)} is {PSD}"
    return obstacles[0]


class Prover:
    """`effort` is the number of speculative moves that a branch of the search may still make."""

    def __init__(self, space: Space, deadline: float) -> None:
        self.space, self.deadline = space, deadline
        self.shown: dict[Any, Step] = {}
        self.tried: dict[Any, float] = {}
        self.follows: dict[Step, bool] = {}

    def obstacle(self, e: Any) -> Any:
        """The one term or factor that has no proof, if there is just one."""
        parts = e.args if e.is_Add or e.is_Mul else ()
        failed = [part for part in parts if (PSD, part) not in self.shown]
        return self.obstacle(failed[0]) if len(failed) == 1 and failed[0].free_symbols else e

    def show(self, claim: str, e: Any, effort: int) -> Step | None:
        goal = claim, e
        if goal in self.shown or self.tried.get(goal, -1) >= effort:
            return self.shown.get(goal)
        if goal not in self.tried and not is_plausible(self.space, claim, e):
            self.tried[goal] = float("inf")
            return None
        self.tried[goal] = effort
        for move, left in self._moves(claim, e, effort):
            if time.monotonic() > self.deadline:
                raise TimeoutError
            if step := self._apply(e, left, *move):
                self.shown[goal] = step
                return step
        return None

    def _apply(self, e: Any, effort: int, rule: str | None, goals: Any, *data: Any) -> Step | None:
        """Without a rule, the one subgoal is e in another form."""
        premises = []
        for claim, subgoal in goals:
            if not (premise := self.show(claim, subgoal, effort)):
                return None
            premises.append(premise)
        if rule is None:
            step = dataclasses.replace(premises[0], expression=e)
        else:
            step = Step(rule, e, tuple(premises), data)
        if step not in self.follows:
            self.follows[step] = step.follows(self.space)
        return step if self.follows[step] else None

    def _moves(self, claim: str, e: Any, effort: int) -> Iterator[tuple[Move, int]]:
        plain = self._kernel_moves(e) if claim == PSD else self._distance_moves(e)
        yield from ((move, effort) for move in plain)
        if effort and self.space.rows(e) == "xz":
            guesses = self._kernel_guesses(e) if claim == PSD else self._distance_guesses(e)
            others = (form for form in shapes.rewritings(self.space, e) if form != e)
            rewritten = ((None, [(claim, form)]) for form in others)
            for move in itertools.chain(guesses, rewritten, self._groupings(claim, e)):
                yield move, effort - 1

    def _kernel_moves(self, e: Any) -> Iterator[Move]:
        space = self.space
        if e.is_number:
            yield "constant", [], e
        elif e.is_Symbol:
            yield "inner product of features", [], e
        elif e.is_Add:
            yield "sum", [(PSD, term) for term in e.args]
        elif e.is_Mul:
            constant, x, z, both = shapes.by_rows(space, e.args, Mul)
            if x != 1:
                ratio = 1 if space.swapped(x) == z else sympy.simplify(z / space.swapped(x))
                if not space.rows(constant * ratio):
                    yield "f(x) k f(z)", [(PSD, constant * ratio * both)], x
            yield "product", [(PSD, factor) for factor in e.args]
            if constant.is_negative and isinstance(both, sympy.log):
                yield "product", [(PSD, -constant), (PSD, -both)]
                yield "logarithmic series", [(PSD, 1 - both.args[0])]
        elif e.is_Pow:
            yield from self._power_moves(*e.args)
        elif isinstance(e, sympy.exp | sympy.sinh | sympy.cosh):
            yield "power series", [(PSD, e.args[0])], e.func(S)
            if isinstance(e, sympy.exp):
                yield "Schoenberg", [(CND, -e.args[0])]
        elif isinstance(e, sympy.cos):
            if (f := shapes.half_of_difference(space, e.args[0])) is not None:
                yield "cosine of a difference", [], f
        elif isinstance(e, sympy.Min):
            yield from self._power_moves(e, sympy.S.One)
        elif isinstance(e, sympy.log):
            yield "logarithmic series", [(PSD, 1 - 1 / e.args[0])]
        elif isinstance(e, Quotient):
            yield "quotient with 0/0 as 0", [(PSD, e.args[0]), (CND, e.args[1])]

    def _power_moves(self, base: Any, exponent: Any) -> Iterator[Move]:
        if exponent.is_Integer and exponent > 1:
            yield "power", [(PSD, base)], exponent
            if exponent.is_even:
                yield "power", [(PSD, -base)], exponent
        if isinstance(base, sympy.Min):
            f = sympy.Min(*(part for part in base.args if self.space.rows(part) != "z"))
            yield "minimum", [], f, exponent
        if exponent.is_number and exponent.is_negative:
            yield "negative power", [(CND, base)], exponent
        if base.is_positive and not (exponent.is_Integer and exponent > 0):
            yield "Schoenberg", [(CND, -exponent * sympy.log(base))]

    def _distance_moves(self, e: Any) -> Iterator[Move]:
        space = self.space
        constant, x, z, both = shapes.by_rows(space, Add.make_args(e), Add)
        factor, rest = e.as_independent(*e.free_symbols, as_Add=False)
        if both == 0:
            yield "f(x) + f(z)", [], x + constant / 2
        elif e == T or e in space.distances(e):
            yield "distance", [], e
        elif e.is_Add:
            rows = [constant + x + z] if both != e else []
            yield "sum of distances", [(CND, term) for term in (*rows, *Add.make_args(both))]
        elif factor != 1 and factor.is_positive:
            yield "multiple", [(CND, rest)], factor
        elif factor.is_negative and rest.is_Add:
            yield "multiple", [(CND, -rest)], -factor
        elif isinstance(e, sympy.log):
            yield "logarithm", [(CND, e.args[0])]
            if isinstance(e.args[0], sympy.cosh):
                yield "log cosh", [(CND, e.args[0].args[0] ** 2)]
        elif e.as_base_exp()[1].is_number:
            base, exponent = e.as_base_exp()
            if exponent == 2 and (f := shapes.half_of_difference(space, base)) is not None:
                yield "squared difference", [], f
            if exponent != 1 and exponent.is_positive:
                yield "fractional power", [(CND, base)], exponent
            if exponent != 2 and (base.is_Symbol or isinstance(base, sympy.Abs)) and base != T:
                yield "fractional power", [(CND, base**2)], exponent / 2
        yield "negated kernel", [(PSD, -e)]

    def _kernel_guesses(self, e: Any) -> Iterator[Move]:
        space = self.space
        if not e.has(T):
            if matrix := shapes.coefficient_matrix(space, e):
                yield "coefficient matrix", [], *matrix
            for k, f in shapes.series(space, e) if e.is_Add else ():
                yield "power series", [(PSD, k)], f
        for g, f in shapes.profiles(space, e):
            yield "completely monotone function", [(CND, g), (PSD, _slope(-f))], f
            yield from self._radial_guesses(g, f.xreplace({T: R**2}))
        if not e.has(T):
            yield from self._brownian_guesses(e)

    def _radial_guesses(self, g: Any, f: Any) -> Iterator[Move]:
        try:
            dim = sympy.Integer(dimension(self.space, g))
        except Rejected:
            return
        for each in dict.fromkeys((dim, dim + 1 - dim % 2)):
            yield "Bochner", [(CND, g)], f, each
        for support in shapes.supports(f):
            for descents in range(_MAX_DESCENTS if support else 1):
                yield "Pólya", [(CND, g)], f, dim, support, descents
        base, exponent = f.as_base_exp()
        if isinstance(base, sympy.Max):
            line = sympy.expand(base.args[-1])
            yield "Askey", [(CND, g)], line.coeff(R, 0), -line.coeff(R), exponent

    def _brownian_guesses(self, e: Any) -> Iterator[Move]:
        edge = self.space.at_origin(e)
        if (edge := sympy.expand(edge)) == 0:
            yield "centring at the origin", [(CND, -e)]
        elif e.is_Add:
            rest = edge + self.space.swapped(edge) - self.space.at_origin(self.space.swapped(edge))
            if edge.is_number:
                yield "sum", [(PSD, e - rest), (PSD, rest)]
        if e.is_Add and len(e.args) == 2:
            for first, second in itertools.permutations(e.args):
                if first.is_Pow and first.base.is_Add and first.exp.is_Rational:
                    g = (-second) ** (1 / first.exp)
                    yield "bifractional Brownian motion", [(CND, g)], first.exp

    def _distance_guesses(self, e: Any) -> Iterator[Move]:
        for g, f in shapes.profiles(self.space, e):
            if f != T:
                yield "Bernstein function", [(CND, g), (PSD, _slope(f))], f

    def _groupings(self, claim: str, e: Any) -> Iterator[Move]:
        """Parts that fail alone may pass together, or with the help of some that pass."""
        if not (e.is_Add or (e.is_Mul and claim == PSD)):
            return
        rule = "product" if e.is_Mul else "sum" if claim == PSD else "sum of distances"
        failing = [part for part in e.args if not self.show(claim, part, 0)]
        passing = [part for part in e.args if part not in failing]
        helped = ([*failing, *helpers] for helpers in _subsets(passing, 0))
        for group in itertools.chain(helped, _subsets(e.args, 2)):
            if 0 < len(group) < len(e.args):
                rest = e.func(*(part for part in e.args if part not in group))
                yield rule, [(claim, e.func(*group)), (claim, rest)]


def _subsets(parts: Any, smallest: int) -> Iterator[Any]:
    sized = (itertools.combinations(parts, size) for size in range(smallest, len(parts) + 1))
    return itertools.islice(itertools.chain.from_iterable(sized), _MAX_GROUPINGS)


def _slope(f: Any) -> Any:
    return sympy.factor(tidy(f).diff(T))
