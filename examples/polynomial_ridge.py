"""Extrapolating with polynomials.

A noisy cubic is fitted on [-5, 1] and extrapolated to [-6, -5]. Only its own degree carries on.
"""

import matplotlib.pyplot as plt
import numpy as np

import kernelnb as kn

cubic = np.polynomial.Polynomial([2, 4, 5, 1])
rng = np.random.default_rng(0)
x, beyond = rng.uniform(-5, 1, 40), np.linspace(-6, -5, 50)
y = cubic(x) + rng.normal(size=40)

grid = np.linspace(-6, 1, 200)
plt.plot(x, y, ".", color="grey")
plt.plot(grid, cubic(grid), "k:", label="the cubic")

errors = {}
for degree, verdict in ((2, "underfits"), (3, "fits"), (10, "overfits")):
    model = kn.KernelRidge(1e-4, kernel=kn.Polynomial(degree, gamma=0.2)).fit(x[:, None], y)
    inside = np.abs(model.predict(x[:, None]) - y).mean()
    errors[degree] = np.abs(model.predict(beyond[:, None]) - cubic(beyond)).mean()
    print(f"degree {degree:2} {verdict:9}  error inside {inside:.2f}, beyond {errors[degree]:.2f}")
    plt.plot(grid, model.predict(grid[:, None]), label=f"degree {degree}")
assert min(errors, key=errors.get) == 3

plt.axvspan(-6, -5, color="grey", alpha=0.15)
plt.ylim(-65, 25)
plt.legend()
plt.show()
