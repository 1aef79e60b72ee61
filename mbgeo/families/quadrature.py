"""Integrals of a log-concave likelihood against a normal, one for each entry of an array."""

from collections.abc import Callable

import numpy as np

from mbgeo.arrays import Floats

_STEP = 0.125
_SCORES = np.arange(-3.25, 3.3, _STEP)


def rule(
    derivatives: Callable[[Floats], Floats], centres: Floats, deviations: Floats
) -> tuple[Floats, Floats]:
    """Nodes along a new first axis, and the logs of their weights under the normal.

    ``derivatives`` gives the first two of the log-likelihood. The nodes crowd around the peak of
    the product, which large counts make sharp, and thin out into a skewed tail.
    """
    peak, precision = centres.copy(), deviations**-2
    longest, previous = np.full(peak.shape, 2.0), np.zeros(peak.shape)
    for _ in range(200):
        slope, bend = derivatives(peak)
        step = (slope + (centres - peak) * precision) / (precision - bend)
        longest = np.where(step * previous < 0, longest / 2, longest)  # which ends any cycle
        peak, previous = peak + np.clip(step, -longest, longest), step
        if not (np.abs(step) * np.sqrt(precision - bend) > 1e-4).any():
            break
    scores, width = _SCORES.reshape(-1, *[1] * peak.ndim), 1.5 / np.sqrt(precision - bend)
    nodes = peak + width * np.sinh(scores)
    spacing = _STEP * width * np.cosh(scores) / deviations / np.sqrt(2 * np.pi)
    return nodes, np.log(spacing) - (nodes - centres) ** 2 * precision / 2
