"""Kriging under several parameter vectors at once, a run of targets at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mbgeo.arrays import chunks
from mbgeo.prediction.distributions import Mixture
from mbgeo.prediction.kriging import Kriger, Targets
from mbgeo.prediction.selection import Mix
from mbgeo.progress import progress

_HELD_VALUES = 2_000_000  # the most parameter sets × targets that are in memory at once
_RUN = 32_768


@dataclass(frozen=True)
class Mixtures:
    """The predictive distributions of some targets, back-transformed if ``transformed``."""

    kriger: Kriger
    mix: Mix
    targets: Targets
    transformed: bool

    @property
    def is_small(self) -> bool:
        return len(self.mix.sets) == 1 or len(self.mix.sets) * self.targets.size <= _HELD_VALUES

    def __iter__(self) -> Iterator[Mixture]:
        if self.is_small:
            whole = self.whole
            yield from (whole.take(rows) for rows in chunks(self.targets.size, 4 * _RUN))
            return
        with progress("Kriging", len(self.mix.sets) * self.targets.size) as advance:
            for rows in chunks(self.targets.size, _HELD_VALUES // len(self.mix.sets)):
                yield self._mixture(self.targets.take(rows))
                advance(len(self.mix.sets) * (rows.stop - rows.start))

    @cached_property
    def whole(self) -> Mixture:
        return self._mixture(self.targets)

    def _mixture(self, targets: Targets) -> Mixture:
        centres, deviations = np.empty((2, len(self.mix.sets), targets.size))
        runs = self.kriger.runs(targets, _RUN)
        with self.kriger.threads(), progress("Kriging", centres.size) as advance:
            for k, values in enumerate(self.mix.sets):
                moments = self.kriger.at(values)
                for rows in runs:
                    centres[k, rows], variance = moments(targets.take(rows))
                    deviations[k, rows] = np.sqrt(variance)
                    advance(len(variance))
        weights = self.mix.weights[:, None]
        exponents = self.mix.sets[:, -1:] if self.transformed else None
        # Like an exponent, a family's dispersion is the last parameter.
        pivot, last = self.kriger.response.log_pivot, self.mix.sets[:, -1:]
        return Mixture(
            weights, centres, deviations, exponents, pivot, self.kriger.stand_in and last
        )
