"""Compiling everything ahead of time, by running each kind of job on toy data."""

import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

import kernelnb as kn
from kernelnb.engine import extended, jit
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.engine.strings.warmup import warmup as warm_strings
from kernelnb.engine.tiles import quantised
from kernelnb.engine.tiles.vectors import Vectors
from kernelnb.linalg import panels
from kernelnb.solvers.svm import one_vs_one


def warmup() -> Path:
    """Fill the compile cache, and return its folder."""
    X = np.random.default_rng(0).random((512, 4))
    labels = (3 * X[:, 0]).astype(int)
    for dtype in (np.float64, np.float32):
        kn.RBF()(X.astype(dtype))
        kn.Matern(nu=1)(X.astype(dtype))  # tables and folds have an evaluator of their own
    kn.Matern(nu=1).gradient(X[:2])
    kn.Polynomial().feature_map(X)
    quantised.entries_of(Vectors(X), np.arange(256.0))
    fused = kn.RBF().bind(np.tile(X, (4, 1))).fused()
    for gram in (fused, fused.in_float32()):
        gram.matvec(gram.square(slice(64))[0], columns=slice(64))
    words = sparse.eye_array(2048, format="csr") / 2
    kn.RBF().bind(words).fused().matvec(np.ones(2048))
    two = np.arange(2)
    expansions = one_vs_one.Expansions(fused, np.ones((2, 1)), np.ones(2, int), two, two)
    one_vs_one.deciding_votes(expansions, np.zeros(1))
    extended.product(X, X[0], tail=X[0])
    panels.add_product(X @ X.T, X @ X.T, X @ X.T)
    kn.Subsequence().gradient(["abc"])
    warm_strings()
    for kernel in (kn.WeisfeilerLehman(), kn.ShortestPath(), kn.GlobalAlignment()):
        kernel([np.ones((2, 2))] * 2)  # a graph, and a series too
    for rows in (slice(1), None):  # a few of a stored matrix's rows, and all of them
        MatrixGram(X @ X.T, symmetric=True).matvec(X[:, 0], rows)
    estimators = (getattr(kn, name) for name in kn.__all__)
    with warnings.catch_warnings(action="ignore"):
        for estimator in (each for each in estimators if hasattr(each, "fit")):
            for model, data in ((estimator(), X), (estimator(kernel="precomputed"), X @ X.T)):
                model.fit(data, labels)
                (model.predict if hasattr(model, "predict") else model.transform)(data)
        kn.SVC().fit(X, labels > 0)
        kn.SVC().fit(np.tile(X, (4, 1)), np.tile(labels, 4))  # pairs with their rows on demand
        # Far rows, whose kernel values underflow and so tie.
        parts = kn.RBF().on([0]) + kn.RBF().on([1])
        kn.KernelNeighborsRegressor(kernel=parts).fit(X, labels).predict(X + 1e4)
        many = np.tile(X, (100, 1))  # enough for the float32 passes
        kn.KernelLogisticRegression(rank=256, gamma=30).fit(many, many[:, 0] > 0.5)
        kn.KernelLogisticRegression(rank=100).fit(X, labels)
        kn.SVC(rank=8).fit(X, labels)
        kn.SVC(kernel="linear").fit(sparse.csr_array(many * (many > 0.9)), many[:, 0] > 0.5)
        kn.KernelRidge(rank=8).fit(X, labels)
    kn.mmd_test(X, X, "rbf", n_permutations=1)
    kn.hsic_test(X, X, "rbf", "rbf", n_permutations=1)
    return jit.writable_cache_folder()
