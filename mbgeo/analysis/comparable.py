"""Fits whose likelihoods can be subtracted, because the errors of their approximations cancel."""

from dataclasses import replace

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.fitting.fitted import Fitted
from mbgeo.solvers.automatic import Automatic, Setting
from mbgeo.solvers.base import Solver
from mbgeo.solvers.choice import make_solver
from mbgeo.solvers.vecchia import BlockVecchia

Fits = dict[str, Fitted]


def by_one_marginal(fits: Fits) -> Fits:
    """All by expectation propagation, if any one is.

    A fit keeps its estimates: Laplace's were accepted as a small part of a standard error from
    the maximum, which costs the log-likelihood next to nothing.
    """
    if not any(fitted.problem.marginal == "ep" for fitted in fits.values()):
        return fits

    def by_propagation(fitted: Fitted) -> Fitted:
        problem = replace(fitted.problem, marginal="ep")
        return replace(fitted, problem=problem, known_solver=fitted.solver, known_loglik=None)

    return {
        name: by_propagation(fitted) if fitted.problem.marginal == "laplace" else fitted
        for name, fitted in fits.items()
    }


def finest(fits: Fits) -> str:
    """Exact before automatic, that before the user's own setting, and of equals the first."""

    def fineness(name: str) -> tuple[bool, bool, float]:
        solver = fits[name].solver
        is_exact = not isinstance(solver, BlockVecchia)
        return is_exact, isinstance(solver, Automatic), getattr(solver, "neighbors", 0)

    return max(fits, key=fineness)


def by_one_solver(fits: Fits) -> Fits:
    """All under the neighbours of the ``finest``, and if automatic under ever finer ones.

    That ends when the differences between their log-likelihoods are settled.
    """
    model, solvers = fits[finest(fits)], [fitted.solver for fitted in fits.values()]
    if not isinstance(first := model.solver, Automatic):
        return {name: _like(fitted, model, None) for name, fitted in fits.items()}
    errors = np.array([getattr(solver, "error_bound", np.inf) for solver in solvers])
    before = _differences(fits)
    best = before.argmax()
    if len(fits) == 1 or _is_settled(
        np.delete(errors + errors[best], best), np.delete(before, best)
    ):
        return fits
    rank = max(solver.low_rank.rank for solver in solvers if isinstance(solver, BlockVecchia))
    setting: Setting | None = Setting(first.neighbors, rank)
    while setting is not None:
        setting = first.finer_than(setting, "the difference between these log-likelihoods")
        found = {name: _like(fitted, model, setting) for name, fitted in fits.items()}
        if _is_settled((after := _differences(found)) - before, after):
            break
        before = after
    return found


def _differences(fits: Fits) -> Floats:
    """Of each log-likelihood from the highest. An unbounded variogram has only a restricted one."""
    restricted = any(fitted.problem.process.is_intrinsic for fitted in fits.values())
    logliks = np.array([one.loglik if restricted else one.full_loglik for one in fits.values()])
    return np.nan_to_num(logliks - np.fmax.reduce(logliks), nan=-1e300)


def _is_settled(errors: Floats, differences: Floats) -> bool:
    """Within a quarter of what a parameter costs in AIC, and 5% of a larger difference."""
    return bool(np.all(np.abs(errors) <= 0.25 + 0.05 * np.abs(differences)))


def _like(fitted: Fitted, model: Fitted, setting: Setting | None) -> Fitted:
    """With another's solver. An automatic one takes this ``setting``, or else becomes exact."""
    problem, own = fitted.problem, fitted.solver
    if problem.process.strata != model.problem.process.strata:
        model = fitted
    if not isinstance(model.solver, Automatic):
        if model is fitted or _has_same_blocks(own, model.solver):
            return fitted
        approximation = model.problem.approximation if _blocks(model.solver).size else "exact"
    else:
        approximation = "auto" if setting else "exact"
    arguments = problem.sites, problem.noise, approximation, *model.neighbours_chosen_at
    solver = make_solver(model.problem.process, *arguments, problem.mean.scattered)
    if isinstance(solver, Automatic) and setting:
        solver = solver.with_setting(setting._replace(rank=0))
    solver = replace(solver, structure=problem.process.structure, jitter=own.jitter)
    if isinstance(solver, BlockVecchia):
        solver = replace(solver, metric=fitted.values)
    if isinstance(solver, Automatic) and setting:
        solver = replace(solver, chosen_at=fitted.values, shortfall=0.0).with_setting(setting)
    return replace(fitted, known_solver=solver, known_loglik=None)


def _blocks(solver: Solver) -> Floats:
    return np.asarray(getattr(solver, "blocks", ()))


def _has_same_blocks(first: Solver, second: Solver) -> bool:
    return np.array_equal(_blocks(first), _blocks(second))
