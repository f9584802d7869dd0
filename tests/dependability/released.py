"""The objects in each version's `fitted.zip`, made by 3bba4ab, 49bf93d and cd3065c in that order.

Never regenerate those archives. Each holds NAME.pickle, NAME.npy (what the object then gave)
and, where the format could hold the object, NAME.knb.
"""

import numpy as np
import pandas as pd
from scipy import sparse

import kernelnb as kn
from tests.dependability.models import X, outputs

TEXTS = ["".join("abcd"[int(v) % 4] for v in row) + "z" * (n % 4) for n, row in enumerate(X)]
FRAME = pd.DataFrame({"age": X[:, 0], "title": pd.Series(TEXTS, dtype=object)})
DATA = {
    "offset": X + 1e3,
    "stamps": X * [3600, 1, 1, 1] + [1.7e9, 0, 0, 0],
    "sparse": sparse.csr_array(X),
    "precomputed": np.exp(-0.1 * np.square(X[:, None] - X).sum(axis=2)),
    "frame": FRAME,
    "texts": TEXTS,
    "dna": ["".join("ACGT"[int(v) % 4] for v in row) for row in np.c_[X, X[::-1], X / 2]],
    "series": [row[: 2 + n % 3] for n, row in enumerate(X)],
    "graphs": [(np.eye(4, k=1 + n % 3), list(row % 3)) for n, row in enumerate(X.astype(int))],
}


def results(name, thing):
    """A name ends in its kind of data, unless that is the plain array."""
    data = DATA.get(name.rpartition("-")[2], X)
    if name.startswith("verdict"):
        return np.array([thing.status == "valid", thing.status == "invalid", thing.check()])
    if getattr(thing, "fit_inverse_transform", False):
        return thing.inverse_transform(thing.transform(data))
    return thing(data) if isinstance(thing, kn.Kernel | kn.RKHSFunction) else outputs(thing, data)
