"""Observations that are not Gaussian. A family is a link and a density; autodiff does the rest.

``eta`` is the linear predictor. ``trials`` matter to the binomial alone, and a ``dispersion`` α
to the families whose variance has a term αμ².
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from scipy import special

from mbgeo.arrays import Array, Flags, Floats, bucket

KERNEL = None  # as an order of derivative: the log density without its costly constant


@dataclass(frozen=True)
class Family:
    """The log link, unless a family says otherwise."""

    name: ClassVar[str]
    link_name: ClassVar[str] = "log"
    mean_name: ClassVar[str] = "rate"
    has_dispersion: ClassVar[bool] = False
    is_discrete: ClassVar[bool] = True

    def inverse_link(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def link(self, mean: Array) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(mean, 0))

    def log_density(self, y: Array, trials: Array, eta: Array, dispersion: Array) -> Array:
        return self.log_kernel(y, trials, eta, dispersion) + self.log_constant(
            y, trials, dispersion
        )

    def log_kernel(self, y: Array, trials: Array, eta: Array, dispersion: Array) -> Array:
        """The terms of the log density that depend on ``eta``, in JAX."""
        raise NotImplementedError

    def log_constant(self, y: Array, trials: Array, dispersion: Array) -> Array:
        raise NotImplementedError

    def empirical(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        """The linear predictor that an observation suggests, and roughly its variance."""
        return np.log(y + 0.5), 1 / (y + 0.5)

    def variance(self, mean: Floats, trials: Array, dispersion: Array) -> Floats:
        """That of an observation whose inverse link is ``mean``."""
        raise NotImplementedError

    def exceedance(self, y: Array, mean: Floats, trials: Array, dispersion: Array) -> Floats:
        """The chance of a value above ``y``, which must be one that the family can take."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any, dispersion: Any) -> Floats:
        raise NotImplementedError

    def faults(self, y: Floats, trials: Floats) -> dict[str, Flags]:
        """What can be wrong with observations, and where it is."""
        return {"is negative": y < 0, "is not a whole number": np.abs(y - y.round()) > 1e-8}


class Binomial(Family):
    name, link_name, mean_name = "binomial", "logit", "prevalence"

    def inverse_link(self, eta: Floats) -> Floats:
        return special.expit(eta)

    def link(self, mean: Array) -> Floats:
        return special.logit(np.clip(mean, 0, 1))

    def log_kernel(self, y: Array, trials: Array, eta: Array, dispersion: Array) -> Array:
        return y * eta - trials * _softplus(eta)

    def log_constant(self, y: Array, trials: Array, dispersion: Array) -> Array:
        return gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)

    def empirical(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        return np.log((y + 0.5) / (trials - y + 0.5)), 1 / (y + 0.5) + 1 / (trials - y + 0.5)

    def variance(self, mean: Floats, trials: Array, dispersion: Array) -> Floats:
        return trials * mean * (1 - mean)

    def exceedance(self, y: Array, mean: Floats, trials: Array, dispersion: Array) -> Floats:
        return (y < trials) * special.betainc(y + 1, np.maximum(trials - y, 1), mean)

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any, dispersion: Any) -> Floats:
        return 1.0 * rng.binomial(np.round(trials).astype(int), mean)

    def faults(self, y: Floats, trials: Floats) -> dict[str, Flags]:
        return super().faults(y, trials) | {
            "has trials that are not a whole number": np.abs(trials - trials.round()) > 1e-8,
            "has more successes than trials (which are 1 unless given as trials=)": y > trials,
        }


class Poisson(Family):
    name = "poisson"

    def log_kernel(self, y: Array, trials: Array, eta: Array, dispersion: Array) -> Array:
        return y * eta - jnp.exp(eta)

    def log_constant(self, y: Array, trials: Array, dispersion: Array) -> Array:
        return -gammaln(y + 1)

    def variance(self, mean: Floats, trials: Array, dispersion: Array) -> Floats:
        return mean

    def exceedance(self, y: Array, mean: Floats, trials: Array, dispersion: Array) -> Floats:
        return special.gammainc(y + 1, mean)

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any, dispersion: Any) -> Floats:
        return 1.0 * rng.poisson(np.minimum(mean, 1e18))


