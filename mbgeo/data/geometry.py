"""The geometry of a GeoDataFrame. Whoever passes one has geopandas already."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.data import tables
from mbgeo.errors import DataError, listing

_POLYGONS = ("Polygon", "MultiPolygon")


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
    _require_kinds(geometry, ("Point",), "points here")
    return _finite(geometry, positions(geometry))


def has_polygons(geometry: Any) -> bool:
    return bool(geometry.geom_type.isin(_POLYGONS).any())


def shapes(geometry: Any, *, geographic: bool) -> Any:
    """Valid points and polygons as an array, with ``None`` for a missing or an empty one."""
    import shapely

    _require_kinds(geometry, ("Point", *_POLYGONS), "points or polygons")
    found: Any = np.where(geometry.is_empty, None, geometry.to_numpy())  # type: ignore[call-overload]
    bounds = _finite(geometry, shapely.bounds(found))
    if (
        invalid := ~shapely.is_valid(found)
        & geometry.geom_type.isin(_POLYGONS).to_numpy()
        & ~np.isnan(bounds[:, 0])
    ).any():
        raise DataError(
            f"The polygons in {tables.rows_where(geometry.index, invalid)} are not valid: "
            f"{shapely.is_valid_reason(found[invalid][0])}. Repair them with .make_valid()."
        )
    for row in np.flatnonzero((bounds[:, 2] - bounds[:, 0] > 180) & geographic):
        found[row] = _across_date_line(found[row])
    return found


def centres(geometry: Any, *, geographic: bool) -> Floats:
    """The ``positions`` of points, and the centroids of polygons."""
    import shapely

    found, checked = positions(geometry), shapes(geometry, geographic=geographic)
    areal = shapely.area(checked) > 0
    found[areal, :2] = shapely.get_coordinates(shapely.centroid(checked[areal]))
    return found


def _across_date_line(shape: Any) -> Any:
    """With its western parts a turn further east, if that brings the parts together."""
    import shapely
    from shapely.affinity import translate

    parts = [translate(p, 360) if p.bounds[2] < 0 else p for p in shapely.get_parts(shape)]
    return min(shape, shapely.MultiPolygon(parts), key=lambda s: s.bounds[2] - s.bounds[0])


def _require_kinds(geometry: Any, allowed: tuple[str, ...], words: str) -> None:
    kinds = geometry.geom_type
    if (other := (kinds.notna() & ~kinds.isin(allowed) & ~geometry.is_empty).to_numpy()).any():
        raise DataError(
            f"The geometry must be {words}, but has {listing(kinds[other].unique())} in "
            f"{tables.rows_where(geometry.index, other)}. Use .explode() for multipoints and "
            "collections, or .set_geometry(table.representative_point()) to stand a point for each "
            "shape. Polygons can be the data of a Model, and the targets of a Model or MultiModel."
        )


def _finite(geometry: Any, numbers: Floats) -> Floats:
    planar = numbers[:, :2] if numbers.shape[1] == 3 else numbers  # a height may go unused
    if (infinite := np.isinf(planar).any(axis=1)).any():
        rows = tables.rows_where(geometry.index, infinite)
        raise DataError(f"The geometry is infinite in {rows}. Correct or remove them.")
    return numbers


def attach(frame: pd.DataFrame, geometry: Any) -> pd.DataFrame:
    """A GeoDataFrame of a table and a GeoSeries, row for row whatever their labels."""
    import geopandas

    name = geometry.name or "geometry"
    return geopandas.GeoDataFrame(frame.assign(**{name: geometry.array.copy()}), geometry=name)
