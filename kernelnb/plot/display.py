"""What all displays share."""

from __future__ import annotations

import abc
import textwrap
from typing import Any, Self

import numpy as np

from kernelnb.data.forms import column_names
from kernelnb.docstrings import documented, entries

# Okabe and Ito's colours, which readers with a colour deficiency can tell apart.
BLUE, RED = "#0072B2", "#D55E00"
COLOURS = (BLUE, RED, "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442", "#555555")


def pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Pictures need matplotlib, which the extra 'plot' installs.") from error
    return pyplot


@documented(entries.DISPLAY)
class Display(abc.ABC):
    """Holds what a picture shows. Once drawn, it also has `figure_` and `ax_`."""

    _panels = 1

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture again, without computing it again.

        Parameters
        ----------
        ax

        Returns
        -------
        display

        Examples
        --------
        >>> from matplotlib import pyplot
        >>> import kernelnb as kn
        >>> from kernelnb import plot
        >>> display = plot.ProfileDisplay.from_kernel(kn.RBF())
        >>> figure, (left, right) = pyplot.subplots(1, 2)
        >>> display.plot(right).ax_ is right
        True
        """
        if ax is None:
            _, ax = pyplot().subplots(1, self._panels, figsize=self._size(), layout="constrained")
        panels = np.ravel(ax)
        if len(panels) != self._panels:
            raise ValueError(f"This picture needs {self._panels} axes; got {len(panels)}.")
        self.figure_, self.ax_ = panels[0].figure, ax
        self._draw(*panels)
        return self

    def _size(self) -> tuple[float, float]:
        """A new figure's width and height, in inches."""
        return 1.2 + 4.6 * self._panels, 4.4

    @abc.abstractmethod
    def _draw(self, *panels: Any) -> None: ...


def like(X: Any, rows: np.ndarray) -> Any:
    """The rows as a frame with X's columns, if X is one."""
    table: Any = type(X)
    columns = rows.T.tolist() if rows.dtype == object else rows.T  # each list has its own type
    return table(dict(zip(names, columns, strict=True))) if (names := column_names(X)) else rows


def short(text: Any) -> str:
    return textwrap.shorten(str(text), 56, placeholder=" …")


def heat_map(ax: Any, matrix: np.ndarray, label: str, signed: bool = False, **style: Any) -> Any:
    """If `signed`, 0 is white and the two signs differ in hue."""
    if signed:
        reach = np.nanmax(np.abs(matrix))
        style |= {"cmap": "RdBu", "vmin": -reach, "vmax": reach}
    image = ax.imshow(matrix, **style)
    if np.isfinite(matrix).any():
        ax.figure.colorbar(image, ax=ax, label=label)
    return image


def write_values(image: Any, layout: str) -> None:
    """Print each cell's value on a heat map that is small enough, in a legible shade."""
    matrix = image.get_array()
    if max(matrix.shape) > 10:
        return
    for (row, column), value in np.ma.ndenumerate(matrix):
        is_dark = np.dot(image.to_rgba(value)[:3], (0.3, 0.6, 0.1)) < 0.5
        style = {"color": "white" if is_dark else "black", "ha": "center", "va": "center"}
        image.axes.text(
            column, row, format(value, layout), size=min(10, 56 / matrix.shape[1]), **style
        )
