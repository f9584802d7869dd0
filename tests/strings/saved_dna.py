"""The objects in `version1`, which were saved when case mattered in DNA and N matched N."""

import numpy as np

import kernelnb as kn

ROWS = ["ACGTacgtNNNN", "acgtacgtAC", "NNNNGGCCRY", "ggccGGCCnn", "ACGTACGTTT", "ggccggccaa"]
NEW_ROWS = ["acgtACGTNNN", "GGCCggccRY", "NNNNNN", "AAACGT"]
LABELS = [0, 0, 1, 1, 0, 1]


def build():
    kernel = kn.Spectrum(3, reverse_complement=True)
    return {
        "kernel": kernel,
        "function": kn.RKHSFunction(kernel, ROWS, np.arange(6.0)),
        "SVC": kn.SVC(kernel=2 * kernel + kn.Spectrum(1)).fit(ROWS, LABELS),
        "SVCCV": kn.SVCCV(kernel=kernel, Cs=[1, 10], cv=2).fit(ROWS, LABELS),
        "KernelRidge": kn.KernelRidge(kernel=kernel, rank=4, random_state=0).fit(ROWS, LABELS),
        "KernelPCA": kn.KernelPCA(2, kernel=kernel).fit(ROWS),
    }


def outputs(model):
    methods = ("decision_function", "predict", "transform", "__call__")
    return next(getattr(model, name) for name in methods if hasattr(model, name))(NEW_ROWS)
