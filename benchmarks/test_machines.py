"""The other estimators. Where scikit-learn has no kernel version, the job names its baseline."""

import functools
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import linalg
from sklearn import cluster, decomposition, discriminant_analysis, neighbors
from sklearn.base import is_classifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer

import kernelnb as kn
from benchmarks import datasets
from benchmarks.answers import close, predicts_alike, same_labels, scores_as_well
from benchmarks.conftest import peak_megabytes, timed
from benchmarks.peers import features
from kernelnb.engine.host import FEATURES

FIT_AND_TIME = """
import pickle, sys, time
fit = pickle.load(sys.stdin.buffer)
started = time.perf_counter()
model = fit()
model.own_seconds = time.perf_counter() - started
pickle.dump(model, sys.stdout.buffer)
"""


def in_new_process(fit):
    command = [sys.executable, "-c", FIT_AND_TIME]
    return pickle.loads(subprocess.check_output(command, input=pickle.dumps(fit)))


@pytest.mark.parametrize(
    ("size", "gamma", "alpha", "target"),
    [
        (500, 1 / 8, 0.1, 1),
        (4000, 1 / 8, 0.1, 1.5),
        (4000, 2, 0.001, 1.5),
        (16_512, 1 / 8, 0.1, 10),
        (16_512, 2, 0.001, 6),
    ],
)
def test_ridge(race, size, gamma, alpha, target, monkeypatch):
    X, y, X_test, _ = datasets.load("housing", size)
    ours, theirs = (
        functools.partial(kind(kernel="rbf", gamma=gamma, alpha=alpha).fit, X, y)
        for kind in (kn.KernelRidge, KernelRidge)
    )
    if len(X) > 12_000 and "+avx512f" in FEATURES:
        # At this size SciPy's OpenBLAS crashes in its AVX-512 kernels, so the peer gets AVX2 ones.
        monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
        theirs = functools.partial(in_new_process, theirs)
    race(
        f"KernelRidge(gamma={gamma:g}, alpha={alpha:g}), {size:,} housing rows",
        ours,
        {"scikit-learn": theirs},
        predicts_alike(X_test, 1e-6),
        target,
        lambda *_: (
            f"peak {peak_megabytes(ours):,.0f} MB; one matrix is {len(X) ** 2 * 8e-6:,.0f} MB"
        ),
    )


@pytest.mark.parametrize(("size", "target"), [(500, None), (4000, 5)])
def test_ridge_alphas(race, size, target):
    X, y, X_test, y_test = datasets.load("housing", size)
    alphas = np.logspace(-3, 1, datasets.rows(20, 2))
    search = GridSearchCV(KernelRidge(kernel="rbf", gamma=1 / 8), {"alpha": alphas})
    race(
        f"KernelRidgeCV, 20 alphas, {size:,} housing rows",
        lambda: kn.KernelRidgeCV(alphas, gamma=1 / 8).fit(X, y),
        {"GridSearchCV": lambda: search.fit(X, y)},
        scores_as_well(X_test, y_test, 0.03),
        target,
    )


@pytest.mark.parametrize(("size", "target"), [(500, None), (6000, 3), (16_000, 3)])
def test_pca(race, size, target):
    X = datasets.load("letter", size)[0]
    race(
        f"KernelPCA, 20 components, {size:,} letter rows",
        lambda: kn.KernelPCA(20, kernel="rbf").fit_transform(X),
        {
            "scikit-learn, ARPACK": lambda: decomposition.KernelPCA(
                20, kernel="rbf", eigen_solver="arpack"
            ).fit_transform(X)
        },
        close(1e-6),
        target,
    )


@pytest.mark.parametrize(("size", "target"), [(300, None), (2000, 3)])
def test_cca(race, size, target):
    X, Y = np.hsplit(datasets.load("letter", size)[0], 2)

    def by_scipy():
        K, L = (KernelCenterer().fit_transform(rbf_kernel(view, gamma=1 / 8)) for view in (X, Y))
        n, cross = len(K), K @ L
        # The jitter makes the singular blocks definite.
        within = linalg.block_diag(*(M @ M + M + 1e-9 * np.eye(n) for M in (K, L)))
        between = np.block([[0 * K, cross], [cross.T, 0 * K]])
        vectors = linalg.eigh(between, within, subset_by_index=(2 * n - 4, 2 * n - 1))[1][:, ::-1]
        return np.corrcoef(K @ vectors[:n], L @ vectors[n:], rowvar=False).diagonal(4)

    race(
        f"KernelCCA, 4 pairs, {size:,} letter rows",
        lambda: kn.KernelCCA(4, gamma=1 / 8).fit(X, Y).correlations_,
        {"SciPy's generalised eigenproblem": by_scipy},
        close(1e-6),
        target,
    )


