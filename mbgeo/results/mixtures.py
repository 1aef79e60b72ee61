"""Kriging under several parameter vectors at once, a run of targets at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mbgeo.arrays import Floats, chunks
from mbgeo.prediction.distributions import Mixture
from mbgeo.prediction.kriging import Kriger, Targets
from mbgeo.progress import progress

_HELD_VALUES = 2_000_000  # the most parameter sets × targets that are in memory at once
_RUN = 32_768


@dataclass(frozen=True)
class Mixtures:
    """The predictive distributions of some targets, back-transformed if ``transformed``."""

    kriger: Kriger
    sets: Floats
    targets: Targets
    transformed: bool

    @property
    def is_small(self) -> bool:
        return len(self.sets) == 1 or len(self.sets) * self.targets.size <= _HELD_VALUES

    def __iter__(self) -> Iterator[Mixture]:
        if self.is_small:
            whole = self.whole
            yield from (whole.take(rows) for rows in chunks(self.targets.size, 4 * _RUN))
            return
        with progress("Kriging", len(self.sets) * self.targets.size) as advance:
            for rows in chunks(self.targets.size, _HELD_VALUES // len(self.sets)):
                yield self._mixture(self.targets.take(rows))
                advance(len(self.sets) * (rows.stop - rows.start))

    @cached_property
    def whole(self) -> Mixture:
        return self._mixture(self.targets)

    def _mixture(self, targets: Targets) -> Mixture:
        centres, deviations = np.empty((2, len(self.sets), targets.size))
        with self.kriger.threads(), progress("Kriging", centres.size) as advance:
            for k, values in enumerate(self.sets):
                moments = self.kriger.at(values)
                for rows in chunks(targets.size, _RUN):
                    centres[k, rows], variance = moments(targets.take(rows))
                    deviations[k, rows] = np.sqrt(variance)
                    advance(len(variance))
        weights = np.full((len(self.sets), 1), 1 / len(self.sets))
        exponents = self.sets[:, -1:] if self.transformed else None
        return Mixture(weights, centres, deviations, exponents, self.kriger.response.log_pivot)
