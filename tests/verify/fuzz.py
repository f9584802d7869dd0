"""Random kernels, and the comparison of a verdict with the engine's own values."""

import numpy as np

import kernelnb as kn
from kernelnb.exceptions import KernelOverflowError
from tests.verify.formulas import SHORTHAND

WIDTH = 3
_ATOMS = (
    *("P", "R", "R**2", "L", "x[0]*z[0]", "min(x[0],z[0])", "max(x[0],z[0])", "1", "exp(-R)"),
    *("exp(-R**2)", "cos(R)", "max(0,1-R)", "min(1,R)", "min(norm(x),norm(z))", "abs(x[0]-z[0])"),
)
_SHAPES = (
    *("({a}+{c}*{b})", "({a}-{c}*{b})", "{a}*{b}", "exp({a})", "exp(-{c}*{a})", "({c}+{a})**-{c}"),
    *("({a})**{c}", "log({c}+{a})", "({c}-{a})", "abs({a})", "min({a},{b})", "max({a},{b})"),
    *("max(0,min({c},{a}),min({b},max(2,{a})))", "min({c},{a})", "max(0,{a})", "tanh({a})"),
)


def formula(rng, depth):
    if not depth:
        return rng.choice(_ATOMS).translate(SHORTHAND)
    a, b = (formula(rng, rng.randrange(depth)) for _ in range(2))
    return rng.choice(_SHAPES).format(a=a, b=b, c=rng.choice(["0.5", "1", "2", "1.5", "3"]))


def _part(rng):
    columns = rng.sample(range(WIDTH), rng.randint(1, WIDTH))
    scales = [rng.choice([0.5, 1, 3]) for _ in columns]
    root = np.array([[rng.randint(-2, 2) for _ in columns] for _ in columns])
    catalogue = (
        *(kn.Linear(), kn.RBF(scales), kn.Laplacian(scales, "l1"), kn.Matern(scales, 2.5)),
        *(kn.Periodic(1, scales), kn.Chi2(scales), kn.HistogramIntersection(), kn.Tanimoto()),
        *(kn.Bilinear(root @ root.T), kn.Cosine(), kn.Sigmoid(), kn.Polynomial(2, coef0=-1)),
    )
    is_text = rng.random() < 0.4
    return (kn.Formula(formula(rng, rng.randrange(3))) if is_text else rng.choice(catalogue)).on(
        columns
    )


def kernel(rng, depth):
    if not depth:
        return _part(rng)
    a, b = (kernel(rng, rng.randrange(depth)) for _ in range(2))
    return rng.choice([a + b, a + b, a * b, 2 * a, a**2, a.gaussian(0.5), a.normalized(), a.exp()])


def _accepts_negatives(k, column):
    """Whether the engine takes a negative value in this column."""
    try:
        k(1 - 2 * np.eye(WIDTH)[[column]])
    except (ValueError, KernelOverflowError) as error:
        return "Negative values" not in str(error)
    return True


def _confirm_proof(k):
    signed = np.array([_accepts_negatives(k, column) for column in range(WIDTH)])
    grid = np.random.default_rng(0).integers(-8, 9, (40, WIDTH)) / 4
    for scale in (0.1, 0.5, 2):
        X = scale * np.where(signed, grid, abs(grid))
        try:
            K = k(X, X.copy())
        except KernelOverflowError:
            continue
        K = K / (abs(K).max() or 1)
        np.testing.assert_allclose(K, K.T, atol=1e-7)
        assert np.linalg.eigvalsh(K)[0] > -1e-6


def _confirm_witness(k, witness):
    X = np.array(witness.points, float)
    try:
        K = k(X, X.copy())
    except KernelOverflowError:  # which is also what the engine makes of an undefined value
        return
    if witness.kind == "indefinite":
        a = np.array(witness.coefficients, float)
        assert a @ K @ a < 1e-13 * (abs(a) @ abs(K) @ abs(a))
    elif witness.kind == "asymmetric":
        assert K[0, -1] != K[-1, 0]
    # An undefined part can leave a finite value in floats, as in exp(-1/0).


def confirm(k, verdict):
    assert verdict.check() == (verdict.status != "unknown")
    if verdict.status == "valid":
        _confirm_proof(k)
    elif verdict.status == "invalid":
        _confirm_witness(k, verdict.counterexample)
