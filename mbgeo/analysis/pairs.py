"""Other views of the pairs behind a variogram: the cloud and the map."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mbgeo.errors import ModelError
from mbgeo.fitting.empirical import Empirical
from mbgeo.kernels.locations import TIME, Locations
from mbgeo.outputs.pairs import MAX_CLOUD, Cloud, VariogramMap
from mbgeo.variography.pairs import close_pairs


def cloud(empirical: Empirical) -> Cloud:
    problem, binning = empirical.problem, empirical.binning
    dataset, residuals = problem.dataset, problem.residuals[:, 0]
    first, second = close_pairs(dataset.points, binning.cutoff, MAX_CLOUD)
    ends = (tuple(dataset.points[rows].T) for rows in (first, second))
    lag = np.column_stack(replace(binning.rings, time_edges=None).lag(*ends)[0])
    distance = np.linalg.norm(lag, axis=1)
    wanted = (distance > binning.edges[0]) | (binning.edges[0] == 0)
    if binning.directions:
        wanted &= np.any(binning.rings.cones(tuple(lag.T), distance), axis=0)
    if binning.time_edges is not None:  # the cloud is of the first class of lags in time
        times = dataset.rows.extras[TIME]
        wanted &= np.abs(times[first] - times[second]) <= binning.time_edges[0]
    if (stratum := dataset.rows.stratum) is not None:
        wanted &= stratum[first] == stratum[second]
    first, second = first[wanted], second[wanted]
    unique = dataset.rows.index.is_unique
    labels = dataset.labels.to_flat_index() if unique else np.flatnonzero(dataset.rows.kept)
    table = pd.DataFrame(
        {
            "first": labels[first],
            "second": labels[second],
            "distance": distance[wanted],
            "gamma": (residuals[first] - residuals[second]) ** 2 / 2,
        }
    )
    return Cloud(
        table, (dataset.coordinates.distance_label, f"semivariance of {problem.response_name}")
    )


def lag_map(empirical: Empirical, width: float | None) -> VariogramMap:
    problem, binning = empirical.problem, empirical.binning
    dataset = problem.dataset
    dataset.coordinates.require_planar("A variogram map")
    if dataset.coordinates.dimension < 2:
        raise ModelError("A variogram map needs two coordinates.")
    if dataset.time is not None:
        raise ModelError("A variogram map is of one time: make it from that time's rows.")
    sites = Locations.of(dataset.points, dataset.rows.stratum)
    width = binning.cutoff / 10 if width is None else width
    found = binning.map(sites, problem.residuals, problem.weighed_noise, width)
    return VariogramMap(*found, problem.response_name, dataset.coordinates.distance_label)
