"""Statements 17 to 21: learning machines that see the data only through K."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sympy import eye, ones

import kernelnb as kn
from verify.support import equal, evaluate, matrix, points, symmetric, vector

PENALTY = sympy.Symbol("lambda", positive=True)
KERNEL, X, NEW = kn.Polynomial(2), points(4, 2), points(5, 2, seed=1)
LABELS, TARGETS = np.array([1, -1, 1, -1]), np.array([0.3, -1.0, 2.0, 0.5])
K, PHI, y = symmetric("k", 4), matrix("phi", 4, 2), vector("y", 4)


def gradient(function, variables):
    return sympy.Matrix([function.diff(variable) for variable in variables])


def test_17_representer_theorem():
    """The part of w orthogonal to the training features changes no loss and adds to the penalty.

    So with an L2 penalty, the best w is Σ βᵢφ(xᵢ).

    Covers: any loss of the predictions, for two points with three features.
    """
    Phi, beta, t = matrix("phi", 2, 3), vector("beta", 2), sympy.Symbol("t", real=True)
    inside, outside = Phi.T * beta, t * Phi[0, :].cross(Phi[1, :]).T
    w = inside + outside
    assert equal(Phi * w, Phi * inside)
    assert equal(w.dot(w), inside.dot(inside) + outside.dot(outside))
    assert not equal(w.dot(w), inside.dot(inside) - outside.dot(outside))

    kernel = kn.Polynomial(2, coef0=0)
    features = kernel.feature_map(X[:2])
    primal = Ridge(0.5, fit_intercept=False).fit(features, TARGETS[:2])
    dual = kn.KernelRidge(0.5, kernel=kernel).fit(X[:2], TARGETS[:2])
    assert_allclose(primal.coef_, evaluate(inside, (Phi, features), (beta, dual.dual_coef_)))


def test_18_ridge():
    """(XᵀX + λI)⁻¹Xᵀ = Xᵀ(XXᵀ + λI)⁻¹, so ridge predicts k(x)ᵀ(K + λI)⁻¹y.

    Both brackets are positive definite, so it is enough to multiply through by them.

    Covers: all λ > 0 and any shape of X.
    """
    n, d = sympy.symbols("n d", positive=True, integer=True)
    A = sympy.MatrixSymbol("X", n, d)
    primal = A.T * A + PENALTY * sympy.Identity(d)
    dual, wrong = (A * A.T + sign * PENALTY * sympy.Identity(n) for sign in (1, -1))
    assert (A.T * dual - primal * A.T).expand().doit().is_ZeroMatrix
    assert not (A.T * wrong - primal * A.T).expand().doit().is_ZeroMatrix

    features = KERNEL.feature_map(X)
    solution = (primal.I * A.T).subs({n: 4, d: 6, PENALTY: 0.5})
    (data,) = solution.atoms(sympy.MatrixSymbol)
    w = sympy.lambdify(data, solution, "numpy")(features) @ TARGETS
    model = kn.KernelRidge(0.5, kernel=KERNEL).fit(X, TARGETS)
    assert_allclose(model.predict(NEW), KERNEL.feature_map(NEW) @ w)


@pytest.mark.filterwarnings("ignore:.*[Ss]ingular")
def test_18_least_squares_takes_the_pseudo_inverse():
    """At λ = 0, K may be singular. Then w = XᵀK⁺y, which is the limit of ridge as λ falls to 0.

    Covers: all y, for three points of rank two.
    """
    A, targets = sympy.Matrix([[1, 2], [0, 1], [1, 3]]), vector("y", 3)
    gram = A * A.T
    assert gram.det() == 0
    w = A.T * gram.pinv() * targets
    assert equal(A.T * (A * w - targets), sympy.zeros(2, 1))
    ridge = (A.T * (gram + PENALTY * eye(3)).inv()).applyfunc(sympy.cancel)
    assert equal(ridge.subs(PENALTY, 0) * targets, w)

    model = kn.KernelRidge(0, kernel=kn.Linear()).fit(evaluate(A), TARGETS[:3])
    assert_allclose(model.predict(NEW), NEW @ evaluate(w, (targets, TARGETS[:3])))


def logistic_loss(scores):
    return sum(sympy.log(1 + sympy.exp(-label * s)) for label, s in zip(y, scores, strict=True))


def test_19_logistic_regression():
    """At w = Φᵀβ, ½‖w‖² + C Σ loss is C times λβᵀKβ + Σ log(1 + exp(-yᵢ(Kβ)ᵢ)), for C = 1/(2λ).

    Covers: all λ > 0, for four points with two features.
    """
    beta = vector("beta", 4)

    def objective(gram):
        return PENALTY * beta.dot(gram * beta) + logistic_loss((gram * beta).expand())

    w = PHI.T * beta
    for C, is_right in ((1 / (2 * PENALTY), True), (1 / PENALTY, False)):
        primal = w.dot(w) / 2 + C * logistic_loss((PHI * w).expand())
        assert (sympy.expand(primal - C * objective(PHI * PHI.T), power_exp=False) == 0) == is_right

    settings = {"C": 1 / (2 * 0.2), "fit_intercept": False, "tol": 1e-10}
    scores = (
        kn.KernelLogisticRegression(kernel=KERNEL, **settings).fit(X, LABELS).decision_function(X)
    )
    values = (K, KERNEL(X)), (beta, np.linalg.solve(KERNEL(X), scores)), (y, LABELS), (PENALTY, 0.2)
    assert_allclose(evaluate(gradient(objective(K), beta), *values), 0, atol=1e-7)
    peer = LogisticRegression(**settings).fit(KERNEL.feature_map(X), LABELS)
    assert_allclose(peer.decision_function(KERNEL.feature_map(X)), scores, atol=1e-5)


ALPHA = vector("alpha", 4)


def dual_objective(gram, alpha=ALPHA):
    signed = alpha.multiply_elementwise(y)
    return signed.dot(gram * signed) / 2 - sum(alpha)


def test_20_the_svm_dual():
    """The SVM's dual: minimise ½ΣΣ αᵢαⱼyᵢyⱼKᵢⱼ - Σαᵢ, with Σαᵢyᵢ = 0 and 0 ≤ αᵢ ≤ C.

    A free support vector s lies on the margin, so b = y_s - Σ αᵢyᵢK(xᵢ, x_s).

    Covers: all C, for four points with two features.
    """
    w, slack, mu, (b, C) = vector("w", 2), vector("xi", 4), vector("mu", 4), sympy.symbols("b C")
    margins = (PHI * w + b * ones(4, 1)).multiply_elementwise(y)
    primal = w.dot(w) / 2 + C * sum(slack)
    lagrangian = primal - ALPHA.dot(margins - ones(4, 1) + slack) - mu.dot(slack)
    assert equal(lagrangian.diff(b), -ALPHA.dot(y))
    # The multipliers of the slacks are C - α, and none may be negative: hence α ≤ C.
    (best,) = sympy.solve(list(gradient(lagrangian, [*w, *slack])), [*w, *mu], dict=True)
    assert equal(mu.subs(best), C * ones(4, 1) - ALPHA)
    value = lagrangian.subs(best) + b * ALPHA.dot(y)
    assert equal(value, -dual_objective(PHI * PHI.T))
    assert not equal(value, dual_objective(PHI * PHI.T))
    offsets = y - K * ALPHA.multiply_elementwise(y)
    on_margin = margins[0].subs(best).subs(b, (y - PHI * PHI.T * ALPHA.multiply_elementwise(y))[0])
    assert equal(on_margin, y[0] ** 2)

    model, alpha = kn.SVC(kernel=KERNEL, C=2, tol=1e-10).fit(X, LABELS), np.zeros(4)
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    values = (K, KERNEL(X)), (ALPHA, alpha), (y, LABELS)
    is_free = (alpha > 0) & (alpha < 2)
    assert is_free.any()
    assert_allclose(evaluate(offsets, *values)[is_free], model.intercept_[0])
    hinge = np.maximum(0, 1 - LABELS * model.decision_function(X)).sum()
    weights = (alpha * LABELS) @ KERNEL.feature_map(X)
    assert_allclose(weights @ weights / 2 + 2 * hinge, -evaluate(dual_objective(K), *values))


def test_20_the_smo_step():
    """Moving α₀ by y₀t and α₁ by -y₁t keeps Σαᵢyᵢ. With G the gradient, the dual is least at
    t = (y₁G₁ - y₀G₀) / (K₀₀ + K₁₁ - 2K₀₁), which SMO then clips to the box.

    Covers: any kernel on four points, and all labels of the two that move.
    """
    t, G = sympy.Symbol("t"), gradient(dual_objective(K), ALPHA)
    moved = ALPHA + t * sympy.Matrix([y[0], -y[1], 0, 0])
    step = (y[1] * G[1] - y[0] * G[0]) / (K[0, 0] + K[1, 1] - 2 * K[0, 1])
    for labels in ({y[0]: p, y[1]: q} for p in (-1, 1) for q in (-1, 1)):
        assert equal(moved.dot(y).subs(labels), ALPHA.dot(y).subs(labels))
        slope = sympy.expand(dual_objective(K, moved).diff(t).subs(labels))
        assert sympy.cancel(slope.subs(t, step.subs(labels))) == 0
        assert sympy.cancel(slope.subs(t, -step.subs(labels))) != 0

    # On two points, one step from α = 0 is the solution.
    model = kn.SVC(kernel=KERNEL, C=1e6, tol=1e-10).fit(X[:2], LABELS[:2])
    expected = evaluate(step, (K, KERNEL(X)), (ALPHA, np.zeros(4)), (y, LABELS))
    assert_allclose(np.abs(model.dual_coef_), expected)


def test_21_centring():
    """The Gram matrix of the centred features is HKH, with H = I - 11ᵀ/n. PCA needs no more.

    Covers: four points with two features.
    """
    H = eye(4) - ones(4, 4) / 4
    centred = PHI - ones(4, 1) * sympy.Matrix([[sum(PHI[:, j]) / 4 for j in range(2)]])
    assert equal(centred * centred.T, H * PHI * PHI.T * H)
    assert not equal(centred * centred.T, H * PHI * PHI.T)

    scores = kn.KernelPCA(3, kernel=KERNEL).fit_transform(X)
    assert_allclose(scores @ scores.T, evaluate(H * K * H, (K, KERNEL(X))))


def test_21_distances():
    """‖φ(x) - φ(z)‖² = K(x,x) + K(z,z) - 2K(x,z), and likewise for the distance to a mean.

    Nearest neighbours and k-means need no more.

    Covers: any combination of four points with two features.
    """
    c = vector("c", 4)
    assert equal((PHI.T * c).dot(PHI.T * c), c.dot(PHI * PHI.T * c))

    def squared_length(combination):
        return combination.dot(K * combination)

    pair = squared_length(sympy.Matrix([1, -1, 0, 0]))
    assert equal(pair, K[0, 0] + K[1, 1] - 2 * K[0, 1])
    assert not equal(pair, K[0, 0] + K[1, 1] + 2 * K[0, 1])
    inertia = sum(squared_length(eye(4)[:, i] - ones(4, 1) / 4) for i in range(4))

    distances, _ = kn.KernelNeighborsRegressor(1, kernel=KERNEL).fit(X[:1], [0]).kneighbors(X[1:2])
    assert_allclose(
        [distances.item(), KERNEL.distance(X)[0, 1]], evaluate(pair, (K, KERNEL(X))) ** 0.5
    )
    model = kn.KernelKMeans(1, kernel=KERNEL).fit(X)
    assert_allclose(model.inertia_, evaluate(inertia, (K, KERNEL(X))))


def test_21_fishers_discriminant():
    """At w = Φᵀβ, Fisher's ratio needs only the class means and scatter of the scores Kβ.

    Covers: two classes of two points, with two features.
    """
    beta, contrast = vector("beta", 4), sympy.Matrix(LABELS) / 2
    within = eye(4) - sympy.Matrix(4, 4, lambda i, j: int(LABELS[i] == LABELS[j])) / 2
    w, scores, deviations = PHI.T * beta, PHI * PHI.T * beta, within * PHI
    assert equal(w.dot(PHI.T * contrast), scores.dot(contrast))
    assert equal(w.dot(deviations.T * deviations * w), scores.dot(within * scores))
    assert not equal(w.dot(deviations.T * deviations * w), scores.dot(scores))

    best = evaluate((deviations.T * deviations).adjugate() * PHI.T * contrast, (PHI, X))
    model = kn.KernelDiscriminantAnalysis(kernel=kn.Linear(), alpha=1e-8).fit(X, LABELS)
    assert_allclose(abs(np.corrcoef(model.transform(NEW)[:, 0], NEW @ best)[0, 1]), 1, 1e-6)
