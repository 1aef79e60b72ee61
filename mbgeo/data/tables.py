"""Checked columns from the tables that users pass in."""

import numbers
import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats, Ints
from mbgeo.data import rasters
from mbgeo.errors import DataError, ModelError, listing, suggestion

# A DataFrame or GeoDataFrame, a dict of columns, or an xarray grid.
Table: TypeAlias = Any

_STARTS_AS_NUMBER = re.compile(r"\s*[<>≤≥=~(€$£]*\s*[-+−]?[.,]?\d")
_MOST_NUMBERED_LEVELS = 20
_GEOREFERENCE = "mbgeo.georeference"


def is_grid(table: Table) -> bool:
    return type(table).__module__.startswith("xarray")


def georeference(frame: pd.DataFrame) -> rasters.Georeference | None:
    """That of the grid which ``as_frame`` made this table from."""
    return frame.attrs.get(_GEOREFERENCE)


def with_georeference(frame: pd.DataFrame, reference: rasters.Georeference | None) -> pd.DataFrame:
    frame.attrs = {_GEOREFERENCE: reference} if reference else {}
    return frame


def as_frame(table: Table) -> pd.DataFrame:
    """A DataFrame view of a table. A grid gives a row per cell, with the last dimension fastest."""
    if isinstance(table, pd.DataFrame):
        return table
    if type(table).__name__ == "GeoSeries":
        return table.to_frame("geometry")
    if is_grid(table):
        grid = rasters.as_dataset(table)
        reference, order = rasters.georeference(grid), list(rasters.sizes(grid))
        grid = grid.assign({name: rasters.decoded(grid[name]) for name in grid.data_vars})
        return with_georeference(grid.to_dataframe(dim_order=order).reset_index(), reference)
    if isinstance(table, Mapping):
        columns = {name: values if np.ndim(values) else [values] for name, values in table.items()}
        if len(lengths := {len(values) for values in columns.values()}) > 1:
            raise DataError(f"The columns differ in length: {listing(sorted(lengths))}.")
        return pd.DataFrame(columns)
    raise DataError(
        f"Expected a DataFrame, a GeoDataFrame, a dict of columns or an xarray grid, not "
        f"{type(table).__name__}."
    )


def column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    if name not in frame.columns:
        raise missing_column(frame.columns, name)
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise DataError(f"The table has several columns named {name!r}: rename all but one.")
    return values


def check_column_name(option: str, name: Any) -> None:
    """Refuse the values themselves, where an option takes the name of their column."""
    if not isinstance(name, Hashable):
        raise ModelError(f"{option} must be the name of a column.")


def missing_column(columns: Any, name: Hashable) -> DataError:
    if len(columns) == 1 and re.search(r"[;\t]", str(columns[0])):
        hint = f"Its only column is {columns[0]!r}: read the file with the right sep=."
    elif "Unnamed: 1" in columns:
        hint = "Its first line was not the header: read the file with skiprows=."
    else:
        hint = suggestion(name, columns)
    return DataError(f"The table has no column {name!r}. {hint}")


def rows_where(index: pd.Index, flags: Flags) -> str:
    """Rows for a message: by label, or by position where labels repeat."""
    if index.is_unique:
        return f"rows {listing(index[flags].tolist())}"
    return f"the rows at positions {listing(np.flatnonzero(flags).tolist())}"


def is_numeric(values: pd.Series) -> bool:
    if values.dtype.kind in "fiub":
        return True
    if isinstance(values.dtype, pd.CategoricalDtype):
        return False
    kinds = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
    return pd.api.types.infer_dtype(values, skipna=True) in kinds or bool(values.isna().all())


