"""The peaks of a posterior, around which chains start."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mbgeo.arrays import Floats, Ints
from mbgeo.errors import NumericalError
from mbgeo.inference import search
from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.optimiser import Quadratic, minimise
from mbgeo.inference.priors import Prior
from mbgeo.inference.space import Space
from mbgeo.kernels.parameters import Kind

_MOST_SEARCHED = 1000  # rows, past which a second peak is too costly to seek
_NEGLIGIBLE = 5.0  # in log mass


class Mode(NamedTuple):
    """A peak on the unbounded scale, and a root of the covariance that its curvature implies."""

    point: Floats
    root: Floats


def of(
    likelihood: Likelihood, space: Space, prior: Prior, chains: int, rng: np.random.Generator
) -> list[Mode]:
    """The distinct ones that matter, from the heaviest down.

    Where a model may have several, each chain seeks its own, so that R-hat shows what lies apart.
    """
    found = [laplace(likelihood, prior, prior.start(space.unit))]
    lengths = {slot.term for slot in space.slots if slot.role.kind is Kind.LENGTH}
    is_rugged = any(term.ruggedness for term in space.process.terms())
    if (len(lengths) > 1 or (lengths and is_rugged)) and likelihood.solver.count <= _MOST_SEARCHED:
        # A Latin hypercube, so that every range starts both short and long.
        ranks = rng.permuted(np.tile(np.arange(chains - 1), (len(space.free), 1)), axis=1).T
        starts = [search.candidates(space, (ranks + 0.5) / max(chains - 1, 1))]
        starts += search.with_terms_swapped(space, prior.transform_all(found[0][0].point[None])[0])[
            ::2
        ]
        for values in np.concatenate(starts):
            with suppress(NumericalError, np.linalg.LinAlgError):
                start = replace(prior, near=values[space.free]).start(space.unit)
                found.append(laplace(likelihood, prior, start))
    masses = [height + np.log(mode.root.diagonal()).sum() for mode, height in found]
    kept: list[Mode] = []
    for k in np.argsort(masses)[::-1]:
        gaps = [np.linalg.solve(root, found[k][0].point - point) for point, root in kept]
        if masses[k] > max(masses) - _NEGLIGIBLE and all(gap @ gap > 1 for gap in gaps):
            kept.append(found[k][0])
    return kept


def laplace(likelihood: Likelihood, prior: Prior, start: Floats) -> tuple[Mode, float]:
    """The posterior's peak nearest to ``start``, and its log density."""
    size, step, free = len(start), 1e-4, list(prior.free)
    stencil = step * np.concatenate([np.zeros((1, size)), np.eye(size), -np.eye(size)])

    def evaluate(points: Floats, positions: Ints) -> Quadratic:
        # Differences are enough to find a start, and spare compiling the prior's derivatives.
        values, density = prior.transform_all(points + stencil)
        moves = np.subtract(*np.split(values[1:, free], 2))
        for ellipse in prior.ellipses:
            moves[:, ellipse.angle] = (moves[:, ellipse.angle] + 90) % 180 - 90
        jacobian, (above, below) = moves / (2 * step), np.split(density[1:], 2)
        value, gradient, information = likelihood.evaluate(values[:1], positions)
        prior_curvature = np.maximum((2 * density[0] - above - below) / step**2, 0.1)
        return Quadratic(
            value - density[0],
            gradient @ jacobian.T - (above - below) / (2 * step),
            jacobian @ information @ jacobian.T + np.diag(prior_curvature),
        )

    unlimited = np.full(size, np.inf)
    with np.errstate(invalid="ignore"):
        mode = minimise(
            evaluate,
            start[None],
            -unlimited,
            unlimited,
            1e-3,
            np.zeros(size, dtype=bool),
            by_gradient=not likelihood.has_exact_gradient,
        )
    if not np.isfinite(mode.value[0]):
        raise NumericalError(
            "The posterior density is zero near the data's estimates: check the priors."
        )
    curvature = evaluate(mode.point, np.zeros(1, dtype=np.intp)).curvature[0]
    return Mode(mode.point[0], np.linalg.cholesky(np.linalg.inv(curvature))), -mode.value[0]
