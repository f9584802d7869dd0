"""Pictures of a kernel: its matrix on some rows, and its values along a line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kernelnb import checks
from kernelnb.aliases import Rows, Targets
from kernelnb.data.forms import read
from kernelnb.docstrings import documented, entries
from kernelnb.kernels.base import Kernel, check_kernel
from kernelnb.linalg.dense import interruptible
from kernelnb.plot.display import BLUE, RED, Display, heat_map, short


@documented(entries.DISPLAY)
@dataclass(eq=False, repr=False)
class GramDisplay(Display):
    """A kernel matrix beside its eigenvalues. Negative ones, which no valid kernel has, are red.

    Attributes
    ----------
    matrix : ndarray of shape (n, n)
        The kernel's values.
    eigenvalues : ndarray of shape (n,)
        Its eigenvalues, largest first.
    labels : ndarray of shape (n,) or None
        The label of each row.
    name : str
        The title.
    figure_, ax_

    Examples
    --------
    >>> import kernelnb as kn
    >>> from kernelnb import plot
    >>> display = plot.GramDisplay.from_kernel(kn.Linear(), [[2, 0], [0, 1]])
    >>> display.eigenvalues
    array([4., 1.])
    """

    matrix: np.ndarray
    eigenvalues: np.ndarray
    labels: np.ndarray | None = None
    name: str = ""

    _panels = 2

    @classmethod
    def from_kernel(
        cls,
        kernel: Kernel,
        X: Rows,
        y: Targets | None = None,
        *,
        max_rows: int = 1000,
        ax: Any = None,
    ) -> Self:
        """Compute a kernel's matrix on some rows, and draw it.

        Parameters
        ----------
        kernel : Kernel
            The kernel.
        X
        y : array-like of shape (n_samples,) or None, default=None
            Labels by which to group the rows.
        max_rows : int, default=1000
            More rows than this are thinned evenly.
        ax

        Returns
        -------
        display
        """
        data = read(X, check_kernel("kernel", kernel).reads)
        size = data.shape[0]
        if y is not None and np.asarray(y).shape != (size,):
            raise ValueError(f"y must hold one label for each of the {size} rows.")
        rows = np.arange(size) if y is None else np.argsort(np.asarray(y), kind="stable")
        count = min(size, checks.whole(1)("max_rows", max_rows))
        rows = rows[np.arange(count) * size // count]
        matrix = kernel(data[rows])
        eigenvalues = interruptible(np.linalg.eigvalsh, matrix.astype(np.float64))[::-1]
        labels = None if y is None else np.asarray(y)[rows]
        return cls(matrix, eigenvalues, labels, repr(kernel)).plot(ax)

    def _draw(self, *panels: Any) -> None:
        left, right = panels
        heat_map(left, self.matrix, "k(x, z)", signed=self.matrix.min() < 0)
        left.set(title=short(self.name), xlabel="z", ylabel="x")
        if self.labels is not None:
            names, starts, counts = np.unique(self.labels, return_index=True, return_counts=True)
            if len(names) <= 30:
                left.set_xticks(starts + (counts - 1) / 2, names)
                left.set_yticks(starts + (counts - 1) / 2, names)

        sizes, places = np.abs(self.eigenvalues), np.arange(1, len(self.eigenvalues) + 1)
        rounding = len(sizes) * np.finfo(self.matrix.dtype).eps * sizes.max()
        for name, colour, chosen in (
            ("positive", BLUE, self.eigenvalues > rounding),
            ("negative", RED, self.eigenvalues < -rounding),
            ("zero to rounding", "0.7", sizes <= rounding),
        ):
            if chosen.any():
                heights = np.maximum(sizes[chosen], rounding or 1e-300)
                label = f"{chosen.sum()} {name}"
                right.semilogy(places[chosen], heights, ".", color=colour, label=label)
        right.set(title="Spectrum", xlabel="eigenvalue, largest first", ylabel="magnitude")
        right.legend()


@documented(entries.DISPLAY)
@dataclass(eq=False, repr=False)
class ProfileDisplay(Display):
    """k(x, z) as x moves along a line through a fixed z.

    Attributes
    ----------
    positions : ndarray of shape (n_positions,)
        The values of the column that moves.
    values : ndarray of shape (n_kernels, n_positions)
        Each kernel's values there.
    names : list of str
        Each kernel's entry in the legend.
    axis_label : str
        The label of the horizontal axis.
    figure_, ax_

    Examples
    --------
    >>> import kernelnb as kn
    >>> from kernelnb import plot
    >>> display = plot.ProfileDisplay.from_kernel([kn.RBF(), kn.Laplacian()], z=0)
    >>> display.names
    ['RBF()', 'Laplacian()']
    """

    positions: np.ndarray
    values: np.ndarray
    names: list[str]
    axis_label: str = "x"

    @classmethod
    def from_kernel(
        cls,
        kernels: Kernel | Sequence[Kernel],
        z: ArrayLike = 1.0,
        *,
        column: int = 0,
        limits: tuple[float, float] | None = None,
        ax: Any = None,
    ) -> Self:
        """Compute the profiles of some kernels, and draw them together.

        Parameters
        ----------
        kernels : Kernel or list of Kernel
            Kernels on vectors.
        z : float or array-like of shape (n_features,), default=1.0
            The fixed point. x equals it in all columns but one.
        column : int, default=0
            That column.
        limits : pair of float or None, default=None
            The range over which it runs. None is 3 to either side of z, within the kernels' domain.
        ax

        Returns
        -------
        display
        """
        listed = kernels if isinstance(kernels, list | tuple) and kernels else [kernels]
        chosen = [check_kernel("kernel", each) for each in listed]
        point = np.array(z, np.float64).ravel()
        column = checks.whole(0, len(point) - 1)("column", column)
        lowest = 0 if any(each.domain == "nonnegative" for each in chosen) else -np.inf
        centre = float(point[column])
        start, stop = limits or (max(centre - 3, lowest), centre + 3)
        positions = np.linspace(start, stop, 601)
        X = np.tile(point, (len(positions), 1))
        X[:, column] = positions
        values = np.array([each(X, point[None])[:, 0] for each in chosen])
        name = "x" if len(point) == 1 else f"x[{column}]"
        label = f"{name}, where {name.replace('x', 'z')} = {centre:g}"
        return cls(positions, values, list(map(repr, chosen)), label).plot(ax)

    def _draw(self, *panels: Any) -> None:
        (ax,) = panels
        for name, values in zip(self.names, self.values, strict=True):
            ax.plot(self.positions, values, label=short(name))
        ax.set(xlabel=self.axis_label, ylabel="k(x, z)")
        ax.grid(color="0.92")
        ax.legend(fontsize="small")
