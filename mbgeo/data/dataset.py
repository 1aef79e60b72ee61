"""A table, checked and reduced to what a model needs, and the same for new data."""

import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats, Ints, spread
from mbgeo.data import formula as formulas
from mbgeo.data import tables
from mbgeo.data.auxiliary import LIMITS, Auxiliary
from mbgeo.data.coordinates import Coordinates, Coords
from mbgeo.data.covariates import Covariates, Rasters, bands_of
from mbgeo.data.crs import CrsLike
from mbgeo.data.formula import Design, Formula, Variable
from mbgeo.errors import DataError, ModelError, listing, warn


class Rows(NamedTuple):
    """The complete rows of a table, as arrays. ``kept`` marks them in the table."""

    index: pd.Index
    kept: Flags
    coordinates: Floats
    inputs: dict[str, Any]  # the formula's variables, by alias
    design: Design
    stratum: Ints | None
    noise: Floats
    response: Floats
    extras: dict[str, Any]  # see mbgeo.data.auxiliary

    def take(self, chosen: Flags) -> "Rows":
        kept = self.kept.copy()
        kept[kept] = chosen
        return Rows(
            self.index,
            kept,
            self.coordinates[chosen],
            {alias: values[chosen] for alias, values in self.inputs.items()},
            Design(self.design.matrix[chosen], self.design.offset[chosen]),
            None if self.stratum is None else self.stratum[chosen],
            self.noise[chosen],
            self.response[chosen],
            {key: values[chosen] for key, values in self.extras.items()},
        )

    def describe(self, chosen: Flags) -> str:
        """Some of the kept rows, for a message."""
        return tables.rows_where(self.index, self.take(chosen).kept)


