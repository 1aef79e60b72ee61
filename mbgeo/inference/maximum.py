"""Maximum likelihood, full or restricted."""

from typing import NamedTuple

import numpy as np

from mbgeo.arrays import Flags, Floats
from mbgeo.inference import search
from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.optimiser import Optimum
from mbgeo.inference.search import Effort
from mbgeo.inference.space import Space
from mbgeo.solvers.regression import Regression

_NEARBY = 0.4  # in log range: how far a pilot's optimum may lie from the best peak
_FEW_ROWS = 250  # up to which chance often puts the highest peak on a limit of the search


class Estimates(NamedTuple):
    """For each replicate: the parameter vector, the objective there, and whether it converged."""

    values: Floats
    objective: Floats
    converged: Flags
    regression: Regression | None = None  # of the trend, where the objective needed it
    effort: Floats | None = None  # each one's share of the work, where they differ


def maximise(likelihood: Likelihood, space: Space, *, replicated: bool = False) -> Estimates:
    """The global optimum for each replicate. ``replicated`` data share a finer first scan."""
    likelihood = likelihood.profiling(space.is_scalable)
    return scaled(likelihood, space, _search(likelihood, space, replicated))


def survey(likelihood: Likelihood, space: Space) -> Floats:
    """Parameter vectors near the global optimum, as cheaply as they can be had."""
    return maximise(likelihood.cheaper(space) or likelihood, space).values


def refine(
    likelihood: Likelihood, space: Space, starts: Floats, *, sweep: bool = False
) -> Estimates:
    """The optimum from one start for each replicate; with ``sweep``, the best of its neighbours."""
    likelihood = likelihood.profiling(space.is_scalable)
    best = search.descend(likelihood, space, space.point(starts), np.arange(len(starts)))
    return scaled(likelihood, space, _best_nearby(likelihood, space, best) if sweep else best)


def _best_nearby(likelihood: Likelihood, space: Space, best: Optimum) -> Optimum:
    best = search.sweep_ranges(likelihood, space, best, _NEARBY)
    return search.follow_ridges(likelihood, space, best, np.arange(len(best.value)))


def _search(likelihood: Likelihood, space: Space, replicated: bool) -> Optimum:
    everyone = np.arange(count := likelihood.replicates)
    if not space.dimension:
        return Optimum(
            np.empty((count, 0)), np.zeros(count), np.empty((count, 0, 0)), everyone >= 0
        )
    if cheaper := likelihood.cheaper(space):
        best = search.descend(
            likelihood, space, _search(cheaper, space, replicated).point, everyone
        )
        if np.isfinite(best.value).all():
            return _best_nearby(likelihood, space, best)
    best = _search_inside(likelihood, space, replicated)
    is_small = likelihood.solver.count <= _FEW_ROWS
    return search.explore_limits(likelihood, space, best) if is_small else best


def _search_inside(likelihood: Likelihood, space: Space, replicated: bool) -> Optimum:
    everyone, dimension = np.arange(likelihood.replicates), space.dimension
    thorough = Effort(candidates=16 * dimension, descents=1 + dimension)
    if search.has_several_peaks(space):
        best = search.explore(likelihood, space, thorough, everyone, None)
        best = search.sweep_ranges(likelihood, space, best, np.inf)
        return search.swap_terms(likelihood, space, best)
    quick = Effort(candidates=(60 if replicated else 1) * dimension, descents=1)
    best = search.explore(likelihood, space, quick, everyone, None)
    if (doubtful := search.is_doubtful(space, best)).any():
        # After the finer scan, little is left for further descents to find.
        second = thorough._replace(descents=1) if replicated else thorough
        best = search.explore(likelihood, space, second, everyone[doubtful], best)
    return best


def scaled(likelihood: Likelihood, space: Space, best: Optimum) -> Estimates:
    """Evaluate the final points, and give their variances the optimal overall scale."""
    values = space.values(best.point)
    objective, factors, fit = likelihood.regress(
        values, np.arange(len(values)) % likelihood.replicates
    )
    fit = fit._replace(covariance=fit.covariance * factors[..., None])
    return Estimates(space.rescaled(values, factors[:, 0]), objective[:, 0], best.converged, fit)
