"""A model's prior predictive distribution."""

from typing import Any

import numpy as np
import pandas as pd

from mbgeo.analysis import variograms
from mbgeo.arrays import Floats, Seed, generator, require_float64
from mbgeo.errors import check_count
from mbgeo.families import boxcox
from mbgeo.fitting.empirical import Empirical
from mbgeo.inference.priors import Prior
from mbgeo.outputs.pairs import Envelope
from mbgeo.prediction.simulation import require_room
from mbgeo.problems import empirical_links
from mbgeo.problems.marginal import starting_coefficients
from mbgeo.problems.problem import Problem
from mbgeo.progress import tracked
from mbgeo.refusals import refuse
from mbgeo.solvers.base import JITTER


class PriorPredictive:
    """Draws from the prior predictive distribution, from ``Model.sample_prior``.

    Attributes:
        params: The parameters drawn from their priors, as a DataFrame with a row per draw.
        coefficients: The trend's coefficients, with a row per draw. One with a flat prior cannot be
            drawn, and stays at its estimate from a regression without the field.
        values: The simulated data, with a row per draw and a column per observation. With censored
            data these are the true values, before any limit hides them.
    """

    def __init__(self, problem: Problem, draws: int, seed: Seed) -> None:
        require_float64()
        check_count("draws", draws)
        refuse(*problem.features & {"mixed families"}, "replicates")
        require_room(draws, problem.dataset.count)
        rng, rows = generator(seed), problem.dataset.rows
        samples = Prior.of(problem.space, problem.space.typical).sample(rng, draws)
        coefficients = _coefficients(problem, samples, rng)
        latent = coefficients @ rows.design.matrix.T + rows.design.offset
        solver = problem.solver().for_drawing(JITTER)
        for row, values in zip(latent, tracked(samples, "Simulating"), strict=True):
            row += solver.colour(values, rng.standard_normal((problem.size, 1)))[problem.unit, 0]
        family = problem.family.at(samples)
        self._problem, self._latent = problem, latent
        self.params = problem.label(samples).rename_axis("draw")
        self.coefficients = pd.DataFrame(coefficients, columns=problem.mean.names).rename_axis(
            "draw"
        )
        self.values = family.inverse_link(latent)
        if not family.is_gaussian:
            self.values = family.draw(rng, self.values, rows.trials)

    def __repr__(self) -> str:
        return f"{len(self.values):,} prior predictive draws of {self._problem.response_name}"

    def check(self, level: float = 0.95, **options: Any) -> Envelope:
        """Check the priors, by comparing the data's variogram with those of the simulated data.

        With a free Box-Cox exponent the variograms are of logs, and with a family they are of
        empirical logits or logs. With censored data, the draws are censored as the data were, and
        in both a limit takes the place of the value that it hides.

        Args:
            level: The probability that the band holds in each bin.
            **options: ``cutoff``, ``width``, ``edges``, ``estimator``, ``directions`` and
                ``tolerance``, which ``mbgeo.variogram`` describes.

        Returns:
            An ``Envelope``, with ``plot()`` and a ``p_value``.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> model.sample_prior(draws=32, seed=1).check().p_value > 0.05
            True
        """
        problem, columns = self._comparable()
        remaining = iter(columns)

        def simulated(count: int) -> Floats:
            return np.column_stack([next(remaining) for _ in range(count)])

        empirical = Empirical.of(problem, **options)
        return variograms.envelope_of(
            empirical, simulated, len(columns), level, "prior predictive draws"
        )

    def _comparable(self) -> tuple[Problem, Floats]:
        """The data on a scale on which a variogram makes sense, and the draws on that scale."""
        problem, latent = self._problem, self._latent
        if not problem.family.is_gaussian:
            links = empirical_links.of(problem, self.values.T)[0]
            return empirical_links.as_problem(problem), links.T
        if problem.has_free_exponent:
            latent = boxcox.convert(latent, self.params[["boxcox"]].to_numpy(), 0.0, 0.0)
            problem = problem.at_exponent(0.0)
        if not problem.family.is_censored:
            return problem, latent
        rng, exponent = np.random.default_rng(0), problem.family.exponent
        drawn = (problem.censoring.apply(row, rng) for row in problem.family.inverse_link(latent))
        shown = np.array([censored.finite_ends for censored in drawn])
        if exponent is not None:
            shown = boxcox.forward(np.log(shown.clip(1e-100, 1e100)), exponent)
        return problem.uncensored(problem.censoring.finite_ends), shown


def _coefficients(problem: Problem, samples: Floats, rng: np.random.Generator) -> Floats:
    """Coefficients for each draw: from their priors if proper, or else by regression."""
    mean, response, count = problem.mean, problem.response, problem.dataset.count
    if problem.family.is_gaussian:
        latent = np.hstack([response.latent(values)[:count] for values in samples])
        centred = response.fixed_coefficients(latent, problem.weighed_noise.weights).T
    else:
        centred = np.tile(starting_coefficients(problem, priors=True), (len(samples), 1))
    found, proper = problem.coefficients(centred, samples), np.isfinite(mean.spread)
    found[:, proper] = rng.normal(
        mean.centre[proper], mean.spread[proper], (len(samples), proper.sum())
    )
    found[:, mean.is_penalised] = rng.normal(0, np.sqrt(samples[:, list(problem.penalty.slots)]))
    return found
