"""Fits side by side."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.analysis import comparable, cross_validation, estimates, variograms
from mbgeo.analysis.kriging import GLOBAL
from mbgeo.arrays import Seed, generator
from mbgeo.data.tables import Table
from mbgeo.errors import ModelError, check_choice, listing
from mbgeo.fitting.empirical import Empirical
from mbgeo.fitting.fitted import Fitted
from mbgeo.models.classical import InverseDistance
from mbgeo.outputs.report import Report, Reported, number
from mbgeo.outputs.validation import Validation
from mbgeo.problems.building import build
from mbgeo.problems.problem import Problem
from mbgeo.progress import tracked
from mbgeo.results.hurdle import HurdleFit
from mbgeo.results.indicator_fit import IndicatorFit
from mbgeo.results.result import Result, by_name
from mbgeo.results.variogram import VariogramFit
from mbgeo.studies import alignment
from mbgeo.studies.alignment import Observed
from mbgeo.validation.folds import Folds

Compared = Result | HurdleFit | InverseDistance


def compare(
    fits: Mapping[str, Any] | Sequence[Any],
    *,
    folds: Folds = "loo",
    refit: bool = False,
    test: Table | None = None,
    level: float = 0.95,
    intervals: bool = True,
    seed: Seed = 0,
    variable: str | None = None,
) -> "Comparison":
    """Compare fits of the same data by their estimates, likelihoods and predictive scores.

    Args:
        fits: Fits, posteriors and ``idw`` baselines of one response on the same rows: a dict by
            name, or a list, in which case they are named after their methods.
        folds: ``"loo"`` for leave-one-out; a number of random folds; ``"spatial"`` or
            ``SpatialBlocks(...)`` to hold out whole squares; a label for each row, to hold out each
            label in turn; or a list of ``(train, test)`` row positions.
        refit: Whether to estimate the covariance parameters anew in each fold.
        test: A table of new sites with their observed response. If given, the scores come from it
            instead of from cross-validation.
        level: The probability of the parameters' intervals and of the prediction intervals.
        intervals: Whether to compute the parameters' intervals, which take most of the time.
        seed: The seed for random folds and for the bootstrap intervals of variogram fits.
        variable: For fits of a ``MultiModel``, the variable to score, with the others taken as
            known. The default is the response of any fit of a single variable, or else every
            variable that the fits share.

    Returns:
        A ``Comparison``.

    Example:
        >>> import mbgeo as mg
        >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
        >>> baseline = mg.idw("log(zinc) ~ 1", mg.datasets.meuse())
        >>> comparison = mg.compare({"kriging": fit, "IDW": baseline}, intervals=False)
        >>> comparison.scores["rmse"].round(2).to_dict()
        {'kriging': 0.38, 'IDW': 0.51}
    """
    named = _named(fits)
    scored = _scored_variables(named, variable)
    seed = int(generator(seed).integers(1 << 62)) if not isinstance(seed, int) else seed
    folds = list(folds) if isinstance(folds, Iterator) else folds
    for each in scored:
        _require_same_rows({name: _observed(fit, each) for name, fit in named.items()}, folds)
    criteria, notes = _likelihoods({n: f.record for n, f in named.items() if isinstance(f, Result)})
    parameters, scores = {}, {}
    for name, fit in tracked(named.items(), "Comparing"):
        by_variable: dict[str, float] = {}
        for each in scored:
            validation = _validation(fit, each, folds, refit, test, level, seed)
            prefix = f"{each}." if len(scored) > 1 else ""
            by_variable |= validation.scores.add_prefix(prefix).to_dict()
            notes += [f"{name}: " * bool(validation.unscored) + note for note in validation.notes]
        scores[name] = by_variable
        if isinstance(fit, HurdleFit):
            criteria[name] = _of_both_parts(fit)
        if isinstance(fit, Result | HurdleFit):
            parameters[name] = _estimates(fit, level if intervals else None, seed)
            notes += [f"{name}: {note}" for note in fit.notes]
    tables = [
        pd.DataFrame(list(part.values()), index=list(part)).reindex(list(named))
        for part in (parameters, criteria, scores)
    ]
    notes = list(dict.fromkeys(notes))
    return Comparison(
        tables[0], tables[1], tables[2], validation.scheme, level, notes, named, scored
    )


def _named(fits: Mapping[str, Any] | Sequence[Any]) -> dict[str, Compared]:
    items = list(
        fits.values() if isinstance(fits, Mapping) else fits if isinstance(fits, Sequence) else []
    )
    if any(isinstance(fit, IndicatorFit) for fit in items):
        raise ModelError("Indicator fits have no likelihood to compare: use cross_validate().")
    if not items or not all(isinstance(fit, Compared) for fit in items):
        raise ModelError("compare takes a dict or a list of fits, posteriors and idw() baselines.")
    return by_name(fits)


def _observed(fit: Compared, variable: str | None) -> Observed:
    if isinstance(fit, Result):
        return Observed.by(fit.record.problem, variable)
    if isinstance(fit, HurdleFit):
        has_mass = fit.both.positive.problem.family.support.has_mass(fit.both.rows.response)
        return Observed(fit.both.dataset, int(has_mass.sum()))
    return Observed(fit.dataset, None)


def _scored_variables(named: dict[str, Compared], variable: str | None) -> list[str | None]:
    """The names of the variables to score, or ``[None]`` if no fit has several variables."""
    several = [fit for fit in named.values() if isinstance(fit, Result) and fit.variables]
    if not several:
        if variable is not None:
            raise ModelError("variable= is for the results of a MultiModel.")
        return [None]
    shared = [name for name in several[0].variables if all(name in f.variables for f in several)]
    if not shared:
        raise ModelError("The fits have no variable in common. Give it one name in all of them.")
    if variable is not None:
        check_choice("variable", variable, shared)
        return [variable]
    single = next((fit for fit in named.values() if fit not in several), None)
    if single is None:
        return [*shared]
    response = _observed(single, None).dataset
    for name in shared:
        if alignment.same_response(response, _observed(several[0], name).dataset):
            return [name]
    raise ModelError(
        f"None of the variables {listing(shared)} has the rows and values of "
        f"{response.formula.response_name}. Fit them to one table, with the same left side."
    )


def _require_same_rows(observed: dict[str, Observed], folds: Folds) -> None:
    alignment.require_same_data(observed)
    first, *others = (one.dataset for one in observed.values())
    by_position = isinstance(folds, Iterable) and not isinstance(folds, str | pd.Series)
    if by_position and not all(alignment.same_sites(first, one, in_order=True) for one in others):
        raise ModelError("The fits have their rows in different orders: give folds as a Series.")


def _validation(
    fit: Compared,
    variable: str | None,
    folds: Folds,
    refit: bool,
    test: Table | None,
    level: float,
    seed: int,
) -> Validation:
    if isinstance(fit, HurdleFit):
        if test is not None:
            return fit.score(test, level=level)
        return fit.cross_validate(folds, refit=refit, level=level, seed=seed)
    if not isinstance(fit, Result):
        return fit.cross_validate(folds, seed=seed) if test is None else fit.score(test)
    problem = fit.record.problem
    if test is not None:
        if variable is not None and fit.variables:
            problem = problem.focused(fit.variables.index(variable))
        return cross_validation.hold_out(fit.record, problem, test, level, GLOBAL)
    validator = cross_validation.Validator(fit.record, GLOBAL, refit)
    if variable is None or not fit.variables:
        return cross_validation.cross_validate(validator, folds, level, seed, None)
    return cross_validation.cross_validate_one_variable(validator, variable, folds, level, seed)


def _likelihoods(fits: dict[str, Fitted]) -> tuple[dict[str, dict[str, float]], list[str]]:
    """The likelihood criteria of the fits that can be compared by them, and notes on the rest."""
    fewest = min((set(fit.problem.variables) for fit in fits.values()), key=len, default=set())
    alike = {name: fit for name, fit in fits.items() if set(fit.problem.variables) == fewest}
    notes = [
        f"{name}: Its likelihood is left out, since it is of other variables too."
        for name in fits
        if name not in alike
    ]
    if fewest and not _of_same_data(list(alike.values())):
        return {}, ["Likelihoods are left out, since the other variables' data differ."]
    restricted = [fit.problem for fit in alike.values() if fit.method.name == "REML"]
    one_trend = all(alignment.same_restricted_data(one, restricted[0]) for one in restricted)
    if not one_trend:
        notes.append("REML values are left out, since the fits' trends differ.")
    aligned = comparable.by_one_marginal(alike)
    if any(aligned[name] is not fit for name, fit in alike.items()):
        notes.append("Every likelihood is computed by expectation propagation, as one fit's is.")
    ranked = sorted(aligned, key=lambda name: -np.fmax(aligned[name].full_loglik, -np.inf))
    best_first, criteria = {name: aligned[name] for name in ranked}, {}
    commons = comparable.by_one_solver(best_first) if aligned else {}
    for name, fit in aligned.items():
        common = commons[name]
        criteria[name] = {
            "loglik": common.full_loglik,
            "aic": estimates.aic(common) if fit.method.name == "ML" else np.nan,
            "reml": common.loglik if fit.method.name == "REML" and one_trend else np.nan,
        }
        if common is not fit:
            solver = common.solver.describe()
            notes.append(f"{name}: Its likelihood is computed with a common solver: {solver}.")
    return criteria, notes


def _of_both_parts(fit: HurdleFit) -> dict[str, float]:
    parts = fit.both.presence, fit.both.positive
    aic = sum(map(estimates.aic, parts)) if fit.method == "ML" else np.nan
    return {"loglik": sum(part.full_loglik for part in parts), "aic": aic, "reml": np.nan}


def _of_same_data(fits: list[Fitted]) -> bool:
    first, *others = (fit.problem.dataset for fit in fits)
    return all(alignment.same_response(first, other) for other in others)


def _estimates(fit: Any, level: float | None, seed: Seed) -> dict[str, float]:
    """A fit's row of estimates, with the ends of their intervals unless ``level`` is ``None``."""
    ends = pd.DataFrame()
    if level is not None:
        ends = (
            fit.confint(level, seed=seed) if isinstance(fit, VariogramFit) else fit.confint(level)
        )
    row = {}
    for name, value in fit.params.items():
        row[name] = value
        if name in ends.index:
            row |= {f"{name}_{side}": end for side, end in ends.loc[name].items()}
    return row