@dataclass(frozen=True)
class Dataset:
    """Training rows, and all that is needed to read new rows in the same way."""

    formula: Formula
    coordinates: Coordinates
    strata: Variable | None
    noise: Hashable | None
    rows: Rows
    rasters: Covariates = field(default_factory=Covariates)
    auxiliary: Auxiliary = field(default_factory=Auxiliary)
    source: dict[Hashable, Any] = field(default_factory=dict)  # the used columns, for saving

    @classmethod
    def of(
        cls,
        formula: str,
        table: tables.Table,
        *,
        coords: Coords = None,
        crs: CrsLike = None,
        covariates: Rasters = None,
        noise: Hashable | None = None,
        strata: Hashable | None = None,
        context: Mapping[str, Any] | None = None,
        auxiliary: Auxiliary | None = None,
    ) -> "Dataset":
        frame = tables.as_frame(table)
        for option, name in {"noise": noise, "strata": strata}.items():
            if not isinstance(name, Hashable):
                raise ModelError(f"{option} must be the name of a column.")
        coordinates, auxiliary = Coordinates.of(frame, coords, crs), auxiliary or Auxiliary()
        bands = bands_of(covariates)
        frame, points = coordinates.tabulate(frame)
        used = formulas.columns_in(formula, (*frame.columns, *bands), context or {})
        rasters = Covariates.of(bands, [*used, strata, noise], coordinates)
        for name in rasters.fill(frame, rasters.layers, points, coordinates.crs):
            if len(frame) and frame[name].isna().all():
                raise DataError(
                    f"The raster {name!r} has no value at any site. Check that each has the right "
                    "CRS, and that they overlap."
                )
        parsed = Formula.parse(formula, frame, context or {})
        groups = None if strata is None else Variable("_stratum_", strata, True)
        blank: Any = None
        names = [*coordinates.names, *used, strata, noise, *auxiliary.columns]
        source = {n: tables.column(frame, n).array.copy() for n in names if n in frame.columns}
        unread = cls(parsed, coordinates, groups, noise, blank, rasters, auxiliary, source)
        return unread._read(frame, observed=True)

    @property
    def count(self) -> int:
        return len(self.rows.response)

    @property
    def labels(self) -> pd.Index:
        return self.rows.index[self.rows.kept]

    @functools.cached_property
    def points(self) -> Floats:
        return self.coordinates.embed(self.rows.coordinates)

    @property
    def stratum_names(self) -> tuple[str, ...]:
        return ("",) if self.strata is None else tuple(map(tables.level_name, self.strata.levels))

    @property
    def coefficient_names(self) -> list[str]:
        if self.strata is None:
            return self.formula.names
        return [f"{label}.{name}" for label in self.stratum_names for name in self.formula.names]

    def subset(self, chosen: Flags) -> "Dataset":
        """Some rows, keeping the levels and bases of the whole."""
        return replace(self, rows=self.rows.take(chosen))

    def scattered(self, count: int, rng: np.random.Generator) -> Rows:
        """Rows part of the way from a random site to another, with the covariates of the first."""
        near = self.rows.take(np.isin(np.arange(self.count), rng.permutation(self.count)[:count]))
        towards = rng.choice(self.rows.coordinates, len(near.noise)) - near.coordinates
        if self.coordinates.geographic:  # the short way round
            towards[:, 0] = (towards[:, 0] + 180) % 360 - 180
        share = rng.uniform(0.1, 0.5, (len(towards), 1))
        return near._replace(coordinates=near.coordinates + share * towards)

    def read_targets(self, frame: pd.DataFrame, *, covariates: bool = True) -> Rows:
        """New rows to predict at. Incomplete ones are passed over without a warning."""
        if covariates:
            self._require_row_wise(response=False)
        return self._read(frame, observed=False, covariates=covariates).rows

    def read_observed(self, frame: pd.DataFrame) -> Rows:
        """New rows with their response, to score against."""
        self._require_row_wise(response=True)
        known_noise = self.noise if self.noise in (*frame.columns, *self.rasters.layers) else None
        return replace(self, noise=known_noise)._read(frame, observed=True).rows

    def averaged_design(self, rows: Rows, offsets: Floats) -> Design:
        """The design's mean over a block, which matters where the trend uses the coordinates."""
        if not rows.inputs or not len(rows.noise):
            return rows.design
        if not {variable.column for variable in self.formula.covariates} & {
            *self.coordinates.names
        }:
            return rows.design
        matrix, offset = np.zeros_like(rows.design.matrix), np.zeros_like(rows.design.offset)
        for shift in offsets:
            design = self.shifted_design(rows, shift)
            matrix, offset = matrix + design.matrix, offset + design.offset
        return Design(matrix / len(offsets), offset / len(offsets))

    def shifted_design(self, rows: Rows, shift: Floats) -> Design:
        moved = {
            variable.alias: rows.inputs[variable.alias] + step
            for name, step in zip(self.coordinates.names, shift, strict=True)
            for variable in self.formula.covariates
            if variable.column == name and not variable.is_factor
        }
        if not moved:
            return rows.design
        design = self.formula.design(rows.inputs | moved, rows.index, rows.kept)[1]
        return self._by_stratum(design, rows.stratum)

    def _read(self, frame: pd.DataFrame, *, observed: bool, covariates: bool = True) -> "Dataset":
        formula, strata, training = self.formula, self.strata, self.rows is None
        frame, coordinates = self.coordinates.tabulate(frame)
        present: dict[Hashable, Flags] = dict(
            zip(self.coordinates.names, ~np.isnan(coordinates.T), strict=True)
        )
        wanted = formula.variables if observed else formula.covariates if covariates else ()
        wanted = (*wanted, *filter(None, [strata]))
        columns = [variable.column for variable in wanted] + [self.noise] * observed
        self.rasters.fill(frame, columns, coordinates, self.coordinates.crs)
        values, auxiliary = {}, self.auxiliary
        if observed:
            auxiliary.fill_response(frame, formula)
        for variable in wanted:
            values[variable.alias], present[variable.column] = formulas.read(variable, frame)
        noise = np.zeros(len(frame))
        if observed and self.noise is not None:
            noise = _known_variances(tables.column(frame, self.noise))
            present[self.noise] = ~np.isnan(noise)
        present |= auxiliary.presence(frame, training=training, observed=observed)
        kept = np.logical_and.reduce(list(present.values()))
        if observed:
            _report_gaps(present, kept)

        if training:
            formula, auxiliary = (
                formula.learn_levels(frame, kept),
                auxiliary.learn_levels(frame, kept),
            )
            if strata is not None:
                strata = strata._replace(levels=tuple(tables.levels_of(values[strata.alias][kept])))
        inputs = {
            variable.alias: formulas.select(variable, values[variable.alias], kept)
            for variable in formula.variables
            if variable.alias in values
        }
        count = int(kept.sum())
        response = formula.response(inputs, frame.index, kept) if observed else np.zeros(count)
        stratum = strata and tables.level_codes(values[strata.alias][kept], strata.levels)
        extras = auxiliary.read(frame, kept)
        if observed and auxiliary.censored is not None:
            extras[LIMITS] = auxiliary.limits(frame, kept, formula, inputs)
        learnt = replace(self, formula=formula, strata=strata, auxiliary=auxiliary)
        if covariates and count:
            formula, design = formula.design(inputs, frame.index, kept)
            design = learnt._by_stratum(design, stratum)
        else:
            design = Design(np.zeros((count, len(self.coefficient_names))), np.zeros(count))
        rows = Rows(
            frame.index,
            kept,
            coordinates[kept],
            inputs,
            design,
            stratum,
            noise[kept],
            response,
            extras,
        )
        return replace(learnt, formula=formula, rows=rows)

    def _by_stratum(self, design: Design, stratum: Ints | None) -> Design:
        """Give each stratum its own coefficients."""
        if stratum is None:
            return design
        member = stratum[:, None] == np.arange(len(self.stratum_names))
        matrix = member[:, :, None] * design.matrix[:, None, :]
        return design._replace(matrix=matrix.reshape(len(stratum), -1))

    def _require_row_wise(self, *, response: bool) -> None:
        """Refuse terms such as ``I(x - x.mean())``, which new data would compute differently."""
        for position in spread(self.count, 4) if self.formula.may_mix_rows else ():
            row = self.rows.take(np.arange(self.count) == position)
            arguments = row.inputs, row.index, row.kept
            again = [*self._by_stratum(self.formula.design(*arguments)[1], row.stratum)]
            again += [self.formula.response(*arguments)] if response else []
            if not all(
                np.allclose(a, b, 1e-9, 1e-12)
                for a, b in zip(again, (*row.design, row.response), strict=False)
            ):
                raise ModelError(
                    f"A term of {self.formula.text!r} depends on the other rows, so new data would "
                    "change it. Use center(), scale() or poly(), or compute the column first."
                )


def _known_variances(values: pd.Series) -> Floats:
    variances = tables.as_numbers(values)
    if (variances < 0).any():
        rows = tables.rows_where(values.index, variances < 0)
        raise DataError(f"The error variances in {values.name!r} are negative in {rows}.")
    return variances


def _report_gaps(present: dict[Hashable, Flags], kept: Flags) -> None:
    gaps = listing(name for name, flags in present.items() if not flags.all())
    if not kept.any():
        cause = f"values are missing in {gaps}" if len(kept) else "the table is empty"
        raise DataError(f"No complete row is left: {cause}.")
    if not kept.all():
        warn(f"Left out {(~kept).sum():,} of {len(kept):,} rows with missing values in {gaps}.")
