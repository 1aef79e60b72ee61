"""The likelihood-ratio test of two nested fits."""

import itertools
from dataclasses import dataclass
from typing import Any

import jax
from scipy.special import chdtrc

from mbgeo.analysis import comparable
from mbgeo.analysis.estimates import degrees_of_freedom
from mbgeo.arrays import Seed
from mbgeo.errors import ModelError, check_count
from mbgeo.families.base import Family
from mbgeo.fitting.fitted import Fitted
from mbgeo.kernels.anisotropy import Anisotropy
from mbgeo.kernels.base import Sum, Term
from mbgeo.kernels.families import Exponential, Gaussian, Linear, Matern, Power, PoweredExponential
from mbgeo.kernels.parameters import Estimate
from mbgeo.kernels.process import Process
from mbgeo.outputs.report import Report, Reported
from mbgeo.problems.problem import Problem
from mbgeo.results.fit import LikelihoodFit
from mbgeo.studies import field_test
from mbgeo.studies.alignment import Observed, require_same_data, same_restricted_data, trend_within
from mbgeo.studies.field_test import has_field

_BEYOND_DOUBT = 30.0  # a statistic that chance gives far less than once in 10,000 times
# A family, a wider one that holds it, and the shape at which it does.
_SPECIAL_CASES: dict[tuple[type, type], dict[str, float]] = {
    (Exponential, Matern): {"smoothness": 0.5},
    (Exponential, PoweredExponential): {"smoothness": 1.0},
    (Gaussian, PoweredExponential): {"smoothness": 2.0},
    (Linear, Power): {"power": 1.0},
}


@dataclass(frozen=True, repr=False)
class LikelihoodRatio(Reported):
    """The outcome of ``mbgeo.likelihood_ratio_test``.

    Attributes:
        statistic: Twice the difference between the two maximised log-likelihoods.
        degrees_of_freedom: How many more parameters the larger model estimates.
        p_value: The probability of so large a statistic if the simpler model is true.
        notes: Remarks on the reference distribution, where it is not the plain χ².
    """

    statistic: float
    degrees_of_freedom: int
    p_value: float
    notes: list[str]

    def summary(self) -> Report:
        """Summarise the statistic, its degrees of freedom and the p-value.

        Returns:
            A ``Report``, which prints as text and shows as a table in a notebook.

        Example:
            >>> import mbgeo as mg
            >>> meuse = mg.datasets.meuse()
            >>> formula = "log(zinc) ~ sqrt(dist)"
            >>> fits = [mg.Model(formula, meuse, nugget=n).fit() for n in (0, None)]
            >>> mg.likelihood_ratio_test(*fits).summary().facts["Degrees of freedom"]
            '1'
        """
        facts = {
            "Statistic": f"{self.statistic:.3f}",
            "Degrees of freedom": str(self.degrees_of_freedom),
            "p-value": f"{self.p_value:.3g}",
        }
        return Report("Likelihood-ratio test", facts, {}, self.notes)


def likelihood_ratio_test(
    first: LikelihoodFit, second: LikelihoodFit, *, replicates: int | None = None, seed: Seed = 0
) -> LikelihoodRatio:
    """Test the simpler of two nested models against the larger one.

    The statistic is referred to a χ² distribution. If the simpler model sets a nugget, a group
    variance or a dispersion to zero, which is on the boundary, a 50:50 mixture of χ² distributions
    is used. If it has no field, as with ``NoField()``, the p-value comes from simulation.

    Args:
        first: A fit by ML or REML.
        second: A fit of the same data by the same method. Either fit may be the simpler one. REML
            fits must have the same trend and transform.
        replicates: For the test of a field, the number of simulated data sets. The default is 999,
            and falls to 199 for large data.
        seed: For that test, an integer or a NumPy generator.

    Returns:
        A ``LikelihoodRatio``, with the ``statistic`` and its ``p_value``.

    Example:
        >>> import mbgeo as mg
        >>> meuse = mg.datasets.meuse()
        >>> with_nugget = mg.Model("log(zinc) ~ sqrt(dist)", meuse).fit()
        >>> without = mg.Model("log(zinc) ~ sqrt(dist)", meuse, nugget=0).fit()
        >>> round(mg.likelihood_ratio_test(without, with_nugget).p_value, 2)
        0.08
    """
    if (
        not all(isinstance(fit, LikelihoodFit) for fit in (first, second))
        or first.method != second.method
    ):
        raise ModelError("A likelihood-ratio test needs two ML fits, or two REML fits.")
    fits = {"first": first.record, "second": second.record}
    require_same_data({name: Observed.by(fitted.problem) for name, fitted in fits.items()})
    simple, rich = sorted(comparable.by_one_marginal(fits).values(), key=_parameters)
    inner, outer = simple.problem, rich.problem
    if first.method == "REML" and not same_restricted_data(inner, outer):
        raise ModelError(
            "REML fits with different trends or transforms do not compare: fit both by 'ml'."
        )
    freed = _parameters(rich) - _parameters(simple)
    nested = (
        _family_within(inner.family, outer.family)
        and trend_within(inner, outer)
        and _process_within(inner.process, outer.process)
    )
    tests_field = has_field(outer.process) and not has_field(inner.process)
    if not ((freed or tests_field) and nested):
        raise ModelError("Neither model is a special case of the other: use compare() instead.")

    common = comparable.by_one_solver({"rich": rich, "simple": simple})
    high, low = common["rich"].loglik, common["simple"].loglik
    statistic, notes = max(2 * (high - low), 0.0), []
    p_value = float(chdtrc(freed, statistic))
    if tests_field and _differ_in_field_alone(inner, outer):
        if replicates is not None:
            check_count("replicates", replicates, 19)
        if statistic < _BEYOND_DOUBT + 5 * freed:
            p_value, count = field_test.p_value(simple, rich, replicates, seed)
            notes.append(f"The p-value is from {count:,} data sets simulated without a field.")
        else:
            notes.append("No simulation would come near this statistic. The p-value is that of χ².")
    elif tests_field or len(inner.process.terms()) < len(outer.process.terms()):
        notes.append("The simpler model lacks a whole term, so the χ² p-value is only a guide.")
    elif _extra_variances(inner.process) < _extra_variances(outer.process):
        p_value = (
            p_value + (float(chdtrc(freed - 1, statistic)) if freed > 1 else statistic < 1e-6)
        ) / 2
        notes.append(
            "A variance of zero is on the boundary, so the p-value is from a 50:50 mix of χ²."
        )
    return LikelihoodRatio(statistic, freed, p_value, notes)


