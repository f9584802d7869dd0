"""The entry point, which works without the onnx package until it is called."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from kernelnb import checks
from kernelnb.estimators.common.base import KernelEstimator
from kernelnb.estimators.gaussian_process.regressor import GaussianProcessRegressor
from kernelnb.export.support import end_step

if TYPE_CHECKING:
    import onnx


def to_onnx(
    model: Any, *, dtype: DTypeLike = np.float64, return_std: bool = False
) -> onnx.ModelProto:
    """Convert a fitted model to ONNX, to be served without Python or Numba.

    Parameters
    ----------
    model : estimator or Pipeline
        An SVM, `SVCCV`, a Gaussian process, `KernelRidge`, `KernelRidgeCV`,
        `KernelLogisticRegression`, `KernelDiscriminantAnalysis`, `KernelPCA` or `Nystroem`, with
        any kernel on vectors. skl2onnx converts the other steps of a pipeline.
    dtype : {np.float64, np.float32}, default=np.float64
        The type of the input. Kernels are computed in float64 in either case.
    return_std : bool, default=False
        Whether a `GaussianProcessRegressor` also gives `std`, as its `predict` does. For n rows or
        landmarks, that adds about 4 n² bytes to the file.

    Returns
    -------
    onnx.ModelProto
        Its input `X` is a dense matrix with the training data's columns. A pipeline that begins
        with a `ColumnTransformer` or an encoder of strings, on a frame, has instead an input of
        shape (n_samples, 1) for each column that it reads: strings for text, and `dtype` for any
        number. Its outputs are those of `label` (or a regressor's `prediction` and `std`),
        `probabilities`, `scores` (the decision function) and `transformed` that the model has, in
        this order.

    Raises
    ------
    TypeError
        If the model is of another class.
    ValueError
        If its kernel is precomputed, calls Python code, or reads strings or sets.

    Examples
    --------
    >>> import kernelnb as kn, numpy as np, onnxruntime
    >>> model = kn.SVC(kernel=kn.Matern()).fit([[0.0], [1.0]], ["low", "high"])
    >>> session = onnxruntime.InferenceSession(kn.to_onnx(model).SerializeToString())
    >>> session.run(["label"], {"X": np.array([[0.2], [0.9]])})[0].tolist()
    ['low', 'high']
    """
    if np.dtype(dtype) not in (np.float64, np.float32):
        raise checks.refuse("dtype", dtype, "float64 or float32")
    is_process = isinstance(end_step(model, -1), GaussianProcessRegressor)
    if checks.boolean("return_std", return_std) and not is_process:
        raise ValueError(
            "return_std needs a model that ends in kernelnb's GaussianProcessRegressor."
        )
    is_foreign = isinstance(model, BaseEstimator) and not isinstance(model, KernelEstimator)
    for package in ["onnx", "skl2onnx"] if is_foreign else ["onnx"]:
        if importlib.util.find_spec(package) is None:
            raise ImportError(f"to_onnx needs {package}: pip install 'kernelnb[onnx]'")
    if is_foreign:
        from kernelnb.export.skl2onnx import convert

        return convert(model, np.dtype(dtype), return_std)
    from kernelnb.export.onnx.model import model_proto

    return model_proto(model, np.dtype(dtype), return_std)
