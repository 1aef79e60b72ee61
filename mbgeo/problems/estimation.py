"""Maximising a problem's likelihood, and settling which solver to do it with."""

from dataclasses import replace

import numpy as np

from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.maximum import Estimates, maximise, refine, survey
from mbgeo.problems.jitter import is_regular
from mbgeo.problems.problem import Problem
from mbgeo.progress import progress
from mbgeo.solvers.base import JITTER, Solver


def estimate(problem: Problem, restricted: bool) -> tuple[Estimates, Solver]:
    """The maximum, and its solver: with jitter only if the maximum cannot be had without."""
    solver = problem.solver()
    with solver.threads(), progress("Fitting"):
        found, solver = _with_own_neighbours(problem, solver, restricted)
        finite = np.isfinite(found.objective[0])
        if finite and found.converged[0] and is_regular(problem, solver, found.values[0]):
            return found, solver
        again, steadied = _with_own_neighbours(problem, replace(solver, jitter=JITTER), restricted)
        if finite and not again.converged[0] and is_regular(problem, solver, again.values[0]):
            return found, solver  # jitter was not the cure
        return again, steadied


def _with_own_neighbours(
    problem: Problem, solver: Solver, restricted: bool
) -> tuple[Estimates, Solver]:
    """An approximation should choose its neighbours by the anisotropy that is being estimated."""
    likelihood = Likelihood(problem.process, solver, problem.response, restricted)
    if not problem.is_exact and problem.process.estimates_anisotropy:
        rough = survey(likelihood, problem.space)
        if np.isfinite(rough).all():
            solver = replace(problem.solver(rough[0]), jitter=solver.jitter)
            likelihood = replace(likelihood, solver=solver)
            return refine(likelihood, problem.space, rough, sweep=True), solver
    return maximise(likelihood, problem.space), solver
