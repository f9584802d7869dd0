"""What every format asks of a model, and how one is refused."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from kernelnb.engine.symbols import Discrete
from kernelnb.estimators.gaussian_process.base import GaussianProcess
from kernelnb.estimators.svccv import SVCCV
from kernelnb.kernels.base import COMPUTING_METHODS, Kernel
from kernelnb.kernels.external import CallableKernel, Precomputed
from kernelnb.kernels.white import is_noise

# No exported model reads norms in feature space, which the stand-ins take in their own way.
_KERNEL_METHODS = [name for name in COMPUTING_METHODS if not name.endswith("_norms")]
_PREDICTING_METHODS = ("predict", "predict_proba", "decision_function", "transform")


@contextlib.contextmanager
def refusing(model: Any, form: str) -> Iterator[None]:
    """Name the model and the format in front of the reason that a `ValueError` gives."""
    try:
        yield
    except NotFittedError:
        raise
    except (ValueError, TypeError) as reason:
        kind = TypeError if isinstance(reason, TypeError) else ValueError
        raise kind(f"Cannot export {type(model).__name__} to {form}: {reason}") from reason


def final_model(model: Any) -> Any:
    """The estimator that makes a model's predictions."""
    if not isinstance(model, SVCCV):
        return model
    _require_inherited(model, SVCCV, _PREDICTING_METHODS)
    check_is_fitted(model, "best_estimator_", msg="This %(name)s is not fitted with refit=True.")
    return model.best_estimator_


def end_step(model: Any, end: int) -> Any:
    """The first (0) or last (-1) estimator, within any pipelines and searches."""
    model = getattr(model, "best_estimator_", model)
    return end_step(model.steps[end][1], end) if isinstance(model, Pipeline) else model


def exported_class(model: Any, known: Collection[type]) -> type:
    """The one of the known classes that a fitted model predicts as."""
    found = next((kind for kind in type(model).__mro__ if kind in known), None)
    if found is None:
        raise TypeError(f"only kernelnb's {', '.join(kind.__name__ for kind in known)} can be.")
    _require_inherited(model, found, _PREDICTING_METHODS)
    check_is_fitted(model, "kernel_")
    return found


def kernels_of(model: Any) -> list[Kernel]:
    """A Gaussian process's `kernel_` may be scikit-learn's, or one for each class."""
    if not isinstance(model, GaussianProcess):
        return [model.kernel_]
    model._require_fit()
    return [each._anchors.kernel for each in getattr(model, "estimators_", [model])]


def _require_inherited(value: Any, base: type, methods: Collection[str]) -> None:
    classes = type(value).__mro__
    for kind in classes[: classes.index(base)]:
        if replaced := [name for name in methods if name in vars(kind)]:
            raise ValueError(f"{kind.__name__} has its own {replaced[0]}, which is Python code.")


def require_formula(kernel: Kernel) -> None:
    """Refuse a kernel that is not wholly given by a formula on vectors."""
    for part, _ in kernel.parts():
        if isinstance(part, Precomputed):
            raise ValueError("its kernel is precomputed. Fit it with the kernel itself.")
        if isinstance(part, CallableKernel):
            raise ValueError("its kernel is a Python callable. Write it as a Formula.")
        if isinstance(part, Kernel):
            _require_inherited(part, Kernel, _KERNEL_METHODS)
    trace = kernel.trace()
    if any(isinstance(x, Discrete) and not is_noise(x, trace) for x in trace.program.leaves):
        raise ValueError(
            f"its kernel, {kernel!r}, reads strings or sets, graphs, series or labels."
        )
