"""The classical fit: weighted least squares on the empirical variogram."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from mbgeo.errors import ModelError
from mbgeo.fitting import notes
from mbgeo.fitting.empirical import Empirical
from mbgeo.fitting.fitted import Fitted
from mbgeo.inference.maximum import Estimates
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.parameters import Parameter
from mbgeo.problems.checks import require_estimable
from mbgeo.problems.problem import Problem
from mbgeo.refusals import refuse
from mbgeo.variography import fitting


@dataclass(frozen=True)
class VariogramFitting:
    """After a choice among several kernels, ``candidates`` has each one's sum of squares."""

    empirical: Empirical
    weights: str
    candidates: pd.Series | None = None

    name: ClassVar[str] = "Variogram"
    restricted: ClassVar[bool] = False
    batch_rows: ClassVar[int] = 8_000_000  # they share one pass over the pairs

    def fit(self, problem: Problem) -> Fitted:
        """To other data, in the same bins."""
        return fit(Empirical.of(problem, **self.empirical.options), self.weights)

    def estimate_each(self, fitted: Fitted, replicated: Problem) -> Estimates:
        binning, bins = self.empirical.binning, self.empirical.bins_of(replicated.residuals)
        rows = replicated.measurements
        return fitting.fit(replicated.space, bins, binning, self.weights, rows).estimates


def fit(empirical: Empirical, weights: str) -> Fitted:
    problem, bins, binning = empirical.problem, empirical.bins, empirical.binning
    process = problem.process
    features = {"group": "groups", "random slope": "groups", "smooth": "smooths"}
    refuse(*(features.get(slot.field, "") for slot in problem.space.slots), "variogram fit")
    columns = [c for kernel in process.kernels for c in kernel.covariates() if c.kind != "levels"]
    if process.free and (
        process.varying() or any(c.column != problem.dataset.time for c in columns)
    ):
        refuse("varying", "variogram fit")
    if process.free:
        require_estimable(problem)
    axes = {direction % 180 for direction in binning.directions if isinstance(direction, float)}
    if process.estimates_anisotropy and len(axes) < 3:
        raise ModelError("Estimating anisotropy needs at least three directions.")
    found, curves, settled = fitting.fit(
        problem.space, bins, binning, weights, problem.measurements
    )
    values, doubts = found.values[0], [] if found.converged[0] else [notes.NOT_CONVERGED]
    doubts += fitting.notes_on_settled(process, settled[0])
    if process.free and notes.is_flat(curves[0], bins.pairs[np.argsort(bins.distance)]):
        doubts.append(notes.NO_STRUCTURE)
    else:
        doubts += notes.on_limits(problem.space, values)
    method, squares = VariogramFitting(empirical, weights), float(found.objective[0])
    return Fitted(problem, method, values, tuple(doubts), sum_of_squares=squares)


def fit_kernel(
    empirical: Empirical,
    kernel: Kernel | list[Kernel] | None = None,
    nugget: Parameter = None,
    weights: str = "pairs/distance2",
) -> Fitted:
    """With another kernel or nugget than the problem's, or the best of a list of kernels."""
    if isinstance(kernel, list | tuple):
        return _best(empirical, kernel, nugget, weights)
    if kernel is not None or nugget is not None:
        empirical = empirical.with_kernel(kernel, nugget)
    return fit(empirical, weights)


def _best(
    empirical: Empirical, kernels: Sequence[Kernel], nugget: Parameter, weights: str
) -> Fitted:
    """The fit of whichever kernel has the least sum of squares."""
    if not kernels:
        raise ModelError("The list of kernels is empty.")
    each = [empirical.with_kernel(kernel, nugget) for kernel in kernels]
    # Sums of squares compare only over the same bins.
    finest = max(each, key=lambda one: len(one.binning.directions))
    fits = [fit(replace(finest, problem=one.problem), weights) for one in each]
    squares = pd.Series([one.sum_of_squares for one in fits], list(map(repr, kernels)), name="sse")
    best = fits[squares.argmin()]
    return replace(best, method=replace(best.method, candidates=squares))  # type: ignore[type-var]
