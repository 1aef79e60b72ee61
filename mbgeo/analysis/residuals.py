"""Fitted values, residuals and influence, at the rows of the data.

With ``Q = K⁻¹``, ``α = Qr``, the rows sᵢ of ``QX`` and the coefficients' covariance Φ, row i has

    leverage      hᵢ = sᵢ'Φsᵢ / Qᵢᵢ
    studentised   αᵢ / √(Qᵢᵢ (1 - hᵢ)),   its error if it is left out, in standard deviations
    Cook's        studentised² hᵢ / (1 - hᵢ) / p,   how far the coefficients then move

With independent errors these are the usual ones. Pseudo-data stand in for a family or censoring.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mbgeo.analysis import estimates
from mbgeo.analysis.cross_validation import Validator
from mbgeo.analysis.kriging import GLOBAL, kriger_of
from mbgeo.arrays import Floats, Seed, generator
from mbgeo.data.auxiliary import LIMITS
from mbgeo.data.rows import Rows
from mbgeo.errors import check_choice
from mbgeo.families.by_variable import by_family
from mbgeo.fitting.fitted import Fitted
from mbgeo.outputs.diagnostics import Diagnostics
from mbgeo.prediction.counts import Counts
from mbgeo.prediction.distributions import Mixture
from mbgeo.prediction.kriging import Draw
from mbgeo.solvers.regression import Regression


def _by_row(fitted: Fitted, values: Floats, name: str) -> pd.Series:
    return pd.Series(values, fitted.problem.dataset.labels, name=name)


def trend_at_rows(fitted: Fitted) -> Floats:
    """On the scale of the link or the transform, less any pivot of that."""
    response = fitted.problem.response
    return (response.design @ fitted.trends.mean(axis=0) + response.offset)[: response.count]


def about_trend(fitted: Fitted) -> Floats:
    """Each row less its trend, on that scale. A family's rows have their empirical link."""
    problem = fitted.problem
    rows, response = problem.dataset.rows, problem.response
    if not problem.family.is_gaussian:
        return problem.family.empirical_link(rows.response, rows.trials)[0] - trend_at_rows(fitted)
    found = (response.latent(fitted.values)[:, 0] + response.offset)[
        : response.count
    ] - trend_at_rows(fitted)
    if problem.has_limits:
        found[problem.limits.rows] = np.nan
    return found


class _Solved:
    """The Gaussian data of a fit, or of a posterior's medians, and what K⁻¹ makes of them."""

    def __init__(self, fitted: Fitted) -> None:
        kriger, values = kriger_of(fitted).given(Draw(fitted.values)), fitted.values
        self.solver, self.columns = (
            kriger.solver,
            kriger.response.columns(values)[: kriger.solver.count],
        )
        with self.solver.threads():
            precision = self.solver.inverse(values)
            self.diagonal, self.solved = precision.entries(), precision.times(self.columns)
        priors = kriger.priors_at(values)
        self.fit = Regression.of_gram(self.columns.T @ self.solved + priors.T @ priors)
        weights = np.append(-self.fit.coefficients, 1)
        self.residual, self.alpha = self.columns @ weights, self.solved @ weights
        self.noise = self.solver.noise[: self.solver.count]


def _conditional(fitted: Fitted) -> Floats:
    """The trend, the field and the random effects at each row, given all the data."""
    problem = fitted.problem
    if problem.variables:  # the errors within a sample are correlated
        signal = problem.targets(problem.dataset.rows, "signal")
        return kriger_of(fitted).at(Draw(fitted.values))(signal)[0]
    found = _Solved(fitted)
    error = found.noise + problem.process.at(fitted.values).nugget(problem.sites)
    response, field = problem.response, found.residual - error * found.alpha
    trend = response.design @ found.fit.coefficients[:, 0] + response.offset
    return trend[: response.count] + field[problem.unit]


def fitted_values(fitted: Fitted, target: str | None) -> pd.Series:
    problem = fitted.problem
    target = target or (
        "trend" if problem.family.is_gaussian and not problem.family.is_mixed else "signal"
    )
    check_choice("target", target, ("trend", "signal"))
    linear = trend_at_rows(fitted) if target == "trend" else _conditional(fitted)
    mean = np.empty_like(linear)
    for family, own in by_family(problem.family.at(fitted.values), problem.stratum):
        mean[own] = family.expected(family.inverse_link(linear[own], problem.response.log_pivot))
    return _by_row(fitted, mean * problem.dataset.rows.trials, "fitted")


