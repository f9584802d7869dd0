"""The picture of a Gaussian process along one column."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from numbers import Number
from statistics import NormalDist, mode
from typing import Any, Self

import numpy as np

from kernelnb import checks
from kernelnb.aliases import Rows, Targets
from kernelnb.data.forms import Frame, Reads, as_matrix, column_names, read
from kernelnb.docstrings import documented, entries
from kernelnb.estimators.common.targets import read_targets
from kernelnb.estimators.gaussian_process.regressor import GaussianProcessRegressor
from kernelnb.kernels.external import dense
from kernelnb.plot.display import BLUE, RED, Display, like

# Without limits, the picture reaches past the rows by this share of their range.
_BORDER = 0.12
_check_level = checks.number("a number between 0 and 1", lambda level: 0 < level < 1)


def _columns_of(X: Rows) -> list[np.ndarray]:
    """Numbers as floats, and all else as objects."""
    if not isinstance(table := read(X, Reads.MIXED), Frame):
        return list(dense(as_matrix(X, finite=False)).astype(np.float64).T)
    columns = [c.astype("M8[us]") if c.dtype.kind == "M" else c for c in table.columns]
    return [c.astype(np.float64 if _holds_amounts(c) else object) for c in columns]


def _holds_amounts(column: np.ndarray) -> bool:
    return column.dtype.kind in "biuf" or all(isinstance(value, Number) for value in column)


def _known_dates(column: np.ndarray) -> list[Any]:
    """NaT differs from itself."""
    return [value for value in column if isinstance(value, datetime.date) and value == value]


def _typical(column: np.ndarray) -> np.ndarray:
    """The median or the commonest value, as an array of one."""
    if column.dtype != object:
        known = column[~np.isnan(column)]
        return np.array([np.median(known) if len(known) else np.nan])
    if dates := sorted(_known_dates(column)):
        return np.array([dates[len(dates) // 2]])
    texts = list(map(str, column))
    return column[[texts.index(mode(texts))]]


def _grid(column: np.ndarray, label: str, limits: Any, size: int) -> np.ndarray:
    if column.dtype != object:
        low, high = np.nanmin(column), np.nanmax(column)
        border = _BORDER * (high - low or 1.0)
        low, high = (low - border, high + border) if limits is None else limits
        return np.linspace(low, high, size)
    if not (dates := _known_dates(column)):
        raise ValueError(f"The column {label!r} holds neither numbers nor dates. Choose another.")
    low, high = min(dates), max(dates)
    if limits is None:
        margin = _BORDER * (high - low or datetime.timedelta(days=10))
        low, high = low - margin, high + margin
    else:
        low, high = (_date_like(low, each) for each in limits)
    return np.array([low + (high - low) * share for share in np.linspace(0, 1, size).tolist()])


def _date_like(example: Any, limit: Any) -> Any:
    """A limit without a zone is in the column's."""
    time = datetime.datetime.fromisoformat(str(limit))
    if not isinstance(example, datetime.datetime):
        return time.date()
    return (
        time.astimezone(example.tzinfo)
        if time.tzinfo and example.tzinfo
        else time.replace(tzinfo=example.tzinfo)
    )


