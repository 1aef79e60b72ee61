"""The scales of a data set, which make starts, limits and default priors independent of units."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mbgeo.arrays import Floats, spread
from mbgeo.kernels.anisotropy import RATIO
from mbgeo.kernels.base import Stationary
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.parameters import Kind
from mbgeo.kernels.process import Process, Slot

_ALONG_AN_AXIS = ("range", "time_range", "slope")


class Scales(NamedTuple):
    closest: float  # a small distance between distinct sites
    spacing: float  # the median distance to the nearest other site
    extent: float  # the diagonal of the bounding box
    variance: Floats  # of the residuals, by stratum; of their logs where λ is free
    log_centre: float  # the mean log response, where there is a transform
    most_variance: float  # in units of that variance
    thinnest: dict[int | None, float]  # the least ratio of each term whose angle is estimated
    mean_squares: Any = None  # by slot, of the column that a parameter multiplies, where not 1
    log_means: Any = None  # of the response by stratum, for a family with a power
    further: Any = None  # by slot, the first three fields for an axis outside space

    @classmethod
    def of(
        cls,
        process: Process,
        points: Floats,
        variance: Floats,
        log_centre: float = 0.0,
        most_variance: float | None = None,
    ) -> "Scales":
        apart = _distances(points) if process.free else (1.0, 1.0, 1.0)
        turning = [s.term for s in process.slots if s.is_free and s.role.kind is Kind.ANGLE]
        thinnest = {term: _thinnest(points) for term in turning}
        return cls(*apart, variance, log_centre, most_variance or 1e14, thinnest)

    def with_further_axes(self, process: Process, sites: Locations) -> "Scales":
        further = {}
        for index, slot in enumerate(process.slots):
            if (axis := process.axis_of(index)) is not None and slot.field in _ALONG_AN_AXIS:
                closest, spacing, extent = _distances(sites.axes[axis][:, None])
                period = getattr(process.terms()[slot.term or 0], "period", np.inf)
                further[index] = closest, min(spacing, period / 12), min(extent, period)
        return self._replace(further=further)

    def along(self, index: int) -> "Scales":
        """With the distances of the axis along which a parameter is measured."""
        own = (self.further or {}).get(index)
        return self if own is None else self._replace(closest=own[0], spacing=own[1], extent=own[2])

    def size_of(self, index: int) -> float:
        return (self.mean_squares or {}).get(index, 1.0)

    def variance_unit(self, process: Process, index: int) -> float:
        """The natural size of a variance or a slope, before ``couplings`` apply."""
        slot = process.slots[index]
        unit = float(self.variance[slot.stratum]) / self.size_of(index)
        if slot.field != "slope":
            return unit
        power = process.find("power", slot.term)
        if power is not None and process.slots[power].is_free:
            return unit
        return unit / self.along(index).extent ** (
            1 if power is None else process.slots[power].setting
        )

    def shape_unit(self, process: Process, index: int) -> float:
        """1, but for a dispersion in a variance of the mean to a power, before ``couplings``."""
        if (k := process.power_of(index)) is None:
            return 1.0
        power = 0 if process.slots[k].is_free else process.slots[k].setting
        return float(np.exp((2 - power) * self.log_means[process.slots[k].stratum]))

    def couplings(self, process: Process) -> Floats:
        """How the log of each variance's unit grows with each free exponent.

        A Box-Cox λ rescales the response, and the power of a variogram rescales its slope. That
        of a family rescales its dispersion.
        """
        matrix = np.zeros((len(process.slots),) * 2)
        for index in process.free:
            for other, slot in enumerate(process.slots):
                if process.slots[index].field == "boxcox" and slot.role.is_variance:
                    matrix[other, index] = 2 * self.log_centre
                if process.power_of(other) == index:
                    matrix[other, index] = -self.log_means[slot.stratum]
                if slot.field == "slope" and process.find("power", slot.term) == index:
                    matrix[other, index] = -np.log(self.along(other).extent)
        return matrix


def _thinnest(points: Floats) -> float:
    """Free to turn, an ellipse too thin to hold five sites would find some that agree by chance."""
    across, along = np.linalg.eigvalsh(np.cov(points[:, :2].T, ddof=0))
    aspect = np.sqrt(max(across, 0) / along) if along else 1.0
    return float(max(aspect * min(0.05, 5 / len(points)), RATIO.search[0]))


def _distances(points: Floats) -> tuple[float, float, float]:
    """The closest, typical and largest distances of ``Scales``."""
    extent = float(np.linalg.norm(np.ptp(points, axis=0))) or 1.0
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    nearest = tree.query(points[spread(len(points), 4000)], k=[2])[0]
    if not nearest.all() and len(distinct := np.unique(points, axis=0)) < len(points):
        return _distances(distinct)
    nearest = np.sort(np.clip(nearest[:, 0], 1e-9 * extent, extent))
    return float(nearest[len(nearest) // 100]), float(nearest[len(nearest) // 2]), extent


def typical_values(process: Process) -> Floats:
    """Fixed parameters at their values, and the others at their start or a neutral value."""

    def typical(slot: Slot) -> float:
        if not slot.is_free:
            return slot.setting
        lower, upper = slot.setting.within(-np.inf, np.inf)
        neutral = min(max(slot.role.typical, lower), upper)
        return neutral if slot.setting.start is None else slot.setting.start

    return np.array([typical(slot) for slot in process.slots])


def reaches(process: Process, values: Floats) -> dict[int, float]:
    """The practical range over the range, for each slot that holds a range."""
    terms = process.at(values).terms()
    return {
        index: term.reach()
        for index, slot in enumerate(process.slots)
        if slot.field in ("range", "time_range") and slot.term is not None
        if isinstance(term := terms[slot.term], Stationary)
    }
