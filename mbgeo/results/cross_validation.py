"""Predicting rows that a result is made to forget, or has never seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mbgeo.arrays import Floats, Ints, Seed
from mbgeo.data import tables
from mbgeo.data.dataset import Rows
from mbgeo.errors import check_between, quietly, warn
from mbgeo.inference.collapsed import Collapsed
from mbgeo.parallel import on_cluster
from mbgeo.prediction.distributions import Mixture
from mbgeo.problems.problem import Problem
from mbgeo.results.mapping import Kriging
from mbgeo.results.validation import Validation
from mbgeo.solvers.base import Solver
from mbgeo.validation import folds as folding
from mbgeo.validation.scores import pointwise

if TYPE_CHECKING:
    from mbgeo.results.base import Result

_FEWEST_EFFECTIVE = 10


def hold_out(result: "Result", test: tables.Table, level: float, kriging: Kriging) -> Validation:
    check_between("level", level, upper=1)
    problem = result._problem
    rows = problem.dataset.read_observed(tables.as_frame(test))
    problem.require_transformable(rows)
    scored = pointwise(result._predictive(rows, kriging), rows.response, level)
    parts = [(np.arange(len(rows.response)), scored)]
    return Validation.of(parts, rows, problem.dataset, "hold-out", level)


@dataclass(frozen=True)
class Validator:
    """Without ``refit``, a posterior's draws are reweighted to those given the other rows."""

    result: "Result"
    kriging: Kriging
    refit: bool

    def run(self, folds: folding.Folds, level: float, seed: Seed, client: Any) -> Validation:
        check_between("level", level, upper=1)
        dataset = self.result._problem.dataset
        if folding.is_leave_one_out(folds) and not self.refit:
            tests, mixtures, scheme = (
                [np.arange(dataset.count)],
                [self._leave_one_out()],
                "leave-one-out",
            )
        else:
            splits, scheme = folding.split(
                folds, dataset.points, dataset.rows.index, dataset.rows.kept, seed
            )
            tests = [test for _, test in splits]
            mixtures = on_cluster(Validator._fold, self, splits, client, "Folds")
        parts = [
            (test, pointwise(mixture, dataset.rows.response[test], level))
            for test, mixture in zip(tests, mixtures, strict=True)
        ]
        scheme += ", refitted" * self.refit
        return Validation.of(parts, dataset.rows, dataset, scheme, level, self._caveats(mixtures))

    @cached_property
    def _sets(self) -> Floats:
        return self.result._some_sets(500 if self.result._problem.dataset.count <= 600 else 125)

    def _leave_one_out(self) -> Mixture:
        result, targets = self.result, self.result._problem.left_out_targets()
        mixture = result._mixtures(result._kriger(self.kriging), self._sets, targets).whole
        if len(self._sets) == 1:
            return mixture
        is_global = self.kriging.neighbors is self.kriging.radius is None
        alone = (
            mixture if is_global else result._mixtures(result._kriger(), self._sets, targets).whole
        )
        return mixture.reweighted(
            -alone.component_log_density(result._problem.dataset.rows.response)
        )

    def _fold(self, split: tuple[Ints | None, Ints]) -> Mixture:
        whole = self.result._problem
        fold = folding.as_flags(*split, whole.dataset.count)
        rows = whole.dataset.rows.take(fold.test)
        part, estimable = whole.subset(fold.train)
        mixture = self._from_part(part, rows)
        return replace(mixture, centres=np.where(estimable[fold.test], mixture.centres, np.nan))

    def _from_part(self, part: Problem, rows: Rows) -> Mixture:
        result = self.result
        if self.refit:
            with quietly():
                return result._refit(part)._predictive(rows, self.kriging)
        mixture = result._mixtures(
            result._kriger(self.kriging, part), self._sets, part.targets(rows, "observation")
        ).whole
        if len(self._sets) == 1:
            return mixture
        forgetting = (
            self._log_marginal(part, result._kriger(part=part).solver) - self._whole_log_marginal
        )
        return mixture.reweighted(forgetting[:, None])

    @cached_property
    def _whole_log_marginal(self) -> Floats:
        return self._log_marginal(self.result._problem, self.result._solver)

    def _log_marginal(self, problem: Problem, solver: Solver) -> Floats:
        collapsed = Collapsed(solver, problem.response, problem.prior_rows, problem.process.free)
        with solver.threads():
            return collapsed.log_density(self._sets, collapsed.digests(self._sets))

    def _caveats(self, mixtures: list[Mixture]) -> list[str]:
        if self.refit or not self.result._problem.process.free:
            return []
        if len(self._sets) == 1:
            return [
                "Plug-in parameters were not refitted: they have seen the held-out rows, which "
                "flatters the scores a little. Pass refit=True to avoid that."
            ]
        caveats = ["Posterior draws were reweighted to forget each held-out fold."]
        effective = np.concatenate([1 / (mixture.weights**2).sum(axis=0) for mixture in mixtures])
        if thin := int((effective < _FEWEST_EFFECTIVE).sum()):
            caveats.append(
                f"In {thin} fold(s), fewer than {_FEWEST_EFFECTIVE} draws carry the weight. "
                "Pass refit=True."
            )
            warn(caveats[-1])
        return caveats
