"""The global search: where to start the optimiser, and when one start is not enough.

These rules are our own heuristics. They make a missed peak rare, and guarantee nothing.
"""

from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from mbgeo.arrays import Flags, Floats, Ints, require_float64
from mbgeo.inference.optimiser import Optimum, Quadratic, minimise, regularised
from mbgeo.inference.scales import reaches
from mbgeo.inference.space import Space
from mbgeo.kernels.parameters import Kind, Role
from mbgeo.kernels.process import Process

_LARGE_DATA = 0.005  # the tolerance from which data are large, and their ridges narrow
_UNSEEN_GAIN = 1e-4  # in log-likelihood: too little to prefer a long range to an endless one


class Objective(Protocol):
    """Something to minimise over parameter vectors, for each of several replicate data sets."""

    @property
    def process(self) -> Process: ...

    @property
    def replicates(self) -> int: ...

    @property
    def profiled(self) -> bool: ...

    @property
    def tolerance(self) -> float: ...

    @property
    def has_exact_gradient(self) -> bool: ...

    @property
    def sills_follow_ranges(self) -> bool:
        """Whether its ridges keep a sill in proportion to a range, which is straight in logs."""

    def scan(self, candidates: Floats, replicates: Ints | None = None) -> tuple[Floats, Floats]:
        """Values, and the best factor on the variances, by candidate and replicate.

        With ``replicates``, each candidate is for the one beside it, and there is one column.
        """

    def evaluate(self, values: Floats, replicates: Ints) -> Quadratic: ...


class Effort(NamedTuple):
    candidates: int  # points to scan
    descents: int  # the most promising of them, to optimise from


def descend(
    objective: Objective,
    space: Space,
    starts: Floats,
    replicates: Ints,
    best: Optimum | None = None,
    *,
    endless: Flags = False,
) -> Optimum:
    """Optimise from each start for the replicate beside it, unless that leads back to ``best``.

    The ``endless`` coordinates stay at their upper limit.
    """
    # A profile holds some parameters, yet reuses the program that differentiates in all.
    moving = np.searchsorted(objective.process.free, space.free)

    def evaluate(points: Floats, positions: Ints) -> Quadratic:
        values, jacobian = space.linearise(points)
        value, gradient, curvature = objective.evaluate(values, replicates[positions])
        gradient = (gradient[:, None, moving] @ jacobian)[:, 0]
        with np.errstate(invalid="ignore"):  # what is not finite is dealt with below
            curvature = jacobian.mT @ curvature[:, moving[:, None], moving] @ jacobian
        if objective.profiled:  # the overall scale is free, so the largest variance stays put
            rows = np.arange(len(points))
            anchor = np.where(space.variances, points.round(6), -np.inf).argmax(axis=1)
            gradient[rows, anchor], curvature[rows, anchor], curvature[rows, :, anchor] = 0, 0, 0
            curvature[rows, anchor, anchor] = 1
        sound = np.isfinite(curvature.sum(axis=(1, 2)) + gradient.sum(axis=1))
        return Quadratic(np.where(sound, value, np.nan), gradient, curvature)

    nuggets = np.array([slot.role.kind is Kind.NUGGET for slot in space.slots], dtype=bool)
    # Past the data's extent, the ridge keeps the nugget's share in proportion to 1 / range.
    straightened = objective.profiled & np.isin(space.free, list(space.reaches))
    is_cheap = objective.profiled and objective.tolerance <= _UNSEEN_GAIN  # as small data are
    return minimise(
        evaluate,
        starts,
        np.where(endless, space.upper, space.lower),
        space.upper,
        objective.tolerance,
        nuggets if objective.sills_follow_ranges else space.variances,
        reciprocal_from=np.where(straightened, 0.0, np.inf),
        settled_step=0.01 if is_cheap else np.inf,
        in_logs_below=0.5 * (objective.tolerance >= _LARGE_DATA),
        by_gradient=not objective.has_exact_gradient,
        known=best and Optimum(*(part[replicates] for part in best)),
    )


def explore(
    objective: Objective, space: Space, effort: Effort, replicates: Ints, best: Optimum | None
) -> Optimum:
    """Scan widely, descend from the best points that lie apart, and keep any improvement."""
    require_float64()
    cube = low_discrepancy(effort.candidates, space.dimension)
    points, gaps = candidates(space, cube[:, space.ties]), cube[:, None] - cube
    apart = np.linalg.norm(gaps, axis=-1) >= 0.25 * np.sqrt(space.dimension)
    return _from_scan(objective, space, points, apart, effort.descents, replicates, best)


