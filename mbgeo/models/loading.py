"""Reading saved results back from their files."""

import datetime
from collections.abc import Mapping
from typing import Any

import pandas as pd

from mbgeo.analysis.hurdles import TwoParts
from mbgeo.arrays import require_float64
from mbgeo.data import splines, tables
from mbgeo.data.coordinates import Coordinates
from mbgeo.data.covariates import Covariates
from mbgeo.data.crs import Crs
from mbgeo.data.formula import Formula
from mbgeo.errors import DataError, FileError, MbgeoError, quietly
from mbgeo.fitting import state
from mbgeo.indicators.fitted import FittedIndicators
from mbgeo.models.classical import idw
from mbgeo.models.indicator import IndicatorModel
from mbgeo.models.model import Model
from mbgeo.models.multi import MultiModel
from mbgeo.problems.specification import columns_of
from mbgeo.results import saving
from mbgeo.results.hurdle import HurdleFit
from mbgeo.results.indicator_fit import IndicatorFit
from mbgeo.results.kinds import result_of
from mbgeo.storage import allowlist, codec, container


def load(path: container.PathLike, *, context: Mapping[str, Any] | None = None) -> Any:
    """Load a result that its ``save`` method wrote, in this release or an earlier one.

    No code from the file is run.

    Args:
        path: The file to read.
        context: Your own functions that the formula or a ``Custom`` kernel uses, by name, since a
            file cannot hold them. If one is missing, the error names it.

    Returns:
        The fit, posterior or ``idw`` baseline that was saved.

    Example:
        >>> import tempfile
        >>> import mbgeo as mg
        >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(f"{folder}/zinc.nc")
        ...     loaded = mg.load(f"{folder}/zinc.nc")
        >>> loaded.params.equals(fit.params)
        True
    """
    require_float64()
    context = context or {}
    try:
        version, manifest, arrays = container.read(path)
        if missing := [name for name in manifest["functions"] if name not in context]:
            wanted = ", ".join(f"{name!r}: ..." for name in missing)
            raise FileError(
                f"This model uses functions of your own, which no file holds. Pass them as "
                f"load(path, context={{{wanted}}})."
            )
        saved = codec.decode(manifest["content"], arrays, context)
        with quietly():  # the result's notes repeat what was said when it was made
            return _restored(*_migrated(saved["model"], saved["result"], version), context)
    except (FileError, ImportError, OSError):
        raise
    except Exception as error:  # a damaged manifest can fail anywhere
        raise FileError(f"{str(path)!r} does not hold a valid result: {error!r}") from error


def _migrated(
    model: dict[str, Any], result: dict[str, Any], version: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Upgrade the content of an earlier format, with settings that keep its answers unchanged."""
    if version < 2:
        result["spacing"] = 0.0
        if model["class"] == "IndicatorModel":
            model["options"]["beyond_limit"] = "omit"
    if version < 3:
        for dataset in saving.datasets_of(model):
            dataset["whole_splines"] = True
            _restore_dates(dataset)
            _keep_look_alike_levels(dataset["data"])
    return model, result


def _restore_dates(dataset: dict[str, Any]) -> None:
    """Turn text back into dates, since formats 1 and 2 saved a factor of dates as text.

    Left as text, the column would be refused as numbers that had been misread.
    """
    table, names = dataset["data"], [*dataset["constants"], *dataset["functions"]]
    try:
        formula = Formula.parse(dataset["formula"], table, dict.fromkeys(names))
    except MbgeoError:  # the allowlist will say what is wrong with it
        return
    for variable in formula.covariates:
        values = table[variable.column]
        if not variable.is_factor and pd.api.types.infer_dtype(values) == "string":
            table[variable.column] = values.map(datetime.date.fromisoformat, na_action="ignore")


def _keep_look_alike_levels(table: pd.DataFrame) -> None:
    """Declare levels that differ only by invisible characters, which were once taken as given."""
    for name, values in table.select_dtypes(["object", "string"]).items():
        try:
            tables.levels_of(values.dropna().astype(str))
        except DataError:
            table[name] = values.astype("category")


def _restored(model: dict[str, Any], result: dict[str, Any], context: Mapping[str, Any]) -> Any:
    """Build the model again from its saved arguments, and attach the saved estimates."""
    if model["class"] == "Hurdle":
        each = zip(model["parts"], result["parts"], strict=True)
        presence, positive = (_restored(*part, context).record for part in each)
        return HurdleFit(TwoParts(presence, positive, model["table"]))
    columns = columns_of(model["options"].get("kernel"), model["options"].get("nugget"))
    for dataset in saving.datasets_of(model):
        if forbidden := allowlist.first_forbidden_among(columns, dataset["data"]):
            raise FileError(f"The file's kernel holds {forbidden}, which is not allowed.")
    if model["class"] == "MultiModel":
        return result_of(state.restored(_multi_model(model, context).problem, result))
    arguments, noise = _common_arguments(model["dataset"], context), model["dataset"]["noise"]
    if model["class"] == "idw":
        del arguments["covariates"]
        return idw(**arguments, **model["options"])
    if model["class"] == "IndicatorModel":
        indicators = IndicatorModel(**arguments, **model["options"]).problem
        return IndicatorFit(FittedIndicators.restored(indicators, result))
    problem = Model(**arguments, noise=noise, **model["options"]).problem
    return result_of(state.restored(problem, result))


def _common_arguments(dataset: dict[str, Any], context: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that every kind of model takes, from a saved data set."""
    import xarray as xr

    context = dataset["constants"] | {name: context[name] for name in dataset["functions"]}
    if forbidden := allowlist.first_forbidden(dataset["formula"], dataset["data"], context):
        raise FileError(f"The file's formula holds {forbidden}, which is not allowed.")
    layers = {
        name: xr.DataArray(
            layer["values"], {a: layer[a] for a in "yx"}, ("y", "x"), name, {"crs": layer["crs"]}
        )
        for name, layer in dataset["rasters"].items()
    }
    arguments = {
        "formula": dataset["formula"],
        "data": dataset["data"],
        "coords": Coordinates(tuple(dataset["coords"]), Crs.of(dataset["crs"]), dataset["by_name"]),
        "covariates": Covariates(layers),
        "context": (splines.WHOLE if dataset["whole_splines"] else {}) | context,
    }
    if dataset["functions"]:
        codec.require_same(saving.check_values(arguments), dataset["check"], "formula")
    return arguments


def _multi_model(model: dict[str, Any], context: Mapping[str, Any]) -> MultiModel:
    variables = model["variables"]
    each = {name: _common_arguments(dataset, context) for name, dataset in variables.items()}
    data: Any = {name: arguments["data"] for name, arguments in each.items()}
    if model["one_table"]:
        columns = {name: table[name].array for table in data.values() for name in table}
        data = codec.as_table(columns, next(iter(data.values())).index)
    layers = {n: layer for one in each.values() for n, layer in one["covariates"].layers.items()}
    return MultiModel(
        {name: arguments["formula"] for name, arguments in each.items()},
        data,
        coords=next(iter(each.values()))["coords"],
        covariates=Covariates(layers),
        context={name: value for one in each.values() for name, value in one["context"].items()},
        noise={name: dataset["noise"] for name, dataset in variables.items()},
        **model["options"],
    )
