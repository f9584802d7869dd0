"""Checking a file against each class's declared state, so that an inconsistent one is refused."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.forms import read
from kernelnb.estimators.cca import KernelCCA
from kernelnb.estimators.gaussian_process.base import GaussianProcess
from kernelnb.estimators.gaussian_process.classifier import GaussianProcessClassifier
from kernelnb.estimators.gaussian_process.landmark_trend import LandmarkTrend
from kernelnb.estimators.svccv import SVCCV
from kernelnb.exceptions import ModelFileError
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.exchange.translate import is_sklearn_kernel
from kernelnb.kernels.feature_maps.finite import FeatureWeights, finite_map
from kernelnb.kernels.rkhs import Anchors
from kernelnb.state.fields import CLASSES, Field, floats, integers

# A file states the width of sparse rows at no cost, and binding may spend memory on each column.
# Wider rows are bound, and so checked, by the first prediction, which must bring such rows itself.
_WIDEST_SPARSE_BOUND = 2**16


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ModelFileError(f"it is inconsistent: {fault}.")


def check_fitted(estimator: Any, state: dict[str, Any]) -> None:
    """`state` holds the estimator's attributes other than its parameters."""
    for name in (
        state.keys() - estimator._all_fields.keys()
    ):  # version 1 wrote users' attributes too
        require(not hasattr(type(estimator), name), f"{name} cannot be stored")
    if not state.keys() - {"_sklearn_output_config"}:
        return
    if isinstance(estimator, GaussianProcessClassifier) and _check_processes(estimator, state):
        return
    kernel = state.get("kernel_")
    is_as_given = isinstance(estimator, GaussianProcess) and is_sklearn_kernel(kernel)
    require(isinstance(kernel, Kernel) or is_as_given, "kernel_ is missing")
    if isinstance(estimator, GaussianProcess):
        is_classifier = isinstance(estimator, GaussianProcessClassifier)
        usual = ("_coefficients", "_factor") if is_classifier else ("alpha_",)
        for name in LandmarkTrend.KEYS if "_rotation" in state else usual:
            require(state.get(name) is not None, "the posterior is missing")
    sizes: dict[str, int] = {}
    if not isinstance(estimator, SVCCV):  # whose rows are those of its best estimator
        sizes["anchors"] = _check_anchors(state.get("_anchors"), state.get("n_features_in_"))
    for name, field in estimator._all_fields.items():
        if field.kind and (state.get(name) is not None or not field.optional):
            require(name in state, f"{name} is missing")
            _check_array(name, np.asarray(state[name]), field, sizes)
    _check_relations(state, sizes)
    if isinstance(estimator, KernelCCA) and "_of_y" in state:
        pairs = getattr(state["_of_y"], "correlations_", ())
        require(len(pairs) == sizes["components"], "the second view is wrong")
    if state.get("_primal") is not None:
        check_primal(state["_primal"], state["_anchors"])
    if state.get("_inverse_primal") is not None:
        scores = np.zeros((1, sizes.get("components", 1)))
        check_primal(state["_inverse_primal"], Anchors(state["kernel_"], scores))


def _check_processes(estimator: Any, state: dict[str, Any]) -> bool:
    """Whether a classifier rests on several others, which are checked as they are read."""
    sizes: dict[str, int] = {}
    _check_array("classes_", np.asarray(state.get("classes_")), CLASSES["classes_"], sizes)
    if (count := sizes["classes"]) <= 2:
        needed = "y_train_", "_latent"
        require(count == 2 and "_estimators" not in state, "classes_ is wrong")
        require(all(state.get(name) is not None for name in needed), "the posterior is missing")
        return False
    parts, count = (
        state.get("_estimators"),
        count * (count - 1) // 2 if state.get("_by_pairs") else count,
    )
    require(isinstance(parts, list) and len(parts) == count, "classes_ is wrong")
    is_binary = (type(each) is type(estimator) and "_latent" in vars(each) for each in parts or ())
    require(all(is_binary) and {"kernel_", "_by_pairs"} <= state.keys(), "estimators_ is wrong")
    return True


def check_primal(primal: Any, anchors: Anchors) -> None:
    require(isinstance(primal, FeatureWeights), "the feature weights are missing")
    require(isinstance(primal.kernel, Kernel), "the feature weights have no kernel")
    sizes: dict[str, int] = {}
    if len(anchors):
        features = finite_map(primal.kernel, anchors.points)
        sizes["features"] = features.width if features else -1
    _check_array("the feature weights", np.asarray(primal.weights), floats("features", ...), sizes)
    if primal.tail is not None:
        _check_array("the weights' tail", np.asarray(primal.tail), floats("features", ...), sizes)
        require(primal.tail.shape == primal.weights.shape, "the weights' tail has the wrong shape")


def _check_anchors(anchors: Any, width: Any) -> int:
    require(isinstance(anchors, Anchors), "the stored rows are missing")
    points = anchors.points
    if anchors.kernel._is_pairwise:
        _check_array(
            "the stored rows", points, integers("anchors", below="width"), {"width": width}
        )
    elif len(anchors):
        require(points.shape[1:] in ((), (width,)), "the stored rows have the wrong width")
        clean = read(points, anchors.kernel.reads, "the stored rows")
        require(getattr(clean, "dtype", 0) == getattr(points, "dtype", 0), "rows are not floats")
        if not sparse.issparse(clean) or width <= _WIDEST_SPARSE_BOUND:
            anchors.kernel._bind(clean)
    return len(anchors)


def _check_array(name: str, array: np.ndarray, field: Field, sizes: dict[str, int]) -> None:
    kind, bound = field.kind, field.below
    axes = [axis for axis in field.shape if isinstance(axis, int | str)]
    pairs = zip(axes, array.shape, strict=False)
    agree = all(n == (a if isinstance(a, int) else sizes.setdefault(a, n)) for a, n in pairs)
    has_axes = len(axes) <= array.ndim <= len(field.shape)
    require(agree and has_axes, f"{name} has the wrong shape, {array.shape}")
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
        pairs = classes * (classes - 1) // 2
        others = pairs if "landmark_indices_" in state else classes - 1
        require(found == (others, pairs, outputs), "classes_ is wrong")
    elif "intercept_" in state and "dual_coef_" in state:
        width = int(np.prod(state["dual_coef_"].shape[1:]))
        require(np.size(state["intercept_"]) == width, "intercept_ has the wrong length")
        require(not classes or width == outputs, "classes_ is wrong")
    if "eigenvectors_" in state and state.get("_on_anchors") is None:
        require(sizes["rows"] == sizes["anchors"], "eigenvectors_ has the wrong length")
    if "n_samples_fit_" in state:
        require(state["n_samples_fit_"] == sizes["anchors"], "n_samples_fit_ is wrong")
