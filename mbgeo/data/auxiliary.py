"""Columns outside the formula that say how rows were measured: groups, trials and censoring.

The columns that a kernel reads are here too.
"""

import numbers
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats, Ints
from mbgeo.data import censoring, random_terms, tables
from mbgeo.data.formula import Formula, Variable
from mbgeo.data.kernel_columns import KernelColumns
from mbgeo.errors import DataError, ModelError

# Keys of ``Rows.extras``.
SAMPLE = "sample"  # rows with the same number are one sample, and may share their errors
GROUPS = "groups"  # a column of level numbers for each grouping
SLOPES = "slopes"  # a column for each of the formula's random slopes
TRIALS = "trials"
LIMITS = "limits"  # the lower and upper end of each value, which are equal for a measured one


class Grouping(NamedTuple):
    """Random effects, one for each combination of the levels of some columns."""

    name: Hashable
    columns: tuple[Hashable, ...]
    slope: int | None = None  # a column of ``SLOPES``; none for intercepts
    levels: tuple[Any, ...] = ()

    def labels(self, frame: pd.DataFrame) -> pd.Series:
        first, *others = each = [tables.column(frame, name) for name in self.columns]
        if not others:
            return first
        names = (values.astype(object).map(tables.level_name) for values in each)
        combined = pd.Series(list(zip(*names, strict=True)), frame.index, object, self.name)
        return combined.where(np.logical_and.reduce([values.notna() for values in each]))

    def numbers(self, frame: pd.DataFrame) -> Ints:
        """Those past the known levels are new groups: one for each new label and for each gap."""
        codes = np.full(len(frame), -1)
        if all(name in frame.columns for name in self.columns):
            codes = tables.level_codes(self.labels(frame), self.levels, extend=True)
        return np.where(codes < 0, len(self.levels) + len(frame) + np.arange(len(frame)), codes)