class NegativeBinomial(Family):
    name, has_dispersion = "negative_binomial", True

    def log_kernel(self, y: Array, trials: Array, eta: Array, dispersion: Array) -> Array:
        return y * eta - (y + 1 / dispersion) * _softplus(eta + jnp.log(dispersion))

    def log_constant(self, y: Array, trials: Array, dispersion: Array) -> Array:
        return (
            gammaln(y + 1 / dispersion)
            - gammaln(1 / dispersion)
            - gammaln(y + 1)
            + y * jnp.log(dispersion)
        )

    def variance(self, mean: Floats, trials: Array, dispersion: Array) -> Floats:
        return mean + dispersion * mean**2

    def exceedance(self, y: Array, mean: Floats, trials: Array, dispersion: Array) -> Floats:
        return special.betainc(y + 1, 1 / dispersion, dispersion * mean / (1 + dispersion * mean))

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any, dispersion: Any) -> Floats:
        return Poisson().draw(rng, Gamma().draw(rng, mean, trials, dispersion), trials, None)


class Gamma(Family):
    name, mean_name, has_dispersion, is_discrete = "gamma", "mean", True, False

    def log_kernel(self, y: Array, trials: Array, eta: Array, dispersion: Array) -> Array:
        return -(eta + y * jnp.exp(-eta)) / dispersion

    def log_constant(self, y: Array, trials: Array, dispersion: Array) -> Array:
        return jnp.log(y / dispersion) / dispersion - jnp.log(y) - gammaln(1 / dispersion)

    def empirical(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        return np.log(y), np.zeros_like(y)

    def variance(self, mean: Floats, trials: Array, dispersion: Array) -> Floats:
        return dispersion * mean**2

    def exceedance(self, y: Array, mean: Floats, trials: Array, dispersion: Array) -> Floats:
        return special.gammaincc(1 / dispersion, y / (dispersion * mean))

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any, dispersion: Any) -> Floats:
        return np.maximum(rng.gamma(1 / dispersion, dispersion * mean), 1e-300)

    def faults(self, y: Floats, trials: Floats) -> dict[str, Flags]:
        return {"is zero or negative": y <= 0}


FAMILIES = {family.name: family() for family in (Binomial, Poisson, NegativeBinomial, Gamma)}


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    return jnp.logaddexp(x, 0.0)


# So that derivatives of every order need no logarithm, which XLA does not vectorise.
_softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def derivatives(
    family: Family, y: Array, trials: Array, eta: Array, dispersion: Array, orders: tuple[Any, ...]
) -> Array:
    """Derivatives of the log density, for each pair of orders in ``eta`` and in the dispersion."""

    def slope(function: Any, argument: int) -> Any:
        def sloped(*point: Array) -> Array:
            def varied(value: Array) -> Array:
                return function(*point[:argument], value, *point[argument + 1 :])

            return jax.jvp(varied, (point[argument],), (jnp.ones_like(point[argument]),))[1]

        return sloped

    found = []
    for order in orders:
        function = partial(family.log_kernel if order is KERNEL else family.log_density, y, trials)
        for argument in np.repeat([0, 1], order or 0):
            function = slope(function, argument)
        found.append(jnp.broadcast_to(function(eta, dispersion), jnp.shape(eta)))
    return jnp.stack(found)


def evaluate(
    family: Family,
    y: Array,
    trials: Array,
    eta: Floats,
    dispersion: Array,
    *orders: Any,
) -> Floats:
    """``derivatives`` in NumPy, of any arrays that broadcast to the shape of ``eta``."""
    packed = np.ones((4, bucket(eta.size)))
    for row, given in zip(packed, (y, trials, eta, dispersion), strict=True):
        row[: eta.size].reshape(eta.shape)[...] = given
    found = np.asarray(_evaluate(family, packed, orders))
    return found[:, : eta.size].reshape(len(orders), *eta.shape)


@partial(jax.jit, static_argnames=("family", "orders"))
def _evaluate(family: Family, packed: Array, orders: tuple[Any, ...]) -> Array:
    return derivatives(family, packed[0], packed[1], packed[2], packed[3], orders)
