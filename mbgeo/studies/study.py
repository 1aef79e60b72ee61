"""Simulation studies: how estimators fare on data from a known model."""

import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mbgeo.arrays import Floats, chunks
from mbgeo.data.coordinates import Coords
from mbgeo.data.dataset import Dataset, Rows
from mbgeo.data.tables import Table, as_frame
from mbgeo.errors import (
    MbgeoError,
    MbgeoWarning,
    ModelError,
    NumericalError,
    check_between,
    check_choice,
    check_count,
    suggestion,
)
from mbgeo.kernels.anisotropy import nearest_axis
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.parameters import Estimate, Kind, Parameter
from mbgeo.models.field import as_sites
from mbgeo.models.model import Model
from mbgeo.prediction.simulation import FieldSampler
from mbgeo.problem import Problem
from mbgeo.progress import progress
from mbgeo.results.base import Result
from mbgeo.results.variogram import VariogramFit
from mbgeo.studies.outcome import Study
from mbgeo.validation.scores import pointwise, summarise

_RESPONSE = "simulated_response"
_BATCH = 250


class Estimator:
    """One way to estimate, in a study: ``"ml"``, ``"reml"``, ``"variogram"`` or ``"bayes"``.

    By default it fits the true kernel's families and shapes, with everything else and the nugget
    free. Other options go to ``Model.fit`` or ``Model.sample``.
    """

    def __init__(
        self, method: str, *, kernel: Kernel | None = None, nugget: Parameter = None, **options: Any
    ) -> None:
        self.method = str(method).lower()
        check_choice("An estimator", self.method, ("ml", "reml", "variogram", "bayes"))
        self.kernel, self.nugget, self.options = kernel, nugget, options

    def __repr__(self) -> str:
        return f"Estimator({self.method!r})"


def study(
    truth: Kernel,
    sites: Table | ArrayLike,
    estimators: Sequence[str | Estimator] | Mapping[str, str | Estimator] = (
        "variogram",
        "ml",
        "reml",
    ),
    *,
    nugget: float = 0.0,
    trend: str = "1",
    coefficients: Mapping[str, float] | None = None,
    replicates: int | Iterable[int] = 100,
    seed: int | None = None,
    targets: Table | ArrayLike | int = 25,
    intervals: bool = True,
    level: float = 0.95,
    coords: Coords = None,
    crs: str | None = None,
) -> Study:
    """Simulate from a true model, and let each estimator fit every replicate.

    Args:
        truth: A kernel with a number for every parameter; ``nugget`` is the true nugget.
        sites: A table, or an array of coordinates.
        estimators: Methods or ``Estimator``s, as a list or by name.
        trend: The right side of the formula, whose true ``coefficients`` are 0 unless given.
        replicates: How many, or which: ``range(500, 1000)`` is the second half of 1,000.
        seed: With it, a replicate's results depend on its number alone.
        targets: Sites whose measurements are predicted and scored, or a number of them to place
            between random sites; 0 for no scores.
        intervals: Whether to compute intervals, which take longer than the fits.
    """
    check_between("level", level, upper=1)
    if not isinstance(replicates, Iterable):
        check_count("replicates", replicates)
    numbers = list(replicates if isinstance(replicates, Iterable) else range(replicates))
    check_count("The number of replicates", len(numbers))
    entropy = np.random.SeedSequence(seed).entropy
    world = _World(truth, nugget, trend, coefficients or {}, sites, targets, coords, crs, entropy)
    estimates, runs = [], []
    named = _named(estimators)
    with progress("Study", len(named) * len(numbers)) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", MbgeoWarning)
        trials = {
            name: _Trial(world, estimator, level, intervals) for name, estimator in named.items()
        }
        for rows in chunks(len(numbers), _BATCH):
            data = world.draw(numbers[rows])
            for name, trial in trials.items():
                for number, (found, run) in zip(
                    numbers[rows], trial.run(numbers[rows], data), strict=True
                ):
                    key = {"replicate": number, "estimator": name}
                    estimates += [key | row for row in found]
                    runs.append(key | run)
                    advance(1)
    return Study.of(estimates, runs, level)


def _named(estimators: Any) -> dict[str, Estimator]:
    def made(item: Any) -> Estimator:
        return item if isinstance(item, Estimator) else Estimator(item)

    if isinstance(estimators, Mapping):
        named = {name: made(item) for name, item in estimators.items()}
    else:
        listed = [
            made(item) for item in ([estimators] if isinstance(estimators, str) else estimators)
        ]
        if len(named := {item.method: item for item in listed}) < len(listed):
            raise ModelError("Two estimators share a method: pass a dict that names them.")
    check_count("The number of estimators", len(named))
    return named


