"""What every kernel can do, and how kernels add and multiply."""

import itertools
import math
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from mbgeo.arrays import Array, Floats, require_float64
from mbgeo.errors import ModelError
from mbgeo.kernels import local_metric, metrics
from mbgeo.kernels.anisotropy import Anisotropy, Zonal
from mbgeo.kernels.locations import TIME, Axes, Covariate, Locations, Point, Table, unit_vector
from mbgeo.kernels.parameters import (
    RANGE,
    VARIANCE,
    Estimate,
    Node,
    Parameter,
    Role,
    parameter,
    static,
)
from mbgeo.kernels.varying import Varying
from mbgeo.refusals import refuse

_ZONAL_RATIO = 1e-3  # of the thin ellipse that stands for a zonal term


class Place(NamedTuple):
    """Which axes of its model's locations a term measures its distance along."""

    dimension: int  # of space, whose axes come first
    in_space: bool
    other: int | None
    geographic: bool


class Kernel(Node):
    """The covariance function of a spatial field.

    ``first + second`` is the covariance of two independent fields added together, a nested
    structure. ``first * second`` multiplies their correlations, and has one variance.

    Example:
        >>> import mbgeo as mg
        >>> nested = mg.Spherical(variance=2, range=10) + mg.Exponential(variance=1, range=100)
        >>> nested.covariance([0, 10]).round(3)
        array([3.   , 0.905])
    """

    def between(self, first: Locations, second: Locations) -> Array:
        """Compute the covariance between two sets of locations, whose shapes broadcast."""
        raise NotImplementedError

    def across(self, first: Locations, second: Locations, *, continuous: bool = False) -> Array:
        """Compute ``between``, and each term along its own axes and with its own columns.

        If ``continuous``, leave out ``Microscale`` terms, which vanish from block averages.
        """
        raise NotImplementedError

    def covariates(self) -> list[Covariate]:
        """List the columns of a table that the kernel reads."""
        return list(dict.fromkeys(one for term in self.terms() for one in term.own_covariates()))

    def with_terms(self, change: Callable[["Term"], "Term"]) -> Self:
        """Copy the kernel with each of its terms changed."""
        raise NotImplementedError

    def summands(self) -> list[list["Term"]]:
        """List the factors of each summand, once the brackets are multiplied out."""
        raise NotImplementedError

    def placed(self, axes: Axes) -> Self:
        """Adapt the kernel to a model's axes and columns, or raise if it is not valid there."""
        return self.with_terms(lambda term: term.placed(axes))

    def partitions(self) -> list[Covariate]:
        """List the factors whose levels are wholly independent of each other."""
        raise NotImplementedError

    def terms(self) -> list["Term"]:
        """List the single families of which this kernel is a sum or product."""
        raise NotImplementedError

    def in_dimension(self, dimension: int) -> Self:
        """Adapt the kernel to this number of coordinates, or raise if it is not valid there."""
        return self.with_terms(lambda term: term.in_dimension(dimension))

    @property
    def is_intrinsic(self) -> bool:
        """Whether some term has no sill, so that there is a variogram but no covariance."""
        return any(term.unbounded for term in self.terms())

    @property
    def is_stationary(self) -> bool:
        """Whether the covariance depends on the lag alone, as simulation by FFT requires."""
        return (
            all(term.stationary for term in self.terms())
            and not self.covariates()
            and not any(term.needs_time or term.is_anisotropic_on_globe for term in self.terms())
        )

    @property
    def is_anisotropic(self) -> bool:
        """Whether some term has a geometric or zonal anisotropy."""
        return any(getattr(term, "anisotropy", None) for term in self.terms())

    def isotropic(self, locations: Locations, spacing: float) -> Floats:
        """Transform locations so that the nearest points are also the most correlated.

        Searches for neighbours use these points. Where terms differ in their anisotropy, each
        counts by how much it varies at the typical ``spacing`` of the sites. With a spacing of 0,
        the term with the largest variance decides alone.
        """
        dimension = max(term.dimension_of(locations) for term in self.terms())
        further = enumerate(locations.axes[dimension:], dimension)
        scaled = [axis * self._distance_per_unit(k) for k, axis in further]
        points = self._isotropic_in_space(locations.axes[:dimension], spacing)
        return np.column_stack([points, *scaled]) if scaled else points

    def _distance_per_unit(self, axis: int) -> float:
        """How far in space decorrelates as much as one unit along another axis, such as time.

        Summands that vary along both decide. If none does, the separate ones are compared.
        """
        logs = np.log(
            [
                [min(term.reach_along(k) for term in factors) for k in (0, axis)]
                for factors in self.summands()
            ]
        )
        is_finite = np.isfinite(logs)
        counted = is_finite.all(axis=1, keepdims=True) if is_finite.all(axis=1).any() else is_finite
        counted = np.broadcast_to(counted, logs.shape)
        if not counted[:, 0].any():  # space does not matter
            return 1e9 / np.exp(logs[counted[:, 1], 1].mean()) if counted.any() else 0.0
        if not counted[:, 1].any():
            return 0.0
        return float(np.exp(logs[counted[:, 0], 0].mean() - logs[counted[:, 1], 1].mean()))

    def _isotropic_in_space(self, axes: Point, spacing: float) -> Floats:
        points = np.column_stack(axes)
        if not self.is_anisotropic or any(term.is_anisotropic_on_globe for term in self.terms()):
            return points
        terms = [
            term for term in self.terms() if isinstance(term, Directional) and term.is_in_space
        ]
        if not spacing or (len(terms) == 1 and not isinstance(terms[0].anisotropy, Zonal)):
            largest = max(terms, key=lambda term: getattr(term, "variance", np.inf) or 0.0)
            return largest.stretched(axes)
        sill = max(getattr(term, "variance", None) or 0 for term in terms) or 1.0
        stretches = [term.stretch_matrix(points.shape[1]) for term in terms]
        variations = [
            np.ptp(term.rough_semivariance(metrics.lags_among_neighbours(stretch, spacing), sill))
            for term, stretch in zip(terms, stretches, strict=True)
        ]
        return points @ metrics.blend(stretches, variations)

    def covariance(
        self, distance: ArrayLike, direction: Any = 0.0, time_lag: ArrayLike = 0.0
    ) -> Floats:
        """Evaluate the covariance at given distances. Every parameter must be a number.

        Args:
            distance: A distance, or an array of them.
            direction: The direction of the lag, in degrees clockwise from north, or ``"vertical"``.
                It matters only with anisotropy.
            time_lag: The lag in time, or along any other column that a term is ``on``. If no term
                is in space, ``distance`` is that lag.

        Returns:
            An array shaped like ``distance``. It does not include a model's nugget.

        Example:
            >>> import mbgeo as mg
            >>> mg.Spherical(variance=2, range=10).covariance([0, 5, 10])
            array([2.   , 0.625, 0.   ])
        """
        if self.is_intrinsic:
            raise ModelError(f"{self!r} has no covariance: use semivariance().")
        return self._evaluate(distance, direction, time_lag)[0]

    def semivariance(
        self, distance: ArrayLike, direction: Any = 0.0, time_lag: ArrayLike = 0.0
    ) -> Floats:
        """Evaluate the variogram at given distances. Every parameter must be a number.

        The semivariance is half the variance of Z(s + h) - Z(s), which is ``C(0) - C(h)`` where
        there is a covariance C.

        Args:
            distance: A distance, or an array of them.
            direction: The direction of the lag, in degrees clockwise from north, or ``"vertical"``.
                It matters only with anisotropy.
            time_lag: The lag in time, or along any other column that a term is ``on``. If no term
                is in space, ``distance`` is that lag.

        Returns:
            An array shaped like ``distance``. It does not include a model's nugget.

        Example:
            >>> import mbgeo as mg
            >>> mg.Spherical(variance=2, range=10).semivariance([0, 5, 10])
            array([0.   , 1.375, 2.   ])
        """
        return self._evaluate(distance, direction, time_lag)[1]

    def _evaluate(
        self, distance: ArrayLike, direction: Any, time_lag: ArrayLike
    ) -> tuple[Floats, Floats]:
        require_float64()
        kernel = self.with_terms(Term.at_its_level)
        anisotropies = [getattr(term, "anisotropy", None) for term in self.terms()]
        is_solid = (
            direction == "vertical"
            or np.ndim(direction)
            or any(
                isinstance(getattr(metric, "vertical_ratio", None), float)
                or getattr(metric, "vertical", False)
                for metric in anisotropies
            )
        )
        dimension, others = 3 if is_solid else 2, (TIME, *(c.column for c in kernel.covariates()))
        if all(term.on not in (None, "space") for term in kernel.terms()):
            time_lag = distance
        kernel = kernel.with_terms(
            lambda term: term.placed(Axes(dimension, False, others, term.needs_time))
        )
        kernel.require_fixed()
        distance, time_lag = np.broadcast_arrays(distance, np.multiply(time_lag, 1.0))
        lag = (
            *np.multiply.outer(unit_vector(direction, dimension), distance),
            *[time_lag] * len(others),
        )
        covariance, semivariance = _at_lag(kernel, lag)
        return np.array(covariance), np.array(semivariance)

    def at_lag(self, lag: Point) -> tuple[Array, Array]:
        """Compute the covariance and the semivariance between the origin and the point ``lag``."""
        point, origin = Locations(lag), Locations(tuple(jnp.zeros_like(axis) for axis in lag))
        kernel = self.with_terms(Term.at_its_level)
        covariance = kernel.across(point, origin)
        variances = kernel.across(origin, origin) + kernel.across(point, point)
        return covariance, variances / 2 - covariance

    def require_fixed(self) -> None:
        """Raise a ``ModelError`` if any parameter is still to be estimated."""
        names = [name for term in self.terms() for name, _ in term.roles()]
        for name, leaf in zip(names, jax.tree.leaves(self), strict=True):
            if isinstance(leaf, Estimate):
                raise ModelError(f"This needs a number for every parameter; {name} has none.")

    def __add__(self, other: "Kernel") -> "Kernel":
        if not isinstance(other, Kernel):
            return NotImplemented
        return Sum(parts=(*_parts(self, Sum), *_parts(other, Sum)))

    def __mul__(self, other: "Kernel") -> "Kernel":
        if not isinstance(other, Kernel):
            return NotImplemented
        return _product([*_parts(self, Product), *_parts(other, Product)])


