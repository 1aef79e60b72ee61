"""The joint posterior of parameters and latent values, with the latter made nearly standard normal.

Under fixed pseudo-data, latent values have a Gaussian posterior for every parameter vector. A
*transport* maps standard normals through it, and weighs them by what the pseudo-data got wrong.
The weights are nearly flat whether the data are weak or strong, and the result is exact.

For a family the map is ``w = m(θ) + L(θ) u``, with the mean and a Cholesky root of that posterior,
and the weight is ``p(y | w) / g(y | w)``, as in ``simulated``. Censored values are drawn one by one
from truncated normals, after Genz (1992, as cited in mvtnorm's manual of ``lpmvnorm``). Using these
maps as the sampler's coordinates is our own scheme.
"""

import dataclasses
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Floats
from mbgeo.families import truncated
from mbgeo.families.base import Family
from mbgeo.families.derivatives import HESSIAN, derivatives
from mbgeo.families.observations import Limits, Observations
from mbgeo.families.penalty import Penalty
from mbgeo.families.response import Response
from mbgeo.inference.laplace import Laplace, where_concave
from mbgeo.inference.latent import LatentLikelihood
from mbgeo.inference.likelihood import penalised
from mbgeo.inference.propagation import Propagation
from mbgeo.solvers import linalg
from mbgeo.solvers.base import LATENT_JITTER, Moments
from mbgeo.solvers.dense import Dense, Smoothing
from mbgeo.solvers.regression import IntegratedTrend


