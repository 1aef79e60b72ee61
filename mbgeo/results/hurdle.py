"""The result of a hurdle model."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mbgeo.analysis.hurdles import TwoParts
from mbgeo.analysis.kriging import Kriging
from mbgeo.analysis.mapping import Request
from mbgeo.analysis.totals import Summation
from mbgeo.arrays import Seed
from mbgeo.data.tables import Table
from mbgeo.errors import check_between, check_choice, check_count, quietly
from mbgeo.fitting.state import state_of
from mbgeo.outputs.prediction import Prediction
from mbgeo.outputs.report import Report, Reported
from mbgeo.outputs.simulation import Simulation
from mbgeo.outputs.validation import Validation
from mbgeo.prediction.simulation import require_room
from mbgeo.results import saving
from mbgeo.results.kinds import result_of
from mbgeo.storage.container import PathLike
from mbgeo.validation.folds import Folds
from mbgeo.validation.holding_out import hold_out_in_turn


class HurdleFit(Reported):
    """The fits or posteriors of a ``Hurdle``'s two parts, which are independent.

    Its methods are about the values themselves, zeros included. Each part is an ordinary result,
    with its own maps, tests and plots, as in ``fit["presence"].predict(new)``.

    Attributes:
        parts: The results for ``"presence"`` and ``"positive"``.

    Example:
        >>> import mbgeo as mg
        >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
        >>> model = mg.Model("excess ~ sqrt(dist)", data, family=mg.Hurdle(), kernel=mg.NoField())
        >>> model.fit()["presence"].predict(data).name
        'prevalence of I(1 * (excess > 0))'
    """

    def __init__(self, both: TwoParts) -> None:
        self.both = both
        self.parts: dict[str, Any] = {
            "presence": result_of(both.presence),
            "positive": result_of(both.positive),
        }

    def __getitem__(self, part: str) -> Any:
        check_choice("A part", part, self.parts)
        return self.parts[part]

    def _stacked(self, of_part: Any) -> Any:
        each = (of_part(part).add_prefix(f"{name}.", axis=0) for name, part in self.parts.items())
        return pd.concat(each)

    @property
    def method(self) -> str:
        """The method of inference: ``"ML"``, ``"REML"`` or ``"Bayes"``."""
        return self.both.positive.method.name

    @property
    def notes(self) -> list[str]:
        """The text of every warning that was given about the estimates."""
        return [f"{name}: {note}" for name, part in self.parts.items() for note in part.notes]

    @property
    def params(self) -> pd.Series:
        """The parameters of both parts, with names like ``presence.range``."""
        return self._stacked(lambda part: part.params)

    @property
    def coefficients(self) -> pd.Series:
        """The coefficients of both parts, with names like ``positive.Intercept``."""
        return self._stacked(lambda part: part.coefficients)

    @property
    def loglik(self) -> float:
        """For a fit, the sum of the parts' log-likelihoods."""
        return sum(part.loglik for part in self.parts.values())

    @property
    def aic(self) -> float:
        """For a fit, the sum of the parts' values of Akaike's criterion."""
        return sum(part.aic for part in self.parts.values())

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Give intervals for the parameters of both parts.

        Args:
            level: The probability of each interval.

        Returns:
            A DataFrame with the ``lower`` and ``upper`` end of each.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
            >>> model = mg.Model("excess ~ dist", data, family=mg.Hurdle(), kernel=mg.NoField())
            >>> list(model.fit().confint().index)
            ['positive.dispersion']
        """
        return self._stacked(lambda part: part.confint(level))

    def summary(self) -> Report:
        """Summarise both parts.

        Returns:
            A ``Report``, which prints as text and shows as HTML in a notebook.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
            >>> model = mg.Model("excess ~ dist", data, family=mg.Hurdle(), kernel=mg.NoField())
            >>> model.fit().summary().title
            'ML fit of a hurdle model'
        """
        facts: dict[str, str] = {}
        tables: dict[str, pd.DataFrame] = {}
        for name, part in self.parts.items():
            report = part.summary()
            facts |= {f"{key} ({name})": fact for key, fact in report.facts.items()}
            tables |= {f"{key} ({name})": table for key, table in report.tables.items()}
        return Report(f"{report.title} of a hurdle model", facts, tables, self.notes)

    def predict(
        self,
        new: Table,
        *,
        target: str = "observation",
        scale: str = "response",
        neighbors: int | None = None,
        radius: float | None = None,
    ) -> Prediction:
        """Predict the product of the two parts at points.

        Args:
            new: A table or xarray grid with the coordinates and covariates to predict at.
            target: ``"observation"``, ``"signal"`` or ``"trend"``, as for any fit.
            scale: ``"response"`` for the chance of presence times the mean of a positive value, or
                ``"data"`` for a new value, which may be zero.
            neighbors: Predict each location from only this many nearest sites.
            radius: Predict each location from only the sites within this distance.

        Returns:
            A ``Prediction``.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
            >>> model = mg.Model("excess ~ dist", data, family=mg.Hurdle(), kernel=mg.NoField())
            >>> model.fit().predict(data[:2], scale="data").exceedance(0).round(1).tolist()
            [0.9, 0.9]
        """
        return self.both.predict(new, Request(target, scale, Kriging(neighbors, radius)))

    def simulate(
        self,
        new: Table,
        *,
        draws: int = 1,
        seed: Seed = None,
        target: str = "observation",
        scale: str = "response",
    ) -> Simulation:
        """Simulate the product of the two parts jointly at points, conditional on the data.

        Args:
            new: A table or xarray grid with the coordinates and covariates to simulate at.
            draws: The number of realisations.
            seed: An integer or a NumPy generator, to make the random draws repeatable.
            target: As for ``predict``.
            scale: As for ``predict``.

        Returns:
            A ``Simulation``.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
            >>> model = mg.Model("excess ~ dist", data, family=mg.Hurdle(), kernel=mg.NoField())
            >>> model.fit().simulate(data, draws=10, scale="data", seed=1).shape
            (10, 155)
        """
        check_count("draws", draws)
        layout, batches = self.both.batches(new, Request(target, scale), draws, seed)
        require_room(draws, len(layout.kept))
        name = self.both.name if scale == "data" else f"mean of {self.both.name}"
        return Simulation(layout.fill(np.vstack([*batches])), layout, name)

    def total(
        self,
        new: Table,
        *,
        area: Any = None,
        by: Hashable | list[Hashable] | None = None,
        level: float = 0.95,
        draws: int = 1000,
        seed: Seed = 0,
        target: str = "signal",
    ) -> pd.DataFrame:
        """Sum the product of the two parts over cells, as ``total`` of any fit does.

        Args:
            new: A table or xarray grid with a row for each cell.
            area: What each cell's value is multiplied by: a number, a column's name, or an array.
            by: A column, or a list of them, whose levels each get a total.
            level: The probability of the interval.
            draws: The number of joint draws.
            seed: An integer or a NumPy generator, to make the random draws repeatable.
            target: ``"signal"``, or ``"observation"`` to include nuggets and random effects.

        Returns:
            A DataFrame with the ``mean``, ``median``, ``std``, ``lower`` and ``upper`` of each.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
            >>> model = mg.Model("excess ~ dist", data, family=mg.Hurdle(), kernel=mg.NoField())
            >>> model.fit().total(data, area=0.16, by="ffreq").shape
            (3, 5)
        """
        check_count("draws", draws, 2)
        layout, batches = self.both.batches(new, Request(target), draws, seed)
        return Summation.of(new, layout, area, by).table(batches, level)

    def score(self, test: Table, *, level: float = 0.95) -> Validation:
        """Compare predictions with the observed values in a separate test table.

        Args:
            test: A table with the coordinates, covariates and observed response of new sites.
            level: The probability of the prediction intervals that are scored.

        Returns:
            A ``Validation``.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
            >>> model = mg.Model("excess ~ dist", data, family=mg.Hurdle(), kernel=mg.NoField())
            >>> round(model.fit().score(data)["coverage"], 1)
            1.0
        """
        check_between("level", level, upper=1)
        return self.both.hold_out(test, level)

    def cross_validate(
        self, folds: Folds = "loo", *, refit: bool = False, level: float = 0.95, seed: Seed = 0
    ) -> Validation:
        """Predict each row from the others, and score the predictions.

        Args:
            folds: As for any fit. Labels and positions are of the rows that the model uses.
            refit: Whether to estimate the covariance parameters anew in each fold.
            level: The probability of the prediction intervals that are scored.
            seed: The seed that assigns rows to random folds.

        Returns:
            A ``Validation``.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
            >>> model = mg.Model("excess ~ dist", data, family=mg.Hurdle(), kernel=mg.NoField())
            >>> model.fit().cross_validate(5).scheme
            '5-fold'
        """
        check_between("level", level, upper=1)
        both = replace(self.both, refit=refit)
        predicted, scheme = hold_out_in_turn(both, folds, seed)
        parts = [(own, both.scores(found, both.rows.take(own), level)) for own, found in predicted]
        scheme += ", refitted" * refit
        return Validation.of(parts, both.dataset.rows, both.dataset, scheme, level)

    def residuals(self, kind: str = "response") -> pd.Series:
        """Give each row's residual.

        Args:
            kind: ``"response"`` for the value less its fitted mean, or ``"quantile"`` for the
                normal score of its place in its leave-one-out prediction, at random among zeros.

        Returns:
            A Series on the index of the data.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
            >>> model = mg.Model("excess ~ dist", data, family=mg.Hurdle(), kernel=mg.NoField())
            >>> len(model.fit().residuals("quantile"))
            155
        """
        check_choice("kind", kind, ("response", "quantile"))
        both = self.both
        if kind == "quantile":
            return ndtri(self.cross_validate().to_frame()["pit"].clip(1e-15, 1 - 1e-15)).rename(
                kind
            )
        with quietly():
            mean = self.predict(both.table).mean[both.rows.kept]
        return pd.Series(both.rows.response - mean, both.dataset.labels, name=kind)

    def save(self, path: PathLike) -> None:
        """Save both parts to one netCDF file, which ``mbgeo.load`` reads.

        Args:
            path: The file to write. An existing file is replaced.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
            >>> model = mg.Model("excess ~ dist", data, family=mg.Hurdle(), kernel=mg.NoField())
            >>> import tempfile
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     model.fit().save(f"{folder}/zinc.nc")
        """
        records = self.both.presence, self.both.positive
        parts = [saving.of_problem(record.problem) for record in records]
        model = {"class": "Hurdle", "parts": parts, "table": self.both.table}
        saving.save(path, model, {"parts": [*map(state_of, records)]})