def is_label(values: pd.Series) -> bool:
    """Whether a column names categories, rather than holding numbers that were read as text."""
    if is_numeric(values) or values.dtype.kind in "mM":
        return False
    distinct = values.dropna().unique()
    numeric = sum(
        isinstance(cell, str) and bool(_STARTS_AS_NUMBER.match(cell)) for cell in distinct
    )
    if isinstance(values.dtype, pd.CategoricalDtype):
        return numeric <= _MOST_NUMBERED_LEVELS
    return 3 * (numeric + sum(isinstance(cell, numbers.Real) for cell in distinct)) < len(distinct)


def as_numbers(values: pd.Series) -> Floats:
    """A float64 copy of a column, with NaN in its gaps."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if not is_numeric(values):
        raise _text_error(values)
    result = values.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    if np.isinf(result).any():
        rows = rows_where(values.index, np.isinf(result))
        raise DataError(f"Column {values.name!r} is infinite in {rows}. Correct or remove them.")
    return result


def _text_error(values: pd.Series) -> DataError:
    if values.dtype.kind in "mM":
        return DataError(
            f"Column {values.name!r} holds times. For a space-time model, name it with time= "
            "and not among the coordinates. For a covariate, convert it to numbers."
        )
    given = values.notna().to_numpy()
    bad = given & pd.to_numeric(values.astype(object), errors="coerce").isna().to_numpy()
    bad = bad if bad.any() else given
    return DataError(
        f"Column {values.name!r} should hold numbers but has text: "
        f"{listing(values[bad].unique(), 5)} in {rows_where(values.index, bad)}. Convert it "
        "(see decimal= and na_values= of pandas.read_csv), or, if it names categories, write "
        f"C({values.name}) in the formula."
    )


def level_name(level: Any) -> str:
    """One spelling for each level, so that 1, 1.0 and "1" are the same."""
    if isinstance(level, numbers.Real) and not isinstance(level, bool) and level % 1 == 0:
        return str(int(level))  # type: ignore[call-overload]
    return str(level)


def levels_of(values: pd.Series) -> list[Any]:
    """The levels that occur, in a categorical's own order or else sorted."""
    present = values.dropna()
    if isinstance(values.dtype, pd.CategoricalDtype):
        found = present.cat.remove_unused_categories().cat.categories.tolist()
    else:
        found = sorted(present.unique().tolist(), key=lambda level: (isinstance(level, str), level))
        _require_one_spelling(values.name, [level for level in found if isinstance(level, str)])
    whole = [int(v) if isinstance(v, float) and v.is_integer() else v for v in found]
    return list({level_name(level): level for level in whole}.values())


def _require_one_spelling(name: Hashable, levels: list[str]) -> None:
    spellings: dict[str, str] = {}
    for level in levels:
        visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", level)))
        plain = visible.casefold().strip().rstrip(".")
        if (other := spellings.setdefault(plain, level)) != level:
            raise DataError(
                f"Column {name!r} has {other!a} and {level!a}, which look like one level spelt in "
                "two ways. Recode one, or keep both with .astype('category')."
            )


def level_codes(values: pd.Series, levels: Sequence[Any], *, extend: bool = False) -> Ints:
    """Each cell's position among ``levels``, or -1 in a gap. To ``extend``, new ones follow."""
    codes, seen = pd.factorize(values)
    position: dict[Any, int] = {_as_number(level): code for code, level in enumerate(levels)}
    position |= {level_name(level): code for code, level in enumerate(levels)}
    found = [position.get(level_name(level), position.get(_as_number(level))) for level in seen]
    if extend:
        found = [len(levels) + k if code is None else code for k, code in enumerate(found)]
    if unseen := [
        level_name(level) for level, code in zip(seen, found, strict=True) if code is None
    ]:
        raise DataError(
            f"Column {values.name!r} has levels that the fit has not seen: {listing(unseen)}. It "
            f"knows {listing(map(level_name, levels))}. Recode those rows, or set them to missing."
        )
    return np.array([*found, -1])[codes]


def _as_number(level: Any) -> float | str:
    try:
        return float(level)
    except (TypeError, ValueError):
        return str(level)
