"""What all estimators share: reading X, resolving the kernel, and fitting all or nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from scipy.linalg import lapack
from sklearn.base import BaseEstimator
from sklearn.utils import metaestimators
from sklearn.utils.validation import check_is_fitted, validate_data

from kernelnb.aliases import KernelLike
from kernelnb.caller import warn
from kernelnb.checks import Check
from kernelnb.data.forms import Data, Frame, Reads, align, column_names, read
from kernelnb.engine.operators.gram import Gram
from kernelnb.estimators.common.targets import read_weights
from kernelnb.exceptions import InvalidKernelWarning
from kernelnb.kernels import resolve
from kernelnb.kernels.base import Kernel, is_symmetric
from kernelnb.kernels.external import Precomputed
from kernelnb.kernels.feature_maps.finite import FeatureWeights
from kernelnb.kernels.formula import Formula
from kernelnb.state import Stateful, fields

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic(fit: Method) -> Method:
    """Fit a shallow copy and adopt its state, so that a failed refit changes nothing.

    The method must assign its fitted attributes afresh, and never change them in place.
    """

    @functools.wraps(fit)
    def all_or_nothing(self: Any, *arguments: Any, **keywords: Any) -> Any:
        draft = object.__new__(type(self))
        vars(draft).update(vars(self))
        result = fit(draft, *arguments, **keywords)
        self.__dict__ = vars(draft)
        return self if result is draft else result

    return cast(Method, all_or_nothing)


def available_if(check: Callable[[Any], bool]) -> Callable[[Method], Method]:
    """scikit-learn's decorator, typed so that the method keeps its signature."""
    return cast(Callable[[Method], Method], metaestimators.available_if(check))


class Training(NamedTuple):
    data: Data
    weights: np.ndarray | None

    @property
    def size(self) -> int:
        return self.data.shape[0]


class KernelEstimator(Stateful, BaseEstimator):
    """A subclass has the parameter `kernel`, and usually `gamma`, `degree` and `coef0`."""

    _saved_state = fields.values(
        "kernel_",
        "n_features_in_",
        "feature_names_in_",
        "_anchors",
        "_primal",
        "_sklearn_output_config",
    )
    _checks: dict[str, Check] = {}
    _callables_take_rows = False
    kernel: KernelLike
    kernel_: Kernel
    n_features_in_: int
    feature_names_in_: np.ndarray
    # The model in feature space, if it was fitted there. It then predicts from this.
    _primal: FeatureWeights | None = None

    @classmethod
    def _migrate(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        """The parameter `kernel` is for the next fit, so it keeps no rule of an older format."""
        kernel = state.get("kernel")
        if isinstance(kernel, Kernel) and any(part._has_old_rules() for part, _ in kernel.parts()):
            return state | {"kernel": kernel._copy_for_fit()}
        return state

    def _checked(self) -> dict[str, Any]:
        """The parameters named in `_checks`, in plain form."""
        return {
            name: check(f"The {name!r} parameter of {type(self).__name__}", getattr(self, name))
            for name, check in self._checks.items()
        }

    def _start_fit(self, X: Any, sample_weight: Any = None, data: Data = None) -> Training:
        """Read X, unless `data` is its clean form. Sets `kernel_` and the columns' attributes."""
        data = read(X, resolve.reads_of(self.kernel)) if data is None else data
        weights = read_weights(sample_weight, data.shape[0])
        for name in ("n_features_in_", "feature_names_in_", "_primal"):
            self.__dict__.pop(name, None)
        if column_names(X) is not None:
            validate_data(self, X, skip_check_array=True)
        elif len(data.shape) == 2:
            self.n_features_in_ = data.shape[1]
        self.kernel_ = resolve.resolve(self, data, weights)
        return Training(data, weights)

    def _training_gram(self, data: Data) -> Gram:
        """The float64 operator of the training data with itself."""
        bound = self.kernel_._bind(data)
        gram = self.kernel_._gram(bound, bound)
        if self._is_unproven():
            sample = np.arange(0, gram.shape[0], 1 + gram.shape[0] // 128)
            block = gram.block(sample, sample)
            if not is_symmetric(block):
                raise ValueError(f"{self.kernel_!r} is not symmetric, so it is not a kernel.")
            # A precomputed matrix may have been rounded, to float32 or to a few decimals.
            allowed = 1e-4 if isinstance(self.kernel_, Precomputed) else 1e-9
            block = block / (np.abs(block).max() or 1.0)
            margin = allowed * (np.linalg.norm(block) or 1.0) * np.eye(len(block))
            if lapack.dpotrf(block + margin)[1]:
                self._report_negative_curvature()
        return gram

    def _is_unproven(self) -> bool:
        return any(isinstance(part, Formula | Precomputed) for part, _ in self.kernel_.parts())

    def _report_negative_curvature(self) -> None:
        if isinstance(self.kernel_, Precomputed):
            message = "The precomputed matrix is not a valid kernel's: it has negative eigenvalues."
        else:
            message = (
                f"{self.kernel_!r} is not a valid kernel: its matrix on this data has negative "
                "curvature. verify.prove can show where it fails."
            )
        if self._is_unproven():
            warn(message, InvalidKernelWarning)

    def _read(self, X: Any) -> Data:
        """Read new data, and check it against the training data's columns."""
        if "kernel_" not in vars(self):
            check_is_fitted(self, "kernel_")
        reads, names = self.kernel_.reads, vars(self).get("feature_names_in_")
        if reads is Reads.MIXED and names is not None:
            X = align(X, names.tolist())
        if column_names(X) is not None:
            validate_data(self, X, reset=False, skip_check_array=True)
            return read(X, reads)
        data = read(X, reads)
        if len(data.shape) == 1 and reads is Reads.MIXED and getattr(self, "n_features_in_", 1) > 1:
            raise ValueError("Expected 2D data, got 1D. Reshape your data into rows and columns.")
        if len(data.shape) == 2 and (
            names is not None or data.shape[1] != getattr(self, "n_features_in_", None)
        ):
            validate_data(self, np.empty((0, data.shape[1])), reset=False, skip_check_array=True)
        if reads is Reads.MIXED and names is not None and isinstance(data, np.ndarray | Frame):
            columns = data.columns if isinstance(data, Frame) else list(np.atleast_2d(data.T))
            return Frame(columns, names.tolist())
        return data

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        return tags