@dataclass(frozen=True)
class Auxiliary:
    groups: tuple[Grouping, ...] = ()
    trials: Hashable | None = None  # a column, or one number for all rows
    censored: Hashable | None = None  # a column of sides, or a pair of columns of limits
    of_kernel: KernelColumns = field(default_factory=KernelColumns)

    @classmethod
    def of(
        cls,
        groups: list[Hashable],
        trials: Any,
        censored: Any,
        of_kernel: KernelColumns | None = None,
    ) -> "Auxiliary":
        censored = tuple(censored) if isinstance(censored, list) else censored
        for option, names in {"groups": groups, "trials": [trials], "censored": [censored]}.items():
            for name in names:
                tables.check_column_name(option, name)
        if isinstance(censored, tuple) and len(censored) != 2:
            raise ModelError("censored names one column of sides, or a lower and an upper limit.")
        return cls(
            tuple(Grouping(name, (name,)) for name in groups),
            trials,
            censored,
            of_kernel or KernelColumns(),
        )

    def with_terms_of(self, formula: Formula, columns: Iterable[Hashable]) -> "Auxiliary":
        """With the formula's random terms after its own groups."""
        by_name, slopes = (
            {str(name): name for name in columns},
            random_terms.slopes_of(formula.random),
        )
        added = (
            Grouping(
                term.name,
                tuple(by_name.get(name, name) for name in term.columns),
                None if term.slope is None else slopes.index(term.slope),
            )
            for term in formula.random
        )
        return replace(self, groups=(*self.groups, *added))

    @property
    def factors(self) -> list[Hashable]:
        """The columns that hold labels."""
        own = [one.column for one in self.of_kernel.of_kind("levels")]
        return [name for group in self.groups for name in group.columns] + own

    @property
    def columns(self) -> list[Hashable]:
        limits = self.censored if isinstance(self.censored, tuple) else (self.censored,)
        trials = [] if self._has_one_size else [self.trials]
        return [*self.factors, *trials, *limits]

    def presence(
        self, frame: pd.DataFrame, *, training: bool, observed: bool
    ) -> dict[Hashable, Flags]:
        """Where each needed column has a value. A new row without a group is of a new one."""
        names = [name for group in self.groups for name in group.columns] * training
        names += self.of_kernel.names(frame.columns)
        if self.trials is not None and not self._has_one_size and observed:
            names.append(self.trials)
        return {name: tables.column(frame, name).notna().to_numpy() for name in names}

    @property
    def _has_one_size(self) -> bool:
        """Whether ``trials`` is one number for all rows."""
        return isinstance(self.trials, numbers.Real)

    def learn_levels(self, frame: pd.DataFrame, kept: Flags) -> "Auxiliary":
        groups = (
            g._replace(levels=(*tables.levels_of(g.labels(frame)[kept]),)) for g in self.groups
        )
        of_kernel = self.of_kernel.learn(frame[kept]) if self.of_kernel else self.of_kernel
        return replace(self, groups=tuple(groups), of_kernel=of_kernel)

    def read(self, frame: pd.DataFrame, kept: Flags) -> dict[str, Any]:
        extras = {}
        if self.groups:
            extras[GROUPS] = np.column_stack([g.numbers(frame)[kept] for g in self.groups])
        if self.of_kernel:
            extras |= self.of_kernel.read(frame[kept])
        if self._has_one_size:
            extras[TRIALS] = np.full(kept.sum(), self.trials, dtype=float)
        elif self.trials in frame.columns:
            extras[TRIALS] = tables.as_numbers(tables.column(frame, self.trials))[kept]
        return extras

    def fill_response(self, frame: pd.DataFrame, formula: Formula) -> None:
        """Where two columns give limits, put one of them in the response's column."""
        if isinstance(self.censored, tuple):
            lower, upper = self._ends(frame)
            column, limit = _only_variable(formula).column, np.where(np.isnan(upper), lower, upper)
            given = np.isnan(limit)
            limit[given] = tables.as_numbers(tables.column(frame, column)[given])
            frame[column] = limit

    def _ends(self, frame: pd.DataFrame) -> Floats:
        assert isinstance(self.censored, tuple)
        lower, upper = (
            tables.as_numbers(tables.column(frame, name).replace(open_end, np.nan))
            for name, open_end in zip(self.censored, (-np.inf, np.inf), strict=True)
        )
        if (lower > upper).any():
            rows = tables.rows_where(frame.index, lower > upper)
            raise DataError(f"The lower limit lies above the upper one in {rows}.")
        return np.array([lower, upper])

    def limits(
        self, frame: pd.DataFrame, kept: Flags, formula: Formula, inputs: dict[str, Any]
    ) -> Floats:
        """The ends of each value on the scale of the formula's left side, perhaps infinite."""
        response = formula.response(inputs, frame.index, kept)
        if isinstance(self.censored, tuple):
            alias, ends = _only_variable(formula).alias, self._ends(frame)[:, kept]
            open_ended = np.isnan(ends) & ~np.isnan(ends[::-1])
            lower, upper = (
                formula.response(
                    {alias: np.where(np.isnan(end), inputs[alias], end)}, frame.index, kept
                )
                for end in ends
            )
        else:
            sides, lower, upper = censoring.read(frame, self.censored, kept), response, response
            open_ended = np.array([sides == censoring.LEFT, sides == censoring.RIGHT])
        outward = np.array([[-np.inf], [np.inf]])
        if len(used := formula.left_variables) == 1:  # a left side like 1 / z swaps the ends
            nudged = inputs[used[0].alias] * (1 - 1e-9)
            change = response - formula.response({used[0].alias: nudged}, frame.index, kept)
            outward *= -1 if (change @ np.sign(nudged)) < 0 else 1
        return np.sort(np.where(open_ended, outward, [lower, upper]).T, axis=1)


def _only_variable(formula: Formula) -> Variable:
    if len(used := formula.left_variables) != 1:
        raise ModelError("With two columns of limits, the left side must use one column only.")
    return used[0]
