"""Settings and tables as JSON and plain arrays. Decoding builds only the types named here."""

import dataclasses
import functools
import inspect
import json
import operator
import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from mbgeo.errors import FileError, ModelError
from mbgeo.extras import require
from mbgeo.families.base import Family
from mbgeo.families.boxcox import BoxCox
from mbgeo.kernels import families
from mbgeo.kernels.anisotropy import Anisotropy, Zonal
from mbgeo.kernels.base import Product, Sum, Term
from mbgeo.kernels.coregionalization import Coregionalization
from mbgeo.kernels.families import Custom
from mbgeo.kernels.parameters import Estimate, Node, descendants
from mbgeo.kernels.varying import Varying
from mbgeo.solvers.choice import Vecchia
from mbgeo.storage import labels
from mbgeo.storage.container import Arrays

_SMALLEST_VARIABLE = 16


def _settings() -> dict[str, Any]:
    """The classes that a file may name. Kernels and families count from when they are defined."""
    plain = Anisotropy, Zonal, Coregionalization, Estimate, Vecchia, BoxCox, Varying
    kinds = *plain, *descendants(Term), *descendants(Family)
    return {kind.__name__: kind for kind in reversed(kinds)}


def _numpyro_names() -> dict[str, Any]:
    """Its distributions, their transforms, and the domains of those."""
    import numpyro.distributions as dist

    known = vars(dist.transforms) | vars(dist)
    bases = (dist.Distribution, dist.transforms.Transform)
    found = {
        n: kind for n, kind in known.items() if inspect.isclass(kind) and issubclass(kind, bases)
    }
    return found | {n: getattr(dist.constraints, n) for n in ("real", "positive", "unit_interval")}


class Encoder:
    """Anything but a JSON scalar or a list becomes an object with a ``type``.

    Large arrays go to ``arrays``, under the keys that led to them. A user's function is stored as
    its name alone.
    """

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self.functions: dict[str, Any] = {}

    def __call__(self, value: Any, path: str = "") -> Any:
        if isinstance(value, np.generic | np.ndarray | jax.Array) and not np.ndim(value):
            value = np.asarray(value)[()] if value.dtype.kind in "mM" else value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self(item, path) for item in value]
        if isinstance(value, Mapping):
            items = [[self(key), self(item, f"{path}_{key}")] for key, item in value.items()]
            return {"type": "dict", "items": items}
        kind, fields = self._parts(value, path)
        return {"type": kind} | {key: self(item, path) for key, item in fields.items()}

    def _parts(self, value: Any, path: str) -> tuple[str, dict[str, Any]]:
        label = type(value).__name__
        if isinstance(value, np.ndarray | jax.Array):
            return self._array(np.asarray(value), path)
        if isinstance(value, tuple | range):
            return "tuple", {"items": list(value)}
        if isinstance(value, Sum | Product):
            return label, {"parts": list(value.parts)}
        if _settings().get(label) is type(value):
            return "setting", _setting(value)
        if type(value).__module__.startswith("numpyro"):
            return "prior", _prior(value)
        if (found := labels.parts(value) or _pandas(value)) is not None:
            return found
        if inspect.isroutine(value) or (callable(value) and not hasattr(value, "log_prob")):
            return "function", {"name": self._name_of(value)}
        raise ModelError(
            f"A {label} cannot be saved. Write a label as text, a kernel of your own as "
            "Custom(function), and a prior with NumPyro's own distributions."
        )

    def _array(self, array: np.ndarray, path: str) -> tuple[str, dict[str, Any]]:
        if array.dtype.kind in "mM":
            return "ticks", {"count": array.astype(np.int64), "dtype": array.dtype.name}
        if array.dtype.kind == "f" and array.dtype.itemsize not in (4, 8):  # netCDF has no others
            array = array.astype(np.float64)
        if array.size < _SMALLEST_VARIABLE or array.dtype.kind not in "fiub":
            kind = array.dtype.name if array.dtype.kind in "fiub" else "object"
            values = array.ravel().tolist()
            return "array", {"values": values, "shape": list(array.shape), "dtype": kind}
        name = re.sub(r"[^A-Za-z0-9]+", "_", path).strip("_")[:100] + f"_n{len(self.arrays)}"
        self.arrays[name] = array.astype(np.int8) if array.dtype == bool else array
        return "variable", {"name": name, "dtype": array.dtype.name}

    def _name_of(self, function: Any) -> str:
        name = re.sub(r"\W", "", getattr(function, "__name__", "function"))
        while self.functions.setdefault(name, function) is not function:
            name += "_"
        return name


