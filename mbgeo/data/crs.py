"""Coordinate reference systems, held as WKT, and moving points between them."""

import functools
import math
import re
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.errors import DataError, ModelError
from mbgeo.extras import require

# "planar", or anything that pyproj knows: an EPSG code, WKT, a PROJ string or a CRS object.
CrsLike: TypeAlias = Any

EARTH_RADIUS_KM = 6371.0088
LONGITUDE = re.compile(r"(?i)(.*[\W_]|decimal)?(lon|long|lng|longitude)([\W_].*)?")
LATITUDE = re.compile(r"(?i)(.*[\W_]|decimal)?(lat|latitude)([\W_].*)?")

_NAMES_WGS84 = re.compile(r'(?is)(EPSG:)?4326|GEOGCR?S\[.*\["EPSG",\s*"?4326"?\]\]')
_SYMBOLS = {"metre": "m", "kilometre": "km", "foot": "ft", "US survey foot": "US ft"}


class Crs(NamedTuple):
    """``Crs.of(crs.text)`` gives it back, so ``text`` is all that needs storing."""

    text: str  # WKT; "planar" for numbers to use as they are; empty where nothing was said
    geographic: bool = False
    unit: str = ""

    @classmethod
    def of(cls, crs: CrsLike) -> "Crs":
        return _described(crs.to_wkt() if hasattr(crs, "to_wkt") else _as_text(crs))

    @property
    def is_known(self) -> bool:
        return self not in (UNSTATED, PLANAR)

    def reproject(self, points: Floats, target: "Crs") -> Floats:
        """The first two columns in another CRS, if both are known; NaN where it does not reach."""
        if self == target or not (self.is_known and target.is_known):
            return points
        moved = np.array(_transformer(self.text, target.text).transform(*points.T[:2].copy())).T
        moved[~np.isfinite(moved).all(axis=1)] = np.nan
        return np.column_stack([moved, points[:, 2:]])


UNSTATED, PLANAR = Crs(""), Crs("planar")
# Spelt out, so that plain longitude and latitude need no pyproj.
WGS84 = Crs(
    'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],'
    'AXIS["Latitude",NORTH],AXIS["Longitude",EAST],AUTHORITY["EPSG","4326"]]',
    geographic=True,
    unit="°",
)


def _as_text(crs: CrsLike) -> str:
    if isinstance(crs, dict | tuple):
        return _parsed(crs).to_wkt()
    return "" if crs is None else str(crs)


def _parsed(crs: CrsLike) -> Any:
    pyproj = require("pyproj", "gis")
    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise ModelError(
            f"A CRS is 'planar' or one that pyproj knows, such as 'EPSG:4326', not {crs!r:.80}."
        ) from None


@functools.lru_cache(maxsize=64)
def _described(text: str) -> Crs:
    if text in (UNSTATED.text, PLANAR.text):
        return Crs(text)
    if _NAMES_WGS84.fullmatch(text):
        return WGS84
    crs = _parsed(text)
    if len(crs.axis_info) < 2:
        raise ModelError(f"The CRS {crs.name!r} has no horizontal axes.")
    axis = crs.axis_info[0]
    if not crs.is_geographic:
        return Crs(crs.to_wkt(), False, _SYMBOLS.get(axis.unit_name, axis.unit_name))
    on_earth = math.isclose(crs.ellipsoid.semi_major_metre, 1e3 * EARTH_RADIUS_KM, rel_tol=0.01)
    if not on_earth or not math.isclose(axis.unit_conversion_factor, math.radians(1)):
        raise ModelError(f"The CRS {crs.name!r} is not in degrees on the Earth. Reproject first.")
    return Crs(crs.to_wkt(), True, "°")


@functools.lru_cache(maxsize=16)
def _transformer(source: str, target: str) -> Any:
    pyproj = require("pyproj", "gis")
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        names = _parsed(source).name, _parsed(target).name
        raise DataError("No transformation leads from {!r} to {!r}.".format(*names)) from None
