"""The linear mean: which coefficients are known, estimated or given a normal prior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from scipy import linalg

from mbgeo.arrays import Flags, Floats, Ints
from mbgeo.data.formula import Column, Design
from mbgeo.errors import DataError, ModelError, suggestion
from mbgeo.means.basis import Basis
from mbgeo.solvers.low_rank import Intercepts


@dataclass(frozen=True)
class Mean:
    """Coefficients by name. ``spread`` is 0 for a known one, and infinite under a flat prior.

    The variances of a smooth's penalised coefficients are parameters instead. ``scattered`` has
    the groupings that an approximate solver takes as further columns of that kind.
    """

    names: list[str]
    columns: list[Column]
    centre: Floats
    spread: Floats
    basis: Basis
    scattered: tuple[Intercepts, ...] = ()

    @classmethod
    def of(cls, design: Design, names: list[str], columns: list[Column], settings: Any) -> "Mean":
        """``settings`` maps names to numbers or normal priors, or is one prior for them all."""
        fixed = [name for name, one in zip(names, columns, strict=True) if not one.is_penalised]
        if not isinstance(settings, Mapping):
            settings = {} if settings is None else _split(settings, fixed)
        for name in settings:
            if name in names and name not in fixed:
                raise ModelError(f"The prior of {name!r} is its smooth's: see variances=.")
            if name not in names:
                raise ModelError(
                    f"The trend has no coefficient {name!r}. {suggestion(name, names)}"
                )
        centre, spread = np.zeros(len(names)), np.full(len(names), np.inf)
        for name, setting in settings.items():
            centre[names.index(name)], spread[names.index(name)] = _belief(name, setting)
        return cls._over(design.matrix, names, columns, centre, spread)

    @classmethod
    def _over(
        cls, matrix: Floats, names: list[str], columns: list[Column], centre: Floats, spread: Floats
    ) -> "Mean":
        free = spread > 0
        if len(matrix) <= free.sum():
            raise DataError(
                f"There are fewer rows than parameters: {len(matrix)} row(s) for "
                f"{free.sum()} coefficient(s) and the covariance."
            )
        penalised = np.array([column.is_penalised for column in columns], dtype=bool)
        fixed = free & ~penalised
        basis = Basis.of(matrix[:, fixed], list(compress(names, fixed)))
        return cls(names, columns, centre, spread, basis.beside(penalised[free]))

    @property
    def is_penalised(self) -> Flags:
        return np.array([column.is_penalised for column in self.columns], dtype=bool)

    @property
    def is_smooth(self) -> Flags:
        return np.array([column.is_smooth for column in self.columns], dtype=bool)

    @property
    def terms(self) -> dict[str, Ints]:
        """The positions of each term's coefficients."""
        labels = np.array([column.term for column in self.columns], dtype=object)
        return {term: np.flatnonzero(labels == term) for term in dict.fromkeys(labels)}

    @property
    def smooths(self) -> dict[str, Ints]:
        return {term: own for term, own in self.terms.items() if self.columns[own[0]].is_smooth}

    def with_known(self, design: Design, known: dict[str, float]) -> "Mean":
        centre, spread = self.centre.copy(), self.spread.copy()
        for name, value in known.items():
            centre[self.names.index(name)], spread[self.names.index(name)] = value, 0
        return self._with(design.matrix, centre, spread)

    def _with(self, matrix: Floats, centre: Floats, spread: Floats) -> "Mean":
        mean = self._over(matrix, self.names, self.columns, centre, spread)
        return replace(mean, scattered=self.scattered)

    @property
    def free(self) -> Flags:
        return self.spread > 0

    @property
    def has_priors(self) -> bool:
        return bool(np.isfinite(self.spread[self.free]).any())

    def encode(self, design: Design) -> Design:
        """The basis of the unknown part of the trend, and the known part as an offset."""
        known = design.matrix[:, ~self.free] @ self.centre[~self.free]
        return Design(self.basis(design.matrix[:, self.free]), design.offset + known)

    def within(self, design: Design, rows: Flags) -> tuple["Mean", Flags]:
        """The trend of some rows, and which of all the rows it can predict.

        A coefficient that they cannot see, as of a level that they lack, is held at its centre.
        """
        fixed = np.s_[: (self.free & ~self.is_penalised).sum()]
        basis, spread = self.encode(design).matrix[:, fixed], self.spread.copy()
        sizes, directions = np.linalg.eigh(basis[rows].T @ basis[rows])
        blind = directions[:, sizes < 1e-12]
        if blind.size:
            weights = (
                self.basis.to_coefficients[:, fixed]
                @ blind
                * np.linalg.norm(design.matrix[:, self.free], axis=0)[:, None]
            )
            pivots = linalg.qr(weights[::-1].T, mode="r", pivoting=True)[1][: blind.shape[1]]
            spread[np.flatnonzero(self.free)[::-1][pivots]] = 0
        estimable = np.linalg.norm(basis @ blind, axis=1) <= 1e-6 * np.linalg.norm(basis, axis=1)
        return self._with(design.matrix[rows], self.centre, spread), estimable

    def coefficients(self, in_basis: Floats) -> Floats:
        """All of the user's coefficients, from those of the basis along the last axis."""
        result = np.broadcast_to(self.centre, (*in_basis.shape[:-1], len(self.names))).copy()
        result[..., self.free] = in_basis @ self.basis.to_coefficients.T
        return result

    def in_basis(self, coefficients: Floats) -> Floats:
        """Undo ``coefficients``."""
        return np.linalg.solve(self.basis.to_coefficients, coefficients[..., self.free].mT).mT

    @property
    def from_basis(self) -> Floats:
        """How all of the user's coefficients follow those of the basis."""
        mapping = np.zeros((len(self.names), self.free.sum()))
        mapping[self.free] = self.basis.to_coefficients
        return mapping

    def covariance(self, in_basis: Floats) -> Floats:
        return self.from_basis @ in_basis @ self.from_basis.T

    def prior_rows(self, baseline: Floats) -> Floats:
        """Normal priors as extra observations of variance 1: rows of ``[basis, response]``.

        ``baseline`` holds the coefficients of the basis that centring took out of the response.
        """
        spread, centre = self.spread[self.free], self.centre[self.free]
        mapping = self.basis.to_coefficients
        rows = np.column_stack([mapping, centre - mapping @ baseline]) / spread[:, None]
        return rows[np.isfinite(spread)]


def _split(setting: Any, names: list[str]) -> dict[str, Any]:
    if type(setting).__name__ != "Normal" or setting.shape() not in ((), (len(names),)):
        raise ModelError(
            "coefficients must be a dict by name, or a numpyro Normal with one value or one "
            f"for each of {names}."
        )
    centres, spreads = (np.broadcast_to(v, len(names)) for v in (setting.loc, setting.scale))
    return {n: type(setting)(c, s) for n, c, s in zip(names, centres, spreads, strict=True)}


def _belief(name: str, setting: Any) -> tuple[float, float]:
    if type(setting).__name__ == "Normal" and setting.shape() == ():
        return float(setting.loc), float(setting.scale)
    value = np.asarray(setting) if np.isscalar(setting) or hasattr(setting, "dtype") else None
    if value is None or value.ndim or value.dtype.kind not in "fiu" or not np.isfinite(value):
        raise ModelError(
            f"The coefficient {name!r} must be a finite number or a numpyro Normal, which can be "
            f"integrated out, not {setting!r}."
        )
    return float(value), 0.0
