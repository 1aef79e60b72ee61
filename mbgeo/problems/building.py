"""From a data set and the user's options to a checked problem."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from mbgeo.arrays import Floats, numbered, require_float64
from mbgeo.data.auxiliary import SAMPLE
from mbgeo.data.dataset import Dataset
from mbgeo.data.stacked import Stacked
from mbgeo.errors import ModelError
from mbgeo.families.base import Family
from mbgeo.families.by_variable import ByVariable
from mbgeo.families.gaussian import NORMAL, Censored, Normal
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.parameters import Parameter
from mbgeo.means.groups import scattered
from mbgeo.means.mean import Mean
from mbgeo.problems.checks import checked
from mbgeo.problems.problem import Problem
from mbgeo.problems.specification import as_given, by_stratum, specify, with_effects, without_copies
from mbgeo.solvers.choice import Approximation
from mbgeo.solvers.dense import MAX_EXACT


def build(
    dataset: Dataset,
    *,
    family: Family = NORMAL,
    kernel: Kernel | Mapping[Any, Kernel] | None = None,
    nugget: Any = None,
    mean: Any = None,
    coefficients: Any = None,
    groups: Sequence[Parameter] = (),
    variances: Mapping[str, Parameter] | None = None,
    approximation: Approximation = "auto",
    given: Mapping[str, Any] | None = None,
) -> Problem:
    """``given`` has the user's own words for the family, which a saved file repeats."""
    require_float64()
    if isinstance(family, ByVariable):
        nugget = _nuggets_by_variable(cast(Stacked, dataset), family, nugget)
    elif isinstance(family, Normal):
        dataset = without_copies(dataset, nugget)
        if dataset.has_limits:
            family = Censored(uncensored=family)
    else:
        dataset = _with_sites_numbered(dataset)
        trials = np.bincount(dataset.rows.extras[SAMPLE], dataset.rows.trials)
        if nugget is None and not _can_tell_site_effects(family, trials):
            nugget = 0
    trend = _mean(dataset, mean, coefficients)
    process = specify(dataset, kernel, nugget, family)
    process = with_effects(process, dataset, trend, groups, variances or {})
    options = {"kernel": kernel, "nugget": nugget}
    saved = {
        **options,
        "mean": mean,
        "coefficients": coefficients,
        "groups": groups,
        **({"variances": variances} if variances else {}),
        **(given or {}),
    }
    if dataset.rows.support is not None:
        saved["area_points"] = dataset.rows.support.shape[1]
    problem = Problem(dataset, process, trend, approximation, options, as_given(saved))
    if process.groups and not problem.is_exact:
        may_be_exact = approximation == "auto" and problem.size <= MAX_EXACT
        apart = scattered(process, problem.sites, may_be_exact=may_be_exact)
        problem = replace(problem, mean=replace(trend, scattered=apart))
    return checked(problem)


def with_kernel(problem: Problem, kernel: Kernel | None, nugget: Parameter) -> Problem:
    """A problem with another kernel or nugget; ``None`` keeps the present one."""
    new = {"kernel": kernel, "nugget": nugget}
    options = problem.options | {name: value for name, value in new.items() if value is not None}
    process = specify(problem.dataset, options["kernel"], options["nugget"], problem.family)
    given = problem.given["groups"], problem.given.get("variances", {})
    process = with_effects(process, problem.dataset, problem.mean, *given)
    return checked(replace(problem, process=process, options=options))


def _mean(dataset: Dataset, mean: Any, coefficients: Any) -> Mean:
    if mean is not None:
        if coefficients is not None or dataset.formula.names != ["Intercept"]:
            raise ModelError(
                "mean= goes with a formula like 'z ~ 1'. For a trend, use coefficients=."
            )
        means = by_stratum(dataset, "mean", mean)
        coefficients = dict(zip(dataset.coefficient_names, means, strict=True))
    return Mean.of(dataset.rows.design, dataset.coefficient_names, dataset.columns, coefficients)


def _with_sites_numbered(dataset: Dataset) -> Dataset:
    """With a link, the rows at one site are one sample: they share the nugget's effect."""
    rows = dataset.rows
    site = numbered(dataset.locations().site_keys())
    return replace(dataset, rows=rows._replace(extras=rows.extras | {SAMPLE: site}))


def _nuggets_by_variable(stacked: Stacked, family: ByVariable, nugget: Any) -> Any:
    """By default there is none where a family's own spread, or a single trial, would hide it."""
    if not isinstance(nugget, Mapping | None):
        return nugget
    hidden = (
        name
        for (name, dataset), part in zip(stacked.parts.items(), family.parts, strict=True)
        if not _can_tell_site_effects(part, dataset.rows.trials)
    )
    return dict.fromkeys(hidden, 0) | dict(nugget or {})


def _can_tell_site_effects(family: Family, trials: Floats) -> bool:
    """Not beside a family's own spread, nor from one trial for each effect."""
    return not family.roles() and not (family.has_trials and np.median(trials) < 2)
