"""Maximising a problem's likelihood, and settling which solver and marginal to do it with."""

from dataclasses import replace
from typing import cast

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.errors import NumericalError, TooLargeError
from mbgeo.inference.laplace import Laplace, laplace_error
from mbgeo.inference.latent import ROUGH, LatentLikelihood, Solution, central_values
from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.maximum import Estimates, maximise, refine, survey
from mbgeo.inference.scales import typical_values
from mbgeo.inference.space import Space
from mbgeo.problems.jitter import is_regular, regular_solver, require_negligible
from mbgeo.problems.marginal import marginal
from mbgeo.problems.problem import Problem
from mbgeo.progress import progress
from mbgeo.solvers.automatic import Automatic
from mbgeo.solvers.base import JITTER, Solver
from mbgeo.solvers.choice import pilot
from mbgeo.solvers.dense import Dense

# Laplace's errors, in standard errors of the estimates.
_NEGLIGIBLE = 0.1
_SAME_PEAK = 1.0
_MOST_ROUNDS = 5
_NEAR = 0.3  # in the logs of the parameters: as far as a check of the solver holds


def estimate_by_best_marginal(
    problem: Problem, restricted: bool
) -> tuple[Problem, Estimates | None, Solver | None]:
    """The problem with its marginal settled, and its estimates and solver if a parameter is free.

    Under a link, Laplace's approximation stands only if its error is negligible both where the
    search starts and where it ends. A problem that has its marginal, as a fold does, keeps it.
    """
    free = problem.process.free
    if not problem.family.is_log_concave:
        problem = replace(problem, marginal="ep")
    if problem.family.is_gaussian or problem.marginal is not None:
        return (problem, *estimate(problem, restricted)) if free else (problem, None, None)
    by_laplace, by_ep = replace(problem, marginal="laplace"), replace(problem, marginal="ep")
    solver = problem.solver() if free else problem.solver(typical_values(problem.process))
    laplace = cast(Laplace, marginal(problem, solver, restricted=restricted))

    def error(solution: Solution | None) -> float:
        return laplace_error(problem.observations, solution) if solution else np.inf

    is_accurate = error(_at_start(problem, laplace)) < _NEGLIGIBLE
    if not free:
        return by_laplace if is_accurate else by_ep, None, None
    if is_accurate:
        found, solver = _estimate_from(problem, laplace)
        if (at_end := error(laplace.latest)) < _NEGLIGIBLE:
            return by_laplace, found, solver
        if at_end < _SAME_PEAK:
            matching = cast(Laplace, marginal(by_ep, solver, restricted=restricted))
            matching = matching.starting_from(found.values[0], laplace.latest)
            with solver.threads(), progress("Fitting"):
                found = refine(matching, problem.space, found.values, sweep=True)
            if found.converged[0] and np.isfinite(found.objective[0]):
                return by_ep, found, solver
    return by_ep, *_estimate_from(problem, marginal(by_ep, solver, restricted=restricted))


def _at_start(problem: Problem, laplace: Laplace) -> Solution | None:
    """A rough solution where the search begins, which that then builds on."""
    space, solver = problem.space, laplace.solver
    if isinstance(solver, Dense):
        solver = pilot(solver, problem.process, space.neutral) or solver
    with solver.threads():
        return replace(laplace, solver=solver).solve(central_values(space), ROUGH)


def estimate(problem: Problem, restricted: bool, priors: bool = False) -> tuple[Estimates, Solver]:
    """The maximum, and its solver: with jitter only if the maximum cannot be had without."""
    likelihood = marginal(problem, problem.solver(), restricted=restricted, priors=priors)
    return _estimate_from(problem, likelihood)


def _estimate_from(problem: Problem, likelihood: Likelihood) -> tuple[Estimates, Solver]:
    with likelihood.solver.threads(), progress("Fitting"):
        found, solver = _with_own_neighbours(problem, likelihood)
        finite = np.isfinite(found.objective[0])
        if not finite and problem.is_latent:
            raise NumericalError(
                "The approximation to the likelihood could not be computed at any start. Try a "
                "rougher kernel, or a nugget."
            )
        settled = found.converged[0] or problem.is_latent
        if finite and settled and is_regular(problem, solver, found.values[0]):
            return found, solver
        steadier = replace(likelihood, solver=replace(solver, jitter=JITTER))
        again, steadied = _with_own_neighbours(problem, steadier)
        if finite and not again.converged[0] and is_regular(problem, solver, again.values[0]):
            return found, solver  # jitter was not the cure
        require_negligible(problem, steadied, again.values[0])
        return again, steadied


def _with_own_neighbours(problem: Problem, likelihood: Likelihood) -> tuple[Estimates, Solver]:
    """An approximation follows rough estimates: in its neighbours, and if automatic in its setting.

    That is checked again while the estimates move far from where it was chosen.
    """
    solver, space = likelihood.solver, problem.space
    turns = not problem.is_exact and problem.process.estimates_metric
    if not (turns or isinstance(solver, Automatic)):
        return maximise(likelihood, space), solver
    if not np.isfinite(values := survey(likelihood, space)).all():
        return maximise(likelihood, space), solver
    if turns:
        solver = replace(problem.solver(values[0]), jitter=solver.jitter)
    solver = refined(replace(likelihood, solver=solver), values[0])
    has_knots = isinstance(solver, Automatic) and solver.low_rank.rank and not problem.is_latent
    if has_knots and (cheaper := replace(likelihood, solver=solver).cheaper(space)):
        # The rough estimates were poor without knots, and so was the number chosen for them.
        values = refine(cheaper, space, values).values
        if _has_moved(solver, space, values):
            knotted = cast(Automatic, solver)
            bare = knotted.with_setting(knotted.setting._replace(rank=0))
            solver = refined(replace(likelihood, solver=bare), values[0])
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        found = refine(replace(likelihood, solver=solver), space, values, sweep=True)
        if not (rounds_left and _has_moved(solver, space, values := found.values)):
            break
        earlier, solver = solver, refined(replace(likelihood, solver=solver), values[0])
        # Knots follow the parameters. Without any, the same setting is the same likelihood.
        if solver.describe() == earlier.describe() and not cast(Automatic, solver).low_rank.rank:
            break
    return found, solver


def _has_moved(solver: Solver, space: Space, values: Floats) -> bool:
    if not (isinstance(solver, Automatic) and np.isfinite(values).all()):
        return False
    return bool(np.ptp(space.point(np.vstack([solver.chosen_at, values])), axis=0).max() > _NEAR)


def refined(likelihood: Likelihood, values: Floats) -> Solver:
    """Its solver; if that is automatic, with a setting that is accurate at these parameters."""
    solver, noise = likelihood.solver, None
    if not isinstance(solver, Automatic):
        return solver
    if isinstance(likelihood, LatentLikelihood):
        # If the pseudo-data cannot be found, the safe guess is that they are very noisy.
        solution = likelihood.solve(values, ROUGH)
        weakest = solver.noise + 10 * values[likelihood.process.is_sill].sum()
        noise = likelihood.gaussian(solution.pseudo)[0].noise if solution else weakest
    return solver.refined(values, noise)


def solver_at(problem: Problem, values: Floats) -> Solver:
    """A regular and accurate solver for parameters that were not found by likelihood.

    Where none is accurate, it still serves a trend and local kriging, and refuses the rest.
    """
    solver = regular_solver(problem, values)
    if not isinstance(solver, Automatic):
        return solver
    try:
        with solver.threads():
            return refined(marginal(problem, solver, restricted=False), values)
    except TooLargeError:
        return replace(solver, shortfall=np.inf)
