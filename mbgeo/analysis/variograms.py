"""A fitted model's variogram, beside the empirical one and those of simulated data."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mbgeo.analysis import imputation, replicates, variables
from mbgeo.analysis.kriging import thinned_draws
from mbgeo.arrays import Floats, Seed, chunks, generator, require_float64
from mbgeo.data import tables
from mbgeo.errors import ModelError, check_between, check_choice, check_count, listing
from mbgeo.fitting.empirical import Empirical, spreads
from mbgeo.fitting.fitted import Fitted
from mbgeo.fitting.least_squares import VariogramFitting
from mbgeo.kernels.locations import Locations, unit_vector
from mbgeo.outputs.pairs import Envelope
from mbgeo.problems import empirical_links
from mbgeo.problems.problem import Problem
from mbgeo.progress import tracked
from mbgeo.variography.least_squares import model_curves


class Heading(NamedTuple):
    """Along which a variogram is followed: a direction in space, at one lag in time."""

    direction: Any
    time_lag: float


def semivariance(
    fitted: Fitted,
    distance: ArrayLike,
    direction: Any = 0.0,
    stratum: Any = None,
    time_lag: float = 0.0,
) -> Floats:
    """The fitted variogram, with the nugget at every distance above zero."""
    heading = Heading(direction, time_lag)
    return _at(
        distance, heading, partial(_curves, fitted.problem, fitted.values[None], heading, stratum)
    )


def cross_semivariance(
    fitted: Fitted,
    distance: ArrayLike,
    first: str | None = None,
    second: str | None = None,
    direction: Any = 0.0,
    time_lag: float = 0.0,
) -> Floats:
    """That of one of several variables, or the cross-variogram of two."""
    problem = fitted.problem
    check_choice("A variable", first, problem.variables)
    [a], [b] = variables.chosen(problem, first), variables.chosen(problem, second or first)
    heading = Heading(direction, time_lag)
    return _at(
        distance, heading, partial(_cross_curves, problem, fitted.values[None], heading, a, b, 0.0)
    )


def _at(distance: ArrayLike, heading: Heading, curves: Callable[[Floats], Floats]) -> Floats:
    distances = np.asarray(distance, dtype=float)
    return np.where(
        (distances == 0) & (heading.time_lag == 0),
        0.0,
        curves(distances.ravel())[0].reshape(distances.shape),
    )


def _lags(problem: Problem, heading: Heading, distances: Floats) -> tuple[Floats, ...]:
    require_float64()
    vector = unit_vector(heading.direction, problem.dataset.coordinates.dimension)
    axes = tuple(np.outer(vector, distances)[..., None])
    if problem.dataset.time is None:
        if heading.time_lag:
            raise ModelError("time_lag needs a model with time=.")
        return axes
    return (*axes, heading.time_lag + 0 * axes[0])


def _curves(
    problem: Problem, samples: Floats, heading: Heading, stratum: Any, distances: Floats
) -> Floats:
    """A curve for each parameter vector."""
    process, index = problem.process, None
    if len(process.strata) > 1:
        check_choice("stratum", tables.level_name(stratum), process.strata)
        index = np.full((len(distances), 1), process.strata.index(tables.level_name(stratum)))
    return model_curves(process, samples, Locations(_lags(problem, heading, distances), index))[0]


def _cross_curves(
    problem: Problem,
    samples: Floats,
    heading: Heading,
    a: int,
    b: int,
    ratio: float,
    distances: Floats,
) -> Floats:
    """With a ``ratio`` of the two variables' spreads, these are pseudo cross-variograms."""
    first, second, weight = (np.full((len(distances), 1), each) for each in (a, b, ratio))
    axes = _lags(problem, heading, distances)
    lags = Locations(axes, first, plus=Locations((), second), weight=weight)
    return model_curves(problem.process, samples, lags)[0]


def gaussian_data(fitted: Fitted) -> Problem:
    """The data whose empirical variogram the fitted one can be compared with."""
    problem = fitted.problem
    if problem.has_limits:
        problem = imputation.completed(fitted)
    return empirical_links.as_problem(problem).at_exponent(_exponent(fitted))


def _exponent(fitted: Fitted) -> float | None:
    exponent = fitted.problem.family.at(fitted.values).exponent
    return None if exponent is None else float(exponent)


def empirical_of(fitted: Fitted) -> Empirical:
    if isinstance(fitted.method, VariogramFitting):
        return fitted.method.empirical
    return Empirical.of(gaussian_data(fitted))


def _shares_scale(empirical: Empirical, fitted: Fitted) -> bool:
    return bool(empirical.problem.family.exponent == _exponent(fitted))


