import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import kernelnb as kn
from kernelnb.kernels import surrogates
from tests.awkward.data import KINDS, awkward
from tests.awkward.reference import ANGULAR, LINEAR, MIXED, NEARLY_FLAT, POLYNOMIAL, Case, rbf

SIZE = 24


def squares_to_centres(among, to_members, labels, weights):
    """From squared distances between rows, which for the members is 0 on the diagonal."""
    shares = (labels[:, None] == np.unique(labels[weights > 0])) * weights[:, None]
    shares /= shares.sum(axis=0)
    return to_members @ shares - np.einsum("ic,ij,jc->c", shares, among, shares) / 2


def check_fixed_point(model, squares, weights, given, message):
    among = squares * (1 - np.eye(len(squares)))
    has_features = np.abs(np.diag(squares)) < 1e-100
    to_centres = squares_to_centres(among, among, model.labels_, weights)
    own = to_centres[np.arange(len(among)), model.labels_]
    slack = 1e-6 * weights @ own / weights.sum()
    assert (own <= to_centres.min(axis=1) + slack)[has_features].all(), message
    assert_array_equal(model.predict(given)[has_features], model.labels_[has_features], message)
    if has_features.all():
        assert_allclose(model.inertia_, weights @ own, 1e-5, err_msg=message)
        found = model.transform(given) ** 2
        is_ordinary = to_centres.min(axis=1) > 0
        assert_allclose(
            found[is_ordinary], to_centres[is_ordinary], 1e-4, 100 * slack, err_msg=message
        )


@pytest.mark.parametrize("kind", KINDS)
def test_every_route_ends_at_a_fixed_point_of_the_true_distances(kind):
    table = awkward(kind, SIZE)
    X, weights = table.X, np.ones(SIZE) if table.weights is None else table.weights
    gamma = kn.KernelKMeans(1).fit(X, sample_weight=weights).kernel_.gamma
    default = Case(kn.RBF(gamma), lambda x, z: rbf(x, z, gamma))
    for case in [default, *LINEAR, *MIXED, *POLYNOMIAL, *ANGULAR, *NEARLY_FLAT]:
        squares = case.squares(X, X).astype(float)
        for given, rank in [(X, None), (X, SIZE), (sparse.csr_array(X), None)]:
            model = kn.KernelKMeans(4, kernel=case.kernel, n_init=2, rank=rank, random_state=0)
            model.fit(given, sample_weight=weights)
            check_fixed_point(model, squares, weights, given, f"{case}, rank {rank}")