_at_lag = jax.jit(Kernel.at_lag)


class Term(Kernel):
    """One covariance family, as opposed to a sum or product of them.

    Attributes:
        name: The prefix of the term's parameters in a sum or product.
        on: Where distance is measured: ``"space"``, ``"time"`` or a column. By default it is in
            space, and in time too if the model has it.
        by: A column by which the field is multiplied.
        within: A column of labels. Each of its levels has an independent copy of the field.
        unbounded: Whether the variogram has no sill.
        stationary: Whether the covariance depends on the lag alone.
        ruggedness: How many ranges to try in search of the likelihood's global maximum. It is 0 for
            a family whose likelihood usually has one maximum.
    """

    name: str | None = static(None)
    on: Any = static(None)
    by: Hashable | None = static(None)
    within: Hashable | None = static(None)
    _varying: tuple[Varying, ...] = ()  # each with the name of its parameter
    _place: Place | None = static(None)  # none where all the axes are those of flat space

    unbounded: ClassVar[bool] = False
    stationary: ClassVar[bool] = False
    ruggedness: ClassVar[int] = 0

    @property
    def is_very_smooth(self) -> bool:
        """Whether the field is so smooth that near sites do not screen off distant ones."""
        return False

    def __post_init__(self) -> None:
        for name in ("variance", "range"):
            if isinstance(setting := getattr(self, name, None), Varying):
                level, varying = setting.split(name)
                vars(self).update({name: level, "_varying": (*self._varying, varying)})
        super().__post_init__()
        for option in ("on", "by", "within"):
            if not isinstance(getattr(self, option), Hashable):
                raise ModelError(f"{option} must be the name of a column.")
        if self.unbounded and (self.by, self.within) != (None, None):
            refuse("unbounded kernel", "by or within")

    def arguments(self) -> dict[str, Any]:
        varying = {v.target: v.changed(level=getattr(self, v.target)) for v in self._varying}
        return super().arguments() | varying

    def roles(self) -> list[tuple[str, Role]]:
        return [role for varying in self._varying for role in varying.roles()] + super().roles()

    def terms(self) -> list["Term"]:
        return [self]

    def summands(self) -> list[list["Term"]]:
        return [[self]]

    def with_terms(self, change: Callable[["Term"], Any]) -> Self:
        return change(self)

    def in_dimension(self, dimension: int) -> Self:
        return self

    # Where it is measured.

    @property
    def is_in_space(self) -> bool:
        return self.on in (None, "space")

    @property
    def needs_time(self) -> bool:
        return self.on == TIME or getattr(self, "time_range", None) is not None

    @property
    def is_anisotropic_on_globe(self) -> bool:
        return bool(self._place and self._place.geographic)

    def axis_of(self, length: str) -> int | None:
        """Return the axis along which a range lies, unless that is in space."""
        is_spatial = self._place is None or (self._place.in_space and length != "time_range")
        return None if is_spatial or not self._place else self._place.other

    def dimension_of(self, locations: Locations) -> int:
        return self._place.dimension if self._place else len(locations.axes)

    def reach_along(self, axis: int) -> float:
        """Return the practical range along an axis, where 0 is space. It may be infinite."""
        return math.inf

    def placed(self, axes: Axes) -> Self:
        label, other = type(self).__name__, None
        if self.needs_time and not axes.has_time:
            raise ModelError(f"{self!r} needs times: name their column with time=.")
        if self.on == TIME or (self.on is None and axes.has_time and self._extends_to_time()):
            other = axes.dimension
        elif not self.is_in_space:
            other = axes.dimension + axes.others.index(self.on)
        if not self.is_in_space and self.is_anisotropic:
            raise ModelError(f"{label} on {self.on!r} has one axis, and so no anisotropy.")
        turns = axes.geographic and self.is_anisotropic
        is_plain = not (axes.others or turns)
        place = None if is_plain else Place(axes.dimension, self.is_in_space, other, turns)
        varying = tuple(one.for_columns(axes.designs) for one in self._varying)
        term = self.changed(_place=place, _varying=varying)
        return term.in_dimension(2 if turns else axes.dimension) if self.is_in_space else term

    def _extends_to_time(self) -> bool:
        """Whether, by default, its distance is also in time."""
        return False

    def _own_axes(self, locations: Locations) -> Locations:
        """Those of a lag may stop short of the ones along which it is zero."""
        if (place := self._place) is None:
            return locations
        axes = locations.axes
        own = axes[: place.dimension] * place.in_space
        if place.other is not None:
            other = axes[place.other] if place.other < len(axes) else 0 * axes[0]
            own += (other * self._distance_per_time() if place.in_space else other,)
        return locations._replace(axes=own)

    def _distance_per_time(self) -> Array:
        return 1.0

    # What it reads.

    def own_covariates(self) -> list[Covariate]:
        found = [] if self.on in (None, "space", TIME) else [Covariate(self.on, "axis")]
        found += [] if self.by is None else [Covariate(self.by, "values")]
        return found + self.partitions() + [varying.covariate for varying in self._varying]

    def partitions(self) -> list[Covariate]:
        return [] if self.within is None else [Covariate(self.within, "levels")]

    def varying(self, target: str) -> Varying | None:
        return next((one for one in self._varying if one.target == target), None)

    def with_reference(self, table: Table) -> Self:
        """Hold what varies to the means and the bases of this table, in any other model."""
        return self.changed(_varying=tuple(one.changed(table=table) for one in self._varying))

    def at_its_level(self) -> Self:
        """Return the stationary term of one level, with ``by`` at 1, on flat ground."""
        place = self._place and self._place._replace(geographic=False)
        return self.changed(by=None, within=None, _varying=(), _place=place)

    def multiplier(self, locations: Locations) -> Array:
        """Return what the field is multiplied by."""
        varying = self.varying("variance")
        factor = varying.factor(locations, 0.5) if varying else 1.0
        return (
            factor if self.by is None else factor * locations.column(Covariate(self.by, "values"))
        )

    def continuous_between(self, first: Locations, second: Locations) -> Array:
        """Compute what is left of ``between`` in an average over a block."""
        return self.between(first, second)

    def across(self, first: Locations, second: Locations, *, continuous: bool = False) -> Array:
        between = self.continuous_between if continuous else self.between
        covariance = between(self._own_axes(first), self._own_axes(second))
        if self.by is not None or self.varying("variance"):
            covariance *= self.multiplier(first) * self.multiplier(second)
        for factor in self.partitions():
            covariance *= first.column(factor) == second.column(factor)
        return covariance


