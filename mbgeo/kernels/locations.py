"""Where observations and targets are."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from mbgeo.arrays import Array, Floats, Ints, pad
from mbgeo.errors import check_between

# One array per axis, rather than a trailing axis, so that compiled loops vectorise.
Point: TypeAlias = tuple[Array, ...]
# Each area costs as much as many points, so a call for areas is padded to only so many.
AREAS_AT_ONCE = 8


TIME = "time"


@dataclass(frozen=True, eq=False)
class Table:
    """A table that can be compared and hashed, by its identity."""

    frame: Any


class Covariate(NamedTuple):
    """What a kernel reads of a table.

    Its kind is ``TIME`` or another ``"axis"``, the ``"levels"`` of a factor, plain ``"values"``, or
    the ``"design"`` of a formula, whose bases come from a ``table`` if there is one.
    """

    column: Hashable  # or the formula
    kind: str
    table: Table | None = None

    @property
    def key(self) -> str:
        return TIME if self.kind == TIME else f"{self.kind} of {self.column}"


class Axes(NamedTuple):
    """What the axes of a model's ``Locations`` are: first those of space, and then ``others``."""

    dimension: int
    geographic: bool = False
    others: tuple[Hashable, ...] = ()  # by their columns
    has_time: bool = False  # as the first of those
    designs: Mapping[str, tuple[str, ...]] = {}  # the names of each one's columns, by its key


class Locations(NamedTuple):
    """The places of observations or targets, with the labels that the covariance needs.

    All arrays have a common shape. A field that the model does not need is ``None``.

    Attributes:
        axes: The coordinates, with one array for each axis. Any time follows those of space.
        stratum: The index of each location's stratum or, with several variables, its variable.
        sample: The index of the physical sample. Measurements of one sample share their errors.
        plus: Other labels at the same places. If given, each location stands for a linear
            combination: its own value plus ``weight`` times the value at ``plus``.
        weight: The coefficient of ``plus``.
        groups: For each random intercept, the index of each location's level, or -1 for none.
        support: If given, each location is an average over quadrature nodes. The shape is
            ``(..., nodes, axes + 1)``: each node's offset from the location, and then its weight. A
            point in a list of averages has offsets of zero.
        slopes: For each of ``groups``, what its effects multiply, or ``None`` for intercepts.
        columns: The values of each ``Covariate`` that is no axis, by its key.
        part: If given, each location is of only that part of a sum of kernels.
    """

    axes: Point
    stratum: Array = None
    sample: Array = None
    plus: "Locations | None" = None
    weight: Array = None
    groups: tuple[Array, ...] | None = None
    support: Array = None
    slopes: tuple[Array, ...] | None = None
    columns: dict[str, Array] | None = None
    part: Array = None

    @classmethod
    def of(cls, points: Floats, stratum: Ints | None = None, **labels: Any) -> "Locations":
        """Build locations from an array with a row for each point."""
        return cls(tuple(np.ascontiguousarray(points.T)), stratum, **labels)

    @property
    def size(self) -> int:
        return len(self.axes[0])

    @property
    def spacing(self) -> float:
        """The rough horizontal distance between neighbours, if the points were evenly spread."""
        return float(max(map(np.ptp, self.axes[:2])) / self.size ** (1 / len(self.axes)))

    def map(self, function: Callable[[Array], Array]) -> "Locations":
        return jax.tree.map(function, self)

    def keys(self) -> Floats:
        """Return a row for each location. Equal rows have the same value of the field."""
        return np.column_stack(jax.tree.leaves((self.axes, self.stratum, self.columns)))

    def site_keys(self) -> Floats:
        """Return ``keys`` for the place, the time and any levels, whatever the covariates are."""
        levels = {k: values for k, values in (self.columns or {}).items() if k.startswith("levels")}
        return self._replace(columns=levels).keys()

    def column(self, covariate: Covariate) -> Array:
        assert self.columns is not None
        return self.columns[covariate.key]

    def summands(self) -> list[tuple[Array, "Locations"]]:
        """List the weight and the locations of each term in the linear combination."""
        if self.plus is None:
            return [(1.0, self)]
        return [
            (1.0, self._replace(plus=None)),
            (self.weight, self.plus._replace(axes=self.axes, columns=self.columns, part=self.part)),
        ]

    def without_errors(self) -> "Locations":
        """Drop the labels of samples and groups, to refer to the signal and not to measurements."""
        return self._replace(sample=None, groups=None, slopes=None)

    def slope(self, grouping: int) -> Array:
        """Return what the effects of a grouping multiply."""
        return (
            1.0 if self.slopes is None or self.slopes[grouping] is None else self.slopes[grouping]
        )

    def levels_apart(self, factors: Iterable[Covariate]) -> "Locations":
        """Move each combination of the levels of some factors far from all the others."""
        if not (self.columns and (keys := [factor.key for factor in factors])):
            return self
        shift = sum(self.columns[key] * 1000.0**k for k, key in enumerate(keys))
        return self._replace(axes=(self.axes[0] + shift, *self.axes[1:]))

    def take(self, index: Any) -> "Locations":
        return self.map(lambda axis: axis[index])

    def padded(self, size: int) -> "Locations":
        return self.map(lambda axis: pad(axis, size))

    def as_rows(self) -> "Locations":
        """Append an axis, so that these locations index the rows of a covariance matrix."""
        return self.take((slice(None),) * self.axes[0].ndim + (None,))

    def as_columns(self) -> "Locations":
        """Insert an axis, so that these locations index the columns of a covariance matrix."""
        return self.take((slice(None),) * (self.axes[0].ndim - 1) + (None,))

    def shifted(self, offset: Array) -> "Locations":
        """Return the points moved to a node of a support, which has the leading axes."""
        moved = len(offset) - 1
        axes = tuple(axis + offset[k] if k < moved else axis for k, axis in enumerate(self.axes))
        return self._replace(axes=axes, support=None)

    def over(self, support: Array) -> "Locations":
        """Make each location an average over the same ``support``, unless that is ``None``."""
        return self if support is None else self._replace(support=support)

    @property
    def is_point(self) -> Array:
        """Whether each location is a point rather than an average."""
        if self.support is None or self.support.shape[-2] == 1:
            return self.support is None
        return (self.support[..., :-1] == 0).all(axis=(-2, -1))

    def nodes(self) -> tuple["Locations", Ints, Floats]:
        """Return all quadrature nodes, the index of the location of each, and their weights."""
        if self.support is None:
            return self, np.arange(self.size), np.ones(self.size)
        owner, node = np.nonzero(self.support[..., -1])
        found = self.support[owner, node].T
        return self._replace(support=None).take(owner).shifted(found), owner, found[-1]

    def joined(self, other: "Locations") -> "Locations":
        return jax.tree.map(lambda first, second: np.concatenate([first, second]), self, other)


def unit_vector(direction: Any, dimension: int) -> Floats:
    """The unit vector at degrees clockwise from north, ``(those, dip)`` or ``"vertical"``."""
    if isinstance(direction, tuple | list) and len(direction) == 2 and dimension == 3:
        check_between("A direction's dip", direction[1], -90.000001, 90.000001)
        dip = np.radians(direction[1])
        return np.cos(dip) * unit_vector(direction[0], 3) + np.sin(dip) * np.eye(3)[2]
    if dimension == 1:
        return np.ones(1)
    if direction == "vertical" and dimension == 3:
        return np.array([0.0, 0.0, 1.0])
    check_between("A direction, unless 'vertical' in 3-D,", direction, -np.inf)
    angle = np.radians(float(direction))
    return np.array([np.sin(angle), np.cos(angle), 0.0])[:dimension]
