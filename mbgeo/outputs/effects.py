"""Adjusted means, and the effect of a covariate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mbgeo.arrays import spread
from mbgeo.outputs.report import Report, Reported, number


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """With one label for each row, as a report needs."""
    labels = (row if table.index.nlevels > 1 else (row,) for row in table.index)
    return table.set_axis([", ".join(map(str, row)) for row in labels])


@dataclass(frozen=True, repr=False)
class MarginalMeans(Reported):
    """The adjusted mean of each level of some factors, as ``marginal_means`` returns it."""

    _table: pd.DataFrame
    _name: str  # of the response, on the table's scale
    _outer: int  # how many leading levels of the index are by=
    _level: float
    _compare: Callable[[str, float], pd.DataFrame]

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the means.

        Returns:
            A DataFrame with a row per level, and its ``estimate``, ``std_error``, ``lower`` and
            ``upper``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist) + C(ffreq)", mg.datasets.meuse()).fit()
            >>> fit.marginal_means("ffreq").to_frame().index.tolist()
            [1, 2, 3]
        """
        return self._table.copy()

    def pairs(self, adjust: str = "tukey", *, level: float | None = None) -> pd.DataFrame:
        """Compare each pair of means, within each level of any ``by`` factors.

        The differences are on the scale of the link or the transform.

        Args:
            adjust: How the intervals and p-values allow for the number of pairs: ``"tukey"``,
                ``"bonferroni"`` or ``"none"``. For a posterior, ``"tukey"`` gives intervals that
                all hold at once with the probability ``level``.
            level: The confidence level; by default that of the means.

        Returns:
            A DataFrame with a row per pair, and the columns of ``coefficient_table``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist) + C(ffreq)", mg.datasets.meuse()).fit()
            >>> (fit.marginal_means("ffreq").pairs()["p_value"] < 0.05).to_dict()
            {'1 - 2': True, '1 - 3': True, '2 - 3': False}
        """
        return self._compare(adjust, self._level if level is None else level)

    def summary(self) -> Report:
        """Report the means with their intervals.

        Returns:
            A ``Report``, which prints as text and shows as a table in a notebook.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist) + C(ffreq)", mg.datasets.meuse()).fit()
            >>> fit.marginal_means("ffreq").summary().title
            'Marginal means of log(zinc)'
        """
        heading = ", ".join(map(str, self._table.index.names))
        facts = {"Intervals": f"{100 * self._level:g}%"}
        return Report(f"Marginal means of {self._name}", facts, {heading: _flat(self._table)})

    def plot(self, *, ax: Any = None) -> Any:
        """Plot the means with their intervals.

        Args:
            ax: The Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The axes.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist) + C(ffreq)", mg.datasets.meuse()).fit()
            >>> fit.marginal_means("ffreq").plot().get_xlabel()
            'ffreq'
        """
        from mbgeo.plots import trend

        return trend.levels(self._table, None, self._outer, self._name, ax)


@dataclass(frozen=True, repr=False)
class Effect(Reported):
    """How the trend follows a covariate, as ``effect`` returns it.

    Attributes:
        partial_residuals: For each row, or an even sample of 20,000, the effect at its covariate
            plus what the trend leaves of its value. The index has the covariate.
    """

    _table: pd.DataFrame
    partial_residuals: pd.Series
    _name: str
    _outer: int
    _is_numeric: bool
    _level: float

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the curve.

        Returns:
            A DataFrame indexed by the covariate, with the effect's ``estimate``, ``std_error``,
            ``lower`` and ``upper``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ s(dist)", mg.datasets.meuse()).fit()
            >>> fit.effect("dist", points=5).to_frame().shape
            (5, 4)
        """
        return self._table.copy()

    def summary(self) -> Report:
        """Report the effect at about ten values.

        Returns:
            A ``Report``, which prints as text and shows as a table in a notebook.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ s(dist)", mg.datasets.meuse()).fit()
            >>> fit.effect("dist").summary().title
            'Effect on log(zinc)'
        """
        table = self._table
        if self._is_numeric:
            table = table.iloc[spread(len(table), 10)].rename(index=number)
        heading = ", ".join(map(str, table.index.names))
        facts = {"Intervals": f"{100 * self._level:g}%, pointwise"}
        return Report(f"Effect on {self._name}", facts, {heading: _flat(table)})

    def plot(self, *, residuals: bool = True, ax: Any = None) -> Any:
        """Plot the curve with its band; for a factor its levels, and for two covariates a surface.

        Args:
            residuals: Whether to show the partial residuals.
            ax: The Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The axes; or for several surfaces, an array of them.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ s(dist)", mg.datasets.meuse()).fit()
            >>> fit.effect("dist").plot().get_ylabel()
            'effect on log(zinc)'
        """
        from mbgeo.plots import trend

        draw = trend.curves if self._is_numeric else trend.levels
        if self._table.index.nlevels - self._outer > 1:
            draw = trend.surfaces
        points = self.partial_residuals if residuals else None
        return draw(self._table, points, self._outer, f"effect on {self._name}", ax)