class Directional(Term):
    """A term that is a function of distance, and so can have an anisotropy."""

    anisotropy: Anisotropy | Zonal | None = None

    in_any_dimension: ClassVar[bool] = False
    has_plain_distance: ClassVar[bool] = False  # whether it is a correlation of one distance

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.anisotropy, Anisotropy | Zonal | None):
            raise ModelError("anisotropy must be Anisotropy(...), Zonal(...) or None.")

    @property
    def highest_dimension(self) -> float:
        """The highest dimension in which this family is positive definite."""
        return math.inf if self.in_any_dimension else 3

    def placed(self, axes: Axes) -> Self:
        if axes.geographic and self.anisotropy is not None:
            if isinstance(self.anisotropy, Zonal):
                refuse("longitude and latitude", "zonal anisotropy")
            self._require_local_metric("An anisotropy on the globe")
        if self.varying("range"):
            self._require_local_metric("A varying range")
        return super().placed(axes)

    def _require_local_metric(self, feature: str) -> None:
        if self.highest_dimension < math.inf or not self.has_plain_distance:
            raise ModelError(
                f"{feature} is a valid covariance only for a correlation that is valid in every "
                f"dimension, which {type(self).__name__} is not. Use Exponential, Matern, "
                "Gaussian, PoweredExponential or Cauchy."
            )

    def in_dimension(self, dimension: int) -> Self:
        in_all = dimension + bool(self._place and self._place.other)
        if in_all > self.highest_dimension and not isinstance(self.anisotropy, Zonal):
            advice = "Spherical is valid in three, and Matern in any."
            raise ModelError(
                f"{type(self).__name__} is a valid covariance in at most "
                f"{self.highest_dimension} dimension(s), but distances here have {in_all}. {advice}"
            )
        if self.anisotropy is None:
            return self
        return self.changed(anisotropy=self.anisotropy.in_dimension(dimension))

    def stretched(self, axes: Point) -> Floats:
        """Map points to the space where this term is isotropic. A zonal term changes nothing."""
        if isinstance(self.anisotropy, Anisotropy):
            axes = self.anisotropy.stretch(axes)
        return np.column_stack(axes)

    def stretch_matrix(self, dimension: int) -> Floats:
        """Return the matrix of that map. A zonal term counts as a very thin ellipse."""
        units = tuple(np.eye(dimension))
        if not isinstance(self.anisotropy, Zonal):
            return self.stretched(units)
        [along] = self.anisotropy.stretch(units)
        return _ZONAL_RATIO * np.eye(dimension) + (1 - _ZONAL_RATIO) * np.outer(along, along)

    def rough_semivariance(self, distance: Floats, sill: float) -> Floats:
        """Approximate the semivariance, well enough to weigh one term against another.

        A factor of a product, which has no variance of its own, uses ``sill``.
        """
        raise NotImplementedError

    def _distance(self, lag: Point) -> tuple[Array, Array]:
        """Return which lags are nonzero, and their lengths."""
        if self.anisotropy is not None:
            lag = self.anisotropy.stretch(lag)
        return _length(sum(axis * axis for axis in lag))


