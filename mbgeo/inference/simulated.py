"""The likelihood of latent values by importance sampling, as a smooth JAX function.

With g the Gaussian model of the pseudo-data, and wₖ its N antithetic draws of the latent values,

    log L = log L_g + log (1/N) Σ p(y | wₖ) / g(y | wₖ)

as Helske (2017) gives it for state space models. The same normals serve all parameter values.
"""

import math
from dataclasses import dataclass

import jax
import numpy as np

from mbgeo.arrays import Array, Floats
from mbgeo.inference.latent import LatentLikelihood
from mbgeo.inference.likelihood import LOG_2PI
from mbgeo.inference.propagation import Propagation
from mbgeo.inference.transport import Transport, transport_of

_PAIRS = 500  # of antithetic draws
_MOST_VALUES = 10_000_000  # pairs × rows


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SimulatedLikelihood:
    """The pseudo-data's likelihood, times the mean weight of the same normals at any parameters.

    The coefficients are integrated out, as in REML.
    """

    transport: Transport
    normals: Array
    constant: float  # what a transport leaves out

    @classmethod
    def about(cls, likelihood: LatentLikelihood, values: Floats) -> "SimulatedLikelihood":
        """With the pseudo-data at ``values``, where it is therefore most precise."""
        transport, response = transport_of(likelihood, values), likelihood.response
        pairs = int(np.clip(_MOST_VALUES // response.count, 50, _PAIRS))
        half = np.random.default_rng(0).standard_normal((pairs, transport.dimension))
        is_censored = isinstance(likelihood, Propagation)
        measured = response.count - transport.dimension if is_censored else 0
        constant = LOG_2PI * (response.fixed_rank - len(likelihood.prior_rows) - measured) / 2
        constant -= response.log_volume + math.log(2 * pairs)
        return cls(transport, np.concatenate([half, -half]), constant)

    @jax.jit
    def log_likelihood(self, values: Array) -> Array:
        density, factors = self.transport.factorise(values)
        log_weights, _ = jax.vmap(self.transport.push_forward, (None, 0))(factors, self.normals)
        return density + jax.nn.logsumexp(log_weights) + self.constant
