"""What a problem must satisfy before anything is estimated."""

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats
from mbgeo.data.areas import SUPPORT
from mbgeo.data.rows import Rows
from mbgeo.errors import DataError, ModelError, TooLargeError
from mbgeo.families.by_variable import by_family
from mbgeo.means.groups import require_estimable_groups
from mbgeo.problems.problem import Problem
from mbgeo.problems.specification import repeated_sites
from mbgeo.refusals import refuse
from mbgeo.solvers.choice import require_exact_size

_MOST_EXACT_NODES = 40_000


def checked(problem: Problem) -> Problem:
    process, mean = problem.process, problem.mean
    refuse(*problem.features)
    require_within_support(problem, problem.dataset.rows)
    if problem.has_free_exponent and np.isfinite(mean.spread).any():
        raise ModelError("A known mean or a prior on a coefficient needs a fixed Box-Cox exponent.")
    if process.is_intrinsic and (mean.basis.constant is None or mean.has_priors):
        raise ModelError("An unbounded variogram needs an unknown intercept, with no prior.")
    if problem.family.is_gaussian:
        _require_noise_where_sites_repeat(problem)
    if problem.is_exact:
        _require_exact_size(problem)
    if process.groups:
        require_estimable_groups(process, problem.sites)
    if process.free:
        require_estimable(problem)
    return problem


def require_within_support(problem: Problem, rows: Rows) -> None:
    for k, (family, own) in enumerate(by_family(problem.family, rows.stratum)):
        name = problem.variables[k] if problem.family.is_mixed else problem.response_name
        is_own = np.zeros(len(rows.response), dtype=bool)
        is_own[own] = True
        _require_none(
            family.faults(rows.response, rows.trials), is_own, rows, name, family.description
        )


def require_amounts(positive: Problem, rows: Rows) -> None:
    """The values of a hurdle, given the problem of its positive ones."""
    faults = positive.family.support._replace(includes_lower=True).faults(rows.response)
    _require_none(faults, np.isfinite(rows.response), rows, positive.response_name, "a hurdle")


def _require_none(
    faults: dict[str, Flags], among: Flags, rows: Rows, name: str, family: str
) -> None:
    for fault, where in faults.items():
        if (where & among).any():
            raise DataError(
                f"{name} {fault} in {rows.describe(where & among)}, which {family} cannot take."
                + _advice(rows.response[among])
            )


def _advice(y: Floats) -> str:
    """A family that would take these values."""
    if (y < 0).any():
        return " The families 'gaussian' and 'student_t' take any number."
    if (y == y.round()).all():
        return " The families 'poisson', 'negative_binomial' and 'tweedie' take these values."
    if y.all():
        return " The family 'gamma' takes any positive amount."
    return " The families 'tweedie' and Hurdle('gamma') take amounts with zeros."


def _require_noise_where_sites_repeat(problem: Problem) -> None:
    rows = problem.dataset.rows
    without_nugget = np.array([nugget == 0 for nugget in problem.process.nuggets])
    without_nugget &= [
        problem.family.of_variable(k).is_gaussian for k in range(len(without_nugget))
    ]
    if not (noiseless := without_nugget[problem.stratum] & (rows.noise == 0)).any():
        return
    repeated = repeated_sites(problem.dataset, noiseless)
    if rows.support is not None:  # different shapes may share a centre
        shapes = pd.DataFrame(np.c_[rows.coordinates, rows.extras[SUPPORT]])
        repeated &= shapes.duplicated(keep=False).to_numpy()
    if repeated.any():
        raise DataError(
            f"Sites repeat in {rows.describe(repeated)}, which a nugget of 0 cannot explain. "
            "Estimate the nugget, or average those rows."
        )


def _require_exact_size(problem: Problem) -> None:
    support = problem.dataset.rows.support
    if support is not None and problem.size * support.shape[1] > _MOST_EXACT_NODES:
        raise TooLargeError(
            f"{problem.size:,} rows of {support.shape[1]} points each are past the exact solver's "
            f"limit of {_MOST_EXACT_NODES:,} points. Lower area_points, or use "
            "approximation=Vecchia()."
        )
    require_exact_size(problem.size)


def require_estimable(problem: Problem) -> None:
    """Refuse data that cannot say anything about a covariance."""
    dataset, family, name = problem.dataset, problem.family, problem.response_name
    if family.is_censored and np.isinf(problem.censoring).any(axis=0).all():
        raise DataError(
            f"Every value of {name} is censored, so the covariance has no scale. For presence and "
            "absence, use family='binomial'."
        )
    if dataset.count < (wanted := len(problem.process.free) + problem.response.fixed_rank):
        raise DataError(f"There are fewer rows than parameters: {dataset.count} rows for {wanted}.")
    has_field = any(term.is_in_space and term.roles() for term in problem.process.terms())
    for index in problem.process.free:
        axis = problem.process.axis_of(index)
        if axis is not None and not np.ptp(problem.sites.axes[axis]):
            column = dataset.axes.others[axis - dataset.coordinates.dimension]
            raise DataError(
                f"All rows have one value of {column!r}, so {problem.process.names[index]} "
                "cannot be estimated."
            )
    if has_field and not np.ptp(dataset.points, axis=0).any():
        raise DataError("All rows lie at one site, so there is no spatial structure to estimate.")
    require_some_events(problem)
    is_spread_free = set(problem.process.of_family) & set(problem.process.free)
    if family.has_trials and is_spread_free and dataset.rows.trials.max() < 2:
        raise DataError("One trial in each row shows no dispersion: use family='binomial'.")
    is_constant = (
        not family.is_gaussian
        and not family.support.is_discrete
        and not np.ptp(dataset.rows.response)
    )
    for stratum, variance in zip(problem.process.strata, problem.residual_variance, strict=True):
        if is_constant or not variance > 0:
            where = f" in stratum {stratum!r}" if stratum else ""
            raise DataError(
                f"{name} is constant{where}, or the trend explains it exactly: no variation is "
                "left to estimate a covariance from."
            )


def require_some_events(problem: Problem) -> None:
    """Refuse counts that all lie at one end of their support."""
    rows, family = problem.dataset.rows, problem.family
    if family.support.includes_lower and not rows.response.any():
        raise DataError(f"{problem.response_name} is zero in every row: there is nothing to map.")
    if family.has_trials and (rows.response == rows.trials).all():
        raise DataError("Every trial is a success: there is nothing to map.")
