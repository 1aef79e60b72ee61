"""A table, checked and reduced to what a model needs, and the same for new data."""

import functools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats, Ints, require_unforked
from mbgeo.data import formula as formulas
from mbgeo.data import geometry, longitudes, tables, times
from mbgeo.data.areas import SIZE, Areas, Nodes
from mbgeo.data.auxiliary import LIMITS, SLOPES, Auxiliary
from mbgeo.data.coordinates import Coordinates, Coords
from mbgeo.data.covariates import Covariates, Rasters, bands_of
from mbgeo.data.crs import CrsLike
from mbgeo.data.formula import Column, Design, Formula, Variable
from mbgeo.data.rows import Rows, in_batches, spread_to_nodes, varying
from mbgeo.errors import DataError, ModelError, listing, warn
from mbgeo.kernels.locations import TIME, Axes, Locations
from mbgeo.refusals import refuse

_SHAPES = "_shapes_"  # the column in which a saved table holds its polygons


class TrendPart(NamedTuple):
    """A stratum or a variable, with coefficients of its own."""

    prefix: str  # of their names
    dataset: "Dataset"  # whose formula it has
    rows: Any  # its rows, among those of the whole
    columns: slice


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
        areas: Areas | None = None,
    ) -> "Dataset":
        """Polygons are refused unless ``areas`` says how to read them."""
        given = frame = tables.as_frame(table)
        if _SHAPES in frame.columns:  # where an empty column stands for a raster
            given = frame = geometry.attach(frame.dropna(axis=1, how="all"), frame[_SHAPES])
        tables.check_column_name("noise", noise)
        tables.check_column_name("strata", strata)
        coordinates, auxiliary = Coordinates.of(frame, coords, crs), auxiliary or Auxiliary()
        bands = bands_of(covariates)
        frame, points = coordinates.tabulate(frame, areas=areas is not None)
        try:
            used = formulas.columns_in(formula, (*frame.columns, *bands), context or {})
            read_by_kernel = auxiliary.of_kernel.names((*frame.columns, *bands))
        except DataError as error:
            raise DataError(
                f"{error}" + f" The covariates are {listing(bands)}." * bool(bands)
            ) from None
        rasters = Covariates.of(bands, [*used, strata, noise, *read_by_kernel], coordinates)
        nodes = None
        if areas is not None and coordinates.has_areas(given):
            nodes = areas.nodes(given, coordinates, rasters, used, None)
        for name in _fill(frame, rasters, rasters.layers, points, coordinates, nodes):
            if len(frame) and frame[name].isna().all():
                raise DataError(
                    f"The raster {name!r} has no value at any site. Check that each has the right "
                    "CRS, and that they overlap."
                )
        parsed = Formula.parse(formula, frame, context or {})
        auxiliary = auxiliary.with_terms_of(parsed, frame.columns)
        groups = None if strata is None else Variable("_stratum_", strata, True)
        blank: Any = None
        names = [*coordinates.names, *used, strata, noise, *auxiliary.columns, *read_by_kernel]
        source = {n: tables.column(frame, n).array.copy() for n in names if n in frame.columns}
        if nodes is not None:  # loading cuts the polygons up, and samples the rasters, anew
            source |= dict.fromkeys(nodes.sampled, np.full(len(frame), np.nan))
            source[_SHAPES] = geometry.of(given).array.copy()
        unread = cls(parsed, coordinates, groups, noise, blank, rasters, auxiliary, source)
        return unread.read(frame, points, observed=True, nodes=nodes)

    @property
    def count(self) -> int:
        return len(self.rows.response)

    @property
    def labels(self) -> pd.Index:
        return self.rows.index[self.rows.kept]

    @functools.cached_property
    def points(self) -> Floats:
        """The sites in the space where distances are measured."""
        return self.coordinates.embed(self.rows.coordinates)

    @property
    def stratum_names(self) -> tuple[str, ...]:
        return ("",) if self.strata is None else tuple(map(tables.level_name, self.strata.levels))

    @property
    def coefficient_names(self) -> list[str]:
        if self.strata is None:
            return self.formula.names
        return [f"{label}.{name}" for label in self.stratum_names for name in self.formula.names]

    @property
    def parts_of_trend(self) -> list["TrendPart"]:
        """One for each stratum."""
        width, names = len(self.formula.names), self.stratum_names
        if self.strata is None:
            return [TrendPart("", self, np.s_[:], np.s_[0:width])]
        return [
            TrendPart(f"{name}.", self, self.rows.stratum == k, np.s_[k * width : (k + 1) * width])
            for k, name in enumerate(names)
        ]

    @property
    def columns(self) -> list[Column]:
        """One for each of ``coefficient_names``."""
        return [
            column._replace(term=part.prefix + column.term)
            for part in self.parts_of_trend
            for column in part.dataset.formula.columns
        ]

    def locations(self, rows: Rows | None = None, origin: Floats | float = 0.0) -> Locations:
        """Where some rows are, by default its own, with the columns that the kernel reads."""
        points = self.points if rows is None else self.coordinates.embed(rows.coordinates)
        rows = self.rows if rows is None else rows
        return self.auxiliary.of_kernel.locate(
            points - origin, rows.stratum, rows.extras, self.points
        )

    @property
    def axes(self) -> Axes:
        return self.auxiliary.of_kernel.axes(self.coordinates)

    @property
    def time(self) -> Hashable | None:
        """The name of that column."""
        return self.auxiliary.of_kernel.time

    @property
    def time_unit(self) -> str:
        """For a label."""
        return "" if self.auxiliary.of_kernel.learnt[TIME].kind == times.NUMBERS else " (days)"

    def columns_read(self, *, covariates: bool = True) -> list[Hashable]:
        """Those that new rows need beside their coordinates, with any time first."""
        used = (*self.formula.covariates * covariates, self.strata)
        return [*dict.fromkeys(self.auxiliary.of_kernel.names() + [v.column for v in used if v])]

    @property
    def has_limits(self) -> bool:
        """Whether any value is censored."""
        return LIMITS in self.rows.extras and bool(np.not_equal(*self.rows.extras[LIMITS].T).any())

    @property
    def trials(self) -> Hashable | None:
        """The column that new counts need, or their one number of trials."""
        return self.auxiliary.trials

    def used_rows(self) -> pd.DataFrame:
        """Those of the table, with the columns that the kernel reads."""
        columns = {
            name: self.source[name][self.rows.kept] for name in self.auxiliary.of_kernel.names()
        }
        return pd.DataFrame(columns, pd.RangeIndex(self.count))

    def spanned(self, support: Floats) -> tuple[Hashable, ...]:
        """The columns that the nodes of a support move: the coordinates, and perhaps time."""
        names = self.coordinates.names
        return (*names, self.time) if support.shape[2] > len(names) + 1 else names

    def facts(self) -> dict[str, str]:
        """What a summary says of the data."""
        dropped, unit = len(self.rows.kept) - self.count, self.coordinates.crs.unit
        rows = f"{self.count:,}" + (f" ({dropped:,} left out)" if dropped else "")
        facts = {"Formula": self.formula.text, "Rows": rows}
        if unit:
            facts["Distances"] = "chords, in km" if self.coordinates.geographic else f"in {unit}"
        if self.time is not None:
            facts["Time"] = (
                f"{self.time}{self.time_unit}, at {len(np.unique(self.rows.extras[TIME])):,} values"
            )
        return facts

    def subset(self, chosen: Flags) -> "Dataset":
        """Some rows, keeping the levels and bases of the whole."""
        return replace(self, rows=self.rows.take(chosen))

    def scattered(self, count: int, rng: np.random.Generator) -> Rows:
        """Rows part of the way from a random site to another, with the covariates of the first."""
        near = self.rows.take(np.sort(rng.permutation(self.count)[:count]))
        towards = rng.choice(self.rows.coordinates, len(near.noise)) - near.coordinates
        if self.coordinates.geographic:  # the short way round
            towards[:, 0] = longitudes.wrapped(towards[:, 0])
        share = rng.uniform(0.1, 0.5, (len(towards), 1))
        return near._replace(coordinates=near.coordinates + share * towards)

    def read_targets(
        self, frame: pd.DataFrame, *, covariates: bool = True, areas: Areas | None = None
    ) -> Rows:
        """New rows to predict at. Incomplete ones are passed over without a warning."""
        if covariates:
            self._require_row_wise(response=False)
        nodes = self._nodes(frame, areas, covariates=covariates)
        table = self._tabulated(frame, nodes)
        return self.read(*table, observed=False, covariates=covariates, nodes=nodes).rows

    def read_observed(self, frame: pd.DataFrame) -> Rows:
        """New rows with their response, to score against. They may be polygons if the data are."""
        self._require_row_wise(response=True)
        known_noise = self.noise if self.noise in (*frame.columns, *self.rasters.layers) else None
        own = self.rows.support
        if own is None and self.coordinates.has_areas(frame):
            refuse("validation", "polygon targets")
        nodes = self._nodes(frame, None if own is None else Areas(own.shape[1]))
        table = self._tabulated(frame, nodes)
        return replace(self, noise=known_noise).read(*table, observed=True, nodes=nodes).rows

    def _tabulated(self, frame: pd.DataFrame, nodes: Nodes | None) -> tuple[pd.DataFrame, Floats]:
        plain, points = self.coordinates.tabulate(frame, areas=nodes is not None)
        if tables.georeference(frame) is not None:
            self.rasters.require_no_namesake(plain, points, self.coordinates.crs)
        return plain, points

    def _nodes(
        self, frame: pd.DataFrame, areas: Areas | None, *, covariates: bool = True
    ) -> Nodes | None:
        if areas is None or not self.coordinates.has_areas(frame):
            return None
        rows, known = self.rows, None
        if rows.support is not None:
            known = np.column_stack([rows.coordinates, rows.extras[SIZE]]), rows.support.shape[1]
        wanted = [variable.column for variable in self.formula.covariates if covariates]
        return areas.nodes(frame, self.coordinates, self.rasters, wanted, known)

    def averaged_design(self, rows: Rows, support: Floats) -> Design:
        """The design's mean over each row's support, if it varies there."""
        if not len(support) or not varying(rows, self.formula, self.spanned(support)):
            return rows.design
        parts = []
        for batch, nodes in in_batches(rows, support):
            terms = np.column_stack(self.at_nodes(batch, nodes).design)
            weights = nodes[..., -1]
            parts.append(np.einsum("rn,rnt->rt", weights, terms.reshape(*weights.shape, -1)))
        means = np.concatenate(parts)
        return Design(means[:, :-1], means[:, -1])

    def at_nodes(self, rows: Rows, support: Floats) -> Rows:
        """A point for each node, row by row, with the covariates and the design there."""
        nodes = spread_to_nodes(rows, support, self.formula, self.spanned(support))
        for key in (one.key for one in self.auxiliary.of_kernel.covariates):
            nodes.extras[key] = rows.extras[key].repeat(support.shape[1], axis=0)
        if support.shape[2] > rows.coordinates.shape[1] + 1 and TIME in nodes.extras:
            nodes.extras[TIME] = nodes.extras[TIME] + support[..., -2].ravel()
        if not len(support) or not varying(rows, self.formula, self.spanned(support)):
            return nodes
        return nodes._replace(design=self.design_of(nodes))

    def design_of(self, rows: Rows) -> Design:
        design = self.formula.design(rows.inputs, rows.index, rows.kept)[1]
        return self.by_stratum(design, rows.stratum)

    def read(
        self,
        frame: pd.DataFrame,
        coordinates: Floats,
        *,
        observed: bool,
        covariates: bool = True,
        nodes: Nodes | None = None,
    ) -> "Dataset":
        """This data set with a table's complete rows. The first table fixes levels and bases.

        ``observed`` rows have a response. Without ``covariates``, the design is left at zero.
        """
        require_unforked()
        formula, strata, training = self.formula, self.strata, self.rows is None
        present: dict[Hashable, Flags] = dict(
            zip(self.coordinates.names, ~np.isnan(coordinates.T), strict=True)
        )
        wanted = formula.variables if observed else formula.covariates if covariates else ()
        wanted = (*wanted, *filter(None, [strata]))
        columns = [variable.column for variable in wanted] + [self.noise] * observed
        columns += self.auxiliary.of_kernel.names((*frame.columns, *self.rasters.layers))
        _fill(frame, self.rasters, columns, coordinates, self.coordinates, nodes)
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
        if nodes is not None:
            kept &= ~np.isnan(nodes.support).any(axis=(1, 2))
        if observed:
            _report_gaps(present, kept)

        if training:
            formula = formula.learn_levels(frame, kept)
            auxiliary = auxiliary.learn_levels(frame, kept)
            if nodes is not None:
                formula = nodes.with_levels(formula, kept)
            if strata is not None:
                strata = strata.with_levels_of(values[strata.alias][kept])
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
        if formula.slopes:
            extras[SLOPES] = np.zeros((count, len(formula.slopes)))
            if covariates and count:
                extras[SLOPES] = formula.slope_values(inputs, frame.index, kept)
        if nodes is not None:
            extras |= nodes.extras(formula, kept)
        learnt = replace(self, formula=formula, strata=strata, auxiliary=auxiliary)
        design = Design(
            np.zeros((count, 0 if training else len(self.coefficient_names))), np.zeros(count)
        )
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
        if covariates and count:
            axes = self.coordinates.names
            support = rows.support if varying(rows, formula, axes) else None
            if training or support is None:  # the bases must span all the nodes
                seen = rows if support is None else spread_to_nodes(rows, support, formula, axes)
                formula, design = formula.design(seen.inputs, seen.index, seen.kept)
                learnt = replace(learnt, formula=formula)
            rows = rows._replace(
                design=learnt.by_stratum(design, stratum)
                if support is None
                else learnt.averaged_design(rows, support)
            )
        return replace(learnt, rows=rows)

    def by_stratum(self, design: Design, stratum: Ints | None) -> Design:
        """Give each stratum its own coefficients."""
        if stratum is None:
            return design
        member = stratum[:, None] == np.arange(len(self.stratum_names))
        matrix = member[:, :, None] * design.matrix[:, None, :]
        return design._replace(matrix=matrix.reshape(len(stratum), -1))

    def _require_row_wise(self, *, response: bool) -> None:
        """Refuse terms such as ``I(x - x.mean())``, which new data would compute differently."""
        if self._right_mixes_rows or (response and self._left_mixes_rows):
            raise ModelError(
                f"A term of {self.formula.text!r} depends on the other rows, so new data would "
                "change it. Use center(), scale() or poly(), or compute the column first."
            )

    @functools.cached_property
    def _right_mixes_rows(self) -> bool:
        return self.formula.right_mixes_rows(self.rows.inputs, self.count)

    @functools.cached_property
    def _left_mixes_rows(self) -> bool:
        return self.formula.left_mixes_rows(self.rows.inputs, self.count)


def _fill(
    frame: pd.DataFrame,
    rasters: Covariates,
    wanted: Iterable[Hashable],
    points: Floats,
    space: Coordinates,
    nodes: Nodes | None,
) -> list[Hashable]:
    """Add the columns that rasters supply, and return them. An area shows its first node's."""
    if nodes is None:
        return rasters.fill(frame, wanted, points, space.crs)
    for name in nodes.sampled:
        frame[name] = nodes.sampled[name].to_numpy()[:: nodes.support.shape[1]]
    if single := [name for name in wanted if name in rasters.layers and name not in frame.columns]:
        raise DataError(
            f"A polygon needs one value of {listing(single)}, which a raster cannot give. Add it "
            "to the polygons as a column."
        )
    return list(nodes.sampled)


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
