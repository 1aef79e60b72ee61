"""The full likelihood with some coefficients held. The restricted one has no coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from mbgeo.analysis import estimates
from mbgeo.arrays import Floats
from mbgeo.errors import ModelError
from mbgeo.fitting.fitted import Fitted
from mbgeo.fitting.likelihood import MaximumLikelihood
from mbgeo.problems.marginal import marginal
from mbgeo.refusals import refuse


@dataclass(frozen=True)
class HeldCoefficients:
    """Any Box-Cox exponent stays at its estimate, since it sets the coefficients' scale."""

    given: Fitted

    @cached_property
    def fitted(self) -> Fitted:
        """By ML."""
        fitted = self.given
        refuse(*fitted.problem.features, "ML fit")
        if fitted.method.name == "ML":
            return fitted
        full = Fitted(
            fitted.problem, MaximumLikelihood(False), fitted.values, known_solver=fitted.solver
        )
        with fitted.solver.threads():
            loglik, values = full.peak.holding({}, fitted.values)
        return replace(full, values=values, known_loglik=loglik)

    def loglik(self, held: dict[str, float]) -> float:
        """The highest with these coefficients, and any parameters, at these values."""
        fitted, process = self.fitted, self.fitted.problem.process
        problem, mean = fitted.problem, fitted.problem.mean
        known = {name: value for name, value in held.items() if name not in process.names}
        if penalised := [name for name in known if mean.is_penalised[mean.names.index(name)]]:
            raise ModelError(f"{penalised[0]!r} is integrated out, and so has no profile.")
        fixed = {process.names.index(name): held[name] for name in held.keys() - known.keys()}
        if problem.has_free_exponent:
            index = process.names.index("boxcox")
            problem = problem.at_exponent(fixed.pop(index, float(fitted.values[index])))
        space = problem.space
        problem = replace(problem, mean=mean.with_known(problem.dataset.rows.design, known))
        likelihood = marginal(problem, fitted.solver, restricted=False)
        with fitted.solver.threads():
            peak = replace(fitted.peak, likelihood=likelihood, space=space)
            return peak.holding(fixed, fitted.values)[0]

    def interval(self, name: str, level: float) -> tuple[float, float]:
        """By the secant method on the signed root of the deviance, which is nearly a line."""
        fitted, z_score = self.fitted, float(ndtri((1 + level) / 2))
        centre = estimates.coefficients(fitted)[name]
        error = np.sqrt(estimates.coefficient_covariance(fitted)[name][name])

        def end(side: int) -> float:
            distance, last = z_score, (0.0, 0.0)
            for _ in range(30):
                drop = fitted.loglik - self.loglik({name: centre + side * distance * error})
                root = np.sqrt(2 * max(drop, 0))
                slope, last = (root - last[1]) / (distance - last[0]), (distance, root)
                distance += np.clip(
                    (z_score - root) / max(slope, 1e-9), -distance / 2, 2 * distance
                )
                if abs(root - z_score) < 0.02:
                    return float(centre + side * distance * error)
                if distance > 1e4:
                    break
            return side * np.inf

        return end(-1), end(1)

    def span(self, name: str, points: int) -> Floats:
        centre = estimates.coefficients(self.fitted)[name]
        reach = 30 * np.sqrt(estimates.coefficient_covariance(self.fitted)[name][name])
        lower, upper = np.clip(self.interval(name, 0.995), centre - reach, centre + reach)
        return np.linspace(lower, upper, points)
