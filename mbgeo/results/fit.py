"""Point estimates of the parameters."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mbgeo.analysis import accuracy, bootstrap, estimates, hypotheses, profiles, summaries
from mbgeo.analysis.hypotheses import Coefficients
from mbgeo.arrays import Seed
from mbgeo.errors import ModelError, check_between, check_choice, listing
from mbgeo.outputs.importance import Importance
from mbgeo.outputs.profile import Profile
from mbgeo.outputs.report import Report
from mbgeo.results.result import Result


class Fit(Result):
    """A model with point estimates of its parameters, from ``Model.fit`` or ``Variogram.fit``.

    Predictions treat the estimated covariance parameters as known. Every fit is a ``LikelihoodFit``
    or a ``VariogramFit``, and has the methods of ``Result``, such as ``predict``, ``simulate`` and
    ``cross_validate``.

    Example:
        >>> import mbgeo as mg
        >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
        >>> fit.coefficients.round(2).to_dict()
        {'Intercept': 6.99, 'sqrt(dist)': -2.57}
    """

    @property
    def coefficient_covariance(self) -> pd.DataFrame:
        """The covariance matrix of ``coefficients``, taking the other parameters as known."""
        return estimates.coefficient_covariance(self.record)

    @property
    def loglik(self) -> float:
        """The log-likelihood with all its constants. For REML it is the restricted one."""
        return self.record.loglik

    @property
    def degrees_of_freedom(self) -> int:
        """The number of estimated parameters, including the trend's coefficients."""
        return estimates.degrees_of_freedom(self.record)

    @property
    def aic(self) -> float:
        """Akaike's information criterion. It is NaN unless the fit maximises a likelihood."""
        return np.nan

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. It is NaN unless the fit maximises a likelihood."""
        return np.nan

    def bootstrap(
        self,
        replicates: int = 200,
        *,
        coefficients: Coefficients = False,
        seed: Seed = None,
        client: Any = None,
    ) -> pd.DataFrame:
        """Run a parametric bootstrap: simulate data sets from the fit, and fit each of them.

        Args:
            replicates: The number of simulated data sets.
            coefficients: The names of coefficients to add columns for, or ``True`` for all.
            seed: An integer or a NumPy generator, to make the random draws repeatable.
            client: A ``dask.distributed`` client, to share the work among its workers. The result
                is the same with or without one.

        Returns:
            A DataFrame of estimates, with a row per replicate and a column per parameter. A
            replicate that could not be fitted is NaN.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> fit.bootstrap(4, seed=1).shape
            (4, 3)
        """
        names = hypotheses.coefficient_names(self.record.problem, coefficients)
        return bootstrap.bootstrap(self.record, replicates, seed, client, names)

    def confint(
        self,
        level: float = 0.95,
        *,
        coefficients: Coefficients = False,
        method: str | None = None,
        replicates: int | None = None,
        seed: Seed = 0,
        client: Any = None,
    ) -> pd.DataFrame:
        """Compute confidence intervals for the estimated parameters.

        The interval of an angle surrounds its estimate, and so may pass 0 or 180 degrees.

        Args:
            level: The confidence level.
            coefficients: The names of coefficients to add rows for, or ``True`` for all. Unless
                ``method`` is given, their intervals are those of ``coefficient_table``.
            method: ``"profile"`` for profile-likelihood intervals, the default for a likelihood
                fit, or ``"bootstrap"`` for the percentiles of a parametric bootstrap, which is the
                only choice for a variogram fit.
            replicates: For the bootstrap, the number of simulated data sets; 200 by default.
            seed: For the bootstrap, an integer or a NumPy generator.
            client: For the bootstrap, a ``dask.distributed`` client to share the work.

        Returns:
            A DataFrame with a row per parameter, and the columns ``lower`` and ``upper``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> fit.confint().loc["variance"].round(2).to_dict()
            {'lower': 0.08, 'upper': 0.26}
        """
        check_between("level", level, upper=1)
        methods = ("profile",) * isinstance(self, LikelihoodFit) + ("bootstrap",)
        check_choice("method", method or methods[0], methods)
        names = hypotheses.coefficient_names(self.record.problem, coefficients)
        alike = names if method else []
        options = {"replicates": replicates, "client": client}
        if (method or methods[0]) == "bootstrap":
            found = bootstrap.intervals(self.record, level, replicates, seed, client, alike)
        elif given := [name for name, value in options.items() if value is not None]:
            raise ModelError(f"Only method='bootstrap' takes {listing(given)}.")
        else:
            found = profiles.intervals(self.record, level, alike)
        return (
            found if method else hypotheses.with_intervals(found, self._combinations, names, level)
        )


class LikelihoodFit(Fit):
    """A ``Fit`` by maximum likelihood (ML) or restricted maximum likelihood (REML)."""

    @property
    def aic(self) -> float:
        """Akaike's information criterion. REML values compare only between fits of one trend."""
        return estimates.aic(self.record)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. For REML the sample size is ``n - p``."""
        return estimates.bic(self.record)

    @property
    def standard_errors(self) -> pd.Series:
        """The standard errors of ``params``, from the observed information.

        A parameter that is fixed, or whose estimate lies on a bound, has NaN.
        """
        return profiles.standard_errors(self.record)

    def profile(
        self,
        name: str | Sequence[str],
        other: str | None = None,
        *,
        values: ArrayLike | Sequence[ArrayLike] | None = None,
        points: int = 21,
    ) -> Profile:
        """Compute the profile log-likelihood of one parameter, or jointly of two.

        Args:
            name: The name of a parameter or a coefficient, or a list of two names. With a
                coefficient, the profile is of the full likelihood, since REML has none.
            other: The name of a second parameter.
            values: The values at which to evaluate the profile, as one array for each parameter. By
                default they span each parameter's 99.5% confidence interval.
            points: The number of values for each parameter, if ``values`` is not given.

        Returns:
            A ``Profile``, with ``to_frame()`` and ``plot()``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> fit.profile("range", values=[100, 200, 400]).to_frame()["loglik"].round(1).tolist()
            [-78.8, -77.2, -78.3]
        """
        names = ([name] if isinstance(name, str) else list(name)) + ([other] if other else [])
        return profiles.profile(self.record, names, values, points)

    def check_laplace(self, draws: int = 1000, *, seed: Seed = 0) -> Importance:
        """Measure the error of a family's approximate ``loglik``, by importance sampling.

        Args:
            draws: The number of draws of the field.
            seed: An integer or a NumPy generator, to make the random draws repeatable.

        Returns:
            An ``Importance``, with the estimated error and its Monte Carlo precision.

        Example:
            >>> import mbgeo as mg
            >>> known = {"kernel": mg.Exponential(variance=0.2, range=300), "nugget": 0.05}
            >>> fit = mg.Model("copper ~ 1", mg.datasets.meuse(), family="poisson", **known).fit()
            >>> abs(fit.check_laplace().correction) < 1
            True
        """
        return accuracy.check_marginal(self.record, draws, seed)

    def summary(self) -> Report:
        """Summarise the estimates, their standard errors and any warnings.

        Returns:
            A ``Report``, which prints as text and shows as a table in a notebook.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> list(fit.summary().tables)
            ['Covariance', 'Coefficients']
        """
        return deepcopy(self._summary)

    @cached_property
    def _summary(self) -> Report:
        """Cached, since a notebook asks for it twice and it can take longer than the fit."""
        return summaries.of_likelihood_fit(self._combinations)
