"""The indicators of one response, each as a problem of its own.

``"indicator"`` kriges I(z ≤ c) for each threshold c with its own variogram, as an estimate of
P(Z ≤ c | data). The method is Journel's (1983); Glacken and Blackney review it in "A practitioners
implementation of indicator kriging". ``"median"`` gives all thresholds the variogram of the
median's indicator, and so the same weights.

``"simplicial"`` kriges the log-ratios of the classes' probabilities and maps them back by
p_k = exp(l_k) / Σ exp(l_j), so that they are positive and sum to one: Tolosana-Delgado,
Pawlowsky-Glahn and Egozcue (2008), "Indicator kriging without order relation violations",
Mathematical Geosciences 40, 327-347.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from mbgeo.arrays import Flags, Floats
from mbgeo.data import censoring
from mbgeo.data.tables import level_name
from mbgeo.errors import DataError, ModelError, check_between, check_choice, listing
from mbgeo.indicators.coding import Categories, Thresholds
from mbgeo.kernels.families import Exponential
from mbgeo.prediction import classes
from mbgeo.problems.building import build, with_kernel
from mbgeo.problems.problem import Problem
from mbgeo.refusals import refuse
from mbgeo.solvers.choice import Approximation

_FLAT = 1e-6  # an indicator that stays this near its trend has no variogram


@dataclass(frozen=True)
class Indicator:
    """A column to krige from the ``known`` rows. ``whole`` has all rows, with 0 in the others."""

    name: str
    whole: Problem
    known: Flags

    @classmethod
    def of(cls, name: str, base: Problem, column: Floats, kernel: Any, nugget: Any) -> "Indicator":
        known = ~np.isnan(column)
        whole = replace(base.with_response(np.nan_to_num(column)), original_space=None)
        plain = cls(name, whole, known)
        if known.sum() <= base.response.rank or not plain.estimable.all():
            raise DataError(
                f"Censoring leaves {name} known in {known.sum():,} row(s), which cannot estimate "
                "the trend. Move that threshold past the limits, or simplify the trend."
            )
        if plain.is_flat:
            return plain
        unset = replace(whole, options=dict.fromkeys(whole.options))
        return cls(name, with_kernel(unset, kernel, nugget), known)

    def within(self, rows: Flags) -> "Indicator":
        return replace(self, known=self.known & rows)

    @cached_property
    def _subset(self) -> tuple[Problem, Flags]:
        return (self.whole, self.known) if self.known.all() else self.whole.subset(self.known)

    @property
    def problem(self) -> Problem:
        return self._subset[0]

    @property
    def estimable(self) -> Flags:
        """The rows whose trend the known ones can estimate."""
        return self._subset[1]

    @property
    def column(self) -> Floats:
        return self.problem.dataset.rows.response

    @property
    def is_flat(self) -> bool:
        """Whether it is constant, or else the trend explains it."""
        return bool(np.abs(self.problem.residuals).max() < _FLAT)


@dataclass(frozen=True)
class IndicatorProblem:
    """An indicator for each label. If there is a ``median``, they all take its variogram."""

    coding: Categories | Thresholds
    method: str
    labels: list[Any]
    indicators: list[Indicator]
    median: Indicator | None
    given: dict[str, Any] = field(default_factory=dict)  # the model's options, for saving

    @classmethod
    def of(
        cls,
        coding: Categories | Thresholds,
        *,
        method: str,
        kernel: Any,
        nugget: Any,
        doubt: float,
        approximation: Approximation,
    ) -> "IndicatorProblem":
        check_choice("method", method, ("indicator", "median", "simplicial"))
        check_between("doubt", doubt, upper=0.5)
        base, median = _base(coding, approximation), None
        if method == "median":
            if isinstance(coding, Categories):
                raise ModelError("Categories have no median: use 'indicator' or 'simplicial'.")
            if isinstance(kernel, Mapping) or isinstance(nugget, Mapping):
                raise ModelError("method='median' has one kernel and one nugget, not a dict.")
            column = coding.evidence.at_most(coding.median)
            median = Indicator.of(coding.describe(coding.median), base, column, kernel, nugget)
            if median.is_flat:
                raise DataError(f"{median.name} has no variogram to share: use method='indicator'.")
        labels, names, columns = _columns(coding, method == "simplicial", doubt)
        settings = _by_label("kernel", kernel, labels), _by_label("nugget", nugget, labels)
        indicators = [
            Indicator.of(name, base, *rest)
            for name, *rest in zip(names, columns.T, *settings, strict=True)
        ]
        return cls(coding, method, labels, indicators, median)

    @property
    def modelled(self) -> list[Indicator]:
        """The indicators that have a variogram of their own."""
        return self.indicators if self.median is None else [self.median]

    def within(self, rows: Flags) -> "IndicatorProblem":
        """This problem knowing only some rows. Thresholds and categories stay the whole's."""
        indicators = [indicator.within(rows) for indicator in self.indicators]
        return replace(self, indicators=indicators, median=self.median and self.median.within(rows))

    def probabilities(self, raw: Floats) -> Floats:
        """From kriged columns: those of the categories, or of lying at or below each threshold."""
        by_category = isinstance(self.coding, Categories)
        if self.method != "simplicial":
            return classes.normalised(raw) if by_category else classes.ordered(raw)
        shares = softmax(raw, axis=1)
        return shares if by_category else np.minimum(shares.cumsum(axis=1)[:, :-1], 1)


