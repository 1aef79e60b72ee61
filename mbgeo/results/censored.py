"""Fits and posteriors of data with detection limits."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from mbgeo.arrays import Floats, Seed, generator, spread
from mbgeo.data.auxiliary import LIMITS
from mbgeo.errors import ModelError, check_count
from mbgeo.families import boxcox
from mbgeo.prediction.distributions import Sample
from mbgeo.prediction.simulation import require_room
from mbgeo.problems.censored import CensoredProblem
from mbgeo.problems.problem import Problem
from mbgeo.results.latent import LatentFit, LatentPosterior, LatentResult
from mbgeo.results.layout import Layout
from mbgeo.results.prediction import Prediction


class CensoredResult(LatentResult):
    _problem: CensoredProblem

    def _completions(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Joint draws of the censored rows' latent values, and the parameters behind each."""
        raise NotImplementedError

    def _imputations(self, count: int, seed: Seed) -> Floats:
        """As ``(draws, censored rows)``, on the scale of the formula's left side."""
        problem, response = self._problem, self._problem.response
        require_room(count, problem.size)
        with self._solver.threads():
            latent, sets = self._completions(count, generator(seed))
        values = latent + response.offset[problem.limits.rows]
        if response.transformed:
            values = boxcox.inverse(values, sets[:, -1:], response.log_pivot)
        return values.clip(*problem.dataset.rows.extras[LIMITS][problem.is_censored].T)

    def impute(self, *, draws: int = 1000, seed: Seed = 0) -> Prediction:
        check_count("draws", draws, 2)
        problem, rows = self._problem, self._problem.dataset.rows.take(self._problem.is_censored)
        coordinates = replace(problem.dataset.coordinates, by_name=True)
        layout = Layout(
            rows.index[rows.kept], coordinates, rows.coordinates, rows.kept[rows.kept], None
        )
        sample = Sample(self._imputations(draws, seed))
        error = len(sample.draws) ** -0.5
        return Prediction([sample], layout, problem.response_name, monte_carlo_error=error)

    @cached_property
    def _shown(self) -> Problem:  # type: ignore[override]
        """The data with one draw in place of each limit, which a variogram needs."""
        problem, dataset = self._problem, self._problem.dataset
        response = dataset.rows.response.copy()
        response[problem.is_censored] = self._imputations(50, 0)[0]
        if problem.response.transformed:
            response = response.clip(1e-6 * dataset.rows.response.min(), 1e6 * response.max())
        dataset = replace(dataset, rows=dataset.rows._replace(response=response))
        whole = Problem(
            dataset,
            problem.process,
            problem.trend,
            problem.options,
            problem.approximation,
            problem.given,
        )
        return whole.at_exponent(float(self._values[-1]))

    def _facts(self) -> dict[str, str]:
        facts = super()._facts()
        facts["Rows"] += f", of which {self._problem.is_censored.sum():,} are censored"
        return facts


class CensoredFit(CensoredResult, LatentFit):
    """A fit to censored data, whose likelihood comes from expectation propagation."""

    def _completions(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        likelihood: Any = self._stand_in.likelihood
        solution = self._stand_in.solution
        return likelihood.impute(self._values, solution, count, rng), self._values[None]

    def bootstrap(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ModelError(
            "A bootstrap would need the limits of the measured rows too. Use the profile intervals "
            "of confint(), or sample()."
        )


class CensoredPosterior(CensoredResult, LatentPosterior):
    """The exact posterior given censored data."""

    def _completions(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        chosen = spread(len(self._sampled), count)
        return self._latent[chosen], self._sampled[chosen]

    def _state(self) -> dict[str, Any]:
        """After a transform, the values are less that of the data's geometric mean."""
        offset = self._problem.response.offset[self._problem.limits.rows]
        return super()._state() | {"censored_values": self._draws.latent + offset}

    @classmethod
    def _restored(cls, problem: Any, state: dict[str, Any]) -> Self:
        found = super()._restored(problem, state)
        offset = problem.response.offset[problem.limits.rows]
        found._draws = found._draws._replace(latent=state["censored_values"] - offset)
        return found
