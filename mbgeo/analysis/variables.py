"""Predictions, joint draws and covariances of several variables."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import jax
import numpy as np
import pandas as pd

from mbgeo.analysis import tiles
from mbgeo.analysis.mapping import Mapper, Request
from mbgeo.analysis.scale import Scale, Scales
from mbgeo.arrays import Floats, Seed
from mbgeo.data.extrapolation import one_warning
from mbgeo.data.tables import Table
from mbgeo.errors import ModelError, check_choice
from mbgeo.families.gaussian import NORMAL
from mbgeo.fitting.fitted import Fitted
from mbgeo.kernels.locations import Locations
from mbgeo.outputs.by_variable import MultiPrediction, MultiSimulation
from mbgeo.outputs.prediction import Prediction
from mbgeo.outputs.simulation import Simulation
from mbgeo.prediction.kriging import Targets
from mbgeo.prediction.mixtures import Mixtures
from mbgeo.problems.problem import Problem

Names: TypeAlias = str | Sequence[str] | None


def chosen(problem: Problem, variables: Names) -> list[int]:
    """The positions of some variables, by default of all. A ``Model`` has none."""
    if variables is not None and not problem.variables:
        raise ModelError("variables= is for the results of a MultiModel.")
    names = [variables] if isinstance(variables, str) else variables or problem.variables
    for name in names:
        check_choice("A variable", name, problem.variables)
    return [problem.variables.index(name) for name in dict.fromkeys(names)]


def _mappers(fitted: Fitted, variables: list[int], request: Request) -> dict[str, Mapper]:
    problem = fitted.problem
    mappers = Mapper.for_each(fitted, request, [problem.focused(k) for k in variables])
    return {problem.variables[k]: mapper for k, mapper in zip(variables, mappers, strict=True)}


def predict(fitted: Fitted, new: Table, variables: list[int], request: Request) -> MultiPrediction:
    mappers = _mappers(fitted, variables, request)
    with one_warning():
        found = {name: tiles.predict(mapper, new) for name, mapper in mappers.items()}
    return MultiPrediction(found, partial(_covariance, mappers, found, copy.copy(new)))


def _covariance(
    mappers: dict[str, Mapper], found: dict[str, Prediction], new: Table, first: str, second: str
) -> Floats:
    """That of two variables' prediction errors, from the variance of a weighted sum of them."""
    mapper = mappers[first]
    (_, one, layout), (_, other, its) = (mappers[name].read(new) for name in (first, second))
    both = layout.kept & its.kept
    one, other = one.take(both[layout.kept]), other.take(both[its.kept])
    mix = mapper.mix_for(one)

    def variance(targets: Targets) -> Floats:
        parts = Mixtures(mapper.kriger, mix, targets, NORMAL)
        return np.concatenate([np.empty(0), *(part.variance() for part in parts)])

    def own(name: str, targets: Targets) -> Floats:
        is_known = mix.size == 1 and mapper.scale.is_linear
        return found[name].variance[both] if is_known else variance(targets)

    covariance = own(first, one)
    if first != second:
        process: Any = mapper.problem.process.at(mapper.fitted.values)
        spread = dict(zip(process.strata, np.sqrt(process.total_variances()), strict=True))
        weight = spread[first] / spread[second]  # so that both weigh about the same
        labels = Locations((), other.locations.stratum, other.locations.sample)
        total = one._replace(
            locations=one.locations._replace(plus=labels, weight=np.full(one.size, weight)),
            design=one.design + weight * other.design,
        )
        covariance = (variance(total) - covariance - weight**2 * own(second, other)) / (2 * weight)
    return replace(layout, kept=both).fill(covariance)


def simulate(
    fitted: Fitted, new: Table, variables: list[int], request: Request, draws: int, seed: Seed
) -> MultiSimulation:
    mappers = _mappers(fitted, variables, request)
    with one_warning():
        each, layouts = zip(*(one.read_for_draws(new) for one in mappers.values()), strict=True)
    mapper: Any = next(iter(mappers.values()))
    if fitted.problem.family.is_mixed and len(variables) > 1:
        scales = [one.scale for one in mappers.values()]
        each = tuple(map(_with_trials, each, scales))
        mapper = replace(mapper, scale=Scales(dict(zip(variables, scales, strict=True))))
    targets = jax.tree.map(lambda *arrays: np.concatenate(arrays), *each)
    places = sum(len(layout.kept) for layout in layouts)
    values = mapper.draw(targets, places, draws, seed)
    parts = np.hsplit(values, np.cumsum([part.size for part in each])[:-1])
    return MultiSimulation(
        {
            name: Simulation(layout.fill(part), layout, mapper.scale.name)
            for (name, mapper), layout, part in zip(mappers.items(), layouts, parts, strict=True)
        }
    )


def _with_trials(targets: Any, scale: Scale) -> Targets:
    if not isinstance(targets, Targets):
        raise ModelError("Draw the polygons of variables with their own families one at a time.")
    trials = scale.trials_of(targets) if scale.is_data else np.ones(targets.size)
    return targets._replace(trials=trials)


def sills(fitted: Fitted) -> dict[str, pd.DataFrame]:
    """The covariance matrix of each structure, and that of the nugget."""
    process: Any = fitted.problem.process.at(fitted.values)
    names, labels = fitted.problem.variables, [*process.structure_names, "nugget"]
    return {
        label: pd.DataFrame(root @ root.T, names, names)
        for label, root in zip(labels, process.loadings(), strict=True)
    }
