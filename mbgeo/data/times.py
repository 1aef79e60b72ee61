"""Times as numbers. Datetimes and durations count in days."""

import datetime
import numbers
import re
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.data import tables
from mbgeo.errors import DataError, ModelError, check_between, listing

NUMBERS, _NAIVE, _UTC, _ZONED, _DURATIONS = (
    "numbers",
    "datetimes without a time zone",
    "datetimes in UTC",
    "datetimes with a time zone",
    "durations",
)
NAMED_LIKE_TIME = re.compile(r"(t|.*time.*|.*date|days?|doy|hours?|weeks?|months?|years?)", re.I)
_DAY = pd.Timedelta(days=1)
# Which kinds a model of each kind can read. Without a zone, xarray and NumPy mean UTC.
_ALSO_READS = {_UTC: (_NAIVE, _ZONED), _ZONED: (_UTC,)}


def as_days(values: pd.Series) -> tuple[Floats, str]:
    """A column as numbers, with NaN in its gaps; and what kind of times it holds."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if tables.is_numeric(values):
        return tables.as_numbers(values), NUMBERS
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind.startswith("timedelta"):
        return (pd.to_timedelta(values) / _DAY).to_numpy(float, na_value=np.nan), _DURATIONS
    if kind == "period":
        values = values.astype(object).map(lambda period: period.start_time, na_action="ignore")
    elif not kind.startswith("date"):
        cells = listing(values.dropna().unique(), 5)
        raise DataError(
            f"Column {values.name!r} should hold numbers or datetimes, but has {cells}. Convert "
            "it, as with pandas.to_datetime(..., format=...)."
        )
    zones = (
        {getattr(cell, "tzinfo", None) for cell in values.dropna().unique()}
        if values.dtype == object
        else {values.dt.tz}
    )
    if None in zones and len(zones) > 1:
        raise DataError(f"Column {values.name!r} mixes datetimes with and without a time zone.")
    since = pd.to_datetime(values, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    kind = _NAIVE if None in zones else _UTC if set(map(str, zones)) == {"UTC"} else _ZONED
    return (since / _DAY).to_numpy(float, na_value=np.nan), kind


def read(values: pd.Series, kind: str) -> Floats:
    """Times that must be of the kind that a model was given."""
    days, found = as_days(values)
    if found != kind and found not in _ALSO_READS.get(kind, ()) and not np.isnan(days).all():
        raise DataError(f"Column {values.name!r} holds {found}, but the model's data had {kind}.")
    return days


def duration(name: str, value: Any, kind: str) -> float:
    """A positive length of time, in the model's unit."""
    if isinstance(value, datetime.timedelta | np.timedelta64):
        if kind == NUMBERS:
            raise ModelError(f"The model's times are numbers, so {name} must be one too.")
        value = pd.Timedelta(value) / _DAY
    check_between(name, value if isinstance(value, numbers.Real) else repr(value))
    return float(value)
