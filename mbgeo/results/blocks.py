"""Rectangular blocks as targets."""

from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np
from numpy.typing import ArrayLike

from mbgeo.arrays import Floats, chunks
from mbgeo.data.dataset import Rows
from mbgeo.data.grid import per_axis
from mbgeo.errors import NumericalError, check_count
from mbgeo.inference.scales import reaches
from mbgeo.prediction import simulation
from mbgeo.prediction.distributions import Mixture, Sample
from mbgeo.prediction.kriging import Kriger, Targets
from mbgeo.prediction.selection import Mix
from mbgeo.problems.problem import Problem
from mbgeo.progress import tracked
from mbgeo.results.mixtures import Mixtures

DRAWS = 2000
_MOST_POINTS = 1024


def offsets(problem: Problem, values: Floats, block: ArrayLike, points: int | None) -> Floats:
    """The centres of equal cells within a block, relative to its own.

    By default there are 4 a side, as in gstat, or more for a block that is wide against the range.
    """
    coordinates = problem.dataset.coordinates
    coordinates.require_planar("A block")
    sides = per_axis("block", block, coordinates.names)
    if points is None:
        ranges = [
            values[index] * reach for index, reach in reaches(problem.process, values).items()
        ]
        wanted = np.ceil(12 * sides / min(ranges, default=np.inf))
        counts = np.clip(wanted, 4, round(_MOST_POINTS ** (1 / len(sides))))
    else:
        check_count("block_points", points)
        counts = np.full(len(sides), points)
    axes = [side * ((np.arange(n) + 0.5) / n - 0.5) for side, n in zip(sides, counts, strict=True)]
    return np.column_stack([axis.ravel() for axis in np.meshgrid(*axes)])


@dataclass(frozen=True)
class TransformedBlocks:
    """Block averages on the data's scale, which only joint draws within each block can give.

    The value at a point is its expected measurement: the back-transform averaged over the noise.
    """

    problem: Problem
    kriger: Kriger
    mix: Mix
    rows: Rows
    support: Floats

    def __iter__(self) -> Iterator[Sample]:
        rng, count = np.random.default_rng(0), len(self.rows.noise)
        shares = np.round(DRAWS * self.mix.weights).astype(int)
        for part in tracked(chunks(count, max(512 // len(self.support), 1)), "Blocks"):
            points = self._points(self.rows.take(np.isin(np.arange(count), np.r_[part])))
            try:  # the mean is known exactly, which takes its sampling error out of the draws
                mean = Mixtures(self.kriger, self.mix, points, transformed=True).whole.mean()
            except NumericalError:
                raise NumericalError(
                    "A block averages expected measurements, which this back-transform does not "
                    "have. Use the median at points, or simulate(..., target='signal').average()."
                ) from None
            draws = np.concatenate(
                [
                    self._draw(values, points, each, rng)
                    for values, each in zip(self.mix.sets, shares, strict=True)
                    if each
                ]
            )
            averages = draws.reshape(len(draws), len(self.support), -1).mean(axis=1)
            yield Sample(
                averages * mean.reshape(len(self.support), -1).mean(axis=0) / averages.mean(axis=0)
            )

    def _points(self, rows: Rows) -> Targets:
        """All the points of some blocks, offset by offset."""
        problem = self.problem
        parts = [
            problem.targets(
                rows._replace(coordinates=rows.coordinates + shift),
                "observation",
                problem.dataset.shifted_design(rows, shift),
            )
            for shift in self.support
        ]
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)

    def _draw(
        self, values: Floats, points: Targets, count: int, rng: np.random.Generator
    ) -> Floats:
        process, (kriger, values) = self.problem.process, self.kriger.given(values)
        values = process.without_microscale(values)
        signal = points._replace(noise=None)
        latent = simulation.conditional(
            kriger, process, values, signal, count, rng, self.problem.approximation
        )
        noise = np.sqrt(points.error_variance(process.at(values)))
        measured = Mixture(
            np.ones((1, 1)), latent, noise, values[-1:], self.kriger.response.log_pivot
        )
        scores, weights = np.polynomial.hermite_e.hermegauss(7)
        return np.average([measured.at_score(score) for score in scores], axis=0, weights=weights)
