"""Laplace's approximation to the likelihood of a generalised model.

With ŵ the mode of the field given the data, and W minus the Hessian of ``log p(y | w)`` there,

    ℓ = log p(y | ŵ) - ½ ŵ'K⁻¹ŵ - ½ log|I + KW|

(Rasmussen and Williams 2006, as cited in GPstuff's manual). Each Newton step towards the mode is a
Gaussian fit to the pseudo-data ``z = Xβ + w + W⁻¹ score``, whose noise is W⁻¹. There is one for
each *unit*: the rows that share a value of the field.

The mode also moves the log determinant, through the third derivative of the density. That *skew*
is one more column: it makes the gradient exact, and shifts the mode to the mean.

REML, and any smooth, integrate coefficients out of that likelihood by Laplace's method once more,
which adds ``-½ log|H|`` for their information H. Its gradient takes W as fixed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mbgeo.arrays import Floats, pad
from mbgeo.families import penalty
from mbgeo.families.base import Family
from mbgeo.families.derivatives import DENSITY, HESSIAN, KERNEL, SCORE, THIRD, Order
from mbgeo.families.observations import Observations, PseudoData, as_rows
from mbgeo.families.quadrature import own_peak
from mbgeo.inference.latent import LatentLikelihood, Solution
from mbgeo.inference.likelihood import LOG_2PI
from mbgeo.solvers.base import LATENT_JITTER, Inverse
from mbgeo.solvers.regression import Regression, residual_weights

_MOST_STEPS = 150
_LONGEST_STEP = 2.0  # in the linear predictor
_CERTAIN = 1e8  # the root of the precision that stands for a known coefficient
_WIDEST = 20.0  # a mean posterior variance past which the mode says nothing of the mass
_IN_ETA = SCORE, HESSIAN, THIRD


class Expansion(NamedTuple):
    """Derivatives of each row's log density, at some coefficients and field."""

    coefficients: Floats
    field: Floats
    score: Floats
    hessian: Floats
    third: Floats


class Step(NamedTuple):
    """The Gaussian fit to an expansion. Arrays are by unit, but for the skew."""

    coefficients: Floats
    field: Floats
    variance: Floats  # the field's, given the data
    noise: Floats  # W⁻¹
    inverse_diagonal: Floats  # of (K + W⁻¹)⁻¹
    residual: Floats  # the pseudo-data less their trend
    alpha: Floats  # (K + W⁻¹)⁻¹ residual
    skew: Floats  # variance × third derivative / 2
    shift: Floats  # from the mode to the mean
    columns: Floats  # the trend's, the pseudo-data, and W⁻¹ skew
    extra: Floats  # what the differences within units, and any priors, add to the trend's rows
    trend_rows: Floats  # of the Gram matrix, without the penalty
    log_density: float  # of the pseudo-data, without 2π

    @property
    def log_ratio(self) -> float:
        """The log of the pseudo-data's marginal density over their density given ``field``."""
        return self.log_density + (np.log(self.noise).sum() + self.noise @ self.alpha**2) / 2


class Mode(NamedTuple):
    expansion: Expansion
    step: Step
    family: Family  # with its parameters at their values
    family_scores: list[Floats]  # for each of those, each row's share of the derivative in it


def without_field(
    rows: Observations, family: Family, prior_rows: Floats, fixed_rank: int
) -> tuple[Floats, Floats | None]:
    """The coefficients of the model with no field, and any directions in which they diverge."""
    design, prior = rows.design, prior_rows[:, :-1].T @ prior_rows
    coefficients = design.T @ (family.empirical_link(rows.y, rows.trials)[0] - rows.offset)
    coefficients[fixed_rank:] = 0  # only the others are orthonormal
    unit = rows.spread**-2  # of the information
    for _ in range(60 * bool(design.size)):
        score, hessian = rows.derivatives(family, rows.offset + design @ coefficients, *_IN_ETA)[:2]
        if not family.is_log_concave:
            hessian = np.minimum(hessian, -(score**2) - 0.1 * unit * np.abs(score * rows.spread))
        information = prior[:, :-1] - design.T @ (hessian[:, None] * design)
        score = design.T @ score + prior @ np.append(-coefficients, 1)
        step = np.linalg.solve(information + 1e-14 * unit * np.eye(len(score)), score)
        size = np.abs(design @ step).max() / rows.spread
        coefficients = coefficients + step / max(size / 3, 1)
        if size < 0.05 and np.linalg.eigvalsh(information)[0] > 1e-11 * unit:
            return coefficients, None
    if not design.size or not family.support.has_mass(rows.y).any():  # nothing to separate
        return coefficients, None
    sizes, directions = np.linalg.eigh(information)
    return coefficients, directions[:, sizes <= max(sizes[0], 1e-10 * unit)]


