"""Fitting a model to an empirical variogram."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from mbgeo.arrays import Flags, Floats
from mbgeo.errors import DataError, ModelError, check_choice, listing
from mbgeo.inference import search
from mbgeo.inference.maximum import Estimates
from mbgeo.inference.space import Space
from mbgeo.kernels.parameters import Kind
from mbgeo.kernels.process import Process
from mbgeo.variography import nugget
from mbgeo.variography.empirical import Binning, Bins
from mbgeo.variography.least_squares import WEIGHTS, LeastSquares, bin_lags, model_curves


class Curves(NamedTuple):
    """Each array has a row for each replicate."""

    estimates: Estimates  # whose objective is the sum of squares
    curves: Floats  # the model's semivariance in each bin
    settled: Flags  # the parameters that the likelihood chose, since least squares could not


def fit(
    space: Space, bins: Bins, binning: Binning, weighting: str, rows: nugget.Measurements
) -> Curves:
    """The global least-squares fit to each replicate, with any doubtful nugget settled."""
    check_choice("weights", weighting, WEIGHTS)
    process, dimension = space.process, space.dimension
    if process.is_coregionalised and weighting == "cressie":
        raise ModelError("Cressie's weights divide by the model, which a cross-variogram forbids.")
    slots = [slot for slot in space.slots if slot.role.kind is not Kind.CORRELATION]
    for stratum in range(len(process.strata)):
        wanted = sum(slot.stratum == stratum for slot in slots)
        if (found := (bins.stratum == stratum).sum()) < wanted:
            raise DataError(
                f"The variogram has {found} bin(s) with pairs, too few for {wanted} parameters. "
                "Use a longer cutoff or a smaller width, or fix some parameters."
            )
    scalable = space.is_scalable and not bins.noise.any()
    lags = bin_lags(bins, binning, process, rows.points)
    speed = 0 if binning.time_edges is None else binning.cutoff / (binning.time_edges[-1] or 1)
    objective = LeastSquares(process, bins, lags, weighting, scalable, speed)
    everyone = np.arange(objective.replicates)
    effort = search.Effort(candidates=max(32 * dimension, 1), descents=max(2 * dimension, 1))
    best = search.explore(objective, space, effort, everyone, None)
    values, settled = nugget.settle(space, objective, rows, space.values(best.point))
    squares = objective.evaluate(values, everyone).value * objective.unit
    curves = model_curves(process, values, lags)[0]
    return Curves(Estimates(values, squares, best.converged), curves, settled)


def notes_on_settled(process: Process, settled: Flags) -> list[str]:
    """What the likelihood decided in one fit."""
    slots, notes = list(compress(process.slots, settled)), []
    if nuggets := [slot.name for slot in slots if slot.role.kind is Kind.NUGGET]:
        notes.append(
            "Least squares cannot tell so small a nugget from zero, yet the map depends on it. "
            f"The restricted likelihood settled {listing(nuggets)}."
        )
    if ranges := [slot.name for slot in slots if slot.role.kind is Kind.LENGTH]:
        notes.append(
            "The variogram shows no clear sill, and least squares would smooth the map too much. "
            f"The restricted likelihood chose a fit with {listing(ranges)} held shorter."
        )
    return notes
