"""Integrals of a likelihood against a normal, one for each entry of an array.

The rule is the trapezoidal one in t, after the substitution ``x = middle + width × sinh(t)``. Where
there may be two peaks, t is the sum of two such inverse sinhs. The choice of the middles, the
widths and the spacing is our own.
"""

from collections.abc import Callable

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.families.base import Family

_NARROW = 1.5  # a normal up to this deviation needs half the nodes
_WALL = 0.25  # the score at which a one-sided likelihood begins to cut the normal off
_NODES_FOR_TWO = 72
_FARTHEST = 25  # deviations, past which a peak holds no mass


def rule(
    derivatives: Callable[[Floats], Floats], centres: Floats, deviations: Floats, unit: float = 1.0
) -> tuple[Floats, Floats]:
    """Nodes along a new first axis, and the logs of their weights under the normal.

    ``derivatives`` gives the first two of a concave log-likelihood. Nodes crowd where the product
    is most curved: at its peak, which large counts make sharp, or at the wall with which a zero
    cuts off a wide normal. ``unit`` is a natural size for the variable.
    """
    middle, precision = centres.copy(), deviations**-2
    score, hessian = derivatives(middle)
    wall_score = -_WALL / unit * np.sign(score)
    longest, previous = np.maximum(deviations, 2 * unit), np.zeros(middle.shape)
    for _ in range(200):
        step = (score + wall_score + (centres - middle) * precision) / (precision - hessian)
        longest = np.where(step * previous < 0, longest / 2, longest)  # which ends any cycle
        middle, previous = middle + np.clip(step, -longest, longest), step
        if not (np.abs(step) * np.sqrt(precision - hessian) > 1e-2).any():
            break
        score, hessian = derivatives(middle)
    width = 1.5 / np.sqrt(precision - hessian)
    # Away from a wall only the normal ends the product, many widths on.
    reach = np.max(8 * deviations / width, where=width > 1.5 * unit, initial=12.5)
    spacing = 0.125 if (deviations > _NARROW * unit).any() else 0.25
    count = np.ceil(np.arcsinh(reach) / spacing)
    grid = spacing * np.arange(-count, count + 1).reshape(-1, *[1] * middle.ndim)
    nodes = middle + width * np.sinh(grid)
    logs = np.log(spacing * np.cosh(grid) / np.sqrt(2 * np.pi)) + np.log(width / deviations)
    return nodes, logs - (nodes - centres) ** 2 * precision / 2


def rule_for_two_peaks(
    derivatives: Callable[[Floats], Floats], centres: Floats, deviations: Floats, own: Floats
) -> tuple[Floats, Floats]:
    """As ``rule``, for a likelihood that is not concave and is highest at about ``own``.

    An outlier's product has a peak near there, and another near the normal's centre. The nodes
    crowd at the former and spread evenly over the latter, which keeps them smooth in the arguments.
    """
    second = np.clip(own, centres - _FARTHEST * deviations, centres + _FARTHEST * deviations)
    narrow = 1.5 / np.sqrt(deviations**-2 - np.minimum(derivatives(second)[1], 0))
    first, wide = centres, 1.5 * deviations
    ends = (
        np.minimum(first, second) - 7.5 * deviations,
        np.maximum(first, second) + 7.5 * deviations,
    )
    low, high = (np.arcsinh((x - first) / wide) + np.arcsinh((x - second) / narrow) for x in ends)
    spacing = (high - low) / (_NODES_FOR_TWO - 1)
    growth = np.exp(low + np.multiply.outer(np.arange(_NODES_FOR_TWO), spacing))
    # The inverse of the sum of the two inverse sinhs, at t = log(growth).
    rising, falling = narrow / wide + growth, narrow / wide + 1 / growth
    gap = (second - first) / wide / np.sqrt(rising * falling)
    nodes = second + narrow * np.sinh(np.log(rising / falling) / 2 - np.arcsinh(gap))
    density = 1 / np.hypot(wide, nodes - first) + 1 / np.hypot(narrow, nodes - second)
    logs = np.log(spacing / (density * deviations * np.sqrt(2 * np.pi)))
    return nodes, logs - ((nodes - centres) / deviations) ** 2 / 2


def own_peak(family: Family, y: Floats, trials: Floats) -> Floats:
    """About the linear predictor at which each observation is likeliest."""
    return y if family.link.has_unit else family.empirical_link(y, trials)[0]
