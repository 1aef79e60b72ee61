"""The two fitted parts of a hurdle model, together: maps, draws and held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.analysis.cross_validation import Validator, left_out_targets
from mbgeo.analysis.kriging import GLOBAL, kriger_of, predictive
from mbgeo.analysis.mapping import Mapper, Request
from mbgeo.arrays import Floats, Ints, Seed, first_matches, generator
from mbgeo.data import tables
from mbgeo.data.dataset import Dataset
from mbgeo.data.extrapolation import one_warning
from mbgeo.data.rows import Rows
from mbgeo.errors import ModelError, check_choice, quietly
from mbgeo.fitting.fitted import Fitted
from mbgeo.outputs.layout import Layout
from mbgeo.outputs.prediction import Prediction
from mbgeo.outputs.validation import Validation
from mbgeo.prediction import products
from mbgeo.prediction.counts import Counts
from mbgeo.prediction.distributions import Mixture
from mbgeo.problems.checks import require_amounts
from mbgeo.validation import discrete
from mbgeo.validation.folds import Fold

# Positions among the rows, and the linear predictors of presence and of a positive value there.
Pieces = list[tuple[Ints, Mixture, Mixture]]


@dataclass(frozen=True)
class TwoParts:
    """``table`` has the rows of ``presence``, with the columns that either part reads."""

    presence: Fitted
    positive: Fitted
    table: pd.DataFrame
    refit: bool = False  # whether folds estimate the parameters anew

    @property
    def name(self) -> str:
        return self.positive.problem.response_name

    # Maps and draws.

    def _mappers(self, new: tables.Table, request: Request) -> list[Mapper]:
        check_choice("The scale of both parts together", request.scale, ("response", "data"))
        check_choice("The target of both parts", request.target, ("observation", "signal", "trend"))
        mappers = [Mapper.of(part, request) for part in (self.presence, self.positive)]
        with quietly():
            if mappers[0].read(tables.as_frame(new)[:50])[0].support is not None:
                raise ModelError(
                    "The product of two averages is not the average of the product. Use total() "
                    "over cells, with the polygon of each as by=."
                )
        return mappers

    def predict(self, new: tables.Table, request: Request) -> Prediction:
        mappers = self._mappers(new, request)
        with one_warning():  # on either scale, the product is made of the parts' means
            of_means = (replace(one, scale=replace(one.scale, is_data=False)) for one in mappers)
            each: list[Any] = [mapper.predict(new) for mapper in of_means]
        kept = each[0].layout.kept & each[1].layout.kept
        kind = products.WithZeros if request.scale == "data" else products.Expected
        parts = (products.joined([*one.parts], kept[one.layout.kept]) for one in each)
        name = self.name if request.scale == "data" else f"mean of {self.name}"
        error = float(np.hypot(*(one.monte_carlo_error for one in each)))
        layout, sets = replace(each[1].layout, kept=kept), each[1].parameter_sets
        return Prediction([kind(*parts)] if kept.any() else [], layout, name, sets, error)

    def batches(
        self, new: tables.Table, request: Request, draws: int, seed: Seed
    ) -> tuple[Layout, Iterator[Floats]]:
        """Joint draws of the product, some at a time."""
        mappers = self._mappers(new, request)
        with one_warning():
            targets, layouts = zip(*(one.read_for_draws(new) for one in mappers), strict=True)
        mappers[1].warn_if_no_mean(targets[1])
        kept = layouts[0].kept & layouts[1].kept
        streams = [
            mapper.in_random_order(own.take(kept[layout.kept]), draws, rng)  # type: ignore[union-attr]
            for mapper, own, layout, rng in zip(
                mappers, targets, layouts, generator(seed).spawn(2), strict=True
            )
        ]
        found = ((chance * amount)[None] for chance, amount in zip(*streams, strict=True))
        return replace(layouts[1], kept=kept), found

    # Rows that are predicted without their own values.

    def _read(self, table: pd.DataFrame) -> tuple[Rows, Rows]:
        """The rows that both parts can read, as each does."""
        datasets = self.presence.problem.dataset, self.positive.problem.dataset
        with one_warning():
            presence, amounts = (dataset.read_observed(table) for dataset in datasets)
        require_amounts(self.positive.problem, amounts)
        kept = presence.kept & amounts.kept
        first, second = (rows.take(kept[rows.kept]) for rows in (presence, amounts))
        return first._replace(kept=kept), second._replace(kept=kept)

    @cached_property
    def rows(self) -> Rows:
        """The data as the positive part reads them, zeros too."""
        with quietly():
            return self._read(self.table)[1]

    @cached_property
    def dataset(self) -> Dataset:
        """That of presence, with the amounts as its response."""
        problem = self.presence.problem
        found = problem.dataset.subset(self.rows.kept)
        formula = self.positive.problem.dataset.formula
        return replace(
            found, formula=formula, rows=found.rows._replace(response=self.rows.response)
        )

    def _validators(self) -> list[Validator]:
        return [Validator(part, GLOBAL, self.refit) for part in (self.presence, self.positive)]

    def leave_one_out(self) -> Pieces:
        """A zero is no row of the positive part, but may share its site with one."""
        (presence, positive), rows = self._validators(), self.rows
        problem, chances = self.positive.problem, presence.leave_one_out().take(rows.kept)
        targets, is_zero = problem.targets(rows, "observation"), rows.response == 0
        keys = targets.locations.site_keys()
        beside = first_matches(keys[~is_zero], keys)
        own: Any = left_out_targets(problem).own
        pieces = [(np.flatnonzero(~is_zero), positive.leave_one_out())]
        for chosen, left_out in ((beside < 0, None), (is_zero & (beside >= 0), own[beside])):
            if chosen.any():
                some = targets._replace(own=left_out).take(chosen)
                mixture = positive.mixture(kriger_of(self.positive), some)
                pieces.append((np.flatnonzero(chosen), mixture))
        return [(positions, chances.take(positions), mixture) for positions, mixture in pieces]

    def in_fold(self, fold: Fold) -> Pieces:
        (presence, positive), rows = self._validators(), self.rows
        train, test = np.zeros((2, len(rows.kept)), dtype=bool)
        train[rows.kept], test[rows.kept] = fold.train, fold.test
        part = self.positive.problem.subset(fold.train[rows.response > 0])[0]
        estimable = self.positive.problem.mean.within(
            rows.design, fold.train & (rows.response > 0)
        )[1]
        amounts = positive.from_part(part, rows.take(fold.test))
        amounts = replace(amounts, centres=np.where(estimable[fold.test], amounts.centres, np.nan))
        return [(np.arange(fold.test.sum()), presence.in_fold(Fold(train, test)), amounts)]

    def scores(self, pieces: Pieces, rows: Rows, level: float) -> dict[str, Floats]:
        problem = self.positive.problem
        found: dict[str, Floats] = {}
        largest = problem.largest_mean(problem.mean.encode(rows.design).offset)
        for own, chances, amounts in pieces:
            ones = np.ones(len(own))
            both = products.WithZeros(Counts(chances, ones), Counts(amounts, ones, largest[own]))
            for name, values in discrete.of_counts(both, rows.response[own], level).items():
                found.setdefault(name, np.empty(len(largest)))[own] = values
        return found

    def hold_out(self, test: tables.Table, level: float) -> Validation:
        presence, rows = self._read(tables.as_frame(test))
        everyone = np.arange(len(rows.response))
        pieces = [(everyone, predictive(self.presence, presence), predictive(self.positive, rows))]
        parts = [(everyone, self.scores(pieces, rows, level))]
        return Validation.of(parts, rows, self.dataset, "hold-out", level)
