"""The complete rows of a table as arrays, and the nodes of those that are areas."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats, Ints, chunks
from mbgeo.data import tables
from mbgeo.data.areas import SAMPLED, SUPPORT
from mbgeo.data.auxiliary import LIMITS, TRIALS
from mbgeo.data.formula import Design, Formula, Variable

_NODES_AT_ONCE = 1 << 20
PERIOD = "period"  # a key of ``Rows.extras``: the offsets in time over which an area is averaged


def over_period(nodes: Floats, offsets: Floats) -> Floats:
    """Each node at each offset in time, which comes before its weight. Leading axes are rows."""
    count, repeated = offsets.shape[-1], nodes.repeat(offsets.shape[-1], axis=-2)
    later = np.tile(offsets, nodes.shape[-2])[..., None]
    return np.concatenate([repeated[..., :-1], later, repeated[..., -1:] / count], axis=-1)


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
    extras: dict[str, Any]  # see mbgeo.data.auxiliary and mbgeo.data.areas

    @property
    def limits(self) -> Floats:
        """Each value's lower and upper end, which are equal unless it is censored."""
        return self.extras[LIMITS] if LIMITS in self.extras else np.c_[self.response, self.response]

    def take(self, chosen: Flags | Ints | slice) -> "Rows":
        """Some of the kept rows. Positions must increase."""
        kept = np.zeros_like(self.kept)
        kept[np.flatnonzero(self.kept)[chosen]] = True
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

    @property
    def support(self) -> Floats | None:
        """The nodes of each row, if some rows are polygons."""
        if (flat := self.extras.get(SUPPORT)) is None:
            return None
        width = self.coordinates.shape[1] + 1
        nodes = flat.reshape(len(flat), flat.shape[1] // width, width)
        return over_period(nodes, self.extras[PERIOD]) if PERIOD in self.extras else nodes

    @property
    def trials(self) -> Floats:
        """Those of each row, which are 1 unless the model has a column of them."""
        return self.extras[TRIALS] if TRIALS in self.extras else np.ones(len(self.response))

    def support_or(self, block: Floats | None) -> Floats:
        """That of each row: its own, or a block's."""
        own: Any = self.support
        return own if block is None else np.broadcast_to(block, (len(self.noise), *block.shape))

    def describe(self, chosen: Flags) -> str:
        """Some of the kept rows, for a message."""
        return tables.rows_where(self.index, self.take(chosen).kept)


def varying(rows: Rows, formula: Formula, axes: Sequence[Hashable]) -> list[Variable]:
    """The covariates that vary within an area: the coordinates, and those from rasters."""
    return [
        variable
        for variable in formula.covariates
        if variable.alias in rows.inputs
        if SAMPLED + variable.alias in rows.extras
        or (variable.column in axes and not variable.is_factor)
    ]


def in_batches(rows: Rows, support: Floats) -> Iterator[tuple[Rows, Floats]]:
    """The rows and their supports, so few at a time that all their nodes fit in memory."""
    count, nodes_per_row = support.shape[:2]
    for batch in chunks(count, max(_NODES_AT_ONCE // nodes_per_row, 1)):
        yield rows.take(batch), support[batch]


def spread_to_nodes(
    rows: Rows, support: Floats, formula: Formula, axes: Sequence[Hashable]
) -> Rows:
    """A row for each node, with the covariates there, but still with its area's design."""
    count, each, width = support.shape
    owner = np.repeat(np.arange(count), each)
    offsets = support[..., :-1].reshape(len(owner), width - 1)
    inputs = {alias: values[owner] for alias, values in rows.inputs.items()}
    for variable in varying(rows, formula, axes):
        alias, sampled = variable.alias, rows.extras.get(SAMPLED + variable.alias)
        if sampled is None:
            is_time = axes.index(variable.column) >= rows.coordinates.shape[1]
            inputs[alias] += offsets[:, -1 if is_time else axes.index(variable.column)]
        elif variable.is_factor:
            codes = sampled.ravel().astype(int)
            inputs[alias] = pd.Categorical.from_codes(codes, dtype=inputs[alias].dtype)
        else:
            inputs[alias] = sampled.ravel()
    labels = rows.index[rows.kept] if rows.index.is_unique else np.flatnonzero(rows.kept)
    return Rows(
        pd.MultiIndex.from_product([list(labels), range(each)]),
        np.ones(len(owner), dtype=bool),
        rows.coordinates[owner] + offsets[:, : rows.coordinates.shape[1]],
        inputs,
        Design(*(part[owner] for part in rows.design)),
        None if rows.stratum is None else rows.stratum[owner],
        rows.noise[owner],
        rows.response[owner],
        {},
    )
