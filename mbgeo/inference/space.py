"""The coordinates in which the optimiser moves, and their limits."""

from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from mbgeo.arrays import Array, Floats, Ints, namespace
from mbgeo.inference.scales import Scales, reaches, typical_values
from mbgeo.kernels.parameters import Estimate, Kind
from mbgeo.kernels.process import Process

LONGEST_RANGE = 100  # in extents of the data
RUNAWAY_RANGE = 10  # past so many extents, the data cannot tell a range from an endless one
# A variance has the coordinate log(variance / unit + floor), so that it can reach zero.
_FLOOR = 1e-4
LINEAR = (
    Kind.ANGLE,
    Kind.EXPONENT,
    Kind.CORRELATION,
    Kind.TILT,
    Kind.EFFECT,
)  # all others move as logs
_DEGREES = 30.0  # per unit of an angle's coordinate


class Ellipse(NamedTuple):
    """Where a freely estimated anisotropy has its parameters, among the free ones."""

    angle: int
    ratio: int
    range: int | None


def ellipses(process: Process, plain: set[int]) -> list[Ellipse]:
    """The anisotropies that move as a log metric: all but those with a slot in ``plain``."""
    position = {index: k for k, index in enumerate(process.free) if index not in plain}
    found = []
    for term in {slot.term for slot in process.slots if slot.field == "ratio"}:
        angle, ratio, length = (process.find(field, term) for field in Ellipse._fields)
        if angle in position and ratio in position and process.slots[angle].role.kind is Kind.ANGLE:
            found.append(Ellipse(position[angle], position[ratio], position.get(length)))  # type: ignore[index, arg-type]
    return found


def from_log_metric(along: Array, across: Array) -> tuple[Array, Array]:
    """The angle and the log of major over minor, from the traceless part of a log metric."""
    xp = namespace(along, across)
    return xp.degrees(xp.arctan2(across, along)) / 2 % 180, xp.hypot(along, across)


def to_log_metric(angle: Floats, stretch: Floats) -> Floats:
    turn = np.radians(2 * angle)
    return stretch * np.array([np.cos(turn), np.sin(turn)])


def _to_disc(square: Floats) -> tuple[Floats, Floats]:
    """Bend a batch of points of the square ±1 into the unit disc, with the Jacobians."""
    shrink = np.sqrt(1 - square[:, ::-1] ** 2 / 2)
    mixed = -square.prod(axis=1, keepdims=True) / (2 * shrink)
    return square * shrink, np.where(np.eye(2, dtype=bool), shrink[..., None], mixed[..., None])


def _to_square(disc: Floats) -> Floats:
    base = 2 + disc**2 - disc[:, ::-1] ** 2
    above, below = (np.sqrt(np.maximum(base + side * 8**0.5 * disc, 0)) for side in (1, -1))
    return (above - below) / 2