def residuals(fitted: Fitted, kind: str, seed: Seed) -> pd.Series:
    check_choice("kind", kind, ("response", "whitened", "quantile"))
    problem = fitted.problem
    if kind == "response":
        found = problem.dataset.rows.response - fitted_values(fitted, None).to_numpy()
        if problem.has_limits:
            found[problem.limits.rows] = np.nan
    elif kind == "whitened":
        kriger = kriger_of(fitted).given(Draw(fitted.values))
        residual = kriger.response.columns(fitted.values) @ np.append(
            -fitted.regression.coefficients, 1
        )
        with kriger.threads():
            found = kriger.solver.decorrelate(fitted.values, residual[:, None])[problem.unit, 0]
    else:
        found = _quantile_residuals(fitted, _left_out(fitted), seed)
    return _by_row(fitted, found, kind)


def _left_out(fitted: Fitted) -> Mixture:
    return Validator(fitted, GLOBAL, refit=False).leave_one_out()


def _quantile_residuals(fitted: Fitted, predicted: Mixture, seed: Seed) -> Floats:
    """Normal scores of each row's place in its prediction, drawn at random within any jump."""
    rows, rng = fitted.problem.dataset.rows, generator(seed)
    found = np.empty(len(rows.response))
    for family, own in by_family(predicted.family, fitted.problem.stratum):
        found[own] = _normal_scores(
            replace(predicted.take(own), family=family), rows.take(own), rng
        )
    return found


def _normal_scores(predicted: Mixture, rows: Rows, seed: Seed) -> Floats:
    family = predicted.family
    if family.is_gaussian and not family.is_censored and len(predicted.centres) == 1:
        return predicted.standard_scores(rows.response)[0]  # exact in the far tails too
    distribution: Any = predicted if family.is_gaussian else Counts(predicted, rows.trials)
    ends = rows.response - family.support.has_mass(rows.response), rows.response
    if family.is_censored:
        ends = tuple(rows.extras[LIMITS].T.clip(-1e150, 1e150))
    from_lower, from_upper = map(distribution.exceedance, ends)
    above = from_upper + generator(seed).random(len(from_upper)) * (from_lower - from_upper)
    return -ndtri(above.clip(1e-15, 1 - 1e-15))


def influence(fitted: Fitted) -> pd.DataFrame:
    problem, found = fitted.problem, _Solved(fitted)
    diagonal, trend, alpha = found.diagonal, found.solved[:, :-1], found.alpha
    if problem.size < problem.dataset.count:
        diagonal, trend, alpha = _from_units_to_rows(fitted, found)
    leverage = (np.vecdot(trend @ found.fit.covariance, trend) / diagonal).clip(0, 1)
    left = np.where(
        leverage < 1 - 1e-9, 1 - leverage, np.nan
    )  # a row that alone sets a coefficient
    studentised = alpha / np.sqrt(diagonal * left)
    cooks = studentised**2 * leverage / left / max(problem.response.rank, 1)
    table = {"leverage": leverage, "studentised": studentised, "cooks_distance": cooks}
    if (counted := weights_of_rows(fitted)) is not None:
        table["weight"] = counted
    return pd.DataFrame(table, problem.dataset.labels)


def weights_of_rows(fitted: Fitted) -> Floats | None:
    """What each row counts for, if the family discounts wild values."""
    family, response = fitted.problem.family.at(fitted.values), fitted.problem.dataset.rows.response
    if family.weight(response, response) is None:
        return None
    return family.weight(response, family.inverse_link(_conditional(fitted)))


def _from_units_to_rows(fitted: Fitted, found: _Solved) -> tuple[Floats, Floats, Floats]:
    """``Qᵢᵢ``, sᵢ and αᵢ, where rows of weight W share one value of the field."""
    problem, at = fitted.problem, fitted.stand_in.solution.state.expansion
    unit, back = problem.unit, np.argsort(np.argsort(problem.unit, kind="stable"))
    weights, noise = -at.hessian[back], found.noise[unit]
    lacking = (
        problem.response.design
        - found.columns[unit, :-1]
        + noise[:, None] * found.solved[unit, :-1]
    )
    share = weights * noise
    diagonal = weights * (1 - share) + share**2 * found.diagonal[unit]
    score = at.score[back]
    alpha = score + share * (found.alpha - np.bincount(unit, score))[unit]
    return diagonal + 1e-300, weights[:, None] * lacking, alpha


def diagnose(fitted: Fitted, seed: Seed) -> Diagnostics:
    problem, predicted = fitted.problem, _left_out(fitted)
    family, dataset = problem.family, problem.dataset
    centre = predicted.quantile(0.5)
    table = influence(fitted).drop(columns="studentised")
    table.insert(0, "quantile", _quantile_residuals(fitted, predicted, seed))
    table.insert(0, "predicted", centre)
    name = problem.response_name if family.is_gaussian else estimates.trend_name(problem)
    return Diagnostics(table, dataset.rows.coordinates, dataset.coordinates, name)
