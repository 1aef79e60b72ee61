"""Several variables as one data set, whose strata they are."""

import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from mbgeo.arrays import Floats, Ints, first_matches, numbered
from mbgeo.data import tables
from mbgeo.data.areas import Areas
from mbgeo.data.auxiliary import LIMITS, SAMPLE, TRIALS
from mbgeo.data.dataset import Dataset, TrendPart
from mbgeo.data.formula import Column, Design
from mbgeo.data.rows import Rows
from mbgeo.errors import MbgeoError, ModelError, listing, quietly, warn
from mbgeo.refusals import refuse


@dataclass(frozen=True, kw_only=True)
class Stacked(Dataset):
    """The rows of each variable in turn. New data are read as those of the variable in ``focus``.

    ``table`` is the index of the one table that held them all, if one did. With ``standards``,
    each variable's mean and spread, the variables share one unknown shift of their means.
    """

    parts: dict[str, Dataset]
    table: pd.Index | None
    standards: Floats | None
    focus: int = 0

    @classmethod
    def stack(
        cls, formulas: Mapping[str, str], data: Any, own: list[dict[str, Any]], **options: Any
    ) -> "Stacked":
        """``own`` has the options that each variable has to itself."""
        separate = isinstance(data, Mapping) and any(
            isinstance(table, pd.DataFrame | Mapping) for table in data.values()
        )
        if separate and set(data) != set(formulas):
            raise ModelError(f"A dict of tables needs one for each of {listing(formulas)}.")
        parts: dict[str, Dataset] = {}
        for (name, formula), its in zip(formulas.items(), own, strict=True):
            table = data[name] if separate else data
            parts[name] = _read(name, formula, table, **its, **options)
            if (crs := parts[name].coordinates.crs).is_known:  # later tables are reprojected to it
                options["crs"] = crs.text
        parts = _read_alike(parts)
        first, each = next(iter(parts.values())), [part.rows for part in parts.values()]

        def joined(field: str) -> Any:
            return np.concatenate([getattr(rows, field) for rows in each])

        stratum = np.repeat(np.arange(len(each)), [len(rows.noise) for rows in each])
        if separate:  # the k-th measurements of the variables at a site belong together
            site = numbered(
                np.concatenate([part.locations().site_keys() for part in parts.values()])
            )
            repeat = pd.Series(site).groupby([site, stratum]).cumcount()
            sample = numbered(np.column_stack([site, repeat]))
        else:
            sample = np.concatenate([np.flatnonzero(rows.kept) for rows in each])
        labels = {name: pd.Series(0, part.rows.index) for name, part in parts.items()}
        design = Design(
            block_diag(*(rows.design.matrix for rows in each)),
            np.concatenate([rows.design.offset for rows in each]),
        )
        rows = Rows(
            pd.concat(labels).index,
            joined("kept"),
            joined("coordinates"),
            {},
            design,
            stratum,
            joined("noise"),
            joined("response"),
            {SAMPLE: sample} | _kernel_columns(parts) | _trials_and_limits(each),
        )
        names = " or ".join(part.formula.response_name for part in parts.values())
        shared = {field.name: getattr(first, field.name) for field in fields(Dataset)}
        shared |= {"rows": rows, "formula": replace(first.formula, text=f"{names} ~")}
        index = None if separate else first.rows.index
        return cls(**shared, parts=parts, table=index, standards=None)

    def standardised(self, values: Floats) -> "Stacked":
        """With one constraint for all the weights. ``values`` are on the Gaussian scale."""
        if any(part.formula.covariates or not part.formula.names for part in self.parts.values()):
            raise ModelError("Standardised cokriging needs formulas like 'z ~ 1'.")
        standards = pd.Series(values).groupby(self.rows.stratum).agg(["mean", "std"]).to_numpy()
        design = _shared_shift(standards, self.rows.stratum)
        return replace(self, standards=standards, rows=self.rows._replace(design=design))

    @property
    def stratum_names(self) -> tuple[str, ...]:
        return tuple(self.parts)

    @property
    def coefficient_names(self) -> list[str]:
        if self.standards is not None:
            return ["shift"]
        return [f"{name}.{c}" for name, part in self.parts.items() for c in part.formula.names]

    @property
    def parts_of_trend(self) -> list[TrendPart]:
        ends = np.cumsum([0] + [len(part.formula.names) for part in self.parts.values()])
        return [
            TrendPart(f"{name}.", self.variable(k), self.rows.stratum == k, slice(*ends[k : k + 2]))
            for k, name in enumerate(self.parts)
            if self.standards is None
        ]

    @property
    def columns(self) -> list[Column]:
        return super().columns if self.standards is None else [Column("shift", ("1",))]

    @functools.cached_property
    def site(self) -> Ints:
        return numbered(self.locations()._replace(stratum=None).site_keys())

    def facts(self) -> dict[str, str]:
        counts = zip(self.parts, np.bincount(np.asarray(self.rows.stratum)), strict=True)
        return super().facts() | {
            "Formula": "; ".join(part.formula.text for part in self.parts.values()),
            "Rows": ", ".join(f"{count:,} of {name}" for name, count in counts),
        }

    def by_sample(self) -> Ints:
        """For each sample and variable, the position of its row, or -1."""
        sample = self.rows.extras[SAMPLE]
        positions = np.full((sample.max() + 1, len(self.parts)), -1)
        positions[sample, self.rows.stratum] = np.arange(self.count)
        return positions

    def paired(self) -> Floats:
        """How many samples hold both of two variables."""
        present = 1.0 * (self.by_sample() >= 0)
        return present.T @ present

    def variable(self, index: int) -> Dataset:
        """One variable's own data set, with the rows that this one uses."""
        parts = list(self.parts.values())
        start, own = sum(len(part.rows.kept) for part in parts[:index]), parts[index].rows.kept
        return parts[index].subset(self.rows.kept[start : start + len(own)][own])

    def used_rows(self) -> pd.DataFrame:
        return pd.concat([part.used_rows() for part in self.parts.values()], ignore_index=True)

    def focused(self, index: int) -> "Stacked":
        return replace(self, focus=index, formula=list(self.parts.values())[index].formula)

    @property
    def _part(self) -> Dataset:
        return list(self.parts.values())[self.focus]

    @property
    def trials(self) -> Hashable | None:
        return self._part.trials

    def read_targets(
        self, frame: pd.DataFrame, *, covariates: bool = True, areas: Areas | None = None
    ) -> Rows:
        return self._placed(self._part.read_targets(frame, covariates=covariates, areas=areas))

    def read_observed(self, frame: pd.DataFrame) -> Rows:
        return self._placed(self._part.read_observed(frame))

    def design_of(self, rows: Rows) -> Design:
        return self._widened(self._part.design_of(rows._replace(stratum=None)))

    def _widened(self, design: Design) -> Design:
        if self.standards is not None:
            return _shared_shift(self.standards, np.full(len(design.offset), self.focus))
        widths = [len(part.formula.names) for part in self.parts.values()]
        margins = sum(widths[: self.focus]), sum(widths[self.focus + 1 :])
        return design._replace(matrix=np.pad(design.matrix, [(0, 0), margins]))

    def _placed(self, rows: Rows) -> Rows:
        """A new measurement completes a sample at its site that lacks the variable, if one does."""
        positions = self.by_sample()
        sample = len(positions) + np.flatnonzero(rows.kept)
        lacking = np.flatnonzero((positions[:, self.focus] < 0) & (positions >= 0).any(axis=1))
        known, new = (
            self.locations(one)._replace(stratum=None).site_keys() for one in (None, rows)
        )
        found = first_matches(known[positions[lacking].max(axis=1)], new)
        # Only one measurement can complete a sample.
        completes = (found >= 0) & ~pd.Series(found).duplicated().to_numpy()
        sample[completes] = lacking[found[completes]]
        return rows._replace(
            extras=rows.extras | {SAMPLE: sample},
            design=self._widened(rows.design),
            stratum=np.full(len(sample), self.focus),
        )


