"""The benchmarks' real data, read from a folder that the user names."""

import gzip
import os
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import scale

FOLDER = Path(os.environ.get("KERNELNB_DATA", Path(__file__).parents[2] / "shared" / "data"))


def arrays(name):
    with np.load(FOLDER / f"{name}.npz", allow_pickle=False) as file:
        return file["X"].astype(float), file["y"]


def libsvm(name, columns):
    X, y = load_svmlight_file(FOLDER / name, n_features=columns)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


def texts(name):
    with gzip.open(FOLDER / f"{name}.tsv.gz", "rt", encoding="utf-8") as file:
        labels, rows = zip(*(line.rstrip("\n").split("\t") for line in list(file)[1:]), strict=True)
    return np.array(rows, object), np.array(labels)


def split(X, y, size, shuffle=True):
    """Training X and y, and test X and y. If `size` is all rows, they are the test rows too."""
    order = np.random.default_rng(0).permutation(len(y)) if shuffle else np.arange(len(y))
    train, test = order[:size], order[size:] if size < len(y) else order
    return X[train], y[train], X[test], y[test]


def spam():
    X, y = arrays("spam")
    return split(scale(X), y, len(y))


def a9a_csr():
    return *libsvm("a9a_train.svm.gz", 123), *libsvm("a9a_test.svm.gz", 123)


def a9a():
    X, y, X_test, y_test = a9a_csr()
    return X.toarray(), y, X_test.toarray(), y_test


def ijcnn1():
    return *arrays("ijcnn1_train"), *arrays("ijcnn1_test")


def letter():
    X, y = arrays("letter")
    return split(scale(X), y, 16_000, shuffle=False)


def mnist5k():
    X, y = arrays("mnist5k")
    return split(X / 255, y, len(y))


def moneyfx():
    parts = (libsvm(f"reuters_moneyfx_{part}.svm.gz", 8315) for part in ("train", "test"))
    return tuple(array for part in parts for array in part)


def housing():
    X, y = arrays("california_housing")
    return split(scale(X), scale(y.astype(float)), 16_512)


def heart():
    X, y = libsvm("heart_scale", 13)
    return split(X.toarray(), y, len(y), shuffle=False)
