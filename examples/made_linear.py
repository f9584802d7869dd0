"""Linear in feature space.

No line separates XOR or an ellipse, but one does in the right feature space.
"""

import matplotlib.pyplot as plt
import numpy as np

import kernelnb as kn

corners, xor = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]), [0, 1, 1, 0]
line = kn.SVC(kernel=kn.Linear()).fit(corners, xor).score(corners, xor)
curved = kn.SVC(kernel=kn.Polynomial(2), C=np.inf).fit(corners, xor)
square = curved.score(corners, xor)
print(f"XOR: a line gets {line:.0%}, the degree-2 kernel {square:.0%}")
assert line < square == 1

X = np.random.default_rng(0).uniform(-2, 2, (400, 2))
outside = X[:, 0] ** 2 / 3 + X[:, 1] ** 2 > 1
model = kn.SVC(kernel=kn.Linear(), C=np.inf).fit(X**2, outside)
a, b = -model.coef_[0] / model.intercept_
print(f"The line in (x², y²) is the ellipse {a:.2f} x² + {b:.2f} y² = 1")
assert np.allclose([a, b], [1 / 3, 1], atol=0.05)

_, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
ellipse = kn.SVC(kernel=kn.Linear().compose(np.square), C=np.inf).fit(X, outside)
kn.plot.MarginDisplay.from_estimator(curved, corners, xor, ax=axes[0])
kn.plot.MarginDisplay.from_estimator(ellipse, X, outside, ax=axes[1])
kn.plot.MarginDisplay.from_estimator(model, X**2, outside, ax=axes[2])
for ax, title in zip(axes, ("XOR, degree 2", "In (x, y)", "In (x², y²)"), strict=True):
    ax.set_title(title)
    ax.get_legend().remove()
plt.show()
