"""The effect of gamma.

A small gamma is almost linear, and a large one memorises.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

import kernelnb as kn

(X, y), test = (make_moons(200, noise=0.25, random_state=seed) for seed in (0, 1))
figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
scores = []
for gamma, ax in zip((0.02, 2, 200), axes, strict=True):
    model = kn.SVC(gamma=gamma, C=3).fit(X, y)
    scores.append(model.score(*test))
    kn.plot.MarginDisplay.from_estimator(model, X, y, ax=ax)
    ax.set_title(f"gamma {gamma}: training {model.score(X, y):.0%}, test {scores[-1]:.0%}")
    ax.get_legend().remove()
    print(ax.get_title())
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)
assert max(scores) == scores[1]
plt.show()
