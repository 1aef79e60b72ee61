"""Random intercepts: when they can be estimated, and when they must be columns of the mean.

A solver that sees all the rows of a level together adds its variance to their covariance, which
costs nothing however many levels there are. Vecchia's does not see scattered levels so.
"""

import numpy as np
import pandas as pd

from mbgeo.errors import DataError, ModelError, TooLargeError, listing
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.parameters import Estimate
from mbgeo.kernels.process import Process
from mbgeo.solvers.dense import MAX_EXACT
from mbgeo.solvers.low_rank import Intercepts
from mbgeo.solvers.ordering import quick_tree

_NEIGHBOURS = 80
_MOST_LEVELS = 2000


def require_estimable_groups(process: Process, sites: Locations) -> None:
    own = np.arange(sites.size) if sites.sample is None else sites.sample
    free_nugget = all(isinstance(nugget, Estimate) for nugget in process.nuggets)
    for name, variance, is_slope, labels in zip(
        process.group_names, process.groups, process.are_slopes, sites.groups or (), strict=True
    ):
        if isinstance(variance, Estimate) and variance.prior is None:
            levels, pairs = len(np.unique(labels)), len(np.unique(np.c_[labels, own], axis=0))
            if levels < 2:
                raise DataError(f"The grouping {name!r} has one level, which the intercept is.")
            if free_nugget and not is_slope and levels == pairs == len(np.unique(own)):
                raise ModelError(
                    f"The grouping {name!r} has a level for each site, as the nugget has. Leave it "
                    "out, or pass nugget=0."
                )


def scattered(process: Process, sites: Locations, *, may_be_exact: bool) -> tuple[Intercepts, ...]:
    """The groupings whose levels lie thinly among other rows.

    If they have too many levels, there are none where the solver may yet become the exact one.
    """
    points = np.column_stack(sites.axes)
    if len(sites.axes) > max(term.dimension_of(sites) for term in process.terms()):
        points = points / (np.ptp(points, axis=0) + 1e-300)  # time has a unit of its own
    terms = tuple(
        Intercepts(k, int(labels.max()) + 1)
        for k, labels in enumerate(sites.groups or ())
        if _share_scattered(points, labels) > 0.25
    )
    if (levels := sum(term.levels for term in terms)) <= _MOST_LEVELS:
        return terms
    if may_be_exact:
        return ()
    raise TooLargeError(
        f"The levels of {listing(process.group_names[term.grouping] for term in terms)} are "
        f"scattered widely. Vecchia's approximation takes up to {_MOST_LEVELS:,} such levels, not "
        f"{levels:,}. Merge some, or use approximation='exact' on up to {MAX_EXACT:,} rows."
    )


def _share_scattered(points: np.ndarray, labels: np.ndarray) -> float:
    """The share of rows whose group lies thinly among many other rows."""
    groups = pd.DataFrame(points).groupby(labels)
    centres, sizes = groups.median(), groups.size().to_numpy()
    away = np.linalg.norm(points - centres.loc[labels].to_numpy(), axis=1)
    radius = pd.Series(away).groupby(labels).median().to_numpy()
    around = quick_tree(points).query_ball_point(centres.to_numpy(), radius, return_length=True)
    return float(sizes[around > 0.75 * sizes + _NEIGHBOURS].sum() / len(points))
