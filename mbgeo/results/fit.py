"""A point estimate of the parameters, by any method."""

from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats, Seed, chunks, generator
from mbgeo.errors import check_between, check_choice, check_count, warn
from mbgeo.inference.likelihood import Regression, moments
from mbgeo.inference.maximum import Estimates
from mbgeo.kernels.anisotropy import nearest_axis
from mbgeo.kernels.parameters import Kind
from mbgeo.parallel import on_cluster
from mbgeo.problems.problem import Problem
from mbgeo.results.base import Result, central_intervals
from mbgeo.results.report import Report


class Fit(Result):
    """Estimated parameters, which predictions then treat as known."""

    _settings: ClassVar[tuple[str, ...]]  # the attributes that define the estimator
    _batch_rows: ClassVar[int] = 20_000  # of all the replicates that are refitted together

    @cached_property
    def _regression(self) -> Regression:
        gram = moments(self._solver, self._problem.response, self._values).gram
        return Regression.of(gram[:-1], gram[-1, -1:])

    @property
    def coefficients(self) -> pd.Series:
        """The trend's coefficients, by generalised least squares."""
        problem = self._problem
        in_basis = self._regression.coefficients[:, 0] + problem.baseline(self._values)
        return pd.Series(problem.trend.coefficients(in_basis), problem.trend.names, dtype=float)

    @property
    def coefficient_covariance(self) -> pd.DataFrame:
        trend = self._problem.trend
        return pd.DataFrame(trend.covariance(self._regression.covariance), trend.names, trend.names)

    @property
    def loglik(self) -> float:
        """The log-likelihood with all its constants; for REML, the restricted one."""
        return self._full_loglik

    @property
    def degrees_of_freedom(self) -> int:
        """The number of estimated parameters and coefficients."""
        return len(self._problem.process.free) + self._problem.response.rank

    @property
    def aic(self) -> float:
        """NaN for a variogram fit, which does not maximise the likelihood."""
        return np.nan

    @property
    def bic(self) -> float:
        return np.nan

    def _estimate(self, problem: Problem) -> Estimates:
        """This estimator's parameters for each replicate response of a problem."""
        raise NotImplementedError

    def _with_estimates(self, problem: Problem, values: Floats) -> Self:
        """This estimator's fit to a replicate, given what ``_estimate`` found for it."""
        twin = object.__new__(type(self))
        vars(twin).update({name: vars(self)[name] for name in self._settings})
        Result.__init__(twin, problem, values)
        return twin

    def _simulated(self, count: int, rng: np.random.Generator) -> Floats:
        return self._replicates(self._values[None], self._regression.coefficients.T, count, rng)

    def bootstrap(
        self, replicates: int = 200, *, seed: Seed = None, client: Any = None
    ) -> pd.DataFrame:
        """The parametric bootstrap: estimates from data simulated under the fit, one row each.

        A ``dask.distributed`` ``client`` shares out the work, with the same result.
        """
        check_count("replicates", replicates, 2)
        batches = list(
            chunks(replicates, int(np.clip(self._batch_rows // self._problem.dataset.count, 1, 64)))
        )
        streams = generator(seed).spawn(len(batches))
        work = [(rows.stop - rows.start, rng) for rows, rng in zip(batches, streams, strict=True)]
        estimates = np.concatenate(
            on_cluster(type(self)._resampled, self, work, client, "Bootstrap")
        )
        if failed := int(np.isnan(estimates[:, 0]).sum()):
            warn(f"{failed} of {replicates} replicates could not be fitted, and are NaN.")
        return self._problem.label(estimates).rename_axis("replicate")

    def _resampled(self, work: tuple[int, np.random.Generator]) -> Floats:
        count, rng = deepcopy(work)  # a task that is run again starts from the same state
        estimates = np.full((count, len(self._values)), np.nan)
        with self._solver.threads():
            usable, simulated = self._problem.with_replicates(
                self._simulated(count, rng), self._values
            )
            if usable.any():
                found = self._estimate(simulated)
                estimates[usable] = np.where(
                    np.isfinite(found.objective)[:, None], found.values, np.nan
                )
        return estimates

    def confint(
        self, level: float = 0.95, *, method: str | None = None, **options: Any
    ) -> pd.DataFrame:
        """Intervals for the estimated parameters, as columns ``lower`` and ``upper``.

        ``method`` is ``"profile"``, the default for a likelihood fit, or ``"bootstrap"`` for
        percentiles of refits, with the options of ``bootstrap`` and by default ``seed=0``. An
        angle's interval surrounds its estimate, and so may pass 0 or 180.
        """
        check_between("level", level, upper=1)
        check_choice("method", method or "bootstrap", ("bootstrap",))
        if not (slots := self._free_slots()):
            return pd.DataFrame(columns=["lower", "upper"], dtype=float)
        draws = self.bootstrap(**{"seed": 0} | options)[[slot.name for slot in slots]]
        for slot in slots:
            if slot.role.kind is Kind.ANGLE:
                draws[slot.name] = nearest_axis(draws[slot.name], self.params[slot.name])
        return central_intervals(draws, level)

    def _parameter_table(self) -> pd.DataFrame:
        return self.params.to_frame("estimate")

    def summary(self) -> Report:
        """Estimates, standard errors and warnings, for a terminal or a notebook."""
        trend, facts = self._problem.trend, self._facts()
        parameters = self._parameter_table()
        errors = np.sqrt(np.diag(self.coefficient_covariance))
        coefficients = pd.DataFrame(
            {"estimate": self.coefficients, "std_error": np.where(trend.free, errors, np.nan)}
        )
        if self._problem.process.is_intrinsic:  # the mean of such a process is not defined
            coefficients = coefficients[~coefficients.index.str.endswith("Intercept")]
        return self._report(f"{self.method} fit", facts, parameters, coefficients)