def explore_limits(objective: Objective, space: Space, best: Optimum) -> Optimum:
    """Scan the thinnest ellipses and the smoothest shapes, where chance may put the peak."""
    if not space.ellipses and not _free_shapes(space):
        return best
    effort = Effort(200, 6) if space.ellipses else Effort(12, 1)
    cube = low_discrepancy(effort.candidates, space.dimension)[:, space.ties]
    turns = cube[:, space.ellipses[0].angle if space.ellipses else 0]
    # A thin ellipse's peaks lie only a few degrees apart.
    apart = np.abs((turns[:, None] - turns + 0.5) % 1 - 0.5) >= 0.025 * np.sqrt(space.dimension)
    points, everyone = _on_limits(space, candidates(space, cube)), np.arange(len(best.value))
    return _from_scan(objective, space, points, apart, effort.descents, everyone, best)


def _from_scan(
    objective: Objective,
    space: Space,
    points: Floats,
    apart: Flags,
    descents: int,
    replicates: Ints,
    best: Optimum | None,
) -> Optimum:
    values, factors = (part[:, replicates] for part in objective.scan(points))
    starts = []
    for _ in range(descents):
        chosen = values.argmin(axis=0)
        factor = np.nan_to_num(factors[chosen, np.arange(len(replicates))], nan=1)
        starts.append(space.rescaled(points[chosen], factor))
        values = np.where(apart[:, chosen], values, np.inf)
    if best is None and any(given := [slot.setting.start is not None for slot in space.slots]):
        starts.append(starts[0].copy())
        starts[-1][:, space.free[given]] = space.typical[space.free[given]]
    owners = np.tile(replicates, len(starts))
    found = descend(objective, space, space.point(np.concatenate(starts)), owners, best)
    return follow_ridges(objective, space, _best(found, owners, best), replicates)


def follow_ridges(objective: Objective, space: Space, best: Optimum, replicates: Ints) -> Optimum:
    """Move a range that is longer than the data to its limit, if the fit is as good there.

    The ridge of sill and range grows so flat that a descent may stop anywhere along it.
    """
    slack = min(objective.tolerance, _UNSEEN_GAIN)
    for k, slot in enumerate(space.slots):
        if space.free[k] not in space.reaches or slot.field == "time_range":
            continue
        length = best.point[replicates, k]
        is_long = (length > 0) & (length < space.upper[k]) & np.isfinite(best.value[replicates])
        if not len(owners := replicates[is_long]):
            continue
        sills = space.free[space.variances & [other.term == slot.term for other in space.slots]]
        stretch = np.exp(space.upper[k] - best.point[owners, k, None])
        # Near the origin a variogram grows as the distance, or as its square, or in between.
        ends = np.array([space.values(best.point[owners])] * 2)
        ends[..., [space.free[k]]] *= stretch
        ends[..., sills] *= [stretch, stretch**2]
        values = objective.scan(np.concatenate(ends), np.tile(owners, 2))[0].reshape(2, -1)
        starts = space.point(ends[values.argmin(axis=0), np.arange(len(owners))])
        found = descend(objective, space, starts, owners, endless=np.arange(len(space.free)) == k)
        as_good = found.value <= best.value[owners] + slack
        best = Optimum(*(part.copy() for part in best))  # type: ignore[arg-type]
        for part, new in zip(best, found, strict=True):
            part[owners[as_good]] = new[as_good]
    return best


def _on_limits(space: Space, values: Floats) -> Floats:
    """The same sizes of structure, with the thinnest ellipses and the smoothest shapes."""
    moved = values.copy()
    for _, ratio, length in space.ellipses:
        moved[:, space.free[ratio]] = space.least[ratio]
        if length is not None:
            moved[:, space.free[length]] /= np.sqrt(2 * space.least[ratio])
    if shapes := _free_shapes(space):
        moved[:, space.free[shapes]] = space.most[shapes]
        for index, reach in reaches(space.process, moved[0]).items():
            if index in space.free:
                moved[:, index] *= space.reaches[index] / reach
    return moved


def _free_shapes(space: Space) -> list[int]:
    return [k for k, slot in enumerate(space.slots) if slot.field == "smoothness"]


