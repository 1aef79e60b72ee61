"""The results of a simulation study."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.errors import ModelError, listing
from mbgeo.outputs.report import Report, Reported

_ESTIMATE_COLUMNS = ["replicate", "estimator", "parameter", "truth", "estimate", "ran_away"]
_COEFFICIENT_COLUMNS = ["replicate", "estimator", "coefficient", "truth", "estimate"]


@dataclass(frozen=True, repr=False)
class Study(Reported):
    """The results of a simulation study, from ``mbgeo.study``.

    Attributes:
        estimates: A row for each replicate, estimator and parameter, with the ``truth``, the
            ``estimate``, and the ``lower`` and ``upper`` ends of any interval.
        runs: A row for each replicate and estimator. It has the predictive scores, the ``seconds``
            that the fit took, whether it ``failed``, whether a range ``ran_away`` past ten times
            the extent of the sites, and whether it ``warned`` of that or of poor convergence.
            Fits that ran in one batch share its time by their numbers of likelihood evaluations.
        level: The probability of the intervals.
        coefficient_estimates: As ``estimates``, for the trend's coefficients.
    """

    estimates: pd.DataFrame
    runs: pd.DataFrame
    level: float
    coefficient_estimates: pd.DataFrame
    _table_of: Callable[[int, Hashable], pd.DataFrame]

    @classmethod
    def of(
        cls, estimates: Any, runs: Any, level: float, coefficients: Any, table_of: Any
    ) -> "Study":
        tables = (
            pd.DataFrame(estimates, columns=None if len(estimates) else _ESTIMATE_COLUMNS),
            pd.DataFrame(runs),
            pd.DataFrame(coefficients, columns=None if len(coefficients) else _COEFFICIENT_COLUMNS),
        )
        first, second, third = (
            t.sort_values("replicate", kind="stable", ignore_index=True) for t in tables
        )
        return cls(first, second, level, third, table_of)

    def join(self, *others: "Study") -> "Study":
        """Combine this study with further replicates of it.

        Args:
            *others: Studies with the same settings and seed, and other replicate numbers.

        Returns:
            A ``Study`` of all the replicates.

        Example:
            >>> import mbgeo as mg
            >>> truth, sites = mg.Exponential(variance=1, range=300), mg.datasets.meuse()
            >>> options = {"nugget": 0.1, "seed": 1, "intervals": False}
            >>> first = mg.study(truth, sites, ["reml"], replicates=range(2), **options)
            >>> second = mg.study(truth, sites, ["reml"], replicates=range(2, 4), **options)
            >>> first.join(second).runs["replicate"].tolist()
            [0, 1, 2, 3]
        """
        parts: Iterable[Study] = (self, *others)
        each = ((part.estimates, part.runs, part.coefficient_estimates) for part in parts)
        estimates, runs, coefficients = map(pd.concat, zip(*each, strict=True))
        return self.of(estimates, runs, self.level, coefficients, self._table_of)

    def data(self, replicate: int, *, name: Hashable = "response") -> pd.DataFrame:
        """Give back the data of one replicate, to fit or plot on its own.

        Args:
            replicate: Its number, as in ``runs``.
            name: The name of the column for the simulated response.

        Returns:
            The table of sites, with that column added.

        Example:
            >>> import mbgeo as mg
            >>> truth, sites = mg.Exponential(variance=1, range=300), mg.datasets.meuse()
            >>> options = {"nugget": 0.1, "seed": 1, "intervals": False}
            >>> study = mg.study(truth, sites, ["reml"], replicates=2, **options)
            >>> mg.Model("response ~ 1", study.data(1)).fit().method
            'REML'
        """
        if replicate not in self.runs["replicate"].tolist():
            numbers = listing(self.runs["replicate"].unique().tolist())
            raise ModelError(f"This study has no replicate {replicate!r}. It has {numbers}.")
        return self._table_of(int(replicate), name)

    def to_frame(self) -> pd.DataFrame:
        """Tabulate every estimate.

        Returns:
            A copy of ``estimates``, with a row for each replicate, estimator and parameter.

        Example:
            >>> import mbgeo as mg
            >>> truth, sites = mg.Exponential(variance=1, range=300), mg.datasets.meuse()
            >>> options = {"nugget": 0.1, "seed": 1, "intervals": False}
            >>> len(mg.study(truth, sites, ["reml"], replicates=2, **options).to_frame())
            6
        """
        return self.estimates.copy()

    @property
    def parameters(self) -> pd.DataFrame:
        """The bias, error and interval coverage of each estimator, for each parameter.

        ``ran_away`` counts the estimates whose range ran away. A few of those swamp ``bias`` and
        ``rmse``, but not ``median_bias`` or ``median_error``, the median absolute error.
        """
        return _errors(self.estimates, "parameter")

    @property
    def coefficients(self) -> pd.DataFrame:
        """As ``parameters``, for the trend. The intervals are those of ``coefficient_table``."""
        return _errors(self.coefficient_estimates, "coefficient")

    @property
    def scores(self) -> pd.DataFrame:
        """Each estimator's mean predictive scores and time, and how often it failed or warned."""
        runs = self.runs.drop(columns=["replicate", "error"], errors="ignore")
        return runs.groupby("estimator", sort=False).mean()

    def summary(self) -> Report:
        """Summarise how well each estimator recovers the parameters and predicts.

        Returns:
            A ``Report``, which prints as text and shows as a table in a notebook.

        Example:
            >>> import mbgeo as mg
            >>> truth, sites = mg.Exponential(variance=1, range=300), mg.datasets.meuse()
            >>> options = {"nugget": 0.1, "seed": 1, "intervals": False}
            >>> mg.study(truth, sites, ["reml"], replicates=2, **options).summary().facts
            {'Replicates': '2', 'Intervals': '95%'}
        """
        tables = {"Parameters": self.parameters, "Coefficients": self.coefficients}
        for table in tables.values():
            table.index = pd.Index([f"{name}, {estimator}" for name, estimator in table.index])
        facts = {
            "Replicates": f"{self.runs['replicate'].nunique():,}",
            "Intervals": f"{100 * self.level:g}%",
        }
        notes = [
            f"{name}: A range ran away in {flags.sum():,} of {len(flags):,} replicates. Those "
            "swamp bias and rmse: read median_bias and median_error."
            for name, flags in self.runs.groupby("estimator", sort=False)["ran_away"]
            if flags.any()
        ]
        tables["Prediction and cost"] = self.scores.T
        return Report("Simulation study", facts, tables, notes)

    def plot(self, what: str | Sequence[str] | None = None, *, ax: Any = None) -> Any:
        """Plot the estimators side by side.

        Args:
            what: One or more of ``"estimates"``, ``"median_bias"``, ``"median_error"``,
                ``"coverage"``, ``"crps"``, ``"failures"`` and ``"time"``; by default all that
                apply. ``"bias"`` and ``"rmse"`` are drawn only on request.
            ax: The Matplotlib axes to draw on, one per panel. By default a new figure is made.

        Returns:
            The axes of the panels.

        Example:
            >>> import mbgeo as mg
            >>> truth, sites = mg.Exponential(variance=1, range=300), mg.datasets.meuse()
            >>> options = {"nugget": 0.1, "seed": 1, "intervals": False}
            >>> study = mg.study(truth, sites, ["reml"], replicates=2, **options)
            >>> len(study.plot(["crps", "time"]))
            2
        """
        from mbgeo.plots import study

        return study.panels(self.estimates, self.parameters, self.runs, self.level, what, ax)


def _errors(estimates: pd.DataFrame, key: str) -> pd.DataFrame:
    table = estimates.assign(error=estimates["estimate"] - estimates["truth"])
    table = table.assign(squared=table["error"] ** 2, absolute=table["error"].abs())
    wanted = {
        "truth": ("truth", "first"),
        "bias": ("error", "mean"),
        "rmse": ("squared", "mean"),
        "median_bias": ("error", "median"),
        "median_error": ("absolute", "median"),
    }
    if "ran_away" in table:
        wanted["ran_away"] = ("ran_away", "sum")
    if "lower" in table:
        covered = table["truth"].between(table["lower"], table["upper"])
        table = table.assign(covered=covered.astype(float).where(table["truth"].notna()))
        wanted["coverage"] = ("covered", "mean")
    found = table.groupby([key, "estimator"], sort=False).agg(**wanted)
    return found.assign(rmse=np.sqrt(found["rmse"])).loc[table[key].unique()]
