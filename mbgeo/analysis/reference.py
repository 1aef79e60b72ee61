"""The trend at chosen values of some covariates, averaged over the others.

As for the estimated marginal means of R's emmeans, the other factors' levels count alike, and the
other numeric covariates stay at their means. Offsets are left out.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.data import tables
from mbgeo.data.dataset import TrendPart
from mbgeo.data.formula import Formula, Variable, read, select
from mbgeo.errors import ModelError, TooLargeError, suggestion
from mbgeo.problems.problem import Problem

_MOST_ROWS = 2_000_000


@dataclass(frozen=True)
class Reference:
    """For one stratum or variable, if the model has several."""

    problem: Problem
    part: TrendPart

    @classmethod
    def holding(cls, problem: Problem, wanted: Any) -> tuple["Reference", list[Hashable]]:
        """The part of the trend that has some covariates or a term, and the columns meant."""
        names = list(wanted) if isinstance(wanted, list | tuple) else [wanted]
        references = [cls(problem, part) for part in problem.dataset.parts_of_trend]
        each = [reference.names for reference in references]
        for name in names:
            if not any(_plain(name) in map(_plain, known) for known in each):
                listed = [name for known in each for name in known]
                advice = suggestion(name, listed) if listed else "It is constant."
                raise ModelError(f"The trend has no covariate or term {name!r}. {advice}")
        for reference, known in zip(references, each, strict=True):
            meant = {_plain(name): columns for name, columns in known.items()}
            if names and all(_plain(name) in meant for name in names):
                columns = (column for name in names for column in meant[_plain(name)])
                return reference, list(dict.fromkeys(columns))
        raise ModelError("Name one or more covariates, of one stratum or variable.")

    @property
    def formula(self) -> Formula:
        return self.part.dataset.formula

    def _used_in(self, code: str) -> list[Variable]:
        used = [variable for variable in self.formula.covariates if variable.alias in code]
        return sorted(used, key=lambda variable: code.index(variable.alias))

    @property
    def names(self) -> dict[str, list[Hashable]]:
        """Each way to name some covariates: as a column, or as a term."""
        found: dict[str, list[Hashable]] = {}
        for column in self.formula.columns:
            used = [variable.column for variable in self._used_in(":".join(column.factors))]
            found |= {str(name): [name] for name in used}
            found |= {column.term: list(dict.fromkeys(used))} if used else {}
        return {self.part.prefix + name: columns for name, columns in found.items()}

    def column(self, name: Any) -> Hashable:
        """A further covariate, whose name needs no prefix."""
        known = {key.removeprefix(self.part.prefix): each for key, each in self.names.items()}
        if len(found := known.get(str(name).removeprefix(self.part.prefix), [])) != 1:
            raise ModelError(f"The trend has no covariate {name!r}. {suggestion(name, known)}")
        return found[0]

    def levels(self, column: Hashable) -> tuple[Any, ...]:
        """Those of a factor, and none for a numeric covariate."""
        own = (variable for variable in self.formula.covariates if variable.column == column)
        return max((variable.levels for variable in own), key=len)

    def smoothed_by(self, columns: Sequence[Hashable]) -> list[Hashable]:
        """The factors by which a smooth of these columns differs."""
        smooths = {c.factors[0] for c in self.formula.columns if c.is_smooth}
        each = [[variable.column for variable in self._used_in(code)] for code in sorted(smooths)]
        found = (name for used in each if used[0] in columns for name in used if self.levels(name))
        return [name for name in dict.fromkeys(found) if name not in columns]

    def observed(self, column: Hashable) -> Any:
        """A covariate's values in this part's rows."""
        dataset = self.part.dataset
        own = sorted(
            (v for v in self.formula.covariates if v.column == column), key=lambda v: v.is_factor
        )
        values = dataset.rows.inputs[own[-1].alias]
        return values[self.part.rows] if dataset is self.problem.dataset else values

    def weights(self, chosen: pd.DataFrame, at: Mapping[Any, Any] | None = None) -> Floats:
        """For each row of chosen values, the weights of the coefficients that give the trend."""
        chosen = chosen.copy()
        for name, value in (at or {}).items():
            if (column := self.column(name)) not in chosen:
                if np.ndim(value):
                    raise ModelError(f"at= takes one value of {name!r}, unless by= names it.")
                chosen[column] = value
        by_others: dict[tuple[Hashable, ...], list[int]] = {}
        for k, own in enumerate(self.formula.columns):  # each term is averaged over its own factors
            used = dict.fromkeys(v.column for v in self._used_in(":".join(own.factors)))
            others = tuple(name for name in used if name not in chosen and self.levels(name))
            by_others.setdefault(others, []).append(k)
        found = np.zeros((len(chosen), len(self.problem.mean.names)))
        for others, columns in by_others.items():
            crossed = crossing({name: self.levels(name) for name in others}, chosen)
            design = self._design(crossed)[:, columns].reshape(len(chosen), -1, len(columns))
            found[:, self.part.columns.start + np.array(columns)] = design.mean(axis=1)
        return found

    def _design(self, table: pd.DataFrame) -> Floats:
        table, everyone = table.copy(), np.ones(len(table), dtype=bool)
        for name in dict.fromkeys(variable.column for variable in self.formula.covariates):
            if name not in table:
                levels = self.levels(name)
                table[name] = [levels[0]] * len(table) if levels else self.observed(name).mean()
        inputs = {}
        for variable in self.formula.covariates:
            values, present = read(variable, table)
            if not present.all():
                raise ModelError(f"at= needs a value of {variable.column!r}.")
            inputs[variable.alias] = select(variable, values, everyone)
        return self.formula.design(inputs, table.index, everyone)[1].matrix


def crossing(values: Mapping[Hashable, Any], start: pd.DataFrame | None = None) -> pd.DataFrame:
    """Each row of ``start`` with each combination of some values; the last vary fastest."""
    table = pd.DataFrame(index=[0]) if start is None else start
    for name, each in values.items():
        if len(table) * len(each) > _MOST_ROWS:
            raise TooLargeError(
                f"The levels of these factors have over {_MOST_ROWS:,} combinations."
            )
        column = pd.Series(list(each), dtype=None if tables.is_numeric(pd.Series(each)) else object)
        table = table.iloc[np.arange(len(table)).repeat(len(each))].reset_index(drop=True)
        table[name] = np.resize(column.to_numpy(), len(table))
    return table


def _plain(name: Any) -> str:
    return str(name).replace(" ", "").replace("`", "")
