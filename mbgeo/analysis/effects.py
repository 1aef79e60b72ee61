"""Adjusted means of a factor's levels, and the curve of a covariate."""

from collections.abc import Hashable, Mapping
from functools import partial
from itertools import combinations as pairs_of
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.analysis import estimates, residuals
from mbgeo.analysis.combinations import Combinations
from mbgeo.analysis.reference import Reference, crossing
from mbgeo.arrays import Floats, spread
from mbgeo.errors import ModelError, TooLargeError, check_choice, check_count, listing
from mbgeo.fitting.fitted import Fitted
from mbgeo.outputs.effects import Effect, MarginalMeans

_MOST_PAIRS = 5000
_MOST_PARTIAL = 20_000  # rows, which also stand for all in centring a curve


def _listed(names: Any) -> list[Any]:
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]


def marginal_means(
    combinations: Combinations,
    term: Any,
    by: Any,
    at: Mapping[Any, Any] | None,
    scale: str,
    level: float,
) -> MarginalMeans:
    fitted = combinations.fitted
    check_choice("scale", scale, ("link", "response"))
    if fitted.problem.process.is_intrinsic:
        raise ModelError("An unbounded variogram has no mean: use contrast() or effect().")
    reference, columns = Reference.holding(fitted.problem, term)
    outer = [name for name in map(reference.column, _listed(by)) if name not in columns]
    given = {reference.column(name): np.ravel(value) for name, value in (at or {}).items()}
    values = {name: given.get(name, reference.levels(name)) for name in (*outer, *columns)}
    if numeric := [name for name, each in values.items() if not len(each)]:
        raise ModelError(
            f"{listing(numeric)} is numeric. Give the values to compare in at=, or see effect()."
        )
    grid = crossing(values)
    weights = reference.weights(grid, at)
    table = combinations.table(weights, level).drop(columns="p_value", errors="ignore")
    name = estimates.trend_name(fitted.problem)
    if scale == "response":
        table, name = _on_response_scale(fitted, table), fitted.problem.response_name
    compare = partial(_pairs, combinations, grid, weights, outer, columns)
    return MarginalMeans(table.set_axis(_index(grid)), name, len(outer), level, compare)


def _index(grid: pd.DataFrame) -> pd.Index:
    return grid.set_index(list(grid.columns)).index


def _on_response_scale(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """The standard error follows by the delta method."""
    inverse = fitted.problem.family.at(fitted.values).inverse_link
    centre, step = table["estimate"].to_numpy(), 1e-5 * table["std_error"].to_numpy()
    found = pd.DataFrame(inverse(table.to_numpy()), columns=table.columns)
    return found.assign(std_error=(inverse(centre + step) - inverse(centre - step)) / 2e-5)


def _pairs(
    combinations: Combinations,
    grid: pd.DataFrame,
    weights: Floats,
    outer: list[Hashable],
    columns: list[Hashable],
    adjust: str,
    level: float,
) -> pd.DataFrame:
    """Within each combination of the ``outer`` factors, whose rows are consecutive."""
    count = len(grid) // (len(grid[outer].drop_duplicates()) if outer else 1)
    if count < 2:
        raise ModelError("There is only one mean, and so no pair.")
    if len(grid) * (count - 1) // 2 > _MOST_PAIRS:
        raise TooLargeError(f"There are over {_MOST_PAIRS:,} pairs. Choose some levels with at=.")
    labels = [", ".join(map(str, row)) for row in grid[columns].itertuples(index=False)]
    first, second = np.transpose(list(pairs_of(range(count), 2)))
    parts = []
    for start in range(0, len(grid), count):
        table = combinations.table(
            weights[start + first] - weights[start + second], level, adjust, count
        )
        keys = grid[outer].iloc[start + first].reset_index(drop=True)
        keys["contrast"] = [
            f"{labels[a]} - {labels[b]}" for a, b in zip(first, second, strict=True)
        ]
        parts.append(table.set_axis(_index(keys)))
    return pd.concat(parts)


def effect(
    combinations: Combinations,
    name: Any,
    by: Any,
    at: Mapping[Any, Any] | None,
    points: int,
    level: float,
) -> Effect:
    """The trend as some covariates vary, less its mean at their values in the data."""
    check_count("points", points, 2)
    fitted = combinations.fitted
    reference, columns = Reference.holding(fitted.problem, name)
    # The numeric ones are the axes, or else the first factor. Other factors get a curve each.
    axes = [column for column in columns if not reference.levels(column)] or columns[:1]
    outer = reference.smoothed_by(axes) if by is None else [*map(reference.column, _listed(by))]
    outer = [one for one in dict.fromkeys([*columns, *outer]) if one not in axes]
    if len(axes) > 2 or not all(map(reference.levels, outer)):
        raise ModelError("An effect is of one or two numeric covariates, and by= takes factors.")

    data = pd.DataFrame({one: np.asarray(reference.observed(one)) for one in (*outer, *axes)})
    shown = spread(len(data), _MOST_PARTIAL)
    data, at_data = data.iloc[shown], reference.weights(data.iloc[shown], at)
    side = points if len(axes) == 1 else min(points, 40)
    values = {
        one: reference.levels(one)
        or np.linspace(reference.observed(one).min(), reference.observed(one).max(), side)
        for one in (*outer, *axes)
    }
    grid, centre = crossing(values), at_data.mean(axis=0)
    table = combinations.table(reference.weights(grid, at) - centre, level)
    table = table.drop(columns="p_value", errors="ignore").set_axis(_index(grid))
    left = residuals.about_trend(fitted)[reference.part.rows][shown]
    partials = pd.Series(left + (at_data - centre) @ combinations.estimate, _index(data))
    is_numeric = not reference.levels(axes[0])
    return Effect(
        table,
        partials.rename("partial_residual"),
        estimates.trend_name(fitted.problem),
        len(outer),
        is_numeric,
        level,
    )