SIZES = [(400, None), (2500, 3)]


@pytest.mark.parametrize(("size", "target"), SIZES)
@pytest.mark.parametrize(("data", "gamma"), [("spam", 1 / 57), ("letter", 1 / 16)])
def test_logistic(race, data, gamma, size, target):
    X, y, X_test, _ = datasets.load(data, size)
    peer = make_pipeline(features(gamma, len(X)), LogisticRegression(C=10, max_iter=1000))
    race(
        f"KernelLogisticRegression, {size:,} {data} rows",
        lambda: kn.KernelLogisticRegression(C=10, gamma=gamma).fit(X, y),
        {"LogisticRegression on exact features": lambda: peer.fit(X, y)},
        lambda ours, theirs: np.mean(ours.predict(X_test) == theirs.predict(X_test)) > 0.98,
        target,
    )


@pytest.mark.parametrize(("size", "target"), SIZES)
def test_discriminant(race, size, target):
    X, y, X_test, y_test = datasets.load("letter", size)
    linear = discriminant_analysis.LinearDiscriminantAnalysis("lsqr", shrinkage=0.1)
    peer = make_pipeline(features(1 / 16, len(X)), linear)
    race(
        f"KernelDiscriminantAnalysis, {size:,} letter rows",
        lambda: kn.KernelDiscriminantAnalysis(alpha=0.03, gamma=1 / 16).fit(X, y),
        {"LDA on exact features": lambda: peer.fit(X, y)},
        scores_as_well(X_test, y_test, 0.03),
        target,
    )


@pytest.mark.parametrize(("size", "target"), SIZES)
def test_kmeans(race, size, target):
    X, options = (
        datasets.load("letter", size)[0],
        {"n_clusters": 26, "n_init": 10, "random_state": 0},
    )
    peer = make_pipeline(features(1 / 16, len(X)), cluster.KMeans(**options))
    race(
        f"KernelKMeans, 26 clusters, 10 starts, {size:,} letter rows",
        lambda: kn.KernelKMeans(gamma=1 / 16, **options).fit(X),
        {"KMeans on exact features": lambda: peer.fit(X)},
        lambda ours, theirs: ours.inertia_ < 1.02 * theirs[-1].inertia_,
        target,
    )


