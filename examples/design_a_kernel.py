"""Designing a kernel.

Write a formula, have it refuted, repair it, prove it, and train with it.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

import kernelnb as kn
from kernelnb import verify

flat_top = kn.Formula("1 / (1 + norm(x - z)**power)", power=4)
verdict = verify.prove(flat_top)
print(verdict)
assert verdict.status == "invalid" and verdict.check()
kn.plot.CounterexampleDisplay.from_verdict(verdict)

repaired = flat_top.set_params(power=1.5)  # powers of a distance are safe up to 2
verdict = verify.prove(repaired)
print(verdict)
assert verdict and verdict.check()

X, y = make_moons(200, noise=0.1, random_state=0)
model = kn.SVC(kernel=repaired).fit(X, y)
print("accuracy", model.score(X, y))
kn.plot.MarginDisplay.from_estimator(model, X, y)
plt.show()
