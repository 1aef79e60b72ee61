"""Whether two fits are of the same data, so that their scores or likelihoods compare."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.data import longitudes
from mbgeo.data.dataset import Dataset
from mbgeo.errors import ModelError
from mbgeo.problems.problem import Problem


class Observed(NamedTuple):
    """The data of one response, and to how many rows a model gives a probability.

    ``discrete_rows`` is ``None`` for inverse distance weighting, which has no distribution.
    """

    dataset: Dataset
    discrete_rows: int | None

    @classmethod
    def by(cls, problem: Problem, variable: str | None = None) -> "Observed":
        dataset, family = problem.dataset, problem.family
        if variable is not None and problem.variables:
            dataset = problem.stacked.variable(problem.variables.index(variable))
            family = family.of_variable(problem.variables.index(variable))
        return cls(dataset, int(family.support.has_mass(dataset.rows.response).sum()))

    @property
    def limits(self) -> Floats:
        """Each row's lower and upper limit, which are equal unless it is censored."""
        return self.dataset.rows.limits[_site_order(self.dataset)]


def _site_order(dataset: Dataset) -> Any:
    """An order of the rows that does not depend on their order in the table."""
    return np.lexsort((dataset.rows.response, *dataset.rows.coordinates.T))


def same_sites(first: Dataset, other: Dataset, *, in_order: bool) -> bool:
    here, there = (
        d.rows.coordinates[slice(None) if in_order else _site_order(d)] for d in (first, other)
    )
    if here.shape != there.shape:
        return False
    apart = here - there
    if first.coordinates.geographic or other.coordinates.geographic:
        apart[:, 0] = longitudes.wrapped(apart[:, 0]).round(10)
    return not apart.any()


def same_response(first: Dataset, other: Dataset) -> bool:
    here, there = (d.rows.response[_site_order(d)] for d in (first, other))
    return here.shape == there.shape and np.allclose(here, there, rtol=1e-12, atol=0)


def require_same_data(named: Mapping[str, Observed]) -> None:
    """Refuse fits that differ in their sites, responses, censoring or discreteness."""
    (first_name, first), *others = named.items()
    for name, other in others:
        if not same_sites(first.dataset, other.dataset, in_order=False):
            raise ModelError(
                f"{first_name!r} and {name!r} use different rows or sites "
                f"({first.dataset.count:,} and {other.dataset.count:,} rows). Drop incomplete rows "
                "first, and fit both to that table."
            )
        if not same_response(first.dataset, other.dataset):
            raise ModelError(
                f"{first_name!r} and {name!r} have different responses, so neither likelihoods nor "
                "scores compare. To compare scales, keep one left side and use transform='log'."
            )
        measures = {first.discrete_rows, other.discrete_rows} - {None}
        if len(measures) > 1 or not np.allclose(first.limits, other.limits, 1e-12, 0):
            raise ModelError(
                f"One of {first_name!r} and {name!r} gives a row a probability, as a count, "
                "zero or limit, where the other gives it a density, so their scores do not compare."
            )


def same_restricted_data(first: Problem, second: Problem) -> bool:
    """Whether two REML values are densities of the same contrasts, with the same constant."""
    same_volume = np.isclose(first.response.log_volume, second.response.log_volume, atol=1e-8)
    same_scale = first.family.exponent == second.family.exponent
    pairs = (first, second), (second, first)
    return bool(
        same_volume and same_scale and all(trend_within(*p, fixed_only=True) for p in pairs)
    )


def trend_within(smaller: Problem, larger: Problem, *, fixed_only: bool = False) -> bool:
    """Whether the larger trend can give every mean that the smaller one can."""
    (inner, inner_offset), (outer, outer_offset) = (
        [part[_site_order(p.dataset)] for part in p.mean.encode(p.dataset.rows.design)]
        for p in (smaller, larger)
    )
    if fixed_only:
        inner, outer = (
            inner[:, : smaller.response.fixed_rank],
            outer[:, : larger.response.fixed_rank],
        )
    wanted = np.column_stack([inner, inner_offset - outer_offset])
    missed = wanted - outer @ np.linalg.lstsq(outer, wanted)[0]
    return bool((np.linalg.norm(missed, axis=0) <= 1e-6 * np.linalg.norm(wanted, axis=0)).all())


def same_residuals(first: Problem, second: Problem) -> bool:
    """Whether two Gaussian problems have the same residuals, and so the same variogram."""
    if first.family.exponent != second.family.exponent or first.size != second.size:
        return False
    (one, its_noise), (other, noise) = (
        (p.residuals[_site_order(p.dataset), 0], p.noise[_site_order(p.dataset)])
        for p in (first, second)
    )
    # A variogram sees only differences, so a known mean changes nothing.
    return bool(np.ptp(one - other) <= 1e-6 * np.ptp(one)) and np.allclose(its_noise, noise, atol=0)
