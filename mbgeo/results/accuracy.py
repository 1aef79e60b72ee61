"""Whether a finer Vecchia approximation would change the answer."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mbgeo.arrays import Floats, spread
from mbgeo.data import tables
from mbgeo.inference import search
from mbgeo.inference.likelihood import Regression, moments
from mbgeo.inference.optimiser import regularised
from mbgeo.prediction.kriging import Kriger, Targets
from mbgeo.results.report import Report, Reported
from mbgeo.solvers.base import Solver
from mbgeo.solvers.choice import Vecchia, resolve

if TYPE_CHECKING:
    from mbgeo.results.base import Result

_PROBES = 500
_NEGLIGIBLE_ESTIMATES = 0.5
_NEGLIGIBLE_PREDICTIONS = 0.1


@dataclass(frozen=True, repr=False)
class Accuracy(Reported):
    """What changes with twice the ``neighbors``. All is zero for the exact solver.

    ``parameter_shift`` and ``coefficient_shift`` are the largest moves in any combination of them,
    in standard errors. ``prediction_shift`` is the 95th percentile of the change in predictive
    mean or standard deviation, in standard deviations.
    """

    neighbors: int | None
    parameter_shift: float = 0.0
    coefficient_shift: float = 0.0
    prediction_shift: float = 0.0

    @property
    def is_adequate(self) -> bool:
        """Whether estimates move by under half an error, and predictions by under a tenth."""
        estimates = max(self.parameter_shift, self.coefficient_shift)
        return bool(
            estimates < _NEGLIGIBLE_ESTIMATES and self.prediction_shift < _NEGLIGIBLE_PREDICTIONS
        )

    def summary(self) -> Report:
        if self.neighbors is None:
            return Report("The solver is exact: there is no approximation to check.", {}, {})
        facts = {
            "Parameters": f"{self.parameter_shift:.2g} standard errors",
            "Coefficients": f"{self.coefficient_shift:.2g} standard errors",
            "Predictions": f"{self.prediction_shift:.2g} standard deviations",
            "Verdict": "more neighbours would not change the answer"
            if self.is_adequate
            else f"refit with approximation=Vecchia(neighbors={2 * self.neighbors})",
        }
        return Report(
            f"Changes from {self.neighbors} to {2 * self.neighbors} neighbours", facts, {}
        )


def check(result: "Result", new: tables.Table | None) -> Accuracy:
    problem, values = result._problem, result._values
    if (present := resolve(problem.approximation, problem.size)) is None:
        return Accuracy(None)
    doubled = replace(problem, approximation=Vecchia(2 * present.neighbors))
    krigers, probes = (result._kriger(), result._kriger(part=doubled)), _probes(result, new)
    solvers = krigers[0].solver, (finer := krigers[1].solver)
    with finer.threads():
        (mean, variance), (finer_mean, finer_variance) = (
            kriger.at(values)(probes) for kriger in krigers
        )
        change = np.maximum(
            np.abs(finer_mean - mean), np.abs(np.sqrt(finer_variance) - np.sqrt(variance))
        )
        change /= np.sqrt(np.maximum(variance, 1e-8 * variance.max()))
        shifts = _parameter_shift(result, solvers), _coefficient_shift(result, krigers)
    return Accuracy(present.neighbors, *shifts, float(np.quantile(change, 0.95)))


def _probes(result: "Result", new: tables.Table | None) -> Targets:
    problem = result._problem
    if new is None:
        rows = problem.dataset.scattered(_PROBES, np.random.default_rng(0))
    else:
        frame = tables.as_frame(new)
        rows = problem.dataset.read_targets(frame.iloc[spread(len(frame), _PROBES)])
    return problem.targets(rows, "observation")


def _size(move: Floats, covariance: Floats) -> float:
    return float(np.sqrt(move @ np.linalg.solve(covariance, move)))


def _parameter_shift(result: "Result", solvers: tuple[Solver, Solver]) -> float:
    """How far the likelihood's maximum moves."""
    problem, space = result._problem, result._problem.space
    if not space.slots:
        return 0.0
    points = space.point(result._values[None])
    for solver in solvers:
        likelihood = problem.likelihood(solver, restricted=result.method != "ML").profiling(False)
        start, found = points, search.descend(likelihood, space, points, np.zeros(1, dtype=np.intp))
        points = found.point
    return _size((points - start)[0], np.linalg.inv(regularised(found.curvature[0])))


def _coefficient_shift(result: "Result", krigers: tuple[Kriger, Kriger]) -> float:
    gaussians = [kriger.given(result._values)[0] for kriger in krigers]
    grams = (
        moments(k.solver, k.response, result._values).gram + k.prior_rows.T @ k.prior_rows
        for k in gaussians
    )
    present, finer = (Regression.of(gram[:-1], gram[-1, -1:]) for gram in grams)
    return _size((finer.coefficients - present.coefficients)[:, 0], finer.covariance)
