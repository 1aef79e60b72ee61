"""How much of the variance among the rows each part of a model accounts for."""

import jax
import numpy as np
import pandas as pd

from mbgeo.analysis.residuals import trend_at_rows
from mbgeo.arrays import Array, bucket, spread
from mbgeo.fitting.fitted import Fitted
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.process import Process
from mbgeo.parallel import checked

_MOST_SITES = 512


def of_variance(fitted: Fitted) -> pd.Series:
    """For each stratum or variable. Each variance is tried alone, on a spread of the rows."""
    problem, process, values = fitted.problem, fitted.problem.process, fitted.values
    trend, found = trend_at_rows(fitted) - problem.dataset.rows.design.offset, []
    for stratum, name in enumerate(process.strata):
        prefix, rows = f"{name}." * (len(process.strata) > 1), problem.stratum == stratum
        units = problem.unit[rows][spread(int(rows.sum()), _MOST_SITES)]
        parts = {"trend": float(np.var(trend[rows], ddof=1))}
        for index in np.flatnonzero(process.is_variance):
            slot = process.slots[index]
            is_shared = slot.field in ("group", "random slope")
            if slot.field != "smooth" and (is_shared or slot.stratum == stratum):
                # The others are all but removed: at zero a coregionalisation has no root.
                others = process.is_variance & (np.arange(len(values)) != index)
                alone = process.at(values * np.where(others, 1e-30, 1))
                label = slot.name.replace(prefix, "", 1).removesuffix(".variance")
                label = "field" if label in ("variance", "slope") else label
                parts[label] = _expected_variance(alone, problem.sites.take(units))
        if problem.noise[units].any():
            parts["known noise"] = float(problem.noise[units].mean())
        found.append(pd.Series(parts).add_prefix(prefix) / sum(parts.values()))
    return pd.concat(found).rename("share")


@checked
@jax.jit
def _covariance(process: Process, sites: Locations) -> Array:
    return process.covariance(sites.as_rows(), sites.as_columns())


def _expected_variance(process: Process, sites: Locations) -> float:
    """That of the sample, which a field of long range leaves well below its sill."""
    count = sites.size
    covariance = np.asarray(_covariance(process, sites.padded(bucket(count))))[:count, :count]
    shared = (covariance.diagonal().mean() - covariance.mean()) * count / (count - 1)
    return float(shared + np.mean(process.nugget(sites)))