@documented(entries.DISPLAY)
@dataclass(eq=False, repr=False)
class PosteriorDisplay(Display):
    """A Gaussian process's mean along one column, with its interval and the training rows.

    Attributes
    ----------
    grid : ndarray of shape (grid_resolution,)
        The values of the column.
    mean, std : ndarray of shape (grid_resolution,)
        The prediction at each.
    level : float
        The probability within the band.
    draws : ndarray of shape (grid_resolution, n_draws)
        Functions drawn from the process.
    points : ndarray of shape (n_samples, 2) or None
        That column of the training rows, beside their targets.
    axis_label, target_label : str
        The names of the column and of the targets.
    figure_, ax_

    Examples
    --------
    >>> import kernelnb as kn
    >>> from kernelnb import plot
    >>> X, y = [[0], [1], [3]], [0, 1, 0]
    >>> model = kn.GaussianProcessRegressor(kn.RBF(), optimizer=None).fit(X, y)
    >>> plot.PosteriorDisplay.from_estimator(model, X, y, n_draws=3).draws.shape
    (300, 3)
    """

    grid: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    level: float
    draws: np.ndarray
    points: np.ndarray | None
    axis_label: str
    target_label: str = "y"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Rows,
        y: Targets | None = None,
        *,
        column: int | str = 0,
        limits: tuple[float, float] | None = None,
        level: float = 0.95,
        noise: bool = True,
        n_draws: int = 0,
        grid_resolution: int = 300,
        ax: Any = None,
    ) -> Self:
        """Predict along one column, with the others at their medians, and draw that.

        Columns of labels or text stay at their commonest value.

        Parameters
        ----------
        estimator : estimator
            A Gaussian process regressor of one output, or a pipeline that ends in one.
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or None, default=None
            Their targets, to draw them as points.
        column : int or str, default=0
            The column that moves, by position or name. It holds numbers, or dates for a pipeline
            that converts them.
        limits : pair or None, default=None
            Its range, such as ("2020-01-01", "2030-01-01") for dates. None reaches a little past
            the rows.
        level : float, default=0.95
            The probability within the band.
        noise : bool, default=True
            Whether the band is for a new observation, or for the function alone.
        n_draws : int, default=0
            How many functions to draw from the process, without noise. Not through a pipeline.
        grid_resolution : int, default=300
            The number of points along the column.
        ax

        Returns
        -------
        display
        """
        if not hasattr(estimator[-1] if hasattr(estimator, "steps") else estimator, "sample_y"):
            raise checks.refuse("estimator", estimator, "a Gaussian process regressor")
        columns, names = _columns_of(X), column_names(X)
        if isinstance(column, str):
            column = (names or []).index(checks.one_of(*(names or [0]))("column", column))
        own = columns[column := checks.whole(0, len(columns) - 1)("column", column)]
        label = str(names[column]) if names else f"x[{column}]"
        grid = _grid(own, label, limits, checks.whole(2)("grid_resolution", grid_resolution))
        line = [np.repeat(_typical(each), len(grid)) for each in columns]
        line[column] = grid
        new = like(X, np.column_stack(line))
        # scikit-learn's own regressor has no `noise`.
        mean, std = estimator.predict(new, return_std=True, **({} if noise else {"noise": False}))
        if mean.ndim != 1:
            raise ValueError(f"The picture shows one output; the model has {mean.shape[1]}.")
        draws = np.zeros((len(grid), 0))
        if checks.whole(0)("n_draws", n_draws):
            if not isinstance(estimator, GaussianProcessRegressor):
                raise checks.refuse("With n_draws, estimator", estimator, "kernelnb's regressor")
            draws = estimator.sample_y(new, n_draws, noise=False)
        points = None if y is None else np.column_stack([own, read_targets(y, len(own))])
        labels = label, str(getattr(y, "name", None) or "y")
        return cls(grid, mean, std, _check_level("level", level), draws, points, *labels).plot(ax)

    def _draw(self, *panels: Any) -> None:
        (ax,) = panels
        reach = NormalDist().inv_cdf((1 + self.level) / 2) * self.std
        band = {"color": BLUE, "alpha": 0.2, "lw": 0, "label": f"{100 * self.level:g}% interval"}
        ax.fill_between(self.grid, self.mean - reach, self.mean + reach, **band)
        if self.draws.size:
            ax.plot(self.grid, self.draws, color=BLUE, lw=0.6, alpha=0.6)
        ax.plot(self.grid, self.mean, color=BLUE, label="mean")
        if self.points is not None:
            # Rows beyond the limits would stretch the vertical axis.
            low, high = sorted(self.grid[[0, -1]])
            shown = self.points[[x is not None and low <= x <= high for x in self.points[:, 0]]]
            size = np.clip(2000 / max(len(shown), 1), 3, 20)
            ax.scatter(*shown.T.tolist(), s=size, color=RED, zorder=3, label="training rows")
        ax.set(xlabel=self.axis_label, ylabel=self.target_label, xlim=self.grid[[0, -1]])
        ax.legend()
