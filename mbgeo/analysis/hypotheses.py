"""Tables of coefficients, of terms and of contrasts."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from formulaic.utils.constraints import LinearConstraints
from scipy.linalg import null_space

from mbgeo.analysis.combinations import Combinations
from mbgeo.arrays import Floats
from mbgeo.errors import ModelError, check_choice, suggestion
from mbgeo.fitting.fitted import Fitted
from mbgeo.problems.problem import Problem

Coefficients: TypeAlias = bool | str | Sequence[str]


def coefficient_table(combinations: Combinations, level: float) -> pd.DataFrame:
    """Without those of smooths, which mean nothing one by one."""
    mean = combinations.fitted.problem.mean
    identity = np.eye(len(mean.names))
    shown = ~mean.is_smooth & combinations.fitted.problem.are_estimable(identity)
    table = combinations.table(identity[shown], level)
    table.loc[~mean.free[shown], table.columns[1:]] = np.nan
    return table.set_axis(pd.Index(mean.names)[shown])


def coefficient_names(problem: Problem, wanted: Coefficients) -> list[str]:
    """Those that an option asks for: with ``True``, all that are estimated, outside smooths."""
    mean = problem.mean
    estimable = mean.free & problem.are_estimable(np.eye(len(mean.names)))
    if isinstance(wanted, bool):
        return pd.Index(mean.names)[estimable & ~mean.is_smooth & wanted].tolist()
    names, known = (
        [wanted] if isinstance(wanted, str) else list(wanted),
        pd.Index(mean.names)[estimable],
    )
    for name in names:
        if name not in known:
            raise ModelError(f"{name!r} is not an estimated coefficient. {suggestion(name, known)}")
    return names


def with_intervals(
    intervals: pd.DataFrame, combinations: Combinations, names: list[str], level: float
) -> pd.DataFrame:
    """Those of the parameters, followed by those of some coefficients."""
    if not names:
        return intervals
    every = pd.Index(combinations.fitted.problem.mean.names)
    table = combinations.table(np.eye(len(every))[every.get_indexer(names)], level)
    return pd.concat([intervals, table[["lower", "upper"]].set_axis(names)])


def effective_degrees(fitted: Fitted) -> pd.DataFrame:
    """For each smooth: ``edf = tr(F)``, and ``tr(2F - F²)`` for its test.

    F takes the unpenalised estimates to the penalised ones.
    """
    mean, response = fitted.problem.mean, fitted.problem.response
    own, shrinking = np.s_[response.fixed_rank :], np.eye(len(mean.names))
    if response.penalty:
        ridge = response.penalty.ridge(fitted.values, response.rank)
        held = fitted.regression.covariance[own, own] @ ridge[own, own]
        is_absent = fitted.values[list(response.penalty.slots)] == 0
        held = np.where(is_absent, np.eye(len(held)), held)
        shrinking[np.ix_(mean.is_penalised, mean.is_penalised)] -= held
    first, second = shrinking.diagonal(), (shrinking @ shrinking).diagonal()
    rows = [
        (first[at].sum(), (2 * first - second)[at].sum(), len(at)) for at in mean.smooths.values()
    ]
    return pd.DataFrame(rows, list(mean.smooths), ["edf", "reference", "most"])


def anova(combinations: Combinations, kind: str) -> pd.DataFrame:
    check_choice("kind", kind, ("marginal", "hierarchical"))
    fitted, mean = combinations.fitted, combinations.fitted.problem.mean
    identity, degrees, rows = np.eye(len(mean.names)), effective_degrees(fitted), {}
    for term, own in mean.terms.items():
        weights = identity[own[mean.free[own]]]
        if not len(weights) or not combinations.fitted.problem.are_estimable(weights).all():
            continue
        if term in mean.smooths:
            weights = _main_shapes(combinations, weights, degrees["reference"][term])
        elif kind == "hierarchical":
            weights = _ignoring_interactions(combinations, term, weights)
        rows[term] = combinations.test(weights)
    columns = ["chi2", "df"] + ["p_value"] * (not fitted.is_posterior)
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="term"), columns)
    return table.assign(edf=degrees["edf"]) if len(degrees) else table


def _main_shapes(combinations: Combinations, weights: Floats, degrees: float) -> Floats:
    """The directions of a smooth that its penalty leaves most free, as many as it has degrees.

    That is the test of Wood (2013), as cited in mgcv's ``summary.gam``, with a whole rank.
    """
    columns = combinations.fitted.problem.dataset.rows.design.matrix[:, weights.any(axis=0)]
    at_rows = np.linalg.qr(columns, mode="r") @ weights
    axes = np.linalg.eigh(at_rows @ combinations.covariance @ at_rows.T)[1]
    return axes.T[-int(np.ceil(degrees - 0.05)) :] @ at_rows


def _ignoring_interactions(combinations: Combinations, term: str, weights: Floats) -> Floats:
    """What a term adds to the model without it and without the interactions that hold it."""
    problem = combinations.fitted.problem
    mean, own = problem.mean, problem.mean.terms[term][0]
    higher = np.zeros(len(mean.names), dtype=bool)
    for part in problem.dataset.parts_of_trend:
        if own in range(len(higher))[part.columns] and term != f"{part.prefix}Intercept":
            factors = set(mean.columns[own].factors)
            higher[part.columns] = [factors < set(c.factors) for c in mean.columns[part.columns]]
    if not len(relatives := np.eye(len(higher))[higher & mean.free]):
        return weights
    both = np.vstack([weights, relatives])
    both /= np.sqrt(np.vecdot(both @ combinations.covariance, both))[:, None]
    return null_space(both[len(weights) :] @ combinations.covariance @ both.T).T @ both


def contrast(combinations: Combinations, given: Any, level: float, joint: bool) -> pd.DataFrame:
    """Each hypothesis is an equation in the coefficients, or their weights."""
    mean = combinations.fitted.problem.mean
    named = _by_name(given, mean.names)
    each = [_read(name, one, mean.names) for name, one in named.items()]
    weights, wanted = map(np.array, zip(*each, strict=True))
    for name, row, is_estimable in zip(
        named, weights, combinations.fitted.problem.are_estimable(weights), strict=True
    ):
        if not row[mean.free].any():
            raise ModelError(f"The contrast {name!r} gives no weight to an estimated coefficient.")
        if not is_estimable:
            raise ModelError(
                f"The contrast {name!r} cannot be estimated: it depends on the overall mean, "
                "which an unbounded variogram does not have."
            )
    if joint:
        return pd.DataFrame([combinations.test(weights, wanted)], ["joint"])
    table = combinations.table(weights, level, wanted=wanted)
    return table.set_axis(pd.Index(named, name="contrast", tupleize_cols=False))


def _by_name(given: Any, names: list[str]) -> dict[Any, Any]:
    if isinstance(given, pd.DataFrame):
        return dict(given.fillna(0).iterrows())
    if isinstance(given, pd.Series):
        given = given.to_dict()
    if not isinstance(given, str | Mapping | Sequence | np.ndarray) or not len(given):
        raise ModelError(
            f"A contrast is an equation such as '{names[-1]} = 0', or a dict of weights."
        )
    items = given.values() if isinstance(given, Mapping) else given
    if isinstance(given, str) or all(isinstance(item, Real) for item in items):
        given = [given]
    if isinstance(given, Mapping):
        return dict(given)
    return {one if isinstance(one, str) else k + 1: one for k, one in enumerate(given)}


def _read(label: Any, given: Any, names: list[str]) -> tuple[Floats, float]:
    """The weights of one hypothesis, and the value that it gives their sum."""
    if isinstance(given, str):
        return _equation(given, names)
    if isinstance(given, Mapping | pd.Series):
        for name in set(dict(given)) - set(names):
            raise ModelError(f"The trend has no coefficient {name!r}. {suggestion(name, names)}")
        given = [given.get(name, 0.0) for name in names]
    weights = np.asarray(given)
    if (
        weights.shape != (len(names),)
        or weights.dtype.kind not in "fiu"
        or not np.isfinite(weights).all()
    ):
        raise ModelError(f"The contrast {label!r} needs a finite weight for each of {names}.")
    return 1.0 * weights, 0.0


def _equation(text: str, names: list[str]) -> tuple[Floats, float]:
    """Names like ``C(soil)[T.2]`` give way to plain ones, which formulaic can parse."""
    aliases = {name: f"_b{k}_" for k, name in enumerate(names)}
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    plain = re.sub(rf"(?<![\w.])`?({pattern})`?(?![\w.\[(])", lambda name: aliases[name[1]], text)
    if unknown := re.search(r"(?<![\w.])(?!_b\d+_)[^\W\d][^\s=+*]*", plain):
        raise ModelError(
            f"The trend has no coefficient {unknown[0]!r}. {suggestion(unknown[0], names)}"
        )
    try:
        found = LinearConstraints.from_spec(plain, list(aliases.values()))
        [weights], [wanted] = found.constraint_matrix, found.constraint_values
    except Exception as error:  # its parser raises many kinds
        raise ModelError(f"The contrast {text!r} is not one linear equation.") from error
    return np.asarray(weights, dtype=float), float(wanted)
