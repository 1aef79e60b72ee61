"""Penalised-complexity priors from plain probability statements, as NumPyro distributions."""

import math
from typing import Any

from mbgeo.errors import check_between, check_count

__all__ = ["pc_range", "pc_variance"]


def pc_range(below: float, probability: float = 0.05, *, dimension: int = 2) -> Any:
    """A prior for a range, with ``P(range < below) = probability``.

    It shrinks towards an infinite range: ``range^(-dimension / 2)`` is exponential.

    >>> round(float(pc_range(100, 0.05).cdf(100.0)), 6)
    0.05
    """
    import numpyro.distributions as dist

    check_between("below", below)
    check_between("probability", probability, upper=1)
    check_count("dimension", dimension)
    rate = -math.log(probability) * below ** (dimension / 2)
    if dimension == 2:
        return dist.InverseGamma(1.0, rate)
    power = dist.transforms.PowerTransform(-2 / dimension)
    return dist.TransformedDistribution(dist.Exponential(rate), power)


def pc_variance(sd_above: float, probability: float = 0.05) -> Any:
    """A prior for a variance or a nugget, with ``P(√variance > sd_above) = probability``.

    It shrinks towards zero: the standard deviation is exponential.

    >>> round(1 - float(pc_variance(2, 0.05).cdf(4.0)), 6)
    0.05
    """
    import numpyro.distributions as dist

    check_between("sd_above", sd_above)
    check_between("probability", probability, upper=1)
    return dist.Weibull((sd_above / math.log(probability)) ** 2, 0.5)
