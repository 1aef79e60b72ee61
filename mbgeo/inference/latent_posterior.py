"""The posterior of a model with a family or censoring.

The steered sampler moves the covariance parameters, with the latent values integrated out.

* Where that is affordable, the integral is estimated without bias by importance sampling from the
  pseudo-data's Gaussian posterior. One of its draws is kept, with a chance in proportion to its
  weight. A Metropolis rule that holds on to each estimate is then exact (a pseudo-marginal chain).
* Otherwise expectation propagation (EP) stands in, and its error is measured.
* Small data for which that error matters go to ``joint``, which is exact but slow.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from mbgeo.arrays import Array, Floats, Ints, spread
from mbgeo.errors import NumericalError
from mbgeo.inference import joint, modes, nuts, sampler
from mbgeo.inference.cumulants import propagation_error
from mbgeo.inference.latent import LatentLikelihood
from mbgeo.inference.posterior import Draws
from mbgeo.inference.priors import Prior
from mbgeo.inference.space import Space
from mbgeo.inference.transport import Transport, transport_of
from mbgeo.parallel import CORES, checked, in_threads
from mbgeo.progress import tracked

MOST_WEIGHTED = 500  # sites
_MOST_JOINT = 300
_FEW, _MANY = 32, 256  # draws in one estimate
_NOISE = 0.6  # the largest error in its log at which a chain still moves well
_DEEPEST = 5.0  # in log density: how far into the tails that must hold
_NEGLIGIBLE = 0.03  # an error of EP, beside the Monte Carlo error of a thousand draws
_APPROXIMATE_TOLERANCE = 0.1


@checked
@jax.jit
def _estimate(transport: Transport, values: Array, normals: Array, gumbels: Array) -> Array:
    """The log of the likelihood's estimate, and one draw. Antithetic pairs cancel most skew."""
    log_marginal, factors = transport.factorise(values)
    normals = jnp.concatenate([normals, -normals])
    weights, latent = jax.vmap(transport.push_forward, in_axes=(None, 0))(factors, normals)
    weights = jnp.nan_to_num(weights, nan=-np.inf)
    loglik = log_marginal + jax.nn.logsumexp(weights) - np.log(len(normals))
    return jnp.append(loglik, latent[jnp.argmax(weights + gumbels)])