def _setting(setting: Any) -> dict[str, Any]:
    """A kernel, a family or an option, as its class and the arguments that make it again."""
    if isinstance(setting, BoxCox):
        fields: dict[str, Any] = {"exponent": setting.exponent}
    elif isinstance(setting, Node):
        fields = setting.arguments()
    else:
        fields = {field.name: getattr(setting, field.name) for field in dataclasses.fields(setting)}
    if isinstance(setting, Custom):  # which takes its shape parameters by their own names
        fields |= fields.pop("shape")
    return {"name": type(setting).__name__, "fields": fields, "check": _check_values(setting)}


def _prior(value: Any) -> dict[str, Any]:
    """One of NumPyro's constraints by its name, or another of its objects with its arguments."""
    known = _numpyro_names()
    name = next((n for n, kind in known.items() if kind is type(value) or kind is value), None)
    if name and known[name] is value:
        return {"name": name}
    arguments = [a for a in inspect.signature(type(value)).parameters if a != "validate_args"]
    attributes = {a: a.replace("base_distribution", "base_dist") for a in arguments}
    if not name or not all(hasattr(value, attribute) for attribute in attributes.values()):
        raise ModelError(f"A prior made with {type(value).__name__} cannot be saved.")
    return {"name": name, "fields": {a: getattr(value, attributes[a]) for a in arguments}}


def _pandas(value: Any) -> tuple[str, dict[str, Any]] | None:
    if isinstance(value, pd.DataFrame):
        columns = {name: value[name].array for name in value}
        return "table", {"index": value.index, "columns": columns}
    if isinstance(value, pd.Series):
        return "series", {"index": value.index, "values": value.array, "name": value.name}
    if isinstance(value, pd.RangeIndex):
        return "range", {"ends": [value.start, value.stop, value.step], "name": value.name}
    if isinstance(value, pd.Index):
        levels = [value.get_level_values(level).array for level in range(value.nlevels)]
        return "index", {"levels": levels, "names": list(value.names)}
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _column(as_column(value))
    return None


def _column(values: pd.Series) -> tuple[str, dict[str, Any]]:
    if values.dtype.name == "geometry":
        shapes = require("shapely", "gis").to_wkb(values.to_numpy(), hex=True).tolist()
        return "geometry", {"shapes": shapes, "crs": values.array.crs and values.array.crs.to_wkt()}
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if values.dtype.kind == "f" or (values.dtype.kind in "iub" and not values.hasnans):
        plain = getattr(values.dtype, "numpy_dtype", values.dtype)
        gaps = {"na_value": np.nan} if values.hasnans else {}
        return "numbers", {"values": values.to_numpy(plain, **gaps)}
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "mM":
        return "numbers", {"values": values.to_numpy()}
    if isinstance(values.dtype, pd.DatetimeTZDtype) and (zone := labels.zone_name(values.dt.tz)):
        return "zoned", {"utc": values.dt.tz_convert(None).to_numpy(), "zone": zone}
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, levels = values.cat.codes.to_numpy(), values.cat.categories.to_flat_index()
        return "categories", {"codes": codes, "levels": levels.array, "ordered": values.cat.ordered}
    try:
        codes, levels = pd.factorize(values)
    except TypeError as error:
        raise ModelError(f"The table has labels that cannot be saved: {error}.") from None
    stored = [_label(level) for level in levels.tolist()]
    return "labels", {"codes": codes, "levels": stored, "categorical": False}


def _label(level: Any) -> Any:
    """Levels match by their text, so that stands in for any kind that a file cannot hold."""
    if isinstance(level, tuple):
        return tuple(map(_label, level))
    is_plain = level is None or isinstance(level, int | float | np.integer | np.floating | np.bool_)
    return level if is_plain or labels.parts(level) else str(level)


