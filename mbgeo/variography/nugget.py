"""Settling a nugget that least squares cannot tell from zero.

A smooth kernel makes much of small differences between close sites, so its map depends on the
order of magnitude of a nugget that a binned variogram does not show. The likelihood does.
Such a kernel with a range past the last bin is in effect a polynomial, which maps as badly, so
the likelihood may also prefer a least-squares fit whose range is held shorter.

The rule is our own: the least-squares values stand unless a 5% likelihood-ratio test rejects them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from mbgeo.arrays import Flags, Floats, Ints, bucket, pad
from mbgeo.families.response import Response
from mbgeo.inference import search
from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.scales import reaches
from mbgeo.inference.space import Space
from mbgeo.kernels.families import Circular, Exponential, Linear, Microscale, Spherical
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.parameters import Estimate, Kind
from mbgeo.kernels.process import Process
from mbgeo.solvers.base import SINGULAR
from mbgeo.solvers.dense import Dense
from mbgeo.variography.layout import scattered_rows
from mbgeo.variography.least_squares import LeastSquares, model_curves

_ROUGH = (Exponential, Spherical, Circular, Linear, Microscale)  # whatever their parameters
_FEWEST_PAIRS = 30  # that the start of a variogram is judged by
_SMOOTH_POWER = 1.4  # of the distance: a rough variogram starts as 1, and a smooth one as 2
_LEAST_SHARE = 2e3 * SINGULAR  # of the sill, which keeps the covariance regular
_CHANCE_GAIN = 1.92  # half the 95% point of χ² with 1 degree of freedom
_SMALL_SHARE = 0.1  # of the highest bin: a nugget above this keeps any range harmless
_SEEN_SHARE = 0.7  # of the last bin's distance: within it, a practical range shows its sill
_SHORTER_RANGES = (2.0, 1.4, 1.0, 0.7, 0.5)  # practical ranges to try, in the same unit
_MOST_ROWS = 512
_PATCHES = 8


@dataclass(frozen=True)
class Measurements:
    """The rows behind a variogram. ``residuals`` has a column for each replicate."""

    sites: Locations
    stratum: Ints
    noise: Floats
    weights: Floats
    design: Floats
    residuals: Floats

    @cached_property
    def points(self) -> Floats:
        return np.column_stack(self.sites.axes)


def settle(
    space: Space, squares: LeastSquares, rows: Measurements, values: Floats
) -> tuple[Floats, Flags]:
    """Each replicate's parameters, and which of them the restricted likelihood has replaced.

    It has a say only where a nugget is in doubt, and only if it rejects the least-squares values.
    """
    process, settled = space.process, values.copy()
    nuggets = _free_nuggets(process)
    strata = list(range(len(process.strata)))
    for together in [strata] if process.is_coregionalised else [[k] for k in strata]:
        if not (own := {k: nuggets[k] for k in together if k in nuggets}):
            continue
        doubtful = np.any([_in_doubt(space, squares, rows, values, i) for i in own.values()], 0)
        if not (doubtful := doubtful & np.isfinite(values).all(axis=1)).any():
            continue
        likelihood = _likelihood(process, rows, _patches(rows, together))
        with likelihood.solver.threads():
            for k in np.flatnonzero(doubtful).tolist():
                one = replace(likelihood, response=likelihood.response.replicate(k))
                fits = [settled[k], *_with_shorter_ranges(space, squares, settled[k], k, together)]
                found = [_most_likely(one, space, fit, list(own.values())) for fit in fits]
                costs = np.array([cost for _, cost in found])
                costs[0] -= _CHANCE_GAIN
                settled[k] = found[costs.argmin()][0]
    return settled, np.abs(settled - values) > 0


def _free_nuggets(process: Process) -> dict[int, int]:
    """By stratum, the slot of its estimated nugget, or else of its microscale variance."""
    slots = [(index, process.slots[index]) for index in process.free]
    return {s.stratum: i for i, s in slots if s.role.kind is Kind.NUGGET and s.field != "group"}


def _in_doubt(
    space: Space, squares: LeastSquares, rows: Measurements, values: Floats, index: int
) -> Flags:
    """For each replicate, whether this nugget may be far too small, and the map would suffer."""
    process, bins = space.process, squares.bins
    stratum = process.slots[index].stratum
    members = rows.stratum == stratum
    direct = (bins.stratum == stratum) & (True if bins.other is None else bins.other == stratum)
    if not direct.any():
        return np.zeros(len(values), dtype=bool)
    error = _own_error(process, values, index) + rows.noise[members].min()
    doubtful = error < _LEAST_SHARE * _sill(process, values, stratum)
    if doubtful.any():
        doubtful &= _sites_coincide(rows.points[members], space.scales.extent)
    if all(isinstance(term, _ROUGH) for term in process.terms()):
        return doubtful
    unseen = error < _resolution(squares, values, direct, error)
    too_long = np.array([(_spans(space, squares, row) > _SEEN_SHARE).any() for row in values])
    unseen |= too_long & (error < _SMALL_SHARE * bins.gamma[direct].max(axis=0))
    return doubtful | (unseen & _starts_smoothly(space, squares, values, direct))


def _spans(space: Space, squares: LeastSquares, values: Floats) -> Floats:
    """By free parameter: a smooth term's practical range over the last bin's distance, or 0."""
    terms, found = space.process.terms(), reaches(space.process, values)
    practical = [
        0
        if isinstance(terms[slot.term or 0], _ROUGH) or space.process.axis_of(index)
        else values[index] * found.get(index, 0)
        for index, slot in zip(space.process.free, space.slots, strict=True)
    ]
    return np.array(practical) / squares.bins.distance.max()


def _with_shorter_ranges(
    space: Space, squares: LeastSquares, values: Floats, replicate: int, strata: list[int]
) -> Iterator[Floats]:
    """Least-squares fits of these strata, with each range that shows no sill held ever shorter."""
    own = np.array([slot.stratum in strata for slot in space.slots])
    shapes = np.array([slot.role.kind is Kind.SHAPE for slot in space.slots])
    spans = own * _spans(space, squares, values)
    for span in _SHORTER_RANGES:
        if not (too_long := spans > max(span, _SEEN_SHARE)).any():
            continue
        start, ranges = values.copy(), space.free[too_long]
        start[ranges] = np.maximum(values[ranges] * span / spans[too_long], space.least[too_long])
        held = {int(index): float(start[index]) for index in space.free[too_long | shapes | ~own]}
        rest = Space(space.process.holding(held), space.scales)
        best = search.descend(squares, rest, rest.point(start[None]), np.array([replicate]))
        yield rest.values(best.point)[0]


def _own_error(process: Process, values: Floats, index: int) -> Floats:
    """The nugget, less the part that the errors of other variables could explain."""
    correlations = np.abs(values[:, _error_correlations(process)])
    return values[:, index] * (1 - correlations**2).prod(axis=1)


def _error_correlations(process: Process) -> list[int]:
    slots = [(index, process.slots[index]) for index in process.free]
    return [i for i, slot in slots if slot.role.kind is Kind.CORRELATION and slot.term is None]


def _sill(process: Process, values: Floats, stratum: int) -> Floats:
    own = [slot.stratum == stratum and slot.field != "slope" for slot in process.slots]
    return values[..., process.is_variance & own].sum(axis=-1) + np.finfo(float).tiny


def _sites_coincide(points: Floats, extent: float) -> bool:
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    return bool(np.isfinite(tree.query(points, [2], distance_upper_bound=1e-7 * extent)[0]).any())


def _resolution(squares: LeastSquares, values: Floats, direct: Flags, error: Floats) -> Floats:
    """The least nugget that the lowest bins show: above their rise, and well above their misfit."""
    bins = squares.bins
    model = model_curves(squares.process, values, squares.lags)[0][:, direct]
    misfit = model + bins.noise[direct] - bins.gamma.T[:, direct]
    order = np.argsort(model, axis=1)
    pairs = bins.pairs[direct][order]
    pairs = pairs * (pairs.cumsum(axis=1) - pairs < _FEWEST_PAIRS)
    level, missed = (
        np.average(np.take_along_axis(part, order, 1), 1, pairs) for part in (model, misfit)
    )
    return np.maximum(level - error, 2 * np.abs(missed))


def _starts_smoothly(space: Space, squares: LeastSquares, values: Floats, direct: Flags) -> Flags:
    """Whether the field's variogram curves upward anywhere around the spacing of the sites."""
    process, scales, lags = space.process, space.scales, squares.lags
    field = values * [slot.role.kind is not Kind.NUGGET for slot in process.slots]
    field[:, [slot.field == "group" for slot in process.slots]] = 0
    lengths = np.maximum(squares.bins.distance, 1e-300)[:, None]
    distances = np.array(
        [scales.closest / 8, scales.closest / 2, scales.spacing, 2 * scales.spacing]
    )
    probes = [lags._replace(axes=tuple(a / lengths * d for a in lags.axes)) for d in distances]
    curves = [model_curves(process, field, probe)[0] for probe in probes]
    growth = (distances[1:] / distances[:-1])[:, None, None] ** _SMOOTH_POWER
    return (np.array(curves[1:]) > growth * curves[:-1])[..., direct].any(axis=(0, 2))


