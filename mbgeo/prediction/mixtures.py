"""Kriging under several parameter vectors at once, a run of targets at a time."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mbgeo.arrays import chunks
from mbgeo.families.base import Family
from mbgeo.parallel import in_threads
from mbgeo.prediction.distributions import Mixture
from mbgeo.prediction.kriging import Kriger, Targets
from mbgeo.prediction.selection import Mix
from mbgeo.progress import progress

_HELD_VALUES = 2_000_000  # the most parameter draws × targets that are in memory at once
_RUN = 32_768
_DRAWS_AT_ONCE = 8


@dataclass(frozen=True)
class Mixtures:
    """The predictive distributions of some targets, which undo any transform of the ``family``."""

    kriger: Kriger
    mix: Mix
    targets: Targets
    family: Family

    @property
    def is_small(self) -> bool:
        return self.mix.size == 1 or self.mix.size * self.targets.size <= _HELD_VALUES

    def __iter__(self) -> Iterator[Mixture]:
        if self.is_small:
            whole = self.whole
            yield from (whole.take(rows) for rows in chunks(self.targets.size, 4 * _RUN))
            return
        with progress("Kriging", self.mix.size * self.targets.size) as advance:
            for rows in chunks(self.targets.size, _HELD_VALUES // self.mix.size):
                yield self._mixture(self.targets.take(rows))
                advance(self.mix.size * (rows.stop - rows.start))

    @cached_property
    def whole(self) -> Mixture:
        return self._mixture(self.targets)

    def _shares_out_draws(self, targets: Targets) -> bool:
        """Many targets keep the cores busy by themselves, but a few do not."""
        kriger = self.kriger
        is_plain = kriger.solver.is_thread_safe and not (kriger.stand_in or kriger.neighbourhood)
        are_few = targets.size <= 256 or targets.own is not None
        return is_plain and are_few and self.mix.size > _DRAWS_AT_ONCE

    def _mixture(self, targets: Targets) -> Mixture:
        centres, deviations = np.empty((2, self.mix.size, targets.size))
        runs, draws = self.kriger.runs(targets, _RUN), self.mix.draws()
        with self.kriger.threads(), progress("Kriging", centres.size) as advance:

            def krige(kriger: Kriger, chosen: slice) -> None:
                for k in range(chosen.start, chosen.stop):
                    moments = kriger.at(draws[k])
                    for rows in runs:
                        centres[k, rows], variance = moments(targets.take(rows))
                        deviations[k, rows] = np.sqrt(variance)
                        advance(len(variance))

            if self._shares_out_draws(targets):  # each thread keeps its own last factorisation
                parts = chunks(len(draws), _DRAWS_AT_ONCE)
                list(in_threads(lambda part: krige(copy(self.kriger), part), parts))
            else:
                krige(self.kriger, slice(0, len(draws)))
        family, pivot = self.family.at(self.mix.values), self.kriger.response.log_pivot
        return Mixture(
            self.mix.weights[:, None], centres, deviations, family.exponent, pivot, family
        )