def _length(squared: Array) -> tuple[Array, Array]:
    """A zero lag gets the length 1, since the square root has no derivative at 0."""
    apart = squared > 0
    return apart, jnp.sqrt(jnp.where(apart, squared, 1.0))


class Stationary(Directional):
    """Base class of covariances ``variance · correlation(distance / range)``.

    A new family defines ``correlation`` and, if its practical range is not its range, ``reach``.
    """

    variance: Parameter = parameter(VARIANCE)
    range: Parameter = parameter(RANGE)
    time_range: Parameter = parameter(RANGE, optional=True)

    stationary: ClassVar[bool] = True
    has_plain_distance: ClassVar[bool] = True

    def _extends_to_time(self) -> bool:
        return not isinstance(self.anisotropy, Zonal)

    def placed(self, axes: Axes) -> Self:
        is_metric = self.on is None and self._extends_to_time()
        if self.time_range is not None and not is_metric:
            raise ModelError("time_range is for a term of both space and time: leave out on=.")
        term = super().placed(axes)
        needs_one = is_metric and axes.has_time and self.time_range is None
        return term.changed(time_range=Estimate()) if needs_one else term

    def _distance_per_time(self) -> Array:
        return self.range / self.time_range

    def reach_along(self, axis: int) -> float:
        lengths = [name for name in ("range", "time_range") if getattr(self, name) is not None]
        own = (getattr(self, name) for name in lengths if (self.axis_of(name) or 0) == axis)
        return next(own, math.inf) * self.reach()

    def correlation(self, u: Array) -> Array:
        """Return the correlation at ``u``, the distance divided by the range, for u > 0."""
        raise NotImplementedError

    def reach(self) -> float:
        """Return the practical range divided by the range.

        The practical range is the distance at which the correlation falls to 0.05, or to zero for a
        family with compact support.
        """
        return 1.0

    def rough_semivariance(self, distance: Floats, sill: float) -> Floats:
        """Use the semivariance of an exponential kernel with the same practical range."""
        variance = sill if self.variance is None else self.variance
        return -variance * np.expm1(-3 * distance / (self.range * self.reach()))

    def between(self, first: Locations, second: Locations) -> Array:
        if self.varying("range") or self.is_anisotropic_on_globe:
            squared, factor = self._by_local_metric(first, second)
            apart, distance = _length(squared)
        else:
            (apart, distance), factor = self._distance(difference(first, second)), None
        correlation = jnp.where(apart, self.correlation(distance * (1 / self.range)), 1.0)
        return self.times_variance(correlation if factor is None else factor * correlation)

    def times_variance(self, correlation: Array) -> Array:
        """A factor of a product has none."""
        return correlation if self.variance is None else self.variance * correlation

    def _by_local_metric(self, first: Locations, second: Locations) -> tuple[Array, Array]:
        """The squared distance, and the factor on the correlation. Time keeps one range."""
        varying, lag = self.varying("range"), difference(first, second)
        sizes = (varying.factor(first), varying.factor(second)) if varying else (1.0, 1.0)
        has_time = self.time_range is not None
        if self.is_anisotropic_on_globe and isinstance(self.anisotropy, Anisotropy):
            found = local_metric.on_globe(first.axes[:3], second.axes[:3], sizes, self.anisotropy)
        else:
            own = lag[: len(lag) - has_time]
            found = local_metric.of_sizes(
                self.anisotropy.stretch(own) if self.anisotropy else own, sizes
            )
        return found[0] + has_time * lag[-1] ** 2, found[1]


