"""The posterior."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats, Seed, generator, require_float64
from mbgeo.errors import check_between, check_count, listing
from mbgeo.fitting.fitted import Fitted
from mbgeo.inference import diagnostics, joint, latent_posterior, posterior, search
from mbgeo.inference.latent import central_values
from mbgeo.inference.nuts import Run
from mbgeo.inference.posterior import Draws
from mbgeo.inference.priors import Prior
from mbgeo.inference.space import Space
from mbgeo.kernels.anisotropy import mean_axis, nearest_axis
from mbgeo.kernels.parameters import Kind
from mbgeo.problems.estimation import estimate, solver_at
from mbgeo.problems.marginal import StandIn, marginal
from mbgeo.problems.problem import Problem
from mbgeo.refusals import refuse
from mbgeo.solvers.base import Solver
from mbgeo.solvers.choice import Vecchia


@dataclass(frozen=True)
class Sampling:
    """The settings of ``Model.sample``."""

    run: Run
    seed: Seed
    tabulate: bool
    # What scaled the default priors of a saved posterior, by stratum.
    saved_variance: Floats | None = None

    name: ClassVar[str] = "Bayes"
    restricted: ClassVar[bool] = True

    @classmethod
    def of(
        cls,
        *,
        seed: Seed,
        chains: int = 4,
        draws: int = 1000,
        warmup: int = 300,
        target_accept: float = 0.9,
        tabulate: bool = True,
    ) -> "Sampling":
        check_count("chains", chains)
        check_count("draws", draws, 4)
        check_count("warmup", warmup, 20)
        check_between("target_accept", target_accept, upper=1)
        return cls(Run(int(chains), int(warmup), int(draws), float(target_accept)), seed, tabulate)

    def fit(self, problem: Problem) -> Fitted:
        require_float64()
        exactly = not self.tabulate or problem.size <= latent_posterior.MOST_WEIGHTED
        if problem.family.is_mixed:
            refuse("mixed families", *["exact latent values"] * (not self.tabulate))
            exactly = False
        notes = notes_on_solver(problem) if exactly else []
        problem, near, solver = prepared(problem, exactly=exactly)
        prior, rng = Prior.of(problem.space, near), generator(self.seed)
        rest = near, self.run, rng
        with solver.threads():
            if problem.is_latent:
                latent = StandIn.of(problem, solver, near, restricted=True, priors=True).likelihood
                draws = latent_posterior.sample(
                    latent, problem.space, prior, *rest, steered=self.tabulate
                )
            else:
                given = marginal(problem, solver, restricted=True), problem.space, prior
                draws = posterior.sample(*given, problem.prior_rows, *rest, steered=self.tabulate)
        fitted = replace(self, saved_variance=None).adopt(problem, draws, solver)
        return fitted.noting(*notes, *doubts(fitted, self.run))

    def adopt(self, problem: Problem, draws: Draws, solver: Solver) -> Fitted:
        """The record of some draws. Each angle is put within 90° of its mean axis."""
        values = draws.values.copy()
        for index in problem.process.free:
            if problem.process.slots[index].role.kind is Kind.ANGLE:
                angles = values[..., index]
                values[..., index] = nearest_axis(angles, mean_axis(angles.ravel()))
        medians = np.median(values, axis=(0, 1))
        draws = draws._replace(values=values)
        return Fitted(problem, self, medians, draws=draws, known_solver=solver)


def as_sampled(problem: Problem, *, exactly: bool) -> Problem:
    """Latent values are best integrated by EP. To draw them ``exactly`` takes the exact solver."""
    if not problem.is_latent:
        return problem
    approximation = "exact" if exactly else problem.approximation
    return replace(problem, approximation=approximation, marginal="ep")


def notes_on_solver(problem: Problem) -> list[str]:
    """What to say where ``as_sampled`` overrules the user."""
    if not (problem.is_latent and isinstance(problem.approximation, Vecchia)):
        return []
    return [
        "With a family or censoring, the posterior uses the exact solver, which is more accurate "
        f"than the model's {problem.approximation!r}."
    ]


def prepared(problem: Problem, *, exactly: bool = True) -> tuple[Problem, Floats, Solver]:
    """The problem as it is sampled, a parameter vector near its posterior mode, and a solver."""
    if problem.is_latent and exactly:
        joint.require_size(problem.size)
    problem = as_sampled(problem, exactly=exactly)
    space = problem.space
    if problem.is_latent and exactly and not search.has_several_peaks(space):
        # Weak data may have no finite estimate, and one peak needs no search.
        near = central_values(space)
    elif not problem.process.free:
        near = space.typical
    else:
        found, solver = estimate(problem, restricted=True, priors=True)
        return problem, _facing_priors(problem, solver, found.values[0]), solver
    return problem, near, solver_at(problem, near)


def _facing_priors(problem: Problem, solver: Solver, near: Floats) -> Floats:
    """With each angle that has a prior at its posterior's peak, since its seam lies opposite."""
    space, near = problem.space, near.copy()
    for k, slot in enumerate(space.slots):
        has_prior = slot.role.kind is Kind.ANGLE and slot.setting.prior is not None
        if has_prior and k in (prior := Prior.of(space, near)).wrapped:
            turned = np.tile(near, (36, 1))
            turned[:, space.free[k]] += np.linspace(-87.5, 87.5, len(turned))
            with solver.threads():
                loglik = -marginal(problem, solver, restricted=True, priors=True).scan(turned)[0]
            near = turned[np.argmax(loglik[:, 0] + prior.of_axes(k, turned[:, space.free[k]]))]
    return near


def prior_variance(fitted: Fitted) -> Floats:
    """The variance that scaled a posterior's default priors, by stratum."""
    assert isinstance(fitted.method, Sampling)
    saved = fitted.method.saved_variance
    return fitted.problem.space.scales.variance if saved is None else saved


def prior_of(fitted: Fitted) -> Prior:
    scales = fitted.problem.space.scales._replace(variance=prior_variance(fitted))
    return Prior.of(Space(fitted.problem.process, scales), fitted.values)


def divergences(draws: Draws) -> int:
    return int(np.sum(draws.statistics.get("diverging", 0)))


def convergence(problem: Problem, draws: Draws) -> pd.DataFrame:
    """The rank-normalised bulk ``ess`` and ``r_hat`` of each sampled parameter."""
    process = problem.process
    sampled = [index for index in process.display_order if index in process.free]
    found = np.transpose(diagnostics.convergence(draws.values[..., sampled]))
    return pd.DataFrame(found, [process.names[index] for index in sampled], ["ess", "r_hat"])


def doubts(fitted: Fitted, run: Run) -> list[str]:
    table, found = convergence(fitted.problem, fitted.posterior_draws), []
    if diverged := divergences(fitted.posterior_draws):
        found.append(
            f"{diverged} transitions diverged, so part of the posterior may be missed. "
            "Raise target_accept, or use more informative priors."
        )
    if len(apart := table.index[~(table["r_hat"] <= diagnostics.HIGHEST_R_HAT)]):
        found.append(
            f"The chains disagree: R-hat is above {diagnostics.HIGHEST_R_HAT} for "
            f"{listing(apart)}. Take more draws."
        )
    least = diagnostics.LOWEST_ESS_PER_CHAIN * run.chains
    if len(few := table.index[~(table["ess"] >= least)]):
        found.append(
            f"The effective sample size (ESS) is below {least} for {listing(few)}. Take more draws."
        )
    return found
