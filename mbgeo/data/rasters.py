"""xarray grids as rioxarray and the CF conventions describe them: bands, nodata and a CRS."""

import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mbgeo.data.crs import LATITUDE, LONGITUDE, Crs
from mbgeo.errors import DataError, listing
from mbgeo.extras import require

if TYPE_CHECKING:
    import xarray as xr

_CRS_KEYS = ("spatial_ref", "crs_wkt", "grid_mapping_name")
_NODATA_KEYS = ("_FillValue", "missing_value", "nodata")
_UNNAMED = "band_data"  # as xarray calls the contents of a GeoTIFF


class Georeference(NamedTuple):
    """A grid's east and north coordinates, and its CRS as it states it, if it does."""

    axes: tuple[Hashable, Hashable]
    crs: str

    @property
    def looks_geographic(self) -> bool:
        return bool(LONGITUDE.fullmatch(str(self.axes[0])))


def as_dataset(grid: Any) -> "xr.Dataset":
    """A grid with a variable for each band. No values are read."""
    if not isinstance(grid, Mapping):
        grid = grid.to_dataset(name=grid.name or _UNNAMED).assign_attrs(grid.attrs)
    grid = grid.set_coords(_grid_mapping(grid) or [])
    if not _axes(grid):
        return grid
    variables: dict[Hashable, Any] = {}
    for name, variable in grid.data_vars.items():
        # A band that was selected from a file's still has the attributes of them all.
        selected = "band" in variable.coords and "band" not in variable.dims
        if selected and (name == _UNNAMED or {"scales", "offsets"} & set(variable.attrs)):
            variable = variable.expand_dims("band")
        if "band" in variable.dims:
            variables |= _bands(name, variable)
            continue
        variables[name] = variable
        described = variable.attrs.get("long_name")
        if isinstance(described, str) and re.fullmatch(r"band_(\d+|data)", str(name)):
            variables.setdefault(described, variable)
    rest = grid.drop_vars(list(grid.data_vars)).drop_vars("band", errors="ignore")
    rest = rest.drop_dims("band", errors="ignore")
    return rest.assign(variables)


def _bands(name: Hashable, stack: "xr.DataArray") -> dict[Hashable, "xr.DataArray"]:
    labels = stack["band"].values.tolist()

    def per_band(key: str) -> list[Any]:
        """An attribute that lists the file's bands, of which these may be some."""
        listed = np.ravel(stack.attrs.get(key, ())).tolist()
        if set(labels) <= set(range(1, len(listed) + 1)):
            return [listed[int(label) - 1] for label in labels]
        return listed if len(listed) == len(labels) else [None] * len(labels)

    if all(isinstance(label, str) for label in labels):
        names = labels
    elif len(labels) == 1 and name != _UNNAMED:
        names = [name]
    else:
        stem = "band" if name == _UNNAMED else name
        names = [
            text or f"{stem}_{k}" for text, k in zip(per_band("long_name"), labels, strict=True)
        ]
    if len(set(names)) < len(names):
        raise DataError(f"Bands share a name: {listing(names)}. Use assign_coords(band=[...]).")
    bands = [stack.isel(band=k, drop=True) for k in range(len(names))]
    for key, plural in {"scale_factor": "scales", "add_offset": "offsets"}.items():
        bands = [
            band if value is None else band.assign_attrs({key: value})
            for band, value in zip(bands, per_band(plural), strict=True)
        ]
    return dict(zip(names, bands, strict=True))


def sizes(grid: "xr.Dataset") -> dict[Hashable, int]:
    """The dimensions in the order of the values, which that of the coordinates need not be."""
    widest = max((variable.dims for variable in grid.data_vars.values()), key=len, default=())
    order = widest if len(widest) == len(grid.sizes) else grid.sizes
    return {name: grid.sizes[name] for name in order}


def decoded(variable: "xr.DataArray") -> "xr.DataArray":
    """Values with NaN for nodata, and with any scale and offset that is still to be applied."""
    attrs = variable.attrs
    if variable.dtype.kind not in "fiu":
        return variable
    nodata = np.array([v for key in _NODATA_KEYS for v in np.ravel(attrs.get(key, ()))], float)
    if variable.dtype.kind == "f":
        with np.errstate(over="ignore"):
            nodata = nodata.astype(variable.dtype)
    if not np.isnan(nodata).all():
        variable = variable.where(~variable.isin(nodata))
    scale, offset = attrs.get("scale_factor", 1), attrs.get("add_offset", 0)
    if (scale, offset) != (1, 0):
        variable = variable.astype(float) * scale + offset
    return variable.drop_attrs(deep=False)


def georeference(grid: "xr.Dataset") -> Georeference | None:
    axes, name = _axes(grid), _grid_mapping(grid)
    if axes is None:
        if name and {"x", "y"} <= set(grid.sizes):
            raise DataError(
                "The raster has no x and y coordinates, as when it is rotated. Make it north-up "
                "with raster.rio.reproject(raster.rio.crs)."
            )
        return None
    if name is None:
        return Georeference(axes, str(grid.attrs.get("crs", "")))
    attrs = grid[name].attrs
    wkt = attrs.get("spatial_ref") or attrs.get("crs_wkt")
    return Georeference(axes, wkt or require("pyproj", "gis").CRS.from_cf(attrs).to_wkt())


def _grid_mapping(grid: "xr.Dataset") -> Any:
    """The name of the scalar variable that holds the CRS, if there is one."""
    for name, variable in grid.variables.items():
        if not variable.ndim and any(key in variable.attrs for key in _CRS_KEYS):
            return name
    return None


def _axes(grid: "xr.Dataset") -> tuple[Hashable, Hashable] | None:
    def find(letter: str, pattern: re.Pattern[str]) -> list[Hashable]:
        lettered = [
            name
            for name, axis in grid.coords.items()
            if letter in (str(name).upper(), axis.attrs.get("axis"))
            or axis.attrs.get("standard_name") == f"projection_{letter.lower()}_coordinate"
        ]
        return lettered or [name for name in grid.coords if pattern.fullmatch(str(name))]

    east, north = find("X", LONGITUDE), find("Y", LATITUDE)
    return (east[0], north[0]) if east and north else None


def georeferenced(result: "xr.Dataset", axes: tuple[Hashable, ...], crs: Crs) -> "xr.Dataset":
    """A result on a grid, ready for ``rio.to_raster``, in its own CRS or else in ``crs``."""
    if (name := _grid_mapping(result)) and (own := _axes(result)):
        axes = own
        result = result.transpose(..., *axes[::-1], missing_dims="ignore")
    elif crs.is_known and len(axes) > 1 and set(axes[:2]) <= set(result.coords):
        name = "spatial_ref"
        attrs = {"crs_wkt": crs.text, "spatial_ref": crs.text}
        result = result.assign_coords({name: ((), 0, attrs)})
    else:
        return result
    result = result.assign_coords(
        {axis: result[axis].assign_attrs(axis=to) for axis, to in zip(axes, "XY", strict=False)}
    )
    for variable in result.data_vars.values():
        variable.encoding["grid_mapping"] = name
        if variable.dtype.kind == "f":
            variable.encoding["_FillValue"] = np.nan
    return result
