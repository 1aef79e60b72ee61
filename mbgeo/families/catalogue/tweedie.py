"""Positive amounts with exact zeros, such as rainfall or catches.

An amount is a Poisson number of gamma pieces. Its density is a series over that number j (Dunn and
Smyth 2005), whose terms form a smooth bump. Where the bump is wide, every h-th term times h gives
the same sum, so a fixed number of terms serves from the smallest values to the largest.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from mbgeo.arrays import Array, Floats
from mbgeo.families.base import AMOUNTS, Family
from mbgeo.families.derivatives import log_gamma
from mbgeo.families.links import LOG
from mbgeo.kernels.parameters import Kind, Parameter, Role, parameter

# In units of the data's mean to the power 2 - p.
_DISPERSION = Role(Kind.SHAPE, search=(1e-5, 1e4), log_normal_prior=(0.0, 2.0))
_POWER = Role(Kind.SHAPE, (1.01, 1.99), (1.01, 1.99), typical=1.5, log_normal_prior=(0.4, 0.3))
_TERMS = 40


class Tweedie(Family):
    """Mean ``μ = exp(eta)`` and variance ``dispersion · μ^power``, with a power from 1 to 2."""

    name, link, support = "tweedie", LOG, AMOUNTS

    dispersion: Parameter = parameter(_DISPERSION)
    power: Parameter = parameter(_POWER)

    @property
    def _shape(self) -> Array:
        """That of one piece."""
        return (2 - self.power) / (self.power - 1)

    def _pieces(self, mean: Array) -> tuple[Array, Array]:
        """Their expected number, and the scale of each."""
        p, phi = self.power, self.dispersion
        return mean ** (2 - p) / (phi * (2 - p)), phi * (p - 1) * mean ** (p - 1)

    def log_kernel(self, y: Array, trials: Array, eta: Array) -> Array:
        p = self.power
        natural, cumulant = jnp.exp((1 - p) * eta) / (1 - p), jnp.exp((2 - p) * eta) / (2 - p)
        return (y * natural - cumulant) / self.dispersion

    def log_constant(self, y: Array, trials: Array) -> Array:
        positive, shape = jnp.where(y > 0, y, 1.0), self._shape
        likeliest, scale = self._pieces(positive)
        stride = jnp.maximum(jnp.floor(jnp.sqrt(likeliest / (1 + shape)) / 1.2), 1)
        first = jnp.maximum(jnp.round(likeliest) - (_TERMS // 2 - 2) * stride, 1)
        j = jax.lax.stop_gradient(first + jnp.tensordot(jnp.arange(_TERMS), stride, 0))
        each = jnp.log(likeliest) + shape * jnp.log(positive / scale)
        terms = j * each - log_gamma(j + 1) - log_gamma(j * shape)
        return jnp.where(y > 0, jax.nn.logsumexp(terms, axis=0) + jnp.log(stride / positive), 0.0)

    def exceedance(self, y: Array, mean: Floats, trials: Array) -> Floats:
        expected, scale = self._pieces(np.clip(mean, 1e-100, 1e100))
        expected, shape, scaled = np.broadcast_arrays(expected, self._shape, y / scale)
        found = -np.expm1(-expected) * (scaled <= 0)
        stride = np.maximum(np.floor(np.sqrt(expected / (1 + shape)) / 1.2), 1)
        reach = 6.5 * np.sqrt(expected) + 4
        j = np.maximum(np.floor(expected - reach), 1)
        while (left := (j <= expected + reach) & (scaled > 0) & (expected < 1e9)).any():
            count, rate = j[left], expected[left]
            chance = np.exp(count * np.log(rate) - rate - special.gammaln(count + 1))
            found[left] += (
                stride[left] * chance * special.gammaincc(count * shape[left], scaled[left])
            )
            j += stride
        with np.errstate(all="ignore"):  # so many pieces are normal
            normal = special.ndtr(
                (expected * shape - scaled) / np.sqrt(expected * shape * (1 + shape))
            )
        return np.where(expected < 1e9, found.clip(0, 1), normal)

    def variance(self, mean: Floats, trials: Array) -> Floats:
        return self.dispersion * mean**self.power

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any) -> Floats:
        expected, scale = self._pieces(mean)
        return rng.gamma(rng.poisson(np.minimum(expected, 1e18)) * self._shape, scale)

    def empirical_link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        """As for counts of a unit that is the mean amount."""
        unit = y.mean(axis=0) + 1e-300
        return np.log(y + unit / 2), unit / (y + unit / 2)
