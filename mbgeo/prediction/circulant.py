"""Exact draws of a stationary field on a regular grid, by circulant embedding and the FFT.

On a torus of M cells around the grid, the covariance matrix has the eigenvalues ``λ = FFT(c)``,
where c is the covariance at each lag. If none is negative, the real and imaginary parts of
``FFT(√(λ / M) (u + iv))`` are two independent draws, for standard normal u and v (Wood and Chan
1994, as cited in fields' manual of ``sim.rf``).
"""

from typing import Any

import jax
import numpy as np
from scipy import fft

from mbgeo.arrays import Array, Floats, Ints
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.locations import Locations, Point

_MOST_CELLS = 70_000_000
# Negative eigenvalues are dropped only while they add up to less than this share of the variance.
_NEGLIGIBLE = 1e-6


@jax.jit
def _covariance(kernel: Kernel, lag: Point) -> Array:
    return kernel.across(Locations(lag), Locations((0.0,) * len(lag)))


def spectrum(kernel: Kernel, shape: tuple[int, ...], steps: Floats) -> Floats | None:
    """The eigenvalues on the smallest torus that holds the grid validly, or None if none fits."""
    for growth in (2, 3, 4, 6, 8, 12, 16):
        sizes = [fft.next_fast_len(growth * size) if size > 1 else 1 for size in shape]
        if np.prod(sizes, dtype=float) > _MOST_CELLS:
            break
        lags = [step * size * fft.fftfreq(size) for step, size in zip(steps, sizes, strict=True)]
        covariance = np.asarray(
            _covariance(kernel, tuple(np.meshgrid(*lags, indexing="ij", sparse=True)))
        )
        eigenvalues: Any = fft.fftn(covariance, workers=-1).real
        if -eigenvalues.clip(max=0).sum() <= _NEGLIGIBLE * eigenvalues.sum():
            return eigenvalues.clip(min=0)
    return None


def draw(
    eigenvalues: Floats, cells: tuple[Ints, ...], count: int, rng: np.random.Generator
) -> Floats:
    """Draws at the given cells, as ``(count, cells)``. Each transform gives two."""
    amplitude, draws = np.sqrt(eigenvalues / eigenvalues.size), np.empty((count, len(cells[0])))
    for first in range(0, count, 2):
        normals = rng.standard_normal((*amplitude.shape, 2)).view(np.complex128)[..., 0]
        normals *= amplitude
        field = fft.fftn(normals, overwrite_x=True, workers=-1)[cells]
        draws[first : first + 2] = (field.real, field.imag)[: count - first]
    return draws
