"""The parametric bootstrap of a point estimate."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, cast

import numpy as np
import pandas as pd

from mbgeo.analysis import replicates
from mbgeo.arrays import Floats, Seed, chunks, generator
from mbgeo.errors import MbgeoError, check_count, warn
from mbgeo.fitting.fitted import Fitted, PointMethod
from mbgeo.inference.maximum import Estimates, refine
from mbgeo.kernels.anisotropy import nearest_axis
from mbgeo.kernels.parameters import Kind
from mbgeo.parallel import on_cluster
from mbgeo.problems.marginal import marginal
from mbgeo.problems.problem import Problem


def bootstrap(
    fitted: Fitted, count: int, seed: Seed, client: Any, coefficients: Sequence[str] = ()
) -> pd.DataFrame:
    """Estimates from data simulated under the fit, one row each."""
    check_count("replicates", count, 2)
    method, problem = cast(PointMethod, fitted.method), fitted.problem
    batches = list(chunks(count, int(np.clip(method.batch_rows // problem.dataset.count, 1, 64))))
    streams = generator(seed).spawn(len(batches))
    work = [(rows.stop - rows.start, rng) for rows, rng in zip(batches, streams, strict=True)]
    shared = fitted, bool(coefficients)
    estimates = np.concatenate(on_cluster(_batch, shared, work, client, "Bootstrap"))
    if failed := int(np.isnan(estimates[:, 0]).sum()):
        warn(f"{failed} of {count} replicates could not be fitted, and are NaN.")
    trends = pd.DataFrame(estimates[:, len(fitted.values) :], columns=problem.mean.names)
    tables = [problem.label(estimates), trends[list(coefficients)]]
    return pd.concat(tables[: 1 + bool(coefficients)], axis=1).rename_axis("replicate")


def _batch(shared: tuple[Fitted, bool], work: tuple[int, np.random.Generator]) -> Floats:
    """Each replicate's parameter vector, followed by its coefficients."""
    fitted, with_trend = shared
    count, rng = deepcopy(work)  # a task that is run again starts from the same state
    problem, values = fitted.problem, fitted.values
    estimates = np.full((count, len(values) + len(problem.mean.names)), np.nan)
    with fitted.solver.threads():
        drawn = replicates.responses(problem, fitted.solver, values, fitted.trends[0], count, rng)
        if problem.is_latent:  # each replicate has pseudo-data of its own
            return np.array([_refitted(fitted, response, rng) for response in drawn.T])
        usable, replicated = problem.with_replicates(drawn, values)
        if usable.any():
            found = cast(PointMethod, fitted.method).estimate_each(fitted, replicated)
            if with_trend and found.regression is None:
                likelihood = marginal(replicated, fitted.solver, restricted=True)
                fits = likelihood.regress(found.values, np.arange(len(found.values)))[2]
                found = found._replace(regression=fits)
            estimates[usable] = _where_finite(replicated, found)
    return estimates


def _refitted(fitted: Fitted, response: Floats, rng: np.random.Generator) -> Floats:
    try:
        problem = replicates.with_response(fitted.problem, response, fitted.values, rng)
        likelihood = marginal(problem, fitted.solver, restricted=fitted.method.restricted)
    except MbgeoError:  # as when every count is zero
        return np.full(len(fitted.values) + len(fitted.problem.mean.names), np.nan)
    return _where_finite(problem, refine(likelihood, fitted.problem.space, fitted.values[None]))[0]


def _where_finite(problem: Problem, found: Estimates) -> Floats:
    trends = np.full((len(found.values), len(problem.mean.names)), np.nan)
    if found.regression is not None:
        trends = problem.coefficients(found.regression.coefficients[..., 0], found.values)
    return np.where(np.isfinite(found.objective)[:, None], np.c_[found.values, trends], np.nan)


def intervals(
    fitted: Fitted,
    level: float,
    count: int | None = None,
    seed: Seed = 0,
    client: Any = None,
    coefficients: Sequence[str] = (),
) -> pd.DataFrame:
    """Percentile intervals of the estimated parameters. An angle's surrounds its estimate."""
    process = fitted.problem.process
    if not ((slots := process.free_slots) or coefficients):
        return pd.DataFrame(columns=["lower", "upper"], dtype=float)
    draws = bootstrap(fitted, 200 if count is None else count, seed, client, coefficients)
    draws = draws[[*(slot.name for slot in slots), *coefficients]]
    for slot in slots:
        if slot.role.kind is Kind.ANGLE:
            estimate = fitted.values[process.names.index(slot.name)]
            draws[slot.name] = nearest_axis(draws[slot.name], estimate)
    return central_intervals(draws, level)


def central_intervals(draws: pd.DataFrame, level: float) -> pd.DataFrame:
    ends = np.nanquantile(draws.to_numpy(), [(1 - level) / 2, (1 + level) / 2], axis=0)
    return pd.DataFrame(np.reshape(ends, (2, -1)).T, draws.columns, ["lower", "upper"])
