"""One netCDF file: a JSON manifest as an attribute, and its large arrays as variables."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from mbgeo.errors import FileError

FORMAT = 4
Arrays: TypeAlias = dict[str, np.ndarray]
PathLike: TypeAlias = str | os.PathLike[str]


def write(path: PathLike, manifest: Any, arrays: Arrays) -> None:
    """The file appears whole or not at all, so a failure leaves any earlier one as it was."""
    import xarray as xr

    target = Path(path).expanduser().resolve()
    variables = {
        name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
        for name, array in arrays.items()
    }
    dataset = xr.Dataset(variables, attrs={"mbgeo_format": FORMAT, "mbgeo": json.dumps(manifest)})
    checked = {name: {"fletcher32": True, "zlib": True, "complevel": 1} for name in arrays}
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} to save in.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".mbgeo") as folder:
        dataset.to_netcdf(draft := Path(folder, "draft.nc"), engine="h5netcdf", encoding=checked)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)


def read(path: PathLike) -> tuple[int, Any, Arrays]:
    """The format, the manifest and the arrays."""
    import xarray as xr

    with Path(path).expanduser().open("rb") as file:
        try:
            dataset = xr.load_dataset(file, engine="h5netcdf", decode_cf=False)
            version, manifest = dataset.attrs.get("mbgeo_format"), dataset.attrs.get("mbgeo")
        except Exception as error:  # HDF5 raises many kinds
            raise FileError(
                f"{str(path)!r} is not a netCDF-4 file, or is truncated or damaged: {error}"
            ) from None
    if not isinstance(version, int | np.integer) or not isinstance(manifest, str):
        raise FileError(f"{str(path)!r} is a netCDF file, but not one that mbgeo saved.")
    if version > FORMAT:
        raise FileError(
            f"{str(path)!r} has format {version}, from a newer mbgeo. This one reads up to format "
            f"{FORMAT}: upgrade it."
        )
    arrays = {str(name): array.values for name, array in dataset.items()}
    return int(version), json.loads(manifest), arrays
