"""The posterior of a Gaussian model: by the steered sampler, or by NUTS with exact gradients."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from mbgeo.arrays import Array, Floats
from mbgeo.inference import modes, nuts, sampler
from mbgeo.inference.collapsed import Collapsed
from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.overall_scale import OverallScale
from mbgeo.inference.priors import Prior
from mbgeo.inference.space import Space
from mbgeo.kernels.parameters import Kind


class Draws(NamedTuple):
    """Arrays are ``(chains, draws, ...)``."""

    points: Floats  # on the sampler's unbounded scale
    values: Floats
    coefficients: Floats  # in the basis of the trend
    statistics: dict[str, Array]
    table_error: float | None  # the surrogate's largest on the draws; None if all are exact
    latent: Any = None  # where the data are not plainly Gaussian, and were drawn exactly
    marginal_error: float | None = None  # that of expectation propagation, where it stands
    pareto_k: float | None = None  # of the weights, where they were resampled from other priors

    @classmethod
    def at(cls, prior: Prior, points: Floats, *rest: Any) -> "Draws":
        flat = points.reshape(points.shape[0] * points.shape[1], -1)
        return cls(points, prior.transform_all(flat)[0].reshape(*points.shape[:2], -1), *rest)


@dataclass(frozen=True)
class _Integrated:
    """The likelihood with the coefficients integrated out, for ``sampler``."""

    collapsed: Collapsed
    rank: int
    scale: OverallScale | None

    @classmethod
    def of(cls, collapsed: Collapsed, space: Space, prior: Prior) -> "_Integrated":
        """The overall scale is in closed form if it moves each variance's coordinate alike."""
        response, variances, scale = collapsed.response, space.variances, None
        are_logs = (prior.lower[variances] == 0).all() and np.isinf(prior.upper[variances]).all()
        is_plain = not (collapsed.solver.noise.any() or len(collapsed.prior_rows))
        sills = [
            k
            for k, slot in enumerate(space.slots)
            if slot.role.kind is Kind.VARIANCE and slot.term is not None
        ]
        if space.is_homogeneous and are_logs and is_plain and sills and len(variances) > 1:
            degrees = response.count - response.fixed_rank
            scale = OverallScale.of(variances, sills[0], degrees, response.rank)
        return cls(collapsed, response.rank, scale)

    def __call__(self, values: Floats) -> Floats:
        digests = self.collapsed.digests(values)
        excess = (
            np.log(self.collapsed.response.count - self.collapsed.response.fixed_rank)
            - digests[:, 1]
        )
        with np.errstate(all="ignore"):
            return np.c_[self.collapsed.log_density(values, digests), digests[:, 2:], excess]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Target:
    """The posterior for NUTS, in coordinates where its Laplace approximation is standard normal."""

    prior: Prior
    collapsed: Collapsed
    mode: modes.Mode

    def unbounded(self, point: Array) -> Array:
        return self.mode.point + (point[..., None, :] * self.mode.root).sum(axis=-1)

    def log_density(self, point: Array) -> Array:
        values, log_prior = self.prior.transform(self.unbounded(point))
        return log_prior + self.collapsed.log_density(values, self.collapsed.fast_digest(values))


def sample(
    likelihood: Likelihood,
    space: Space,
    prior: Prior,
    prior_rows: Floats,
    near: Floats,
    run: nuts.Run,
    rng: np.random.Generator,
    *,
    steered: bool,
) -> Draws:
    """Draw from the posterior of a restricted likelihood, starting ``near`` an estimate."""
    collapsed = Collapsed(likelihood.solver, likelihood.response, prior_rows, space.process.free)
    shape = run.chains, run.draws
    if not space.slots:
        digests = np.broadcast_to(digest := collapsed.digests(near[None]), (*shape, digest.size))
        values, coefficients = np.tile(near, (*shape, 1)), collapsed.draw_coefficients(digests, rng)
        return Draws(np.empty((*shape, 0)), values, coefficients, {}, None)

    peaks = modes.of(likelihood, space, prior, run.chains if steered else 1, rng)
    if steered:
        integrated = _Integrated.of(collapsed, space, prior)
        found = sampler.sample(integrated, space, prior, peaks, run, rng)
        if found.is_sound:
            digests = np.concatenate([np.zeros((*shape, 2)), found.rest[..., :-1]], axis=-1)
            coefficients = collapsed.draw_coefficients(digests, rng)
            return Draws.at(prior, found.points, coefficients, found.statistics, found.error)

    target, threaded = _Target(prior, collapsed, peaks[0]), collapsed.solver.is_thread_safe
    points, statistics = nuts.sample(target, len(space.free), run, rng, threaded=threaded)
    draws = Draws.at(prior, target.unbounded(points), np.empty(0), statistics, None)
    digests = collapsed.digests(np.concatenate(draws.values)).reshape(*shape, -1)
    return draws._replace(coefficients=collapsed.draw_coefficients(digests, rng))
