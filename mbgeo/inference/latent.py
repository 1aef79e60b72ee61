"""Likelihoods that integrate over latent values, by way of Gaussian pseudo-data."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mbgeo.arrays import Floats, Ints, pad
from mbgeo.errors import NumericalError
from mbgeo.families.observations import PseudoData
from mbgeo.families.penalty import Penalty
from mbgeo.families.response import Response
from mbgeo.inference import search
from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.optimiser import Quadratic
from mbgeo.inference.space import Space
from mbgeo.progress import pulse
from mbgeo.solvers.base import LATENT_JITTER, Solver
from mbgeo.solvers.choice import pilot
from mbgeo.solvers.dense import Dense
from mbgeo.solvers.regression import Regression

FINE = 1e-9
_COARSE, ROUGH = 1e-3, 0.1
_STRONG = 1.0  # pseudo-data with less noise than this hardly move with the parameters


class Solution(NamedTuple):
    """The approximation at one parameter vector. ``state`` starts the next one."""

    loglik: float
    pseudo: PseudoData
    regression: Regression
    state: Any


def central_values(space: Space) -> Floats:
    """The parameter vector in the middle of those that a search scans."""
    return search.candidates(space, np.full((1, len(space.free)), 0.5))[0]


@dataclass(frozen=True, kw_only=True)
class LatentLikelihood(Likelihood):
    """Each evaluation iterates from the last, until steps are below ``accuracy``."""

    prior_rows: Floats
    accuracy: float = FINE
    _last: dict[str, Any] = field(default_factory=dict)

    def _iterate(self, values: Floats, start: Any, accuracy: float) -> Solution | None:
        """Iterate from an earlier state, or from cold. The result is ``None`` if that fails."""
        raise NotImplementedError

    def gradient_and_information(self, values: Floats, solution: Solution) -> tuple[Floats, Floats]:
        """The gradient of minus the log-likelihood, and its information."""
        raise NotImplementedError

    def solve(self, values: Floats, accuracy: float | None = None) -> Solution | None:
        pulse(1)
        start = self.latest.state if self.latest else None
        accuracy = accuracy or self.accuracy
        with np.errstate(all="ignore"):
            found = self._iterate(values, start, accuracy)
            if found is None and start is not None:
                found = self._iterate(values, None, accuracy)
        if found is not None:
            self._last["found"] = values, found
        return found

    @property
    def latest(self) -> Solution | None:
        """The last solution that this likelihood, or a copy of it, has found."""
        return self._last["found"][1] if self._last else None

    def starting_from(self, values: Floats, solution: Solution | None) -> Self:
        """This likelihood, with its next iteration begun at a solution, or else from cold."""
        return replace(self, _last={"found": (values, solution)} if solution else {})

    def solution(self, values: Floats) -> Solution:
        with self.solver.threads():
            if (found := self.solve(values)) is None:
                raise NumericalError(
                    "The approximation to the likelihood does not converge at these parameters. "
                    "Try a rougher kernel, or a nugget."
                )
        return found

    def gaussian(self, pseudo: PseudoData) -> tuple[Solver, Response]:
        """A solver and a response for some pseudo-data."""
        size, rank = self.solver.size, self.response.rank
        design, observed = np.hsplit(pad(pseudo.columns, size, 0), [rank])
        response = Response(
            design,
            observed,
            np.zeros(size),
            self.solver.count,
            self.response.log_pivot,
            penalty=self.response.penalty,
        )
        return replace(self.solver, noise=pad(pseudo.noise, size, 0)), response

    def completed(self, latent: Floats, values: Floats) -> tuple[Self, PseudoData]:
        """The complete Gaussian data under each draw of the latent values, a column for each."""
        raise NotImplementedError

    def coefficients_of(self, latent: Floats, values: Floats, rng: np.random.Generator) -> Floats:
        """A draw of the coefficients to go with each draw of the latent values."""
        raise NotImplementedError

    def tilted(self, values: Floats, solution: Solution) -> tuple[Floats, Floats]:
        """Each latent value's tilted distribution, as quadrature nodes and weights in columns."""
        raise NotImplementedError

    def _draw_deviations(
        self, values: Floats, noise: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Draws of the latent values about their mean, given pseudo-data with this noise."""
        prior = self.solver.for_drawing(LATENT_JITTER)
        added = noise - self.solver.noise[: len(noise)]
        errors = np.sqrt(added)[:, None] * rng.standard_normal((len(noise), count))
        data = prior.colour(values, rng.standard_normal(errors.shape)) + errors
        return added[:, None] * self.solver.varying_noise(values)(noise).solve(data)[0] - errors

    @property
    def has_exact_gradient(self) -> bool:
        return isinstance(self.solver, Dense)

    def profiling(self, scalable: bool) -> Self:
        return replace(self, accuracy=_COARSE)

    def cheaper(self, space: Space) -> Likelihood | None:
        # Every row needs its pseudo-datum, so a sample of Vecchia's blocks will not do.
        if isinstance(self.solver, Dense) and (
            rough := pilot(self.solver, space.process, space.neutral)
        ):
            return replace(self, solver=rough)
        if self.process.site_effect and self._has_fixed_family:
            found = self.solve(central_values(space), ROUGH)
            if found and np.median(found.pseudo.noise) < _STRONG:
                return self.frozen(found)
        return None

    @property
    def _has_fixed_family(self) -> bool:
        """Whether the family has no free parameter, which would change the pseudo-data."""
        return not any(index in self.process.free for index in self.process.of_family)

    def frozen(self, solution: Solution) -> Likelihood:
        """The Gaussian likelihood of some pseudo-data."""
        solver, response = self.gaussian(solution.pseudo)
        if len(solution.pseudo.prior_rows):  # the trend needs those rows too, so it is held
            residual = response.observed - response.design @ solution.regression.coefficients
            response = replace(
                response, design=residual[:, :0], observed=residual, penalty=Penalty()
            )
        return Likelihood(self.process, solver, response, self.restricted)

    def scan(self, candidates: Floats, replicates: Ints | None = None) -> tuple[Floats, Floats]:
        """A search only ranks candidates, for which the last pseudo-data serve them all."""
        if self.accuracy == FINE:
            return self._solve_each(candidates, FINE)[:2]
        if not self._has_fixed_family or not (self._last or self.solve(candidates[0], ROUGH)):
            return self._solve_each(candidates, ROUGH)[:2]
        values, solution = self._last["found"]
        free = np.array([slot.is_free and slot.role.is_variance for slot in self.process.slots])
        factors = np.ones((len(candidates), 1))
        # A second search starts at the variance that it has found.
        if replicates is None and (sills := free & self.process.is_sill).any():
            factors = np.maximum(values[sills].sum() / candidates[:, sills].sum(axis=1)[:, None], 1)
        scaled = np.where(free, factors * candidates, candidates)
        found = self.frozen(solution).scan(np.vstack([values, scaled]))[0]
        return found[1:] - found[0] - solution.loglik, factors

    def regress(
        self, candidates: Floats, replicates: Ints | None = None
    ) -> tuple[Floats, Floats, Regression]:
        return self._solve_each(candidates, self.accuracy / 10)

    def _solve_each(self, candidates: Floats, accuracy: float) -> tuple[Floats, Floats, Regression]:
        rank = self.response.rank
        failed = Regression.of(np.eye(rank, rank + 1), np.ones(1))
        found = [self.solve(values, accuracy) for values in candidates]
        value = np.array([[-one.loglik if one else np.inf] for one in found])
        fits = zip(*(one.regression if one else failed for one in found), strict=True)
        return value, np.ones_like(value), Regression(*map(np.array, fits))

    def evaluate(self, values: Floats, replicates: Ints) -> Quadratic:
        size, parts = len(self.process.free), []
        for row in values:
            if found := self.solve(row):
                parts.append((-found.loglik, *self.gradient_and_information(row, found)))
            else:
                parts.append((np.nan, np.zeros(size), np.eye(size)))
        return Quadratic(*map(np.array, zip(*parts, strict=True)))