@dataclass(frozen=True, repr=False)
class Comparison(Reported):
    """Fits side by side, from ``mbgeo.compare``. Each table has a row per fit.

    Attributes:
        parameters: The estimates, or a posterior's medians. The ends of their intervals are in
            columns such as ``range_lower`` and ``range_upper``.
        criteria: The full log-likelihood ``loglik`` at each estimate, ``aic`` for ML fits, and
            ``reml`` for REML fits if their trends agree.
        scores: The predictive scores. If several variables are scored, the columns have names such
            as ``lead.rmse``.
        scheme: A description of how the predictions were validated.
        level: The probability of the intervals.
        notes: Warnings about the fits, and the reason for anything that is left out.
    """

    parameters: pd.DataFrame
    criteria: pd.DataFrame
    scores: pd.DataFrame
    scheme: str
    level: float
    notes: list[str]
    _fits: dict[str, Compared]
    _variables: list[str | None]

    def to_frame(self) -> pd.DataFrame:
        """Join ``parameters``, ``criteria`` and ``scores`` in one table.

        Returns:
            A DataFrame with a row per fit.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> baseline = mg.idw("log(zinc) ~ 1", mg.datasets.meuse())
            >>> comparison = mg.compare({"kriging": fit, "IDW": baseline}, intervals=False)
            >>> comparison.to_frame().index.tolist()
            ['kriging', 'IDW']
        """
        return pd.concat([self.parameters, self.criteria, self.scores], axis=1)

    def summary(self) -> Report:
        """Summarise the estimates, likelihoods and scores, with a column per fit.

        Returns:
            A ``Report``, which prints as text and shows as a table in a notebook.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> baseline = mg.idw("log(zinc) ~ 1", mg.datasets.meuse())
            >>> comparison = mg.compare({"kriging": fit, "IDW": baseline}, intervals=False)
            >>> list(comparison.summary().tables)
            ['Parameters', 'Likelihood', 'Scores']
        """

        def cell(row: pd.Series, name: str) -> str:
            lower, upper = row.get(f"{name}_lower", np.nan), row.get(f"{name}_upper", np.nan)
            return number(row[name]) + (
                "" if np.isnan(lower) else f" ({number(lower)}, {number(upper)})"
            )

        names = [name for name in self.parameters if not str(name).endswith(("_lower", "_upper"))]
        cells = {
            fit: [cell(row, str(name)) for name in names] for fit, row in self.parameters.iterrows()
        }
        likelihoods = self.criteria.dropna(axis=1, how="all").T
        tables = {
            "Parameters": pd.DataFrame(cells, index=names),
            "Likelihood": likelihoods.map(lambda value: "" if np.isnan(value) else f"{value:.2f}"),
            "Scores": self.scores.T,
        }
        first = next(iter(self._fits.values()))
        response = ", ".join(
            _observed(first, v).dataset.formula.response_name for v in self._variables
        )
        facts = {"Validation": self.scheme, "Intervals": f"{100 * self.level:g}%"}
        return Report(f"Comparison of fits to {response}", facts, tables, self.notes)

    def plot(self, *, ax: Any = None) -> Any:
        """Plot each fit's variogram over the empirical variogram of its own residuals.

        Fits with the same trend and transform share a panel. If one of them is a variogram fit, the
        panel uses its bins.

        Args:
            ax: The Matplotlib axes to draw on, one per panel. By default a new figure is made.

        Returns:
            The axes, or an array of them if there are several panels.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> baseline = mg.idw("log(zinc) ~ 1", mg.datasets.meuse())
            >>> comparison = mg.compare({"kriging": fit, "IDW": baseline}, intervals=False)
            >>> comparison.plot().get_ylabel()
            'semivariance of log(zinc)'
        """
        from mbgeo.plots.variograms import side_by_side

        fits = {name: fit.record for name, fit in self._fits.items() if isinstance(fit, Result)}
        if not fits:
            raise ModelError("Inverse distance weighting has no variogram to plot.")
        variable = self._variables[0] if len(self._variables) == 1 else None
        plots = [
            (title, empirical.table(), partial(variograms.plot, empirical, group))
            for title, empirical, group in _panels(fits, variable)
        ]
        return plots[0][2](ax=ax) if len(plots) == 1 else side_by_side(plots, ax)


