"""What fits and posteriors share: they predict, simulate and validate in the same way."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import ArrayLike

from mbgeo.analysis import (
    accuracy,
    cross_validation,
    estimates,
    groups,
    imputation,
    parts,
    tiles,
    totals,
    variograms,
)
from mbgeo.analysis import variables as several
from mbgeo.analysis.cross_validation import Validator
from mbgeo.analysis.kriging import Kriging
from mbgeo.analysis.mapping import Mapper, Request
from mbgeo.analysis.variables import Names
from mbgeo.arrays import Floats, Seed
from mbgeo.data.extrapolation import one_warning
from mbgeo.data.tables import Table
from mbgeo.errors import ModelError, check_count, warn
from mbgeo.fitting.fitted import Fitted
from mbgeo.fitting.state import state_of
from mbgeo.outputs.accuracy import Accuracy
from mbgeo.outputs.by_variable import MultiPrediction, MultiSimulation, MultiValidation
from mbgeo.outputs.prediction import Prediction
from mbgeo.outputs.simulation import Simulation
from mbgeo.outputs.validation import Validation
from mbgeo.problems.size import require_few_enough_sites
from mbgeo.refusals import refusing
from mbgeo.results import elsewhere, saving
from mbgeo.results.trend import Regression
from mbgeo.storage.container import PathLike
from mbgeo.validation.folds import Folds


class Result(Regression):
    """The methods and properties that every ``Fit`` and ``Posterior`` has.

    The results of a ``MultiModel`` answer by variable, as in ``fit.predict(new)["lead"]``. The
    methods of ``Regression`` test the trend and check the residuals.
    """

    def __init__(self, record: Fitted) -> None:
        self.record = record
        for note in record.all_notes:
            warn(note)

    if not TYPE_CHECKING:  # or mypy would accept any name

        def __getattr__(self, name: str) -> Any:
            return elsewhere.explain(self, name)

    @property
    def method(self) -> str:
        """The method of inference: ``"REML"``, ``"ML"``, ``"Variogram"`` or ``"Bayes"``."""
        return self.record.method.name

    @property
    def notes(self) -> list[str]:
        """The text of every warning that was given about the estimates."""
        return self.record.all_notes

    @property
    def variables(self) -> list[str]:
        """The names of a ``MultiModel``'s variables. The list is empty for a ``Model``."""
        return list(self.record.problem.variables)

    @property
    def params(self) -> pd.Series:
        """The parameters of the covariance and the family by name, including the fixed ones.

        For a posterior these are the medians.
        """
        return estimates.by_name(self.record.problem, self.record.values)

    @property
    def coefficients(self) -> pd.Series:
        """The trend's coefficients: generalised least-squares estimates, or posterior means."""
        return estimates.coefficients(self.record)

    @property
    def kernel(self) -> Any:
        """The kernel with its parameters fixed at ``params``, for use in another model.

        With strata this is a dict of kernels, and with several variables a ``Coregionalization``.
        """
        return estimates.kernel(self.record)

    @property
    def practical_range(self) -> pd.Series:
        """For each range, the distance at which the correlation falls to 0.05.

        For a kernel with compact support, such as the spherical, it is where the correlation ends.
        """
        return estimates.practical_ranges(self.record)

    @property
    def sills(self) -> dict[str, pd.DataFrame]:
        """For a ``MultiModel``, the covariance matrix of each structure and of the nugget."""
        if not self.variables:
            raise elsewhere.UnavailableError(
                "sills is for the results of a MultiModel: see params."
            )
        return several.sills(self.record)

    def group_effects(self, name: Hashable | None = None) -> pd.DataFrame:
        """Predict the random effect of each level, for a model with ``groups`` or ``(1 | lab)``.

        Args:
            name: The grouping, as in ``"lab"``, ``"plot:core"``, or ``"dist|year"`` for slopes. It
                may be left out if the model has only one.

        Returns:
            A DataFrame with the ``mean`` and ``std`` of each level's effect. With a transform or
            a family, they are on the transformed scale or that of the link.

        Example:
            >>> import mbgeo as mg
            >>> known = {"kernel": mg.Exponential(variance=0.15, range=200), "nugget": 0.05}
            >>> meuse = mg.datasets.meuse()
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", meuse, groups={"ffreq": 0.05}, **known)
            >>> model.fit().group_effects()["mean"].round(2).tolist()
            [0.3, -0.16, -0.14]
        """
        return groups.effects(self.record, name)

    def impute(self, *, draws: int = 1000, seed: Seed = 0) -> Prediction:
        """Estimate the true value of each censored row, given its limits and all the other rows.

        Args:
            draws: The number of Monte Carlo draws that represent each distribution.
            seed: An integer or a NumPy generator, to make the random draws repeatable.

        Returns:
            A ``Prediction`` with one entry for each censored row.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().assign(side="none")
            >>> data.loc[data["zinc"] < 120, ["zinc", "side"]] = 120, "left"
            >>> known = {"kernel": mg.Exponential(variance=0.15, range=200), "nugget": 0.05}
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", data, censored="side", **known).fit()
            >>> bool((fit.impute().mean < 4.79).all())  # log(120)
            True
        """
        return imputation.impute(self.record, draws, seed)

    def semivariance(self, distance: ArrayLike, *which: Any, **named: Any) -> Floats:
        """Evaluate the fitted variogram, which includes the nugget at every distance above zero.

        For a ``Model`` the full call is ``semivariance(distance, direction=0, stratum=None)``. For
        a ``MultiModel`` it is ``semivariance(distance, first, second=None, direction=0)``. Both
        also take a ``time_lag``. What is ``Varying`` stands at its level.

        Args:
            distance: One distance, or an array of them.
            *which: The further arguments, by position. ``direction`` is in degrees clockwise from
                north, or ``"vertical"``. ``stratum`` is the label of a stratum. ``first`` names a
                variable, and ``second`` another one, for their cross-variogram.
            **named: The same arguments, by name.

        Returns:
            The semivariances, in an array with the shape of ``distance``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> fit.semivariance([0, 100, 1000]).round(2).tolist()
            [0.0, 0.11, 0.2]
        """
        curve: Any = variograms.cross_semivariance if self.variables else variograms.semivariance
        return curve(self.record, distance, *which, **named)

    def plot(self, *, ax: Any = None) -> Any:
        """Plot the fitted variogram over the empirical one, with a 95% band for a posterior.

        Args:
            ax: The Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The axes, or an array of them if there are several panels.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> fit.plot().get_ylabel()
            'semivariance of log(zinc)'
        """
        return variograms.plot(variograms.empirical_of(self.record), {self.method: self.record}, ax)

    def predict(
        self,
        new: Table,
        *,
        target: str = "observation",
        scale: str = "response",
        variables: Names = None,
        neighbors: int | None = None,
        radius: float | None = None,
        trend: str = "global",
        block: ArrayLike | None = None,
        block_points: int | None = None,
        area_points: int | None = None,
        weights: Any = None,
        period: Any = None,
        term: str | None = None,
    ) -> Prediction | MultiPrediction:
        """Predict at new locations by kriging.

        A fit treats its covariance parameters as known, and a posterior averages over them. For a
        grid backed by Dask, ``to_xarray()`` of the result is computed lazily, tile by tile.

        Args:
            new: A table or xarray grid with the coordinates and covariates to predict at. For a
                polygon, its average is predicted.
            target: ``"observation"`` for a new measurement, ``"signal"`` for the trend plus the
                field, ``"trend"``, or ``"field"``, which needs no covariates. An observation
                includes the random effects of its groups, and with a family that of its site. With
                several variables, at a site where only the others were measured, it is the missing
                measurement of that same sample.
            scale: With a family, ``"response"`` for the prevalence, rate or mean, ``"link"`` for
                its logit or log, or ``"data"`` for a new count or measurement. Each includes any
                offset in ``new``.
            variables: Which of a ``MultiModel``'s variables to predict; by default all.
            neighbors: Predict each location from only this many nearest sites of each variable,
                allowing for any anisotropy. By default all the sites are used.
            radius: Predict each location from only the sites within this distance. Under anisotropy
                it is measured along the major axis.
            trend: ``"global"`` estimates the trend once, from all the data. ``"local"`` estimates
                it anew in each neighbourhood, as gstat does.
            block: For block kriging, the sides of a rectangle around each location, in degrees on
                the globe. Its average is predicted, without measurement error.
            block_points: The number of points along each side of a block; by default 4 or more.
            area_points: The number of points that represent each polygon; by default 16 to 1,024.
            weights: A population by which to weight each polygon's average: a raster of one band,
                or a GeoDataFrame of points with one column.
            period: With ``time=``, a length of time or a ``Timedelta``. The average is predicted
                over that long from each row's time, without measurement error.
            term: With ``target="field"``, the name of one term of a sum of kernels, or the column
                that it is ``by``. That term alone is predicted, without its ``by``. With
                ``target="coefficient"``, the trend's coefficient of that column is added.

        Returns:
            A ``Prediction``, which holds the predictive distribution at each location. For a
            ``MultiModel``, a ``MultiPrediction`` with one for each variable.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> prediction = fit.predict({"x": 179_500, "y": 331_000, "dist": 0.3})
            >>> prediction.mean.round(2).tolist(), prediction.variance.round(2).tolist()
            ([5.78], [0.15])
        """
        kriging = Kriging(neighbors, radius, trend)
        request = Request(
            target, scale, kriging, block, block_points, area_points, weights, period, term
        )
        if chosen := several.chosen(self.record.problem, variables):
            return several.predict(self.record, new, chosen, request)
        return tiles.predict(Mapper.of(self.record, request), new)

    def predict_parameter(self, name: str, new: Table) -> Prediction:
        """Map a variance, range or nugget that is ``Varying``.

        Args:
            name: The parameter's name, as in ``params``.
            new: A table or xarray grid with the coordinates and the covariates of the kernel.

        Returns:
            A ``Prediction``. A fit's ``median`` is its estimate, with a log-normal uncertainty.

        Example:
            >>> import mbgeo as mg
            >>> kernel = mg.Exponential(variance=mg.Varying("~ dist"))
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse(), kernel=kernel).fit()
            >>> fit.predict_parameter("variance", mg.datasets.meuse_grid()).median.shape
            (3103,)
        """
        return parts.parameter_map(self.record, name, new)

    @refusing("simulation")
    def simulate(
        self,
        new: Table,
        *,
        draws: int = 1,
        seed: Seed = None,
        target: str = "observation",
        scale: str = "response",
        variables: Names = None,
        area_points: int | None = None,
        weights: Any = None,
    ) -> Simulation | MultiSimulation:
        """Simulate jointly at new locations, conditional on the data.

        The draws include the uncertainty of the trend, and for a posterior that of the parameters.

        Args:
            new: A table or xarray grid with the coordinates and covariates to simulate at. For a
                polygon, its average is simulated.
            draws: The number of realisations.
            seed: An integer or a NumPy generator, to make the random draws repeatable.
            target: ``"observation"`` for new measurements, ``"signal"`` for the trend plus the
                field, ``"trend"`` or ``"field"``. Use ``"signal"`` for averages, areas and maxima
                of the true surface.
            scale: With a family, ``"response"`` for the prevalence, rate or mean, ``"link"`` for
                its logit or log, or ``"data"`` for new counts or measurements.
            variables: Which of a ``MultiModel``'s variables to simulate; by default all.
            area_points: The number of points that represent each polygon; by default 16 to 1,024.
            weights: A population by which to weight each polygon's average: a raster of one band,
                or a GeoDataFrame of points with one column.

        Returns:
            A ``Simulation``, whose ``values`` have a row per draw and a column per location. For a
            ``MultiModel``, a ``MultiSimulation`` with one for each variable.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> fit.simulate(mg.datasets.meuse_grid()[:50], draws=10, seed=1).shape
            (10, 50)
        """
        require_few_enough_sites(new, self.record.problem.dataset.coordinates.names)
        request = Request(target, scale, area_points=area_points, weights=weights)
        if chosen := several.chosen(self.record.problem, variables):
            return several.simulate(self.record, new, chosen, request, draws, seed)
        return Mapper.of(self.record, request).simulate(new, draws, seed)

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
        variables: Names = None,
    ) -> pd.DataFrame:
        """Sum the map over cells, for an abundance, a number of cases or a tonnage.

        Each joint draw is summed on the data's scale, so the mean needs no correction for the
        back-transform. The draws include the uncertainty of the coefficients and of any smooths,
        and for a posterior that of the parameters.

        Args:
            new: A table or xarray grid with a row for each cell. Cells with a gap are left out.
            area: What each cell's value is multiplied by, such as its area or its population: a
                number, a column's name, or an array. By default, the area of a regular grid's cell.
            by: A column, or a list of them, whose levels each get a total.
            level: The probability of the interval.
            draws: The number of joint draws. The mean's error from chance is ``std / √draws``.
            seed: An integer or a NumPy generator, to make the random draws repeatable.
            target: ``"signal"``, or ``"observation"`` to give each cell its own nugget and random
                effects too, where those are real variation rather than error.
            variables: Which of a ``MultiModel``'s variables to sum; by default all.

        Returns:
            A DataFrame with the ``mean``, ``median``, ``std``, ``lower`` and ``upper`` of each
            total, indexed by any variable and by the levels of ``by``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("zinc ~ sqrt(dist)", mg.datasets.meuse(), transform="log").fit()
            >>> fit.total(mg.datasets.meuse_grid()[::10], area=0.16, by="ffreq").shape
            (3, 5)
        """
        check_count("draws", draws, 2)
        problem, options = self.record.problem, (new, area, by, level, draws, seed)
        if not (chosen := several.chosen(problem, variables)):
            return totals.total(Mapper.of(self.record, Request(target)), *options)
        mappers = Mapper.for_each(self.record, Request(target), [*map(problem.focused, chosen)])
        each = [totals.total(mapper, *options) for mapper in mappers]
        return pd.concat(each, keys=[problem.variables[k] for k in chosen], names=["variable"])

    @refusing("validation")
    def score(
        self,
        test: Table,
        *,
        level: float = 0.95,
        variables: Names = None,
        neighbors: int | None = None,
        radius: float | None = None,
        trend: str = "global",
    ) -> Validation | MultiValidation:
        """Compare predictions with the observed values in a separate test table.

        Args:
            test: A table with the coordinates, covariates and observed response of new sites.
            level: The probability of the prediction intervals that are scored.
            variables: Which of a ``MultiModel``'s variables to score; by default all.
            neighbors: Predict each location from only this many nearest sites. By default all the
                sites are used.
            radius: Predict each location from only the sites within this distance. Under anisotropy
                it is measured along the major axis.
            trend: ``"global"`` estimates the trend once, from all the data. ``"local"`` estimates
                it anew in each neighbourhood, as gstat does.

        Returns:
            A ``Validation``, with scores such as ``rmse``, ``crps`` and ``coverage``. For a
            ``MultiModel``, a ``MultiValidation`` with one for each variable.

        Example:
            >>> import mbgeo as mg
            >>> meuse = mg.datasets.meuse()
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", meuse[::2]).fit()
            >>> round(fit.score(meuse[1::2])["rmse"], 2)
            0.35
        """
        problem, options = self.record.problem, (test, level, Kriging(neighbors, radius, trend))
        if not (chosen := several.chosen(problem, variables)):
            return cross_validation.hold_out(self.record, problem, *options)
        with one_warning():
            each = [
                cross_validation.hold_out(self.record, problem.focused(k), *options) for k in chosen
            ]
        return MultiValidation(
            {problem.variables[k]: one for k, one in zip(chosen, each, strict=True)}
        )

    @refusing("validation")
    def cross_validate(
        self,
        folds: Folds = "loo",
        *,
        refit: bool = False,
        level: float = 0.95,
        seed: Seed = 0,
        variables: Names = None,
        leave: str = "variable",
        neighbors: int | None = None,
        radius: float | None = None,
        trend: str = "global",
        client: Any = None,
    ) -> Validation | MultiValidation:
        """Predict each row from the others, and score the predictions.

        The trend's coefficients are always estimated without the held-out rows.

        Args:
            folds: ``"loo"`` for leave-one-out; a number of random folds; ``"spatial"`` or
                ``SpatialBlocks(...)`` to hold out whole squares; ``"station"`` for up to ten folds
                of whole locations; ``"period"``, ``"forward"`` or ``Periods(...)`` for stretches of
                time; a label for each row, to hold out each label in turn; or a list of
                ``(train, test)`` row positions.
            refit: Whether to estimate the covariance parameters anew in each fold. Otherwise a fit
                keeps its estimates, and a posterior reweights its draws.
            level: The probability of the prediction intervals that are scored.
            seed: The seed that assigns rows to random folds. The default gives every model the same
                folds.
            variables: Which of a ``MultiModel``'s variables to score; by default all.
            leave: With several variables, ``"variable"`` hides one at a time and keeps the others
                at its sites, as when those are cheap to measure everywhere. ``"site"`` hides every
                value at a site.
            neighbors: Predict each location from only this many nearest sites. By default all the
                sites are used.
            radius: Predict each location from only the sites within this distance. Under anisotropy
                it is measured along the major axis.
            trend: ``"global"`` estimates the trend once, from all the data. ``"local"`` estimates
                it anew in each neighbourhood, as gstat does.
            client: A ``dask.distributed`` client, to share the work among its workers. The result
                is the same with or without one.

        Returns:
            A ``Validation``, with scores such as ``rmse``, ``crps`` and ``coverage``. For a
            ``MultiModel``, a ``MultiValidation`` with one for each variable.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> round(fit.cross_validate()["rmse"], 2)
            0.38
        """
        options = Validator(self.record, Kriging(neighbors, radius, trend), refit), folds, level
        if chosen := several.chosen(self.record.problem, variables):
            return cross_validation.cross_validate_variables(
                *options, seed, client, variables=chosen, leave=leave
            )
        if leave != "variable":
            raise ModelError("leave= is for the results of a MultiModel.")
        return cross_validation.cross_validate(*options, seed, client)

    def check_approximation(self, new: Table | None = None) -> Accuracy:
        """Check Vecchia's approximation, by seeing what changes with one twice as fine.

        Args:
            new: Locations, a sample of which is used to compare maps of the signal. With
                several variables, the first is predicted there. By default, points among the sites
                are used.

        Returns:
            An ``Accuracy``, with the changes in the parameters, the coefficients and the
            predictions, in units of their standard errors.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> fit.check_approximation().neighbors is None  # 155 sites need no approximation
            True
        """
        return accuracy.check_vecchia(self.record, new)

    def save(self, path: PathLike) -> None:
        """Save the model and its estimates to one netCDF file, which ``mbgeo.load`` reads.

        The file includes the columns of the data that the model uses.

        Args:
            path: The file to write. An existing file is replaced.

        Example:
            >>> import tempfile
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     fit.save(f"{folder}/zinc.nc")
            ...     mg.load(f"{folder}/zinc.nc").method
            'REML'
        """
        saving.save(path, saving.of_problem(self.record.problem), state_of(self.record))


def by_name(fits: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    """Name each fit: by its key in a dict, or else by its method, numbered if that repeats."""
    if isinstance(fits, Mapping):
        return dict(fits)
    methods = [fit.method for fit in fits]
    return {f"{m} {k + 1}" if methods.count(m) > 1 else m: fits[k] for k, m in enumerate(methods)}
