"""From a table of new locations to predictions or joint draws there."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mbgeo.analysis import blocks
from mbgeo.analysis.blocks import Averager, Nodes
from mbgeo.analysis.kriging import (
    Kriging,
    draws_for_prediction,
    draws_for_simulation,
    kriger_of,
    thinned_draws,
    warn_of_missed,
)
from mbgeo.analysis.parts import Part, with_idle_columns
from mbgeo.analysis.scale import Scale
from mbgeo.arrays import Floats, Ints, Seed, generator, spread
from mbgeo.data import tables
from mbgeo.data.areas import SIZE, Areas
from mbgeo.data.extrapolation import warn_of_extrapolation
from mbgeo.data.rows import PERIOD, Rows, over_period
from mbgeo.errors import ModelError, NumericalError, check_count, warn
from mbgeo.families.links import LOG
from mbgeo.fitting.fitted import Fitted
from mbgeo.kernels.locations import TIME, Covariate
from mbgeo.outputs.layout import Layout
from mbgeo.outputs.prediction import Prediction
from mbgeo.outputs.simulation import Simulation
from mbgeo.prediction import simulation
from mbgeo.prediction.counts import in_far_tail
from mbgeo.prediction.distributions import Sample
from mbgeo.prediction.kriging import Draw, Kriger, Targets
from mbgeo.prediction.mixtures import Mixtures
from mbgeo.prediction.selection import Mix
from mbgeo.problems.problem import Problem
from mbgeo.progress import tracked
from mbgeo.refusals import refuse
from mbgeo.solvers.linalg import threads_for

PROBES = 1024  # the rows of a table that decide how many posterior draws its map needs
_DRAWS_IN_AN_AVERAGE = 32  # of the parameters, where each simulation has its own latent values
_LIGHT_TAILED = 3.0  # the far tail makes a lognormal's mean only past a variance of 7
_TAIL_PROBES = 256
_NO_EXPECTED_AVERAGE = (
    "The mean of these draws depends on the far tail, so the mean of their averages or totals "
    "does not settle with more draws. Use the median and quantiles over the draws."
)


class Request(NamedTuple):
    """The options of ``predict`` and ``simulate``."""

    target: str = "observation"
    scale: str = "response"
    kriging: Kriging = Kriging()
    block: ArrayLike | None = None
    block_points: int | None = None
    area_points: int | None = None
    weights: Any = None
    period: Any = None
    term: str | None = None


@dataclass(frozen=True)
class Mapper:
    """One way of predicting from a fitted model. Tiles of a large map share its factorisation."""

    fitted: Fitted
    problem: Problem  # which reads new data as those of one variable
    kriger: Kriger
    target: str
    scale: Scale
    block: Floats | None  # the support that all rows share
    areas: Areas
    term: Part | None = None
    # Where each row needs a support of its own: a block of degrees, and the offsets in a period.
    degrees: Floats | None = None
    period: Floats | None = None
    is_paired: bool = False

    @classmethod
    def for_each(cls, fitted: Fitted, request: Request, problems: list[Problem]) -> list["Mapper"]:
        """A mapper for each variable's view of the problem. They share one kriging."""
        scales = [
            Scale.of(problem, request.scale, request.target, request.term) for problem in problems
        ]
        model, block = (fitted.problem, fitted.values), None
        if request.block is not None:
            block = blocks.support(*model, request.block, request.block_points)
        elif request.block_points is not None:
            warn("block_points= has no effect without block=.")
        period = None if request.period is None else blocks.through_period(*model, request.period)
        coordinates, degrees = fitted.problem.dataset.coordinates, None
        if coordinates.geographic:
            block, degrees = None, block
        areas = Areas(request.area_points, request.weights, blocks.shortest_range(*model))
        if request.target == "trend" and request.kriging.trend == "local":
            raise ModelError(
                "target='trend' is the trend of all the data: leave out trend='local'."
            )
        kriger = kriger_of(fitted, Kriging() if request.target == "trend" else request.kriging)
        return [
            cls(
                fitted,
                problem,
                kriger,
                request.target,
                scale,
                block,
                areas,
                Part.of(problem, request.target, request.term),
                degrees,
                period,
            )
            for problem, scale in zip(problems, scales, strict=True)
        ]

    @classmethod
    def of(cls, fitted: Fitted, request: Request) -> "Mapper":
        return cls.for_each(fitted, request, [fitted.problem])[0]

    def read(self, new: tables.Table, *, for_draws: bool = False) -> tuple[Rows, Targets, Layout]:
        frame, problem = tables.as_frame(new), self.problem
        areas = replace(self.areas, for_draws=for_draws or not self.scale.is_linear)
        dataset, has_trend = problem.dataset, self.target not in ("field", "coefficient")
        rows = dataset.read_targets(self._filled(frame), covariates=has_trend, areas=areas)
        names = dataset.columns_read(covariates=has_trend)
        layout = Layout.of(new, frame, dataset.coordinates, rows.kept, names, dataset.time)
        if self.degrees is not None:
            if rows.support is not None:
                refuse("blocks", "polygon targets")
            rows = blocks.on_globe(rows, self.degrees)
        if self.period is not None and rows.support is not None:
            rows.extras[PERIOD] = np.tile(self.period, (len(rows.noise), 1))
        targets = self._targets(rows)
        return rows, self.term.alone(targets) if self.term else targets, layout

    def _filled(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With any value in those of the kernel's columns that do not bear on the answer."""
        process, dataset = self.problem.process, self.problem.dataset
        reader = dataset.auxiliary.of_kernel
        if self.target != "observation" and process.varying_nugget:
            wanted = [c for kernel in process.kernels for c in kernel.covariates()]
            wanted += [Covariate(one.column, "values") for one in dataset.formula.covariates]
            frame = with_idle_columns(dataset, frame, wanted + reader.of_kind(TIME))
        if self.term:
            frame = frame.copy(deep=False)
            for one in reader.of_kind("values"):
                frame[one.column] = 1.0
        return frame

    def _shared(self, rows: Rows) -> Floats | None:
        """The support that all the rows have, unless each has its own."""
        if self.period is None or rows.support is not None:
            return self.block
        point = np.eye(self.problem.dataset.coordinates.dimension + 1)[-1:]
        return over_period(point if self.block is None else self.block, self.period)

    def _targets(self, rows: Rows) -> Targets:
        problem, shared = self.problem, self._shared(rows)
        target = "field" if self.target == "coefficient" else self.target
        if rows.support is None and self.areas.points is not None:
            warn("area_points= has no effect, since the new locations are not polygons.")
        if not self._are_averages(rows):
            return problem.targets(rows, target)
        design = rows.design
        if shared is not None or self.degrees is not None or self.period is not None:
            design = problem.dataset.averaged_design(rows, rows.support_or(shared))
        # An average is no measurement.
        targets = problem.targets(rows, "signal" if target == "observation" else target, design)
        return targets._replace(support=shared)

    def _are_averages(self, rows: Rows) -> bool:
        """Whether the rows are blocks or polygons, in a way that has a meaning."""
        if rows.support is None and self.areas.weights is not None:
            raise ModelError("weights= needs a GeoDataFrame of polygons to average over.")
        if rows.support is None and self._shared(rows) is None:
            return False
        if rows.support is not None and self.block is not None:
            refuse("blocks", "polygon targets")
        if self.scale.is_data:
            raise ModelError(
                "A count is made at a site, so a block or polygon has none. Use scale='response' "
                "for its average prevalence or rate."
            )
        if rows.support is None or rows.extras[SIZE].all():
            return True
        if not self.scale.is_linear:
            raise ModelError(
                "On the data's scale, a point has an exact distribution and a polygon one of "
                "draws: predict each kind on its own."
            )
        if self.target == "observation":
            raise ModelError(
                "A point is predicted as a measurement, and a polygon as an average without noise: "
                "predict each kind on its own, or pass target='signal'."
            )
        return True

    def _need_joint_draws(self, rows: Rows) -> bool:
        return self._are_averages(rows) and not self.scale.is_linear

    def mix_for(self, targets: Targets) -> Mix:
        """The draws to mix for targets like these."""
        return draws_for_prediction(self.fitted, self.kriger, targets)

    def predict(self, new: tables.Table, chosen: Mix | None = None) -> Prediction:
        rows, targets, layout = self.read(new)
        if chosen is None:  # or else this is part of a lazy map, which has warned of the whole
            warn_of_extrapolation(self.problem.dataset, [rows])
        probed = spread(len(rows.kept), PROBES)
        probes = np.searchsorted(np.flatnonzero(rows.kept), probed[rows.kept[probed]])
        mix = chosen or self.mix_for(targets.take(probes) if len(probes) else targets)
        if self._need_joint_draws(rows):
            rng, areas = (
                np.random.default_rng(0),
                Nodes.in_runs(self.problem, rows, self._shared(rows), self.target),
            )
            with self.kriger.threads():
                samples = [self._sample_of_averages(nodes, mix, rng) for nodes in areas]
            error = float(np.hypot(mix.error, blocks.DRAWS**-0.5))
            return Prediction(samples, layout, self.scale.name, mix.size, error)
        mixtures = Mixtures(self.kriger, mix, targets, self.scale.family)
        if self.kriger.neighbourhood:
            first = mixtures if mixtures.is_small else replace(mixtures, mix=mix.thinned(1))
            warn_of_missed(first.whole.centres[0])
        runs = list(mixtures) if mixtures.is_small else mixtures
        parts = self.scale.distributions(runs, targets, self.problem)
        return Prediction(parts, layout, self.scale.name, mix.size, mix.error)

    def _sample_of_averages(self, nodes: Nodes, mix: Mix, rng: np.random.Generator) -> Sample:
        """The distribution of some averages that are not linear in the field."""

        def averages(shares: list[tuple[Draw, int]]) -> Floats:
            draw = self._averager.draw
            return np.concatenate([draw(one, nodes, count, rng) for one, count in shares if count])

        if not self.scale.family.is_gaussian:
            if self._lacks_mean(nodes):
                raise NumericalError(
                    "A block or polygon needs the mean at its points, which here depends on the "
                    "far tail. Use the median at points, or scale='link'."
                )
            shared = draws_for_simulation(self.fitted, blocks.DRAWS, _DRAWS_IN_AN_AVERAGE, rng)
            return Sample(averages([(one, len(own)) for one, own in shared]))
        points = self._points(nodes)
        try:  # the mean is known exactly, which takes its sampling error out of the draws
            mean = Mixtures(self.kriger, mix, points, self.scale.family).whole.mean()
        except NumericalError:
            raise NumericalError(
                "A block or polygon needs the mean at its points, which this back-transform does "
                "not have. Use the median at points, or simulate(..., target='signal').average()."
            ) from None
        counts = np.round(blocks.DRAWS * mix.weights).astype(int)
        found = averages(list(zip(mix.draws(), counts, strict=True)))
        return Sample(found * nodes.average(mean) / found.mean(axis=0))

    def _points(self, nodes: Nodes) -> Targets:
        return nodes.points._replace(noise=None) if self.target != "observation" else nodes.points

    def _lacks_mean(self, targets: Targets | Nodes) -> bool:
        """Whether the far tail of a log link makes the mean, at any of a spread of the targets."""
        if self.scale.family.link != LOG:
            return False
        samples = thinned_draws(self.fitted, _DRAWS_IN_AN_AVERAGE)
        if (samples @ self.problem.process.is_sill).max() < _LIGHT_TAILED:
            return False
        points = self._points(targets) if isinstance(targets, Nodes) else targets
        probes = points.take(spread(points.size, _TAIL_PROBES))
        mix = self.mix_for(probes).thinned(_DRAWS_IN_AN_AVERAGE)
        linear = Mixtures(self.kriger, mix, probes, self.scale.family).whole
        return bool(in_far_tail(linear, self.problem.largest_mean(probes.offset)).any())

    @property
    def _averager(self) -> Averager:
        return Averager(self.problem, self.kriger, self.scale.means, self.target == "observation")

    def simulate(self, new: tables.Table, draws: int, seed: Seed) -> Simulation:
        targets, layout = self.read_for_draws(new)
        values = self.draw(targets, len(layout.kept), draws, seed)
        caveat = _NO_EXPECTED_AVERAGE if self._lacks_mean(targets) else None
        if caveat and isinstance(targets, Nodes):  # each draw is an average already
            warn(caveat)
        return Simulation(layout.fill(values), layout, self.scale.name, caveat)

    def read_for_draws(self, new: tables.Table) -> tuple[Targets | Nodes, Layout]:
        rows, targets, layout = self.read(new, for_draws=True)
        warn_of_extrapolation(self.problem.dataset, [rows])
        if self._need_joint_draws(rows):
            return Nodes.of(self.problem, rows, self.block, self.target), layout
        return targets, layout

    def draw(self, targets: Targets | Nodes, places: int, count: int, seed: Seed) -> Floats:
        """Joint draws as ``(count, targets)``, which will take up so many ``places``."""
        check_count("draws", count)
        simulation.require_room(count, places)
        values = np.empty((count, targets.size))
        for own, batch in self.batches(targets, count, seed):
            values[own] = batch
        return values

    def batches(
        self, targets: Targets | Nodes, count: int, seed: Seed
    ) -> Iterator[tuple[Ints, Floats]]:
        """Some of those draws at a time, with their positions."""
        problem, rng = self.problem, generator(seed)
        points = (
            targets.points if isinstance(targets, Nodes) else targets.locations.nodes()[0]
        ).size
        # Each parameter vector costs a factorisation, so a large job shares one among draws.
        affordable = int(np.clip(2e11 / (problem.size + points) ** 3, 32, 500))
        with threads_for(problem.size + points):
            shared = draws_for_simulation(self.fitted, count, affordable, rng)
            if self.is_paired:  # or two models' parameters would rise together
                shared = [shared[k] for k in rng.permutation(len(shared))]
            for draw, own in tracked(shared, "Simulating"):
                if isinstance(targets, Nodes):
                    yield own, self._averager.draw(draw, targets, len(own), rng)
                    continue
                given = self.kriger.given(draw), problem.process, draw.values, targets
                for rows, latent in simulation.conditional_batches(
                    *given, len(own), rng, problem.approximation
                ):
                    yield own[rows], self.scale.draws(latent, draw.values, targets, rng)

    def in_random_order(self, targets: Targets, count: int, seed: Seed) -> Iterator[Floats]:
        """Draws of expected values, one at a time, to be paired with those of another model."""
        mapper = replace(self, scale=replace(self.scale, are_expected=True), is_paired=True)
        for _, batch in mapper.batches(targets, count, seed):
            yield from batch

    def warn_if_no_mean(self, targets: Targets | Nodes) -> None:
        if self._lacks_mean(targets):
            warn(_NO_EXPECTED_AVERAGE)
