"""The likelihood with the coefficients integrated out, and their exact draws afterwards.

Under a flat prior on β, that is the REML likelihood of ``likelihood``, and
``β | y ~ N(β̂, (X'K⁻¹X)⁻¹)``. Normal priors enter as further observations of β.

For each parameter vector, both depend on the data through one short *digest*:
``log|K| + log|X'K⁻¹X|``, the log of the residual sum of squares, the GLS coefficients, and a root
of their covariance.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Floats, namespace
from mbgeo.families.response import Response
from mbgeo.inference.likelihood import gaussian_log_density, linearise, moments, penalised
from mbgeo.parallel import collect
from mbgeo.progress import tracked
from mbgeo.solvers.base import Moments, Solver
from mbgeo.solvers.regression import digest_of


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Collapsed:
    """``prior_rows`` holds normal priors on coefficients as observations of variance 1."""

    solver: Solver
    response: Response
    prior_rows: Array
    free: tuple[int, ...] = field(metadata={"static": True})

    def digests(self, values: Floats) -> Floats:
        """Digests of many parameter vectors; NaN where K is singular."""
        calls = (
            self.solver.whiten(row, self.response.columns(row))
            for row in tracked(values, "Likelihoods")
        )
        found = [(logdet, z.T @ z) for logdet, z in collect(calls, ahead=self.solver.calls_ahead)]
        stacked = Moments(*map(np.array, zip(*found, strict=True)))
        logdet, gram = penalised(stacked, self.response, values)
        singular = ~np.isfinite(logdet)
        singular[~singular] = np.linalg.eigvalsh(_correlation(gram[~singular]))[:, 0] < 1e-14
        gram[singular] = np.eye(gram.shape[-1])
        return np.where(singular[:, None], np.nan, digest_of(logdet, gram))

    def log_likelihood(self, values: Array) -> Array:
        """``log_density``, in a form that plain autodiff can differentiate to any order."""
        return self.log_density(values, digest_of(*moments(self.solver, self.response, values)))

    def fast_digest(self, values: Array) -> Array:
        """A digest whose first derivative, and no other, comes from the solver's closed form."""
        here = jax.lax.stop_gradient(values)
        exact, derivatives, _ = linearise(self.solver, self.response, here, self.free)
        step = (values - here)[np.array(self.free)]
        linear = jax.tree.map(lambda at, by: at + jnp.tensordot(step, by, 1), exact, derivatives)
        return digest_of(*penalised(linear, self.response, values))

    def log_density(self, values: Array, digest: Array) -> Array:
        xp, response = namespace(values, digest), self.response
        logdet = digest[..., 0] + 2 * response.log_volume
        total = gaussian_log_density(
            logdet, xp.exp(digest[..., 1]), response.count - response.fixed_rank
        )
        if response.transformed:
            scale_free = response.exponent_slot in self.free
            jacobian = response.log_jacobian(response.exponent(values), scale_free=scale_free)
            total += jacobian[..., 0]
        if len(self.prior_rows):
            estimate, root = self.unpack(digest)
            misfit, covariance = self._prior_misfit(estimate, root)
            squares = (misfit * xp.linalg.solve(covariance, misfit[..., None])[..., 0]).sum(axis=-1)
            total += gaussian_log_density(
                xp.linalg.slogdet(covariance)[1], squares, misfit.shape[-1]
            )
        return total

    def unpack(self, digest: Array) -> tuple[Array, Array]:
        rank = self.response.rank
        estimate, root = digest[..., 2 : 2 + rank], digest[..., 2 + rank :]
        return estimate, root.reshape(*digest.shape[:-1], rank, rank)

    def _prior_misfit(self, coefficients: Array, root: Array) -> tuple[Array, Array]:
        """How far coefficients are from their priors, and that misfit's covariance."""
        design, wanted = self.prior_rows[:, :-1], self.prior_rows[:, -1]
        loading = design @ root
        return wanted - coefficients @ design.T, np.eye(len(design)) + loading @ loading.mT

    def draw_coefficients(self, digests: Floats, rng: np.random.Generator) -> Floats:
        """One draw for each digest: under flat priors, then conditioned on the normal ones."""
        estimate, root = self.unpack(digests)
        draws = estimate + (root @ rng.standard_normal((*estimate.shape, 1)))[..., 0]
        misfit, covariance = self._prior_misfit(draws, root)
        alpha = np.linalg.solve(covariance, (misfit + rng.standard_normal(misfit.shape))[..., None])
        return draws + (root @ root.mT @ self.prior_rows[:, :-1].T @ alpha)[..., 0]


def _correlation(gram: Floats) -> Floats:
    size = np.sqrt(gram.diagonal(0, -2, -1))
    return gram / size[..., None] / size[..., None, :]
