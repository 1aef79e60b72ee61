"""When random intercepts can be estimated."""

import numpy as np
import pandas as pd

from mbgeo.errors import DataError, ModelError
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.parameters import Estimate
from mbgeo.kernels.process import Process
from mbgeo.solvers.ordering import quick_tree

_NEIGHBOURS = 80


def require_estimable_groups(process: Process, sites: Locations, *, exact: bool) -> None:
    own = np.arange(sites.size) if sites.sample is None else sites.sample
    free_nugget = all(isinstance(nugget, Estimate) for nugget in process.nuggets)
    for name, variance, labels in zip(
        process.group_names, process.groups, sites.groups or (), strict=True
    ):
        if isinstance(variance, Estimate) and variance.prior is None:
            levels, pairs = len(np.unique(labels)), len(np.unique(np.c_[labels, own], axis=0))
            if levels < 2:
                raise DataError(f"The grouping {name!r} has one level, which the intercept is.")
            if free_nugget and levels == pairs == len(np.unique(own)):
                raise ModelError(
                    f"The grouping {name!r} has a level for each site, as the nugget has. Leave it "
                    "out, or pass nugget=0."
                )
        if not exact and _share_scattered(np.column_stack(sites.axes), labels) > 0.25:
            raise ModelError(
                f"The levels of {name!r} are scattered widely, and Vecchia's approximation "
                f"sees only near rows together. Put C({name}) in the formula, or use "
                "approximation='exact'."
            )


def _share_scattered(points: np.ndarray, labels: np.ndarray) -> float:
    """The share of rows whose group lies thinly among many other rows."""
    groups = pd.DataFrame(points).groupby(labels)
    centres, sizes = groups.median(), groups.size().to_numpy()
    away = np.linalg.norm(points - centres.loc[labels].to_numpy(), axis=1)
    radius = pd.Series(away).groupby(labels).median().to_numpy()
    around = quick_tree(points).query_ball_point(centres.to_numpy(), radius, return_length=True)
    return float(sizes[around > 0.75 * sizes + _NEIGHBOURS].sum() / len(points))
