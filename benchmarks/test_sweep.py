"""Every estimator at plain settings, on each data set in the folder that `--sweep` names."""

import functools

import numpy as np
import pytest
from sklearn import cluster, decomposition, discriminant_analysis, neighbors
from sklearn.base import is_classifier, is_regressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import kernelnb as kn
from benchmarks import datasets
from benchmarks.answers import agree, close, predicts_alike, same_labels, scores_as_well
from benchmarks.peers import features, strings_peer, svm_classes

TABLES, TEXTS = datasets.sweep_files(".npz", ".svm"), datasets.sweep_files(".tsv.gz")


class Table:
    """At most `size` training rows of one file, a quarter as many test rows, and gamma="scale"."""

    def __init__(self, path, size=20_000):
        X, y = datasets.table(path)
        size = min(datasets.rows(size), len(y) * 4 // 5)
        self.X, self.y, X_test, y_test = datasets.split(X, y, size)
        self.X_test, self.y_test = X_test[: size // 4], y_test[: size // 4]
        self.name, self.has_classes = datasets.title(path), not (y % 1).any()
        squares = X.multiply(X).mean() if hasattr(X, "multiply") else np.mean(X * X)
        self.gamma = float(1 / (X.shape[1] * (squares - X.mean() ** 2)))

    def fit(self, model):
        if is_classifier(model) and not self.has_classes:
            return model.fit(self.X, self.y > np.median(self.y))
        return model.fit(self.X, self.y * 1.0 if is_regressor(model) else self.y)

    @property
    def test_labels(self):
        return self.y_test if self.has_classes else self.y_test > np.median(self.y)

    def scores_as_well(self, slack):
        return scores_as_well(self.X_test, self.test_labels, slack + 2 / len(self.y_test))

    def log_loss(self, model):
        return log_loss(self.test_labels, model.predict_proba(self.X_test), labels=model.classes_)


def race_fits(race, job, table, ours, peers, check):
    peers = {name: functools.partial(table.fit, model) for name, model in peers.items()}
    race(f"{job} | {table.name}", lambda: table.fit(ours), peers, check)


on_tables = pytest.mark.parametrize("path", TABLES, ids=datasets.title)
SVMS = {
    "SVC": {"C": 10},
    "SVC, linear": {"kernel": "linear"},
    "SVC, polynomial": {"kernel": "poly", "coef0": 1},
    "NuSVC": {"nu": 0.3},
    "SVR": {},
    "OneClassSVM": {"nu": 0.1},
}


@on_tables
@pytest.mark.parametrize("job", SVMS)
def test_svm_fit(race, job, path):
    name, options, table = job.partition(",")[0], SVMS[job], Table(path, 10_000)
    if name == "NuSVC" and table.has_classes:
        sizes = np.unique(table.y, return_counts=True)[1]
        options = {"nu": min(options["nu"], sizes.min() / sizes.max())}  # feasible for every pair
    peers = {peer: kind(**options) for peer, kind in svm_classes(name).items()}
    # A one-class SVM leaves many rows within tol of its boundary, so their labels may differ.
    method = "decision_function" if name == "OneClassSVM" else "predict"
    check = lambda *models: agree(*(getattr(m, method)(table.X_test[:500]) for m in models))
    if name == "NuSVC":  # the peers stop far from the optimum when the margin is below tol
        check = table.scores_as_well(0.01)
    race_fits(race, f"fit {job}", table, getattr(kn, name)(**options), peers, check)


@on_tables
def test_svm_predict(race, path):
    table = Table(path, 10_000)
    ours, *peers = (table.fit(kind(C=10)) for kind in (kn.SVC, *svm_classes("SVC").values()))
    calls = [functools.partial(model.predict, table.X_test) for model in (ours, *peers)]
    peers = dict(zip(svm_classes("SVC"), calls[1:], strict=True))
    race(f"predict SVC | {table.name}", calls[0], peers, same_labels)


@on_tables
def test_svm_grid(race, path):
    table, size = Table(path, 3000), datasets.rows(3, 2)
    grid = {"C": [1, 10, 100][:size], "gamma": [table.gamma * f for f in (0.3, 1, 3)[:size]]}
    peer = GridSearchCV(svm_classes("SVC")["scikit-learn"](), grid, cv=size, n_jobs=size - 1)
    check = lambda a, b: close(0.02)(*(m.cv_results_["mean_test_score"] for m in (a, b)))
    race_fits(race, "SVCCV", table, kn.SVCCV(*grid.values(), size), {"GridSearchCV": peer}, check)


@on_tables
def test_gram(race, path):
    table = Table(path, 4000)
    peers = {"scikit-learn": lambda: rbf_kernel(table.X, gamma=table.gamma)}
    race(f"RBF k(X) | {table.name}", lambda: kn.RBF(table.gamma)(table.X), peers, close(1e-9))


@on_tables
def test_ridge(race, path):
    table = Table(path, 4000)
    ours, peer = (
        kind(0.1, kernel="rbf", gamma=table.gamma) for kind in (kn.KernelRidge, KernelRidge)
    )
    check = predicts_alike(table.X_test, 1e-6)
    race_fits(race, "KernelRidge", table, ours, {"scikit-learn": peer}, check)


@on_tables
def test_pca(race, path):
    table = Table(path, 4000)
    ours, peer = (
        module.KernelPCA(10, kernel="rbf", gamma=table.gamma, eigen_solver="arpack")
        for module in (kn, decomposition)
    )
    check = lambda a, b: close(1e-6)(*(np.abs(m.transform(table.X_test)) for m in (a, b)))
    race_fits(race, "KernelPCA", table, ours, {"scikit-learn": peer}, check)


@on_tables
@pytest.mark.parametrize(("size", "rank"), [(1500, None), (20_000, 500)])
def test_logistic(race, path, size, rank):
    table = Table(path, size)
    ours = kn.KernelLogisticRegression(10, gamma=table.gamma, rank=rank, random_state=0)
    mapping = features(table.gamma, min(rank or size, len(table.y)))
    peers = {"Nystroem + linear": make_pipeline(mapping, LogisticRegression(C=10, max_iter=1000))}
    job = f"KernelLogisticRegression{f', rank {rank}' if rank else ''}"
    # Near chance, the accuracy moves by 0.04 with the seed of the landmarks. The loss is steadier.
    check = lambda a, b: table.log_loss(a) < table.log_loss(b) + 0.02
    race_fits(race, job, table, ours, peers, check)


@on_tables
def test_low_rank_ridge(race, path):
    table = Table(path)
    ours = kn.KernelRidge(kernel="rbf", gamma=table.gamma, rank=500, fit_intercept=True)
    peers = {
        "Nystroem + linear": make_pipeline(features(table.gamma, min(500, len(table.y))), Ridge())
    }
    check = scores_as_well(table.X_test, table.y_test, 0.05)
    race_fits(race, "KernelRidge, rank 500", table, ours.set_params(random_state=0), peers, check)


@on_tables
@pytest.mark.parametrize("landmarks", ["uniform", "pivoted"])
def test_nystroem(race, path, landmarks):
    table = Table(path)
    ours = kn.Nystroem(gamma=table.gamma, landmarks=landmarks, random_state=0)
    peer = features(table.gamma, 100)
    kept = lambda model: np.square(model.transform(table.X_test)).sum(axis=1).mean()
    race(
        f"Nystroem, {landmarks} | {table.name}",
        lambda: ours.fit_transform(table.X),
        {"scikit-learn": lambda: peer.fit_transform(table.X)},
        lambda *_: kept(ours) > 0.9 * kept(peer),
    )


@on_tables
def test_discriminant(race, path):
    table = Table(path, 1500)
    linear = discriminant_analysis.LinearDiscriminantAnalysis("lsqr", shrinkage=0.1)
    peers = {"Nystroem + linear": make_pipeline(features(table.gamma, len(table.y)), linear)}
    ours = kn.KernelDiscriminantAnalysis(alpha=0.1, gamma=table.gamma)
    race_fits(race, "KernelDiscriminantAnalysis", table, ours, peers, table.scores_as_well(0.05))


@on_tables
def test_kmeans(race, path):
    table, options = Table(path, 1500), {"n_init": 10, "random_state": 0}
    peer = make_pipeline(features(table.gamma, len(table.y)), cluster.KMeans(**options))
    check = lambda a, b: a.inertia_ < 1.05 * b[-1].inertia_
    ours = kn.KernelKMeans(gamma=table.gamma, **options)
    race_fits(race, "KernelKMeans", table, ours, {"Nystroem + linear": peer}, check)


@on_tables
def test_neighbours(race, path):
    """An RBF kernel ranks as the Euclidean distance does, so the plain estimator is the peer."""
    table = Table(path)
    ours, peer = kn.KernelNeighborsClassifier(), neighbors.KNeighborsClassifier(n_jobs=-1)
    search = lambda model: table.fit(model).kneighbors(table.X_test)[0][:, -1]
    race(
        f"KernelNeighborsClassifier | {table.name}",
        lambda: search(ours),
        {"scikit-learn": lambda: search(peer)},
        lambda a, b: close(1e-6)(a, np.sqrt(-2 * np.expm1(-ours.kernel_.gamma * b**2))),
    )


@pytest.mark.parametrize("path", TEXTS, ids=datasets.title)
@pytest.mark.parametrize("longest", [3, 5])
def test_subsequence(race, path, longest):
    texts = np.random.default_rng(0).permutation(datasets.texts(path)[0]).astype(str)
    texts = texts[[text.isascii() for text in texts]]  # strkernels compares bytes, not characters
    texts = texts[np.char.str_len(texts).cumsum() < datasets.rows(20_000, 2000)]
    kernel = kn.Subsequence(range(1, longest + 1), 0.5)
    race(
        f"Subsequence, lengths 1-{longest} | {datasets.title(path)}",
        lambda: kernel(texts),
        strings_peer(texts, "SubsequenceStringKernel", maxlen=longest, ssk_lambda=0.5),
        lambda a, b: close(1e-10)(*((a[:3], kernel(texts[:3], texts)) if b is None else (a, b))),
    )