def _parameters(fitted: Fitted) -> int:
    """Those that are estimated, without the range and shape of a field that is absent."""
    process = fitted.problem.process
    idle = 0 if has_field(process) else sum(slot.term is not None for slot in process.free_slots)
    return degrees_of_freedom(fitted) - idle


def _differ_in_field_alone(inner: Problem, outer: Problem) -> bool:
    def others(process: Process) -> set[str]:
        return {s.name for s in process.free_slots if s.term is None and s.field != "nugget"}

    return trend_within(outer, inner) and others(inner.process) == others(outer.process)


def _extra_variances(process: Process) -> int:
    """How many nuggets, dispersions and variances of effects there are, other than zeros."""
    dispersion = getattr(process.family, "dispersion", 0)
    return sum(
        value != 0 for value in (*process.nuggets, *process.groups, *process.smooths, dispersion)
    )


def _allows(outer: Any, inner: Any) -> bool:
    """Whether the larger model's setting of a parameter includes the simpler model's."""
    return isinstance(outer, Estimate) or inner == outer


def _family_within(inner: Family, outer: Family) -> bool:
    """Whether one family is a special case of another."""
    if inner.is_gaussian and outer.is_gaussian:  # no transform is the exponent 1
        return _allows(*(1.0 if one.exponent is None else one.exponent for one in (outer, inner)))
    if inner.link != outer.link:
        return False
    if (inner.name, outer.name) in {
        ("poisson", "negative_binomial"),
        ("binomial", "beta_binomial"),
    }:
        return _allows(jax.tree.leaves(outer)[0], 0.0)
    return type(inner) is type(outer) and all(map(_allows, *map(jax.tree.leaves, (outer, inner))))


def _process_within(inner: Process, outer: Process) -> bool:
    """Whether one covariance, with its strata and groups, is a special case of another."""
    if inner.is_coregionalised or outer.is_coregionalised:
        if not has_field(inner):
            return inner.strata == outer.strata
        same_form = inner.names == outer.names and inner.structure == outer.structure
        return same_form and all(map(_allows, *(jax.tree.leaves(p) for p in (outer, inner))))
    groups = [dict(zip(p.group_names, p.groups, strict=True)) for p in (inner, outer)]
    pairs = [(groups[1].get(name, 0.0), groups[0].get(name, 0.0)) for name in groups[0] | groups[1]]
    if not all(itertools.starmap(_allows, pairs)):
        return False
    effects = [
        {s.field: s.setting for s in p.slots if s.field.startswith("nugget.")}
        for p in (inner, outer)
    ]
    if not all(
        _allows(effects[1].get(n, 0.0), effects[0].get(n, 0.0)) for n in effects[0] | effects[1]
    ):
        return False
    if inner.strata != outer.strata:
        return len(inner.strata) == 1 and all(
            _process_within(
                inner, outer.changed(kernels=(kernel,), nuggets=(nugget,), strata=inner.strata)
            )
            for kernel, nugget in zip(outer.kernels, outer.nuggets, strict=True)
        )
    if not has_field(inner):  # a field of no range is a nugget
        return has_field(outer) or all(map(_allows, outer.nuggets, inner.nuggets))
    if not all(map(_allows, outer.nuggets, inner.nuggets)):
        return False
    return all(
        (len(small.terms()) == 1 or isinstance(small, Sum) == isinstance(large, Sum))
        and any(
            all(map(_term_within, small.terms(), matched))
            for matched in itertools.permutations(large.terms(), len(small.terms()))
        )
        for small, large in zip(inner.kernels, outer.kernels, strict=True)
    )


def _term_within(inner: Term, outer: Term) -> bool:
    """Whether one term of a kernel is a special case of another."""
    own, wider = (
        dict(zip(dict(t.roles()), jax.tree.leaves(t), strict=True)) for t in (inner, outer)
    )
    if (inner.on, inner.by, inner.within) != (outer.on, outer.by, outer.within):
        return False
    if type(inner) is not type(outer):
        if (type(inner), type(outer)) not in _SPECIAL_CASES:
            return False
        own |= _SPECIAL_CASES[type(inner), type(outer)]
    if isinstance(getattr(outer, "anisotropy", None), Anisotropy) and not inner.is_anisotropic:
        own |= {name: 1.0 for name in wider if name.endswith("ratio")} | {"angle": wider["angle"]}
    own = {
        name: 0.0 for name, role in outer.roles() if role.typical == 0
    } | own  # tilts and effects
    return own.keys() == wider.keys() and all(_allows(wider[name], own[name]) for name in own)
