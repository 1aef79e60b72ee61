"""The summary of a fit or a posterior."""

import numpy as np
import pandas as pd

from mbgeo.analysis import accuracy, estimates, hypotheses, profiles, residuals, variables
from mbgeo.analysis.bootstrap import central_intervals
from mbgeo.analysis.combinations import Combinations
from mbgeo.families.by_variable import by_family
from mbgeo.fitting import sampling
from mbgeo.fitting.fitted import Fitted
from mbgeo.outputs.report import Report, number
from mbgeo.solvers.automatic import Automatic

_ROUTINE_CHECK = 1000  # the most sites at which a summary checks a family's likelihood unasked


def of_likelihood_fit(combinations: Combinations) -> Report:
    fitted = combinations.fitted
    problem, facts = fitted.problem, _facts(fitted)
    label = "Restricted log-likelihood" if fitted.method.restricted else "Log-likelihood"
    facts[label] = f"{fitted.loglik:.3f}"
    facts["AIC, BIC"] = f"{estimates.aic(fitted):.2f}, {estimates.bic(fitted):.2f}"
    for index in problem.space.endless_ranges(fitted.values):
        name = problem.process.names[index]
        least = profiles.interval(fitted, name, 0.95)[0]
        facts[f"95% interval for {name}"] = f"{least:.4g} to infinity"
    if not problem.family.is_gaussian:
        method = "expectation propagation" if problem.marginal == "ep" else "Laplace's"
        if problem.is_exact and problem.size <= _ROUTINE_CHECK:
            method += f"; {accuracy.check_marginal(fitted).verdict}"
        facts["Approximation"] = method
    if problem.family.is_mixed:
        facts["Approximation"] = "expectation propagation"
    return _of_fit(combinations, facts, std_error=profiles.standard_errors(fitted))


def of_variogram_fit(combinations: Combinations, weights: str) -> Report:
    fitted = combinations.fitted
    facts = _facts(fitted) | {"Weights": weights, "Sum of squares": f"{fitted.sum_of_squares:.4g}"}
    if np.isfinite(fitted.loglik):
        facts["Log-likelihood"] = f"{fitted.loglik:.3f}"
    return _of_fit(combinations, facts)


def _of_fit(combinations: Combinations, facts: dict[str, str], **columns: pd.Series) -> Report:
    fitted, problem = combinations.fitted, combinations.fitted.problem
    parameters = pd.DataFrame({"estimate": estimates.by_name(problem, fitted.values), **columns})
    coefficients = hypotheses.coefficient_table(combinations, 0.95)
    return _report(fitted, f"{fitted.method.name} fit", facts, parameters, coefficients)


def priors(fitted: Fitted) -> pd.Series:
    """Each sampled parameter's prior, in words."""
    described = sampling.prior_of(fitted).descriptions(fitted.problem.space)
    slots = fitted.problem.process.free_slots
    return pd.Series({slot.name: described[slot.name] for slot in slots}, dtype=object)


def of_posterior(fitted: Fitted) -> Report:
    problem, mean, draws = fitted.problem, fitted.problem.mean, fitted.posterior_draws
    drawn = fitted.coefficient_draws.reshape(len(fitted.samples), -1)
    drawn = pd.DataFrame(drawn, columns=mean.names).loc[:, ~mean.is_smooth]
    parameters, coefficients = (
        table.agg(["mean", "std", "median"]).T.join(central_intervals(table, 0.95))
        if table.shape[1]
        else pd.DataFrame()
        for table in (problem.label(fitted.samples), drawn)
    )
    described, (chains, length, _) = priors(fitted), draws.values.shape
    parameters.loc[~parameters.index.isin(described.index), ["std", "lower", "upper"]] = np.nan
    parameters = parameters.join(sampling.convergence(problem, draws).round({"ess": 0}))
    facts = _facts(fitted)
    facts["Draws"] = f"{chains} chains of {length:,}, {sampling.divergences(draws)} divergent"
    if draws.pareto_k is not None:
        facts["Draws"] += f"; reweighted from other priors, with a Pareto k of {draws.pareto_k:.2f}"
    if (error := draws.table_error) is not None:
        facts["Likelihood"] = f"interpolated; within {error:.1g} of the computed one on the draws"
    if (error := draws.marginal_error) is not None:
        facts["Approximation"] = (
            f"The posterior is approximate, by expectation propagation. Its error in log density "
            f"varies by about {error:.1g} over the draws."
        )
    beliefs = {
        name: f"Normal(loc={centre:.4g}, scale={scale:.4g})" if np.isfinite(scale) else "flat"
        for name, centre, scale in zip(mean.names, mean.centre, mean.spread, strict=True)
        if scale > 0 and name in drawn
    }
    report = _report(fitted, "Posterior", facts, parameters, coefficients)
    report.tables["Priors"] = pd.concat([described, pd.Series(beliefs, dtype=object)]).to_frame("")
    return report


def _facts(fitted: Fitted) -> dict[str, str]:
    problem, dataset, family = fitted.problem, fitted.problem.dataset, fitted.problem.family
    each = (f"{one.name}, {one.link.name} link" for one, _ in by_family(family, 0))
    facts = {"Family": "; ".join(each)} if problem.has_links else {}
    facts |= {"Formula": dataset.formula.text, "Kernel": problem.process.describe()}
    facts |= dataset.facts() | {"Solver": fitted.solver.describe()}
    if isinstance(fitted.solver, Automatic):
        facts["Solver's error"] = accuracy.measured_errors(fitted)
    if problem.has_limits:
        facts["Rows"] += f", of which {len(problem.limits.rows):,} are censored"
    if not family.is_gaussian:
        facts["Rows"] += f" at {len(np.unique(problem.sites.sample)):,} sites"
    if (weights := residuals.weights_of_rows(fitted)) is not None and (weights < 0.1).any():
        facts["Weight below 0.1"] = dataset.rows.describe(weights < 0.1)
    if family.exponent is not None:
        facts["Transform"] = "log" if family.exponent == 0 else "Box-Cox"
    if len(ranges := estimates.practical_ranges(fitted)):
        facts["Practical range"] = ", ".join(map(number, ranges))
    return facts


def _report(
    fitted: Fitted,
    title: str,
    facts: dict[str, str],
    parameters: pd.DataFrame,
    coefficients: pd.DataFrame,
) -> Report:
    """With the fixed values marked."""
    problem, mean = fitted.problem, fitted.problem.mean
    free = {slot.name for slot in problem.process.free_slots}, {*np.array(mean.names)[mean.free]}
    tables = {"Covariance": parameters, "Coefficients": coefficients}
    for table, estimated in zip(tables.values(), free, strict=True):
        if not estimated >= set(table.index):
            table[""] = ["" if name in estimated else "fixed" for name in table.index]
    if mean.smooths:
        tables["Smooths"] = hypotheses.effective_degrees(fitted)[["edf", "most"]]
    if problem.variables:
        tables |= {f"Sills: {label}": matrix for label, matrix in variables.sills(fitted).items()}
    return Report(title, facts, tables, fitted.all_notes)
