"""The Gaussian log-likelihood, full (ML) or restricted (REML), with its gradient and information.

With n rows, p trend columns and the GLS residuals r,

    ML     -2ℓ = n log 2π + log|K| + r'K⁻¹r
    REML   -2ℓ = (n - p) log 2π + log|K| + log|X'K⁻¹X| + r'K⁻¹r

REML is Harville's (1974), as cited in nlme's manual of ``logLik.gls``. In place of the Hessian,
the exact solver gives the average information ``½ (∂ᵢK α)' P (∂ⱼK α)``, where ``α = K⁻¹r`` and
``P = K⁻¹ - K⁻¹X (X'K⁻¹X)⁻¹ X'K⁻¹`` (Gilmour, Thompson and Cullis 1995, as cited in gremlin's
manual). Its extension to a Box-Cox λ is our own.

Both likelihoods integrate out the penalised coefficients of smooths: see ``families.penalty``.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import block_diag

from mbgeo.arrays import Array, Floats, Ints, namespace
from mbgeo.families import penalty
from mbgeo.families.response import Response
from mbgeo.inference.optimiser import Quadratic
from mbgeo.inference.space import Space
from mbgeo.kernels.process import Process
from mbgeo.parallel import collect, in_turn
from mbgeo.progress import pulse
from mbgeo.solvers.base import Linearisation, Moments, Solver, with_ridge
from mbgeo.solvers.choice import pilot
from mbgeo.solvers.regression import Regression, residual_weights

LOG_2PI = math.log(2 * math.pi)


def gaussian_log_density(logdet: Array, squares: Array, count: Array) -> Array:
    return -(count * LOG_2PI + logdet + squares) / 2


def moments(solver: Solver, response: Response, values: Array) -> Moments:
    """``log|K|`` and the Gram matrix of the trend and the response, with any penalty."""
    logdet, whitened = solver.whiten(values, response.columns(values))
    whitened = namespace(values).asarray(whitened)
    return penalised(
        Moments(namespace(values).asarray(logdet), whitened.T @ whitened), response, values
    )


def penalised(found: Moments, response: Response, values: Array) -> Moments:
    """With the prior of the penalised coefficients as further observations of them."""
    if not response.penalty:
        return found
    logdet = found.logdet + response.penalty.logdet(values)
    return Moments(logdet, response.penalty.added_to(found.gram, values, response.rank))


def linearise(
    solver: Solver, response: Response, values: Array, free: tuple[int, ...]
) -> Linearisation:
    """``solver.linearise``, extended to a free Box-Cox exponent."""
    if response.exponent_slot in free:
        return _linearise_transformed(solver, response, values, free)
    return solver.linearise(
        values, response.columns(values), response.rank, free, response.ridge(values)
    )


@in_turn
@partial(jax.jit, static_argnames="free")
def _linearise_transformed(
    solver: Solver, response: Response, values: Array, free: tuple[int, ...]
) -> Linearisation:
    """The response's derivative in λ, which follows all other parameters, is one more column."""
    rank = response.rank
    latent, change = jax.jvp(response.latent, (values,), (jnp.ones_like(values),))
    columns = jnp.concatenate([response.design, latent, change], axis=1)
    ridge = response.ridge(values, rank + 2)
    (logdet, gram), derivatives, information = solver.linearise(
        values, columns, rank, free[:-1], ridge
    )
    half = jnp.zeros((rank + 1, rank + 1)).at[rank].set(gram[-1, :-1])
    order = np.r_[:rank, rank + 1, rank]
    whole = with_ridge(gram, ridge)
    residual = residual_weights(whole, rank)
    changed = residual_weights(whole[order][:, order], rank)[order]
    # λ informs the other parameters only as far as it rescales the residuals.
    rescaling = (changed @ whole @ residual) / (residual @ whole @ residual)
    cross = rescaling * (derivatives.gram @ residual @ residual)
    own = 2 * changed @ whole @ changed
    return Linearisation(
        Moments(logdet, gram[:-1, :-1]),
        Moments(
            jnp.append(derivatives.logdet, 0),
            jnp.concatenate([derivatives.gram[:, :-1, :-1], (half + half.T)[None]]),
        ),
        jnp.block([[information, cross[:, None]], [cross[None], own[None, None]]]),
    )


