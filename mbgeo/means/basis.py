"""An orthonormal basis for the trend, so that no unit or origin of a covariate costs precision."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from mbgeo.arrays import Flags, Floats
from mbgeo.errors import DataError, listing

# Columns that agree to within a few roundings of their own size are collinear.
_ROUNDING = 64 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Basis:
    """Maps the user's columns X to ``(X - X @ centre) @ rotation``, orthonormal in training."""

    centre: Floats  # in the row of each intercept, the means of the columns that lie within it
    rotation: Floats
    to_coefficients: Floats  # turns coefficients of the basis into those of X
    log_volume: float  # log|X'X| / 2
    constant: Floats | None  # the coefficients of the basis that give 1, if any do

    @classmethod
    def of(cls, design: Floats, names: list[str]) -> "Basis":
        count, rank = design.shape
        centre = np.zeros((rank, rank))
        for k in (k for k, name in enumerate(names) if name.endswith("Intercept")):
            if (inside := design[:, k] == 1).any() and not design[~inside, k].any():
                within = ~design[~inside].any(axis=0) & ~centre.any(axis=0) & (np.arange(rank) > k)
                centre[k] = within * design[inside].mean(axis=0)
        uncentre = np.eye(rank) - centre
        orthonormal, triangle = np.linalg.qr(design - design @ centre)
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

    def beside(self, penalised: Flags) -> "Basis":
        """For a wider design, whose ``penalised`` columns stay as they are and come last."""
        if not (extra := int(penalised.sum())):
            return self
        back = np.argsort(np.argsort(penalised, kind="stable"))
        return Basis(
            np.pad(self.centre, (0, extra))[np.ix_(back, back)],
            block_diag(self.rotation, np.eye(extra))[back],
            block_diag(self.to_coefficients, np.eye(extra))[back],
            self.log_volume,
            None if self.constant is None else np.pad(self.constant, (0, extra)),
        )

    def __call__(self, design: Floats) -> Floats:
        return (design - design @ self.centre) @ self.rotation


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
