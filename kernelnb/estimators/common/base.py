"""What all estimators share: reading X, resolving the kernel, and fitting all or nothing."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import metaestimators
from sklearn.utils.validation import check_is_fitted, validate_data

from kernelnb.aliases import KernelLike
from kernelnb.checks import Check
from kernelnb.data.forms import Data, Frame, Reads, align, column_names, read, read_given
from kernelnb.data.given import Given, as_given
from kernelnb.data.partitioned import gathered
from kernelnb.data.sources import RowSource, needs_converting, open_source
from kernelnb.engine.operators import caching
from kernelnb.engine.operators.gram import Gram
from kernelnb.estimators.common import diagnosis
from kernelnb.estimators.common.targets import read_weights
from kernelnb.kernels import resolve
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.feature_maps.finite import FeatureWeights
from kernelnb.kernels.parameters import defaults
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.kernels.validity import checked_gram
from kernelnb.progress import is_verbose
from kernelnb.solvers.results import PrecisionError
from kernelnb.state import Stateful, fields

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic(fit: Method) -> Method:
    """Fit a shallow copy and adopt its state, so that a failed refit changes nothing.

    The method must assign its fitted attributes afresh, and never change them in place. What
    is stored on the original meanwhile, say by a kernel that is one of its methods, is kept too.
    """

    @functools.wraps(fit)
    def all_or_nothing(self: Any, *arguments: Any, **keywords: Any) -> Any:
        draft = object.__new__(type(self))
        own = vars(self)
        vars(draft).update(before := own.copy())
        token = is_verbose.set(bool(own.get("verbose")))
        try:
            result = fit(draft, *arguments, **keywords)
        finally:
            is_verbose.reset(token)
        for name, value in own.copy().items():
            if name not in before or before[name] is not value:
                vars(draft)[name] = value
        for name in before.keys() - own.keys():
            vars(draft).pop(name, None)
        self.__dict__ = vars(draft)
        return self if result is draft else result

    return cast(Method, all_or_nothing)


def available_if(check: Callable[[Any], bool]) -> Callable[[Method], Method]:
    """scikit-learn's decorator, typed so that the method keeps its signature."""
    return cast(Callable[[Method], Method], metaestimators.available_if(check))


