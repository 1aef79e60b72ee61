"""Indicator kriging, of categories or of a continuous variable cut by thresholds."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from numpy.typing import ArrayLike

from mbgeo import refusals
from mbgeo.arrays import Floats, require_float64
from mbgeo.data.coordinates import Coordinates, Coords
from mbgeo.data.covariates import Rasters
from mbgeo.data.crs import CrsLike
from mbgeo.data.tables import Table
from mbgeo.errors import ModelError, check_choice, listing
from mbgeo.fitting.empirical import OPTIONS
from mbgeo.indicators import fitted
from mbgeo.indicators.coding import Categories, Thresholds
from mbgeo.indicators.problem import IndicatorProblem
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.parameters import Parameter
from mbgeo.problems.size import require_few_enough_rows
from mbgeo.problems.specification import as_given, columns_of
from mbgeo.refusals import refuse, refusing
from mbgeo.results.indicator_fit import IndicatorFit
from mbgeo.solvers.choice import Approximation
from mbgeo.variography.empirical import Binning


@dataclass(frozen=True, init=False, repr=False, eq=False)
class IndicatorModel:
    """A model for indicator kriging, which assumes no distribution for the response.

    With ``thresholds``, the response is continuous, and the probability of lying at or below each
    threshold is kriged. Without, the response names categories, and the probability of each
    category is kriged.

    Args:
        formula: The response and the trend of every indicator, such as ``"Rock ~ 1"`` or
            ``"zinc ~ sqrt(dist)"``.
        data: A table or GeoDataFrame with one row per observation. Rows with a missing value are
            left out.
        coords: The names of one to three coordinate columns. By default the geometry of a
            GeoDataFrame is used, or else the columns ``x`` and ``y``.
        thresholds: Values on the scale of the formula's left side, or a whole number, for that many
            thresholds that cut the data into equally probable classes.
        method: ``"indicator"`` gives each indicator its own variogram. ``"median"`` lets all the
            thresholds share that of the median. ``"simplicial"`` kriges log-ratios, so that the
            probabilities are positive and sum to one.
        kernel: The covariance function of every indicator, or a dict by threshold or category.
        nugget: The nugget of every indicator, or a dict by threshold or category.
        soft: For imprecise observations, their distribution: ``"normal"``, ``"binomial"`` or
            ``"poisson"``. An indicator is then the probability that the true value is at or below
            the threshold.
        noise: With ``soft="normal"``, the column of error variances.
        trials: With ``soft="binomial"``, the column of numbers of trials. The thresholds are then
            proportions.
        exposure: With ``soft="poisson"``, an optional column of exposures. The thresholds are then
            rates.
        censored: A column that holds ``"left"``, ``"right"`` or ``"none"``. The response of a
            censored row is its limit.
        beyond_limit: What to do where censoring leaves a row's indicator unknown. ``"estimate"``
            takes its probability from the distribution of all the rows. ``"omit"`` leaves the row
            out of that indicator, which understates that tail.
        limits: The ``(lower, upper)`` ends of the predictive distributions; by default about the
            extremes of the data.
        interpolation: How probability is spread between two thresholds: like the ``"data"`` that
            lie between them, or evenly with ``"linear"``.
        doubt: With ``method="simplicial"``, the probability that an observed class is wrong.
        crs: The coordinate reference system, such as ``"EPSG:4326"``. It declares that of plain
            columns, and a geometry is reprojected to it. ``"planar"`` takes the coordinates as they
            are.
        covariates: An xarray raster, or a list or dict of rasters. A covariate that a table lacks
            is read from the raster band of the same name.
        approximation: ``"exact"``, ``Vecchia(...)``, or ``"auto"``: exact up to 4,000 sites, and
            beyond that an approximation that refines itself until it is accurate.
        context: Your own functions and constants, under the names that the formula uses.

    Attributes:
        problem: The checked data and options. Its contents may change between releases.

    Example:
        >>> import mbgeo as mg
        >>> fit = mg.IndicatorModel("Rock ~ 1", mg.datasets.jura(), coords=["Xloc", "Yloc"]).fit()
        >>> fit.predict({"Xloc": 3.0, "Yloc": 5.0}).most_likely.tolist()
        ['Argovian']
    """

    problem: IndicatorProblem

    @refusing("indicators")
    def __init__(
        self,
        formula: str,
        data: Table,
        *,
        coords: Coords = None,
        thresholds: int | ArrayLike | None = None,
        method: str = "indicator",
        kernel: Kernel | Mapping[Any, Kernel] | None = None,
        nugget: Parameter | Mapping[Any, Parameter] = None,
        soft: str | None = None,
        noise: Hashable | None = None,
        trials: Hashable | None = None,
        exposure: Hashable | None = None,
        censored: Hashable | None = None,
        beyond_limit: str = "estimate",
        limits: tuple[float | None, float | None] | None = None,
        interpolation: str = "data",
        doubt: float = 0.05,
        crs: CrsLike = None,
        covariates: Rasters = None,
        approximation: Approximation = "auto",
        context: Mapping[str, Any] | None = None,
    ) -> None:
        if columns_of(kernel, nugget):
            refuse("varying", "indicators")
        if not isinstance(coords, Coordinates):  # a saved model opens whatever its size
            require_few_enough_rows(data)
        reading: dict[str, Any] = {"coords": coords, "crs": crs, "context": context}
        reading["covariates"] = covariates
        precision = {"noise": noise, "trials": trials, "exposure": exposure}
        continuous: dict[str, Any] = {"soft": soft, "censored": censored, "limits": limits}
        coding: Categories | Thresholds
        if thresholds is not None:
            coding = Thresholds.of(
                formula,
                data,
                thresholds=thresholds,
                precision=precision,
                interpolation=interpolation,
                beyond_limit=beyond_limit,
                **continuous,
                **reading,
            )
        elif extra := [name for name, v in (continuous | precision).items() if v is not None]:
            raise ModelError(f"{extra[0]}= is for a continuous variable, and needs thresholds=.")
        else:
            coding = Categories.of(formula, data, **reading)
        options: dict[str, Any] = {"method": method, "kernel": kernel, "nugget": nugget}
        options |= {"doubt": doubt, "approximation": approximation}
        given = options | precision | continuous | {"interpolation": interpolation}
        given["beyond_limit"] = beyond_limit
        given["thresholds"] = coding.cuts if isinstance(coding, Thresholds) else None
        vars(self)["problem"] = replace(
            IndicatorProblem.of(coding, **options), given=as_given(given)
        )

    @property
    def thresholds(self) -> Floats | None:
        """The thresholds in increasing order, or ``None`` for a model of categories."""
        coding = self.problem.coding
        return coding.cuts.copy() if isinstance(coding, Thresholds) else None

    @property
    def categories(self) -> list[Any] | None:
        """The categories that occur in the data, or ``None`` for a model with thresholds."""
        coding = self.problem.coding
        return coding.labels if isinstance(coding, Categories) else None

    def __repr__(self) -> str:
        dataset, cuts = self.problem.coding.dataset, self.thresholds
        parts = (
            f"{len(self.problem.labels)} categories" if cuts is None else f"{len(cuts)} thresholds"
        )
        return (
            f"IndicatorModel({dataset.formula.text!r}, {dataset.count:,} rows, {parts}, "
            f"method={self.problem.method!r})"
        )

    def fit(
        self, method: str = "variogram", *, weights: str = "pairs/distance2", **binning: Any
    ) -> IndicatorFit:
        """Fit the variogram of each indicator by weighted least squares.

        Args:
            method: Only ``"variogram"``, since indicators have no likelihood.
            weights: The weight of each bin: ``"pairs/distance2"`` for its number of pairs over its
                squared distance (gstat's default), ``"pairs"``, ``"equal"``, or ``"cressie"`` for
                its number of pairs over the model's squared semivariance.
            **binning: ``cutoff``, ``width``, ``edges``, ``estimator``, ``directions`` and
                ``tolerance``, which ``mbgeo.variogram`` describes.

        Returns:
            An ``IndicatorFit``.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.IndicatorModel("zinc ~ 1", mg.datasets.meuse(), thresholds=[300, 600])
            >>> model.fit().params.index.tolist()
            [300.0, 600.0]
        """
        require_float64()
        if str(method).upper() in ("ML", "REML"):
            refuse("indicators", f"{method.upper()} fit")
        check_choice("method", method, ("variogram",))
        if unknown := [name for name in binning if name not in OPTIONS]:
            raise ModelError(f"fit takes {listing([*OPTIONS, 'weights'])}, not {listing(unknown)}.")
        if binning:  # checked now, since fixed parameters need no variogram until a plot
            Binning.of(self.problem.coding.dataset.points, **binning)
        return IndicatorFit(fitted.fit(self.problem, binning, weights))

    def sample(self, **options: Any) -> NoReturn:
        """Raise a ``ModelError``: indicators have no likelihood, and so no posterior.

        For the posterior probability of one event, use a ``Model`` with ``family="binomial"``.

        Args:
            **options: Ignored.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.IndicatorModel("zinc ~ 1", mg.datasets.meuse(), thresholds=[300, 600])
            >>> model.sample()  # doctest: +ELLIPSIS
            Traceback (most recent call last):
            mbgeo.errors.ModelError: Cannot combine indicators with a posterior. ...
        """
        raise refusals.error("indicators", "posterior")
