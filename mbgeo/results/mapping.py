"""From a table of new locations to predictions or joint draws there."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mbgeo.arrays import Floats, Seed, spread
from mbgeo.data import tables
from mbgeo.data.dataset import Rows
from mbgeo.errors import check_choice, check_count, warn
from mbgeo.families import boxcox
from mbgeo.prediction import simulation
from mbgeo.prediction.distributions import Mixture
from mbgeo.prediction.kriging import Kriger, Targets
from mbgeo.prediction.selection import Mix
from mbgeo.progress import tracked
from mbgeo.results import blocks
from mbgeo.results.layout import Layout
from mbgeo.results.mixtures import Mixtures
from mbgeo.results.prediction import Prediction
from mbgeo.results.simulation import Simulation

if TYPE_CHECKING:
    from mbgeo.results.base import Result

PROBES = 1024  # the rows of a table that decide how many posterior draws its map needs


class Kriging(NamedTuple):
    """The user's choice of which data each prediction sees."""

    neighbors: int | None = None
    radius: float | None = None
    trend: str = "global"


@dataclass(frozen=True)
class Mapper:
    """One way of predicting from a result. Tiles of a large map share its factorisation."""

    result: "Result"
    kriger: Kriger
    target: str
    support: Floats | None

    @classmethod
    def of(
        cls,
        result: "Result",
        target: str,
        kriging: Kriging,
        block: ArrayLike | None = None,
        block_points: int | None = None,
    ) -> "Mapper":
        check_choice("target", target, ("observation", "signal", "field"))
        support = (
            None
            if block is None
            else blocks.offsets(result._problem, result._values, block, block_points)
        )
        return cls(result, result._kriger(kriging), target, support)

    @property
    def name(self) -> str:
        return "the field" if self.target == "field" else self.result._problem.response_name

    @property
    def _is_transformed(self) -> bool:
        return self.result._problem.response.transformed and self.target != "field"

    def _read(self, new: tables.Table) -> tuple[Rows, Targets, Layout]:
        frame, problem = tables.as_frame(new), self.result._problem
        rows = problem.dataset.read_targets(frame, covariates=self.target != "field")
        layout = Layout.of(new, frame, problem.dataset.coordinates, rows.kept)
        if self.support is None:
            return rows, problem.targets(rows, self.target), layout
        rows = rows._replace(extras={})  # a block is no measurement
        design = problem.dataset.averaged_design(rows, self.support)
        targets = problem.targets(rows, self.target, design)
        signal = targets.locations.without_errors()
        return rows, targets._replace(locations=signal, noise=None, support=self.support), layout

    def sets_for(self, new: tables.Table) -> Mix:
        """The parameter vectors to mix for locations like these."""
        return self.result._sets(self.kriger, self._read(new)[1])

    def predict(self, new: tables.Table, chosen: Mix | None = None) -> Prediction:
        rows, targets, layout = self._read(new)
        probed = spread(len(rows.kept), PROBES)
        probes = np.searchsorted(np.flatnonzero(rows.kept), probed[rows.kept[probed]])
        mix = chosen or self.result._sets(
            self.kriger, targets.take(probes) if len(probes) else targets
        )
        if self.support is not None and self._is_transformed:
            samples = blocks.TransformedBlocks(
                self.result._problem, self.kriger, mix, rows, self.support
            )
            return Prediction(
                list(samples),
                layout,
                self.name,
                len(mix.sets),
                float(np.hypot(mix.error, blocks.DRAWS**-0.5)),
            )
        mixtures = Mixtures(self.kriger, mix, targets, self._is_transformed)
        if self.kriger.neighbourhood:
            first = (
                mixtures if mixtures.is_small else replace(mixtures, mix=Mix.evenly(mix.sets[:1]))
            )
            if missed := int(np.isnan(first.whole.centres[0]).sum()):
                warn(
                    f"{missed:,} of {targets.size:,} predictions are NaN: their neighbourhood is "
                    "empty, or too small to estimate the trend. Widen it, or keep trend='global'."
                )
        return Prediction(
            self._finished(list(mixtures) if mixtures.is_small else mixtures, targets),
            layout,
            self.name,
            len(mix.sets),
            mix.error,
        )

    def simulate(self, new: tables.Table, draws: int, seed: Seed) -> Simulation:
        _, targets, layout = self._read(new)
        values = self.draw(targets, len(layout.kept), draws, seed)
        return Simulation(layout.fill(values), layout, self.name)

    def draw(self, targets: Targets, places: int, draws: int, seed: Seed) -> Floats:
        """Joint draws as ``(draws, targets)``, which will take up so many ``places``."""
        check_count("draws", draws)
        simulation.require_room(draws, places)
        problem, rng = self.result._problem, np.random.default_rng(seed)
        # Each parameter vector costs a factorisation, so a large job shares one among draws.
        affordable = int(np.clip(2e11 / (problem.size + targets.size) ** 3, 32, 500))
        values = np.empty((draws, targets.size))
        for state, own in tracked(self.result._states(draws, affordable, rng), "Simulating"):
            drawn = simulation.conditional(
                self.kriger, problem.process, state, targets, len(own), rng, problem.approximation
            )
            values[own] = self._on_scale(drawn, state, targets, rng)
        return values

    def _finished(self, parts: Iterable[Mixture], targets: Targets) -> Iterable[Any]:
        return parts

    def _on_scale(self, drawn: Floats, state: Floats, targets: Targets, rng: Any) -> Floats:
        if not self._is_transformed:
            return drawn
        return boxcox.inverse(drawn, state[-1], self.result._problem.response.log_pivot)