@pytest.mark.parametrize("rank", [None, 30])
@pytest.mark.parametrize("kernel", ["linear", 2 * kn.Linear() + 1, "rbf"], ids=str)
def test_clusters_beside_a_missing_value_code(rng, kernel, rank):
    truth = np.arange(300) % 4
    X = rng.normal(size=(300, 3)) + 20 * np.eye(4, 3)[truth]
    X[truth == 0] = 99999999
    model = kn.KernelKMeans(4, kernel=kernel, rank=rank, random_state=0).fit(X)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(
    ("kernel", "rank"),
    [(kn.Linear(), None), (kn.Linear(), 5), (kn.Linear() + kn.RBF(), None)],
    ids=repr,
)
def test_fine_clusters_in_two_distant_groups(rng, kernel, rank):
    truth = np.arange(200) % 4
    X = np.c_[1.7e12 * (truth // 2), 20 * (truth % 2) + rng.normal(size=200)]
    model = kn.KernelKMeans(4, kernel=kernel, rank=rank, random_state=0).fit(X)
    assert adjusted_rand_score(truth, model.predict(X)) == 1


@pytest.mark.parametrize("kernel", [kn.Spectrum(), 2 * kn.Subsequence(2) + 1], ids=repr)
def test_empty_strings_cluster_like_strings_of_unknown_letters(rng, kernel):
    texts = ["".join(rng.choice(list(letters), 40)) for letters in ["abcde", "vwxyz"] * 20]
    empty, unknown = [*texts, "", "", "!"], [*texts, "###", "%%%", "@@@"]
    for init in ([0, 1], [40, 1], "k-means++"):
        ours, theirs = (
            kn.KernelKMeans(2, kernel=kernel, init=init, random_state=0).fit(rows)
            for rows in (empty, unknown)
        )
        assert adjusted_rand_score(ours.labels_[:40], theirs.labels_[:40]) == 1
        assert_allclose(ours.inertia_, theirs.inertia_)
        assert_allclose(np.sort(ours.transform([""])), np.sort(theirs.transform(["&&&"])))
    assert_array_equal(ours.predict(empty), ours.labels_)
    model = kn.KernelKMeans(2, kernel=kernel, rank=43, random_state=0).fit(empty)
    assert_allclose(model.inertia_, ours.inertia_)


@pytest.mark.parametrize("kind", ["milliseconds", "coordinates", "float32"])
@pytest.mark.parametrize("case", LINEAR + MIXED, ids=repr)
def test_centring_loses_no_digits_to_an_offset(kind, case):
    X, centring = awkward(kind, 12).X, np.eye(12) - 1 / 12
    expected = -centring @ case.squares(X, X).astype(float) @ centring / 2
    for given in (X, sparse.csr_array(X)):
        kernel = surrogates.for_centring(case.kernel, given)
        found = centring @ kernel(given.astype(float)) @ centring
        assert_allclose(found, expected, atol=1e-11 * expected.max())


@pytest.mark.parametrize("rank", [None, 20])
@pytest.mark.parametrize(
    "kernel",
    [
        2 * kn.Linear().on(["time", "size"]),
        kn.Linear().on("time") + kn.Spectrum(1).on("name"),
        kn.Cosine().on(["time", "size"]),
        kn.RBF(1e-24).on(["time", "size"]),
    ],
    ids=repr,
)
def test_models_of_frames_are_saved_with_their_stand_ins(tmp_path, kernel, rank):
    table = awkward("timestamps", 30)
    frame = pd.DataFrame({"time": table.X[:, 0], "size": table.y, "name": ["", "ab", "b"] * 10})
    clusters = kn.KernelKMeans(3, kernel=kernel, rank=rank, random_state=0).fit(frame)
    neighbours = kn.KernelNeighborsRegressor(kernel=kernel).fit(frame, table.y)
    assert_array_equal(clusters.predict(frame), clusters.labels_)
    for model in (clusters, neighbours):
        kn.save(model, tmp_path / "model.knb")
        assert_array_equal(kn.load(tmp_path / "model.knb").predict(frame), model.predict(frame))


def test_landmarks_refuse_an_indefinite_kernel(rng):
    with pytest.raises(ValueError, match="rank=None"):
        kn.KernelKMeans(3, kernel="sigmoid", rank=100).fit(np.abs(rng.normal(size=(200, 4))))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_landmarks_find_a_few_heavy_rows(rng, kernel):
    X, weights = rng.normal(size=(12_000, 2)), np.ones(12_000)
    X[-4:], weights[-4:] = [[9, 0], [9, 0.1], [0, 9], [0.1, 9]], 3000
    model = kn.KernelKMeans(3, kernel=kernel, rank=20, n_init=3, random_state=0)
    labels = model.fit(X, sample_weight=weights).labels_
    assert adjusted_rand_score([0] * 11_996 + [1, 1, 2, 2], labels) > 0.99


@pytest.mark.parametrize("kernel", ["rbf", kn.Matern(1e7), kn.Matern(1e8)], ids=str)
def test_landmarks_beside_a_column_with_many_sentinels(rng, kernel):
    truth = np.arange(1000) % 3
    X = rng.normal(size=(1000, 4)) + 15 * np.eye(3, 4)[truth]
    X[::50, 3], truth[::50] = 99999999, 3
    model = kn.KernelKMeans(4, kernel=kernel, rank=60, n_init=3, random_state=0).fit(X)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert_array_equal(model.predict(X), model.labels_)


def test_full_rank_is_exact_when_most_rows_are_the_same(rng):
    X = np.vstack([rng.normal(size=(80, 2)), np.zeros((120, 2))])
    exact, full = (kn.KernelKMeans(3, init=[0, 1, 2], rank=rank).fit(X) for rank in (None, 200))
    assert_allclose(full.transform(X), exact.transform(X), atol=1e-6)


@pytest.mark.parametrize("init", ["k-means++", np.arange(9)], ids=["drawn", "given"])
@pytest.mark.parametrize(
    "kernel", [kn.RBF(1e-16), kn.Matern(1e8), kn.Linear() + kn.RBF()], ids=repr
)
def test_landmarks_resolve_fine_clusters_in_several_distant_groups(rng, kernel, init):
    truth = np.arange(360) % 9
    X = 1e8 * rng.normal(size=(3, 2))[truth // 3] + np.eye(3, 2)[truth % 3]
    X += 0.03 * rng.normal(size=X.shape)
    weights = rng.integers(1, 4, len(X)).astype(float)
    model = kn.KernelKMeans(9, kernel=kernel, init=init, rank=45, random_state=0)
    model.fit(X, sample_weight=weights)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert_array_equal(model.predict(X), model.labels_)
    assert len(model.dual_coef_) <= 45
    squares = kernel.distance(X) ** 2
    exact = squares_to_centres(squares, squares, model.labels_, weights).min(axis=1)
    assert_allclose([model.inertia_, -model.score(X, sample_weight=weights)], weights @ exact, 1e-3)