def _panels(
    fits: dict[str, Fitted], variable: str | None
) -> Iterator[tuple[str, Empirical, dict[str, Fitted]]]:
    """Group the fits by their empirical variogram, and yield each title, variogram and group."""
    shown = {name: _gaussian_data(fitted, variable) for name, fitted in fits.items()}
    groups: dict[str, list[str]] = {}
    for name, problem in shown.items():
        alike = (first for first in groups if alignment.same_residuals(shown[first], problem))
        groups.setdefault(next(alike, name), []).append(name)

    def has_own_bins(name: str) -> bool:
        return (
            fits[name].method.name == "Variogram"
            and shown[name].variables == fits[name].problem.variables
        )

    for names in groups.values():
        lead = max(names, key=lambda name: (len(shown[name].process.strata), has_own_bins(name)))
        dataset = Observed.by(fits[lead].problem, variable).dataset
        empirical = (
            variograms.empirical_of(fits[lead]) if has_own_bins(lead) else Empirical.of(shown[lead])
        )
        yield dataset.facts()["Formula"], empirical, {name: fits[name] for name in names}


def _gaussian_data(fitted: Fitted, variable: str | None) -> Problem:
    """The data behind a fit's empirical variogram, or behind that of one of its variables."""
    if variable is None or not fitted.problem.variables:
        return variograms.gaussian_data(fitted)
    return build(Observed.by(fitted.problem, variable).dataset, family=fitted.problem.family)
