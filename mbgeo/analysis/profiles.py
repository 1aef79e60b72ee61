"""Standard errors, profiles and intervals of a maximum likelihood fit."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.analysis import estimates, hypotheses
from mbgeo.analysis.coefficient_profiles import HeldCoefficients
from mbgeo.arrays import Floats
from mbgeo.errors import ModelError, check_count, suggestion
from mbgeo.fitting.fitted import Fitted
from mbgeo.kernels.parameters import Kind, Role
from mbgeo.outputs.profile import Profile
from mbgeo.progress import tracked

ANY_NUMBER = Role(Kind.EXPONENT, valid=(-np.inf, np.inf))


def standard_errors(fitted: Fitted) -> pd.Series:
    """From the observed information. NaN for a value that is fixed or on a limit."""
    problem, errors = fitted.problem, np.full(len(fitted.values), np.nan)
    if free := list(problem.process.free):
        with fitted.solver.threads():
            errors[free] = np.sqrt(fitted.peak.covariance.diagonal())
        slots = problem.process.slots
        for index in problem.space.endless_ranges(fitted.values):
            errors[[s.term == slots[index].term and s.role.is_variance for s in slots]] = np.nan
    return estimates.by_name(problem, errors)


def interval(fitted: Fitted, name: str, level: float) -> tuple[float, float]:
    """The likelihood-ratio interval of one parameter."""
    with fitted.solver.threads():
        return fitted.peak.interval(_index(fitted, name), level)


def intervals(fitted: Fitted, level: float, coefficients: Sequence[str] = ()) -> pd.DataFrame:
    names, held = (
        [slot.name for slot in fitted.problem.process.free_slots],
        HeldCoefficients(fitted),
    )
    ends = [interval(fitted, name, level) for name in tracked(names, "Profiles")]
    ends += [held.interval(name, level) for name in tracked(coefficients, "Profiles")]
    return pd.DataFrame(
        ends, index=[*names, *coefficients], columns=["lower", "upper"], dtype=float
    )


def profile(fitted: Fitted, names: Sequence[str], values: Any, points: int) -> Profile:
    """The profile of one or two parameters, at ``values`` or else across each one's interval."""
    if not 1 <= len(set(names)) == len(names) <= 2:
        raise ModelError("A profile takes one parameter, or two different ones.")
    check_count("points", points, 3)
    process, held = fitted.problem.process, HeldCoefficients(fitted)
    coefficients = [n for n in names if n in fitted.problem.mean.names and n not in process.names]
    if hypotheses.coefficient_names(fitted.problem, coefficients):
        fitted = held.fitted
    indices = {name: _index(fitted, name) for name in names if name not in coefficients}
    if values is None:
        axes = [_span(fitted, n, points) if n in indices else held.span(n, points) for n in names]
    else:
        axes = [np.ravel(axis).astype(float) for axis in ([values] if len(names) == 1 else values)]
    if len(axes) != len(names):
        raise ModelError("values must hold one array for each parameter.")
    for name, axis in zip(names, axes, strict=True):
        role = process.slots[indices[name]].role if name in indices else ANY_NUMBER
        for value in axis:
            role.check(name, value)
    grid = np.column_stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])
    with fitted.solver.threads():
        if coefficients:
            logliks: Any = [
                held.loglik(dict(zip(names, row, strict=True))) for row in grid.tolist()
            ]
        else:
            logliks = fitted.peak.along(list(indices.values()), grid)
    table = pd.DataFrame(grid, columns=names).assign(loglik=logliks)
    labels = [estimates.axis_label(fitted.problem, name) for name in names]
    best = [
        fitted.values[indices[n]] if n in indices else estimates.coefficients(fitted)[n]
        for n in names
    ]
    ends = held.interval if coefficients else partial(interval, fitted)
    return Profile(table, fitted.method.name, pd.Series(best, labels), fitted.loglik, ends)


def _index(fitted: Fitted, name: str) -> int:
    process = fitted.problem.process
    free = [process.names[index] for index in process.free]
    if name not in free:
        advice = suggestion(name, free + fitted.problem.mean.names)
        raise ModelError(f"{name!r} is not an estimated parameter. {advice}")
    return process.names.index(name)


def _span(fitted: Fitted, name: str, points: int) -> Floats:
    space, index = fitted.problem.space, _index(fitted, name)
    k, estimate = space.process.free.index(index), fitted.values[index]
    lower, upper = interval(fitted, name, 0.995)
    if space.linear[k] or (lower == 0 and space.variances[k]):
        return np.linspace(lower, upper if np.isfinite(upper) else 10 * estimate, points)
    upper = min(upper, 30 * estimate, space.most[k] if not space.variances[k] else np.inf)
    return np.geomspace(lower or estimate / 30, upper, points)
