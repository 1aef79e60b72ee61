"""Local cokriging, in which all the variables at a place share one system."""

from dataclasses import dataclass, field
from hashlib import blake2b

import jax
import numpy as np

from mbgeo.arrays import Floats, Ints, power_of_two
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.process import Process
from mbgeo.solvers.base import Interpolation
from mbgeo.solvers.local import LocalInterpolator

_MOST_KEPT = 20_000_000  # numbers

_variance = jax.jit(lambda process, locations: process.variance(locations))


@dataclass(frozen=True)
class LocalCokriging(LocalInterpolator):
    """Solves for every variable when asked for one, and keeps the answers for the others."""

    _kept: dict[bytes, Interpolation] = field(default_factory=dict)

    def __call__(
        self, targets: Locations, support: Floats | None, own: Ints | None = None
    ) -> Interpolation:
        summands = targets.summands()
        samples = [part.sample for _, part in summands if part.sample is not None]
        plain = own is None and support is None and targets.support is None
        plain &= targets.columns is None and targets.part is None
        if not plain or np.isin(samples, self.solver.sites.sample).any():
            return super().__call__(targets, support, own)
        process = self.solver.process(self.values.tolist())
        fitted, explained, gram = self._every_variable(process, targets)
        each = np.eye(len(process.strata))
        shares = sum(np.reshape(weight, (-1, 1)) * each[part.stratum] for weight, part in summands)
        prior = np.asarray(_variance(process, targets.padded(power_of_two(targets.size))))
        variance = prior[: targets.size] - np.einsum("ta,tab,tb->t", shares, explained, shares)
        return Interpolation(np.einsum("ta,tac->tc", shares, fitted), variance, gram)

    def _every_variable(self, process: Process, targets: Locations) -> Interpolation:
        if found := self._kept.get(key := blake2b(np.array(targets.axes).data).digest()):
            return found
        *axes, variables = np.broadcast_arrays(
            *targets.as_rows().axes, np.arange(len(process.strata))
        )
        found = self._solve(targets, Locations(tuple(axes), variables), joint=True)
        if sum(part.size for parts in self._kept.values() for part in parts) < _MOST_KEPT:
            self._kept[key] = found
        return found
