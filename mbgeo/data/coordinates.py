"""Columns, a geometry or a raster's axes become points whose distances are the model's."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.data import geometry, longitudes, tables
from mbgeo.data.crs import EARTH_RADIUS_KM, LATITUDE, LONGITUDE, UNSTATED, Crs, CrsLike
from mbgeo.data.rasters import Georeference
from mbgeo.errors import DataError, ModelError, listing, warn
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.locations import Axes
from mbgeo.refusals import refuse

Coords: TypeAlias = str | Sequence[Hashable] | None


@dataclass(frozen=True)
class Coordinates:
    """The names and the CRS of a model's coordinates.

    With ``by_name``, a table's columns of these names go before its geometry or raster axes.
    On the globe, ``window`` gives each place one longitude, for a formula to use.
    """

    names: tuple[Hashable, ...]
    crs: Crs = UNSTATED
    by_name: bool = True
    window: longitudes.Window | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, coords: Any, crs: CrsLike) -> "Coordinates":
        if isinstance(coords, Coordinates):  # those of a saved table, whose longitudes are settled
            if not coords.geographic:
                return coords
            saved = tables.as_numbers(tables.column(frame, coords.names[0]))
            return replace(coords, window=longitudes.Window.holding(saved))
        shapes, raster, stated = geometry.of(frame), tables.georeference(frame), Crs.of(crs)
        if coords is None:
            names: tuple[Hashable, ...] = raster.axes if raster and raster.crs else ("x", "y")
            from_geometry = shapes is not None
        else:
            names = _checked_names(coords)
            from_geometry = shapes is not None and _name_the_geometry(names[:2], frame)
        for name in names:
            provided = from_geometry and (name in names[:2] or (name == "z" and shapes.has_z.any()))
            if not provided and name not in frame.columns:
                error = tables.missing_column(frame.columns, name)
                raise DataError(f"{error} Name the coordinate columns with coords=.")
        if stated == UNSTATED and from_geometry:
            stated = Crs.of(shapes.crs)
        elif stated == UNSTATED and raster and raster.axes == names[:2]:
            stated = Crs.of(raster.crs)
        eastings = [bool(LONGITUDE.fullmatch(str(name))) for name in names]
        northings = [bool(LATITUDE.fullmatch(str(name))) for name in names]
        if stated == UNSTATED and any(eastings) and any(northings):
            raise ModelError(
                f"{listing(names)} look like longitude and latitude. Pass crs='EPSG:4326' for "
                "distances on the globe, or crs='planar' to use the numbers as they are."
            )
        if stated.geographic and len(names) == 3:
            refuse("3-D", "longitude and latitude")
        if stated.geographic and (len(names) != 2 or northings[0] or eastings[1]):
            raise ModelError(
                "With a CRS such as 'EPSG:4326', coords must be longitude, then latitude."
            )
        if stated.geocentric and (len(names) != 3 or (from_geometry and names[2] != "z")):
            raise ModelError(
                "Geocentric x and y are no map. Pass coords=['x', 'y', 'z'] for distances through "
                "space, or, for a GeoDataFrame, crs='EPSG:4326' or a projection."
            )
        by_name = not from_geometry and (shapes is not None or not stated.is_known)
        found = cls(names, stated, by_name)
        if found._has_own_heights(frame):
            return replace(found, crs=stated.for_heights_in(found.as_given(frame).crs))
        if found.geographic:
            sites = found.read(frame, areas=True)
            return replace(found, window=longitudes.Window.for_sites(sites[:, 0]))
        return found

    @property
    def geographic(self) -> bool:
        return self.crs.geographic

    @property
    def dimension(self) -> int:
        """That of the space in which distances are measured."""
        return 3 if self.geographic else len(self.names)

    @property
    def axis_labels(self) -> list[str]:
        """Each name with its unit. The CRS does not tell that of a third coordinate."""
        unit = f" ({self.crs.unit})" if self.crs.unit else ""
        unnamed = self.geographic and self.names == ("x", "y")
        names = ("longitude", "latitude") if unnamed else self.names
        return [f"{name}{unit if k < 2 else ''}" for k, name in enumerate(names)]

    @property
    def distance_label(self) -> str:
        unit = "km" if self.geographic else self.crs.unit
        return f"distance ({unit})" if unit else "distance"

    def read(self, frame: pd.DataFrame, *, areas: bool = False) -> Floats:
        """Each row's coordinates, in this CRS. With ``areas``, a polygon has its centroid's."""
        given = self.as_given(frame)
        points = given.read_as_given(frame, areas=areas)
        if self._has_own_heights(frame):
            return given.crs.reproject_with_heights(points, self.crs)
        if given.crs.geocentric and not given.by_name:
            in_space = geometry.points(geometry.of(frame))
            if (np.isnan(in_space[:, 2]) & ~np.isnan(in_space[:, 0])).any():
                raise DataError("Geocentric points need x, y and z, but these have no z.")
            points[:, :2] = given.crs.reproject(in_space, self.crs)[:, :2]
        elif self.crs.geocentric and given.crs != self.crs:
            raise DataError("A geocentric model needs points whose geometry has heights.")
        else:
            points = given.crs.reproject(points, self.crs)
        if self.window is not None:
            points[:, 0] = self.window.restate(points[:, 0])
        return points

    def _has_own_heights(self, frame: pd.DataFrame) -> bool:
        """Whether heights are in the table's own CRS. Those in a plain column are the model's."""
        if self.names[2:] != ("z",) or not self._is_placed_otherwise(frame):
            return False
        if (shapes := geometry.of(frame)) is None or "z" not in frame.columns:
            return True
        column = tables.as_numbers(tables.column(frame, "z"))
        return np.array_equal(column, geometry.positions(shapes)[:, 2], equal_nan=True)

    def has_areas(self, frame: pd.DataFrame) -> bool:
        """Whether polygons place some of the rows."""
        return not self.as_given(frame).by_name and geometry.has_polygons(geometry.of(frame))

    def as_given(self, frame: pd.DataFrame) -> "Coordinates":
        """The names and the CRS that a new table has for these coordinates."""
        if not self._is_placed_otherwise(frame):
            return replace(self, by_name=True)
        if raster := tables.georeference(frame):
            return Coordinates((*raster.axes, *self.names[2:]), self.crs_of(raster))
        own = geometry.of(frame).crs
        crs = Crs.of(own) if own and self.crs.is_known else self.crs
        names = self.names if crs == self.crs else ("x", "y", *self.names[2:])
        return Coordinates(names, crs, by_name=False)

    def read_as_given(self, frame: pd.DataFrame, *, areas: bool = False) -> Floats:
        """The numbers in a table, for coordinates that came from ``as_given``."""
        known: dict[Hashable, Floats] = {}
        if not self.by_name:
            shapes = geometry.of(frame)
            east, north, up = (
                geometry.centres(shapes, geographic=self.geographic)
                if areas and geometry.has_polygons(shapes)
                else geometry.points(shapes)
            ).T
            known = {} if "z" in frame.columns or np.isnan(up).all() else {"z": up}
            known |= {self.names[0]: east, self.names[1]: north}
        values = np.column_stack(
            [
                known[name] if name in known else tables.as_numbers(tables.column(frame, name))
                for name in self.names
            ]
        )
        if self.geographic and (outside := (np.abs(values[:, :2]) > (720, 90)).any(axis=1)).any():
            raise DataError(
                f"{listing(self.names[:2])} are not degrees of longitude and latitude in "
                f"{tables.rows_where(frame.index, outside)}."
            )
        return values

    def _is_placed_otherwise(self, frame: pd.DataFrame) -> bool:
        """Whether a geometry or a raster's axes place the rows, rather than columns by name."""
        shapes, raster = geometry.of(frame), tables.georeference(frame)
        if len(self.names) < 2 or (shapes is None and raster is None):
            return False
        if not any(name in frame.columns for name in self.names[:2]):
            return True
        return not self.by_name and (raster is None or bool(raster.crs or raster.metres))

    def crs_of(self, raster: Georeference) -> Crs:
        """The CRS to read a raster in: this one, unless both have their own."""
        if raster.crs:
            return Crs.of(raster.crs).in_unit(raster.metres) if self.crs.is_known else self.crs
        if raster.looks_geographic and not self.geographic and raster.axes != self.names[:2]:
            raise DataError(
                f"The raster's {listing(raster.axes)} look like longitude and latitude, unlike the "
                "model's coordinates. State its CRS, as with raster.rio.write_crs('EPSG:4326')."
            )
        return self.crs.in_unit(raster.metres)

    def warn_unless_placed(self, other: CrsLike, what: str) -> None:
        if other and self.crs == UNSTATED:
            warn(
                f"The model has no CRS, so it takes the coordinates of {what} as they are. Give "
                "the model crs= to reproject them, or crs='planar' to keep them so."
            )

    def tabulate(self, frame: pd.DataFrame, *, areas: bool = False) -> tuple[pd.DataFrame, Floats]:
        """A plain table whose columns hold these coordinates, for a formula, and their array."""
        points = self.read(frame, areas=areas)
        plain = tables.with_georeference(pd.DataFrame(frame).copy(deep=False), None)
        raster, placed = tables.georeference(frame), self._is_placed_otherwise(frame)
        if raster and (placed or raster.axes == self.names[:2]):
            self.warn_unless_placed(raster.crs, "the new raster")
        elif placed:
            self.warn_unless_placed(geometry.of(frame).crs, "the new geometry")
        if placed:
            for name, axis in zip(self.names, points.T, strict=True):
                plain[name] = axis
        elif self.geographic:
            plain[self.names[0]] = points[:, 0]
        return plain, points

    def embed(self, values: Floats) -> Floats:
        """Points in space: on the globe, straight lines between them are chords in kilometres."""
        if not self.geographic:
            return values
        # One place must be one point, on the date line and at the poles too. Rounding to a
        # micrometre removes the error of adding a turn.
        longitude = np.radians(np.round(values[:, 0] % 360, 11) % 360)
        latitude = np.radians(values[:, 1])
        ring = np.where(np.abs(values[:, 1]) == 90, 0, np.cos(latitude))
        axes = ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)
        return EARTH_RADIUS_KM * np.column_stack(axes)

    def gathered(self, points: Floats) -> Floats:
        """The same points, side by side even if they lie across the date line."""
        if not self.geographic:
            return points
        return np.column_stack([longitudes.gathered(points[:, 0]), points[:, 1:]])

    def admit(self, kernel: Any, axes: Axes | None = None) -> Kernel:
        """The kernel for this space and any further ``axes``, if it is valid there."""
        if not isinstance(kernel, Kernel):
            raise ModelError(
                f"kernel must be one such as mbgeo.Matern(smoothness=1.5), not {kernel!r}."
            )
        return kernel.placed(axes or Axes(self.dimension, self.geographic))

    def require_planar(self, feature: str) -> None:
        if self.geographic:
            raise ModelError(
                f"{feature} is not defined for longitude and latitude. Project the coordinates "
                "first, for example to their UTM zone; for a GeoDataFrame, crs= does that."
            )


def _checked_names(coords: Any) -> tuple[Hashable, ...]:
    names = tuple(coords) if np.ndim(coords) == 1 else (coords,)
    are_names = all(isinstance(name, Hashable) for name in names)
    if not are_names or not 1 <= len(set(names)) == len(names) <= 3:
        raise ModelError("coords must be the names of 1 to 3 different columns, in order.")
    return names


def _name_the_geometry(names: tuple[Hashable, ...], frame: pd.DataFrame) -> bool:
    """Whether two names are the geometry's own ``x`` and ``y``, or columns that repeat them."""
    if len(names) < 2 or not all(name in frame.columns for name in names):
        return names == ("x", "y")
    columns = np.column_stack([tables.as_numbers(tables.column(frame, name)) for name in names])
    return np.array_equal(columns, geometry.positions(geometry.of(frame))[:, :2], equal_nan=True)