def plot(empirical: Empirical, fits: Mapping[str, Fitted], ax: Any) -> Any:
    """The semivariances under each fit's curve, which for a posterior has its 95% band."""
    from mbgeo.plots import variograms

    if not all(_shares_scale(empirical, fitted) for fitted in fits.values()):
        raise ModelError("These variograms have different transforms: plot each on its own.")
    distances = empirical.binning.cutoff * np.linspace(1e-2, 1, 192) ** 2

    def band(fitted: Fitted, row: pd.Series) -> Floats:
        curves = _expected(empirical, fitted, thinned_draws(fitted, 256), row, distances)
        return np.quantile(curves, [0.5, 0.025, 0.975], axis=0) if fitted.is_posterior else curves

    def curves(row: pd.Series) -> dict[str, Floats]:
        return {name: band(fitted, row) for name, fitted in fits.items()}

    return variograms.binned(empirical.table(), empirical.labels, distances, curves, ax)


def _expected(
    empirical: Empirical, fitted: Fitted, samples: Floats, row: pd.Series, distances: Floats
) -> Floats:
    """What the semivariances should be, in the panel that a row of their table lies in."""
    problem, bins, direction = fitted.problem, empirical.bins, row.get("direction", 0.0)
    heading = Heading(direction, row.get("time_lag", 0.0))
    # A term that multiplies a column shows at the mean square of that.
    scales, slots = problem.space.scales, enumerate(problem.process.slots)
    samples = samples * [scales.size_of(k) if slot.role.is_variance else 1 for k, slot in slots]
    if problem.variables and not empirical.problem.variables:
        own = _variable_named(problem, empirical.problem.response_name)
        curves = _cross_curves(problem, samples, heading, own, own, 0.0, distances)
        return curves + np.average(bins.noise, weights=bins.pairs)
    if problem.variables != empirical.problem.variables:
        raise ModelError("A variogram needs fits of its own variables, in the same order.")
    if not problem.variables:
        curves = _curves(problem, samples, heading, row.get("stratum"), distances)
        if direction == "vertical":  # a curve past the depth of the data would squeeze the panel
            depth = np.ptp(empirical.problem.dataset.points[:, 2])
            curves = np.where(distances <= depth, curves, np.nan)
        noise = np.average(bins.noise, weights=bins.pairs)
        return curves + empirical_links.scatter(problem, samples) + noise
    a, b = (problem.variables.index(row[which]) for which in ("first", "second"))
    spread, chosen = spreads(empirical.problem), (bins.stratum == a) & (bins.other == b)
    ratio = row["pseudo"] * spread[b] / spread[a]
    curves = _cross_curves(problem, samples, heading, a, b, ratio, distances)
    return curves + np.average(bins.noise[chosen], weights=bins.pairs[chosen])


def _variable_named(problem: Problem, response: str) -> int:
    """The position of the variable with that left side."""
    responses = [part.formula.response_name for part in problem.stacked.parts.values()]
    if responses.count(response) != 1:
        raise ModelError(f"This variogram is of {response}, but the fit of {listing(responses)}.")
    return responses.index(response)


def envelope(
    empirical: Empirical, fitted: Fitted | None, count: int, level: float, seed: Seed
) -> Envelope:
    """The semivariances among those of data simulated from a model, or else permuted."""
    check_count("replicates", count, 19)
    rng = generator(seed)
    if fitted is None:
        permuted = partial(_permuted, empirical.problem, rng=rng)
        return envelope_of(empirical, permuted, count, level, "permutations")
    own, other = empirical.problem.dataset, gaussian_data(fitted).dataset
    if not (
        np.array_equal(own.points, other.points)
        and np.allclose(own.rows.response, other.rows.response)
        and _shares_scale(empirical, fitted)
    ):
        raise ModelError(
            "An envelope needs a fit to this variogram's sites, response and transform."
        )
    kind = f"data simulated from the {fitted.method.name} model"
    simulated = partial(replicates.for_variogram, fitted, rng=rng)
    return envelope_of(empirical, simulated, count, level, kind)


def _permuted(problem: Problem, count: int, rng: np.random.Generator) -> Floats:
    # Only in units of their own spread can rows of unequal noise change places.
    spread, stratum = problem.weighed_noise.weights[:, None] ** -0.5, problem.dataset.rows.stratum
    residuals = np.tile(problem.residuals / spread, count)
    for rows in [np.s_[:]] if stratum is None else [stratum == s for s in np.unique(stratum)]:
        residuals[rows] = rng.permuted(residuals[rows], axis=0)
    return spread * residuals + problem.response.offset[: len(residuals), None]


def envelope_of(
    empirical: Empirical, simulated: Callable[[int], Floats], count: int, level: float, kind: str
) -> Envelope:
    """``simulated`` gives so many more responses, as columns, each time that it is called."""
    check_between("level", level, upper=1)
    gammas = []
    for rows in tracked(chunks(count, 32), "Envelope"):
        replicated = replace(empirical.problem, replicates=simulated(rows.stop - rows.start))
        gammas.append(empirical.bins_of(replicated.residuals).gamma)
    curves = np.concatenate(gammas, axis=1).T
    return Envelope(empirical.table(), curves, level, kind, empirical.labels)
