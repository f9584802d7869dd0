"""From a LIBSVM model file to a fitted SVM."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from kernelnb import checks
from kernelnb.exceptions import ModelFileError
from kernelnb.export.libsvm.record import CLASSIFIERS, Record
from kernelnb.export.libsvm.saving import ESTIMATORS, KERNELS
from kernelnb.export.libsvm.text import Reader
from kernelnb.kernels.rkhs import Anchors

# Support vectors with fewer non-zeros than this share stay sparse.
_DENSE_SHARE = 0.25


def load_libsvm(
    path: str | os.PathLike[str], *, n_features: int | None = None, zero_based: bool = False
) -> Any:
    """Read a model in LIBSVM's format.

    Parameters
    ----------
    path : str or path-like
        A file written by `svm-train`, by one of LIBSVM's bindings or by `save_libsvm`.
    n_features : int, default=None
        The data's number of columns or, for a precomputed kernel, of training rows. The default is
        the last that a support vector uses, since LIBSVM does not record it.
    zero_based : bool, default=False
        Whether the training data's first column had the index 0, and not 1.

    Returns
    -------
    SVC, NuSVC, SVR, NuSVR or OneClassSVM
        A fitted estimator that predicts as LIBSVM does. The file lacks `C`, `nu`, `epsilon` and the
        training rows, so those parameters have their defaults, and `support_` counts from 0.

    Raises
    ------
    ModelFileError
        If the file is damaged. The message names the line.

    See Also
    --------
    save_libsvm

    Examples
    --------
    >>> import kernelnb as kn, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "svc.model")
    ...     kn.save_libsvm(kn.SVC().fit([[0.0], [1.0]], [3, 7]), path)
    ...     kn.load_libsvm(path).predict([[0.2], [0.9]]).tolist()
    [3, 7]
    """
    width = checks.optional(checks.whole(1))("n_features", n_features)
    zero_based = checks.boolean("zero_based", zero_based)
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        try:
            record = Reader(file, width, zero_based).read()
        except ModelFileError as error:
            raise ModelFileError(f"Cannot load {path}, {error}") from None
    name = "poly" if record.kernel_type == "polynomial" else record.kernel_type
    model: Any = ESTIMATORS[record.svm_type](kernel=name, **record.parameters)
    model.kernel_ = KERNELS[record.kernel_type](**record.parameters)
    model.intercept_ = -record.rho
    if record.svm_type in CLASSIFIERS:
        record = _adopt_classes(model, record)
    elif record.svm_type == "one_class":
        model.offset_, model._boundary_width = record.rho, 0.0
    _adopt_support(model, record, width)
    return model


def _adopt_classes(model: Any, record: Record) -> Record:
    """LIBSVM lists classes as it met them, and scikit-learn sorts them. Returns them sorted."""
    order = record.labels.argsort()
    record, count = record.reordered(order), len(order)
    model.classes_, model.class_weight_ = record.labels, np.ones(count)
    model.intercept_ = record.rho if count == 2 else -record.rho
    model.probability, model._calibration = record.sigmoids is not None, None
    model._tie_order = order.argsort()
    if record.sigmoids is not None and count == 2:
        model._calibration = record.sigmoids * [1, -1]
    else:
        model._pair_sigmoids = record.sigmoids
    return record


def _adopt_support(model: Any, record: Record, width: int | None) -> None:
    points, size = record.vectors, record.vectors.shape[0]
    if record.kernel_type == "precomputed":
        points = support = points.data.astype(np.int64) - 1
        size = width = width or int(support.max(initial=0)) + 1
    else:
        support, width = np.arange(size), points.shape[1]
        points = points if points.nnz < _DENSE_SHARE * size * width else points.toarray()
    model.support_, model.n_support_ = support.astype(np.int32), record.counts
    model._anchors, model._coefficients = Anchors(model.kernel_, points), record.coefficients
    model.n_features_in_, model.shape_fit_, model.fit_status_ = width, (size, width), 0
