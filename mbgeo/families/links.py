"""Links: from the mean of an observation to the scale on which the field is Gaussian."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr
from scipy import special

from mbgeo.arrays import Array, Floats


class Link(NamedTuple):
    """``forward`` takes a mean to the linear predictor, and ``inverse`` takes it back."""

    name: str
    forward: Callable[[Array], Floats]
    inverse: Callable[[Floats], Floats]
    # The variance of a field past which the inverse saturates, if the link's scale has no unit.
    most_variance: float | None
    # For a probability p: log p and log(1 - p) in JAX, and the variance of the error it implies.
    log_chances: Callable[[Array], tuple[Array, Array]] | None = None
    error_variance: float = np.inf

    @property
    def has_unit(self) -> bool:
        """Whether the linear predictor is in the unit of the data, as a log or logit is not."""
        return self.most_variance is None

    def clipped(self, eta: Floats) -> Floats:
        """Predictors that cannot overflow in the inverse."""
        return eta if self.has_unit else np.clip(eta, -200, 200)


@jax.custom_jvp
def softplus(x: Array) -> Array:
    """``log(1 + exp(x))``, whose derivatives need no logarithm, which XLA does not vectorise."""
    return jnp.logaddexp(x, 0.0)


softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def _log(mean: Array) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(mean, 0))


def _logit(mean: Array) -> Floats:
    return special.logit(np.clip(mean, 0, 1))


def _logit_chances(eta: Array) -> tuple[Array, Array]:
    return eta - softplus(eta), -softplus(eta)


def _probit(mean: Array) -> Floats:
    return special.ndtri(np.clip(mean, 0, 1))


def _probit_chances(eta: Array) -> tuple[Array, Array]:
    return log_ndtr(eta, 6), log_ndtr(-eta, 6)


def _cloglog(mean: Array) -> Floats:
    return _log(-special.log1p(-np.clip(mean, 0, 1)))


def _inverse_cloglog(eta: Floats) -> Floats:
    return -np.expm1(-np.exp(np.minimum(eta, 200)))


def _cloglog_chances(eta: Array) -> tuple[Array, Array]:
    moderate = jnp.maximum(eta, -30)  # below which log p is eta
    return jnp.log(-jnp.expm1(-jnp.exp(moderate))) + (eta - moderate), -jnp.exp(eta)


IDENTITY = Link("identity", np.asarray, np.asarray, None)
LOG = Link("log", _log, np.exp, 400)
LOGIT = Link("logit", _logit, special.expit, 25, _logit_chances, np.pi**2 / 3)
PROBIT = Link("probit", _probit, special.ndtr, 8, _probit_chances, 1.0)
CLOGLOG = Link("cloglog", _cloglog, _inverse_cloglog, 12, _cloglog_chances, np.pi**2 / 6)
OF_PROBABILITIES = {link.name: link for link in (LOGIT, PROBIT, CLOGLOG)}
