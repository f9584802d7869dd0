"""Kernels from basis functions.

Any basis gives a kernel: k(x, z) = Σ φᵢ(x) φᵢ(z). Three of them fit the same noisy curve.
"""

import matplotlib.pyplot as plt
import numpy as np

import kernelnb as kn

rng = np.random.default_rng(0)
X, grid = rng.uniform(-1, 1, (80, 1)), np.linspace(-1, 1, 200)[:, None]
y = np.sin(4 * X[:, 0]) + 0.1 * rng.normal(size=80)
centers = np.linspace(-1, 1, 9)

bases = kn.MonomialBasis(9), kn.GaussianBasis(centers, 0.3), kn.SigmoidBasis(centers, 0.15)
_, axes = plt.subplots(2, 3, figsize=(11, 5), sharex=True, layout="constrained")
for basis, (above, below) in zip(bases, axes.T, strict=True):
    model = kn.KernelRidge(1e-3, kernel=kn.Linear().compose(basis)).fit(X, y)
    score = model.score(grid, np.sin(4 * grid[:, 0]))
    print(f"{type(basis).__name__:14} R² against the true curve: {score:.3f}")
    assert score > 0.95

    above.plot(grid, basis(grid))
    above.set_title(type(basis).__name__)
    below.plot(X, y, ".", color="grey")
    below.plot(grid, model.predict(grid))
plt.show()
