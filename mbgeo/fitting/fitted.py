"""A problem with its parameters estimated: the record that every analysis reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.errors import warn
from mbgeo.fitting.notes import INACCURATE
from mbgeo.inference.likelihood import Likelihood, moments
from mbgeo.inference.maximum import Estimates
from mbgeo.inference.posterior import Draws
from mbgeo.inference.profile import Peak
from mbgeo.prediction.selection import Representatives
from mbgeo.problems import jitter
from mbgeo.problems.estimation import solver_at
from mbgeo.problems.marginal import StandIn, marginal
from mbgeo.problems.problem import Problem
from mbgeo.solvers.automatic import Automatic
from mbgeo.solvers.base import Solver
from mbgeo.solvers.regression import Regression


def _has_failed(solver: Solver | None) -> bool:
    return isinstance(solver, Automatic) and bool(np.isinf(solver.shortfall))


class Method(Protocol):
    """A way to estimate, with its settings."""

    @property
    def name(self) -> str: ...

    @property
    def restricted(self) -> bool:
        """Whether its likelihood integrates the coefficients out."""

    def fit(self, problem: Problem) -> "Fitted": ...


class PointMethod(Method, Protocol):
    """One that gives a point estimate, and can do so for many replicates at once."""

    @property
    def batch_rows(self) -> int:
        """How many rows, over all replicates, it takes together."""

    def estimate_each(self, fitted: "Fitted", replicated: Problem) -> Estimates:
        """Its parameters for each simulated response, at the sites of an earlier fit."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """``values`` is the parameter vector: the estimate, or the medians of a posterior's ``draws``.

    A method passes on what it has already computed as ``known_...``. The rest is computed when it
    is first needed, since local kriging, for one, needs no solver of all the data.
    """

    problem: Problem
    method: Method
    values: Floats
    notes: tuple[str, ...] = ()
    draws: Draws | None = None
    sum_of_squares: float | None = None  # of a variogram fit
    known_solver: Solver | None = None
    known_loglik: float | None = None
    known_regression: Regression | None = None
    known_coefficients: Floats | None = None

    @property
    def samples(self) -> Floats:
        """Equally weighted parameter vectors, chain after chain. A point estimate is one."""
        if self.draws is None:
            return self.values[None]
        return self.draws.values.reshape(-1, len(self.values))

    @property
    def is_posterior(self) -> bool:
        return self.draws is not None

    @property
    def posterior_draws(self) -> Draws:
        assert self.draws is not None
        return self.draws

    def noting(self, *notes: str) -> "Fitted":
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    @property
    def all_notes(self) -> list[str]:
        """``notes``, after any on the solver, if that has been made."""
        solver = self.known_solver or vars(self).get("solver")
        own = {jitter.NOTE: solver is not None and solver.jitter, INACCURATE: _has_failed(solver)}
        new = [note for note, holds in own.items() if holds and note not in self.notes]
        return [*new, *self.notes]

    @cached_property
    def solver(self) -> Solver:
        if self.known_solver is not None:
            return self.known_solver
        solver = solver_at(self.problem, self.values)
        if solver.jitter:
            warn(jitter.NOTE)
        if _has_failed(solver):
            warn(INACCURATE)
        return solver

    @property
    def has_failed_solver(self) -> bool:
        """Whether no affordable approximation gives the likelihood."""
        return _has_failed(self.solver)

    @property
    def neighbours_chosen_at(self) -> tuple[Floats, float]:
        """The parameter vector and the spacing by which an approximate solver chose them."""
        return getattr(self.solver, "metric", self.values), getattr(self.solver, "spacing", 0.0)

    def prior_rows(self, problem: Problem) -> Floats:
        """The priors on coefficients that this heeds. Only a posterior heeds any."""
        return problem.prior_rows[: None if self.is_posterior else 0]

    def stand_in_for(self, problem: Problem, solver: Solver) -> StandIn:
        """The Gaussian pseudo-data of this problem or of a part of it."""
        restricted, priors = self.method.restricted, self.is_posterior
        return StandIn.of(problem, solver, self.values, restricted=restricted, priors=priors)

    @cached_property
    def stand_in(self) -> StandIn:
        return self.stand_in_for(self.problem, self.solver)

    @cached_property
    def regression(self) -> Regression:
        """The trend at ``values``, by generalised least squares."""
        if self.known_regression is not None:
            return self.known_regression
        if self.problem.is_latent:
            return self.stand_in.solution.regression
        return Regression.of_gram(moments(self.solver, self.problem.response, self.values).gram)

    @property
    def trends(self) -> Floats:
        """The coefficients of the centred response, for each of ``samples``."""
        if self.draws is None:
            return self.regression.coefficients.T
        return self.draws.coefficients.reshape(len(self.samples), self.problem.response.rank)

    @cached_property
    def coefficient_draws(self) -> Floats:
        """The user's coefficients in a posterior, as ``(chains, draws, coefficients)``."""
        if self.known_coefficients is not None:
            return self.known_coefficients
        draws = self.posterior_draws
        return self.problem.coefficients(draws.coefficients, draws.values)

    @property
    def likelihood(self) -> Likelihood:
        """The one that the method works with, full or restricted."""
        return marginal(self.problem, self.solver, restricted=self.method.restricted)

    @cached_property
    def loglik(self) -> float:
        """``likelihood`` at ``values``."""
        if self.known_loglik is not None:
            return self.known_loglik
        return self._loglik(self.likelihood) if self.method.restricted else self.full_loglik

    @cached_property
    def full_loglik(self) -> float:
        """The full log-likelihood at ``values``, with the coefficients at their best."""
        if self.problem.process.is_intrinsic:
            return np.nan
        return self._loglik(marginal(self.problem, self.solver, restricted=False))

    def _loglik(self, likelihood: Likelihood) -> float:
        if self.has_failed_solver:
            return np.nan
        return -float(likelihood.scan(self.values[None])[0][0, 0])

    @cached_property
    def peak(self) -> Peak:
        return Peak(self.likelihood, self.problem.space, self.values, self.loglik)

    @cached_property
    def representatives(self) -> Representatives:
        shape = len(self.samples), len(self.problem.process.free)
        return Representatives(self.posterior_draws.points.reshape(shape), self.samples)
