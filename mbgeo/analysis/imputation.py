"""The values behind detection limits."""

from dataclasses import replace
from typing import Any

import numpy as np

from mbgeo.analysis.kriging import thinned_draws
from mbgeo.arrays import Floats, Seed, generator, spread
from mbgeo.errors import ModelError, check_count
from mbgeo.fitting.fitted import Fitted
from mbgeo.outputs.layout import Layout
from mbgeo.outputs.prediction import Prediction
from mbgeo.prediction.distributions import Sample
from mbgeo.prediction.simulation import require_room
from mbgeo.problems.problem import Problem


def impute(fitted: Fitted, draws: int, seed: Seed) -> Prediction:
    """The distribution of each censored row's value, given its limits and all other rows."""
    problem = fitted.problem
    if not problem.has_limits:
        raise ModelError("No row of this model is censored, so there is nothing to impute.")
    check_count("draws", draws, 2)
    rows = problem.dataset.rows.take(problem.limits.rows)
    coordinates = replace(problem.dataset.coordinates, by_name=True)
    layout = Layout(
        rows.index[rows.kept], coordinates, rows.coordinates, rows.kept[rows.kept], None
    )
    sample = Sample(_joint_draws(fitted, draws, seed))
    error = len(sample.draws) ** -0.5
    return Prediction([sample], layout, problem.response_name, monte_carlo_error=error)


def _joint_draws(fitted: Fitted, count: int, seed: Seed) -> Floats:
    """As ``(draws, censored rows)``, on the scale of the formula's left side."""
    problem, samples, censored = fitted.problem, fitted.samples, fitted.problem.limits.rows
    require_room(count, problem.size)
    if fitted.draws is None or fitted.draws.latent is None:
        likelihood: Any = fitted.stand_in.likelihood
        vectors, rng, parts = thinned_draws(fitted, min(count, 16)), generator(seed), []
        sizes = list(map(len, np.array_split(np.arange(count), len(vectors))))
        with fitted.solver.threads():
            for values, size in zip(vectors, sizes, strict=True):
                parts.append(
                    likelihood.impute(values, fitted.stand_in.solution_at(values), size, rng)
                )
        latent, samples = np.concatenate(parts), vectors.repeat(sizes, axis=0)
    else:
        chosen = spread(len(samples), count)
        latent, samples = fitted.draws.latent.reshape(len(samples), -1)[chosen], samples[chosen]
    response = problem.response
    latent = latent + response.offset[censored]
    values = problem.family.at(samples).inverse_link(latent, response.log_pivot)
    return values.clip(*(ends[censored] for ends in problem.censoring))


def completed(fitted: Fitted) -> Problem:
    """The data with one draw in place of each limit, which a variogram needs."""
    problem = fitted.problem
    response = problem.dataset.rows.response.copy()
    response[problem.limits.rows] = _joint_draws(fitted, 50, 0)[0]
    if problem.response.transformed:
        response = response.clip(1e-6 * problem.dataset.rows.response.min(), 1e6 * response.max())
    return problem.uncensored(response)
