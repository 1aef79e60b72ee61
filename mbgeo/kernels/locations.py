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
    """Points of any common shape, with their labels where the model has such.

    A ``stratum`` is also a variable's index. Measurements in one ``sample`` share their errors,
    and those with one level of any of the ``groups`` its intercept; -1 is no level.
    With ``plus``, each location stands for its own value plus ``weight`` times that other one.
    """

    axes: Point
    stratum: Array = None
    sample: Array = None
    plus: "Locations | None" = None
    weight: Array = None
    groups: tuple[Array, ...] | None = None

    @classmethod
    def of(cls, points: Floats, stratum: Ints | None = None, **labels: Any) -> "Locations":
        return cls(tuple(np.ascontiguousarray(points.T)), stratum, **labels)

    @property
    def size(self) -> int:
        return len(self.axes[0])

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
