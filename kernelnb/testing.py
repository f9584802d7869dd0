"""The checks that kernelnb's own kernels pass, for kernels of your own."""

from __future__ import annotations

import contextlib
import copy
import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from kernelnb.aliases import Rows
from kernelnb.data.forms import Data, Frame, Reads, read
from kernelnb.kernels import base
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.biological import GappedKmer, Mismatch, WeightedDegree
from kernelnb.kernels.explicit import FeatureKernel
from kernelnb.kernels.gradients.tangents import NoDerivativeError
from kernelnb.kernels.pairwise import PairKernel
from kernelnb.kernels.search_space import SearchSpace
from kernelnb.kernels.vector_base import VectorKernel
from kernelnb.state.names import name_in_files
from kernelnb.storage.archive import load, save

__all__ = ["check_kernel"]

_FLOAT32_TOLERANCE = 1e-4
_STEPS = 1e-5, 1e-7, 1e-9, 1e-11, 1e-13
_WITH_ALPHABETS = GappedKmer, Mismatch, WeightedDegree


def check_kernel(
    kernel: Kernel,
    X: Rows | None = None,
    *,
    reference: Callable[[Any, Any], float] | None = None,
    valid: bool = True,
    tolerance: float = 1e-10,
) -> None:
    """Test a kernel on some rows, and raise at its first fault.

    Its matrix must be symmetric and positive semidefinite. Parts of the matrix, `diag`, `matvec`,
    and sparse and float32 input must agree with it. So must a clone, a copy, a pickle and, if the
    class is registered, a saved file. Its `gradient` must agree with differences of its values.
    A sample proves nothing: for that, see `verify.prove`.

    Parameters
    ----------
    kernel : Kernel
        An instance, with the parameters to test.
    X : array-like or sequence of items, optional
        A few dozen rows. By default, random strings, or random vectors of three columns in the
        kernel's domain.
    reference : callable, optional
        `reference(x, z)` gives the right value for two rows, by some plain and slow means.
    valid : bool, default=True
        Whether the matrix must be positive semidefinite.
    tolerance : float, default=1e-10
        The error allowed in float64, as a fraction of the largest value.

    Raises
    ------
    AssertionError
        If a check fails. The kernel's own errors pass through.

    Examples
    --------
    >>> import kernelnb as kn
    >>> from kernelnb.testing import check_kernel
    >>> check_kernel(kn.Linear(), reference=lambda x, z: x @ z)
    >>> check_kernel(kn.Sigmoid())
    Traceback (most recent call last):
    AssertionError: Sigmoid: the matrix is not positive semidefinite.
    """
    base.check_kernel("kernel", kernel)
    _check_parameters(kernel)
    data = _sample(kernel) if X is None else _in_float64(read(X, kernel.reads))
    K = kernel(data)
    _require(kernel, np.isfinite(K).all(), "some values are not finite")
    scale = np.abs(K).max()

    def compare(fault: str, found: Any, expected: np.ndarray, allowed: float = tolerance) -> None:
        is_alike = np.shape(found) == expected.shape
        _require(kernel, is_alike and np.abs(found - expected).max() <= allowed * scale, fault)

    # Given one argument, a kernel may compute a triangle and mirror it.
    whole = kernel(data, copy.deepcopy(data))
    compare("k(x, z) differs from k(z, x)", whole, whole.T)
    compare("k(X) is not exactly symmetric", K, K.T, 0)
    noise = np.diag(K.diagonal() - whole.diagonal()) if kernel.trace().has_noise else 0
    compare("k(X) differs from k(X, X.copy())", whole + noise, K)
    compare("diag(X) is not the diagonal of k(X)", kernel.diag(data), K.diagonal())
    if reference is not None:
        rows = np.asarray(data) if isinstance(data, Frame) else data
        expected = [[reference(x, z) for z in rows] for x in rows]
        compare("the values differ from the reference", K, np.array(expected, np.float64))

    some = np.arange(len(K))[::-4]
    Z, cross = data[some], (K - noise)[:, some]
    compare("a value depends on the other rows", kernel(data, Z), cross)
    compare("a value depends on the other rows", kernel(data[-1:], Z), cross[-1:])
    weights = np.random.default_rng(0).uniform(-1, 1, (len(some), 2))
    for v in weights, weights[:, 0]:
        found = kernel.matvec(data, Z, v)
        compare("matvec differs from k(X, Z) @ v", found, cross @ v, len(some) * tolerance)

    if isinstance(data, np.ndarray) and data.dtype == np.float64:
        rows, fault = sparse.csr_array(data), "sparse rows give other values"
        compare(fault, kernel(rows), K)
        compare(fault, kernel(data, sparse.csc_matrix(Z)), cross)
        compare(fault, kernel.diag(rows), K.diagonal())
        _check_float32(kernel, data, Z, cross, max(_FLOAT32_TOLERANCE, tolerance) * scale)

    for name, twin in _twins(kernel):
        _require(kernel, twin == kernel, f"its {name} has other parameters")
        compare(f"its {name} gives other values", twin(data), K, 0)
    with contextlib.suppress(NoDerivativeError):
        _check_gradient(kernel, data, Z, tolerance * scale)
    if valid:
        is_valid = np.linalg.eigvalsh(K)[0] >= -tolerance * scale * len(K) ** 0.5
        _require(kernel, is_valid, "the matrix is not positive semidefinite")


def _require(kernel: object, condition: Any, fault: str) -> None:
    if not condition:
        raise AssertionError(f"{type(kernel).__name__}: {fault}.")


