"""The columns of a table that a kernel reads, beside the coordinates."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats, Ints
from mbgeo.data import formula as formulas
from mbgeo.data import smooths, tables, times
from mbgeo.data.coordinates import Coordinates
from mbgeo.data.formula import Formula
from mbgeo.errors import DataError, ModelError, listing
from mbgeo.kernels.locations import TIME, Axes, Covariate, Locations

_CONTEXT = {"s": smooths.small_smooth}


class Scale(NamedTuple):
    """What the data fix of an axis, such as time."""

    kind: str
    origin: float  # just before the data, as an unbounded variogram needs


class Columns(NamedTuple):
    """The design of a ``Varying``: centred columns, and then the offset."""

    formula: Formula
    kept: Flags  # all but the intercept, which is the parameter's level
    centre: Floats

    @classmethod
    def of(cls, text: str, frame: pd.DataFrame) -> "Columns":
        formula = Formula.parse(f"0 {text}", frame, _CONTEXT)
        if formula.random:
            raise ModelError(f"{text!r} cannot hold random effects: write C(name) instead.")
        formula = formula.learn_levels(frame, np.ones(len(frame), dtype=bool))
        formula, design = formula.design(*_inputs(formula, frame))
        if formula.right_mixes_rows(_inputs(formula, frame)[0], len(frame)):
            raise ModelError(f"A term of {text!r} depends on the other rows: use center().")
        kept = np.array([name != "Intercept" for name in formula.names], dtype=bool)
        columns = design.matrix[:, kept]
        centred = (columns - columns.mean(axis=0)) / (
            np.abs(columns).max(axis=0, initial=0) + 1e-300
        )
        if (
            columns.size
            and np.linalg.svd(centred, compute_uv=False)[-1] < 1e-11 * len(frame) ** 0.5
        ):
            raise DataError(
                f"The columns of {text!r} are collinear, or one is constant. The parameter's own "
                "level is its intercept."
            )
        return cls(formula, kept, columns.mean(axis=0))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(np.array(self.formula.names, dtype=object)[self.kept])

    def __call__(self, frame: pd.DataFrame) -> Floats:
        if not len(frame):
            return np.empty((0, len(self.centre) + 1))
        matrix, offset = self.formula.design(*_inputs(self.formula, frame))[1]
        return np.c_[matrix[:, self.kept] - self.centre, offset]


def _inputs(formula: Formula, frame: pd.DataFrame) -> tuple[dict[str, Any], pd.Index, Flags]:
    everyone = np.ones(len(frame), dtype=bool)
    inputs = {
        one.alias: formulas.select(one, formulas.read(one, frame)[0], everyone)
        for one in formula.covariates
    }
    return inputs, frame.index, everyone


@dataclass(frozen=True)
class KernelColumns:
    """Each covariate's key names its array in ``Rows.extras``, and what was ``learnt`` of it."""

    covariates: tuple[Covariate, ...] = ()
    learnt: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, covariates: Iterable[Covariate], time: Hashable | None) -> "KernelColumns":
        """Time comes first. A kernel ``on`` that column by its name is on time."""
        tables.check_column_name("time", time)
        found = {} if time is None else {TIME: Covariate(time, TIME)}
        for one in covariates:
            if one.kind != "axis" or one.column != time:
                found.setdefault(one.key, one)
        return cls(tuple(found.values()))

    def __bool__(self) -> bool:
        return bool(self.covariates)

    def of_kind(self, *kinds: str) -> list[Covariate]:
        return [one for one in self.covariates if one.kind in kinds]

    @property
    def time(self) -> Hashable | None:
        return next((one.column for one in self.of_kind(TIME)), None)

    def names(self, available: Iterable[Hashable] = (), among: Any = None) -> list[Hashable]:
        """The columns that are needed. Those of formulas not yet learnt must be ``available``."""
        found: list[Hashable] = []
        for one in self.covariates if among is None else among:
            if one.kind != "design":
                found.append(one.column)
            elif one.key in self.learnt:
                found += [variable.column for variable in self.learnt[one.key].formula.covariates]
            else:
                found += formulas.columns_in(f"0 {one.column}", available, _CONTEXT)
        return list(dict.fromkeys(found))

    def learn(self, frame: pd.DataFrame) -> "KernelColumns":
        """From complete rows."""
        learnt: dict[str, Any] = {}
        for one in self.covariates:
            if one.kind == "design":
                table = frame if one.table is None else one.table.frame
                table = table.dropna(subset=self.names(table.columns, [one]))
                learnt[one.key] = Columns.of(str(one.column), table)
            elif one.kind == "levels":
                learnt[one.key] = tables.levels_of(tables.column(frame, one.column))
            elif one.kind != "values":
                days, kind = times.as_days(tables.column(frame, one.column))
                learnt[one.key] = Scale(kind, days.min() - 0.37 * np.ptp(days))
        return replace(self, learnt=learnt)

    def read(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """Of complete rows."""
        return {one.key: self._read(one, frame) for one in self.covariates}

    def _read(self, covariate: Covariate, frame: pd.DataFrame) -> Floats:
        learnt: Any = self.learnt.get(covariate.key)
        if covariate.kind == "design":
            return learnt(frame)
        values = tables.column(frame, covariate.column)
        if covariate.kind == "levels":
            return tables.level_codes(values, learnt, extend=True)
        if covariate.kind != "values":
            return times.read(values, learnt.kind)
        if tables.is_label(values):
            raise DataError(
                f"by= takes numbers, but {covariate.column!r} holds labels such as "
                f"{listing(values.unique()[:3])}. For a field for each level, use within=."
            )
        return tables.as_numbers(values)

    def axes(self, coordinates: Coordinates) -> Axes:
        designs = {one.key: self.learnt[one.key].names for one in self.of_kind("design")}
        others = tuple(one.column for one in self.of_kind(TIME, "axis"))
        has_time = self.time is not None
        return Axes(coordinates.dimension, coordinates.geographic, others, has_time, designs)

    def locate(
        self, points: Floats, stratum: Ints | None, extras: dict[str, Any], sites: Floats
    ) -> Locations:
        """Levels are numbered in units past any distance among ``sites``, to find neighbours."""
        if not self:
            return Locations.of(points, stratum)
        further = [
            extras[one.key] - self.learnt[one.key].origin for one in self.of_kind(TIME, "axis")
        ]
        columns = {one.key: extras[one.key] for one in self.of_kind("values", "design")}
        for one in self.of_kind("levels"):
            columns[one.key] = extras[one.key] * (4 * np.ptp(sites, axis=0).sum() or 1.0)
        return Locations.of(np.column_stack([points, *further]), stratum, columns=columns or None)