def as_column(values: Any) -> pd.Series:
    """An array as a Series. Left to itself, pandas would change the type of some objects."""
    return pd.Series(values, dtype=object if values.dtype.name == "object" else None)


def as_table(columns: Mapping[Any, Any], index: pd.Index) -> pd.DataFrame:
    """Arrays as a table, each with the type that it has."""
    return pd.DataFrame({name: as_column(v) for name, v in columns.items()}).set_axis(index)


def reread(value: Any) -> Any:
    """A value as it would come back from a file."""
    encode = Encoder()
    return decode(json.loads(json.dumps(encode(value))), encode.arrays, {})


def decode(stored: Any, arrays: Arrays, context: Mapping[str, Any]) -> Any:
    """The value that an ``Encoder`` was given. ``context`` has the user's functions by name."""
    if isinstance(stored, list):
        return [decode(item, arrays, context) for item in stored]
    if not isinstance(stored, dict):
        return stored
    part = {key: decode(item, arrays, context) for key, item in stored.items()}
    match part["type"]:
        case "dict":
            return dict(part["items"])
        case "tuple":
            return tuple(part["items"])
        case "array":
            return np.fromiter(part["values"], part["dtype"]).reshape(part["shape"])
        case "variable":
            return arrays[part["name"]].astype(part["dtype"])
        case "Sum":
            return functools.reduce(operator.add, part["parts"])
        case "Product":
            return functools.reduce(operator.mul, part["parts"])
        case "setting":
            if (kind := _settings().get(part["name"])) is None:
                raise FileError(
                    f"This file needs a class {part['name']!r}: define or import it first."
                )
            setting = kind(**part["fields"])
            require_same(_check_values(setting), part["check"], "kernel")
            return setting
        case "prior":
            known = _numpyro_names()[part["name"]]
            return known(**part["fields"]) if "fields" in part else known
        case "function":
            return context[part["name"]]
        case kind if kind in labels.BUILDERS:
            return labels.BUILDERS[part.pop("type")](**part)
    return _from_pandas(part)


def _check_values(setting: Any) -> list[float]:
    """Some values of a ``Custom`` kernel, which tell on loading whether it is the same one."""
    if not isinstance(setting, families.Custom):
        return []
    return np.asarray(setting.typical_correlation(np.geomspace(0.01, 10, 7))).tolist()


def require_same(found: list[float], saved: list[float], where: str) -> None:
    rounding = 1e-9 * np.abs(saved).max(initial=0)
    if len(found) != len(saved) or not np.allclose(found, saved, rtol=1e-6, atol=rounding):
        raise FileError(f"A function in context= is not the one that the {where} was saved with.")


def _from_pandas(part: dict[str, Any]) -> Any:
    match part["type"]:
        case "numbers":
            return part["values"]
        case "labels":
            if part["categorical"]:  # formats 1 and 2
                return pd.Categorical.from_codes(part["codes"], part["levels"])
            return np.fromiter([*part["levels"], None], object)[part["codes"]]
        case "categories":
            levels = pd.Index(as_column(part["levels"]), tupleize_cols=False)
            return pd.Categorical.from_codes(part["codes"], levels, ordered=part["ordered"])
        case "zoned":
            return pd.DatetimeIndex(part["utc"], tz="UTC").tz_convert(part["zone"]).array
        case "geometry":
            geopandas = require("geopandas", "gis")
            return geopandas.GeoSeries.from_wkb(part["shapes"], crs=part["crs"]).array
        case "table":
            return as_table(part["columns"], part["index"])
        case "series":
            return pd.Series(part["values"], part["index"], name=part["name"])
        case "range":
            return pd.RangeIndex(*part["ends"], name=part["name"])
        case "index":
            each = [pd.Index(one, tupleize_cols=False).infer_objects() for one in part["levels"]]
            if len(each) == 1:
                return each[0].set_names(part["names"])
            return pd.MultiIndex.from_arrays(each, names=part["names"])
    raise KeyError(part["type"])
