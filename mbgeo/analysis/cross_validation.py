"""Predicting rows that a fitted model is made to forget, or has never seen."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mbgeo.analysis import scoring
from mbgeo.analysis.kriging import Kriging, kriger_of, predictive, thinned_draws
from mbgeo.arrays import Floats, Ints, Seed
from mbgeo.data import tables
from mbgeo.data.auxiliary import SAMPLE
from mbgeo.data.dataset import Dataset
from mbgeo.data.extrapolation import warn_of_extrapolation
from mbgeo.data.rows import Rows
from mbgeo.data.stacked import Stacked
from mbgeo.errors import ModelError, check_between, check_choice, quietly, warn
from mbgeo.fitting.fitted import Fitted
from mbgeo.inference.collapsed import Collapsed
from mbgeo.kernels.locations import TIME
from mbgeo.outputs.by_variable import MultiValidation
from mbgeo.outputs.validation import Validation
from mbgeo.prediction.distributions import Mixture
from mbgeo.prediction.kriging import Draw, Kriger, Targets
from mbgeo.prediction.mixtures import Mixtures
from mbgeo.prediction.selection import Mix
from mbgeo.problems.checks import require_within_support
from mbgeo.problems.problem import Problem
from mbgeo.solvers.base import Solver
from mbgeo.validation import folds as folding
from mbgeo.validation.folds import Fold, Folds
from mbgeo.validation.holding_out import Splits, hold_out_in_turn, split_rows

_FEWEST_EFFECTIVE = 10
_FEW_DRAWS = 125
# The positions held out in each fold, and their predictions.
Predicted: TypeAlias = list[tuple[Ints, Mixture]]


def hold_out(
    fitted: Fitted, problem: Problem, test: tables.Table, level: float, kriging: Kriging
) -> Validation:
    """Scores on a table, which ``problem`` reads as the rows of one variable."""
    check_between("level", level, upper=1)
    rows = problem.dataset.read_observed(tables.as_frame(test))
    require_within_support(problem, rows)
    warn_of_extrapolation(problem.dataset, [rows])
    scored = scoring.scores(problem, predictive(fitted, rows, kriging), rows, level)
    parts = [(np.arange(len(rows.response)), scored)]
    return Validation.of(parts, rows, problem.dataset, "hold-out", level)


def cross_validate(
    validator: "Validator", folds: Folds, level: float, seed: Seed, client: Any
) -> Validation:
    check_between("level", level, upper=1)
    predicted, scheme = hold_out_in_turn(validator, folds, seed, client)
    return validator.scored(predicted, validator.fitted.problem, scheme, level)


def cross_validate_variables(
    validator: "Validator",
    folds: Folds,
    level: float,
    seed: Seed,
    client: Any,
    *,
    variables: list[int],
    leave: str,
) -> MultiValidation:
    check_choice("leave", leave, ("variable", "site"))
    check_between("level", level, upper=1)
    problem = validator.fitted.problem
    validator = replace(validator, together=problem.stacked.site if leave == "site" else None)
    split = partial(_split_samples, variables, leave)
    predicted, scheme = hold_out_in_turn(validator, folds, seed, client, split)
    scheme += f", by {leave}"
    return MultiValidation(
        {
            problem.variables[k]: _of_variable(validator, predicted, k, scheme, level)
            for k in variables
        }
    )


def cross_validate_one_variable(
    validator: "Validator", name: str, folds: Folds, level: float, seed: Seed
) -> Validation:
    """In the folds that a model of that variable alone would get."""
    check_between("level", level, upper=1)
    variable = validator.fitted.problem.variables.index(name)
    split = partial(_split_variable, variable)
    predicted, scheme = hold_out_in_turn(validator, folds, seed, split=split)
    return _of_variable(validator, predicted, variable, scheme, level)


def _of_variable(
    validator: "Validator", predicted: Predicted, variable: int, scheme: str, level: float
) -> Validation:
    problem = validator.fitted.problem
    own = problem.stratum == variable
    parts = [
        (test[own[test]] - own.argmax(), mixture.take(own[test]))
        for test, mixture in predicted
        if own[test].any()
    ]
    if not parts:
        raise ModelError(f"No fold holds out a value of {problem.variables[variable]!r}.")
    return validator.scored(parts, problem.focused(variable), scheme, level)


def _split_samples(
    variables: list[int], leave: str, stacked: Stacked, folds: Folds, seed: Seed
) -> Splits:
    """Folds of the samples, as positions among the stacked rows."""
    sample, stratum = stacked.rows.extras[SAMPLE], np.asarray(stacked.rows.stratum)
    if stacked.table is None and not isinstance(
        folds, str | int | folding.SpatialBlocks | folding.Periods
    ):
        raise ModelError("Folds by label or position need all the variables in one table.")
    index = pd.RangeIndex(sample.max() + 1) if stacked.table is None else stacked.table
    _, first, position = np.unique(sample, return_index=True, return_inverse=True)
    kept = np.isin(np.arange(len(index)), sample)
    times = None if stacked.time is None else stacked.rows.extras[TIME][first]
    by_sample, scheme = folding.split(folds, stacked.points[first], index, kept, seed, None, times)
    splits: list[Any] = []
    for fold in (folding.as_flags(train, test, len(first)) for train, test in by_sample):
        train, test = fold.train[position], fold.test[position]
        for group in [variables] if leave == "site" else variables:
            if (hidden := test & np.isin(stratum, group)).any():
                gone = np.isin(stacked.site, stacked.site[hidden]) if leave == "site" else hidden
                splits.append((np.flatnonzero((train | test) & ~gone), np.flatnonzero(hidden)))
    return splits, scheme


def _split_variable(variable: int, stacked: Stacked, folds: Folds, seed: Seed) -> Splits:
    """Folds of one variable's rows. The other variables stay known."""
    is_own = stacked.rows.stratum == variable
    own, others = np.flatnonzero(is_own), np.flatnonzero(~is_own)
    splits, scheme = split_rows(stacked.variable(variable), folds, seed)
    return [
        (None if train is None else np.r_[own[train], others], own[test]) for train, test in splits
    ], scheme


