"""Anisotropy: distances that depend on direction."""

import math
from typing import Self

import numpy as np

from mbgeo.arrays import Array, namespace
from mbgeo.errors import ModelError
from mbgeo.kernels.locations import Point
from mbgeo.kernels.parameters import Estimate, Kind, Node, Parameter, Role, parameter, static

ANGLE = Role(Kind.ANGLE, valid=(-math.inf, math.inf), search=(-math.inf, math.inf), typical=90)
RATIO = Role(Kind.RATIO, valid=(0, 1), search=(1e-3, 1), typical=0.5)
VERTICAL_RATIO = Role(Kind.RATIO, search=(1e-6, 1e3), typical=0.3)


# An ellipsoid that leans is not the same after half a turn. These limits hold every such one.
AZIMUTH = Role(Kind.TILT, valid=(-math.inf, math.inf), search=(-45, 225), typical=90)
TILT = Role(Kind.TILT, valid=(-math.inf, math.inf), search=(-90, 90), typical=0)


def nearest_axis(angles: Array, centre: float) -> Array:
    """Rewrite each angle, modulo 180°, so that it lies within 90° of ``centre``."""
    return centre + (angles - centre + 90) % 180 - 90


def mean_axis(angles: Array) -> float:
    """Average angles modulo 180°, so that 1° and 179° have the mean 0°."""
    return float(np.angle(np.exp(2j * np.radians(np.asarray(angles))).mean(), deg=True) / 2 % 180)


def _rotated(lag: Point, angle: Parameter) -> Point:
    """Split a lag into its components along and across the direction ``angle`` from its second."""
    xp = namespace(angle, *lag)
    sin, cos = xp.sin(xp.radians(angle)), xp.cos(xp.radians(angle))
    east, north = lag[:2]
    return east * sin + north * cos, east * cos - north * sin


class Anisotropy(Node):
    """Geometric anisotropy: the range is longest in one direction and shortest across it.

    A lag with components a along the major axis, b across it and c upwards counts as the distance
    ``√(a² + (b / ratio)² + (c / vertical_ratio)²)``. The kernel's ``range`` is thus the range along
    the major axis.

    Each parameter is estimated unless you give a number, which fixes it. It also takes an
    ``Estimate`` with bounds, or a NumPyro distribution as its prior.

    Args:
        angle: The direction of the major axis, in degrees clockwise from north.
        ratio: The minor range divided by the major range, above 0 and at most 1.
        vertical_ratio: With three coordinates, the vertical range divided by the major range. It is
            above 0, and may exceed 1.
        dip: With three coordinates, the degrees by which the major axis rises above the horizontal.
            It is 0 unless given. Pass ``Estimate()`` to estimate it.
        plunge: Likewise, the degrees by which the other two axes are turned about the major one.
            The three angles are gstat's.

    References:
        Pebesma, manual of the R package gstat: ``vgm``, whose ``anis`` has the same angle and
        ratio.

    Example:
        >>> import mbgeo as mg
        >>> east_west = mg.Anisotropy(angle=90, ratio=0.5)
        >>> kernel = mg.Exponential(variance=1, range=100, anisotropy=east_west)
        >>> kernel.covariance([100], direction=90).round(3)
        array([0.368])
        >>> kernel.covariance([100], direction=0).round(3)
        array([0.135])
    """

    angle: Parameter = parameter(ANGLE)
    ratio: Parameter = parameter(RATIO)
    vertical_ratio: Parameter = parameter(VERTICAL_RATIO)
    dip: Parameter = parameter(TILT, optional=True)
    plunge: Parameter = parameter(TILT, optional=True)

    @property
    def is_tilted(self) -> bool:
        return self.dip is not None or self.plunge is not None

    def roles(self) -> list[tuple[str, Role]]:
        of_angle = AZIMUTH if self.is_tilted else ANGLE
        return [(name, of_angle if name == "angle" else role) for name, role in super().roles()]

    def stretch(self, lag: Point) -> Point:
        """Map a lag to the space in which the field is isotropic. Further axes stay."""
        along, across = _rotated(lag, self.angle)
        if self.vertical_ratio is None or len(lag) < 3:
            return (along, across * (1 / self.ratio), *lag[2:])
        up = lag[2]
        if self.dip is not None:
            along, up = _rotated((up, along), self.dip)
        if self.plunge is not None:
            across, up = _rotated((up, across), -self.plunge)
        return (along, across * (1 / self.ratio), up / self.vertical_ratio, *lag[3:])

    def in_dimension(self, dimension: int) -> Self:
        """Check the number of coordinates, and drop the parameters that do not apply."""
        if dimension == 1:
            raise ModelError("Anisotropy needs two or three coordinates.")
        if dimension == 2 and self.vertical_ratio not in (None, Estimate()):
            raise ModelError("vertical_ratio needs three coordinates.")
        if dimension == 2 and self.is_tilted:
            raise ModelError("dip and plunge need three coordinates.")
        vertical = None if dimension == 2 else self.vertical_ratio or Estimate()
        # A circle has no axis to estimate.
        angle = (
            0.0
            if self.ratio == 1 and not self.is_tilted and isinstance(self.angle, Estimate)
            else self.angle
        )
        return self.changed(angle=angle, vertical_ratio=vertical)


class Zonal(Node):
    """Zonal anisotropy: a term that varies in one direction only.

    The term's distance is the length of the lag's component in that direction. Added to an ordinary
    kernel, it gives a variogram whose sill depends on direction.

    Args:
        angle: The horizontal direction in which the term varies, in degrees clockwise from north: a
            number, an ``Estimate`` or a prior. By default it is estimated.
        vertical: Whether the term varies with the third coordinate instead, as layers do. It then
            takes no angle.

    Example:
        >>> import mbgeo as mg
        >>> bands = mg.Exponential(variance=1, range=100, anisotropy=mg.Zonal(angle=0))
        >>> bands.semivariance([100], direction=0).round(3)
        array([0.632])
        >>> bands.semivariance([100], direction=90).round(3)
        array([0.])
    """

    angle: Parameter = parameter(ANGLE)
    vertical: bool = static(False)

    def stretch(self, lag: Point) -> Point:
        """Return the one component of a lag on which the term depends."""
        return lag[2:3] if self.vertical else _rotated(lag, self.angle)[:1]

    def in_dimension(self, dimension: int) -> Self:
        """Check the number of coordinates, and drop the angle of a vertical term."""
        if dimension < (3 if self.vertical else 2):
            raise ModelError(f"{self!r} needs more than {dimension} coordinate(s).")
        if self.vertical and self.angle not in (None, Estimate()):
            raise ModelError("A zonal term takes an angle or is vertical, not both.")
        return self.changed(angle=None) if self.vertical else self
