"""Telling when a covariance is singular, and when a little jitter is a fair cure."""

from dataclasses import replace

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.errors import NumericalError
from mbgeo.kernels.families import Custom
from mbgeo.problems.problem import Problem
from mbgeo.solvers.base import JITTER, SINGULAR, Solver, with_ridge
from mbgeo.solvers.regression import residual_weights

NOTE = f"The covariance is nearly singular, so {JITTER:g} of the variance was added as jitter."


def regular_solver(problem: Problem, values: Floats) -> Solver:
    """A solver at these parameters, with jitter only if it needs that."""
    solver = problem.solver(values)
    with solver.threads():
        if not is_regular(problem, solver, values):
            require_negligible(problem, solver := replace(solver, jitter=JITTER), values)
    return solver


def is_regular(problem: Problem, solver: Solver, values: Floats) -> bool:
    """Whether float64 can solve with this covariance."""
    process = problem.process
    if process.site_effect:  # pseudo-data always have noise
        return True
    noise = min(process.at(values).nuggets) + problem.dataset.rows.noise.min()
    known_valid = not any(isinstance(term, Custom) for term in process.terms())
    if known_valid and noise > 1e3 * SINGULAR * values[process.is_variance].sum():
        return True
    columns = problem.response.columns(values)
    found = solver.linearise(
        values, columns, problem.response.rank, (), problem.response.ridge(values)
    )
    return bool(np.isfinite(found.moments.logdet))


def require_negligible(problem: Problem, solver: Solver, values: Floats) -> None:
    """Jitter may steady the arithmetic, but must not explain the data."""
    columns, where = problem.response.columns(values), ""
    solved = solver.inverse(values).times(columns[: solver.count])
    if np.isfinite(solved).all():
        gram = with_ridge(columns[: len(solved)].T @ solved, problem.response.ridge(values))
        alpha = solved @ residual_weights(gram, problem.response.rank)
        variance = np.asarray(solver.process(values.tolist()).variance(problem.sites))
        absorbed = JITTER * variance * np.abs(alpha)
        sizes = np.abs(columns[: len(solved), -1]) * np.sqrt(problem.weighed_noise.weights)
        if absorbed.max() <= 1e-3 * sizes.max():
            return
        where = f", most of all at {problem.dataset.rows.describe(absorbed > absorbed.max() / 2)}"
    nuggets = [slot for slot in problem.process.slots if slot.field == "nugget"]
    estimated = all(slot.is_free for slot in nuggets)
    cure = "Give the nugget a higher lower bound" if estimated else "Estimate the nugget"
    raise NumericalError(
        f"The covariance matrix is singular{where}. Sites nearly coincide, the kernel is too "
        f"smooth to go without a nugget, or it is not positive definite. {cure}, or use a "
        "rougher kernel."
    )
