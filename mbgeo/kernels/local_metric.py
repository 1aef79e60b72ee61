"""Distances where each place has its own ellipse Σ (Paciorek and Schervish 2006).

    C(s, t) = |Σₛ|^¼ |Σₜ|^¼ |Σ|^-½ ρ(√(h'Σ⁻¹h)),    Σ = (Σₛ + Σₜ) / 2

is a covariance for any such field of ellipses, if the correlation ρ is valid in every dimension.
Both functions give ``h'Σ⁻¹h`` and the factor before ρ, for ellipses relative to the kernel's range.
"""

import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, namespace
from mbgeo.kernels.anisotropy import Anisotropy
from mbgeo.kernels.locations import Point


def of_sizes(lag: Point, sizes: tuple[Array, Array]) -> tuple[Array, Array]:
    """For circles of these two radii."""
    inverse = 2 / (sizes[0] ** 2 + sizes[1] ** 2)
    overlap = sizes[0] * sizes[1] * inverse
    factor = overlap ** (len(lag) // 2) * (jnp.sqrt(overlap) if len(lag) % 2 else 1)
    return _dot(lag, lag) * inverse, factor


def on_globe(
    first: Point, second: Point, sizes: tuple[Array, Array], anisotropy: Anisotropy
) -> tuple[Array, Array]:
    """For spheres that are flattened across the direction ``angle`` from each place's own north.

    With b that unit vector, ``Σₛ = size² (I - (1 - ratio²) bb')``. Woodbury's identity inverts Σ.
    """
    lag = tuple(a - b for a, b in zip(first, second, strict=True))
    squares, factor = of_sizes(lag, sizes)
    mean = (sizes[0] ** 2 + sizes[1] ** 2) / 2
    one, other = (_across(point, anisotropy.angle) for point in (first, second))
    a, b = (size**2 * (1 - anisotropy.ratio**2) / (2 * mean) for size in sizes)
    p, q, cosine = _dot(one, lag), _dot(other, lag), _dot(one, other)
    determinant = (1 - a) * (1 - b) - a * b * cosine**2
    added = (a * (1 - b) * p**2 + b * (1 - a) * q**2 + 2 * a * b * cosine * p * q) / determinant
    return squares + added / mean, factor * anisotropy.ratio / jnp.sqrt(determinant)


def compass(point: Point) -> tuple[Point, Point]:
    """The unit vectors to the east and the north. At a pole they are those of longitude 0."""
    xp, (x, y, z) = namespace(*point), point
    ring = xp.hypot(x, y)
    radius, safe = xp.hypot(ring, z) + 1e-300, xp.where(ring > 0, ring, 1.0)
    cos, sin = xp.where(ring > 0, x / safe, 1.0), y / safe
    return (-sin, cos, 0 * sin), (-z / radius * cos, -z / radius * sin, ring / radius)


def east_and_north(first: Point, second: Point) -> Point:
    """The chord between two points of the globe, as it lies at its middle."""
    lag = tuple(a - b for a, b in zip(first, second, strict=True))
    east, north = compass(tuple(a + b for a, b in zip(first, second, strict=True)))
    return _dot(lag, east), _dot(lag, north), 0 * lag[0]


def _across(point: Point, angle: Array) -> Point:
    sin, cos = jnp.sin(angle * np.pi / 180), jnp.cos(angle * np.pi / 180)
    return tuple(east * cos - north * sin for east, north in zip(*compass(point), strict=True))


def _dot(first: Point, second: Point) -> Array:
    return sum(a * b for a, b in zip(first, second, strict=True))