def _patches(rows: Measurements, strata: list[int]) -> Ints:
    """All rows of these strata or, if they are many, a few patches that keep their density."""
    usable = np.flatnonzero(np.isin(rows.stratum, strata) & (rows.weights > 1e-4))
    if len(usable) <= _MOST_ROWS:
        return usable
    usable = usable[np.lexsort(rows.points[usable].T)]  # so that row order breaks no tie
    centres, found = rows.points[usable][scattered_rows(rows.points[usable], _PATCHES)], []
    size = max(_MOST_ROWS // _PATCHES // len(strata), 8)
    for stratum in strata:
        members = usable[rows.stratum[usable] == stratum]
        for centre in centres:
            distances = np.linalg.norm(rows.points[members] - centre, axis=1)
            nearest = np.argsort(distances, kind="stable")[:size]
            found.append(members[nearest])
            members = np.delete(members, nearest)
    return np.concatenate(found)


def _likelihood(process: Process, rows: Measurements, chosen: Ints) -> Likelihood:
    """The restricted likelihood of some rows, with as much of the trend as they can see."""
    basis, sizes, _ = np.linalg.svd(rows.design[chosen], full_matrices=False)
    basis = basis[:, sizes > 1e-8 * sizes.max(initial=0)][:, : len(chosen) // 2]
    size = bucket(len(chosen))
    response = Response(
        pad(basis, size, 0), pad(rows.residuals[chosen], size, 0), np.zeros(size), len(chosen)
    )
    solver = Dense.of(process, rows.sites.take(chosen), rows.noise[chosen])
    return Likelihood(process, solver, response, restricted=True, least_gain=1e-2)


def _most_likely(
    likelihood: Likelihood, space: Space, values: Floats, nuggets: list[int]
) -> tuple[Floats, float]:
    """``values`` with the best nuggets and error correlations, unless its own do nearly as well.

    Minus the highest log-likelihood comes second.
    """
    process, correlations = space.process, _error_correlations(space.process)
    strata = [process.slots[index].stratum for index in nuggets]
    least = _LEAST_SHARE * np.array([_sill(process, values, k) for k in strata])
    least = np.maximum(least, 1e-9 * space.scales.variance[strata])
    settings = dict(enumerate(values.tolist()))
    settings |= {index: process.slots[index].setting for index in correlations}
    for index, floor in zip(nuggets, least, strict=True):
        lower, upper = process.slots[index].setting.within(floor, np.inf)
        lower = min(max(lower, floor), upper * (1 - 1e-9))
        settings[index] = Estimate(lower=lower, upper=upper if np.isfinite(upper) else None)
    along = Space(process.holding(settings), space.scales)
    likelihood = replace(likelihood, process=along.process)

    starts = np.tile(values, (8, 1))
    starts[:, nuggets] = np.outer(np.logspace(-7, 0, 8), space.scales.variance[strata])
    starts[:, correlations] = 0
    points = along.point(starts)
    scanned = likelihood.scan(np.vstack([values, along.values(points)]))[0][:, 0]
    start = points[[scanned[1:].argmin()]]
    best = search.descend(likelihood, along, start, np.zeros(1, dtype=np.intp))
    rejected = best.value[0] < scanned[0] - _CHANCE_GAIN
    stands = not rejected and (values[nuggets] >= least).all()
    return values if stands else along.values(best.point)[0], best.value[0]