class Training(NamedTuple):
    source: RowSource
    weights: np.ndarray | None

    @property
    def data(self) -> Data:
        """All rows in clean form, unless the fit reads them by blocks."""
        return self.source.data

    @property
    def size(self) -> int:
        return self.source.size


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
    _fits_on_dask = False  # if it reads its rows by blocks
    # Saved state that is no result of a fit, or that the next fit starts from.
    _survives_refit: tuple[str, ...] = ("_sklearn_output_config",)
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

    @property
    def _name(self) -> str:
        """What errors and warnings call the estimator."""
        return type(self).__name__

    def _checked(self) -> dict[str, Any]:
        """The parameters named in `_checks`, in plain form."""
        return {
            name: check(f"The {name!r} parameter of {self._name}", getattr(self, name))
            for name, check in self._checks.items()
        }

    def _start_fit(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        by_blocks: bool = False,
        source: RowSource | None = None,
    ) -> Training:
        """Open X, unless that is already `source`. Sets `kernel_` and the columns' attributes."""
        if source is None:
            source = open_source(X, resolve.reads_of(self.kernel), by_blocks, self._fits_on_dask)
        weights = read_weights(gathered(sample_weight), source.size)
        self._forget_last_fit()
        if isinstance(source.data, Given) and source.data.memo is None:
            source.data.remember_in(caching.memo(source.size, by_blocks, self._memo_limit()))
        if column_names(X := as_given(X)) is not None:
            validate_data(self, X, skip_check_array=True)
        elif len(source.shape) == 2:
            self.n_features_in_ = source.shape[1]
        self.kernel_ = resolve.resolve_kernel(
            self.kernel,
            source,
            weights,
            takes_rows=self._callables_take_rows,
            **self._kernel_arguments(),
        )
        return Training(source, weights)

    def _memo_limit(self) -> float:
        """The bytes that the user allows for the values of a callable."""
        return np.inf

    def _forget_last_fit(self) -> None:
        """So that no attribute outlives a refit that does not set it."""
        for name in self._attribute_by_key.values():
            if name not in self._survives_refit:
                self.__dict__.pop(name, None)

    def _kernel_arguments(self) -> dict[str, Any]:
        """The parameters that complete a named kernel or a callable."""
        settings = {name: getattr(self, name, None) for name in ("gamma", "degree", "coef0")}
        if isinstance(self.kernel, Kernel):
            for name, default in defaults(type(self).__init__).items():
                if name in settings and settings[name] != default:
                    raise ValueError(
                        f"{name} has no effect on a kernel object. Set it on the kernel, which a "
                        f"parameter search reaches as kernel__{name}."
                    )
        return settings | {"kernel_params": getattr(self, "kernel_params", None)}

    def _functions(
        self, anchors: Anchors, coefficients: np.ndarray, without_zeros: bool = False
    ) -> list[RKHSFunction]:
        """One function for each column of coefficients, with its weights and the column names."""
        if anchors.kernel._is_pairwise:
            raise AttributeError(
                "A model on a precomputed matrix has no kernel, and so no functions_."
            )
        names, functions = vars(self).get("feature_names_in_"), []
        for index, column in enumerate(coefficients.T):
            rows = column != 0 if without_zeros else slice(None)
            function = RKHSFunction(anchors.kernel, anchors.points[rows], column[rows])
            function.names = function.names if names is None else names.tolist()
            function._primal = self._primal and self._primal.column(index)
            functions.append(function)
        return functions

    def _training_gram(self, data: Data) -> Gram:
        return checked_gram(self.kernel_, data)

    @contextlib.contextmanager
    def _explaining_rounding(
        self, source: RowSource, weights: np.ndarray | None = None
    ) -> Iterator[None]:
        """Turn a solver's failed check into an error that names the cause and the remedy."""
        try:
            yield
        except PrecisionError:
            names = vars(self).get("feature_names_in_")
            message = diagnosis.explanation(self._name, self.kernel_, source, weights, names)
            raise ValueError(message) from None

    def _open(self, X: Any) -> RowSource:
        """As `_read`, for work by blocks: an array of another type is not converted whole."""
        if needs_converting(X) and isinstance(self._read(X[:1]), np.ndarray):
            return RowSource(np.asarray(X))
        return RowSource(self._read(X))

    @property
    def _reads(self) -> Reads:
        """The kind of input that the fitted model takes."""
        return self.kernel_.reads

    def _read(self, X: Any) -> Data:
        """Read new data, and check it against the training data's columns."""
        if "kernel_" not in vars(self):
            check_is_fitted(self, "kernel_")
        reads, names = self._reads, vars(self).get("feature_names_in_")
        if isinstance(X, Given) and reads is Reads.GIVEN:  # training rows, within a fit
            return X
        if Reads.MIXED in reads and names is not None:
            X = align(X, names.tolist())
        if (own := column_names(X)) is not None:
            if reads is Reads.ITEMS and names is None and len(own) > 1:  # series, of any length
                return read(X, reads)
            validate_data(self, X, reset=False, skip_check_array=True)
            return read(X, reads)
        data, width = read(X, reads), getattr(self, "n_features_in_", None)
        if reads is Reads.GIVEN and isinstance(X, list | tuple) and data.shape[1:] != (width,):
            # Lists of tokens may have any lengths, which are only by chance all the same.
            items = read_given(X, "X", lists_as_table=False)
            if width is None or (data.dtype.kind != "f" and items.dtype == object):
                return items
        if len(data.shape) == 1 and Reads.MIXED in reads and (width or 1) > 1:
            raise ValueError(
                f"Expected 2D data, got 1D. Reshape your data into rows with the {width} columns "
                "that the model was fitted on."
            )
        if len(data.shape) == 2 and (names is not None or data.shape[1] != width):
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