@dataclass(frozen=True)
class Likelihood:
    """Minus the log-likelihood of each replicate, with the coefficients at their optimum.

    Where ``profiled``, the overall scale of the variances is at its optimum too.
    """

    process: Process
    solver: Solver
    response: Response
    restricted: bool
    profiled: bool = False
    least_gain: float = 1e-4
    effort: Any = None  # if given, an array that counts each replicate's own evaluations

    @property
    def tolerance(self) -> float:
        """The gain below which one last step is enough. Large data make that step more exact."""
        return float(np.clip(self.response.count / 2e6 - 1e-3, self.least_gain, 0.05))

    @property
    def replicates(self) -> int:
        return self.response.observed.shape[1]

    @property
    def _count(self) -> int:
        return self.response.count - self.restricted * self.response.fixed_rank

    @property
    def integrated(self) -> slice:
        """The columns whose coefficients are integrated out."""
        return slice(0 if self.restricted else self.response.fixed_rank, self.response.rank)

    def _trend_logdet(self, values: Floats, information: Floats) -> Floats:
        """What integrating those out adds to ``log|K|``, given their penalised Gram matrix."""
        own = np.linalg.slogdet(information[..., self.integrated, self.integrated])[1]
        volume = 2 * self.response.log_volume * self.restricted
        return own + volume + self.response.penalty.logdet(values)

    def _integrated_covariance(self, information: Floats) -> Floats:
        """Theirs, given the other coefficients."""
        return np.linalg.inv(information[..., self.integrated, self.integrated])

    @property
    def has_free_exponent(self) -> bool:
        return self.response.exponent_slot in self.process.free

    def profiling(self, scalable: bool) -> "Likelihood":
        """The form to optimise: with the overall variance profiled out, where that is possible."""
        return replace(self, profiled=scalable and not self.solver.noise.any())

    @property
    def sills_follow_ranges(self) -> bool:
        return not self.profiled

    @property
    def has_exact_gradient(self) -> bool:
        return True

    def cheaper(self, space: Space) -> "Likelihood | None":
        """A much cheaper likelihood with nearly the same optimum, if there is one."""
        solver, response = pilot(self.solver, space.process, space.neutral), self.response
        if solver is None:
            return None
        if (rank := response.fixed_rank) > 1:  # a sample of the rows may miss a rare factor level
            gram = moments(replace(solver, noise=solver.noise + 1), response, space.neutral).gram
            sizes, directions = np.linalg.eigh(gram[:rank, :rank])
            seen = directions[:, sizes > 1e-12 * sizes[-1]]
            response = replace(
                response, design=response.design @ block_diag(seen, np.eye(len(response.penalty)))
            )
        return replace(self, solver=solver, response=response)

    def _log_jacobian(self, exponent: Floats) -> Floats:
        scale_free = self.restricted and self.has_free_exponent
        return self.response.log_jacobian(exponent, scale_free=scale_free)

    def _value(self, logdet: Floats, squares: Floats) -> tuple[Floats, Floats]:
        """Minus the log density of the transformed data, and the factor on the variances."""
        scale = squares / self._count if self.profiled else np.ones_like(squares)
        logdet = logdet + self._count * np.log(np.where(scale > 0, scale, np.nan))
        return -gaussian_log_density(logdet, squares / scale, self._count), scale

    def scan(self, candidates: Floats, replicates: Ints | None = None) -> tuple[Floats, Floats]:
        """Minus the log-likelihood of each candidate, and the best factor on its variances.

        Both have a column for each replicate, or one column if ``replicates`` names one for each.
        """
        return self.regress(candidates, replicates)[:2]

    def regress(
        self, candidates: Floats, replicates: Ints | None = None
    ) -> tuple[Floats, Floats, Regression]:
        """The results of ``scan``, and the GLS fit before the variances are rescaled."""
        response, rank, found = self.response, self.response.rank, []
        responses = repeat(response) if replicates is None else map(response.replicate, replicates)
        calls = (
            self.solver.whiten(row, r.columns(row))
            for row, r in zip(candidates, responses, strict=False)
        )
        for logdet, whitened in collect(calls, ahead=self.solver.calls_ahead):
            pulse(1)
            squares = np.einsum("ij,ij->j", whitened[:, rank:], whitened[:, rank:])
            found.append((logdet, whitened[:, :rank].T @ whitened, squares))
        logdet, cross, squares = map(np.array, zip(*found, strict=True))
        cross[np.isnan(logdet)] = np.eye(*cross.shape[1:])
        fit = Regression.of(cross := response.penalty.added_to(cross, candidates, rank), squares)
        logdet = logdet + self._trend_logdet(candidates, cross)
        value, scale = self._value(logdet[:, None], fit.squares)
        if response.transformed:
            jacobian = self._log_jacobian(response.exponent(candidates))
            if replicates is not None:
                jacobian = np.take_along_axis(jacobian, replicates[:, None], 1)
            value -= jacobian
        return np.where(np.isnan(value), np.inf, value), scale, fit

    def evaluate(self, values: Floats, replicates: Ints) -> Quadratic:
        """The value, gradient and information, in the free parameters on their natural scale."""
        rank, free = self.response.rank, self.process.free
        pairs = [
            (row, self.response.replicate(k)) for row, k in zip(values, replicates, strict=True)
        ]
        if self.has_free_exponent:
            found = [linearise(self.solver, response, row, free) for row, response in pairs]
        else:
            points = ((row, response.columns(row), response.ridge(row)) for row, response in pairs)
            found = self.solver.linearise_each(points, rank, free)
        by_part = zip(*map(jax.tree.leaves, found), strict=True)
        logdet, gram, d_logdet, d_gram, information = map(np.array, by_part)
        pulse(len(values))
        if self.effort is not None:
            np.add.at(self.effort, replicates, 1)
        gram[np.isnan(logdet)] = np.eye(rank + 1)
        fit = Regression.of_gram(whole := self.response.penalty.added_to(gram, values, rank))
        weights = np.concatenate([-fit.coefficients[..., 0], np.ones((len(values), 1))], axis=1)
        d_squares = np.einsum("bi,bkij,bj->bk", weights, d_gram, weights)
        own = self.integrated
        covariance = fit.covariance if self.restricted else self._integrated_covariance(whole)
        d_logdet += np.einsum("bij,bkij->bk", covariance, d_gram[..., own, own])
        if self.response.penalty:
            members = self.response.penalty.members(free, rank)
            scores = np.vecdot(gram[:, :-1], weights[:, None])
            changes = -np.vecdot(d_gram[:, :, :-1], weights[:, None, None])
            d_logdet += penalty.traces(members[:, own], gram[:, own, own], covariance)
            d_squares -= scores**2 @ members.T
            information = information + penalty.information(
                members, gram[:, :-1, :-1], fit.covariance, scores, changes
            )
        value, scale = self._value(logdet + self._trend_logdet(values, whole), fit.squares[:, 0])
        gradient = (d_logdet + d_squares / scale[:, None]) / 2
        if self.profiled:  # take out the direction that only scales the variances
            direction = (values * self.process.is_variance)[:, self.process.free]
            along_scale = np.vecdot(information, direction[:, None])
            with np.errstate(invalid="ignore"):  # with no variance at all, the value is NaN too
                shares = along_scale / np.vecdot(along_scale, direction)[:, None]
                outer = along_scale[:, :, None] * shares[:, None]
            information = (information - outer) / scale[:, None, None]
        if self.response.transformed:
            at_zero, at_one = self._log_jacobian(np.array([[0.0], [1.0]]))[:, replicates]
            value -= at_zero + self.response.exponent(values)[:, 0] * (at_one - at_zero)
            if self.has_free_exponent:
                gradient[:, free.index(self.response.exponent_slot)] -= at_one - at_zero
        return Quadratic(value, gradient, information)
