"""Any basis gives a kernel: k(x, z) = Σ φᵢ(x) φᵢ(z)."""

import numpy as np

import kernelnb as kn

rng = np.random.default_rng(0)
X, grid = rng.uniform(-1, 1, (80, 1)), np.linspace(-1, 1, 200)[:, None]
y = np.sin(4 * X[:, 0]) + 0.1 * rng.normal(size=80)
centers = np.linspace(-1, 1, 9)

for basis in (kn.MonomialBasis(9), kn.GaussianBasis(centers, 0.3), kn.SigmoidBasis(centers, 0.15)):
    model = kn.KernelRidge(1e-3, kernel=kn.Linear().compose(basis)).fit(X, y)
    score = model.score(grid, np.sin(4 * grid[:, 0]))
    print(f"{type(basis).__name__:14} R² against the true curve: {score:.3f}")
    assert score > 0.95
