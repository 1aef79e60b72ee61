"""Data under which a coefficient is infinite: separated counts, and wholly censored levels."""

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.data.cells import describe_cells
from mbgeo.errors import DataError, listing
from mbgeo.families.by_variable import by_family
from mbgeo.problems.checks import require_some_events
from mbgeo.problems.problem import Problem

_SPANNED = 1e-10


def error(problem: Problem, directions: Floats) -> DataError:
    """Name the levels or cells, or else the terms, that diverge in these directions."""
    require_some_events(problem)  # the simplest cause
    rows = problem.dataset.rows
    moves = np.abs(problem.response.design @ directions).max(axis=1)
    exact = moves > 1e-4 * moves.max()
    claims = {f"{problem.response_name} is always zero": exact & (rows.response == 0)}
    if problem.family.has_trials:
        claims["every trial is a success"] = exact & (rows.response == rows.trials)
    causes, covered = describe_cells(problem.dataset, claims)
    if (rest := exact & ~covered).any():
        spread = rows.design.matrix[:, problem.mean.free].std(axis=0)
        sizes = np.abs(problem.mean.basis.to_coefficients @ directions).max(axis=1) * spread
        names = np.array(problem.mean.names)[problem.mean.free][sizes >= 0.05 * sizes.max()]
        causes.append(f"{listing(names.tolist())} predicts {rows.describe(rest)} exactly")
    return DataError(
        f"Perfect separation: {'; '.join(causes)}, so a coefficient is infinite. Merge or drop "
        "that level or term, or give the coefficients a normal prior and use sample()."
    )


def require_measured_trend(problem: Problem, prior_rows: Floats) -> None:
    """A trend that only one-sided limits see may run off to infinity."""
    from scipy.optimize import linprog

    design, limits = problem.response.design[: problem.size], problem.limits
    sides = np.zeros(problem.size)
    sides[limits.rows] = np.subtract(*1.0 * np.isinf(limits.ends[::-1]))
    rows = problem.dataset.rows
    for family, own in by_family(problem.family, problem.stratum):
        if not family.is_gaussian:  # a zero bounds its predictor from one side, as a limit does
            y = rows.response[own]
            sides[own] = 1.0 * (family.has_trials & (y == rows.trials[own])) - (
                y == family.support.lower
            )
    held = np.vstack([design[sides == 0], prior_rows[:, :-1]])
    held /= np.linalg.norm(held, axis=1, keepdims=True) + 1e-300
    sizes, directions = np.linalg.eigh(held.T @ held)
    loose = directions[:, sizes < _SPANNED]
    outward = (sides[:, None] * design @ loose)[sides != 0]
    if (
        loose.size
        and linprog(-outward.sum(axis=0), -outward, 0 * outward[:, 0], bounds=(-1, 1)).fun < -1e-6
    ):
        unheld = np.abs(design @ loose).max(axis=1) > 1e-6
        if problem.family.is_mixed:
            raise DataError(
                f"The trend predicts the zeros, ones or limits in {rows.describe(unheld)} exactly, "
                "so a coefficient is infinite. Merge or drop that level or term."
            )
        claims = {
            "every value is below its limit": unheld & (sides < 0),
            "every value is above its limit": unheld & (sides > 0),
        }
        causes = "".join(f": {cause}" for cause in describe_cells(problem.dataset, claims)[0])
        raise DataError(
            f"No measured value holds the trend in {problem.dataset.rows.describe(unheld)}, which "
            f"are all censored{causes}. So a coefficient is infinite. Merge or drop that level "
            "or term, or give the coefficients a normal prior and use sample()."
        )
