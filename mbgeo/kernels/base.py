"""What every kernel can do, and how kernels add and multiply."""

import math
from collections.abc import Hashable
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from mbgeo.arrays import Array, Floats, require_float64
from mbgeo.errors import ModelError
from mbgeo.kernels import metrics
from mbgeo.kernels.anisotropy import Anisotropy, Zonal
from mbgeo.kernels.locations import Covariate, Locations, Point, unit_vector
from mbgeo.kernels.parameters import RANGE, VARIANCE, Estimate, Node, Parameter, parameter, static

_ZONAL_RATIO = 1e-3  # of the thin ellipse that stands for a zonal term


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
        """Compute ``between``, and allow for what each term is ``within``.

        If ``continuous``, leave out ``Microscale`` terms, which vanish from block averages.
        """
        raise NotImplementedError

    def covariates(self) -> list[Covariate]:
        """List the columns of a table that the kernel reads."""
        return list(dict.fromkeys(one for term in self.terms() for one in term.own_covariates()))

    def partitions(self) -> list[Covariate]:
        """List the factors whose levels are wholly independent of each other."""
        raise NotImplementedError

    def terms(self) -> list["Term"]:
        """List the single families of which this kernel is a sum or product."""
        raise NotImplementedError

    def in_dimension(self, dimension: int) -> Self:
        """Adapt the kernel to this number of coordinates, or raise if it is not valid there."""
        raise NotImplementedError

    @property
    def is_intrinsic(self) -> bool:
        """Whether some term has no sill, so that there is a variogram but no covariance."""
        return any(term.unbounded for term in self.terms())

    @property
    def is_stationary(self) -> bool:
        """Whether the covariance depends on the lag alone, as simulation by FFT requires."""
        return all(term.stationary for term in self.terms()) and not self.covariates()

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
        points = np.column_stack(locations.axes)
        if not self.is_anisotropic:
            return points
        terms = [term for term in self.terms() if isinstance(term, Directional)]
        if not spacing or (len(terms) == 1 and not isinstance(terms[0].anisotropy, Zonal)):
            largest = max(terms, key=lambda term: getattr(term, "variance", np.inf) or 0.0)
            return largest.stretched(locations.axes)
        sill = max(getattr(term, "variance", None) or 0 for term in terms) or 1.0
        stretches = [term.stretch_matrix(points.shape[1]) for term in terms]
        variations = [
            np.ptp(term.rough_semivariance(metrics.lags_among_neighbours(stretch, spacing), sill))
            for term, stretch in zip(terms, stretches, strict=True)
        ]
        return points @ metrics.blend(stretches, variations)

    def covariance(self, distance: ArrayLike, direction: float | str = 0.0) -> Floats:
        """Evaluate the covariance at given distances. Every parameter must be a number.

        Args:
            distance: A distance, or an array of them.
            direction: The direction of the lag, in degrees clockwise from north, or ``"vertical"``.
                It matters only with anisotropy.

        Returns:
            An array shaped like ``distance``. It does not include a model's nugget.

        Example:
            >>> import mbgeo as mg
            >>> mg.Spherical(variance=2, range=10).covariance([0, 5, 10])
            array([2.   , 0.625, 0.   ])
        """
        if self.is_intrinsic:
            raise ModelError(f"{self!r} has no covariance: use semivariance().")
        return self._evaluate(distance, direction)[0]

    def semivariance(self, distance: ArrayLike, direction: float | str = 0.0) -> Floats:
        """Evaluate the variogram at given distances. Every parameter must be a number.

        The semivariance is half the variance of Z(s + h) - Z(s), which is ``C(0) - C(h)`` where
        there is a covariance C.

        Args:
            distance: A distance, or an array of them.
            direction: The direction of the lag, in degrees clockwise from north, or ``"vertical"``.
                It matters only with anisotropy.

        Returns:
            An array shaped like ``distance``. It does not include a model's nugget.

        Example:
            >>> import mbgeo as mg
            >>> mg.Spherical(variance=2, range=10).semivariance([0, 5, 10])
            array([0.   , 1.375, 2.   ])
        """
        return self._evaluate(distance, direction)[1]

    def _evaluate(self, distance: ArrayLike, direction: float | str) -> tuple[Floats, Floats]:
        require_float64()
        dimension = 3 if direction == "vertical" else 2
        anisotropies = [getattr(term, "anisotropy", None) for term in self.terms()]
        if any(
            isinstance(getattr(metric, "vertical_ratio", None), float)
            or getattr(metric, "vertical", False)
            for metric in anisotropies
        ):
            dimension = 3
        kernel = self.in_dimension(dimension)
        kernel.require_fixed()
        lag = tuple(np.multiply.outer(unit_vector(direction, dimension), distance))
        covariance, semivariance = _at_lag(kernel, lag)
        return np.array(covariance), np.array(semivariance)

    def at_lag(self, lag: Point) -> tuple[Array, Array]:
        """Compute the covariance and the semivariance between the origin and the point ``lag``."""
        point, origin = Locations(lag), Locations(tuple(jnp.zeros_like(axis) for axis in lag))
        covariance = self.between(point, origin)
        variances = self.between(origin, origin) + self.between(point, point)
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
        within: A column of labels. Each of its levels has an independent copy of the field.
        unbounded: Whether the variogram has no sill.
        stationary: Whether the covariance depends on the lag alone.
        ruggedness: How many ranges to try in search of the likelihood's global maximum. It is 0 for
            a family whose likelihood usually has one maximum.
    """

    name: str | None = static(None)
    within: Hashable | None = static(None)

    unbounded: ClassVar[bool] = False
    stationary: ClassVar[bool] = False
    ruggedness: ClassVar[int] = 0

    @property
    def is_very_smooth(self) -> bool:
        """Whether the field is so smooth that near sites do not screen off distant ones."""
        return False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.within, Hashable):
            raise ModelError("within must be the name of a column.")

    def terms(self) -> list["Term"]:
        return [self]

    def continuous_between(self, first: Locations, second: Locations) -> Array:
        """Compute what is left of ``between`` in an average over a block."""
        return self.between(first, second)

    def across(self, first: Locations, second: Locations, *, continuous: bool = False) -> Array:
        covariance = (self.continuous_between if continuous else self.between)(first, second)
        if first.columns is None or second.columns is None:  # as for the lags of a variogram
            return covariance
        for factor in self.partitions():
            covariance *= first.columns[factor.key] == second.columns[factor.key]
        return covariance

    def own_covariates(self) -> list[Covariate]:
        return self.partitions()

    def partitions(self) -> list[Covariate]:
        return [] if self.within is None else [Covariate(self.within, is_factor=True)]

    def in_dimension(self, dimension: int) -> Self:
        return self


class Directional(Term):
    """A term that is a function of distance, and so can have an anisotropy."""

    anisotropy: Anisotropy | Zonal | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.anisotropy, Anisotropy | Zonal | None):
            raise ModelError("anisotropy must be Anisotropy(...), Zonal(...) or None.")

    @property
    def highest_dimension(self) -> int:
        """The highest dimension in which this family is positive definite."""
        return 3

    def in_dimension(self, dimension: int) -> Self:
        if dimension > self.highest_dimension and not isinstance(self.anisotropy, Zonal):
            raise ModelError(
                f"{type(self).__name__} is a valid covariance in at most "
                f"{self.highest_dimension} dimension(s), but distances here have {dimension}. "
                "Spherical and Matern are valid in all three."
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
        """Return which lags are nonzero, and their lengths.

        A zero lag gets the length 1, since the square root has no derivative at 0.
        """
        if self.anisotropy is not None:
            lag = self.anisotropy.stretch(lag)
        squared = sum(axis * axis for axis in lag)
        apart = squared > 0
        return apart, jnp.sqrt(jnp.where(apart, squared, 1.0))


class Stationary(Directional):
    """Base class of covariances ``variance · correlation(distance / range)``.

    A new family defines ``correlation`` and, if its practical range is not its range, ``reach``.
    """

    variance: Parameter = parameter(VARIANCE)
    range: Parameter = parameter(RANGE)

    stationary: ClassVar[bool] = True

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
        apart, distance = self._distance(difference(first, second))
        correlation = jnp.where(apart, self.correlation(distance * (1 / self.range)), 1.0)
        return correlation if self.variance is None else self.variance * correlation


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

    def in_dimension(self, dimension: int) -> Self:
        return self.changed(parts=tuple(part.in_dimension(dimension) for part in self.parts))


class Sum(Combination):
    """The covariance of independent fields added together: a nested structure."""

    def across(self, first: Locations, second: Locations, *, continuous: bool = False) -> Array:
        return sum(part.across(first, second, continuous=continuous) for part in self.parts)

    def partitions(self) -> list[Covariate]:
        first, *others = (part.partitions() for part in self.parts)
        return [factor for factor in first if all(factor in other for other in others)]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


class Product(Combination):
    """A product of correlations. The first factor holds the variance."""

    def across(self, first: Locations, second: Locations, *, continuous: bool = False) -> Array:
        return math.prod(part.across(first, second, continuous=continuous) for part in self.parts)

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