class Space:
    """Maps a batch of points to parameter vectors.

    Positive parameters move as logs. An anisotropy moves as its log metric, with the range as the
    geometric mean of the axes, which is smooth through isotropy and has no seam at 180°. The
    disc of metrics that are not too thin is stretched to a square, as the optimiser needs.
    """

    def __init__(self, process: Process, scales: Scales) -> None:
        self.process, self.scales = process, scales
        self.free = np.array(process.free, dtype=np.intp)
        self.slots = [process.slots[index] for index in process.free]
        self.typical = typical_values(process)
        self.reaches = reaches(process, self.typical)
        bounded = {index for index in process.free if process.slots[index].setting.is_bounded}
        self.ellipses = ellipses(process, bounded)
        self.variances = np.array([slot.role.is_variance for slot in self.slots], dtype=bool)
        self.linear = np.array([slot.role.kind in LINEAR for slot in self.slots], dtype=bool)
        self.floor = _FLOOR * self.variances
        self.couplings = scales.couplings(process)[self.free][:, self.free]
        self.couplings[[index in bounded for index in process.free]] = 0
        self.unit, *limits = np.array([self._limits(i) for i in process.free]).reshape(-1, 3).T
        self.least, self.most = limits
        self.lower, self.upper = (self._plain(limit) for limit in limits)
        for ellipse in self.ellipses:
            pair, widest = [ellipse.angle, ellipse.ratio], -self.lower[ellipse.ratio]
            self.lower[pair], self.upper[pair] = -widest, widest
        # No variance is pinned to a size, so scaling the free ones scales the whole covariance.
        self.is_homogeneous = bool(self.variances.any()) and all(
            slot.is_free or slot.setting == 0 for slot in process.slots if slot.role.is_variance
        )
        # The best such scale is then known in closed form, unless a bound stands in its way.
        self.is_scalable = self.is_homogeneous and not bounded & {*self.free[self.variances]}

    @cached_property
    def ties(self) -> Ints:
        """For each free parameter, its axis in a scan: correlated variables are scanned as one."""
        as_one = self.process.is_coregionalised
        keys = [(slot.term, slot.field) if as_one else slot.name for slot in self.slots]
        scanned = compress(
            keys, [s.role.kind not in (Kind.CORRELATION, Kind.EFFECT) for s in self.slots]
        )
        axes = {key: axis for axis, key in enumerate(dict.fromkeys(scanned))}
        return np.array([axes.get(key, 0) for key in keys], np.intp)

    @property
    def dimension(self) -> int:
        return int(self.ties.max(initial=-1)) + 1

    @cached_property
    def neutral(self) -> Floats:
        """A harmless parameter vector for these data, isotropic unless the user says otherwise."""
        values = self.typical.copy()
        for index, slot, unit in zip(self.free, self.slots, self.unit, strict=True):
            if slot.role.is_variance or slot.role.kind is Kind.LENGTH:
                values[index] = unit / 10
            elif slot.role.kind is Kind.RATIO and slot.setting.start is None:
                values[index] = 1
        return values

    def _limits(self, index: int) -> tuple[float, float, float]:
        """A parameter's unit, and the least and most that the search allows."""
        slot, scales = self.process.slots[index], self.scales.along(index)
        estimate: Estimate = slot.setting
        unit, (least, most) = 1.0, slot.role.search
        if slot.role.is_variance:
            unit = scales.variance_unit(self.process, index)
            least, most = least * unit, scales.most_variance * unit
        elif slot.role.kind is Kind.LENGTH:
            unit = scales.extent
            least, most = scales.closest / (10 * self.reaches[index]), LONGEST_RANGE * unit
        elif slot.role.kind in (Kind.ANGLE, Kind.TILT):
            unit = _DEGREES
        elif slot.role.kind is Kind.EFFECT:
            unit = scales.size_of(index) ** -0.5
            least, most = least * unit, most * unit
        elif slot.role.kind is Kind.SHAPE:
            unit = scales.shape_unit(self.process, index)
            least, most = least * unit, most * unit
        elif slot.field == "ratio":
            least = scales.thinnest.get(slot.term, least)
        least, most = estimate.within(least, most)
        if least >= most:  # the user's one bound lies past the default other
            least, most = estimate.within(min(most / 1e3, most - 1e-9), max(least * 1e3, least + 1))
        tiniest = 0 if slot.role.is_variance or slot.role.valid[0] else 1e-9 * unit
        return unit, max(least, slot.role.valid[0] + tiniest), min(most, slot.role.valid[1])

    def _plain(self, values: Floats) -> Floats:
        scaled = values / self.unit
        return np.log(scaled + self.floor, out=scaled.copy(), where=~self.linear)

    def point(self, values: Floats) -> Floats:
        """The coordinates of a batch of parameter vectors."""
        free = values[:, self.free]
        point = self._plain(free * np.exp(-free @ self.couplings.T))
        for angle, ratio, length in self.ellipses:
            # Exactly at isotropy, the chain rule through the angle would be 0 / 0.
            stretch = np.clip(-point[:, ratio], 1e-3, widest := self.upper[ratio])
            metric = to_log_metric(free[:, angle], stretch).T
            point[:, [angle, ratio]] = widest * _to_square(metric / widest)
            if length is not None:
                point[:, length] -= stretch / 2
        return np.clip(point, self.lower, self.upper)

    def values(self, points: Floats) -> Floats:
        return self.linearise(points)[0]

    def linearise(self, points: Floats) -> tuple[Floats, Floats]:
        """Parameter vectors, and the Jacobians of their free entries."""
        growth = np.exp(points, out=np.ones_like(points), where=~self.linear)
        free = self.unit * np.where(self.linear, points, growth - self.floor)
        free = np.where(points <= self.lower, self.least, np.minimum(free, self.most))
        jacobian = (self.unit * growth)[:, :, None] * np.eye(len(self.free))
        for angle, ratio, length in self.ellipses:
            pair, widest = [angle, ratio], self.upper[ratio]
            disc, disc_jacobian = _to_disc(points[:, pair] / widest)
            free[:, angle], stretch = from_log_metric(*widest * disc.T)
            free[:, ratio] = np.exp(-stretch)
            radial = widest * disc / stretch[:, None]
            tangent = radial[:, ::-1] * (-1, 1)
            outward, around = np.einsum("kbi,bij->kbj", [radial, tangent], disc_jacobian)
            jacobian[:, angle, pair] = np.degrees(around / stretch[:, None]) / 2
            jacobian[:, ratio, pair] = -free[:, ratio, None] * outward
            if length is not None:
                free[:, length] *= np.exp(stretch / 2)
                jacobian[:, length, length] = free[:, length]
                jacobian[:, length, pair] = free[:, length, None] * outward / 2
        free[:, np.isinf(self.least) & np.isinf(self.most)] %= 180  # angles without bounds
        if self.couplings.any():
            factor = np.exp(free @ self.couplings.T)
            jacobian = factor[..., None] * (
                jacobian + (free[..., None] * self.couplings) @ jacobian
            )
            free = free * factor
        values = np.empty((len(points), len(self.typical)))
        values[:], values[:, self.free] = self.typical, free
        return values, jacobian

    def rescaled(self, values: Floats, factor: Floats | float) -> Floats:
        """Parameter vectors with every free variance multiplied by ``factor``."""
        result = values.copy()
        result[..., self.free[self.variances]] *= np.asarray(factor)[..., None]
        return result

    def limits_met(self, values: Floats) -> dict[int, str]:
        """The slots whose estimate lies on its ``"lower"`` or ``"upper"`` limit."""
        point, found = self.point(values[None])[0], {}
        for k, index in enumerate(self.process.free):
            if point[k] <= self.lower[k] + 1e-9:
                found[index] = "lower"
            elif point[k] >= self.upper[k] - 1e-9:
                found[index] = "upper"
        for ellipse in self.ellipses:
            if found.pop(self.free[ellipse.angle], None) or self.free[ellipse.ratio] in found:
                found[self.process.free[ellipse.ratio]] = "lower"
        return found

    def runaway_ranges(self, values: Floats) -> list[int]:
        """The slots of estimated ranges that reach far past the data, at their limit or not."""
        return [
            index
            for index in self.process.free
            if index in self.reaches
            and values[index] > RUNAWAY_RANGE * self.scales.along(index).extent
            if self.process.slots[index].setting.upper is None
        ]

    def has_idle_range(self, values: Floats) -> bool:
        """Whether an estimated range hardly matters: its term is absent, or as good as a nugget."""
        return any(
            values[index] * reach < self.scales.along(index).spacing
            or not self._has_sill(values, index)
            for index, reach in self.reaches.items()
            if index in self.process.free
        )

    def _has_sill(self, values: Floats, length: int) -> bool:
        sill = self.process.find("variance", self.process.slots[length].term)
        return sill is None or values[sill] > 1e-8 * values[self.process.is_sill].max()

    def endless_ranges(self, values: Floats) -> list[int]:
        """The slots of ranges that only the search's own limit has stopped."""
        if (values[self.free] < self.most / 2).all():
            return []
        return [
            index
            for index, side in self.limits_met(values).items()
            if side == "upper" and index in self.reaches
            if self.process.slots[index].setting.upper is None
        ]
