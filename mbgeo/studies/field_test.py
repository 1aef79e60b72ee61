"""Whether there is a field at all, by a Monte Carlo test.

Without a field its range means nothing, so the likelihood ratio has no χ² distribution. Here the
ratio is maximised over a fixed grid of fields, for the data and for replicates simulated without
one. All of them share each factorisation. For a regression with normal errors, the ratio does not
depend on the unknown coefficients or variance, and so the test is exact. With a family or
censoring it is applied to the pseudo-data of the fit without a field.
"""

from dataclasses import replace

import numpy as np

from mbgeo.arrays import Flags, Floats, Seed, generator, pad
from mbgeo.fitting.fitted import Fitted
from mbgeo.inference import search
from mbgeo.inference.likelihood import Likelihood
from mbgeo.kernels.process import Process
from mbgeo.solvers.choice import AUTO_EXACT

_SHAPES = 6  # of the field, for each of its free parameters other than variances
_MOST_VALUES = 20_000_000


def _are_field_variances(process: Process) -> Flags:
    return process.is_variance & [slot.term is not None for slot in process.slots]


def has_field(process: Process) -> bool:
    return any(process.slots[k].setting != 0 for k in np.flatnonzero(_are_field_variances(process)))


def p_value(simple: Fitted, rich: Fitted, replicates: int | None, seed: Seed) -> tuple[float, int]:
    """With the number of replicates behind it. The two fits differ in their covariance alone."""
    process, rng = rich.problem.process, generator(seed)
    replicates = replicates or int(np.clip(_MOST_VALUES // rich.problem.size, 200, 1000)) - 1
    estimates = dict(zip(simple.problem.process.names, simple.values, strict=True))
    null = np.array(
        [
            estimates.get(s.name, 0.0 if s.role.is_variance else value) if s.term is None else value
            for s, value in zip(process.slots, rich.values, strict=True)
        ]
    )
    null[_are_field_variances(process)] = 0
    likelihood = _as_gaussian(rich, null)
    response, solver = likelihood.response, likelihood.solver
    with solver.threads():
        drawn = solver.colour(null, rng.standard_normal((solver.count, replicates)))
        trends = response.with_new_smooths(np.zeros(response.rank), null, replicates, rng)
        drawn = pad(drawn, solver.size, 0) + response.design @ trends
        observed, zeros = np.c_[response.latent(null), drawn], np.zeros(solver.size)
        response = replace(response, observed=observed, offset=zeros, exponent_slot=None)
        likelihood = replace(likelihood, response=response).profiling(
            rich.problem.space.is_homogeneous
        )
        without, with_field = _grids(rich, null, likelihood)
        best = [likelihood.scan(grid)[0].min(axis=0) for grid in (without, with_field)]
    gains = np.maximum(best[0] - best[1], 0)
    return float(np.mean(gains >= gains[0] - 1e-9)), replicates


def _as_gaussian(rich: Fitted, null: Floats) -> Likelihood:
    if not rich.problem.is_latent:
        return rich.likelihood
    return rich.stand_in.likelihood.frozen(rich.stand_in.solution_at(null))


def _grids(rich: Fitted, null: Floats, likelihood: Likelihood) -> tuple[Floats, Floats]:
    """Parameter vectors without a field, and with fields from faint to strong."""
    space, process, solver = rich.problem.space, rich.problem.process, likelihood.solver
    of_field, is_nugget = (
        _are_field_variances(process),
        [s.field == "nugget" for s in process.slots],
    )
    is_free = np.isin(np.arange(len(null)), process.free)
    others = [slot for slot in space.slots if slot.term is not None and not slot.role.is_variance]
    is_large = solver.count > AUTO_EXACT  # where only a faint field leaves any doubt
    count = _SHAPES * min(len(others), 4) // (1 + is_large) or 1
    shapes = search.candidates(space, search.low_discrepancy(count, space.dimension)[:, space.ties])
    sills = np.where(of_field, shapes, 0)
    sills *= space.scales.variance.mean() / (sills * process.is_sill).sum(axis=1, keepdims=True)
    noise = np.median(solver.noise[: solver.count]) + null[is_nugget].mean()

    with_field, is_own = [], np.array([slot.term is not None for slot in process.slots])
    for share in np.geomspace(3 / solver.count, *((0.03, 3) if is_large else (0.9, 5))):
        rest = np.where(is_nugget, null * (1 - share), null)
        variances = sills * share * noise / space.scales.variance.mean()
        with_field.append(np.where(of_field, variances, np.where(is_own, shapes, rest)))
    grids = null[None], np.concatenate(with_field)
    if likelihood.profiled or not (null * is_free * is_nugget).any():
        return grids
    # The nugget is estimated too, which no closed form does here.
    factors = np.where(is_free & is_nugget, np.exp([[-1], [0], [1]] / np.sqrt(solver.count / 4)), 1)
    without, beside = ((grid[:, None] * factors).reshape(-1, len(null)) for grid in grids)
    return without, beside