def difference(first: Locations, second: Locations) -> Point:
    """Return the lags ``first - second``, with one array for each axis."""
    return tuple(a - b for a, b in zip(first.axes, second.axes, strict=True))


class Combination(Kernel):
    """Base class of sums and products of kernels."""

    parts: tuple[Kernel, ...]

    def between(self, first: Locations, second: Locations) -> Array:
        return self.across(first, second)

    def terms(self) -> list[Term]:
        return [term for part in self.parts for term in part.terms()]

    def with_terms(self, change: Callable[[Term], Term]) -> Self:
        return self.changed(parts=tuple(part.with_terms(change) for part in self.parts))


class Sum(Combination):
    """The covariance of independent fields added together: a nested structure."""

    def across(self, first: Locations, second: Locations, *, continuous: bool = False) -> Array:
        return sum(self.by_part(first, second, continuous=continuous))

    def by_part(self, first: Locations, second: Locations, *, continuous: bool) -> list[Array]:
        """Compute each part's covariance, which is 0 at a location that is of another alone."""
        whole = first._replace(part=None), second._replace(part=None)
        found = [part.across(*whole, continuous=continuous) for part in self.parts]
        for chosen in (one.part for one in (first, second) if one.part is not None):
            found = [jnp.where(chosen == k, covariance, 0.0) for k, covariance in enumerate(found)]
        return found

    def summands(self) -> list[list[Term]]:
        return [factors for part in self.parts for factors in part.summands()]

    def partitions(self) -> list[Covariate]:
        first, *others = (part.partitions() for part in self.parts)
        return [factor for factor in first if all(factor in other for other in others)]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


