"""What a fitted estimator must hold, so that an inconsistent file is refused when it is opened.

An entry reads `kind:dimensions`. Kinds are f (finite floats), i (integers), and * (anything).
Dimensions of one name must agree, `anchors` counts the stored rows, and `...` allows more axes.
A leading ? lets the attribute be absent or None, and `<name` bounds integers by a dimension.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelnb.data.forms import read
from kernelnb.exceptions import ModelFileError
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.external import Precomputed
from kernelnb.kernels.feature_maps.finite import FeatureWeights, finite_map
from kernelnb.kernels.rkhs import Anchors

_SVM = {"support_": "i:anchors", "_coefficients": "f:anchors,others", "intercept_": "f:pairs"}
_SINGLE_SVM = {**_SVM, "_coefficients": "f:anchors,one", "intercept_": "f:one"}
_PAIRWISE_SVM = {**_SVM, "classes_": "*:classes", "n_support_": "i:classes"}
_PAIRWISE_SVM |= {"_calibration": "?f:sigmoids,two"}
_RIDGE = {"dual_coef_": "f:anchors,...", "intercept_": "f:..."}
LAYOUTS = {
    "SVC": _PAIRWISE_SVM,
    "NuSVC": _PAIRWISE_SVM,
    "SVR": _SINGLE_SVM,
    "NuSVR": _SINGLE_SVM,
    "OneClassSVM": {**_SINGLE_SVM, "offset_": "f:one"},
    "SVCCV": {"classes_": "*:classes"},
    "KernelRidge": _RIDGE,
    "KernelRidgeCV": _RIDGE,
    "KernelLogisticRegression": {**_RIDGE, "classes_": "*:classes"},
    "KernelPCA": {
        "eigenvalues_": "f:components",
        "eigenvectors_": "f:rows,components",
        "_means": "f:components",
        "_on_anchors": "?f:anchors,components",
        "dual_coef_": "?f:sources,columns",
        "_inverse_rows": "?i:sources<rows",
    },
    "KernelDiscriminantAnalysis": {
        "classes_": "*:classes",
        "dual_coef_": "f:anchors,components",
        "centroids_": "f:classes,components",
        "_means": "f:components",
        "priors_": "f:classes",
    },
    "KernelKMeans": {
        "dual_coef_": "f:anchors,clusters",
        "_squared_norms": "f:clusters",
        "labels_": "i:rows",
        "_diagonal_range": "f:two",
    },
    "KernelNeighborsClassifier": {
        "_diagonal": "f:anchors",
        "classes_": "*:classes",
        "_codes": "i:anchors<classes",
    },
    "KernelNeighborsRegressor": {"_diagonal": "f:anchors", "_targets": "f:anchors,..."},
    "Nystroem": {"normalization_": "f:anchors,anchors", "component_indices_": "i:anchors"},
}


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ModelFileError(f"it is inconsistent: {fault}.")


def check_fitted(estimator: Any, state: dict[str, Any]) -> None:
    """`state` holds the estimator's attributes other than its parameters."""
    for name in state.keys() - {"_primal"}:
        require(not hasattr(type(estimator), name), f"{name} cannot be stored")
    if not state.keys() - {"_sklearn_output_config"}:
        return
    require(isinstance(state.get("kernel_"), Kernel), "kernel_ is missing")
    sizes, class_name = {"one": 1, "two": 2}, type(estimator).__name__
    if class_name != "SVCCV":
        sizes["anchors"] = _check_anchors(state.get("_anchors"), state.get("n_features_in_"))
    for name, entry in LAYOUTS[class_name].items():
        if state.get(name) is not None or not entry.startswith("?"):
            require(name in state, f"{name} is missing")
            _check_array(name, np.asarray(state[name]), entry.lstrip("?"), sizes)
    _check_relations(state, sizes)
    if state.get("_primal") is not None:
        check_primal(state["_primal"], state["_anchors"])
    if state.get("_inverse_primal") is not None:
        scores = np.zeros((1, sizes.get("components", 1)))
        check_primal(state["_inverse_primal"], Anchors(state["kernel_"], scores))


def check_primal(primal: Any, anchors: Anchors) -> None:
    require(isinstance(primal, FeatureWeights), "the feature weights are missing")
    require(isinstance(primal.kernel, Kernel), "the feature weights have no kernel")
    sizes: dict[str, int] = {}
    if len(anchors):
        features = finite_map(primal.kernel, anchors.points)
        sizes["features"] = features.width if features else -1
    _check_array("the feature weights", np.asarray(primal.weights), "f:features,...", sizes)
    if primal.origin is not None:
        _check_array("the features' origin", np.asarray(primal.origin), "f:features", sizes)
    if primal.tail is not None:
        _check_array("the weights' tail", np.asarray(primal.tail), "f:features,...", sizes)
        require(primal.tail.shape == primal.weights.shape, "the weights' tail has the wrong shape")


def _check_anchors(anchors: Any, width: Any) -> int:
    require(isinstance(anchors, Anchors), "the stored rows are missing")
    points = anchors.points
    if isinstance(anchors.kernel, Precomputed):
        _check_array("the stored rows", points, "i:anchors<width", {"width": width})
    elif len(anchors):
        require(points.shape[1:] in ((), (width,)), "the stored rows have the wrong width")
        clean = read(points, anchors.kernel.reads, "the stored rows")
        require(getattr(clean, "dtype", 0) == getattr(points, "dtype", 0), "rows are not floats")
        anchors.kernel._bind(clean)
    return len(anchors)


def _check_array(name: str, array: np.ndarray, entry: str, sizes: dict[str, int]) -> None:
    kind, _, rest = entry.partition(":")
    axes, _, bound = rest.partition("<")
    dimensions = [axis for axis in axes.split(",") if axis != "..."]
    spare = array.ndim - len(dimensions)
    agree = all(sizes.setdefault(d, n) == n for d, n in zip(dimensions, array.shape, strict=False))
    require(agree and 0 <= spare <= ("..." in axes), f"{name} has the wrong shape, {array.shape}")
    require(kind in ("*", array.dtype.kind), f"{name} has the wrong type, {array.dtype}")
    require(kind != "f" or np.isfinite(array).all(), f"{name} is not finite")
    require(not bound or ((array >= 0) & (array < sizes[bound])).all(), f"{name} is out of range")


def _check_relations(state: dict[str, Any], sizes: dict[str, int]) -> None:
    classes = sizes.get("classes", 0)
    outputs = classes if classes > 2 else 1
    if "pairs" in sizes:
        counts = state["n_support_"]
        require(counts.min() >= 0 and counts.sum() == sizes["anchors"], "n_support_ is wrong")
        found = sizes["others"], sizes["pairs"], sizes.get("sigmoids", outputs)
        require(found == (classes - 1, classes * (classes - 1) // 2, outputs), "classes_ is wrong")
    elif "intercept_" in state and "dual_coef_" in state:
        width = int(np.prod(state["dual_coef_"].shape[1:]))
        require(np.size(state["intercept_"]) == width, "intercept_ has the wrong length")
        require(not classes or width == outputs, "classes_ is wrong")
    if "eigenvectors_" in state and state.get("_on_anchors") is None:
        require(sizes["rows"] == sizes["anchors"], "eigenvectors_ has the wrong length")
    if "n_samples_fit_" in state:
        require(state["n_samples_fit_"] == sizes["anchors"], "n_samples_fit_ is wrong")
