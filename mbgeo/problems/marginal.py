"""A problem's likelihood with the field integrated out: exactly, by Laplace's method, or by EP."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.families.by_variable import by_family
from mbgeo.families.observations import Observations
from mbgeo.families.response import Response
from mbgeo.inference.laplace import Laplace, without_field
from mbgeo.inference.latent import LatentLikelihood, Solution, central_values
from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.matching import Matching
from mbgeo.inference.mixed import Linked, Mixed
from mbgeo.inference.propagation import Propagation
from mbgeo.prediction.kriging import Draw
from mbgeo.problems import separation
from mbgeo.problems.problem import Problem
from mbgeo.solvers.base import Solver
from mbgeo.solvers.choice import AUTO_EXACT


def marginal(
    problem: Problem, solver: Solver, *, restricted: bool, priors: bool = False
) -> Likelihood:
    """With ``priors``, an approximation heeds those on the coefficients."""
    model = problem.process, solver, problem.response
    if not problem.is_latent:
        return Likelihood(*model, restricted)
    prior_rows = problem.prior_rows[: None if priors else 0]
    if problem.family.is_mixed:
        separation.require_measured_trend(problem, _with_smooths(problem, prior_rows))
        return Mixed(
            *model,
            restricted,
            prior_rows=prior_rows,
            limits=problem.limits,
            linked=_linked(problem),
        )
    if problem.family.is_censored:
        separation.require_measured_trend(problem, _with_smooths(problem, prior_rows))
        return Propagation(*model, restricted, prior_rows=prior_rows, limits=problem.limits)
    is_faint = restricted and not priors and problem.has_single_trials
    by_ep = problem.marginal == "ep" or not problem.family.is_log_concave
    return (Matching if by_ep else Laplace)(
        *model,
        restricted=restricted,
        prior_rows=prior_rows,
        rows=problem.observations,
        start=starting_coefficients(problem, priors=priors),
        attenuation=is_faint / problem.family.link.error_variance,
    )


def _linked(problem: Problem) -> tuple[Linked, ...]:
    rows, found = problem.dataset.rows, []
    for k, (family, own) in enumerate(by_family(problem.family, problem.stratum)):
        if not family.is_gaussian:
            count, offset = own.sum(), problem.response.offset[: len(own)][own]
            spread = np.sqrt(problem.residual_variance[k]) if family.link.has_unit else 1.0
            columns = rows.response[own], rows.trials[own], np.empty((count, 0)), offset
            observations = Observations(*columns, np.arange(count), float(spread))
            found.append(Linked(k, np.flatnonzero(own), observations))
    return tuple(found)


def _with_smooths(problem: Problem, prior_rows: Floats) -> Floats:
    """With the priors of any smooths, at a plausible variance."""
    variances = np.full(len(problem.process.slots), problem.residual_variance.mean() or 1.0)
    return problem.penalty.below(prior_rows, variances, problem.response.rank)


def starting_coefficients(problem: Problem, *, priors: bool) -> Floats:
    """Those of a link without a field. Unless they are finite, those with one are not."""
    if priors not in problem.starts:
        rows, prior_rows = problem.observations, problem.prior_rows[: None if priors else 0]
        family = problem.family.at(central_values(problem.space))
        start, endless = without_field(
            rows, family, _with_smooths(problem, prior_rows), problem.response.fixed_rank
        )
        if endless is not None:
            raise separation.error(problem, endless)
        problem.starts[priors] = start
    return problem.starts[priors]


@dataclass(frozen=True)
class StandIn:
    """The Gaussian data that kriging takes in place of latent ones.

    They are a draw's own latent values, or else the pseudo-data at its parameters.
    """

    likelihood: LatentLikelihood
    estimate: Floats
    _kept: dict[str, Solution] = field(default_factory=dict)

    @classmethod
    def of(
        cls, problem: Problem, solver: Solver, estimate: Floats, *, restricted: bool, priors: bool
    ) -> "StandIn":
        likelihood = marginal(problem, solver, restricted=restricted, priors=priors)
        accuracy = 1e-6 if problem.is_exact else 1e-3
        return cls(replace(cast(LatentLikelihood, likelihood), accuracy=accuracy), estimate)

    @property
    def solution(self) -> Solution:
        """At the estimate, from a cold start, so that it is the same in every process."""
        if not self._kept:
            cold = self.likelihood.starting_from(self.estimate, None)
            self._kept["solution"] = cold.solution(self.estimate)
        return self._kept["solution"]

    def solution_at(self, values: Floats) -> Solution:
        """Started from the estimate's, so that it does not depend on what was solved before."""
        if np.array_equal(values, self.estimate):
            return self.solution
        return self.likelihood.starting_from(self.estimate, self.solution).solution(values)

    @property
    def _is_narrow(self) -> bool:
        """Whether so many data hold the parameters that the pseudo-data are the same for all."""
        return self.likelihood.solver.count > AUTO_EXACT and not self.likelihood.has_free_exponent

    @cached_property
    def _at_estimate(self) -> tuple[Solver, Response, Floats]:
        """Kept, since an automatic solver keeps its setting for maps."""
        pseudo = self.solution.pseudo
        return *self.likelihood.gaussian(pseudo), pseudo.prior_rows

    def __call__(self, draw: Draw) -> tuple[Solver, Response, Floats]:
        likelihood = self.likelihood
        if draw.latent is not None:
            likelihood, pseudo = likelihood.completed(draw.latent, draw.values)
        elif np.array_equal(draw.values, self.estimate) or self._is_narrow:
            return self._at_estimate
        else:
            pseudo = self.solution_at(draw.values).pseudo
        return *likelihood.gaussian(pseudo), pseudo.prior_rows