def _read_alike(parts: dict[str, Dataset]) -> dict[str, Dataset]:
    """The kernel's columns get one set of levels, means and bases for all the variables."""
    if any(part.auxiliary.groups for part in parts.values()):
        refuse("several variables", "groups")
    if not (reader := next(iter(parts.values())).auxiliary.of_kernel):
        return parts
    frames = [part.used_rows() for part in parts.values()]
    reader = reader.learn(pd.concat(frames, ignore_index=True))
    return {
        name: replace(
            part,
            auxiliary=replace(part.auxiliary, of_kernel=reader),
            rows=part.rows._replace(extras=part.rows.extras | reader.read(frame)),
        )
        for (name, part), frame in zip(parts.items(), frames, strict=True)
    }


def _kernel_columns(parts: dict[str, Dataset]) -> dict[str, Floats]:
    keys = [one.key for one in next(iter(parts.values())).auxiliary.of_kernel.covariates]
    return {key: np.concatenate([part.rows.extras[key] for part in parts.values()]) for key in keys}


def _trials_and_limits(each: list[Rows]) -> dict[str, Floats]:
    """For all the rows, if any variable has them."""
    found: dict[str, Any] = {
        TRIALS: [rows.trials for rows in each],
        LIMITS: [rows.limits for rows in each],
    }
    return {key: np.concatenate(found[key]) for key in found if any(key in r.extras for r in each)}


def _shared_shift(standards: Floats, stratum: Any) -> Design:
    return Design(standards[stratum, 1:], standards[stratum, 0])


def _read(name: str, formula: str, table: Any, **options: Any) -> Dataset:
    """A gap in the response is a variable that was not measured, and needs no warning."""
    try:
        with quietly():
            part = Dataset.of(formula, table, **options)
    except MbgeoError as error:
        raise type(error)(f"For the variable {name!r}: {error}") from None
    columns = [variable.column for variable in part.formula.left_variables]
    measured = tables.as_frame(table).filter(columns).notna().all(axis=1).to_numpy()
    if lost := int((measured & ~part.rows.kept).sum()):
        warn(f"Left out {lost:,} rows of {name!r} with a missing coordinate or covariate.")
    return part