def _base(coding: Categories | Thresholds, approximation: Approximation) -> Problem:
    """The sites and the trend that all indicators share, under a stand-in for their kernels."""
    rows = coding.dataset.rows
    # A row's imprecision is already in its soft indicators.
    dataset = replace(coding.dataset, rows=rows._replace(noise=np.zeros_like(rows.noise)))
    stand_in = Exponential(variance=1, range=1)
    base = build(dataset, kernel=stand_in, nugget=1, approximation=approximation)
    refuse(*base.features, "indicators")
    if rows.design.offset.any() or base.mean.basis.constant is None:
        raise ModelError("The trend of indicators needs an intercept, and takes no offset.")
    return base


def _columns(
    coding: Categories | Thresholds, simplicial: bool, doubt: float
) -> tuple[list[Any], list[str], Floats]:
    """The labels, names and values of what is kriged. A class is labelled by its upper end."""
    if isinstance(coding, Categories):
        labels, names = coding.labels, list(map(coding.describe, coding.labels))
    elif simplicial:
        labels = [*coding.cuts.tolist(), np.inf]
        names = list(map(coding.describe_class, labels))
    else:
        return coding.cuts.tolist(), list(map(coding.describe, coding.cuts)), coding.cumulative
    memberships = coding.memberships
    if (unknown := np.isnan(memberships).any(axis=1)).any():
        raise DataError(
            "Simplicial kriging needs every row's class, which censoring leaves open in "
            f"{coding.dataset.rows.describe(unknown)}. Use beyond_limit='estimate'."
        )
    if not simplicial:
        return labels, names, memberships
    ratios = classes.log_ratios(memberships, doubt)
    if isinstance(coding, Thresholds):  # a censored row gets what a measured one would, on average
        hidden = coding.evidence.sides != censoring.NONE
        ratios[hidden] = memberships[hidden] @ classes.log_ratios(np.eye(len(labels)), doubt)
    return labels, names, ratios


def _by_label(option: str, setting: Any, labels: list[Any]) -> list[Any]:
    if not isinstance(setting, Mapping):
        return [setting] * len(labels)
    by_name = {level_name(label): value for label, value in setting.items()}
    names = list(map(level_name, labels))
    if unknown := [name for name in by_name if name not in names]:
        raise ModelError(
            f"The dict for {option} has keys {listing(unknown)}, but the indicators are "
            f"{listing(labels, 20)}."
        )
    return [by_name.get(name) for name in names]
