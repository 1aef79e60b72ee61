"""Where observations and targets are."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from mbgeo.arrays import Array, Floats, Ints, pad
from mbgeo.errors import check_between

# One array per axis, rather than a trailing axis, so that compiled loops vectorise.
Point: TypeAlias = tuple[Array, ...]


class Locations(NamedTuple):
    """Points of any common shape, and the stratum of each where the model has strata."""

    axes: Point
    stratum: Array = None

    @classmethod
    def of(cls, points: Floats, stratum: Ints | None = None) -> "Locations":
        return cls(tuple(np.ascontiguousarray(points.T)), stratum)

    @property
    def size(self) -> int:
        return len(self.axes[0])

    def map(self, function: Callable[[Array], Array]) -> "Locations":
        stratum = None if self.stratum is None else function(self.stratum)
        return Locations(tuple(map(function, self.axes)), stratum)

    def take(self, index: Any) -> "Locations":
        return self.map(lambda axis: axis[index])

    def padded(self, size: int) -> "Locations":
        return self.map(lambda axis: pad(axis, size))

    def as_rows(self) -> "Locations":
        return self.take(np.s_[..., :, None])

    def as_columns(self) -> "Locations":
        return self.take(np.s_[..., None, :])

    def shifted(self, offset: Array) -> "Locations":
        return self._replace(axes=tuple(axis + offset[k] for k, axis in enumerate(self.axes)))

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
