"""The estimates of a fitted model, by the names that users know."""

from typing import Any

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.fitting.fitted import Fitted
from mbgeo.inference.scales import reaches
from mbgeo.kernels.locations import Table
from mbgeo.kernels.parameters import Kind
from mbgeo.problems.problem import Problem


def by_name(problem: Problem, values: Floats) -> pd.Series:
    """A parameter vector, in the order that users read."""
    return pd.Series(values[problem.process.display_order], problem.process.display_names)


def kernel(fitted: Fitted) -> Any:
    """With its parameters fixed, and what varies held to the means and bases of these data."""
    process = fitted.problem.process.at(fitted.values)
    if process.varying():
        reader = fitted.problem.dataset.auxiliary.of_kernel
        given = (one.table for one in reader.of_kind("design") if one.table)
        table = next(given, None) or Table(fitted.problem.dataset.used_rows())
        held = (k.with_terms(lambda term: term.with_reference(table)) for k in process.kernels)
        process = process.changed(kernels=tuple(held))
    return process.as_given()


def practical_ranges(fitted: Fitted) -> pd.Series:
    process, values = fitted.problem.process, fitted.values
    found = reaches(process, values).items()
    return pd.Series({process.names[i]: values[i] * reach for i, reach in found}, dtype=float)


def coefficients(fitted: Fitted) -> pd.Series:
    """Those of generalised least squares, or a posterior's means."""
    problem = fitted.problem
    if fitted.is_posterior:
        found = fitted.coefficient_draws.mean(axis=(0, 1))
    else:
        found = problem.coefficients(fitted.trends[0], fitted.values)
    return pd.Series(found, problem.mean.names, dtype=float)


def coefficient_covariance(fitted: Fitted) -> pd.DataFrame:
    mean = fitted.problem.mean
    return pd.DataFrame(mean.covariance(fitted.regression.covariance), mean.names, mean.names)


def degrees_of_freedom(fitted: Fitted) -> int:
    return len(fitted.problem.process.free) + fitted.problem.response.fixed_rank


def aic(fitted: Fitted) -> float:
    return 2 * degrees_of_freedom(fitted) - 2 * fitted.loglik


def bic(fitted: Fitted) -> float:
    count = (
        fitted.problem.dataset.count - fitted.method.restricted * fitted.problem.response.fixed_rank
    )
    return float(np.log(count) * degrees_of_freedom(fitted) - 2 * fitted.loglik)


def trend_name(problem: Problem) -> str:
    """What the trend is of."""
    family, name = problem.family_in_focus, problem.response_name
    if not family.is_gaussian:
        return f"{family.link.name} {family.mean_name} of {name}"
    scale = "" if family.exponent is None else "log" if family.exponent == 0 else "Box-Cox"
    return f"{name} ({scale} scale)" if scale else name


def axis_label(problem: Problem, name: str) -> str:
    """A parameter's name, with its unit where the coordinates have one."""
    if name not in (process := problem.process).names:
        return name
    unit = problem.dataset.coordinates.distance_label.removeprefix("distance")
    if (axis := process.axis_of(index := process.names.index(name))) is not None:
        is_time = axis == problem.dataset.coordinates.dimension and problem.dataset.time is not None
        unit = problem.dataset.time_unit if is_time else ""
    units = {Kind.LENGTH: unit, Kind.ANGLE: " (°)", Kind.TILT: " (°)"}
    return name + units.get(process.slots[index].role.kind, "")
