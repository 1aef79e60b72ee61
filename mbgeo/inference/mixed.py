"""Expectation propagation for several variables, of which some have a link or limits.

The sweeps are those of censored data. A row with a link gets its moments by quadrature instead.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mbgeo.arrays import Floats, Ints
from mbgeo.families.base import Family
from mbgeo.families.observations import Observations
from mbgeo.inference.latent import Solution
from mbgeo.inference.matching import Tilted, tilt
from mbgeo.inference.propagation import Propagation


class Linked(NamedTuple):
    """The rows of one variable that has a link. Their offset undoes the response's centring."""

    variable: int
    positions: Ints
    rows: Observations


@dataclass(frozen=True, kw_only=True)
class Mixed(Propagation):
    linked: tuple[Linked, ...]

    @cached_property
    def hidden(self) -> Ints:
        return np.concatenate([self.limits.rows, *(one.positions for one in self.linked)])

    @property
    def has_exact_gradient(self) -> bool:
        are_concave = all(part.is_log_concave for part in self.process.family.parts)
        return super().has_exact_gradient and are_concave

    def _spread(self, values: Floats) -> Floats:
        process: Any = self.process.at(values)
        return process.total_variances()[np.asarray(self.solver.sites.stratum)[self.hidden]] + 1e-9

    def _tilts(
        self, values: Floats, centre: Floats, deviation: Floats
    ) -> list[tuple[Linked, Family, slice, Tilted]]:
        found, done = [], len(self.limits.rows)
        for one in self.linked:
            family = self.process.family.parts[one.variable].at(values)
            own = slice(done, done := done + len(one.positions))
            cavity = centre[own], deviation[own] ** 2
            found.append((one, family, own, tilt(one.rows, family, np.empty(0), cavity)))
        return found

    def _moments(self, values: Floats, centre: Floats, deviation: Floats) -> tuple[Floats, ...]:
        first = len(self.limits.rows)
        *censored, densities = super()._moments(values, centre[:first], deviation[:first])
        parts = [np.array(censored)]
        for one, family, own, (log_mass, at, _, _) in self._tilts(values, centre, deviation):
            log_mass = log_mass + one.rows.log_constant(family) / len(log_mass)
            mean = (at.field - centre[own]) / deviation[own]
            parts.append(np.array([log_mass, mean, 1 / (1 - at.hessian * deviation[own] ** 2)]))
        return *np.hstack(parts), np.pad(densities, [(0, 0), (0, len(centre) - first)])

    def gradient_and_information(self, values: Floats, solution: Solution) -> tuple[Floats, Floats]:
        gradient, information = super().gradient_and_information(values, solution)
        process = self.process
        if self._has_fixed_family:
            return gradient, information
        for one, family, _, tilted in self._tilts(values, *solution.state.cavity):
            slots = [k for k in process.of_family if process.slots[k].stratum == one.variable]
            if not (is_free := np.isin(slots, process.free)).any():
                continue
            own = np.searchsorted(process.free, slots)[is_free]
            scores = tilted.family_scores(one.rows, family)[is_free]
            gradient[own], information[np.ix_(own, own)] = -scores.sum(axis=1), scores @ scores.T
        return gradient, information

    def tilted(self, values: Floats, solution: Solution) -> tuple[Floats, Floats]:
        parts: list[Any] = [(np.s_[:], *super().tilted(values, solution))]
        tilts = self._tilts(values, *solution.state.cavity)
        parts += [(one.positions, found.eta, found.weights) for one, _, _, found in tilts]
        nodes, weights = np.zeros((2, max(len(part[1]) for part in parts), self.response.count))
        for rows, own_nodes, own_weights in parts:
            weights[:, rows] = 0
            nodes[: len(own_nodes), rows], weights[: len(own_nodes), rows] = own_nodes, own_weights
        return nodes, weights
