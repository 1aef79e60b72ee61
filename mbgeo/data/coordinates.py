"""Coordinate columns become points whose Euclidean distances are the model's."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.data import tables
from mbgeo.errors import DataError, ModelError, listing
from mbgeo.kernels.base import Kernel

Coords: TypeAlias = str | Sequence[Hashable] | None

EARTH_RADIUS_KM = 6371.0088
_LONGITUDE = re.compile(r"(?i)(.*[\W_]|decimal)?(lon|long|lng|longitude)([\W_].*)?")
_LATITUDE = re.compile(r"(?i)(.*[\W_]|decimal)?(lat|latitude)([\W_].*)?")


@dataclass(frozen=True)
class Coordinates:
    names: tuple[Hashable, ...]
    geographic: bool = False

    @classmethod
    def of(cls, frame: pd.DataFrame, coords: Any, crs: str | None) -> "Coordinates":
        names = ["x", "y"] if coords is None else list(coords) if np.ndim(coords) == 1 else [coords]
        if (
            not all(isinstance(name, Hashable) for name in names)
            or not 1 <= len(set(names)) == len(names) <= 3
        ):
            raise ModelError("coords must be the names of 1 to 3 different columns, in order.")
        for name in names:
            if name not in frame.columns:
                error = tables.missing_column(frame.columns, name)
                raise DataError(f"{error} Name the coordinate columns with coords=.")
        longitudes = [bool(_LONGITUDE.fullmatch(str(name))) for name in names]
        latitudes = [bool(_LATITUDE.fullmatch(str(name))) for name in names]
        if crs is None and any(longitudes) and any(latitudes):
            raise ModelError(
                f"{listing(names)} look like longitude and latitude. Pass crs='EPSG:4326' for "
                "distances on the globe, or crs='planar' to use the numbers as they are."
            )
        crs = "planar" if crs is None else {"4326": "EPSG:4326"}.get(str(crs), str(crs))
        if crs not in ("planar", "EPSG:4326"):
            raise ModelError(f"crs is 'EPSG:4326', or 'planar' for any projection, not {crs!r}.")
        if crs != "planar" and (len(names) != 2 or latitudes[0] or longitudes[1]):
            raise ModelError("With crs='EPSG:4326', coords must be longitude, then latitude.")
        return cls(tuple(names), crs != "planar")

    @property
    def dimension(self) -> int:
        """That of the space in which distances are measured."""
        return 3 if self.geographic else len(self.names)

    @property
    def distance_label(self) -> str:
        return "distance (km)" if self.geographic else "distance"

    def read(self, frame: pd.DataFrame) -> Floats:
        values = np.column_stack([tables.as_numbers(tables.column(frame, n)) for n in self.names])
        if self.geographic and (outside := (np.abs(values) > (360, 90)).any(axis=1)).any():
            raise DataError(
                f"{listing(self.names)} are not degrees of longitude and latitude in "
                f"{tables.rows_where(frame.index, outside)}."
            )
        return values

    def embed(self, values: Floats) -> Floats:
        """Points in space: on the globe, straight lines between them are chords in kilometres."""
        if not self.geographic:
            return values
        # One place must be one point, on the date line and at the poles too.
        longitude, latitude = np.radians(values[:, 0] % 360), np.radians(values[:, 1])
        ring = np.where(np.abs(values[:, 1]) == 90, 0, np.cos(latitude))
        axes = ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)
        return EARTH_RADIUS_KM * np.column_stack(axes)

    def admit(self, kernel: Kernel) -> Kernel:
        """The kernel for this space, if it is valid here."""
        if not isinstance(kernel, Kernel):
            raise ModelError(
                f"kernel must be one such as mbgeo.Matern(smoothness=1.5), not {kernel!r}."
            )
        if kernel.is_anisotropic:
            self.require_planar("Anisotropy")
        return kernel.in_dimension(self.dimension)

    def require_planar(self, feature: str) -> None:
        if self.geographic:
            raise ModelError(
                f"{feature} is not defined for longitude and latitude. Project the coordinates "
                "first, for example to their UTM zone."
            )
