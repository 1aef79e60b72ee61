"""An orthonormal basis for the trend, so that no unit or origin of a covariate costs precision."""

from dataclasses import dataclass

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.errors import DataError, listing

# Columns that agree to within a few roundings of their own size are collinear.
_ROUNDING = 64 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Basis:
    """Maps the user's columns X to ``(X - centre) @ rotation``, orthonormal in training."""

    centre: Floats
    rotation: Floats
    to_coefficients: Floats  # turns coefficients of the basis into those of X
    log_volume: float  # log|X'X| / 2
    constant: Floats | None  # the coefficients of the basis that give 1, if any do

    @classmethod
    def of(cls, design: Floats, names: list[str]) -> "Basis":
        count, rank = design.shape
        centre, uncentre = np.zeros(rank), np.eye(rank)
        if len(intercept := np.flatnonzero((design == 1).all(axis=0))):
            centre = design.mean(axis=0)
            centre[intercept[0]] = 0
            uncentre[intercept[0]] -= centre
        orthonormal, triangle = np.linalg.qr(design - centre)
        _require_independent(triangle / np.maximum(np.linalg.norm(design, axis=0), 1e-300), names)
        rotation = np.linalg.inv(triangle)
        ones = orthonormal.sum(axis=0)
        return cls(
            centre,
            rotation,
            uncentre @ rotation,
            float(np.log(np.abs(triangle.diagonal())).sum()),
            ones if ones @ ones > count * (1 - 1e-10) else None,
        )

    def __call__(self, design: Floats) -> Floats:
        return (design - self.centre) @ self.rotation


def _require_independent(triangle: Floats, names: list[str]) -> None:
    if not names:
        return
    _, sizes, directions = np.linalg.svd(triangle)
    if sizes[-1] < _ROUNDING:
        involved = [name for name, w in zip(names, directions[-1], strict=True) if abs(w) > 1e-8]
        raise DataError(
            f"The trend's columns are collinear: {listing(involved)} is constant or follows from "
            "the others. Drop a term, or write high powers of a coordinate as poly(x, 3)."
        )