def where_concave(rows: Observations, family: Family, eta: Floats) -> Floats:
    """Predictors at which the density's curvature shows how the family's parameters scale W."""
    return eta if family.is_log_concave else own_peak(family, rows.y, rows.trials)


def laplace_error(rows: Observations, solution: Solution) -> float:
    """About how many standard errors lie between Laplace's estimates and the true maximum.

    The error of the log-likelihood is about the next term of the expansion (Shun and McCullagh
    1995, as cited in glmmsr's source), of which docs/mathematics.md gives the part used here.
    Its conversion to standard errors is our own. The term grows with the field's variance, so it
    is also about the error of the score in the log of that, whose information is half the sum of
    the units' squared leverages.
    """
    at, step, family, _ = solution.state
    nudge, eta = 1e-4 * rows.spread, rows.predictor(at.coefficients, at.field)
    # A difference of third derivatives spares compiling a program for the fourth.
    fourth = (rows.derivatives(family, eta + nudge, *_IN_ETA)[2] - at.third) / nudge
    variance = step.variance
    own = rows.totals(fourth) * variance**2 / 8 + rows.totals(at.third) ** 2 * variance**3 / 12
    shared = rows.totals(step.skew) @ step.shift / 2
    information = ((variance / step.noise) ** 2).sum() / 2
    # Errors of opposite sign cancel in the log-likelihood, but need not in every score.
    return float((np.abs(own).sum() + abs(shared)) / np.sqrt(information + 1e-12))


