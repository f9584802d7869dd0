"""A motif in DNA.

String kernels find a motif even when a stray letter may split it.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import cross_val_score

import kernelnb as kn

rng = np.random.default_rng(0)


def letters(count):
    return "".join(rng.choice(list("ACGT"), count))


labels = np.arange(400) % 2
motifs = ["GATT" + letters(rng.integers(2)) + "ACA" if label else letters(8) for label in labels]
reads = [letters(8) + motif + letters(8) for motif in motifs]

for kernel in (kn.Spectrum(4), kn.Subsequence(5, decay=0.4)):
    accuracy = cross_val_score(kn.SVC(kernel=kernel), reads, labels).mean()
    print(f"{kernel!r}: accuracy {accuracy:.2f}")
    assert accuracy > 0.85

kn.plot.GramDisplay.from_kernel(kn.Spectrum(4), reads[:60], labels[:60])
plt.show()
