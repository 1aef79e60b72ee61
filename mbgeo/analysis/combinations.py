"""Estimates, intervals and tests of linear combinations of a fitted model's coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from mbgeo.analysis import estimates
from mbgeo.arrays import Floats
from mbgeo.errors import check_between, check_choice
from mbgeo.fitting.fitted import Fitted
from mbgeo.inference.maximum import maximise, refine
from mbgeo.inference.small_sample import Allowance, range_exceedance, range_limit
from mbgeo.inference.space import Space
from mbgeo.problems.marginal import marginal
from mbgeo.progress import progress

_MOST_SEARCHED = 1000  # rows, past which REML's peak lies beside ML's


@dataclass(frozen=True)
class Combinations:
    """Each row of ``weights`` has a weight for each of the user's coefficients."""

    fitted: Fitted

    @cached_property
    def estimate(self) -> Floats:
        return estimates.coefficients(self.fitted).to_numpy()

    @cached_property
    def _draws(self) -> Floats:
        return self.fitted.coefficient_draws.reshape(len(self.fitted.samples), -1)

    @cached_property
    def covariance(self) -> Floats:
        """With the other parameters taken as known; or over a posterior."""
        if not self.fitted.is_posterior:
            return estimates.coefficient_covariance(self.fitted).to_numpy()
        centred = self._draws - self.estimate
        return centred.T @ centred / (len(centred) - 1)

    @cached_property
    def allowance(self) -> Allowance:
        """From REML, whose variances allow for the trend. Exponents and penalties are held."""
        fitted, problem = self.fitted, self.fitted.problem
        process, values = problem.process, fitted.values

        def holding(*fields: str) -> Space:
            held = {i: float(values[i]) for i in process.free if process.slots[i].field in fields}
            return Space(process.holding(held), problem.space.scales)

        has_likelihood = problem.response.rank and not fitted.has_failed_solver
        if not (has_likelihood and holding("boxcox", "smooth").slots):
            return Allowance.none(self.covariance)
        likelihood = marginal(problem, fitted.solver, restricted=True)
        with fitted.solver.threads(), progress("Testing"):
            if fitted.method.name == "ML" and problem.size <= _MOST_SEARCHED:
                values = maximise(likelihood, holding("boxcox")).values[0]
            elif fitted.method.name == "ML":
                values = refine(likelihood, holding("boxcox"), values[None]).values[0]
            found = Allowance.of(likelihood, holding("boxcox", "smooth"), values)
        if problem.family.has_trials:
            found = found.on_scale_of(fitted.trends[0])
        return found.of_combinations(problem.mean.from_basis)

    def table(
        self,
        weights: Floats,
        level: float,
        adjust: str = "none",
        means: int = 2,
        wanted: Floats | float = 0.0,
    ) -> pd.DataFrame:
        """A row for each, whose p-value is of the value ``wanted``.

        To ``adjust`` is to take them as all the pairs of so many ``means``.
        """
        check_between("level", level, upper=1)
        check_choice("adjust", adjust, ("tukey", "bonferroni", "none"))
        estimate = weights @ self.estimate
        error = np.sqrt(np.maximum(np.vecdot(weights @ self.covariance, weights), 0))
        tests = means * (means - 1) // 2 if adjust == "bonferroni" else 1
        tail = (1 - level) / tests / 2
        if self.fitted.is_posterior:
            drawn = self._draws @ weights.T
            ends = np.quantile(drawn, [tail, 1 - tail], axis=0)
            if adjust == "tukey":
                largest = (np.abs(drawn - estimate) / np.where(error, error, 1)).max(axis=1)
                ends = estimate + np.outer([-1, 1], np.quantile(largest, level) * error)
            found = {"lower": ends[0], "upper": ends[1]}
        else:
            scale, degrees = self.allowance.each(weights)
            size = np.abs(estimate - wanted) / np.where(scale, scale, np.nan)
            if adjust == "tukey":
                reach, p_value = (
                    range_limit(level, means, degrees),
                    range_exceedance(size, means, degrees),
                )
            else:
                reach, p_value = (
                    -special.stdtrit(degrees, tail),
                    2 * tests * special.stdtr(degrees, -size),
                )
            found = {"lower": estimate - reach * scale, "upper": estimate + reach * scale}
            found["p_value"] = np.clip(p_value, 0, 1)
        return pd.DataFrame({"estimate": estimate, "std_error": error} | found)

    def test(self, weights: Floats, wanted: Floats | float = 0.0) -> dict[str, float]:
        """Wald's test that they all equal what is ``wanted``. Redundant rows do not count."""
        misses, covariance = weights @ self.estimate - wanted, weights @ self.covariance @ weights.T
        unit = np.sqrt(covariance.diagonal()) + 1e-300
        sizes, axes = np.linalg.eigh(covariance / unit / unit[:, None])
        whitener = (axes[:, sizes > 1e-12] / np.sqrt(sizes[sizes > 1e-12])).T / unit
        misses = whitener @ misses
        found = {"chi2": float(misses @ misses), "df": len(misses)}
        if not self.fitted.is_posterior:
            found["p_value"] = self.allowance.p_value(whitener @ weights, misses)
        return found