class _FieldFactors(NamedTuple):
    trend: IntegratedTrend  # of the change in the coefficients
    kriged: Array  # the simple kriging of each trend column, and of the pseudo-data
    root: Array | Smoothing  # of the field's covariance, given the coefficients
    eta: Array  # the linear predictor about which the pseudo-data expand each row's density
    score: Array
    hessian: Array
    family: Family


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FieldTransport:
    """For a generalised model. The latent values are the coefficients and then the field."""

    solver: Dense
    rows: Observations
    prior_rows: Array
    coefficients: Array
    field: Array
    score: Array
    hessian: Array
    family: Family  # with the parameters at which those were found
    concave_at: Array
    penalty: Penalty = dataclasses.field(metadata={"static": True})
    # Coordinates need one normal for each value. Mere draws are cheaper from two.
    one_to_one: bool = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, laplace: Laplace, values: Floats, one_to_one: bool) -> "FieldTransport":
        at, _, family, _ = laplace.solution(values).state
        solver: Any = replace(laplace.solver, jitter=LATENT_JITTER)
        return cls(
            solver,
            laplace.rows,
            laplace.prior_rows,
            *at[:4],
            family,
            where_concave(laplace.rows, family, laplace.rows.predictor(*at[:2])),
            laplace.response.penalty,
            one_to_one,
        )  # type: ignore[arg-type, call-arg]

    @property
    def dimension(self) -> int:
        return len(self.coefficients) + len(self.field) * (1 if self.one_to_one else 2)

    def factorise(self, values: Array) -> tuple[Array, Any]:
        """The pseudo-data's log marginal likelihood, and the factors for ``push_forward``."""
        rows, units, family = self.rows, len(self.field), self.family.at(values)
        eta = rows.predictor(self.coefficients, self.field)
        score, hessian = self.score, self.hessian
        if family.roles():  # its parameters scale the weights of the pseudo-data
            now, then = (
                derivatives(each, rows.y, rows.trials, self.concave_at, (HESSIAN,))[0]
                for each in (family, self.family)
            )
            score, hessian = score * now / then, hessian * now / then
        sums = jax.ops.segment_sum(
            jnp.c_[-hessian[:, None] * rows.design, score, 1e-10 - hessian], rows.unit, units
        )
        noise = 1 / sums[:, -1]
        design, shift = sums[:, :-2] * noise[:, None], sums[:, -2] * noise
        columns = jnp.c_[design, self.field + shift]
        if self.one_to_one:
            logdet, whitened, cross, left = self.solver.condition(values, noise, columns, np.s_[:])
            gram, kriged, root = whitened.T @ whitened, cross.T @ whitened, linalg.cholesky(left)
        else:
            root = self.solver.smoothing(values, noise)
            (logdet, gram), kriged = root.moments(columns), root.mean(columns)
        within, priors = (
            rows.design - design[rows.unit],
            self.penalty.below(self.prior_rows, values, design.shape[1]),
        )
        logdet += self.penalty.logdet(values)
        priors = jnp.asarray(priors).at[:, -1].add(-priors[:, :-1] @ self.coefficients)
        extra = within.T @ jnp.c_[-hessian[:, None] * within, score]
        trend = IntegratedTrend.of(logdet, (gram + priors.T @ priors).at[:-1].add(extra))
        constant = family.log_constant(rows.y, rows.trials).sum()
        constant += (shift**2 / noise + jnp.log(noise)).sum() / 2
        factors = _FieldFactors(trend, kriged, root, eta, score, hessian - 1e-10, family)
        return trend.log_marginal + constant, factors

    def push_forward(self, factors: _FieldFactors, normals: Array) -> tuple[Array, Array]:
        """The log importance weight of some normals, and the latent values that they map to."""
        (trend, kriged, root, eta, score, hessian, family), rows = factors, self.rows
        change = trend.estimate + trend.root @ normals[: len(self.coefficients)]
        own = normals[len(change) :]
        deviation = root.deviation(own) if isinstance(root, Smoothing) else root @ own
        field = kriged @ jnp.append(-change, 1) + deviation
        move = rows.design @ change + (field - self.field)[rows.unit]
        exact = family.log_kernel(rows.y, rows.trials, eta + move)
        latent = jnp.concatenate([self.coefficients + change, field])
        return (exact - move * (score + move * hessian / 2)).sum(), latent


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CensoredTransport:
    """Censored values one after another, each truncated given those before and the pseudo-data."""

    solver: Dense
    response: Response
    limits: Limits
    prior_rows: Array
    gap: Array
    precision: Array
    values: Array  # at which the pseudo-data were found
    scale_free: bool = field(metadata={"static": True})

    @classmethod
    def of(cls, likelihood: Propagation, values: Floats) -> "CensoredTransport":
        sites, solver = likelihood.solution(values).state, likelihood.solver
        given = likelihood.response, likelihood.limits, likelihood.prior_rows
        return cls(solver, *given, *sites[:2], values, likelihood.has_free_exponent)  # type: ignore[arg-type, call-arg]

    @property
    def dimension(self) -> int:
        return len(self.gap)

    def factorise(self, values: Array) -> tuple[Array, Any]:
        """The pseudo-data's log marginal likelihood, and the factors for ``push_forward``."""
        response, rows, gap, precision = self.response, self.limits.rows, self.gap, self.precision
        jacobian = 0.0
        if response.transformed:
            logs = response.observed[rows, 0]
            exponent = response.exponent(values)
            stretch = jnp.exp((exponent - response.exponent(self.values)) * logs)
            gap, precision = gap * stretch, precision / stretch**2
            jacobian = response.log_jacobian(exponent, scale_free=self.scale_free)[0]
            jacobian -= (exponent - 1) * logs.sum()
        columns = jnp.asarray(response.columns(values)).at[rows, -1].add(gap)
        noise = jnp.zeros(len(columns)).at[rows].set(1 / precision)
        given = self.solver.condition(values, noise, columns, rows)
        gram = given.whitened.T @ given.whitened + self.prior_rows.T @ self.prior_rows
        whole = penalised(Moments(given.logdet, gram), response, values)
        trend, kriged = IntegratedTrend.of(*whole), given.cross.T @ given.whitened
        lacking = columns[rows, :-1] - kriged[:, :-1]
        root = linalg.cholesky(given.covariance + (loading := lacking @ trend.root) @ loading.T)
        # Each row's own pseudo-datum is taken out again, for its limits to stand in.
        variance = 1 / (root.diagonal() ** -2 - precision)
        ends = jnp.clip(self.limits.latent(response, values), -1e100, 1e100)
        steps = (root / root.diagonal()).T, columns[rows, -1], variance, precision, *ends
        return trend.log_marginal + jacobian, (kriged[:, -1] + lacking @ trend.estimate, steps)

    def push_forward(self, factors: Any, normals: Array) -> tuple[Array, Array]:
        """The log importance weight of some normals, and the latent values that they map to."""
        means, (loadings, data, variance, precision, lower, upper) = factors
        deviation, gain = jnp.sqrt(variance), variance * precision

        def step(means: Array, row: Any) -> tuple[Array, Any]:
            position, loading, (normal, datum, deviation, gain, lower, upper) = row
            centre = means[position] + gain * (means[position] - datum)
            ends = (lower - centre) / deviation, (upper - centre) / deviation
            score, mass = truncated.from_normal(normal, *ends)
            value = centre + deviation * score
            return means + loading * (value - means[position]), jnp.stack([centre, value, mass])

        by_row = jnp.c_[normals, data, deviation, gain, lower, upper]
        rows = jnp.arange(len(normals)), loadings, by_row
        centre, value, mass = jax.lax.scan(step, means, rows)[1].T
        spread = variance + 1 / precision
        return (jnp.log(mass) + ((data - centre) ** 2 / spread + jnp.log(spread)) / 2).sum(), value


Transport = FieldTransport | CensoredTransport


def transport_of(
    likelihood: LatentLikelihood, values: Floats, *, one_to_one: bool = True
) -> Transport:
    """The transport built on the pseudo-data that the likelihood has at ``values``."""
    if isinstance(likelihood, Propagation):
        return CensoredTransport.of(likelihood, values)
    return FieldTransport.of(cast(Laplace, likelihood), values, one_to_one)
