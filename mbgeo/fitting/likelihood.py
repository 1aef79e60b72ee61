"""Maximum likelihood, full or restricted."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import numpy as np

from mbgeo.fitting import notes
from mbgeo.fitting.fitted import Fitted
from mbgeo.inference.likelihood import gaussian_log_density
from mbgeo.inference.maximum import Estimates, maximise
from mbgeo.inference.scales import typical_values
from mbgeo.kernels.parameters import Kind
from mbgeo.problems import jitter
from mbgeo.problems.estimation import estimate_by_best_marginal
from mbgeo.problems.problem import Problem

_CHANCE_GAIN = 2.3  # half the 90% point of χ² with 2 degrees of freedom
_CHECKED_AT_ONCE = 2000  # the rows up to which a singular matrix is cheap enough to report now


@dataclass(frozen=True)
class MaximumLikelihood:
    restricted: bool

    batch_rows: ClassVar[int] = 20_000

    @property
    def name(self) -> str:
        return "REML" if self.restricted else "ML"

    def fit(self, problem: Problem) -> Fitted:
        problem, found, solver = estimate_by_best_marginal(problem, self.restricted)
        if found is None:
            values = typical_values(problem.process)
            if problem.size <= _CHECKED_AT_ONCE:
                solver = jitter.regular_solver(problem, values)
            return Fitted(problem, self, values, known_solver=solver)
        # The search leaves EP's coefficients a little short of those that a loaded fit would have.
        is_rough = problem.marginal == "ep" and problem.size <= _CHECKED_AT_ONCE
        fitted = Fitted(
            problem,
            self,
            found.values[0],
            known_solver=solver,
            known_loglik=-float(found.objective[0]),
            known_regression=None if is_rough else jax.tree.map(lambda a: a[0], found.regression),
        )
        doubts = [] if found.converged[0] else [notes.NOT_CONVERGED]
        if _lacks_structure(fitted):
            return fitted.noting(*doubts, notes.NO_STRUCTURE)
        return fitted.noting(*doubts, *notes.on_limits(problem.space, fitted.values))

    def estimate_each(self, fitted: Fitted, replicated: Problem) -> Estimates:
        effort = np.ones(replicated.response.observed.shape[1])
        likelihood = replace(fitted.likelihood, response=replicated.response, effort=effort)
        found = maximise(likelihood, replicated.space, replicated=True)
        return found._replace(effort=effort / effort.sum())


def _lacks_structure(fitted: Fitted) -> bool:
    """Whether independent errors explain the data about as well."""
    problem = fitted.problem
    kinds = [slot.role.kind for slot in problem.space.slots if slot.term is not None]
    if Kind.VARIANCE not in kinds and Kind.LENGTH not in kinds:
        return False
    needs_search = problem.is_latent or problem.penalty or problem.process.varying_nugget
    without = _refitted_without_field if needs_search else _gaussian_without_field
    return bool(abs(fitted.loglik - without(fitted)) < _CHANCE_GAIN)


def _gaussian_without_field(fitted: Fitted) -> float:
    problem, restricted = fitted.problem, fitted.method.restricted
    response, noise, weights = problem.response, problem.noise, problem.weighed_noise.weights
    squares = response.residuals(fitted.values, weights)[:, 0] ** 2
    stratum, rank = problem.stratum, response.rank * restricted
    count = len(squares) - rank
    unexplained = squares * len(squares) / count - noise
    nuggets = np.bincount(stratum, weights**2 * unexplained) / np.bincount(stratum, weights**2)
    variance = np.maximum(nuggets[stratum], 1e-12 * (weights * squares).mean()) + noise
    logdet = np.log(variance).sum() - rank * np.average(np.log(variance), weights=weights)
    logdet += 2 * response.log_volume * restricted
    loglik = gaussian_log_density(logdet, (squares / variance).sum(), count)
    if response.transformed:
        scale_free = restricted and problem.has_free_exponent
        loglik += response.log_jacobian(response.exponent(fitted.values), scale_free=scale_free)[0]
    return loglik


def _refitted_without_field(fitted: Fitted) -> float:
    """The other variances take the field's over, and are refitted unless that is hopeless."""
    process, start = fitted.problem.process, fitted.values.copy()
    spatial = [index for index in process.free if process.slots[index].term is not None]
    fields = [index for index in spatial if process.slots[index].role.is_variance]
    nuggets = [index for index in process.free if process.slots[index].field == "nugget"]
    start[nuggets] += start[fields] @ process.is_sill[fields]
    start[fields] = 0
    likelihood: Any = fitted.likelihood.profiling(False)
    if fitted.problem.is_latent:
        rough = found.loglik if (found := likelihood.solve(start, 0.1)) else -np.inf
    else:
        rough = -float(
            likelihood.profiling(fitted.problem.space.is_scalable).scan(start[None])[0][0, 0]
        )
    if len(spatial) == len(process.free) or not np.isfinite(rough) or rough < fitted.loglik - 50:
        return rough
    held = {index: float(start[index]) for index in spatial}
    return replace(fitted.peak, likelihood=likelihood).holding(held, start)[0]
