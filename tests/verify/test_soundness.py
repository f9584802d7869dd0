"""The checkers must reject what is false, without help from the prover's numerical glance."""

import dataclasses
import random
from fractions import Fraction

import numpy as np
import pytest
import sympy

import kernelnb as kn
from kernelnb import verify
from kernelnb.verify.exact import box
from kernelnb.verify.reading import read
from kernelnb.verify.search import prover
from kernelnb.verify.search.poles import near_poles
from kernelnb.verify.search.refuter import refute
from kernelnb.verify.trusted.counterexample import Counterexample, exact_gram
from kernelnb.verify.trusted.proof import Proof, Step
from kernelnb.verify.trusted.rules import RULES
from tests.processes import ROOT
from tests.verify.formulas import SHORTHAND, TABLE


@pytest.fixture
def blind(monkeypatch):
    monkeypatch.setattr(prover, "is_plausible", lambda *arguments: True)


def problem_of(text, dim=None, domain="real"):
    return read(kn.Formula(text.translate(SHORTHAND)), dim, domain)


@pytest.mark.parametrize("row", [row for row in TABLE if row.startswith("invalid")])
def test_the_rules_prove_nothing_invalid(row, blind):
    _, dim, domain, text = row.split()
    problem = problem_of(text, None if dim == "any" else int(dim), domain)
    assert not isinstance(prover.search(problem, 60, 1), Proof)


def random_formula(rng, depth):
    if not depth:
        return rng.choice(
            [
                *("P", "R", "R**2", "L", "x[0]*z[0]", "(x[0]+z[0])", "min(x[0],z[0])", "1"),
                *("(norm(x)+norm(z))", "exp(-R)", "exp(-R**2)", "cos(R)", "max(0,1-R)"),
            ]
        )
    shape = rng.choice(
        [
            *("({a}+{c}*{b})", "({a}-{c}*{b})", "{a}*{b}", "exp({a})", "exp(-{c}*{a})"),
            *("({c}+{a})**-{c}", "({a})**{c}", "log({c}+{a})", "sinh({a})", "({c}-{a})", "{a}"),
        ]
    )
    a, b = (random_formula(rng, rng.randrange(depth)) for _ in range(2))
    return shape.format(a=a, b=b, c=rng.choice(["0.5", "1", "2", "1.5", "3"]))


def test_prover_and_refuter_never_both_succeed(blind):
    rng, proved, refuted = random.Random(0), 0, 0
    for _ in range(80):
        text = random_formula(rng, 3)
        problem = problem_of(text, rng.choice([None, 1, 2]), rng.choice(["real", "nonnegative"]))
        has_proof = isinstance(prover.search(problem, 0.2, 1), Proof)
        has_witness = refute(problem, 0.2, False) is not None
        assert not (has_proof and has_witness), text
        proved, refuted = proved + has_proof, refuted + has_witness
    assert proved >= 5 and refuted >= 20


def test_exact_values_are_the_engines(rng):
    kernel = (
        kn.Periodic([1, 2, 3], 2.5) * kn.Bilinear(np.eye(3) + 1)
        + kn.Chi2([1, 0.5]).on([2, 0]) * kn.HistogramIntersection().normalized()
        + kn.Tanimoto() * kn.Laplacian([1, 2, 3], "l1")
        + kn.Formula("tanh(x[0]) * cosh(z[1]) - sinh(norm(x,1))**1.3 + max(sin(z[0]), log(pi))")
    )
    X = np.vstack([np.zeros(3), rng.integers(0, 9, (5, 3)) / 4])
    points = [tuple(map(Fraction, row)) for row in X]
    exact = exact_gram(read(kernel, 3, "nonnegative"), points, points)
    values = [[float(box(value).mid) for value in row] for row in exact]
    np.testing.assert_allclose(values, kernel(X, X.copy()), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    ("true", "false"),
    [
        (("exp(-R**1.5)",), ("exp(-R**2.5)",)),
        (("max(0,1-R)", 1), ("max(0,1-R)", 2)),
        (("(1-R)*exp(-R)", 1), ("(1-R)*exp(-R)", None)),
        (("cos(R)", 1), ("cos(R)", 2)),
        (("min(x[0],z[0])", 1, "nonnegative"), ("min(x[0],z[0])", 1, "real")),
        (("P",), ("sqrt(P)**2",)),
    ],
)
def test_a_proof_fits_only_its_own_question(true, false):
    proof = prover.search(problem_of(*true), 60, 3)
    assert proof.proves(problem_of(*true))
    assert not proof.proves(problem_of(*false))


