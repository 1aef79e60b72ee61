"""The Matérn correlation for any smoothness, in JAX alone.

JAX has no Bessel K. But the Matérn is a gamma mixture of Gaussian correlations,

    ρ(u) = ∫ exp(κs - eˢ) / Γ(κ) · exp(-u² e⁻ˢ / 4) ds,

which the trapezoidal rule gives to rounding error. That integral fills a table over log u, with
quintic Hermite pieces between its nodes. Autodiff passes through both steps.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

from mbgeo.arrays import Array

MAX_SMOOTHNESS = 50.0

_PIECES = 512
_LOG_FIRST, _LOG_LAST = -14.0, 5.2
_STEP = (_LOG_LAST - _LOG_FIRST) / _PIECES
_FIRST_SCALE, _SCALE_STEP, _SCALES = -33.5, 0.125, 312  # the grid of s


def _pieces(smoothness: Array) -> tuple[Array, ...]:
    """The six polynomial coefficients of each piece."""
    log_u = _LOG_FIRST + _STEP * jnp.arange(_PIECES + 1)
    log_scale = _FIRST_SCALE + _SCALE_STEP * jnp.arange(_SCALES)
    log_density = smoothness * log_scale - jnp.exp(log_scale) - gammaln(smoothness)
    weights = _SCALE_STEP * jnp.exp(log_density)
    squared = jnp.exp(2 * log_u)
    rate = jnp.exp(-log_scale) / 4
    integrals = jnp.exp(-squared[:, None] * rate) @ jnp.stack([weights, weights * rate], axis=1)
    value, slope = integrals[:, 0], -2 * squared * integrals[:, 1]
    bend = 2 * smoothness * slope + squared * value  # Bessel's equation, in log u
    slope, bend = slope * _STEP, bend * _STEP**2
    rise = value[1:] - value[:-1] - slope[:-1] - bend[:-1] / 2
    turn = slope[1:] - slope[:-1] - bend[:-1]
    twist = (bend[1:] - bend[:-1]) / 2
    return (
        value[:-1],
        slope[:-1],
        bend[:-1] / 2,
        10 * rise - 4 * turn + twist,
        -15 * rise + 7 * turn - 2 * twist,
        6 * rise - 3 * turn + twist,
    )


def matern(u: Array, smoothness: Array) -> Array:
    """``2^(1-κ) / Γ(κ) · u^κ K_κ(u)`` for ``u > 0``."""
    # The barrier keeps XLA from fusing the table into the loop over distances.
    pieces = jax.lax.optimization_barrier(_pieces(smoothness))
    log_u = jnp.log(u)
    position = jnp.clip((log_u - _LOG_FIRST) * (1 / _STEP), 0, _PIECES)
    index = jnp.minimum(position.astype(jnp.int32), _PIECES - 1)
    fraction = position - index
    value = 0.0
    for coefficient in reversed(pieces):
        at = coefficient.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        value = value * fraction + at
    # Below the table, 1 - ρ follows its leading power of u.
    below = jnp.minimum(log_u - _LOG_FIRST, 0)
    return value - (1 - pieces[0][0]) * (jnp.exp(2 * jnp.minimum(smoothness, 1) * below) - 1)
