"""The class that every kernel extends."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from kernelnb import checks
from kernelnb.aliases import Columns, DomainName, Numbers, Rows, Rule
from kernelnb.data.forms import Data, Reads, align, column_names, read, take
from kernelnb.data.partitioned import is_dask, lazy_gram, lazy_noise
from kernelnb.data.sources import RowSource
from kernelnb.docstrings import documented, entries
from kernelnb.engine.compiler.bound import Bound
from kernelnb.engine.operators.gram import Gram, RoundedGram
from kernelnb.engine.operators.tiled import gram_of
from kernelnb.engine.simd.mirror import mirror
from kernelnb.kernels.parameters import Parameterised, UnresolvedError
from kernelnb.kernels.trace import Node, Trace, needs_nonnegative
from kernelnb.kernels.views import Mapped, Select, View

# A subclass that replaces one of these may give other values than its formula's.
COMPUTING_METHODS = (
    *("__call__", "diag", "matvec", "distance", "feature_map", "trace"),
    *("_binder", "_bind", "_gram", "_keep", "_operator", "_read_like"),
    *("bind", "_gram_of", "_restrict", "_diagonal", "_squared_norms", "_training_norms"),
)


def is_symmetric(matrix: np.ndarray) -> bool:
    """Up to rounding, even if the values were once held in float32. Needs no second matrix."""
    allowed = 1e-5 * max(matrix.max(), -matrix.min())
    starts = range(0, len(matrix), 256)
    corners = ((slice(i, i + 256), slice(j, j + 256)) for i in starts for j in range(0, i + 1, 256))
    return all(np.abs(matrix[a, b] - matrix[b, a].T).max() <= allowed for a, b in corners)


@documented(entries.KERNEL)
class Kernel(Parameterised, abc.ABC):
    """A function of two rows. Call it for a matrix, and combine it with others by `+` and `*`.

    Sums and products of kernels, multiples by a number of at least 0, and whole powers are valid
    kernels if their parts are. So are the results of the methods that return a kernel.

    Examples
    --------
    >>> import kernelnb as kn
    >>> kernel = 2 * kn.RBF(gamma=0.5) + kn.Linear() ** 2
    >>> kernel([[0], [1]]).round(2)
    array([[2.  , 1.21],
           [1.21, 3.  ]])
    """

    __array_ufunc__ = None  # so that a NumPy number times a kernel is a kernel

    # Whether X holds kernel values against the training rows, as scikit-learn's tag of this name.
    _is_pairwise = False
    # Whether values come from outside the engine, and so may have been rounded to float32.
    _is_external = False
    # Whether a fit checks a sample for negative eigenvalues, and their relative size that passes.
    _is_unproven, _curvature_tolerance = False, 1e-9

    @property
    @abc.abstractmethod
    def reads(self) -> Reads:
        """The kind of input that the kernel takes."""

    @abc.abstractmethod
    def _node(self, trace: Trace, view: View) -> Node:
        """The kernel's formula on a view of the data."""

    def trace(self) -> Trace:
        """The SymPy expression that is both run and proved, with its parameters and views.

        Returns
        -------
        Trace
            Its `expression` is over statistics of a pair of rows, such as their dot product.

        Examples
        --------
        >>> import kernelnb as kn
        >>> from kernelnb.engine.symbols import Dot
        >>> kn.Polynomial().trace().expression.has(Dot)
        True
        """
        self._check_size()
        return Trace(self)

    @property
    def domain(self) -> DomainName:
        """`"real"`, or `"nonnegative"` if some part refuses negative input in its columns."""
        trace = self.trace()
        for leaf in trace.leaves:
            mapped = any(isinstance(step, Mapped) for step in trace.views[int(leaf.args[0])])
            if needs_nonnegative(leaf) and not mapped:
                return "nonnegative"
        return "real"

    def _binder(self) -> Callable[[Data], Any]:
        """Binds clean data in float64, for as long as the parameters stay as they are."""
        return functools.partial(self.trace().bind, dtype=np.float64)

    def _bind(self, data: Data) -> Any:
        return self._binder()(data)

    def _gram(self, x: Bound, z: Bound) -> Gram:
        return gram_of(x, z)

    def _gram_of(self, data: Data) -> Gram:
        """The float64 operator of clean data with itself."""
        bound = self._bind(data)
        return self._gram(bound, bound)

    def _keep(self, data: Data, rows: np.ndarray, numbers: np.ndarray) -> Data:
        """What a model stores of these rows of clean data, which are training rows `numbers`."""
        return take(data, rows)

    def _check_training_shape(self, shape: tuple[int, ...]) -> None:
        """Refuse training data that cannot be compared with itself."""

    def _restrict(self, block: Data, numbers: np.ndarray) -> Data:
        """A block that holds the training rows `numbers`, as a training set of its own."""
        return block

    def _diagonal(self, block: Data, numbers: np.ndarray) -> np.ndarray:
        """The operator's diagonal on such a block."""
        return self._bind(block).diagonal()

    def _training_norms(self, source: RowSource, diagonal: np.ndarray) -> np.ndarray:
        """‖φ(x)‖² of the training rows, whose operator has this diagonal."""
        return diagonal

    def _squared_norms(self, data: Data, training: np.ndarray | None = None) -> np.ndarray:
        """‖φ(x)‖² of any clean rows. `training` holds the training rows', or their extremes."""
        return self._bind(data).diagonal()

    def _negative_curvature_message(self) -> str:
        return (
            f"{self!r} is not a valid kernel: its matrix on this data has negative curvature. "
            "verify.prove can show where it fails."
        )

    def bind(self, X: Any, Z: Any = None) -> Gram:
        """The kernel matrix as an operator, which computes values only as they are asked for.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or list
            The rows of the matrix, in a form that the kernel reads.
        Z : same kinds as X, default=None
            Its columns. None means X.

        Returns
        -------
        Gram
            It has `shape`, `block(rows, columns)` and `matvec(v)`; and without Z, `square(rows)`
            and `diag()`. Values are float64 whatever the input's type.

        Examples
        --------
        >>> import kernelnb as kn
        >>> gram = kn.Linear().bind([[1.0], [2.0], [3.0]])
        >>> gram.block([0, 2], [1]).tolist()
        [[2.0], [6.0]]
        """
        data = read(X, self.reads)
        if Z is None or (Z is X and not self.trace().has_noise):
            return self._gram_of(data)
        bind = self._binder()
        return self._gram(bind(data), bind(self._read_like(Z, column_names(X), "Z")))

    def _operator(self, X: Any, Z: Any, trace: Trace | None = None) -> Gram:
        trace = trace or self.trace()
        x = trace.bind(read(X, self.reads))
        is_one_set = Z is None or (Z is X and not trace.has_noise)
        z = x if is_one_set else trace.bind(self._read_like(Z, column_names(X), "Z"))
        if x.dtype == z.dtype == np.float32 and (trace.needs_float64 or x.outranges_float32(z)):
            return RoundedGram(gram_of(x.in_float64(), z.in_float64()))
        return gram_of(x, z)

    def _read_like(self, X: Any, names: list[Any] | None, name: str) -> Data:
        """Rows to be compared with others whose columns have these names."""
        X = align(X, names)
        own = column_names(X)
        if names and own and own != names and self._columns_read(own) != self._columns_read(names):
            raise ValueError(f"{name} has the columns {own}; expected {names}.")
        return read(X, self.reads, name)

    def _columns_read(self, names: list[Any]) -> list[list[Any]]:
        """The names of the columns that each part reads, from a frame that has these."""
        if self.reads is not Reads.MIXED:
            return [names] if Reads.VECTORS in self.reads else []
        trace = self.trace()
        views = (trace.views[int(leaf.args[0])] for leaf in trace.leaves)
        return [
            [names[place] for place in view[0].positions(len(names), names)]
            if view and isinstance(view[0], Select)
            else names
            for view in views
        ]

    def __call__(self, X: Rows, Z: Rows | None = None) -> np.ndarray:
        """The matrix of k(x, z) for the rows x of X and z of Z.

        Parameters
        ----------
        X, Z

        Returns
        -------
        ndarray of shape (len(X), len(Z))
            In float32 if all input is, and otherwise in float64. Dask input gives a lazy Dask
            array.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.Linear()([[1, 0], [1, 2]], [[3, 4]])
        array([[ 3.],
               [11.]])
        """
        if is_dask(X) or is_dask(Z):
            matrix = lazy_gram(self, X, X if Z is None else Z)
            return matrix + lazy_noise(self, X) if Z is None and self.trace().has_noise else matrix
        trace = self.trace()
        gram = self._operator(X, Z, trace)
        if Z is not None and (Z is not X or trace.has_noise):
            return gram.block()
        if trace.symmetric:
            matrix = gram.square()
        elif is_symmetric(matrix := gram.block()):
            mirror(matrix)
        np.fill_diagonal(matrix, gram.diag())
        return matrix

    def diag(self, X: Rows) -> np.ndarray:
        """k(x, x) for each row.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples,)
            The diagonal of `k(X)`, at the cost of one value for each row.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.Linear().diag([[1, 0], [3, 4]])
        array([ 1., 25.])
        """
        x = self.trace().bind(read(X, self.reads))
        return x.diagonal().astype(x.dtype)

    def matvec(self, X: Rows, Z: Rows, v: ArrayLike) -> np.ndarray:
        """`k(X, Z) @ v`, without forming the matrix.

        Parameters
        ----------
        X, Z
        v : array-like of shape (len(Z),) or (len(Z), n_columns)
            Finite numbers.

        Returns
        -------
        ndarray of shape (len(X),) or (len(X), n_columns)
            The product.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.Linear().matvec([[1], [2]], [[1], [10]], [1, 1])
        array([11., 22.])
        """
        v = np.asarray(v)
        if v.ndim not in (1, 2) or v.dtype.kind not in "biuf" or not np.isfinite(v).all():
            raise ValueError(
                "v must be a vector or matrix of real numbers, without NaN or infinity."
            )
        gram = self._operator(X, Z)
        return gram.matvec(v).astype(np.promote_types(gram.dtype, v.dtype), copy=False)

    def gradient(
        self, X: Rows, Z: Rows | None = None, weights: ArrayLike | None = None
    ) -> dict[str, Any]:
        """The derivatives of `k(X, Z)` by each of the `hyperparameters` that is not fixed.

        Parameters
        ----------
        X, Z
        weights : array-like of shape (len(X), len(Z)), default=None
            With these, each derivative is weighted and summed over the pairs, and never stored.

        Returns
        -------
        dict
            By path, in float64. The shape is (len(X), len(Z)) followed by the parameter's own;
            with `weights`, it is the parameter's alone.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.RBF([1, 1]).gradient([[0, 0]], [[1, 2]], weights=[[100]])["gamma"].round(2)
        array([-0.67, -2.7 ])
        """
        from kernelnb.kernels.gradients.by_path import gradient

        return gradient(self, X, Z, weights)

    def distance(self, X: Rows, Z: Rows | None = None) -> np.ndarray:
        """‖φ(x) - φ(z)‖, the distance in feature space, for each pair of rows.

        Parameters
        ----------
        X, Z

        Returns
        -------
        ndarray of shape (len(X), len(Z))
            √(k(x, x) + k(z, z) - 2 k(x, z)).

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.Linear().distance([[0, 0]], [[3, 4]])
        array([[5.]])
        """
        from kernelnb.kernels.algebra import FeatureDistance

        return FeatureDistance(self)(X, Z)

    @overload
    def feature_map(
        self, X: Rows, order: int | None = None, *, return_names: Literal[False] = False
    ) -> Any: ...

    @overload
    def feature_map(
        self, X: Rows, order: int | None = None, *, return_names: Literal[True]
    ) -> tuple[Any, list[str]]: ...

    @overload
    def feature_map(self, X: Rows, order: int | None = None, *, return_names: bool) -> Any: ...

    def feature_map(self, X: Rows, order: int | None = None, *, return_names: bool = False) -> Any:
        """Rows φ(x) with φ(x)·φ(z) = k(x, z).

        Parameters
        ----------
        X
        order : int or None, default=None
            The last power that is kept of an infinite series, such as the RBF kernel's.
        return_names : bool, default=False
            Whether to return the features' names too.

        Returns
        -------
        features : ndarray or sparse array of shape (n_samples, n_kernel_features)
            In float64. Those of a string or set kernel are sparse, and list only features that
            occur in X.
        names : list of str
            The name of each column. Only with `return_names`.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.Polynomial(2).feature_map([[3]]).round(2)
        array([[1.  , 4.24, 9.  ]])
        >>> kn.Spectrum(2).feature_map(["abab"], return_names=True)[1]
        ['ab', 'ba']
        """
        from kernelnb.kernels.feature_maps.builder import feature_map

        return feature_map(self, X, order, return_names)

    def __add__(self, other: Kernel | float) -> Kernel:
        from kernelnb.kernels.algebra import Sum
        from kernelnb.kernels.vector import Constant

        if isinstance(other, Real):
            other = Constant(other)
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: float) -> Kernel:
        return self if isinstance(other, int) and other == 0 else self.__add__(other)

    def __mul__(self, other: Kernel | float) -> Kernel:
        from kernelnb.kernels.algebra import Product, Scaled

        if isinstance(other, Kernel):
            return Product(self, other)
        return Scaled(other, self) if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, other: float) -> Kernel:
        if isinstance(other, Kernel):
            raise ValueError("A quotient of kernels need not be positive semidefinite.")
        if not isinstance(other, Real):
            return NotImplemented
        return self * (1 / checks.positive("A kernel's divisor", other))

    def __rtruediv__(self, other: float) -> Kernel:
        raise ValueError("The reciprocal of a kernel need not be positive semidefinite.")

    def __sub__(self, other: Any = None) -> Kernel:
        raise ValueError(
            "Kernels cannot be subtracted or negated: the result need not be positive "
            "semidefinite. Write it as a Formula, and check it with verify.prove."
        )

    __rsub__ = __neg__ = __sub__

    def __pow__(self, exponent: int) -> Kernel:
        from kernelnb.kernels.algebra import Power

        return Power(self, exponent)

    def exp(self) -> Kernel:
        """exp(k(x, z)).

        Returns
        -------
        Kernel
            A new kernel, which has this one as a part.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.Linear().exp()([[1]]).round(3)
        array([[2.718]])
        """
        from kernelnb.kernels.algebra import Exponential

        return Exponential(self)

    def polynomial(self, coefficients: Numbers) -> Kernel:
        """c₀ + c₁ k + c₂ k² + ..., for coefficients of at least 0.

        Parameters
        ----------
        coefficients : sequence of float
            c₀, c₁ and so on, the constant first.

        Returns
        -------
        Kernel
            A new kernel, which has this one as a part.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.Linear().polynomial([1, 0, 2])([[1]], [[3]])
        array([[19.]])
        """
        from kernelnb.kernels.algebra import PolynomialOf

        return PolynomialOf(self, coefficients)

    def weighted(self, f: Callable[[Any], Any]) -> Kernel:
        """f(x) k(x, z) f(z).

        Parameters
        ----------
        f : callable
            Takes all rows at once, and gives each a number that depends on that row alone.

        Returns
        -------
        Kernel
            A new kernel, which has this one as a part.

        Examples
        --------
        >>> import numpy as np
        >>> import kernelnb as kn
        >>> kn.Constant(1).weighted(lambda X: X[:, 0])(np.array([[2.0], [3.0]]))
        array([[4., 6.],
               [6., 9.]])
        """
        from kernelnb.kernels.algebra import Weighted

        return Weighted(self, f)

    def compose(self, phi: Callable[[Any], Any]) -> Kernel:
        """k(φ(x), φ(z)).

        Parameters
        ----------
        phi : callable
            Takes all rows at once, and maps each alone to a row that this kernel reads. A basis,
            such as `MonomialBasis`, is one such function.

        Returns
        -------
        Kernel
            A new kernel, which has this one as a part.

        Examples
        --------
        >>> import numpy as np
        >>> import kernelnb as kn
        >>> kn.Linear().compose(np.sqrt)([[4]], [[9]])
        array([[6.]])
        """
        from kernelnb.kernels.algebra import Composed

        return Composed(self, phi)

    def on(self, columns: Columns) -> Kernel:
        """The kernel on some of the columns.

        Parameters
        ----------
        columns : int, str, slice or sequence
            Positions, a slice, a mask, or names in a data frame.

        Returns
        -------
        Kernel
            A new kernel, which has this one as a part.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kernel = kn.Linear().on(0) + kn.RBF().on([1, 2])
        >>> kernel([[2, 5, 5]], [[3, 5, 5]]).round(2)
        array([[7.]])
        """
        from kernelnb.kernels.algebra import OnColumns

        return OnColumns(self, columns)

    def normalized(self) -> Kernel:
        """k(x, z) / √(k(x, x) k(z, z)), with 0/0 as 0.

        Returns
        -------
        Kernel
            A new kernel, which has this one as a part.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.Linear().normalized()([[3, 4]], [[1, 0]]).round(2)
        array([[0.6]])
        """
        from kernelnb.kernels.algebra import Normalized

        return Normalized(self)

    def gaussian(self, gamma: float | Rule = 1.0) -> Kernel:
        """exp(-γ (k(x, x) + k(z, z) - 2 k(x, z))): the Gaussian in this kernel's feature space.

        Parameters
        ----------
        gamma : float, "scale" or "median", default=1.0
            How fast the result falls with the squared distance in feature space. A fit turns a
            word into a number, as for `RBF`, from the distances there.

        Returns
        -------
        Kernel
            A new kernel, which has this one as a part.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.Spectrum(2).gaussian(0.5)(["abc"], ["abc", "xyz"]).round(3)
        array([[1.   , 0.368]])
        """
        from kernelnb.kernels.algebra import Gaussian

        return Gaussian(self, gamma)

    def named(self, name: str) -> Kernel:
        """The same kernel, whose parameters any enclosing kernel exposes as `name__parameter`.

        Parameters
        ----------
        name : str
            An identifier, without a doubled or final underscore.

        Returns
        -------
        Kernel
            A new kernel, which has this one as a part.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kernel = 2 * kn.RBF().named("smooth") + kn.Linear()
        >>> kernel.set_params(smooth__gamma=3).get_params()["smooth"]
        RBF(gamma=3)
        """
        from kernelnb.kernels.algebra import Named

        return Named(self, name)

    def to_sklearn(self) -> Any:
        """A copy of this kernel for scikit-learn's estimators and `pairwise_kernels`.

        Returns
        -------
        sklearn.gaussian_process.kernels.Kernel
            It is called on whole matrices. Its one parameter, `kernel`, is the copy, which a search
            reaches as in `kernel__kernel__gamma`. A Gaussian process learns those of its
            `hyperparameters` that are not fixed.

        Examples
        --------
        >>> import kernelnb as kn
        >>> from sklearn.metrics.pairwise import pairwise_kernels
        >>> pairwise_kernels([[1, 5]], [[3, 2]], kn.HistogramIntersection().to_sklearn())
        array([[3.]])
        """
        from kernelnb.kernels.exchange.adapter import SklearnAdapter

        return SklearnAdapter(self._copy_for_fit())

    def _repr_latex_(self) -> str | None:
        from kernelnb.kernels.text.latex import to_latex

        try:
            return to_latex(self.trace())
        except UnresolvedError:
            return None


def refuse_class(name: str, value: Any) -> None:
    """A kernel's class is callable, so it would otherwise pass for a function of two matrices."""
    if isinstance(value, type) and issubclass(value, Kernel):
        hint = f"Add brackets: {value.__name__}()."
        raise ValueError(f"{name} must be a kernel object; got the class {value.__name__}. {hint}")


def check_kernel(name: str, value: Any) -> Kernel:
    refuse_class(name, value)
    if not isinstance(value, Kernel):
        raise checks.refuse(name, value, "a kernel object")
    return value