class Product(Combination):
    """A product of correlations. The first factor holds the variance."""

    def across(self, first: Locations, second: Locations, *, continuous: bool = False) -> Array:
        return math.prod(part.across(first, second, continuous=continuous) for part in self.parts)

    def summands(self) -> list[list[Term]]:
        each = itertools.product(*(part.summands() for part in self.parts))
        return [[term for factors in one for term in factors] for one in each]

    def partitions(self) -> list[Covariate]:
        return list(dict.fromkeys(one for part in self.parts for one in part.partitions()))

    def __repr__(self) -> str:
        return " * ".join(f"({p!r})" if isinstance(p, Sum) else repr(p) for p in self.parts)


def _parts(kernel: Kernel, kind: type[Combination]) -> tuple[Kernel, ...]:
    return kernel.parts if isinstance(kernel, kind) else (kernel,)


def _product(factors: list[Kernel]) -> Product:
    """Multiply kernels, keeping one variance, since only their product is identifiable.

    If a factor is a sum, its terms keep their variances and the other factors have none.
    """
    sums = [factor for factor in factors if isinstance(factor, Sum)]
    singles = [factor for factor in factors if isinstance(factor, Stationary)]
    if len(sums) > 1 or len(sums + singles) < len(factors) or any(s.is_intrinsic for s in sums):
        raise ModelError("A product takes kernels that have a range, and at most one sum of them.")
    given = [single.variance for single in singles if single.variance not in (None, Estimate())]
    correlations = [single.changed(variance=None) for single in singles]
    if sums and all(variance == 1 for variance in given):
        return Product(parts=(*sums, *correlations))
    if sums or (len(given) > 1 and any(isinstance(variance, Estimate) for variance in given)):
        raise ModelError("A product has one variance: give it on one factor, or within the sum.")
    variance = math.prod(given) if len(given) > 1 else [*given, Estimate()][0]
    return Product(parts=(correlations[0].changed(variance=variance), *correlations[1:]))
