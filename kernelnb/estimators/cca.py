"""Canonical correlation analysis in the feature spaces of two kernels."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Self, overload

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from kernelnb import checks
from kernelnb.aliases import Gamma, KernelLike, Rows, Seed
from kernelnb.data.flat import as_rows
from kernelnb.data.forms import Data, Reads
from kernelnb.data.partitioned import gathered, is_dask, row_wise
from kernelnb.data.sources import RowSource
from kernelnb.docstrings import documented
from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.estimators.common import expansions
from kernelnb.estimators.common.base import KernelEstimator, Training, atomic
from kernelnb.estimators.common.coordinates import Coordinates
from kernelnb.estimators.common.targets import random_generator
from kernelnb.kernels import resolve, surrogates
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.rkhs import Anchors, RKHSFunction, stack
from kernelnb.kernels.small_distances import about_a_row
from kernelnb.progress import progress
from kernelnb.solvers.eigen import full
from kernelnb.solvers.eigen.canonical import Sums, canonical_pairs, sums_of
from kernelnb.state import fields

_ROWS_AT_ONCE = 4096


@contextlib.contextmanager
def _about_y() -> Iterator[None]:
    """The readers call every table X."""
    try:
        yield
    except (ValueError, TypeError) as error:
        error.add_note("This is about y, the second view, whose kernel is set by kernel_y.")
        raise


def _as_view(y: Any, reads: Reads) -> Any:
    """A flat y of numbers is one column, for a callable too."""
    return as_rows(y, reads & Reads.MIXED)


def _require_paired(first: int, second: int) -> None:
    if first != second:
        raise ValueError(f"X and y must have the same rows, but they have {first} and {second}.")
    if first < 2:
        raise ValueError("A correlation needs at least 2 rows; got 1 sample.")


def _partition_sums(x: RowSource, columns: tuple[Any, ...], job: tuple[Any, ...]) -> Sums:
    (first, second, origins), y = job, RowSource(columns[0])
    parts = threads.spans(x.size, _ROWS_AT_ONCE)
    return sums_of(((first(x.take(part)), second(y.take(part))) for part in parts), origins)


@documented(
    {
        "y": (
            "array-like, sparse matrix, data frame or sequence",
            "The second view of the same rows, of whatever `kernel_y` reads.",
        )
    }
)
class KernelCCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """Functions f of X and g of y that are as correlated as a penalty allows.

    A pair maximises Σ f g / √((Σ f² + α ‖f‖²) (Σ g² + α ‖g‖²)), with f and g centred on the
    training rows. Each later pair is orthogonal to the earlier ones in those penalised sums of
    squares. With linear kernels and a small α, this is classical CCA.

    Parameters
    ----------
    n_components : int, default=2
        How many pairs to find. Those beyond the dimension of either view are 0.
    kernel
    kernel_y : Kernel, str, callable or None, default=None
        The kernel on y. None means `kernel`, or "linear" where that cannot apply: to one column of
        numbers under a kernel for other data, and beside a precomputed X unless y is square.
    alpha : float, default=1.0
        The penalty α, above 0. Without it, a flexible kernel correlates any two views perfectly.
    gamma, degree, coef0, rank, random_state, verbose

    Attributes
    ----------
    correlations_ : ndarray of shape (n_components,)
        The correlation of each pair on the training rows. Pairs are in order of the penalised one.
    functions_, functions_y_ : list of RKHSFunction
        Each f, and each g. A component is one of them less its training mean.
    kernel_y_ : Kernel
        As `kernel_`, for y.
    landmark_indices_, trace_error_, kernel_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> import kernelnb as kn
    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> cca = kn.KernelCCA(1, alpha=0.01).fit(X, X**2)
    >>> round(cca.score(X / 2, X**2 / 4), 1), cca.transform([[0.5]]).shape
    (1.0, (1, 1))
    >>> f, g = cca.fit_transform(X, X**2)
    >>> kn.KernelCCA(1, kernel="linear").fit(X, X**2).correlations_.round(2)
    array([0.])
    """

    # `_of_y` is a model of this class that holds only the second view's functions.
    _saved_state = {
        "correlations_": fields.floats("components"),
        "_coefficients": fields.floats("anchors", "components"),
        "_means": fields.floats("components"),
        **fields.values("_of_y"),
        **fields.LANDMARKS,
    }
    _checks = {
        "n_components": checks.whole(1),
        "alpha": checks.positive,
        "rank": checks.optional(checks.whole(1)),
    }
    _fits_on_dask = True
    correlations_: np.ndarray
    _anchors: Anchors
    _coefficients: np.ndarray
    _means: np.ndarray

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: KernelLike = "rbf",
        kernel_y: KernelLike | None = None,
        alpha: float = 1.0,
        gamma: Gamma = "scale",
        degree: float = 3,
        coef0: float = 1,
        rank: int | None = None,
        random_state: Seed = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.kernel_y = kernel_y
        self.alpha = alpha
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.rank = rank
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(self, X: Rows, y: Rows) -> Self:
        """Find the pairs of functions.

        Parameters
        ----------
        X, y

        Returns
        -------
        self
        """
        count, alpha, rank = self._checked().values()
        if y is None:
            raise ValueError("KernelCCA requires y to be passed, but the target y is None.")
        on_x = self._start_fit(X, by_blocks=bool(rank) or not is_dask(X))
        with _about_y():
            self._of_y, on_y = self._start_y(gathered(y))
        _require_paired(on_x.size, on_y.size)
        width = min(rank or on_x.size, on_x.size)
        require_memory(32.0 * width * count, f"Keeping {count:,} pairs", "Lower n_components.")
        random = random_generator(self.random_state if rank else 0)
        first = self._coordinates(on_x, rank, alpha, random)
        with _about_y():
            second = self._of_y._coordinates(on_y, rank, alpha, random)
        require_memory(64.0 * (first.width**2 + second.width**2), "This fit", "Set a lower rank=.")
        head = [each[:_ROWS_AT_ONCE] for each in (first, second)]
        pairs = canonical_pairs(self._sums(first, second, head), alpha, count)
        signs = full.signs(head[0] @ pairs.weights[0] - pairs.means[0])
        models: list[KernelCCA] = [self, self._of_y]
        for view, (model, own) in enumerate(zip(models, (first, second), strict=True)):
            model._coefficients, model._primal = own.functions(pairs.weights[view] * signs)
            model._means, model.correlations_ = pairs.means[view] * signs, pairs.correlations
            if isinstance(model._anchors.kernel, surrogates.AboutRow):
                model._absorb_origin(**model._anchors.kernel.get_params(deep=False))
        return self

    def _absorb_origin(self, kernel: Kernel, row: Data) -> None:
        """The origin joins the landmarks, which adds a constant to each function."""
        points, coefficients = self._anchors.points, self._coefficients
        self._means = self._means + Anchors(kernel, points).combine(row, coefficients)[0]
        self._anchors = Anchors(kernel, stack(points, row))
        self._coefficients = np.vstack([coefficients, -coefficients.sum(axis=0)])

    def _sums(self, first: Coordinates, second: Coordinates, head: list[np.ndarray]) -> Sums:
        """`head` has both views' coordinates on the first block of rows."""
        origins, size = [each.mean(axis=0) for each in head], first.source.size
        if not first.source.is_local:
            job = first.as_map(), second.as_map(), origins
            return first.source.partitions(second.source.data).total(_partition_sums, job)
        with progress(self.verbose, self._name, size) as report:

            def blocks() -> Iterator[list[np.ndarray]]:
                for part in threads.spans(size, _ROWS_AT_ONCE):
                    yield [first[part], second[part]] if part.start else head
                    report(part.stop)

            return sums_of(blocks(), origins)

    def _kernel_arguments(self) -> dict[str, Any]:
        """Beside a kernel object, they may be meant for y's kernel."""
        is_for_y = isinstance(self.kernel, Kernel) and isinstance(self.kernel_y, str)
        return {} if is_for_y else super()._kernel_arguments()

    def _applies_to(self, y: Any) -> bool:
        """Whether X's kernel can be meant for y too."""
        table = as_rows(y, Reads.MIXED)
        if self.kernel_._is_pairwise:
            return len(set(np.shape(table))) == 1
        is_numbers = isinstance(table, np.ndarray) and table.dtype.kind in "biuf"
        if is_numbers and table.shape[1:] == (1,) and isinstance(self.kernel, Kernel):
            try:
                self.kernel_.diag(table[:1])
            except (ValueError, TypeError):
                return False
            return self.kernel_.reads is not Reads.ITEMS
        return True

    def _start_y(self, y: Any) -> tuple[KernelCCA, Training]:
        kernel = self.kernel_y
        if kernel is None:
            kernel = self.kernel if self._applies_to(y) else "linear"
        model = KernelCCA(kernel=kernel, verbose=self.verbose)
        if isinstance(kernel, str):
            model.set_params(gamma=self.gamma, degree=self.degree, coef0=self.coef0)
        return model, model._start_fit(_as_view(y, resolve.reads_of(kernel)), by_blocks=True)

    def _coordinates(
        self, training: Training, rank: int | None, alpha: float, random: np.random.Generator
    ) -> Coordinates:
        source = training.source
        data = source.data if source.is_local else source.take(slice(_ROWS_AT_ONCE))
        self.kernel_ = surrogates.for_centring(self.kernel_, data)
        kernel = about_a_row(self.kernel_, source, data)
        with self._explaining_rounding(source):
            found = Coordinates(kernel, training, rank, alpha, random, self.verbose)
        self._anchors = found.landmarks.anchors
        if rank:
            self.landmark_indices_ = found.landmarks.rows
            self.trace_error_ = found.landmarks.trace_error if found.axes is None else 0.0
        return found

    @row_wise
    def _components(self, X: Rows) -> np.ndarray:
        source = self._open(X)
        values = expansions.values(self._anchors, self._coefficients, self._primal, source)
        return values - self._means

    def _both(self, X: Rows, y: Rows) -> tuple[np.ndarray, np.ndarray]:
        first = self._components(X)
        with _about_y():
            return first, self._of_y._components(_as_view(y, self._of_y._reads))

    @overload
    def transform(self, X: Rows, y: None = None) -> np.ndarray: ...
    @overload
    def transform(self, X: Rows, y: Rows) -> tuple[np.ndarray, np.ndarray]: ...
    def transform(self, X: Rows, y: Rows | None = None) -> Any:
        """The components, which have mean 0 and variance 1 on the training rows.

        Parameters
        ----------
        X, y

        Returns
        -------
        ndarray of shape (n_samples, n_components), or a pair of them
            Those of X and, if y is given, those of y.
        """
        return self._components(X) if y is None else self._both(X, y)

    def fit_transform(self, X: Rows, y: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Fit, and return the components of both views, as scikit-learn's CCA does.

        Parameters
        ----------
        X, y

        Returns
        -------
        pair of ndarray of shape (n_samples, n_components)
            Those of X, and those of y.
        """
        return self.fit(X, y)._both(X, y)

    def score(self, X: Rows, y: Rows) -> float:
        """The mean correlation of the pairs on these rows, by which a search can choose `alpha`.

        Parameters
        ----------
        X, y

        Returns
        -------
        float
            From -1 to 1. A pair with a constant component counts as 0.
        """
        views = [np.asarray(each) for each in self._both(X, y)]
        _require_paired(*map(len, views))
        f, g = (shifted - shifted.mean(axis=0) for shifted in (each - each[0] for each in views))
        norms = np.linalg.norm(f, axis=0) * np.linalg.norm(g, axis=0)
        return float(((f * g).sum(axis=0) / np.where(norms > 0, norms, 1)).clip(-1, 1).mean())

    @property
    def kernel_y_(self) -> Kernel:
        return self._of_y.kernel_

    @property
    def functions_(self) -> list[RKHSFunction]:
        """Each pair's function of X. A component is one of them less its training mean."""
        return self._functions(self._anchors, self._coefficients)

    @property
    def functions_y_(self) -> list[RKHSFunction]:
        """Each pair's function of y."""
        return self._of_y.functions_

    @property
    def _n_features_out(self) -> int:
        return len(self.correlations_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags
