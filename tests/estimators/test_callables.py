"""A callable kernel gets the user's own rows, and is asked for each pair once."""

import collections
import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import kernelnb as kn
from kernelnb.engine.operators import memo

SIZE = 48
POINTS = np.random.default_rng(0).normal(size=(SIZE + 6, 3))
MATRIX = np.exp(-0.3 * np.square(POINTS[:, None] - POINTS).sum(2))
LABELS = (POINTS[:SIZE, 0] > 0) + 1 * (POINTS[:SIZE, 1] > 0.5)
IDS, BIG = np.arange(len(POINTS)), 2**60

MODELS = [
    kn.SVC(probability=True),
    kn.NuSVC(nu=0.2),
    kn.SVR(),
    kn.OneClassSVM(),
    kn.SVCCV(Cs=[1, 10], cv=3),
    kn.SVCCV(Cs=[1], cv=2, scoring="neg_log_loss"),
    kn.KernelRidge(),
    kn.KernelRidge(rank=9, random_state=0),
    kn.KernelRidgeCV(),
    kn.KernelLogisticRegression(),
    kn.KernelLogisticRegression(rank=9, random_state=0),
    kn.KernelPCA(2),
    kn.Nystroem(n_components=9, random_state=0),
    kn.KernelKMeans(2, n_init=1, random_state=0),
    kn.KernelDiscriminantAnalysis(),
    kn.KernelNeighborsRegressor(weights="distance"),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda m: type(m).__name__)


def polars_frame(ids):
    return pytest.importorskip("polars").DataFrame({"id": BIG + ids, "size": ids / 2})


def from_tokens(row):
    assert type(row) is list
    return int(row[0])


# Each hides a row's number in a form that any conversion would spoil. The last entry reads one row.
FORMS = {
    "large integers": (lambda ids: BIG + np.c_[ids, ids], lambda row: row[0] - BIG),
    "booleans": (lambda ids: ids[:, None] == IDS, lambda row: IDS[row].item()),
    "ids": (lambda ids: ids, lambda row: row),
    "list of ids": (lambda ids: ids.tolist(), lambda row: row),
    "3-D": (lambda ids: ids[:, None, None] * np.ones((2, 3), int), lambda row: row[1, 2]),
    "sparse": (lambda ids: sparse.csr_array(BIG + ids[:, None]), lambda row: row[0, 0] - BIG),
    "tokens": (lambda ids: [[str(i), *"ab"[: i % 3]] for i in ids], from_tokens),
    "tokens of one length": (lambda ids: [[str(i)] * len(ids) for i in ids], from_tokens),
    "numbered tokens": (lambda ids: [[int(i)] * len(ids) for i in ids], lambda row: row[0]),
    "dicts": (lambda ids: [{"id": i} for i in ids], lambda row: row["id"]),
    "series": (lambda ids: pd.Series(ids, ids[::-1]).map(str).astype(object), int),
    "series of numbers": (pd.Series, int),
    "index": (pd.Index, int),
    "pandas": (lambda ids: pd.DataFrame({"kind": "u", "id": BIG + ids}), None),
    "polars": (polars_frame, None),
}


def looking_up(model, number, asked=None):
    def numbers(rows):
        return np.asarray(rows["id"]) - BIG if number is None else [number(row) for row in rows]

    def on_blocks(A, B):
        if asked is not None:
            asked.update((i, j) for i in numbers(A) for j in numbers(B))
        return MATRIX[np.ix_(numbers(A), numbers(B))]

    def on_rows(a, b):
        i, j = (row["id"] - BIG if number is None else number(row) for row in (a, b))
        if asked is not None:
            asked[min(i, j), max(i, j)] += 1
        return MATRIX[i, j]

    return clone(model).set_params(kernel=on_rows if model._callables_take_rows else on_blocks)


def output(model, X):
    method = next(m for m in ("decision_function", "transform", "predict") if hasattr(model, m))
    return getattr(model, method)(X)


@each_model
def test_rows_arrive_as_given(model):
    reference = clone(model).set_params(kernel=kn.RBF(0.3)).fit(POINTS[:SIZE], LABELS)
    results = []
    for name, (make, number) in FORMS.items():
        fitted = looking_up(model, number).fit(make(IDS[:SIZE]), LABELS)
        results.append(output(fitted, make(IDS[SIZE:])))
        assert np.allclose(results[-1], results[0], atol=1e-9), name
        assert np.allclose(output(fitted, make(IDS[-1:])), results[0][-1:], atol=1e-9), name
    assert np.allclose(results[0], output(reference, POINTS[SIZE:]), atol=0.01)


@each_model
@pytest.mark.parametrize("form", ["ids", "pandas"])
def test_no_pair_is_asked_for_twice(model, form):
    asked, (make, number) = collections.Counter(), FORMS[form]
    looking_up(model, number, asked).fit(make(IDS[:SIZE]), LABELS)
    assert max(asked.values()) == 1


def test_a_row_callable_gets_one_triangle_without_a_memo(monkeypatch):
    monkeypatch.setattr(memo.Memo, "of", lambda self, key: None)
    asked = collections.Counter()
    looking_up(kn.KernelRidge(), int, asked).fit(IDS[:SIZE], LABELS)
    assert max(count for (i, j), count in asked.items() if i != j) == 1


def test_a_fitted_model_holds_no_memo():
    model = looking_up(kn.SVC(probability=True), int).fit(IDS[:SIZE], LABELS)
    gc.collect()
    assert model._anchors.points.memo is None


def by_kind(A, B):
    return 1.0 * (A["kind"].to_numpy()[:, None] == B["kind"].to_numpy())


def test_frames_are_kept_shown_and_pickled():
    frame = pd.DataFrame({"size": POINTS[:SIZE, 0], "kind": np.array(["u", "v", "w"])[LABELS]})
    given = frame.copy()
    model = kn.SVC(kernel=by_kind).fit(given, LABELS)
    given.loc[:, "kind"] = "u"
    assert model.support_vectors_.equals(frame.iloc[model.support_])
    assert (pickle.loads(pickle.dumps(model)).predict(frame[["kind", "size"]]) == LABELS).all()
    f, g, _ = model.functions_
    assert np.allclose((f + g)(frame), f(frame) + g(frame))


def test_a_table_of_another_width_is_refused():
    model = kn.SVC(kernel=lambda A, B: A @ B.T).fit(POINTS[:SIZE].tolist(), LABELS)
    with pytest.raises(ValueError, match="expecting 3 features"):
        model.predict([[0.5, 1.5]])


def test_pca_maps_back_to_integers():
    X = (10 * POINTS).astype(int)
    models = [kn.KernelPCA(3, kernel=k, fit_inverse_transform=True) for k in (np.dot, "linear")]
    assert np.allclose(*(model.inverse_transform(model.fit_transform(X)) for model in models))


@pytest.mark.parametrize("base", [kn.SVC, kn.SVCCV])
def test_what_a_bound_kernel_stores_survives(base):
    seen = []

    class Counting(base):
        def fit(self, X, y):
            self.kernel, self.pairs_ = self.count, 0
            return super().fit(X, y)

        def count(self, A, B):
            self.pairs_, self.last_ = self.pairs_ + len(A) * len(B), A
            seen.append(len(A) * len(B))
            return A @ B.T

    model = Counting(probability=True) if base is kn.SVC else Counting(Cs=[1])
    model.fit(POINTS[:SIZE], LABELS)
    assert model.pairs_ == sum(seen) > 0
    assert model.last_.shape[1] == 3