@dataclass(frozen=True, kw_only=True)
class Laplace(LatentLikelihood):
    rows: Observations
    start: Floats  # coefficients
    # Binary rows show coefficients only against √(1 + cσ²), and REML's flat prior must follow
    # that, or it would reward any growth of σ². This is c, or else 0.
    attenuation: float = 0.0

    @property
    def has_exact_gradient(self) -> bool:
        return super().has_exact_gradient and not (self.restricted or self.response.penalty)

    def _penalised(self, trend_rows: Floats, values: Floats) -> Floats:
        return self.response.penalty.added_to(trend_rows, values, self.response.rank)

    def _integration(self, values: Floats, step: Step) -> float:
        """What integrating coefficients out adds to the log-likelihood."""
        logdet = self._trend_logdet(values, self._penalised(step.trend_rows, values))
        logdet += self.response.fixed_rank * np.log1p(
            self.attenuation * values @ self.process.is_sill
        )
        return float(self.restricted * self.response.fixed_rank * LOG_2PI - logdet) / 2

    def _newton(
        self, values: Floats, invert: Callable[[Floats], Inverse], at: Expansion
    ) -> Step | None:
        """One Newton step in the coefficients and the field, or ``None`` if K is singular."""
        coefficients, field, score, hessian, third = at
        rows, rank = self.rows, len(coefficients)
        noise, design, within = rows.pooled(-hessian)
        inverse = invert(noise)
        variance = np.maximum(noise - noise**2 * inverse.diagonal, 0)
        skew = variance[rows.unit] * third / 2
        observed = field + design @ coefficients + noise * rows.totals(score)
        columns = np.column_stack([design, observed, noise * rows.totals(skew)])
        solved, (logdet, gram) = inverse.solve(columns)
        if not np.isfinite(logdet + gram.sum()):
            return None
        extra = self.prior_rows[:, :-1].T @ self.prior_rows
        if within is not None:
            extra[:, :-1] -= (spread := (within.T * hessian) @ within)
            extra[:, -1] += within.T @ (score + skew) - spread @ coefficients
        trend_rows = extra + gram[:rank, :-1]
        trend_rows[:, -1] += gram[:rank, -1]
        weights = residual_weights(self._penalised(trend_rows, values), rank)
        weights = np.append(weights, 0)  # r leaves out the skew
        residual, alpha = columns @ weights, solved @ weights
        misfit = self.response.penalty.below(self.prior_rows, values, rank) @ weights[:-1]
        return Step(
            coefficients=-weights[:rank],
            field=residual - noise * alpha,
            variance=variance,
            noise=noise,
            inverse_diagonal=inverse.diagonal,
            residual=residual,
            alpha=alpha,
            skew=skew,
            shift=columns[:, -1] - noise * solved[:, -1],
            columns=columns,
            extra=extra,
            trend_rows=trend_rows,
            log_density=-(logdet + weights @ gram @ weights + misfit @ misfit) / 2,
        )

    def _solution(self, values: Floats, loglik: float, mode: Mode) -> Solution:
        step = mode.step
        columns = np.column_stack([step.columns[:, :-2], step.columns[:, -2:].sum(axis=1)])
        pseudo = PseudoData(columns, step.noise, as_rows(step.extra))
        fit = Regression.of(self._penalised(step.trend_rows, values), np.zeros(1))
        return Solution(float(loglik) + self._integration(values, step), pseudo, fit, mode)

    def _iterate(self, values: Floats, start: Mode | None, accuracy: float) -> Solution | None:
        rows, invert = self.rows, self.solver.varying_noise(values)
        family = self.process.family.at(values)
        coefficients, field = start.step[:2] if start else (self.start, np.zeros(rows.units))
        eta, longest, previous = rows.predictor(coefficients, field), _LONGEST_STEP, np.inf
        for _ in range(_MOST_STEPS):
            at = Expansion(coefficients, field, *rows.derivatives(family, eta, *_IN_ETA))
            step = self._newton(values, invert, at)
            if step is None or step.variance.mean() > _WIDEST * rows.spread**2:
                return None
            move = rows.predictor(*step[:2]) - eta
            if (size := np.abs(move).max() / rows.spread) < accuracy or 1e-6 > size > previous:
                break
            longest *= 0.7 if size > previous else 1  # which ends any cycle
            share, previous = min(1, longest / size), size
            coefficients = coefficients + share * (step.coefficients - coefficients)
            field, eta = field + share * (step.field - field), eta + share * move
        else:
            return None
        # The density of the pseudo-data, with their own likelihood exchanged for the rows'.
        loglik = rows.derivatives(family, eta + move, DENSITY).sum() + step.skew @ move
        loglik += step.log_ratio
        family_scores = []
        for k in range(len(self.process.of_family)):
            orders = (Order(in_eta, parameter=k) for in_eta in range(3))
            direct, score, hessian = rows.derivatives(family, eta + move, *orders)
            shift, variance = step.shift[rows.unit], step.variance[rows.unit]
            family_scores.append(direct + shift * score + variance * hessian / 2)
        return self._solution(values, loglik, Mode(at, step, family, family_scores))

    def gradient_and_information(self, values: Floats, solution: Solution) -> tuple[Floats, Floats]:
        step, free, size = solution.state.step, self.process.free, self.solver.size
        spatial = tuple(index for index in free if index not in self.process.of_family)
        gradient, information = np.zeros(len(free)), np.zeros((len(free),) * 2)
        if spatial:
            solver = replace(self.solver, noise=pad(solution.pseudo.noise, size, 0))
            parts = [step.residual, step.columns[:, -1], step.columns[:, self.integrated]]
            _, derivatives, found = solver.linearise(
                values, pad(np.column_stack(parts), size, 0), 0, spatial
            )
            logdet, gram = map(np.asarray, derivatives)
            covariance = self._integrated_covariance(self._penalised(step.trend_rows, values))
            logdet = logdet + np.einsum("ij,kij->k", covariance, gram[:, 2:, 2:])
            if self.response.penalty:
                members = self.response.penalty.members(spatial, len(covariance))
                own = step.trend_rows[self.integrated]
                plain, scores = own[:, self.integrated], own @ np.append(-step.coefficients, 1)
                logdet += penalty.traces(members, plain, covariance) - members @ scores**2
                found += penalty.information(members, plain, covariance, scores, -gram[:, 0, 2:])
            gradient[: len(spatial)] = (logdet + gram[:, 0, 0]) / 2 + gram[:, 0, 1]
            information[: len(spatial), : len(spatial)] = found
        if spatial != free:
            each = zip(self.process.of_family, solution.state.family_scores, strict=True)
            scores, last = np.array([row for index, row in each if index in free]), len(spatial)
            gradient[last:], information[last:, last:] = -scores.sum(axis=1), scores @ scores.T
            gradient[last:] += self._through_weights(values, solution)
        rates = self.attenuation * self.process.is_sill
        gradient += self.response.fixed_rank * rates[list(free)] / (1 + rates @ values) / 2
        return gradient, information

    def _through_weights(self, values: Floats, solution: Solution) -> Floats | float:
        """The derivative of ``½ log|H|`` in the family's parameters, which scale the weights W."""
        (at, step, family, _), rows = solution.state, self.rows
        if not (self.restricted or self.response.penalty):
            return 0.0
        inverse = self.solver.varying_noise(values)(step.noise)
        lacking = self.lacking(step, inverse)[:, self.integrated]
        covariance = self._integrated_covariance(self._penalised(step.trend_rows, values))
        leverage = -at.hessian * np.vecdot(lacking @ covariance, lacking)
        eta, found = where_concave(rows, family, rows.predictor(*step[:2])), []
        for k, index in enumerate(self.process.of_family):
            if index in self.process.free:
                hessian, change = rows.derivatives(family, eta, HESSIAN, Order(2, parameter=k))
                found.append(leverage @ (change / np.minimum(hessian, -1e-200)) / 2)
        return np.array(found)

    def lacking(self, step: Step, inverse: Inverse) -> Floats:
        """Each row's trend columns, less their kriging at its unit."""
        means = step.columns[:, :-2]
        if not means.size:
            return self.rows.design
        kriged = means - step.noise[:, None] * inverse.solve(means)[0]
        return self.rows.design - kriged[self.rows.unit]

    def completed(self, latent: Floats, values: Floats) -> tuple["Laplace", PseudoData]:
        rank, units = self.response.rank, self.rows.units
        coefficients, field = np.split(latent.reshape(-1, rank + units).T, [rank])
        known = _CERTAIN / self.rows.spread * np.hstack([np.eye(rank), coefficients])
        pseudo = PseudoData(
            np.hstack([np.zeros((units, rank)), field]), np.full(units, 1e-200), known
        )
        return replace(self, solver=replace(self.solver, jitter=LATENT_JITTER)), pseudo

    def coefficients_of(self, latent: Floats, values: Floats, rng: np.random.Generator) -> Floats:
        return latent[..., : self.response.rank]

    def log_weights(self, values: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Logs of importance weights, whose mean is the true likelihood over the approximation."""
        rows, (at, step, family, _) = self.rows, (solution := self.solution(values)).state
        eta, found = rows.predictor(*step[:2]), []
        score = at.score + at.hessian * (eta - rows.predictor(*at[:2]))
        for move in self._draw_deviations(values, step.noise, count, rng).T:
            move = move[rows.unit] * np.array([[1], [-1]])  # antithetic pairs cancel most skew
            exact = rows.derivatives(family, eta + move, KERNEL)[0]
            found.append((exact - move * score - move**2 * at.hessian / 2).sum(axis=1))
        given_trend = solution.loglik - self._integration(values, step)
        return np.array(found) + rows.log_constant(family) + step.log_ratio - given_trend
