"""What a saved result holds: its model's arguments and data columns, and its estimates.

A file holds no internal object. Loading builds the model anew, and matches estimates by name.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.data import splines, tables
from mbgeo.data.dataset import Dataset
from mbgeo.data.formula import sides
from mbgeo.data.stacked import Stacked
from mbgeo.errors import ModelError, quietly
from mbgeo.problems.problem import Problem
from mbgeo.storage import allowlist, codec, container, labels


def save(path: container.PathLike, model: dict[str, Any], result: dict[str, Any]) -> None:
    """Write a model and its estimates, with the names of the functions that loading will need."""
    encode = codec.Encoder()
    content = encode({"model": model, "result": result})
    in_formulas = [name for one in datasets_of(model) for name in one["functions"]]
    functions = sorted({*encode.functions, *in_formulas})
    container.write(path, {"functions": functions, "content": content}, encode.arrays)


def datasets_of(model: dict[str, Any]) -> list[dict[str, Any]]:
    if "parts" in model:
        return [part["dataset"] for part in model["parts"]]
    return [*model.get("variables", {}).values()] or [model["dataset"]]


def check_values(arguments: dict[str, Any]) -> list[float]:
    """Checksums of a formula's columns, to tell on loading whether its functions have changed."""
    left, right = sides(arguments["formula"])
    if not any(
        name in left for name in _users_entries(arguments["context"])
    ):  # it need not be a number
        left = f"`{arguments['coords'].names[0]}`"
    with quietly():
        rows = Dataset.of(
            f"{left}~{right}",
            arguments["data"],
            coords=arguments["coords"],
            context=arguments["context"],
        ).rows
    columns = np.column_stack([rows.response, *rows.design])
    return (np.linspace(1, 2, len(columns)) @ np.hstack([columns, np.abs(columns)])).tolist()


def of_dataset(dataset: Dataset) -> dict[str, Any]:
    """What to save of a data set: its formula, columns, coordinates, rasters and constants."""
    formula, coordinates = dataset.formula, dataset.coordinates
    table = codec.as_table(dataset.source, dataset.rows.index)
    for variable in (*formula.variables, dataset.strata):
        if variable and variable.is_factor:
            _require_same_levels(table[variable.column][dataset.rows.kept])
    for name in dataset.auxiliary.factors:
        _require_same_levels(table[name][dataset.rows.kept])
    words = set(re.findall(r"\w+", " ".join([formula.left, formula.right, *formula.slopes])))
    used = {name: value for name, value in formula.context.items() if name in words}
    context = _users_entries(used)
    forbidden = allowlist.first_forbidden(formula.text, table, context)
    if forbidden := forbidden or allowlist.first_forbidden_among(
        dataset.auxiliary.of_kernel, table
    ):
        raise ModelError(
            f"A saved formula cannot hold {forbidden}, since loading must run no code. Compute "
            "that column first, or wrap the term in a function and pass it as context=."
        )
    rasters = {
        name: {"values": layer.to_numpy(), "crs": layer.attrs["crs"]}
        | {axis: layer[axis].to_numpy() for axis in "xy"}
        for name, layer in dataset.rasters.layers.items()
    }
    functions = [name for name, value in context.items() if not _is_data(value)]
    arguments = {"formula": formula.text, "data": table, "coords": coordinates, "context": used}
    return {
        "check": check_values(arguments) if functions else [],
        "formula": formula.text,
        "data": table,
        "coords": list(coordinates.names),
        "crs": coordinates.crs.text,
        "by_name": coordinates.by_name,
        "rasters": rasters,
        "noise": dataset.noise,
        "functions": functions,
        "whole_splines": len(used) > len(context),
        "constants": {name: value for name, value in context.items() if _is_data(value)},
    }


def _users_entries(context: dict[str, Any]) -> dict[str, Any]:
    """The user's entries in a context, without those that loading an older file adds."""
    added = splines.WHOLE
    return {n: value for n, value in context.items() if n not in added or value is not added[n]}


def _require_same_levels(values: pd.Series) -> None:
    """Refuse a factor that would not come back with the same levels in the same order."""
    before = values.drop_duplicates()
    after = codec.as_column(codec.reread(before.array))
    is_no_factor = tables.is_label(before) and not tables.is_label(after)
    if is_no_factor or _level_names(before) != _level_names(after):
        raise ModelError(
            f"The levels of {values.name!r} cannot be saved as they are. Convert that column "
            "to text or numbers, and fit again."
        )


def _level_names(values: pd.Series) -> list[str]:
    if not isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    return list(map(tables.level_name, tables.levels_of(values)))


def _is_data(value: Any) -> bool:
    """Whether a value in a formula's context can be saved, which a function cannot."""
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    return isinstance(value, int | float | str | np.number | np.ndarray) or bool(
        labels.parts(value)
    )


def of_problem(problem: Problem) -> dict[str, Any]:
    """What to save of a ``Model`` or ``MultiModel``: the arguments that build it again."""
    dataset = problem.dataset
    options: dict[str, Any] = problem.given | {"approximation": problem.approximation}
    variances = options.pop("groups")
    if isinstance(dataset, Stacked):
        return {
            "class": "MultiModel",
            "variables": {name: of_dataset(part) for name, part in dataset.parts.items()},
            "one_table": dataset.table is not None,
            "options": options | {"standardised": dataset.standards is not None},
        }
    auxiliary = dataset.auxiliary
    options |= {
        "strata": dataset.strata and dataset.strata.column,
        "groups": {group.name: v for group, v in zip(auxiliary.groups, variances, strict=False)},
        "trials": auxiliary.trials,
        "censored": auxiliary.censored,
    }
    return {"class": "Model", "dataset": of_dataset(dataset), "options": options}