def with_terms_swapped(space: Space, values: Floats) -> list[Floats]:
    """For each pair of nested terms, the vectors with their scales traded, in two ways."""
    slots, starts = space.process.slots, []

    def sills(length: int) -> list[int]:
        fields, term = ("variance", "correlation"), slots[length].term
        return [i for i in space.free if slots[i].term == term and slots[i].field in fields]

    for first, second in combinations((i for i in space.free if i in space.reaches), 2):
        one, other = sills(first), sills(second)
        is_alike = slots[first].stratum == slots[second].stratum and len(one) == len(other)
        if is_alike and space.process.axis_of(first) == space.process.axis_of(second):
            starts.append(swapped := values.copy())
            swapped[:, one + other] = values[:, other + one]
            stretch = space.reaches[second] / space.reaches[first]
            swapped[:, [first, second]] = values[:, [second, first]] * [stretch, 1 / stretch]
            starts.append(finer := swapped.copy())  # the inner one may be hardly more than a nugget
            first_within = swapped[:, [first]] < stretch * swapped[:, [second]]
            for length, within in ((first, first_within), (second, ~first_within)):
                finer[:, [length, *sills(length)]] /= np.where(within, 4, 1)
    return starts


def swap_terms(objective: Objective, space: Space, best: Optimum) -> Optimum:
    """Let each pair of nested terms trade scales, since either may be the one that lies within."""
    if not (starts := with_terms_swapped(space, space.values(best.point))):
        return best
    owners = np.tile(np.arange(len(best.point)), len(starts))
    found = descend(objective, space, space.point(np.concatenate(starts)), owners, best)
    return _best(found, owners, best)


def sweep_ranges(objective: Objective, space: Space, best: Optimum, reach: float) -> Optimum:
    """Try the other peaks along each range, for families whose objective has many.

    The other parameters follow the range as the curvature at the optimum suggests. ``reach`` is
    how far to look on either side, in the log of the range.
    """
    terms = space.process.terms()
    for k, slot in enumerate(space.slots):
        if slot.role.kind is not Kind.LENGTH or slot.term is None:
            continue
        if not (count := terms[slot.term].ruggedness):
            continue
        starts, owners = [], []
        for replicate, (point, curvature) in enumerate(
            zip(best.point, best.curvature, strict=True)
        ):
            scales = space.scales.along(space.free[k])
            shortest = np.log(scales.spacing / scales.extent / space.reaches[space.free[k]])
            centre = np.clip(point[k], shortest, 0.7)
            line = np.linspace(
                max(centre - reach, shortest),
                min(centre + reach, 0.7),
                max(int(count * min(reach / 1.5, 1)), 3),
            )
            # Shrinkage keeps poorly determined parameters from flying off.
            covariance = np.linalg.inv(regularised(curvature) + 0.2 * np.eye(len(point)))
            follow = np.clip(covariance[k] / covariance[k, k], -1, 1)
            points = np.clip(point + np.outer(line - point[k], follow), space.lower, space.upper)
            values = objective.scan(space.values(points), np.full(len(points), replicate))[0][:, 0]
            padded = np.r_[np.inf, values, np.inf]
            dips = np.flatnonzero((values < padded[:-2]) & (values <= padded[2:]))
            dips = dips[np.abs(line[dips] - point[k]) > (line[1] - line[0]) / 2]
            dips = dips[values[dips] < best.value[replicate] + 10]
            dips = dips[np.argsort(values[dips])[:4]]
            starts.append(points[dips])
            owners += [replicate] * len(dips)
        if owners:
            found = descend(objective, space, np.concatenate(starts), np.array(owners))
            best = _best(found, np.array(owners), best)
    return best


def peaks_around(objective: Objective, space: Space, point: Floats, scattered: int) -> Optimum:
    """The distinct optima reached from along each rugged range, and from ``scattered`` starts."""
    terms, cube = space.process.terms(), low_discrepancy(scattered, space.dimension)
    starts = [space.point(candidates(space, cube[:, space.ties]))]
    for slot, axis in zip(space.slots, np.eye(len(point)), strict=True):
        if slot.role.kind is Kind.LENGTH and slot.term is not None and terms[slot.term].ruggedness:
            starts.append(point + np.outer([-1, -0.6, -0.3, -0.15, 0.15, 0.3, 0.6, 1], axis))
    points = np.concatenate(starts)
    found = descend(objective, space, points, np.zeros(len(points), dtype=np.intp))
    order = np.argsort(found.value)
    distinct = order[np.diff(np.nan_to_num(found.value[order], posinf=0), prepend=-np.inf) > 2e-3]
    return Optimum(*(part[distinct] for part in found))  # type: ignore[arg-type]