@pytest.mark.parametrize(("size", "target"), [(400, None), (16_000, 3)])
def test_neighbours(race, size, target):
    X, y, X_test, _ = datasets.load("ijcnn1", size)
    X_test = X_test[: size // 2]

    def precomputed():
        distances = lambda A: np.sqrt(np.maximum(2 - 2 * rbf_kernel(A, X, 1 / 22), 0))
        model = neighbors.KNeighborsClassifier(metric="precomputed")
        # Its fit only stores the square matrix, so a constant spares it that Gram time.
        return model.fit(np.broadcast_to(0.0, (len(X),) * 2), y).predict(distances(X_test))

    race(
        f"KernelNeighborsClassifier, {size:,} x {size // 2:,} ijcnn1 rows",
        lambda: kn.KernelNeighborsClassifier(gamma=1 / 22).fit(X, y).predict(X_test),
        {"precomputed distances": precomputed},
        same_labels,
        target,
    )


@pytest.mark.parametrize(("size", "rank"), [(1000, 100), (50_000, 1000)])
def test_nystroem(race, size, rank):
    X, rank = datasets.synthetic(size)[0], datasets.rows(rank, 30)
    error = lambda F: 1 - np.square(F[::10]).sum(axis=1).mean()
    race(
        f"Nystroem, {size:,} rows, rank {rank:,}",
        lambda: kn.Nystroem(gamma=1 / 32, n_components=rank, random_state=0).fit_transform(X),
        {"scikit-learn": lambda: features(1 / 32, rank).fit_transform(X)},
        lambda ours, theirs: error(ours) < (2 if datasets.TOY else 1.3) * error(theirs),
    )


@pytest.mark.parametrize("size", [100_000, 200_000, 1_000_000])
def test_low_rank_ridge(race, size):
    (X, y, X_test, y_test), rank = datasets.synthetic(size), datasets.rows(2000, 100)
    ours = kn.KernelRidge(kernel="rbf", gamma=1 / 32, rank=rank, fit_intercept=True, random_state=0)
    peer = make_pipeline(features(1 / 32, rank), Ridge())
    is_full = not datasets.TOY  # a toy's few rows rank no choice of landmarks
    race(
        f"KernelRidge(rank=2000), {size:,} x 16",
        lambda: ours.fit(X, y),
        {"Nystroem + Ridge": lambda: peer.fit(X, y)} if size == 200_000 else {},
        lambda a, b: a.score(X_test, y_test) >= (b.score(X_test, y_test) if b and is_full else 0),
        3 if size == 200_000 else None,
        lambda model, _: (
            f"test R² {model.score(X_test, y_test):.4f}"
            + (f", the peer's {peer.score(X_test, y_test):.4f}" if size == 200_000 else "")
            + f"; peak {peak_megabytes(lambda: ours.fit(X, y)):.0f} MB"
        ),
    )


@pytest.mark.parametrize("C", [1, 32])
def test_low_rank_logistic(race, C):
    (X, y, X_test, y_test), rank = datasets.load("ijcnn1"), datasets.rows(2000, 100)
    peer = make_pipeline(features(2, rank), LogisticRegression(C=C, max_iter=1000))
    race(
        f"KernelLogisticRegression(C={C}, gamma=2, rank=2000), ijcnn1",
        lambda: kn.KernelLogisticRegression(C=C, gamma=2, rank=rank, random_state=0).fit(X, y),
        {"Nystroem + LogisticRegression": lambda: peer.fit(X, y)},
        scores_as_well(X_test, y_test, 0.05 if datasets.TOY else 0.001),
        3,
        lambda model, _: (
            f"test accuracy {model.score(X_test, y_test):.4f}, "
            f"the peer's {peer.score(X_test, y_test):.4f}"
        ),
    )


def test_dask(race):
    import dask.array
    from distributed import Client, LocalCluster

    X, y, X_test, _ = datasets.synthetic(200_000)
    make = functools.partial(
        kn.KernelRidge, kernel="rbf", gamma=1 / 32, rank=datasets.rows(2000), random_state=0
    )
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster):
        parts = [dask.array.from_array(a, (len(X) // 4, *a.shape[1:])).persist() for a in (X, y)]
        make(rank=100).fit(*parts)  # the workers import kernelnb and load its compiled code
        race(
            "KernelRidge(rank=2000), 200,000 x 16, on two Dask workers",
            lambda: make().fit(*parts),
            {"two local threads": lambda: make().fit(X, y)},
            predicts_alike(X_test, 1e-3),
            1 / 1.4,
        )


@pytest.mark.parametrize("name", [name for name in kn.__all__ if hasattr(getattr(kn, name), "fit")])
def test_ten_times_the_rows(race, name):
    is_cubic = name in ("KernelRidgeCV", "KernelCCA") or name.startswith("GaussianProcess")
    size = 4000 if is_cubic else 20_000
    X, y, X_test, _ = datasets.synthetic(size, 8)
    model = getattr(kn, name)(kernel="rbf", **{"n_components": 10} if name == "KernelPCA" else {})
    y = y > 0 if is_classifier(model) else y
    small = max(len(y) // 10, 40)

    def job(rows):
        model.fit(X[:rows], y[:rows])
        return getattr(model, "predict", getattr(model, "transform", None))(X_test[: rows // 4])

    def growth(_, seconds):
        peaks = [peak_megabytes(functools.partial(job, rows)) for rows in (small, len(y))]
        factor = seconds / min(timed(lambda: job(small))[0] for _ in range(3))
        memory = f"peak {peaks[0]:.0f} to {peaks[1]:.0f} MB"
        return f"from a tenth of the rows to all: time grows {factor:.0f}x, {memory}"

    race(
        f"{name}, fit {size:,} x 8 and apply to a quarter as many",
        lambda: job(len(y)),
        {},
        lambda found, _: np.isfinite(found).all() and np.ptp(found * 1.0) > 0,
        note=growth,
    )
