"""Families for time: Gneiting's non-separable one, and a seasonal one."""

import math
from typing import ClassVar

import jax.numpy as jnp

from mbgeo.arrays import Array
from mbgeo.errors import ModelError, check_between
from mbgeo.kernels.base import Stationary, difference
from mbgeo.kernels.locations import Axes, Locations
from mbgeo.kernels.parameters import Kind, Parameter, Role, parameter, static

_AT_NEGLIGIBLE = -math.log(0.05)


class Gneiting(Stationary):
    """A space-time covariance whose spatial range grows with the lag in time.

    At the distance h and the time lag t it is ``σ² ψ^(-τ) exp(-u / ψ^(β/2))``, where ``u = h / φ``
    and ``ψ = 1 + (t / time_range)^power``. τ is 1 in the plane, and 1.5 in 3-D and on the globe. An
    ``interaction`` β of 0 makes it separable. It needs a model with ``time=``.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        variance: The partial sill σ², at least 0: also a ``Varying``.
        range: The scale φ in space, above 0.
        time_range: The scale in time, above 0.
        interaction: β, from 0 to 1.
        power: The smoothness in time, above 0 and at most 2.
        anisotropy: An ``Anisotropy``. By default all directions are alike.
        name: The prefix of this term's parameters in a sum or product.
        on: Left out, since this term is always of both space and time.
        by: A numeric column that the field is multiplied by.
        within: A column of labels. Each level gets an independent copy of the field.

    References:
        Gneiting (2002), equation 14, as cited in the manual of the R package GeoModels.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Gneiting(variance=1, range=10, time_range=2, interaction=1, power=1)
        >>> kernel.covariance([0, 10], time_lag=6).round(3)
        array([0.25 , 0.152])
    """

    interaction: Parameter = parameter(Role(Kind.CORRELATION, (0, 1), (0, 1), typical=0.5))
    power: Parameter = parameter(Role(Kind.SHAPE, (0, 2), (0.1, 2)))

    has_plain_distance: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.on is not None:
            raise ModelError("Gneiting is of both space and time: leave out on=.")

    @property
    def needs_time(self) -> bool:
        return True

    def between(self, first: Locations, second: Locations) -> Array:
        *lag, elapsed = difference(first, second)  # time comes in the unit of the range
        apart, distance = self._distance(tuple(lag))
        has_elapsed = elapsed != 0
        scaled = jnp.where(has_elapsed, jnp.abs(elapsed) / self.range, 1.0)
        log_psi = jnp.log1p(jnp.where(has_elapsed, jnp.exp(self.power * jnp.log(scaled)), 0.0))
        u = jnp.where(apart, distance, 0.0) / self.range * jnp.exp(-self.interaction / 2 * log_psi)
        return self.times_variance(jnp.exp(-u - max(len(lag) / 2, 1) * log_psi))

    def reach(self) -> float:
        return _AT_NEGLIGIBLE


class Periodic(Stationary):
    """A covariance that repeats in time, for a season or a daily cycle of any shape.

    It is the Gaussian kernel of the chord between two points of a circle whose length is the
    ``period``: ``σ² exp(-(c / φ)²)``, where ``c = (period / π) sin(π t / period)``. Times a spatial
    kernel, it is a season that differs from place to place.

    Args:
        period: The length of the cycle, in the unit of time: days, for datetimes.
        variance: σ², at least 0: a number, an ``Estimate`` or a prior. By default it is estimated.
        range: The scale φ of the cycle's features, in the same unit. By default it is estimated.
        time_range: Not used.
        anisotropy: Not used.
        name: The prefix of this term's parameters in a sum or product.
        on: ``"time"``, or another numeric column.
        by: A numeric column that the field is multiplied by.
        within: A column of labels. Each level gets an independent copy of the field.

    Example:
        >>> import mbgeo as mg
        >>> mg.Periodic(period=12, variance=1, range=3).covariance([0, 6, 12]).round(3)
        array([1.   , 0.198, 1.   ])
    """

    period: float = static(None)
    on: object = static("time")

    has_plain_distance: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("period", self.period)

    def placed(self, axes: Axes) -> "Periodic":
        if self.on is None or (self.on == "space" and axes.dimension > 1):
            raise ModelError("Periodic is a valid covariance only along one axis, such as time.")
        return super().placed(axes)

    def between(self, first: Locations, second: Locations) -> Array:
        [lag] = difference(first, second)
        chord = self.period / math.pi * jnp.sin(math.pi / self.period * lag)
        return self.times_variance(jnp.exp(-((chord / self.range) ** 2)))

    def reach(self) -> float:
        return _AT_NEGLIGIBLE**0.5

    @property
    def is_very_smooth(self) -> bool:
        return True
