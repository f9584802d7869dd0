"""skl2onnx converts pipelines that hold our estimators."""

import importlib

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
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


def test_a_step_is_refused_by_name():
    with pytest.raises(RuntimeError, match="KernelKMeans"):
        kn.to_onnx(make_pipeline(StandardScaler(), kn.KernelKMeans(2)).fit(TABLE.X))
