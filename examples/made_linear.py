"""XOR and an ellipse: no line separates them, but one does in the right feature space."""

import numpy as np

import kernelnb as kn

corners, xor = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]), [0, 1, 1, 0]
line = kn.SVC(kernel=kn.Linear()).fit(corners, xor).score(corners, xor)
square = kn.SVC(kernel=kn.Polynomial(2), C=np.inf).fit(corners, xor).score(corners, xor)
print(f"XOR: a line gets {line:.0%}, the degree-2 kernel {square:.0%}")
assert line < square == 1

X = np.random.default_rng(0).uniform(-2, 2, (400, 2))
outside = X[:, 0] ** 2 / 3 + X[:, 1] ** 2 > 1
model = kn.SVC(kernel=kn.Linear(), C=np.inf).fit(X**2, outside)
a, b = -model.coef_[0] / model.intercept_
print(f"The line in (x², y²) is the ellipse {a:.2f} x² + {b:.2f} y² = 1")
assert np.allclose([a, b], [1 / 3, 1], atol=0.05)
