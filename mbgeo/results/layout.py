"""The shape of the table or grid that a result answers, row for row."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats
from mbgeo.data import tables
from mbgeo.data.coordinates import Coordinates
from mbgeo.data.grid import find_lattice

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Layout:
    index: pd.Index
    coordinates: Coordinates
    points: Floats  # of every row, as given
    kept: Flags
    grid: Any  # the dimensions and coordinates of an xarray grid, or None

    @classmethod
    def of(
        cls, new: tables.Table, frame: pd.DataFrame, coordinates: Coordinates, kept: Flags
    ) -> "Layout":
        grid = (dict(new.sizes), new.coords) if tables.is_grid(new) else None
        return cls(frame.index, coordinates, coordinates.read(frame), kept, grid)

    def fill(self, values: Floats) -> Floats:
        """Values for the complete rows, along the last axis, with NaN put in for the others."""
        if self.kept.all():
            return values
        filled = np.full((*values.shape[:-1], len(self.kept)), np.nan)
        filled[..., self.kept] = values
        return filled

    def to_frame(self, columns: dict[Hashable, Floats]) -> pd.DataFrame:
        located = dict(zip(self.coordinates.names, self.points.T, strict=True))
        return pd.DataFrame(located | columns, index=self.index)

    def to_xarray(
        self, variables: dict[Hashable, Floats], leading: tuple[str, ...] = ()
    ) -> "xr.Dataset":
        """A grid if the rows came from one or lie on one, else a list of points."""
        import xarray as xr

        names = self.coordinates.names
        if self.grid is not None:
            sizes, coords = self.grid
            shaped = {n: v.reshape(*v.shape[:-1], *sizes.values()) for n, v in variables.items()}
        elif lattice := find_lattice(self.points):
            sizes = dict(zip(names[::-1], lattice.shape[::-1], strict=True))
            coords = dict(zip(names, lattice.axes, strict=True))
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
        return xr.Dataset({n: ((*leading, *sizes), v) for n, v in shaped.items()}, coords=coords)
