"""New responses at the sites of the data."""

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.families import boxcox
from mbgeo.fitting.fitted import Fitted
from mbgeo.problems import empirical_links
from mbgeo.problems.problem import Problem
from mbgeo.refusals import refuse
from mbgeo.solvers.base import JITTER, Solver


def responses(
    problem: Problem,
    solver: Solver,
    values: Floats,
    trend: Floats,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """As ``(rows, count)``, for a parameter vector and the coefficients of the centred response.

    Gaussian ones are uncensored, and on the scale of any transform. Smooths are drawn anew.
    """
    refuse(*problem.features & {"mixed families"}, "replicates")
    response, family = problem.response, problem.family.at(values)
    if not family.is_gaussian:  # the field has no noise to keep it regular
        solver = solver.for_drawing(JITTER)
    field = solver.colour(values, rng.standard_normal((count, problem.size)).T)
    mean = (
        response.design @ response.with_new_smooths(trend, values, count, rng)
        + response.offset[:, None]
    )[: problem.dataset.count]
    if family.is_gaussian:
        return field + mean
    means = family.inverse_link(field[problem.unit] + mean)
    return family.draw(rng, means, problem.dataset.rows.trials[:, None])


def for_variogram(fitted: Fitted, count: int, rng: np.random.Generator) -> Floats:
    """Replicates on the scale of the fitted model's empirical variogram, as ``(rows, count)``."""
    problem, response, samples = fitted.problem, fitted.problem.response, fitted.samples
    chosen = rng.integers(len(samples), size=count) if fitted.is_posterior else np.zeros(1, int)
    parts = []
    for values, trend in zip(samples[chosen], fitted.trends[chosen], strict=True):
        drawn = responses(problem, fitted.solver, values, trend, count // len(chosen), rng)
        if problem.has_free_exponent and fitted.is_posterior:
            own, shown = response.exponent(values), response.exponent(fitted.values)
            drawn = boxcox.convert(drawn, own, shown, response.log_pivot)
        parts.append(drawn)
    joined = np.concatenate(parts, axis=1)
    return joined if problem.family.is_gaussian else empirical_links.of(problem, joined)[0]


def with_response(
    problem: Problem, drawn: Floats, values: Floats, rng: np.random.Generator
) -> Problem:
    """A problem with latent values, given one of ``responses`` and censored as its data were."""
    if not problem.family.is_censored:
        return problem.with_response(drawn)
    measured = problem.family.at(values).inverse_link(drawn, problem.response.log_pivot)
    return problem.with_limits(problem.censoring.apply(measured, rng))
