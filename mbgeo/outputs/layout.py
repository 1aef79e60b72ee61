"""The arrangement of new data, so that results come back as the same kind of table or grid."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats, Ints, least_distinct, spread
from mbgeo.data import geometry, rasters, tables
from mbgeo.data.coordinates import Coordinates
from mbgeo.data.crs import EARTH_RADIUS_KM
from mbgeo.data.grid import find_lattice
from mbgeo.errors import ModelError

if TYPE_CHECKING:
    import xarray as xr

_MOST_MAPS = 12


@dataclass(frozen=True)
class Layout:
    """The rows of the new data, and how to lay out values for them as a table, grid or map.

    Attributes:
        index: The index of the new table.
        coordinates: Its coordinates as the user gave them, perhaps not in the model's CRS.
        points: The values of those coordinates for every row.
        kept: Which rows were complete, and so have a result.
        grid: The sizes and coordinates of an xarray grid, or ``None`` for a table.
        geometry: The geometry of a GeoDataFrame, or ``None``.
        columns: The model's other columns, one of which may tell apart rows at one place.
        time: The name of that of time.
    """

    index: pd.Index
    coordinates: Coordinates  # as given, which may be in another CRS than the model's
    points: Floats  # of every row, as given
    kept: Flags
    grid: Any  # the dimensions and coordinates of an xarray grid, or None
    geometry: Any = None  # that of a GeoDataFrame
    columns: dict[Hashable, Any] = field(default_factory=dict)
    time: Hashable | None = None

    @classmethod
    def of(
        cls,
        new: tables.Table,
        frame: pd.DataFrame,
        coordinates: Coordinates,
        kept: Flags,
        names: Sequence[Hashable] = (),
        time: Hashable | None = None,
    ) -> "Layout":
        """Record the layout of ``new``, of which ``frame`` is the DataFrame form."""
        grid, given = None, coordinates.as_given(frame)
        if tables.is_grid(new):
            bands = rasters.as_dataset(new)
            grid = rasters.sizes(bands), bands.coords
        shapes = geometry.of(frame)
        shapes = None if shapes is None else shapes.copy()
        points = given.read_as_given(frame, areas=True)
        names = [name for name in names if name in frame.columns and name not in given.names]
        columns = {name: tables.column(frame, name).array.copy() for name in names}
        return cls(frame.index, given, points, kept, grid, shapes, columns, time)

    @cached_property
    def _layers(self) -> tuple[Hashable, Ints, pd.Index] | None:
        """If the same places are stacked by a column: its name, each row's layer, its labels."""
        if not self.columns or least_distinct([*self.points.T]) * 1.5 > len(self.points):
            return None
        stacks = []
        for name, values in self.columns.items():
            layer, labels = pd.factorize(pd.Series(values), sort=True)
            if layer.min() >= 0 and least_distinct([*self.points.T, layer]) == len(layer):
                stacks.append((name, layer, labels))
        return min(stacks, key=lambda stack: len(stack[2]), default=None)

    def fill(self, values: Floats) -> Floats:
        """Expand the last axis from the complete rows to all rows, with NaN for the others."""
        if self.kept.all():
            return values
        filled = np.full((*values.shape[:-1], len(self.kept)), np.nan)
        filled[..., self.kept] = values
        return filled

    def cell_areas(self) -> Floats:
        """Return a regular grid's cell area or, for longitude and latitude, each row's in km²."""
        points = (
            np.unique(self.points[self.kept], axis=0) if self._layers else self.points[self.kept]
        )
        if (lattice := find_lattice(self.coordinates.gathered(points))) is None:
            raise ModelError("The locations are not a regular grid: give cell_area=.")
        if not self.coordinates.geographic:
            return lattice.steps.prod(keepdims=True)
        width, height = np.radians(lattice.steps[:2])
        edges = np.radians(self.points[:, 1]) + np.array([[-height / 2], [height / 2]])
        south, north = np.sin(edges.clip(-np.pi / 2, np.pi / 2))
        return EARTH_RADIUS_KM**2 * width * (north - south)

    def plot(
        self, panels: Sequence[tuple[Floats, str, str]], ax: Any, *, shared: bool = False
    ) -> Any:
        """Draw a map for each ``(values, title, kind)``, on one colour scale if ``shared``."""
        from mbgeo.plots import choropleth, maps

        if self._layers:
            return self._plot_layers(panels, ax)
        drawn = self.points, self.coordinates, panels, ax
        if not self._has_areas:
            return maps.side_by_side(*drawn, shared=shared)
        shapes = geometry.shapes(self.geometry, geographic=self.coordinates.geographic)
        return choropleth.side_by_side(shapes, *drawn, shared=shared)

    def _plot_layers(self, panels: Sequence[tuple[Floats, str, str]], ax: Any) -> Any:
        """For each panel, a row of maps on one colour scale. Many layers are thinned evenly."""
        from mbgeo.plots import maps, style

        assert self._layers
        name, layer, labels = self._layers
        room = _MOST_MAPS if ax is None else np.size(ax)
        shown = spread(len(labels), max(room // len(panels), 1))
        columns = 4 if len(panels) == 1 and len(shown) > 5 else len(shown)
        axes = iter(
            made := style.panels(len(panels) * len(shown), ax, columns=columns, size=(3.7, 3.3))
        )
        texts = labels.astype(str)
        for values, title, kind in panels:
            own = [next(axes) for _ in shown]
            for one, k in zip(own, shown, strict=True):
                rows = layer == k
                shapes = None if self.geometry is None else self.geometry[rows]
                part = replace(self, points=self.points[rows], geometry=shapes, columns={})
                part.plot([(values[rows], f"{title}\n{name} {texts[k]}", kind)], one)
            maps.share_scale(own)
        return style.returned(made)

    @property
    def _has_areas(self) -> bool:
        return not self.coordinates.by_name and geometry.has_polygons(self.geometry)

    def to_frame(self, columns: dict[Hashable, Floats]) -> pd.DataFrame:
        """Make a table of the coordinates and ``columns``, on the index of the new data."""
        located = dict(zip(self.coordinates.names, self.points.T, strict=True))
        located |= {self.time: self.columns[self.time]} if self.time in self.columns else {}
        frame = pd.DataFrame(located | columns, index=self.index)
        return frame if self.geometry is None else geometry.attach(frame, self.geometry)

    def to_xarray(
        self, variables: dict[Hashable, Floats], leading: tuple[str, ...] = ()
    ) -> "xr.Dataset":
        """Make a Dataset: a grid if the rows lie on one, and otherwise a list of points.

        The last axis of each variable runs over the rows. ``leading`` names any axes before it.
        """
        import xarray as xr

        names, points, layers = self.coordinates.names, self.points, self._layers
        if layers:  # the layers are one more axis of a lattice
            points = np.c_[points, layers[1]]
        if self.grid is not None:
            sizes, coords = self.grid
            shaped = {n: v.reshape(*v.shape[:-1], *sizes.values()) for n, v in variables.items()}
        elif lattice := find_lattice(points) or find_lattice(self.coordinates.gathered(points)):
            coords = dict(zip(names, lattice.axes, strict=False))
            coords |= {layers[0]: layers[2]} if layers else {}
            sizes = dict(zip(list(coords)[::-1], lattice.shape[::-1], strict=True))
            shaped = {
                n: np.full((*v.shape[:-1], *sizes.values()), np.nan) for n, v in variables.items()
            }
            for name, values in variables.items():
                shaped[name].T[lattice.cells] = values.T
        else:
            sizes, shaped = {"point": len(self.points)}, variables
            coords = {
                name: ("point", axis) for name, axis in zip(names, self.points.T, strict=True)
            }
            if kept := layers[0] if layers else self.time if self.time in self.columns else None:
                coords[kept] = "point", self.columns[kept]
        result = xr.Dataset({n: ((*leading, *sizes), v) for n, v in shaped.items()}, coords=coords)
        return rasters.georeferenced(result, names, self.coordinates.crs)
