"""The covariance families. In each formula, ``u`` is the distance divided by the range."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from scipy import special

from mbgeo.arrays import Array, Floats
from mbgeo.errors import ModelError
from mbgeo.kernels.anisotropy import Anisotropy, Zonal
from mbgeo.kernels.base import Directional, Stationary, Term, difference
from mbgeo.kernels.locations import Locations, Point
from mbgeo.kernels.matern import MAX_SMOOTHNESS, matern
from mbgeo.kernels.parameters import NUGGET, VARIANCE, Kind, Parameter, Role, parameter, static

_NEGLIGIBLE = 0.05  # the correlation at the practical range


class Exponential(Stationary):
    """The exponential covariance, for a field that is continuous but not differentiable.

    The covariance at distance h is ``σ² ρ(u)``, where ``u = h / φ`` and ``ρ(u) = exp(-u)``. The
    correlation falls to 0.05 at about 3φ. This is the default kernel, and it is valid in any
    dimension.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        variance: The partial sill σ², at least 0.
        range: The scale φ, above 0, in the unit of the coordinates (km for longitude and latitude).
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        time_range: The scale in time, for a term of both space and time.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Ribeiro and Diggle, manual of the R package geoR: ``cov.spatial``, model ``exponential``.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Exponential(variance=2, range=100)
        >>> kernel.covariance([0, 50, 100]).round(3)
        array([2.   , 1.213, 0.736])
    """

    in_any_dimension: ClassVar[bool] = True

    def correlation(self, u: Array) -> Array:
        return jnp.exp(-u)

    def reach(self) -> float:
        return -math.log(_NEGLIGIBLE)


class Gaussian(Stationary):
    """The Gaussian covariance, for a field that is infinitely differentiable.

    The covariance at distance h is ``σ² ρ(u)``, where ``u = h / φ`` and ``ρ(u) = exp(-u²)``. The
    correlation falls to 0.05 at about 1.73φ. It is valid in any dimension. Without a nugget, its
    covariance matrices are nearly singular.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        variance: The partial sill σ², at least 0.
        range: The scale φ, above 0, in the unit of the coordinates (km for longitude and latitude).
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        time_range: The scale in time, for a term of both space and time.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Ribeiro and Diggle, manual of the R package geoR: ``cov.spatial``, model ``gaussian``.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Gaussian(variance=2, range=100)
        >>> kernel.covariance([0, 50, 100]).round(3)
        array([2.   , 1.558, 0.736])
    """

    ruggedness: ClassVar[int] = 24

    in_any_dimension: ClassVar[bool] = True

    @property
    def is_very_smooth(self) -> bool:
        return True

    def correlation(self, u: Array) -> Array:
        return jnp.exp(-u * u)

    def reach(self) -> float:
        return math.sqrt(-math.log(_NEGLIGIBLE))


_HALF_INTEGER_POLYNOMIALS = {0.5: (1.0,), 1.5: (1.0, 1.0), 2.5: (1.0, 1.0, 1 / 3)}


class Matern(Stationary):
    """The Matérn covariance, whose smoothness can be chosen or estimated.

    The covariance at distance h is ``σ² ρ(u)``, where ``u = h / φ`` and
    ``ρ(u) = 2^(1-κ) / Γ(κ) · u^κ K_κ(u)``, with K the modified Bessel function of the second kind.
    The field has m mean-square derivatives if κ > m, and κ = 0.5 gives the exponential. It is valid
    in any dimension. As in geoR, u has no factor √(2κ), so the practical range grows with κ.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        variance: The partial sill σ², at least 0.
        range: The scale φ, above 0, in the unit of the coordinates (km for longitude and latitude).
        smoothness: κ, above 0 and at most 50. An estimate is sought between 0.05 and 20.
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        time_range: The scale in time, for a term of both space and time.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Ribeiro and Diggle, manual of the R package geoR: ``cov.spatial``, model ``matern``.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Matern(variance=2, range=100, smoothness=1.5)
        >>> kernel.covariance([0, 50, 100]).round(3)
        array([2.   , 1.82 , 1.472])
    """

    smoothness: Parameter = parameter(Role(Kind.SHAPE, (0, MAX_SMOOTHNESS), (0.05, 20)))
    _polynomial: tuple[float, ...] | None = static(None)

    in_any_dimension: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        fixed = self.smoothness if isinstance(self.smoothness, float) else math.nan
        vars(self)["_polynomial"] = _HALF_INTEGER_POLYNOMIALS.get(fixed)

    @property
    def is_very_smooth(self) -> bool:
        return self.smoothness > 3

    def correlation(self, u: Array) -> Array:
        if self._polynomial is None:
            return matern(u, self.smoothness)
        return _horner(u, self._polynomial) * jnp.exp(-u)

    def reach(self) -> float:
        return _matern_reach(float(self.smoothness))


@functools.lru_cache(maxsize=256)
def _matern_reach(smoothness: float) -> float:
    scale = 2 ** (1 - smoothness) / math.gamma(smoothness)
    return _practical_range(lambda u: scale * u**smoothness * special.kv(smoothness, u), 1e-3, 1e2)


def _practical_range(correlation: Callable[[Array], Array], lower: float, upper: float) -> float:
    """Find where a correlation first falls to 0.05, by searching ever finer grids."""
    for _ in range(5):
        u = np.exp(np.linspace(math.log(lower), math.log(upper), 33))
        faded = np.asarray(correlation(u)) <= _NEGLIGIBLE
        first = max(int(faded.argmax()), 1) if faded.any() else len(u) - 1
        lower, upper = u[first - 1], u[first]
    return float(upper)


def _horner(u: Array, coefficients: tuple[float, ...]) -> Array:
    """Evaluate a polynomial whose coefficients are given lowest power first."""
    return functools.reduce(lambda total, next_: total * u + next_, reversed(coefficients))


class PoweredExponential(Stationary):
    """The powered exponential, or stable, covariance.

    The covariance at distance h is ``σ² ρ(u)``, where ``u = h / φ`` and ``ρ(u) = exp(-u^κ)``. It is
    the exponential at κ = 1 and the Gaussian at κ = 2, and is valid in any dimension.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        variance: The partial sill σ², at least 0.
        range: The scale φ, above 0, in the unit of the coordinates (km for longitude and latitude).
        smoothness: κ, above 0 and at most 2. An estimate is sought between 0.1 and 2.
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        time_range: The scale in time, for a term of both space and time.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Ribeiro and Diggle, manual of the R package geoR: ``cov.spatial``, model
        ``powered.exponential``.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.PoweredExponential(variance=2, range=100, smoothness=1.5)
        >>> kernel.covariance([0, 50, 100]).round(3)
        array([2.   , 1.404, 0.736])
    """

    smoothness: Parameter = parameter(Role(Kind.SHAPE, (0, 2), (0.1, 2)))

    in_any_dimension: ClassVar[bool] = True

    @property
    def is_very_smooth(self) -> bool:
        return self.smoothness > 1.99

    def correlation(self, u: Array) -> Array:
        return jnp.exp(-jnp.exp(self.smoothness * jnp.log(u)))

    def reach(self) -> float:
        return float((-math.log(_NEGLIGIBLE)) ** (1 / self.smoothness))


class Cauchy(Stationary):
    """The Cauchy covariance, for a smooth field whose correlation decays slowly.

    The covariance at distance h is ``σ² ρ(u)``, where ``u = h / φ`` and ``ρ(u) = (1 + u²)^(-κ)``.
    It is valid in any dimension.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        variance: The partial sill σ², at least 0.
        range: The scale φ, above 0, in the unit of the coordinates (km for longitude and latitude).
        smoothness: κ, above 0. A smaller value gives a heavier tail. An estimate is sought between
            0.05 and 20.
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        time_range: The scale in time, for a term of both space and time.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Ribeiro and Diggle, manual of the R package geoR: ``cov.spatial``, model ``cauchy``.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Cauchy(variance=2, range=100, smoothness=1)
        >>> kernel.covariance([0, 50, 100]).round(3)
        array([2. , 1.6, 1. ])
    """

    smoothness: Parameter = parameter(Role(Kind.SHAPE, search=(0.05, 20)))

    in_any_dimension: ClassVar[bool] = True

    @property
    def is_very_smooth(self) -> bool:
        return True

    def correlation(self, u: Array) -> Array:
        return jnp.exp(-self.smoothness * jnp.log1p(u * u))

    def reach(self) -> float:
        return math.sqrt(_NEGLIGIBLE ** (-1 / self.smoothness) - 1)


class Wave(Stationary):
    """The wave, or hole-effect, covariance, which oscillates about zero.

    The covariance at distance h is ``σ² ρ(u)``, where ``u = h / φ`` and ``ρ(u) = sin(u) / u``. The
    correlation first reaches zero at πφ. It is valid in up to three dimensions. gstat calls it
    ``Hol``.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        variance: The partial sill σ², at least 0.
        range: The scale φ, above 0, in the unit of the coordinates (km for longitude and latitude).
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        time_range: The scale in time, for a term of both space and time.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Ribeiro and Diggle, manual of the R package geoR: ``cov.spatial``, model ``wave``.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Wave(variance=2, range=100)
        >>> kernel.covariance([0, 50, 400]).round(3)
        array([ 2.   ,  1.918, -0.378])
    """

    ruggedness: ClassVar[int] = 128

    @property
    def is_very_smooth(self) -> bool:
        return True

    def correlation(self, u: Array) -> Array:
        return jnp.sin(u) / u

    def reach(self) -> float:
        return _practical_range(lambda u: np.sin(u) / u, 1, math.pi)


class Compact(Stationary):
    """Base class of families that are zero from u = 1. Their likelihoods have many local maxima."""

    ruggedness: ClassVar[int] = 64

    def inside(self, u: Array) -> Array:
        """Return the correlation for 0 < u < 1."""
        raise NotImplementedError

    def correlation(self, u: Array) -> Array:
        return jnp.where(u < 1, self.inside(jnp.where(u < 1, u, 0.5)), 0.0)


class Spherical(Compact):
    """The spherical covariance, which is exactly zero beyond its range.

    The covariance at distance h is ``σ² ρ(u)``, where ``u = h / φ`` and ``ρ(u) = 1 - 1.5u + 0.5u³``
    for u < 1, and 0 beyond. It is valid in up to three dimensions.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        variance: The partial sill σ², at least 0.
        range: The scale φ, above 0, in the unit of the coordinates (km for longitude and latitude).
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        time_range: The scale in time, for a term of both space and time.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Ribeiro and Diggle, manual of the R package geoR: ``cov.spatial``, model ``spherical``.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Spherical(variance=2, range=100)
        >>> kernel.covariance([0, 50, 100]).round(3)
        array([2.   , 0.625, 0.   ])
    """

    def inside(self, u: Array) -> Array:
        return _horner(u, (1, -1.5, 0, 0.5))


class Circular(Compact):
    """The circular covariance, which is exactly zero beyond its range.

    The covariance at distance h is ``σ² ρ(u)``, where ``u = h / φ`` and
    ``ρ(u) = (2/π)(arccos u - u√(1 - u²))`` for u < 1, and 0 beyond. It is valid in one or two
    dimensions only.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        variance: The partial sill σ², at least 0.
        range: The scale φ, above 0, in the unit of the coordinates (km for longitude and latitude).
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        time_range: The scale in time, for a term of both space and time.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Ribeiro and Diggle, manual of the R package geoR: ``cov.spatial``, model ``circular``.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Circular(variance=2, range=100)
        >>> kernel.covariance([0, 50, 100]).round(3)
        array([2.   , 0.782, 0.   ])
    """

    @property
    def highest_dimension(self) -> float:
        return 2

    def inside(self, u: Array) -> Array:
        return 2 / math.pi * (jnp.arccos(u) - u * jnp.sqrt(1 - u * u))


class Cubic(Compact):
    """The cubic covariance, for a differentiable field that is uncorrelated beyond its range.

    The covariance at distance h is ``σ² ρ(u)``, where ``u = h / φ`` and
    ``ρ(u) = 1 - 7u² + 8.75u³ - 3.5u⁵ + 0.75u⁷`` for u < 1, and 0 beyond. It is valid in up to three
    dimensions.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        variance: The partial sill σ², at least 0.
        range: The scale φ, above 0, in the unit of the coordinates (km for longitude and latitude).
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        time_range: The scale in time, for a term of both space and time.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Ribeiro and Diggle, manual of the R package geoR: ``cov.spatial``, model ``cubic``.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Cubic(variance=2, range=100)
        >>> kernel.covariance([0, 50, 100]).round(3)
        array([2.  , 0.48, 0.  ])
    """

    def inside(self, u: Array) -> Array:
        return _horner(u, (1, 0, -7, 8.75, 0, -3.5, 0, 0.75))


_WENDLAND_POLYNOMIALS = {0: (1.0,), 1: (1.0, 4.0), 2: (1.0, 6.0, 35 / 3)}


class Wendland(Compact):
    """Wendland's covariances, which have a chosen smoothness and are zero beyond their range.

    The covariance at distance h is ``σ² ρ(u)``, where ``u = h / φ``. For u < 1, and valid in up to
    three dimensions:

    - order 0 is ``ρ(u) = (1 - u)²``;
    - order 1 is ``ρ(u) = (1 - u)⁴ (1 + 4u)``;
    - order 2 is ``ρ(u) = (1 - u)⁶ (1 + 6u + 35u²/3)``.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        variance: The partial sill σ², at least 0.
        range: The scale φ, above 0, in the unit of the coordinates (km for longitude and latitude).
        order: The number of mean-square derivatives of the field: 0, 1 or 2. It is never estimated.
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        time_range: The scale in time, for a term of both space and time.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Wendland (1995), Advances in Computational Mathematics 4, 389-396, as cited in the manual of
        the R package fields: ``Wendland``.

    Example:
        >>> import mbgeo as mg
        >>> mg.Wendland(variance=2, range=100, order=1).covariance([0, 50, 100]).round(3)
        array([2.   , 0.375, 0.   ])
    """

    order: int = static(1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order not in _WENDLAND_POLYNOMIALS:
            raise ModelError(f"The order of Wendland must be 0, 1 or 2, not {self.order!r}.")

    def inside(self, u: Array) -> Array:
        return (1 - u) ** int(2 * self.order + 2) * _horner(u, _WENDLAND_POLYNOMIALS[self.order])


_CUSTOM_SHAPE = Role(Kind.SHAPE, search=(0.01, 100))


class Custom(Stationary):
    """A stationary covariance built from your own correlation function.

    The covariance at distance h is ``σ² function(h / φ, **shape)``. You must make sure that the
    function is positive definite: only its limit at zero is checked.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        function: The correlation ``function(u, **shape)``, written with ``jax.numpy``. It is called
            for u > 0, and must tend to 1 as u tends to 0.
        variance: The partial sill σ², at least 0.
        range: The scale φ, above 0, in the unit of the coordinates (km for longitude and latitude).
        dimension: The highest dimension in which the function is positive definite.
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        time_range: The scale in time, for a term of both space and time.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.
        **shape: The function's other parameters, by name, each above 0. Give ``None`` to estimate
            one, which is then sought between 0.01 and 100.

    Example:
        >>> import mbgeo as mg
        >>> import jax.numpy as jnp
        >>> def damped(u, frequency):
        ...     return jnp.exp(-u) * jnp.cos(frequency * u)
        >>> kernel = mg.Custom(damped, variance=1, range=2, frequency=0.5)
        >>> kernel.covariance([0, 2]).round(4)
        array([1.    , 0.3228])
    """

    function: Callable[..., Array] = static()
    dimension: int = static(3)
    shape: dict[str, Parameter]

    ruggedness: ClassVar[int] = 64

    def __init__(
        self,
        function: Callable[..., Array],
        *,
        variance: Parameter = None,
        range: Parameter = None,
        anisotropy: Anisotropy | Zonal | None = None,
        dimension: int = 3,
        name: str | None = None,
        time_range: Parameter = None,
        on: Hashable | None = None,
        by: Hashable | None = None,
        within: Hashable | None = None,
        **shape: Parameter,
    ) -> None:
        shape = {key: _CUSTOM_SHAPE.check(key, shape[key]) for key in sorted(shape)}
        vars(self).update(function=function, variance=variance, range=range, name=name)
        vars(self).update(anisotropy=anisotropy, dimension=dimension, shape=shape)
        vars(self).update(time_range=time_range, on=on, by=by, within=within)
        self.__post_init__()
        try:
            at_origin = float(self.typical_correlation(jnp.array([1e-150]))[0])
        except TypeError as error:
            raise ModelError(f"Cannot call the correlation as f(u, **shape): {error}") from error
        if not abs(at_origin - 1) < 1e-3:
            raise ModelError(f"A correlation must tend to 1 at distance 0, not to {at_origin:g}.")

    def typical_correlation(self, u: Array) -> Array:
        """Evaluate the correlation, with a plausible value for each shape not yet estimated."""
        shape = {
            key: value if isinstance(value, float) else np.clip(1.0, *value.within(0, np.inf))
            for key, value in self.shape.items()
        }
        return self.function(jnp.asarray(u), **shape)

    @property
    def highest_dimension(self) -> float:
        return self.dimension

    def roles(self) -> list[tuple[str, Role]]:
        return super().roles() + [(key, _CUSTOM_SHAPE) for key in self.shape]

    @property
    def is_very_smooth(self) -> bool:
        return True

    def correlation(self, u: Array) -> Array:
        return self.function(u, **self.shape)

    def reach(self) -> float:
        return _practical_range(self.typical_correlation, 1e-2, 1e3)

    def __repr__(self) -> str:
        label = getattr(self.function, "__name__", "function")
        return super().__repr__().replace(f"function={self.function!r}", label)


class Microscale(Term):
    """Variation of the field over distances too short for the data to resolve.

    The covariance is σ² at distance 0, and 0 at any other distance. A model's ``nugget`` is
    measurement error, whereas this term belongs to the field. So with this term and no nugget,
    kriging returns the data at their sites. It vanishes from an average over a block.

    Args:
        variance: σ², at least 0: a number, an ``Estimate`` or a prior. By default it is estimated.
        name: The prefix of this term's parameter in a sum, by default ``microscale``.
        on: Where distance is measured: ``"space"``, ``"time"`` or a numeric column. By default it
            is in space, and in time too if the model has ``time=``.
        by: A numeric column that the field is multiplied by, as for a varying coefficient.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Pebesma, manual of the R package gstat: ``vgm``, whose nugget component this is.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Exponential(variance=2, range=100) + mg.Microscale(variance=0.5)
        >>> kernel.covariance([0, 0.001]).round(3)
        array([2.5, 2. ])
    """

    variance: Parameter = parameter(NUGGET)

    stationary: ClassVar[bool] = True

    def between(self, first: Locations, second: Locations) -> Array:
        together = sum(abs(lag) for lag in difference(first, second)) == 0
        return jnp.where(together, 1.0 if self.variance is None else self.variance, 0.0)

    def continuous_between(self, first: Locations, second: Locations) -> Array:
        """A term on time alone, such as an effect of each day, is not averaged away in space."""
        covariance = self.between(first, second)
        return jnp.zeros_like(covariance) if self.is_in_space else covariance

    def _extends_to_time(self) -> bool:
        return True


class NoField(Term):
    """The kernel of a model without spatial correlation.

    What is left is a regression with independent errors, or with ``groups`` a mixed model. Beside a
    fit with a field, ``likelihood_ratio_test`` tells whether there is a field at all.

    Args:
        name: Not used, since there is no parameter to name.
        on: Not used.
        by: Not used.
        within: Not used.

    Example:
        >>> import mbgeo as mg
        >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse(), kernel=mg.NoField())
        >>> model.fit().params.round(3).to_dict()
        {'nugget': 0.189}
    """

    stationary: ClassVar[bool] = True

    def between(self, first: Locations, second: Locations) -> Array:
        return jnp.zeros(jnp.broadcast_shapes(jnp.shape(first.axes[0]), jnp.shape(second.axes[0])))


class Intrinsic(Directional):
    """Base class of variograms without a sill, which have no stationary covariance.

    Computations use the covariance of the increments Z(s) - Z(0), which is
    ``γ(s) + γ(t) - γ(s - t)``. REML, and kriging with an unknown mean, do not depend on where the
    origin lies.
    """

    slope: Parameter = parameter(VARIANCE)

    unbounded: ClassVar[bool] = True

    in_any_dimension: ClassVar[bool] = True

    def _extends_to_time(self) -> bool:
        raise ModelError(
            f"{type(self).__name__} has no range by which to weigh time against space. Give it "
            "on='space' or on='time'."
        )

    def growth(self, distance: Array) -> Array:
        """Return the semivariance at a positive distance, for a slope of 1."""
        raise NotImplementedError

    def between(self, first: Locations, second: Locations) -> Array:
        def variogram(lag: Point) -> Any:
            apart, distance = self._distance(lag)
            return jnp.where(apart, self.growth(distance), 0.0)

        from_origin = variogram(first.axes) + variogram(second.axes)
        return self.slope * (from_origin - variogram(difference(first, second)))

    def rough_semivariance(self, distance: Floats, sill: float) -> Floats:
        return self.slope * distance ** getattr(self, "power", 1)


class Linear(Intrinsic):
    """The linear variogram, which grows without a sill.

    The semivariance at distance h is ``γ(h) = slope · h``. The field is intrinsic: it has a
    ``semivariance`` but no ``covariance``. It is valid in any dimension.

    Args:
        slope: The semivariance at distance 1, at least 0: a number, an ``Estimate`` or a prior. By
            default it is estimated.
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        on: ``"space"``, ``"time"`` or a numeric column. A model with ``time=`` needs it.
        by: Not for an unbounded variogram.
        within: Not for an unbounded variogram.

    References:
        Ribeiro and Diggle, manual of the R package geoR: ``cov.spatial``, model ``power``.

    Example:
        >>> import mbgeo as mg
        >>> mg.Linear(slope=0.5).semivariance([0, 2, 4])
        array([0., 1., 2.])
    """

    def growth(self, distance: Array) -> Array:
        return distance


class Power(Intrinsic):
    """The power variogram, which grows without a sill.

    The semivariance at distance h is ``γ(h) = slope · h^power``. The field is intrinsic: it has a
    ``semivariance`` but no ``covariance``. It is valid in any dimension.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        slope: The semivariance at distance 1, at least 0.
        power: The exponent, above 0 and at most 1.999. An estimate is sought between 0.05 and 1.99.
        anisotropy: An ``Anisotropy`` or a ``Zonal``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product. By default it is the name of
            the class in lower case.
        on: ``"space"``, ``"time"`` or a numeric column. A model with ``time=`` needs it.
        by: Not for an unbounded variogram.
        within: Not for an unbounded variogram.

    References:
        Ribeiro and Diggle, manual of the R package geoR: ``cov.spatial``, model ``power``.

    Example:
        >>> import mbgeo as mg
        >>> mg.Power(slope=0.5, power=1.5).semivariance([0, 1, 4]).round(3)
        array([0. , 0.5, 4. ])
    """

    power: Parameter = parameter(Role(Kind.SHAPE, (0, 1.999), (0.05, 1.99)))

    def growth(self, distance: Array) -> Array:
        return jnp.exp(self.power * jnp.log(distance))
