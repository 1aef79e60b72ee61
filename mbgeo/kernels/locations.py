"""Where observations and targets are."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from mbgeo.arrays import Array, Floats, Ints, pad
from mbgeo.errors import check_between

# One array per axis, rather than a trailing axis, so that compiled loops vectorise.
Point: TypeAlias = tuple[Array, ...]
# Each area costs as much as many points, so a call for areas is padded to only so many.
AREAS_AT_ONCE = 8


class Locations(NamedTuple):
    """Points of any common shape, with their labels where the model has such.

    A ``stratum`` is also a variable's index. Measurements in one ``sample`` share their errors,
    and those with one level of any of the ``groups`` its intercept; -1 is no level.
    With ``plus``, each location stands for its own value plus ``weight`` times that other one.
    With a ``support``, each is an average: ``(..., nodes, axes + 1)`` holds offsets from it, then
    their weights. A point among averages has no offsets.
    """

    axes: Point
    stratum: Array = None
    sample: Array = None
    plus: "Locations | None" = None
    weight: Array = None
    groups: tuple[Array, ...] | None = None
    support: Array = None

    @classmethod
    def of(cls, points: Floats, stratum: Ints | None = None, **labels: Any) -> "Locations":
        return cls(tuple(np.ascontiguousarray(points.T)), stratum, **labels)

    @property
    def size(self) -> int:
        return len(self.axes[0])

    @property
    def spacing(self) -> float:
        """Roughly the horizontal distance between neighbours, were they evenly spread."""
        return float(max(map(np.ptp, self.axes[:2])) / self.size ** (1 / len(self.axes)))

    def map(self, function: Callable[[Array], Array]) -> "Locations":
        return jax.tree.map(function, self)

    def keys(self) -> Floats:
        """A row for each location, equal where the field has one value."""
        return np.column_stack(jax.tree.leaves((self.axes, self.stratum)))

    def summands(self) -> list[tuple[Array, "Locations"]]:
        """The plain locations that this one adds up, with their weights."""
        if self.plus is None:
            return [(1.0, self)]
        return [(1.0, self._replace(plus=None)), (self.weight, self.plus._replace(axes=self.axes))]

    def without_errors(self) -> "Locations":
        """The same places, as those of the signal rather than of measurements."""
        return self._replace(sample=None, groups=None)

    def take(self, index: Any) -> "Locations":
        return self.map(lambda axis: axis[index])

    def padded(self, size: int) -> "Locations":
        return self.map(lambda axis: pad(axis, size))

    def as_rows(self) -> "Locations":
        return self.take((slice(None),) * self.axes[0].ndim + (None,))

    def as_columns(self) -> "Locations":
        return self.take((slice(None),) * (self.axes[0].ndim - 1) + (None,))

    def shifted(self, offset: Array) -> "Locations":
        """The points at an offset."""
        axes = tuple(axis + offset[k] for k, axis in enumerate(self.axes))
        return self._replace(axes=axes, support=None)

    def over(self, support: Array) -> "Locations":
        """Each as an average over the same ``support``, if there is one, ready for a covariance."""
        return self if support is None else self._replace(support=support)

    @property
    def is_point(self) -> Array:
        if self.support is None or self.support.shape[-2] == 1:
            return self.support is None
        return (self.support[..., :-1] == 0).all(axis=(-2, -1))

    def nodes(self) -> tuple["Locations", Ints, Floats]:
        """The points that a list of locations averages, whose each is, and its weight."""
        if self.support is None:
            return self, np.arange(self.size), np.ones(self.size)
        owner, node = np.nonzero(self.support[..., -1])
        found = self.support[owner, node].T
        return self._replace(support=None).take(owner).shifted(found), owner, found[-1]

    def joined(self, other: "Locations") -> "Locations":
        return jax.tree.map(lambda first, second: np.concatenate([first, second]), self, other)


def unit_vector(direction: float | str, dimension: int) -> Floats:
    """The direction that lies so many degrees clockwise from north, or ``"vertical"``."""
    if dimension == 1:
        return np.ones(1)
    if direction == "vertical" and dimension == 3:
        return np.array([0.0, 0.0, 1.0])
    check_between("A direction, unless 'vertical' in 3-D,", direction, -np.inf)
    angle = np.radians(float(direction))
    return np.array([np.sin(angle), np.cos(angle), 0.0])[:dimension]