def has_several_peaks(space: Space) -> bool:
    """Whether the form of the model alone makes local optima likely."""
    terms = space.process.terms()
    lengths = [slot.term for slot in space.slots if slot.role.kind is Kind.LENGTH]
    return (
        len(lengths) > 1  # along a track, a range in space and one in time can stand for each other
        or space.process.estimates_anisotropy
        or any(terms[term].ruggedness for term in lengths if term is not None)
    )


def is_doubtful(space: Space, best: Optimum) -> Flags:
    """Where a range is so vague, or so near the sites' spacing, that a second peak may hide."""
    lengths = [slot.role.kind is Kind.LENGTH for slot in space.slots]
    curvature = regularised(np.nan_to_num(best.curvature)) + 1e-3 * np.eye(len(lengths))
    errors = np.sqrt(np.abs(np.linalg.inv(curvature).diagonal(0, 1, 2)[:, lengths]))
    practical = space.values(best.point)[:, space.free[lengths]] * [
        space.reaches[i] for i in space.free[lengths]
    ]
    spacings = np.array([space.scales.along(index).spacing for index in space.free[lengths]])
    return ~best.converged | ((errors > 0.55) | (practical < 4 * spacings)).any(axis=1)


def _best(found: Optimum, owners: Ints, best: Optimum | None) -> Optimum:
    """The lowest result for each replicate, among those found and the best so far."""
    if best is not None:
        # The margin keeps rounding from choosing among equal optima.
        found = found._replace(value=found.value + 1e-7)
        owners = np.r_[np.arange(len(best.value)), owners]
        found = Optimum(*(np.concatenate(pair) for pair in zip(best, found, strict=True)))  # type: ignore[arg-type]
    order = np.lexsort((found.value, owners))
    winners = order[np.r_[True, np.diff(owners[order]) > 0]]
    return Optimum(*(part[winners] for part in found))  # type: ignore[arg-type]


def low_discrepancy(count: int, dimension: int) -> Floats:
    """Evenly spread points in the unit cube, from powers of a generalised golden ratio."""
    root = 2.0
    for _ in range(20):
        root = (1 + root) ** (1 / (dimension + 1))
    return (0.5 + np.outer(np.arange(count), root ** -np.arange(1.0, dimension + 1))) % 1


def _about(shape: float, role: Role) -> tuple[float, float]:
    """Values around a typical shape, which keep away from a least one above zero."""
    least = max(role.valid[0], 0)
    return least + (shape - least) / 2.5, least + (shape - least) * (1.5 if least else 2)


def candidates(space: Space, cube: Floats) -> Floats:
    """Plausible parameter vectors, one for each point of the unit cube."""
    free = np.empty_like(cube)
    for k, slot in enumerate(space.slots):
        scales = space.scales.along(space.free[k])
        typical, reach = space.typical[space.free[k]], space.reaches.get(space.free[k], 1)
        low, high = {
            Kind.VARIANCE: (0.1, 30.0) if slot.field == "smooth" else (0.3, 1.0),
            Kind.NUGGET: (0.01, 1.5),
            Kind.LENGTH: (1.5 * scales.spacing / reach, 1.5 * scales.extent / reach),
            Kind.SHAPE: _about(typical * space.unit[k] ** (slot.setting.start is None), slot.role),
            Kind.RATIO: (0.1, 0.9) if slot.field == "ratio" else (3e-3, 2.0),
            Kind.ANGLE: slot.setting.within(0, 180),
            Kind.EXPONENT: (-0.5, 1.0),
            Kind.CORRELATION: (slot.role.typical,) * 2,
            Kind.TILT: slot.setting.within(*((0, 180) if slot.field == "angle" else (-60, 60))),
            Kind.EFFECT: (0.0, 0.0),
        }[slot.role.kind]
        if space.linear[k]:
            free[:, k] = low + (high - low) * cube[:, k]
        else:
            free[:, k] = low * (high / low) ** cube[:, k]
    for stratum in {slot.stratum for slot in space.slots}:
        shares = space.variances & np.array(
            [s.stratum == stratum and s.field != "smooth" for s in space.slots]
        )
        if shares.sum() > 1:
            free[:, shares] /= free[:, shares].sum(axis=1, keepdims=True)
    free[:, space.variances] *= space.unit[space.variances]
    free = np.clip(free, space.least, space.most)
    values = np.tile(space.typical, (len(cube), 1))
    values[:, space.free] = free * np.exp(free @ space.couplings.T)
    return values