@dataclass(frozen=True)
class Validator:
    """Without ``refit``, a posterior's draws are reweighted to those given the other rows.

    Leave-one-out leaves out the rows with the same label in ``together`` at once.
    """

    fitted: Fitted
    kriging: Kriging
    refit: bool
    together: Ints | None = None
    most_draws: int = 500

    @property
    def dataset(self) -> Dataset:
        return self.fitted.problem.dataset

    def scored(
        self, predicted: Predicted, problem: Problem, scheme: str, level: float
    ) -> Validation:
        dataset = problem.dataset
        if problem.variables:
            dataset = problem.stacked.variable(problem.stacked.focus)
        parts = [
            (test, scoring.scores(problem, mixture, dataset.rows.take(test), level))
            for test, mixture in predicted
        ]
        scheme += ", refitted" * self.refit
        caveats = self._caveats([mixture for _, mixture in predicted])
        return Validation.of(parts, dataset.rows, dataset, scheme, level, caveats)

    @cached_property
    def _draws(self) -> Floats:
        most = self.most_draws if self.dataset.count <= 600 else _FEW_DRAWS
        return thinned_draws(self.fitted, most)

    def mixture(self, kriger: Kriger, targets: Targets) -> Mixture:
        return Mixtures(kriger, Mix.evenly(self._draws), targets, self.fitted.problem.family).whole

    def leave_one_out(self) -> Mixture:
        """One row seldom moves a posterior far, so that a few balanced draws serve all folds."""
        few = replace(self, most_draws=_FEW_DRAWS).without_each_row()
        is_enough = not (_effective_draws(few) < _FEW_DRAWS / 10).any()
        if is_enough or len(self._draws) <= _FEW_DRAWS:
            return few
        return self.without_each_row()

    def without_each_row(self) -> Mixture:
        fitted, problem = self.fitted, self.fitted.problem
        targets = left_out_targets(problem)
        if self.together is not None:
            targets = targets._replace(own=folding.companions(self.together))
        own: Any = targets.own
        mixture = self.mixture(kriger_of(fitted, self.kriging), targets)
        if len(self._draws) == 1:
            return mixture
        if problem.size < self.dataset.count:  # a site's rows go together, as one pseudo-datum
            return mixture.reweighted(-self._site_densities(targets))
        alone = mixture
        if own.shape[1] > 1 or self.kriging.is_local:
            # By the chain rule, a set's density is that of each row given those before it.
            later = np.where(own >= own[:, :1], own, -1)
            alone = self.mixture(kriger_of(fitted), targets._replace(own=later))
        density = scoring.log_density(alone, self.dataset.rows)[:, np.argsort(own[:, 0])]
        joint = np.sum([density[:, rows] * (rows >= 0) for rows in own.T], axis=0)
        return mixture.reweighted(-joint)

    def _site_densities(self, targets: Targets) -> Floats:
        """For each row, the log density of its unit's pseudo-datum given the other sites."""
        kriger, unit, found = kriger_of(self.fitted), np.asarray(targets.own)[:, 0], []
        for draw in map(Draw, self._draws):
            gaussian = kriger.given(draw)
            response = gaussian.response
            pooled = targets._replace(
                design=response.design[unit],
                offset=0 * targets.offset,
                noise=gaussian.solver.noise[unit],
            )
            mean, variance = gaussian.at(draw)(pooled)
            squares = (response.observed[unit, 0] - mean) ** 2
            found.append(-(np.log(variance) + squares / variance) / 2)
        return np.array(found)

    def in_fold(self, fold: Fold) -> Mixture:
        part, estimable = self.fitted.problem.subset(fold.train)
        mixture = self.from_part(part, self.dataset.rows.take(fold.test))
        return replace(mixture, centres=np.where(estimable[fold.test], mixture.centres, np.nan))

    def from_part(self, part: Problem, rows: Rows) -> Mixture:
        fitted = self.fitted
        if self.refit:
            with quietly():
                return predictive(fitted.method.fit(part), rows, self.kriging)
        targets = part.targets(rows, "observation")
        mixture = self.mixture(kriger_of(fitted, self.kriging, part), targets)
        if len(self._draws) == 1:
            return mixture
        given_part = self._log_marginal(part, kriger_of(fitted, part=part).solver)
        return mixture.reweighted((given_part - self._whole_log_marginal)[:, None])

    @cached_property
    def _whole_log_marginal(self) -> Floats:
        return self._log_marginal(self.fitted.problem, self.fitted.solver)

    def _log_marginal(self, problem: Problem, solver: Solver) -> Floats:
        """The log-likelihood of each draw, with the coefficients integrated out."""
        with solver.threads():
            if problem.is_latent:
                likelihood = self.fitted.stand_in_for(problem, solver).likelihood
                return -likelihood.regress(self._draws)[0][:, 0]
            free = problem.process.free
            collapsed = Collapsed(solver, problem.response, problem.prior_rows, free)
            return collapsed.log_density(self._draws, collapsed.digests(self._draws))

    def _caveats(self, mixtures: list[Mixture]) -> list[str]:
        if self.refit or not self.fitted.problem.process.free:
            return []
        if len(self._draws) == 1:
            return [
                "Plug-in parameters were not refitted: they have seen the held-out rows, which "
                "flatters the scores a little. Pass refit=True to avoid that."
            ]
        caveats = ["Posterior draws were reweighted to forget each held-out fold."]
        effective = np.concatenate([_effective_draws(mixture) for mixture in mixtures])
        if thin := int((effective < _FEWEST_EFFECTIVE).sum()):
            caveats.append(
                f"In {thin} fold(s), fewer than {_FEWEST_EFFECTIVE} draws carry the weight. "
                "Pass refit=True."
            )
            warn(caveats[-1])
        return caveats


def _effective_draws(mixture: Mixture) -> Floats:
    return 1 / (mixture.weights**2).sum(axis=0)


def left_out_targets(problem: Problem) -> Targets:
    """Each row's measurement, to be predicted from the other rows, or with a link other sites."""
    own = np.arange(problem.dataset.count)[:, None]
    if not problem.family.is_gaussian:
        own = folding.companions(problem.sites.sample)[problem.unit]
    return problem.targets(problem.dataset.rows, "observation")._replace(own=own)
