"""The geometry of a GeoDataFrame. Whoever passes one has geopandas already."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.data import tables
from mbgeo.errors import DataError, listing


def of(frame: pd.DataFrame) -> Any:
    """The active geometry as a GeoSeries, or ``None`` for a plain table."""
    geopandas = sys.modules.get("geopandas")
    if geopandas and isinstance(frame, geopandas.GeoDataFrame):
        return frame.geometry if frame.active_geometry_name in frame.columns else None
    return None


def positions(geometry: Any) -> Floats:
    """Each row's x, y and z: NaN for what it lacks, and for any shape but a point."""
    import shapely

    shapes = np.where(geometry.is_empty, None, geometry.to_numpy())  # type: ignore[call-overload]
    return np.column_stack([get(shapes) for get in (shapely.get_x, shapely.get_y, shapely.get_z)])


def points(geometry: Any) -> Floats:
    """The ``positions`` of a geometry that holds only points and gaps."""
    kinds = geometry.geom_type
    if (other := (kinds.notna() & (kinds != "Point") & ~geometry.is_empty).to_numpy()).any():
        raise DataError(
            f"The geometry must be points, but has {listing(kinds[other].unique())} in "
            f"{tables.rows_where(geometry.index, other)}. Use .explode() for multipoints, or "
            ".set_geometry(table.representative_point()) to stand a point for each shape."
        )
    found = positions(geometry)
    if (infinite := np.isinf(found[:, :2]).any(axis=1)).any():
        rows = tables.rows_where(geometry.index, infinite)
        raise DataError(f"The geometry is infinite in {rows}. Correct or remove them.")
    return found


def attach(frame: pd.DataFrame, geometry: Any) -> pd.DataFrame:
    """A GeoDataFrame of a table and a GeoSeries, row for row whatever their labels."""
    import geopandas

    name = geometry.name or "geometry"
    return geopandas.GeoDataFrame(frame.assign(**{name: geometry.array.copy()}), geometry=name)
