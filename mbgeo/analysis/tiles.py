"""Prediction on a Dask-backed xarray grid, one tile at a time."""

import uuid
from collections.abc import Hashable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mbgeo.analysis.kriging import thinned_draws
from mbgeo.analysis.mapping import PROBES, Mapper
from mbgeo.arrays import Floats, spread
from mbgeo.data import rasters, tables
from mbgeo.data.extrapolation import rows_by_tile, warn_of_extrapolation
from mbgeo.outputs.prediction import Prediction
from mbgeo.parallel import one_at_a_time
from mbgeo.prediction.selection import Mix

if TYPE_CHECKING:
    import xarray as xr


def predict(mapper: Mapper, new: tables.Table) -> Prediction:
    """Tile by tile for a grid that is backed by Dask, and else at once."""
    if not (tables.is_grid(new) and rasters.as_dataset(new).unify_chunks().chunks):
        return mapper.predict(new)
    prediction, dataset = TiledPrediction(mapper, new), mapper.problem.dataset
    if mapper.target not in ("field", "coefficient"):
        warn_of_extrapolation(dataset, rows_by_tile(dataset, new))
    return prediction


class TiledPrediction(Prediction):
    """``to_xarray()`` is lazy and keeps the grid's chunks. All else computes the whole map."""

    def __init__(self, mapper: Mapper, new: Any) -> None:
        grid = rasters.as_dataset(new).unify_chunks()
        grid = grid.chunk({name: grid.chunks.get(name, -1) for name in grid.sizes})
        vars(self).update(_mapper=mapper, _grid=grid, name=mapper.scale.name)
        # One cell shows at once whether the grid has what the model needs.
        vars(self)["_corner"] = grid.isel(dict.fromkeys(grid.sizes, slice(1))).compute()
        has_draws = len(thinned_draws(mapper.fitted, 4)) > 1
        mix = mapper.mix_for(mapper.read(self.probes() if has_draws else self._corner)[1])
        vars(self).update(_chosen=mix, parameter_sets=mix.size, monte_carlo_error=mix.error)

    _mapper: Mapper
    _grid: "xr.Dataset"
    _corner: "xr.Dataset"
    _chosen: Mix

    def __len__(self) -> int:
        return int(np.prod(list(self._grid.sizes.values())))

    def probes(self) -> "xr.Dataset":
        """A spread of the cells."""
        import xarray as xr

        sizes = rasters.sizes(self._grid)
        cells = np.unravel_index(spread(len(self), PROBES), tuple(sizes.values()))
        return self._grid.isel(
            {name: xr.Variable("_probe", at) for name, at in zip(sizes, cells, strict=True)}
        )

    @cached_property
    def _whole(self) -> Prediction:
        return self._mapper.predict(self._grid, self._chosen)

    @property
    def parts(self) -> Any:  # type: ignore[override]
        return self._whole.parts

    @property
    def layout(self) -> Any:  # type: ignore[override]
        return self._whole.layout

    def to_xarray(
        self, *, quantiles: ArrayLike = (), thresholds: ArrayLike = (), moments: bool | None = None
    ) -> "xr.Dataset":
        """A lazy grid. Where a back-transform leaves no variance, pass ``moments=False``."""
        import dask
        import dask.array as da
        import xarray as xr

        grid, options = self._grid, (quantiles, thresholds, moments is not False)
        names = list(self._mapper.predict(self._corner, self._chosen).summaries(*options))
        dataset = self._mapper.problem.dataset
        given = dataset.coordinates.as_given(tables.as_frame(self._corner))
        used = [*given.names, *dataset.columns_read(covariates=self._mapper.target != "field")]
        used += dataset.auxiliary.factors
        dims = tuple(rasters.sizes(grid))
        chunks = tuple(grid.chunks[name] for name in dims)
        # What the grid lacks, each tile takes from the model's own rasters.
        grid = grid.assign({name: rasters.decoded(grid[name]) for name in grid.data_vars})
        columns = {
            name: _as_cells(grid[name].variable, grid)
            for name in used
            if name in grid.variables or name in dims
        }
        reference = rasters.georeference(self._grid)
        # Each worker gets the mapper once, and so factorises once.
        shared = dask.delayed(
            partial(_Tiler, self._mapper, self._chosen, list(columns), reference, options),
            name=f"mbgeo-{uuid.uuid4().hex}",
        )()
        stacked = da.map_blocks(
            _Tiler.__call__,
            shared,
            *columns.values(),
            new_axis=0,
            chunks=((len(names),), *chunks),
            meta=np.empty((0,) * (len(dims) + 1)),
        )
        result = xr.Dataset(
            {name: (dims, stacked[k]) for k, name in enumerate(names)}, coords=self._grid.coords
        )
        return rasters.georeferenced(result, given.names, given.crs)


def _as_cells(variable: "xr.Variable", grid: "xr.Dataset") -> Any:
    """A Dask array with the variable's value in every cell of the grid."""
    import dask.array as da

    chunked = variable.to_base_variable().chunk({name: grid.chunks[name] for name in variable.dims})
    sizes = rasters.sizes(grid)
    aligned = chunked.set_dims(list(sizes)).data
    return da.broadcast_to(aligned, tuple(sizes.values()), tuple(grid.chunks[n] for n in sizes))


class _Tiler:
    def __init__(
        self,
        mapper: Mapper,
        chosen: Mix,
        names: list[Hashable],
        reference: rasters.Georeference | None,
        options: tuple[Any, Any, bool],
    ) -> None:
        self.mapper, self.chosen, self.names, self.options = mapper, chosen, names, options
        self.reference = reference

    def __call__(self, *columns: Any) -> Floats:
        table = {name: column.ravel() for name, column in zip(self.names, columns, strict=True)}
        frame = tables.with_georeference(pd.DataFrame(table), self.reference)
        with one_at_a_time():
            found = self.mapper.predict(frame, self.chosen).summaries(*self.options)
        return np.reshape(list(found.values()), (-1, *columns[0].shape))