@dataclass(frozen=True)
class _Weighted:
    """The likelihood by importance sampling, for ``sampler``.

    Pseudo-data suit only parameters near their own, so each vector takes the nearest ``anchors``'.
    """

    transports: list[Transport]
    anchors: Floats  # in the mode's standard deviations
    prior: Prior
    mode: modes.Mode
    rng: np.random.Generator
    is_threaded: bool
    count: int = _FEW
    rank: None = None
    scale: None = None

    def __call__(self, values: Floats) -> Floats:
        offsets = np.nan_to_num(self.prior.unbounded(values)[0] - self.mode.point)
        nearest = cdist(np.linalg.solve(self.mode.root, offsets.T).T, self.anchors).argmin(axis=1)
        shape, streams = (
            (self.count // 2, self.transports[0].dimension),
            self.rng.spawn(len(values)),
        )

        def begin(k: int) -> Array:
            normals, gumbels = streams[k].standard_normal(shape), streams[k].gumbel(size=self.count)
            return _estimate(self.transports[nearest[k]], values[k], normals, gumbels)

        def estimate(rows: Ints) -> Floats:
            return np.array([begin(k) for k in rows])

        parts = np.array_split(np.arange(len(values)), min(CORES, len(values)))
        return np.concatenate(list((in_threads if self.is_threaded else map)(estimate, parts)))


@dataclass(frozen=True)
class _Propagated:
    """The likelihood by expectation propagation, with the coefficients integrated out."""

    likelihood: LatentLikelihood
    rank: int
    scale: None = None

    def __call__(self, values: Floats) -> Floats:
        rows = np.full((len(values), 1 + self.rank + self.rank**2), np.nan)
        for k in tracked(np.argsort(values[:, self.likelihood.process.free[0]]), "Likelihoods"):
            if found := self.likelihood.solve(values[k]):  # which starts from the last one
                fit = found.regression
                root = np.linalg.cholesky(fit.covariance)
                rows[k] = np.r_[found.loglik, fit.coefficients[:, 0], root.ravel()]
        return rows


def sample(
    likelihood: LatentLikelihood,
    space: Space,
    prior: Prior,
    near: Floats,
    run: nuts.Run,
    rng: np.random.Generator,
    *,
    steered: bool,
) -> Draws:
    size, peaks = likelihood.solver.count, []
    if steered and space.slots:
        peaks = modes.of(likelihood.profiling(False), space, prior, run.chains, rng)
    if likelihood.process.family.is_mixed:
        return _approximate(likelihood, space, prior, peaks, near, run, rng)
    if peaks and size <= MOST_WEIGHTED:
        weighted = _weighted(likelihood.profiling(False), prior, peaks[0], rng)
        if weighted and (found := sampler.sample(weighted, space, prior, peaks, run, rng)).is_sound:
            draws = Draws.at(prior, found.points, np.empty(0), found.statistics, None, found.rest)
            return _with_coefficients(likelihood, draws, rng)
    if steered and (peaks or size > MOST_WEIGHTED):
        draws = _approximate(likelihood, space, prior, peaks, near, run, rng)
        # Under heavy tails the joint posterior has a peak for each doubtful row, and mixes poorly.
        suits_joint = size <= _MOST_JOINT and likelihood.process.family.is_log_concave
        if not suits_joint or (draws.marginal_error or 0) < _NEGLIGIBLE:
            return draws
    draws = joint.sample(likelihood, space, prior, near, run, rng)
    return _with_coefficients(likelihood, draws, rng)


def _with_coefficients(likelihood: LatentLikelihood, draws: Draws, rng: Any) -> Draws:
    return draws._replace(coefficients=likelihood.coefficients_of(draws.latent, draws.values, rng))


def _weighted(
    likelihood: LatentLikelihood, prior: Prior, mode: modes.Mode, rng: np.random.Generator
) -> _Weighted | None:
    """With as few draws as keep its estimates steady, if any number does.

    A noisy estimate is nearly always too low, and a chain would never enter where it is. So its
    log must on average come close to EP's, out into the tails and just short of the next anchor.
    """
    axes = np.vstack([np.eye(len(mode.point)), -np.eye(len(mode.point))])
    anchors, transports = [], []
    for anchor in np.vstack([0 * axes[:1], 1.5 * axes, 3 * axes, 4.5 * axes]):
        with suppress(NumericalError):
            values = prior.transform_all((mode.point + mode.root @ anchor)[None])[0][0]
            transports.append(jax.device_put(transport_of(likelihood, values, one_to_one=False)))
            anchors.append(anchor)
    if not anchors:
        return None
    threaded = likelihood.solver.is_thread_safe
    weighted = _Weighted(transports, np.array(anchors), prior, mode, rng, threaded)

    between = np.vstack([0.7 * axes, 2.2 * axes, 3.7 * axes])
    values, log_prior = prior.transform_all(mode.point + between @ mode.root.T)
    wanted = _Propagated(likelihood, likelihood.response.rank)(values)[:, 0]
    density = np.nan_to_num(wanted + log_prior, nan=-np.inf)
    matters = density > density.max() - _DEEPEST
    if not matters.any():
        return None
    logs = weighted(values[matters].repeat(16, axis=0))[:, 0].reshape(-1, 16)
    for count in (_FEW, _MANY):
        pooled = logsumexp(logs.reshape(len(logs), -1, count // _FEW), axis=2, b=_FEW / count)
        # The two leave out different constants.
        shortfall = wanted[matters] - pooled.mean(axis=1)
        if np.ptp(shortfall) < _NOISE and np.median(pooled.std(axis=1, ddof=1)) < _NOISE:
            return replace(weighted, count=count)
    return None


def _approximate(
    likelihood: LatentLikelihood,
    space: Space,
    prior: Prior,
    peaks: list[modes.Mode],
    near: Floats,
    run: nuts.Run,
    rng: np.random.Generator,
) -> Draws:
    shape, rank = (run.chains, run.draws), likelihood.response.rank
    if peaks:
        propagated = _Propagated(likelihood.profiling(False), rank)
        found = sampler.sample(propagated, space, prior, peaks, run, rng, _APPROXIMATE_TOLERANCE)
        draws = Draws.at(prior, found.points, np.empty(0), found.statistics, found.error)
        estimate, root = found.rest[..., :rank], found.rest[..., rank:].reshape(*shape, rank, rank)
        # An error that is the same at all parameters leaves their posterior as it is.
        samples = np.concatenate(draws.values)
        samples = samples[spread(len(samples), 8)]
        error = float(
            np.std([propagation_error(propagated.likelihood, v) for v in samples], ddof=1)
        )
    else:
        draws = Draws(np.empty((*shape, 0)), np.tile(near, (*shape, 1)), np.empty(0), {}, None)
        fit, error = likelihood.solution(near).regression, 0.0
        estimate, root = fit.coefficients[:, 0], np.linalg.cholesky(fit.covariance)
    coefficients = estimate + (root @ rng.standard_normal((*shape, rank, 1)))[..., 0]
    return draws._replace(coefficients=coefficients, marginal_error=error)
