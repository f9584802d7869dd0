import csv
import json
from fractions import Fraction

import numpy as np
import pytest

import kernelnb as kn
from kernelnb import verify
from kernelnb.kernels.external import CallableKernel
from tests.verify.formulas import SHORTHAND, TABLE


def assert_decided(kernel, dim, domain, truth):
    verdict = verify.prove(kernel, None if dim == "any" else int(dim), domain, budget=60)
    assert verdict.status == truth, verdict
    assert bool(verdict) == (truth == "valid")
    assert verdict.check()
    return verdict


@pytest.mark.parametrize("row", TABLE)
def test_formulas(row):
    truth, dim, domain, text = row.split()
    assert_decided(text.translate(SHORTHAND), dim, domain, truth)


def test_reference_formulas(data_file):
    with data_file("../formulas.tsv").open() as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            assert_decided(row["formula"], row["dim"], row["domain"], row["truth"])


VALID = [
    *(kn.Linear(), kn.Polynomial(), kn.Polynomial(1000), kn.Polynomial(0), kn.Constant(2)),
    *(kn.RBF(0.1), kn.RBF(0), kn.RBF([1, 2, 3]), kn.Laplacian(), kn.Laplacian([1, 2], "l1")),
    *(kn.Matern(0.7, nu) for nu in (0.5, 1.5, 2.5, np.inf)),
    *(kn.RationalQuadratic(0.3, 1 / 3), kn.Periodic(), kn.Periodic([1, 2], [3, 4]), kn.Cosine()),
    *(kn.Chi2(), kn.HistogramIntersection(), kn.Tanimoto(), kn.Bilinear([[2, -1], [-1, 2]])),
    *(kn.Subsequence(), kn.Subsequence(2, normalize=False), kn.Spectrum(), kn.Subset()),
    *(kn.Subset().normalized(), kn.Subset().gaussian(), kn.Spectrum().exp().normalized()),
    kn.RBF(0.1).on(["age", "income"]) + kn.Subsequence(3).on("title"),
    2 * kn.Matern(1 / 3, 2.5) * kn.Matern(0.7) + kn.Tanimoto() ** 2,
    (kn.Cosine() + kn.Tanimoto()).normalized().gaussian(0.5).polynomial([1, 0, 2]),
    (kn.Polynomial() + kn.Laplacian()).normalized().normalized(),
    (kn.Matern() + kn.HistogramIntersection()).gaussian().exp().normalized(),
    kn.Polynomial().gaussian().weighted(lambda X: X[:, 0]).normalized(),
    kn.Chi2().compose(np.abs) * kn.Linear(),
    (kn.Linear() * kn.Matern(1.8953060490571638)).gaussian(1.7409520146626478),
    kn.Matern(0.3, 2.5) * kn.Matern(0.7, 2.5) * kn.Matern(0.9) * kn.RBF() * kn.Matern(0.3, 2.5),
    sum(kn.RBF(n + 1) * kn.Matern(n + 0.3, 2.5) for n in range(6)) ** 2,
    kn.Formula("max(0, 1 - norm(x-z))").on([2]),
    kn.Formula("exp(-norm(x-z)**p)", p=1.5),
    kn.Polynomial(2, coef0=-1) + 2 * kn.Linear(),
]
INVALID = [
    *(kn.Sigmoid(), kn.Sigmoid(0.001, 1), kn.Sigmoid(50, -1), kn.Polynomial(coef0=-1)),
    *(kn.Sigmoid().on([70, 3]), kn.Sigmoid().on(slice(100, 102))),
    kn.Sigmoid() + 0.01 * kn.RBF([1, 2, 3]),
    kn.Sigmoid() * kn.Periodic(10) * kn.Bilinear([[2, 1], [1, 2]]),
    kn.Formula("exp(-norm(x-z)**p)", p=2.5),
    kn.Formula("cos(norm(x-z))").on([0, 2]),
    kn.Formula("-1") * kn.Chi2() + kn.HistogramIntersection(),
]