class _World:
    """The true model at the sites and the targets."""

    def __init__(
        self,
        truth: Kernel,
        nugget: float,
        trend: str,
        coefficients: Mapping[str, float],
        sites: Any,
        targets: Any,
        coords: Coords,
        crs: str | None,
        entropy: Any,
    ) -> None:
        frame, coords = as_sites(sites, coords)
        dataset = Dataset.of(
            f"{_RESPONSE} ~ {trend}", frame.assign(**{_RESPONSE: 0.0}), coords=coords, crs=crs
        )
        dataset.coordinates.admit(truth).require_fixed()
        problem = Problem.of(dataset, kernel=truth, nugget=nugget)
        if problem.process.free:
            raise ModelError("The true nugget must be a number.")
        for name in coefficients:
            if name not in problem.trend.names:
                raise ModelError(
                    f"The trend has no coefficient {name!r}. {suggestion(name, problem.trend.names)}"
                )
        self.entropy, self.problem, self.values = entropy, problem, problem.space.typical
        self.targets = self._read_targets(targets)
        beta = np.array([coefficients.get(name, 0.0) for name in problem.trend.names])
        self.mean = np.concatenate(
            [
                rows.design.matrix @ beta + rows.design.offset
                for rows in (dataset.rows, self.targets)
            ]
        )
        everywhere = problem.sites.joined(problem.locate(self.targets))
        self.sampler = FieldSampler(problem.process, self.values, everywhere, "auto")

    def rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=key))

    def _read_targets(self, targets: Any) -> Rows:
        dataset = self.problem.dataset
        if not isinstance(targets, int):
            frame = as_sites(targets, None)[0]
            if isinstance(targets, np.ndarray | list):
                frame = frame.set_axis(list(dataset.coordinates.names), axis=1)
            return dataset.read_targets(as_frame(frame))
        check_count("targets", targets, 0)
        # Each lies part of the way from one site to another, with the covariates of the first.
        rng, rows = self.rng(0), dataset.rows
        near = rows.take(
            np.isin(np.arange(dataset.count), rng.permutation(dataset.count)[:targets])
        )
        towards = rng.choice(rows.coordinates, len(near.noise))
        return near._replace(
            coordinates=near.coordinates
            + (towards - near.coordinates) * rng.uniform(0.1, 0.5, (len(towards), 1))
        )

    def draw(self, numbers: Sequence[int], stream: int = 1) -> Floats:
        """Measurements at the sites and then the targets, a column for each replicate."""
        normals = np.array(
            [self.rng(stream, number).standard_normal((2, len(self.mean))) for number in numbers]
        ).T
        noise = np.sqrt(self.problem.process.nuggets[0]) * normals[:, 1]
        return self.mean[:, None] + self.sampler.colour(normals[:, 0]) + noise

    def freed_kernel(self) -> Kernel:
        kernel = self.problem.process.kernels[0]
        leaves, structure = jax.tree.flatten(kernel)
        slots = self.problem.process.slots
        return structure.unflatten(
            [
                leaf if s.role.kind is Kind.SHAPE else Estimate()
                for leaf, s in zip(leaves, slots, strict=False)
            ]
        )


@dataclass
class _Trial:
    """One estimator at work in a world."""

    world: _World
    estimator: Estimator
    level: float
    intervals: bool

    def __post_init__(self) -> None:
        world, estimator = self.world, self.estimator
        self.count = world.problem.dataset.count
        # A data set outside the study sets the scales of the search, and checks the options.
        example = world.problem.with_response(world.draw([0], stream=2)[: self.count, 0])
        self.problem = Problem.of(
            example.dataset,
            kernel=estimator.kernel or world.freed_kernel(),
            nugget=estimator.nugget,
        )
        self.truth = dict(zip(world.problem.process.names, world.values, strict=True))
        if estimator.method != "bayes":
            self.template = Model._of(self.problem).fit(estimator.method, **estimator.options)

    def run(
        self, numbers: Sequence[int], data: Floats
    ) -> Iterator[tuple[list[dict[str, Any]], dict[str, Any]]]:
        """For each replicate: a row for each parameter, and one for the run."""
        began, found = time.perf_counter(), None
        if self.estimator.method != "bayes":
            with self.template._solver.threads():
                found = self.template._estimate(
                    self.problem.with_replicates(data[: self.count], self.template._values)[1]
                )
        shared = (time.perf_counter() - began) / len(numbers)
        for k, number in enumerate(numbers):
            rng, began = self.world.rng(3, number), time.perf_counter()
            observed, held_out = np.split(data[:, k], [self.count])
            try:
                if found is None:
                    problem = replace(self.problem.with_response(observed), original_space=None)
                    result: Result = Model._of(problem).sample(seed=rng, **self.estimator.options)
                    seconds, warned = time.perf_counter() - began, bool(result.notes)
                elif np.isfinite(found.objective[k]):
                    result = self.template._with_estimates(
                        self.problem.with_response(observed), found.values[k]
                    )
                    seconds, warned = shared, not found.converged[k]
                else:
                    raise NumericalError("The objective is not finite.")
                run = {"failed": False, "warned": warned, "seconds": seconds}
                yield self._estimates(result, rng), run | self._scores(result, held_out)
            except MbgeoError as error:
                yield [], {"failed": True, "warned": False, "error": str(error)}

    def _estimates(self, result: Any, rng: np.random.Generator) -> list[dict[str, Any]]:
        ends, rows = None, []
        if self.intervals:
            seeded = {"seed": rng} if isinstance(result, VariogramFit) else {}
            ends = result.confint(self.level, **seeded)
        for slot in result._free_slots():
            value, truth = (
                result._values[result._problem.process.names.index(slot.name)],
                self.truth.get(slot.name, np.nan),
            )
            turn = (
                nearest_axis(value, truth) - value
                if slot.role.kind is Kind.ANGLE and np.isfinite(truth)
                else 0
            )
            rows.append({"parameter": slot.name, "truth": truth, "estimate": value + turn})
            if ends is not None:
                rows[-1] |= dict(ends.loc[slot.name] + turn)
        return rows

    def _scores(self, result: Result, held_out: Floats) -> dict[Any, float]:
        if not len(held_out):
            return {}
        predicted = result._predictive(self.world.targets, (None, None, "global"))
        return summarise(pd.DataFrame(pointwise(predicted, held_out, self.level))).to_dict()
