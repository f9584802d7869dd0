"""skl2onnx converts pipelines that hold our estimators."""

import importlib

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import kernelnb as kn
from tests.awkward.data import awkward
from tests.export.serving import assert_serves, serve

# Its releases can lag behind scikit-learn's, and then do not import.
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
importlib.import_module("kernelnb.export.skl2onnx")

TABLE = awkward("timestamps", 60)
NAMES = np.array(["low", "mid", "high"])[TABLE.labels]


@pytest.mark.parametrize(
    "steps",
    [
        [kn.SVC(probability=True)],
        [kn.KernelPCA(3, kernel="rbf"), kn.SVCCV(Cs=[1], cv=2)],
        [make_union(kn.KernelPCA(2), kn.Nystroem(n_components=5)), kn.KernelLogisticRegression()],
        [kn.KernelDiscriminantAnalysis(), kn.SVC()],
        [kn.KernelDiscriminantAnalysis()],
        [kn.SVR(kernel=kn.Matern() + kn.Linear().on([1]))],
        [kn.OneClassSVM()],
        [kn.Nystroem(n_components=5)],
    ],
    ids=repr,
)
def test_pipelines(steps):
    pipeline = make_pipeline(StandardScaler(), *steps)
    pipeline.fit(TABLE.X, TABLE.y if isinstance(steps[-1], kn.SVR) else NAMES)
    assert_serves(kn.to_onnx(pipeline), pipeline, TABLE.X_new)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_features_for_another_estimator(dtype):
    X = TABLE.X[:, 1:].astype(dtype)
    pipeline = make_pipeline(kn.Nystroem(n_components=9), LogisticRegression()).fit(X, NAMES)
    labels, shares = serve(kn.to_onnx(pipeline, dtype=dtype), X).values()
    assert labels.tolist() == pipeline.predict(X).tolist()
    np.testing.assert_allclose(shares, pipeline.predict_proba(X), atol=100 * np.finfo(dtype).eps)


def test_a_search():
    search = GridSearchCV(kn.SVC(), {"C": [1, 3]}, cv=2).fit(TABLE.X, NAMES)
    labels, _ = serve(kn.to_onnx(search), TABLE.X_new).values()
    assert labels.tolist() == search.predict(TABLE.X_new).tolist()


@pytest.mark.parametrize("has_text", [False, True])
def test_skl2onnx_converts_frames(has_text):
    frame, steps = pd.DataFrame(TABLE.X[:, 1:], columns=list("abc")), []
    if has_text:
        frame["d"] = NAMES
        parts = (StandardScaler(), ["a", "b"]), (OneHotEncoder(sparse_output=False), ["d"])
        steps = [make_column_transformer(*parts)]
    pipeline = make_pipeline(*steps, kn.SVR()).fit(frame, TABLE.y)
    proto = skl2onnx.to_onnx(pipeline, frame[:1])
    found = serve(proto, {each.name: frame[[each.name]].to_numpy() for each in proto.graph.input})
    np.testing.assert_allclose(found["prediction"], pipeline.predict(frame), atol=1e-9)


@pytest.mark.parametrize(
    "last",
    [
        kn.SVC(probability=True),
        kn.GaussianProcessRegressor(kn.Matern() + kn.White(), optimizer=None),
    ],
    ids=repr,
)
def test_a_raw_frame(last):
    rng, is_process = np.random.default_rng(0), hasattr(last, "sample_y")
    frame = pd.DataFrame(
        {
            "id": [f"row {n}" for n in range(60)],
            "age": rng.integers(18, 80, 60),
            "paid": np.where(rng.random(60) < 0.2, np.nan, 1.7e9 + rng.random(60)),
            "code": rng.integers(-1, 3, 60),
            "level": np.where(rng.random(60) < 0.2, np.nan, NAMES.astype(object)),
            "city": rng.choice(["Oslo", "Rome"], 60),
            "note": rng.choice(["very late", "very good"], 60),
        }
    )
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "paid"]),
        (SimpleImputer(missing_values=-1), ["code"]),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ["level"]),
        (OneHotEncoder(), ["city", "code"]),
        (CountVectorizer(lowercase=False), "note"),
    )
    pipeline = make_pipeline(columns, last).fit(frame, TABLE.y if is_process else NAMES)
    inputs = {name: frame[[name]].to_numpy(float) for name in ["age", "paid", "code"]}
    inputs |= {name: frame[[name]].fillna("").to_numpy() for name in ["level", "city", "note"]}
    first, second, *_ = serve(kn.to_onnx(pipeline, return_std=is_process), inputs).values()
    if is_process:
        np.testing.assert_allclose([first, second], pipeline.predict(frame, return_std=True), 1e-9)
    else:
        assert first.tolist() == pipeline.predict(frame).tolist()
        np.testing.assert_allclose(second, pipeline.predict_proba(frame), 1e-9)


def test_a_step_is_refused_by_name():
    with pytest.raises(RuntimeError, match="KernelKMeans"):
        kn.to_onnx(make_pipeline(StandardScaler(), kn.KernelKMeans(2)).fit(TABLE.X))