def test_altered_proofs_are_rejected():
    verdict = verify.prove("1/(1+norm(x-z)**2)")
    root = verdict.proof.root
    for altered in (
        dataclasses.replace(root, premises=()),
        dataclasses.replace(root, rule="by inspection"),
        dataclasses.replace(root, data=(sympy.Integer(-2),)),
        dataclasses.replace(root, premises=(Step("distance", root.premises[0].expression),)),
        root.premises[0],
    ):
        proof = dataclasses.replace(verdict.proof, root=altered)
        assert not dataclasses.replace(verdict, proof=proof).check()


def test_altered_counterexamples_are_rejected():
    problem = problem_of("exp(-R**3)", 1)
    points = ((Fraction(-1, 2),), (Fraction(0),), (Fraction(1, 2),))
    witness = Counterexample("indefinite", points, (1, -2, 1))
    assert witness.refutes(problem)
    assert not witness.refutes(problem_of("exp(-R**3)", 2))
    assert not witness.refutes(problem_of("exp(-R**3)", 1, "nonnegative"))
    assert not witness.refutes(problem_of("sqrt(2)*P", 1))  # its form is exactly 0
    for change in ({"coefficients": (1, 2, 1)}, {"kind": "asymmetric"}, {"kind": "undefined"}):
        assert not dataclasses.replace(witness, **change).refutes(problem)


@pytest.mark.parametrize("text", ["exp(exp(P))", "cosh(P)-1", "sqrt(dot(x,x)-2*P+dot(z,z))**0"])
def test_overflow_and_rounding_refute_nothing(text):
    assert refute(problem_of(text), 1, False) is None


def test_the_manual_lists_the_trusted_base():
    manual = (ROOT / "docs" / "proofs.md").read_text(encoding="utf-8")
    assert [name for name in RULES if f"| {name} |" not in manual] == []


@pytest.mark.parametrize("constant", ["log(cos(1e-30))", "log(tanh(200))", "log(1-1e-40)"])
def test_a_constant_that_rounds_to_zero_proves_nothing(constant, blind):
    text = f"dot(x,z)*min(0,{constant})"
    assert not isinstance(prover.search(problem_of(text), 60, 1), Proof)
    assert not verify.feature_map(text, lambda x: [0], 1)


@pytest.mark.parametrize("matrix", [[[3]], [[3, 0], [0, 4]], [[4, 1], [1, 4]]])
def test_the_rounding_of_a_root_refutes_nothing(matrix):
    def witness(text):
        return refute(read(kn.Formula(text) + kn.Bilinear(matrix), len(matrix), "real"), 0.5, False)

    assert witness("-3*dot(x,z)") is None
    assert witness("-3.5*dot(x,z)") is not None


@pytest.mark.parametrize(
    ("mapping", "phi"),
    [
        (lambda X: (X != 0) * 1.0, lambda x: [1]),
        (lambda X: X.astype(bool) * 1.0, lambda x: [1]),
        (lambda X: np.where(2 * X == 3, 1, X), list),
    ],
)
def test_a_users_function_cannot_hide_a_branch(mapping, phi):
    with pytest.raises(TypeError, match="cannot run on symbols"):
        verify.feature_map(kn.Linear().compose(mapping), phi, 1)


def test_a_users_arithmetic_runs_on_symbols():
    kernel = kn.Linear().compose(lambda X: (1 - abs(X) ** 2 / 2) @ np.array([[1.0], [2.0]]))
    assert verify.feature_map(kernel, lambda x: [3 - x[0] ** 2 / 2 - x[1] ** 2], 2)


def test_a_verdict_is_checked_against_its_stated_scope():
    verdict = verify.prove("min(x[0],z[0])", 1, "nonnegative")
    assert verdict.check()
    assert not dataclasses.replace(verdict, domain="real").check()
    assert not dataclasses.replace(verdict, dim=None).check()
    variables = tuple(each._replace(rows="xz") for each in verdict.proof.variables)
    assert not dataclasses.replace(verdict.proof, variables=variables).proves(verdict.problem)


def test_poles_are_sought_beside_a_matrix():
    kernel = kn.Bilinear([[3]]) + kn.Formula("1/((7*x[0]-3)*(7*z[0]-3))")
    problem = read(kernel, 1, "real")
    assert any(each.refutes(problem) for each in near_poles(problem))


def test_fractional_powers_do_not_break_the_test_of_signs():
    problem = problem_of("1/(x[0]**1.5-1)", 1, "nonnegative")
    assert "not shown to be defined" in prover.search(problem, 1, 1)