@pytest.mark.parametrize("kernel", VALID, ids=repr)
def test_valid_kernels(kernel):
    assert assert_decided(kernel, "any", None, "valid").domain == kernel.domain


@pytest.mark.parametrize("kernel", INVALID, ids=repr)
def test_the_engine_confirms_counterexamples(kernel):
    witness = assert_decided(kernel, "any", None, "invalid").counterexample
    a = np.array(witness.coefficients, float)
    assert a @ kernel(np.array(witness.points, float)) @ a < 0


def test_counterexamples_are_small():
    witness = verify.prove("exp(-norm(x-z)**3)").counterexample
    assert len(witness.points) == 3
    entries = [*witness.coefficients, *(entry for point in witness.points for entry in point)]
    assert all(isinstance(e, Fraction) and abs(e.numerator) + e.denominator < 10 for e in entries)


@pytest.mark.parametrize(
    ("kernel", "kind"),
    [("x[0]*z[1]", "asymmetric"), ("sqrt(dot(x,z))**2", "undefined"), (kn.Chi2(), "undefined")],
)
def test_kinds_of_counterexample(kernel, kind):
    assert verify.prove(kernel, domain="real").counterexample.kind == kind


def test_a_given_dimension_is_kept():
    assert {len(point) for point in verify.prove(kn.Sigmoid(), 300).counterexample.points} == {300}


def test_zero_to_the_zero_is_one_as_in_the_engine():
    assert verify.prove("norm(x-z)**0")
    assert kn.Formula("norm(x-z)**0")(np.zeros((1, 1))) == 1


def test_assumptions_are_stated():
    verdict = verify.prove(kn.Chi2(0.25).compose(np.abs))
    assert "gamma = 0.25" in verdict.assumptions
    assert "absolute gives no negative values" in str(verdict)


def test_a_users_function_is_never_guessed_at():
    assert verify.prove(CallableKernel(lambda A, B: -A @ B.T)).status == "unknown"
    assert verify.prove(kn.Sigmoid().weighted(lambda X: 0 * X[:, 0])).status == "unknown"
    lifted = kn.Formula("cos(norm(x-z))").compose(lambda X: np.hstack([X, X**2]))
    assert verify.prove(lifted, 1, budget=2).status == "unknown"
    negated = kn.Formula("min(x[0], z[0])").compose(lambda X: -X)
    assert verify.prove(negated, 1, "nonnegative", budget=2).status == "unknown"


def test_unknown_names_the_obstacle():
    verdict = verify.prove(kn.RBF() + kn.Sigmoid().compose(np.sin), budget=60)
    assert not verdict and not verdict.check()
    assert "tanh" in verdict.reason and "exp" not in verdict.reason


def test_output_forms():
    verdict = verify.prove("exp(-norm(x-z))")
    assert "[Schoenberg]" in str(verdict) and "every dimension" in str(verdict)
    assert r"\lVert x - z \rVert" in verdict.proof.latex()
    assert json.loads(json.dumps(verdict.as_dict()))["proof"]["rule"] == "Schoenberg"
    assert r"a^\top K a < 0" in verify.prove("-1").latex()


@pytest.mark.parametrize(
    ("kernel", "options", "error", "reason"),
    [
        ("x[2]*z[2]", {"dim": 2}, ValueError, "coordinate 2, but dim is 2"),
        (kn.RBF([1, 2]), {"dim": 3}, ValueError, "for 2 columns"),
        ("1", {"dim": 0}, ValueError, "dim must be"),
        ("1", {"domain": "complex"}, ValueError, "domain must be"),
        ("1", {"budget": 0}, ValueError, "budget must be"),
        ("__import__('os')", {}, ValueError, "Unexpected character"),
        (len, {}, TypeError, "kernel or the text"),
    ],
)
def test_bad_questions_are_explained(kernel, options, error, reason):
    with pytest.raises(error, match=reason):
        verify.prove(kernel, **options)
