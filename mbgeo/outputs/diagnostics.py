"""Residuals and influence, for checking a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.data.coordinates import Coordinates
from mbgeo.outputs.report import Report, Reported


@dataclass(frozen=True, repr=False)
class Diagnostics(Reported):
    """Each row's residual and influence, as ``diagnose`` returns them."""

    _table: pd.DataFrame
    _points: Floats
    _coordinates: Coordinates
    _name: str

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the rows.

        Returns:
            A DataFrame with each row's median ``predicted`` from the others, which with a family is
            on the link's scale, and its ``quantile`` residual, ``leverage`` and ``cooks_distance``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> list(fit.diagnose().to_frame())
            ['predicted', 'quantile', 'leverage', 'cooks_distance']
        """
        return self._table.copy()

    def summary(self) -> Report:
        """Report the residuals' moments, and the rows that stand out.

        Returns:
            A ``Report``, which prints as text and shows as a table in a notebook.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> list(fit.diagnose().summary().tables)
            ['Largest residuals', 'Most influential']
        """
        table, scores = self._table, self._table["quantile"]
        facts = {
            "Quantile residuals": f"mean {scores.mean():.2f}, deviation {scores.std():.2f}",
            "Shape": f"skewness {scores.skew():.2f}, excess kurtosis {scores.kurt():.2f}",
            "Beyond ±3": f"{(scores.abs() > 3).sum():,} rows; {0.0027 * len(table):.1f} expected",
        }
        tables = {
            "Largest residuals": table.sort_values("quantile", key=abs, ascending=False).head(),
            "Most influential": table.nlargest(5, "cooks_distance"),
        }
        return Report(f"Diagnostics of {self._name}", facts, tables)

    def plot(self, what: str | Sequence[str] | None = None, *, ax: Any = None) -> Any:
        """Plot the quantile residuals, which under the model are standard normal.

        Args:
            what: One or more of ``"residuals"`` against the predictions, a ``"normal"`` quantile
                plot, their ``"spread"``, their ``"leverage"`` and a ``"map"``. The default is the
                first four.
            ax: The Matplotlib axes to draw on, one per panel. By default a new figure is made.

        Returns:
            The axes of the panels.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> len(fit.diagnose().plot())
            4
        """
        from mbgeo.plots import diagnostics

        return diagnostics.panels(
            self._table, self._points, self._coordinates, self._name, what, ax
        )
