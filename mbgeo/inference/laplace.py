"""Laplace's approximation to the likelihood of a generalised model.

Each Newton step towards the field's mode is a Gaussian fit to pseudo-data, with one value for
each unit. The mode also moves the log determinant, through the third derivative of the density.
That *skew* is one more column: it makes the derivatives exact, and turns the mode into the mean.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mbgeo.arrays import Floats, pad
from mbgeo.families.observations import Observations, PseudoData, as_rows
from mbgeo.inference.latent import LatentLikelihood, Solution
from mbgeo.inference.likelihood import Regression

_MOST_STEPS = 150
_LONGEST_STEP = 2.0  # in the linear predictor
_CERTAIN = 1e8  # the root of the precision that stands for a known coefficient
_IN_ETA = (1, 0), (2, 0), (3, 0)


class Mode(NamedTuple):
    coefficients: Floats
    field: Floats
    # What the derivatives need, by unit.
    variance: Floats | None = None
    shift: Floats | None = None  # from the mode to the mean
    columns: Floats | None = None  # the pseudo-data's residual, and the skew


def without_field(rows: Observations, prior_rows: Floats) -> tuple[Floats, Floats | None]:
    """The coefficients of the model with no field, and their direction if they grow for ever."""
    design, prior = rows.design, prior_rows[:, :-1].T @ prior_rows
    coefficients = design.T @ (rows.family.empirical(rows.y, rows.trials)[0] - rows.offset)
    for _ in range(60 * bool(design.size)):
        slope, bend = rows.derivatives(rows.offset + design @ coefficients, 1.0, *_IN_ETA)[:2]
        information = prior[:, :-1] - design.T @ (bend[:, None] * design)
        score = design.T @ slope + prior @ np.append(-coefficients, 1)
        step = np.linalg.solve(information + 1e-14 * np.eye(len(score)), score)
        coefficients = coefficients + step / max((size := np.abs(design @ step).max()) / 3, 1)
        if size < 0.05 and np.linalg.eigvalsh(information)[0] > 1e-11:
            return coefficients, None
    return coefficients, np.linalg.eigh(information)[1][:, 0] if design.size else None


@dataclass(frozen=True, kw_only=True)
class Laplace(LatentLikelihood):
    rows: Observations
    start: Floats  # coefficients

    def _iterate(self, values: Floats, start: Mode | None, accuracy: float) -> Solution | None:
        rows, invert, dispersion = self.rows, self.solver.varying_noise(values), values[-1]
        coefficients, field = (start or Mode(self.start, np.zeros(rows.units)))[:2]
        prior, rank = self.prior_rows[:, :-1].T @ self.prior_rows, len(coefficients)
        eta, longest, previous = rows.predictor(coefficients, field), _LONGEST_STEP, np.inf
        for _ in range(_MOST_STEPS):
            slope, bend, third = rows.derivatives(eta, dispersion, *_IN_ETA)
            noise, design, within = rows.pooled(-bend)
            inverse = invert(noise)
            variance = np.maximum(noise - noise**2 * inverse.diagonal, 0)
            skew = variance[rows.unit] * third / 2
            observed = field + design @ coefficients + noise * rows.totals(slope)
            columns = np.column_stack([design, observed, noise * rows.totals(skew)])
            solved, (logdet, gram) = inverse.solve(columns)
            if not np.isfinite(logdet):
                return None
            # Rows of one unit also tell of the trend, by how they differ.
            extra = prior.copy()
            if within is not None:
                extra[:, :-1] -= (spread := (within.T * bend) @ within)
                extra[:, -1] += within.T @ (slope + skew) - spread @ coefficients
            trend_rows = extra + gram[:rank, :-1]
            trend_rows[:, -1] += gram[:rank, -1]
            estimate = np.linalg.solve(trend_rows[:, :-1], trend_rows[:, -1])
            weights = np.concatenate([-estimate, [1, 0]])
            residual, pull = columns @ weights, solved @ weights
            target = estimate, residual - noise * pull
            step = rows.predictor(*target) - eta
            if (size := np.abs(step).max()) < accuracy or 1e-6 > size > previous:
                break
            longest *= 0.7 if size > previous else 1  # which ends any cycle
            share, previous = min(1, longest / size), size
            coefficients = coefficients + share * (target[0] - coefficients)
            field, eta = field + share * (target[1] - field), eta + share * step
        else:
            return None
        # The density of the pseudo-data, with their own likelihood exchanged for the rows'.
        loglik = rows.derivatives(eta + step, dispersion, (0, 0)).sum() + skew @ step
        loglik -= (logdet - np.log(noise).sum() + weights @ gram @ weights - noise @ pull**2) / 2
        loglik -= ((self.prior_rows @ weights[:-1]) ** 2).sum() / 2
        shift, parts = (
            columns[:, -1] - noise * solved[:, -1],
            np.column_stack([residual, columns[:, -1]]),
        )
        pseudo = PseudoData(
            np.column_stack([design, observed + columns[:, -1]]), noise, as_rows(extra)
        )
        fit = Regression.of(trend_rows, np.zeros(1))
        return Solution(float(loglik), pseudo, fit, Mode(*target, variance, shift, parts))

    def _slopes(self, values: Floats, solution: Solution) -> tuple[Floats, Floats]:
        mode, rows, free, size = solution.state, self.rows, self.process.free, self.solver.size
        spatial = tuple(index for index in free if self.process.slots[index].field != "dispersion")
        gradient, information = np.zeros(len(free)), np.zeros((len(free),) * 2)
        if spatial:
            solver = replace(self.solver, noise=pad(solution.pseudo.noise, size, 0))
            _, slopes, found = solver.linearise(values, pad(mode.columns, size, 0), 0, spatial)
            logdet, gram = map(np.asarray, slopes)
            gradient[: len(spatial)] = (logdet + gram[:, 0, 0]) / 2 + gram[:, 0, 1]
            information[: len(spatial), : len(spatial)] = found
        if spatial != free:
            eta = rows.predictor(mode.coefficients, mode.field)
            direct, slope, bend = rows.derivatives(eta, values[-1], (0, 1), (1, 1), (2, 1))
            scores = direct + mode.shift[rows.unit] * slope + mode.variance[rows.unit] * bend / 2
            gradient[-1], information[-1, -1] = -scores.sum(), scores @ scores
        return gradient, information

    def completed(self, latent: Floats, values: Floats) -> tuple["Laplace", PseudoData]:
        rank, units = self.response.rank, self.rows.units
        coefficients, field = np.split(latent.reshape(-1, rank + units).T, [rank])
        known = _CERTAIN * np.hstack([np.eye(rank), coefficients])
        pseudo = PseudoData(
            np.hstack([np.zeros((units, rank)), field]), np.full(units, 1e-200), known
        )
        return replace(self, solver=replace(self.solver, jitter=1e-9)), pseudo

    def coefficients_of(self, latent: Floats, values: Floats, rng: np.random.Generator) -> Floats:
        return latent[..., : self.response.rank]

    def log_weights(self, values: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Logs of importance weights, whose mean is the true likelihood over the approximation."""
        solution, rows = self.solution(values), self.rows
        eta = rows.predictor(*solution.state[:2])
        moves = self._moves(values, solution.pseudo.noise, count, rng)
        level, slope, bend = rows.derivatives(eta, values[-1], (0, 0), (1, 0), (2, 0))
        found = []
        for move in moves.T:  # each draw with its mirror image, which cancels most of the skew
            move = move[rows.unit] * np.array([[1], [-1]])
            exact = rows.derivatives(eta + move, values[-1], (0, 0))[0] - level
            found.append((exact - move * slope - move**2 * bend / 2).sum(axis=1))
        return np.array(found)
