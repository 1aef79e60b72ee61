"""The geostatistical model of one variable: ``Y = μ(x) + S(x) + ε``."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

from mbgeo.analysis.density import LogDensity
from mbgeo.analysis.prior_predictive import PriorPredictive
from mbgeo.arrays import Seed
from mbgeo.data.areas import Areas
from mbgeo.data.auxiliary import Auxiliary
from mbgeo.data.coordinates import Coordinates, Coords
from mbgeo.data.covariates import Rasters
from mbgeo.data.crs import CrsLike
from mbgeo.data.dataset import Dataset
from mbgeo.data.tables import Table
from mbgeo.errors import ModelError, listing, warn
from mbgeo.families.base import Family
from mbgeo.families.boxcox import BoxCox
from mbgeo.families.hurdle import Hurdle
from mbgeo.fitting import methods
from mbgeo.fitting.empirical import OPTIONS, Empirical
from mbgeo.fitting.sampling import Sampling
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.parameters import Parameter
from mbgeo.kernels.varying import Varying
from mbgeo.models.hurdle import SplitByHurdle
from mbgeo.problems import empirical_links
from mbgeo.problems.building import build
from mbgeo.problems.problem import Problem
from mbgeo.problems.size import require_few_enough_rows, require_few_enough_sites
from mbgeo.problems.specification import columns_of, family_of, require_no_time_among
from mbgeo.refusals import refuse
from mbgeo.results.fit import Fit, LikelihoodFit
from mbgeo.results.kinds import result_of
from mbgeo.results.posterior import Posterior
from mbgeo.results.variogram import Variogram, VariogramFit
from mbgeo.solvers.choice import Approximation


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Model(SplitByHurdle):
    """A geostatistical model: a linear trend, a Gaussian random field and independent noise.

    The data and options are checked when the model is made, and it cannot be changed afterwards.
    Call ``fit`` for point estimates or ``sample`` for a posterior.

    Every parameter that you leave out is estimated. Give a number to fix it, a NumPyro distribution
    to set its prior, or an ``Estimate`` to set bounds or a starting value.

    Args:
        formula: The response and its trend, such as ``"log(zinc) ~ sqrt(dist) + C(soil)"``. It may
            hold penalised smooths like ``s(depth)``, and random effects like ``(dist | year)``.
        data: A table or GeoDataFrame with one row per observation. Rows with a missing value are
            left out. A polygon's value is taken as an average over that polygon.
        coords: The names of one to three coordinate columns. By default the geometry of a
            GeoDataFrame is used, or else the columns ``x`` and ``y``.
        time: A column of numbers or datetimes, which count in days. The kernel is then one of space
            and time, unless its terms say otherwise with ``on=``.
        kernel: The covariance function of the field; ``Exponential()`` by default.
        nugget: The variance of the measurement error, which may be ``Varying``.
        mean: A known constant mean, for simple kriging, or a NumPyro ``Normal`` as its prior.
        coefficients: A dict of known values or ``Normal`` priors by coefficient name, or one
            ``Normal`` prior for all the coefficients.
        noise: The name of a column of known error variances, which are added to the nugget.
        family: The distribution of the response given the field: ``"gaussian"``, ``"binomial"``,
            ``"poisson"``, ``"negative_binomial"``, ``"gamma"``, ``"lognormal"``, ``"tweedie"``,
            ``"beta"``, ``"beta_binomial"``, ``"student_t"`` or ``Hurdle(...)``. For all but the
            first, the trend and field are on the link's scale, and the nugget is a random effect of
            each site.
        trials: For the binomial families, a column of the numbers of trials, or one number for all.
        link: For proportions, ``"logit"``, which is the default, ``"probit"`` or ``"cloglog"``.
        dispersion: The family's own spread, such as α in the negative binomial's variance
            ``μ + αμ²``, or the squared scale of Student's t.
        power: p in the Tweedie's variance ``dispersion · μᵖ``, between 1 and 2.
        df: The degrees of freedom of Student's t, above 1.
        transform: ``"log"``, ``"boxcox"`` or ``BoxCox(...)``. The transformed response is modelled
            as Gaussian, and predictions are transformed back.
        censored: A column that holds ``"left"``, ``"right"`` or ``"none"``, in which case the
            response of a censored row is its limit; or two columns, of lower and upper limits.
        groups: A column, or a list of columns, whose levels get random intercepts. A dict by column
            also sets the variances of those intercepts.
        variances: A dict that fixes the variances of smooths and random effects, or sets their
            priors. Its keys are names like ``"s(depth)"``, ``"lab"`` and ``"dist|year"``.
        strata: A column of labels. Each stratum gets its own trend, kernel and nugget, and
            ``kernel`` and ``nugget`` may then be dicts by label.
        crs: The coordinate reference system, such as ``"EPSG:4326"``. It declares that of plain
            columns, and a geometry is reprojected to it. ``"planar"`` takes the coordinates as they
            are.
        covariates: An xarray raster, or a list or dict of rasters. A covariate that a table lacks
            is read from the raster band of the same name.
        area_points: The number of points that represent each polygon in the data; by default 16 to
            64.
        approximation: ``"exact"``, ``Vecchia(...)``, or ``"auto"``: exact up to 4,000 sites, and
            beyond that an approximation that refines itself until it is accurate.
        context: Your own functions and constants, under the names that the formula uses.

    Attributes:
        problem: The checked data and options. Its contents may change between releases.

    Example:
        >>> import mbgeo as mg
        >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
        >>> round(model.fit("ml").loglik, 3)
        -74.92
    """

    problem: Problem

    def __init__(
        self,
        formula: str,
        data: Table,
        *,
        coords: Coords = None,
        time: Hashable | None = None,
        kernel: Kernel | Mapping[Any, Kernel] | None = None,
        nugget: Parameter | Varying = None,
        mean: Parameter = None,
        coefficients: Any = None,
        noise: Hashable | None = None,
        family: str | Family | Hurdle = "gaussian",
        trials: Hashable | None = None,
        link: str | None = None,
        dispersion: Parameter = None,
        power: Parameter = None,
        df: Parameter = None,
        transform: str | BoxCox | None = None,
        censored: Hashable | Sequence[Hashable] | None = None,
        groups: Hashable | Sequence[Hashable] | Mapping[Hashable, Parameter] | None = None,
        variances: Mapping[str, Parameter] | None = None,
        strata: Hashable | None = None,
        crs: CrsLike = None,
        covariates: Rasters = None,
        area_points: int | None = None,
        approximation: Approximation = "auto",
        context: Mapping[str, Any] | None = None,
    ) -> None:
        of_family = {"link": link, "dispersion": dispersion, "power": power, "df": df}
        observed = family_of(family, transform, trials, **of_family)
        asked = {"known noise": noise, "transform": transform, "censoring": censored}
        features = [feature for feature, option in asked.items() if option is not None]
        features += [] if observed.is_gaussian else ["family"]
        refuse(*features)
        names = (
            list(groups)
            if isinstance(groups, Mapping | list | tuple)
            else [groups] * (groups is not None)
        )
        of_groups = groups.values() if isinstance(groups, Mapping) else [None] * len(names)
        if observed.is_gaussian:
            require_few_enough_rows(data)
        else:
            require_few_enough_sites(data, coords)
        dataset = Dataset.of(
            formula,
            data,
            coords=coords,
            crs=crs,
            covariates=covariates,
            noise=noise,
            strata=strata,
            context=context,
            auxiliary=Auxiliary.of(names, trials, censored, columns_of(kernel, nugget, time)),
            areas=Areas(area_points),
        )
        if not isinstance(coords, Coordinates):  # a saved model keeps its meaning
            require_no_time_among(dataset, kernel)
        if dataset.rows.support is not None:
            refuse(*features, "polygon data")
        elif area_points is not None:
            warn("area_points= has no effect, since the data are not polygons.")
        vars(self)["problem"] = build(
            dataset,
            family=observed,
            kernel=kernel,
            nugget=nugget,
            mean=mean,
            coefficients=coefficients,
            groups=list(of_groups),
            variances=variances,
            approximation=approximation,
            given={"family": family, "transform": transform, "time": time} | of_family,
        )

    def __repr__(self) -> str:
        dataset, kernel = self.problem.dataset, self.problem.process.describe()
        return f"Model({dataset.formula.text!r}, {dataset.count:,} rows, kernel={kernel})"

    @overload
    def fit(self, method: Literal["reml", "ml"] | None = ...) -> LikelihoodFit: ...
    @overload
    def fit(self, method: Literal["variogram"], **options: Any) -> VariogramFit: ...
    @overload
    def fit(self, method: str, **options: Any) -> Fit: ...
    def fit(self, method: str | None = None, **options: Any) -> Fit:
        """Estimate the parameters by maximum likelihood, or by fitting the variogram.

        Priors are not used. With a family or censored data the likelihood has no closed form, and
        is computed by Laplace's method or by expectation propagation.

        Args:
            method: ``"reml"`` for restricted maximum likelihood, ``"ml"`` for maximum likelihood,
                or ``"variogram"`` for weighted least squares. The default is ``"reml"``, or
                ``"ml"`` if the family is not Gaussian.
            **options: For a variogram fit only: ``cutoff``, ``width``, ``edges``, ``estimator``,
                ``directions`` and ``tolerance``, which ``mbgeo.variogram`` describes, and
                ``kernel``, ``nugget`` and ``weights``, which ``Variogram.fit`` describes.

        Returns:
            A ``LikelihoodFit``, or a ``VariogramFit`` for ``method="variogram"``.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> round(float(model.fit().params["range"]))
            192
        """
        return result_of(methods.fit(self.problem, method, **options))

    def variogram(self, **options: Any) -> Variogram:
        """Compute the empirical variogram of the residuals from this model's trend.

        For a family that is not Gaussian, the variogram is of each site's empirical logit or log.
        Its ``envelope()`` then tests for spatial correlation that the trend does not explain.

        Args:
            **options: ``cutoff``, ``width``, ``edges``, ``estimator``, ``directions`` and
                ``tolerance``, which ``mbgeo.variogram`` describes.

        Returns:
            A ``Variogram``.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> model.variogram(cutoff=300, width=100).to_frame()["pairs"].tolist()
            [52, 263, 381]
        """
        problem = self.problem
        allowed = OPTIONS + ("pseudo",) * bool(problem.variables)
        if unknown := [name for name in options if name not in allowed]:
            raise ModelError(f"variogram takes {listing(allowed)}, not {listing(unknown)}.")
        return Variogram(Empirical.of(empirical_links.as_problem(problem), **options))

    def sample(
        self,
        *,
        seed: Seed = None,
        chains: int = 4,
        draws: int = 1000,
        warmup: int = 300,
        target_accept: float = 0.9,
        tabulate: bool = True,
    ) -> Posterior:
        """Sample the posterior distribution by Hamiltonian Monte Carlo.

        The trend's coefficients are integrated out during sampling, and drawn afterwards. You are
        warned of divergences and of poor convergence.

        Args:
            seed: An integer or a NumPy generator, to make the random draws repeatable.
            chains: The number of Markov chains.
            draws: The number of draws kept from each chain.
            warmup: About how many tuning steps each chain may take, which are discarded.
            target_accept: The acceptance rate that tuning aims for. Raise it if there are
                divergences.
            tabulate: Whether an interpolated likelihood may steer the sampler, which is much
                faster. The draws are still accepted by the exact likelihood, or checked against
                it. ``False`` runs the No-U-Turn sampler (NUTS) with exact gradients.

        Returns:
            A ``Posterior``.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> model.sample(seed=1).to_frame().shape
            (4000, 3)
        """
        sampling = Sampling.of(
            seed=seed,
            chains=chains,
            draws=draws,
            warmup=warmup,
            target_accept=target_accept,
            tabulate=tabulate,
        )
        return Posterior(sampling.fit(self.problem))

    def sample_prior(self, *, draws: int = 200, seed: Seed = None) -> PriorPredictive:
        """Draw parameters from their priors, and simulate a data set under each draw.

        Args:
            draws: The number of parameter vectors, and so of data sets.
            seed: An integer or a NumPy generator, to make the random draws repeatable.

        Returns:
            A ``PriorPredictive``, which holds the draws and compares them with the data.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> model.sample_prior(draws=20, seed=1).values.shape
            (20, 155)
        """
        return PriorPredictive(self.problem, draws, seed)

    def log_density(self) -> LogDensity:
        """Export the log posterior density as a JAX function, for other samplers and optimisers.

        Returns:
            A ``LogDensity``, to be called with a vector of unconstrained parameters.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> model.log_density().names
            ['variance', 'range', 'nugget']
        """
        return LogDensity(self.problem)
