"""How likely, and how well predicted, the observations of some rows were, in any family."""

from dataclasses import replace

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.data.auxiliary import LIMITS
from mbgeo.data.rows import Rows
from mbgeo.families.by_variable import by_family
from mbgeo.prediction.counts import Counts
from mbgeo.prediction.distributions import Mixture
from mbgeo.problems.problem import Problem
from mbgeo.validation import discrete
from mbgeo.validation.scores import pointwise


def log_density(predicted: Mixture, rows: Rows) -> Floats:
    """That of each row's observation, under each component of its prediction."""
    if predicted.family.is_mixed:
        found = np.empty_like(predicted.centres)
        for family, own in by_family(predicted.family, rows.stratum):
            found[:, own] = log_density(replace(predicted.take(own), family=family), rows.take(own))
        return found
    if not predicted.family.is_gaussian:
        return Counts(predicted, rows.trials).component_log_density(rows.response)
    if predicted.family.is_censored:
        return predicted.component_log_likelihood(*rows.extras[LIMITS].T)
    return predicted.component_log_density(rows.response)


def scores(problem: Problem, predicted: Mixture, rows: Rows, level: float) -> dict[str, Floats]:
    """Each row's prediction and scores."""
    if problem.variables:
        predicted = replace(predicted, family=predicted.family.of_variable(problem.stacked.focus))
    if not predicted.family.is_gaussian:
        offset = (
            rows.design.offset if problem.variables else problem.mean.encode(rows.design).offset
        )
        largest = problem.largest_mean(offset)
        return discrete.of_counts(Counts(predicted, rows.trials, largest), rows.response, level)
    limits = rows.extras.get(LIMITS)
    if limits is not None and (predicted.family.is_censored or np.not_equal(*limits.T).any()):
        return discrete.of_censored(predicted, limits, level)
    return pointwise(predicted, rows.response, level)