def _check_float32(
    kernel: Kernel, data: np.ndarray, Z: Any, cross: np.ndarray, allowed: float
) -> None:
    limits = np.finfo(np.float32)
    if max(np.abs(data).max(), np.abs(cross).max()) > limits.max:
        return
    single = kernel(*(rows := [each.astype(np.float32) for each in (data, Z)]))
    _require(kernel, single.dtype == np.float32, "float32 rows do not give float32 values")
    allowed += float(limits.tiny)
    # Rounding the rows may itself change the values: it moves a timestamp by up to a minute.
    is_alike = np.abs(single - cross).max() <= allowed
    is_alike = is_alike or np.abs(single - kernel.bind(*rows).block()).max() <= allowed
    _require(kernel, is_alike, "float32 rows give other values")


def _check_parameters(kernel: Kernel) -> None:
    for part, _ in kernel.parts():
        try:
            parameters = part.get_params(deep=False)
            clone(part)
        except (AttributeError, RuntimeError) as error:
            fault = "the constructor must store each argument unchanged, under its own name"
            raise AssertionError(f"{type(part).__name__}: {fault}.") from error
        if isinstance(part, VectorKernel | FeatureKernel | PairKernel):
            odd = sorted(parameters.keys() ^ part.checks.keys())
            _require(part, not odd, f"the constructor and `checks` disagree about {odd}")


def _check_gradient(kernel: Kernel, data: Data, Z: Data, rounding: float) -> None:
    """Along a random direction in each parameter, and of a randomly weighted sum of the values."""
    space, random = SearchSpace(kernel), np.random.default_rng(0)
    for other in (None, Z) if space.names else ():
        weights = random.uniform(-1, 1, kernel(data, other).shape)
        weights /= np.linalg.norm(weights)
        summed, whole = kernel.gradient(data, other, weights), kernel.gradient(data, other)
        slopes = space.flatten(kernel, summed)

        def total(theta: np.ndarray, other: Data = other, weights: np.ndarray = weights) -> float:
            return (weights * space.kernel_at(theta)(data, other)).sum()

        for path, part in space.parts.items():
            error = np.abs(np.tensordot(weights, whole[path]) - summed[path]).max()
            is_alike = error <= 1e-9 * np.abs(whole[path]).max() + rounding
            _require(kernel, is_alike, f"weights change the gradient by {path}")
            direction = np.zeros(len(slopes))
            direction[part] = random.uniform(0.5, 1, part.stop - part.start)
            is_right = _is_slope(slopes @ direction, total, space.theta, direction, rounding)
            _require(kernel, is_right, f"the gradient by {path} differs from differences of values")


def _is_slope(
    slope: float, f: Callable[..., float], at: np.ndarray, direction: np.ndarray, rounding: float
) -> bool:
    """At some step, it must lie between the one-sided differences, which part at a kink.

    A step within which f bends, as it does in a period on far rows, gives way to a smaller one.
    """
    for size in _STEPS:
        sides, bend = [], 0.0
        for step in size, -size:
            with contextlib.suppress(ValueError):  # past the end of the parameter's range
                values = [f(at + n * step * direction) for n in range(3)]
                sides.append(np.dot(values, [-1.5, 2, -0.5]) / step)
                bend = max(bend, abs(np.dot(values, [1, -2, 1])))
        if not sides:
            return True
        if size != _STEPS[-1] and bend > max(rounding, 1e-4 * size * np.abs(sides).max()):
            continue
        allowed = max(1e-6, 1e-14 / size) * abs(slope) + 1e5 * rounding
        if min(sides) - allowed <= slope <= max(sides) + allowed:
            return True
        if size != _STEPS[0]:  # smaller steps would only add rounding
            break
    return False


def _sample(kernel: Kernel) -> Data:
    """With an empty or zero row, and a repeated one."""
    random = np.random.default_rng(0)
    if kernel.reads is Reads.ITEMS:
        # A kernel with an alphabet refuses spaces, but reads a dash as a gap.
        is_strict = any(isinstance(part, _WITH_ALPHABETS) for part, _ in kernel.parts())
        symbols = [*"ACGT", "-" if is_strict else " "]
        texts = ["".join(random.choice(symbols, size)) for size in range(36)]
        return read([*texts, texts[9]], Reads.ITEMS)
    X = random.uniform(-2 if kernel.domain == "real" else 0, 2, (37, 3))
    X[random.random(X.shape) < 0.25] = 0
    X[0], X[-1] = 0, X[1]
    return X


def _in_float64(data: Data) -> Data:
    if isinstance(data, Frame):
        return Frame(list(map(_in_float64, data.columns)), data.names)
    data = data.toarray() if sparse.issparse(data) else data
    return data.astype(np.float64) if data.dtype.kind == "f" else data


def _twins(kernel: Kernel) -> Iterator[tuple[str, Kernel]]:
    yield "clone", clone(kernel)
    yield "copy", copy.deepcopy(kernel)
    try:
        content = pickle.dumps(kernel)
    except (pickle.PicklingError, AttributeError):
        pass  # pickle cannot name a lambda, or a class that is defined inside a function
    else:
        yield "pickle", pickle.loads(content)
    parameters = kernel.get_params().values()
    if all(name_in_files(type(each)) for each in (kernel, *filter(callable, parameters))):
        with tempfile.TemporaryDirectory() as folder:
            save(kernel, path := Path(folder, "kernel.knb"))
            yield "saved file", load(path)
