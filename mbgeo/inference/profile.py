"""Uncertainty from the shape of the likelihood: standard errors, profiles and their intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from mbgeo.arrays import Floats
from mbgeo.inference import search
from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.maximum import refine
from mbgeo.inference.optimiser import regularised
from mbgeo.inference.space import Space
from mbgeo.kernels.parameters import Kind


@dataclass(frozen=True)
class Peak:
    """A likelihood around its maximum."""

    likelihood: Likelihood
    space: Space
    values: Floats
    loglik: float

    def covariance(self) -> Floats:
        """The inverse observed information of the free parameters; NaN for those on a limit."""
        space, step = self.space, 1e-4
        point = space.point(self.values[None])
        on_limit = np.isin(space.free, list(space.limits_met(self.values)))
        # Central differences of the exact gradient; a limit stays where it is.
        moves = step * np.eye(len(space.free))[~on_limit]
        points = np.clip(np.concatenate([point + moves, point - moves]), space.lower, space.upper)
        result = np.full((len(space.free),) * 2, np.nan)
        if not len(moves):
            return result
        values, jacobians = space.linearise(points)
        natural = self.likelihood.evaluate(values, np.zeros(len(values), dtype=np.intp)).gradient
        above, below = np.split((natural[:, None] @ jacobians)[:, 0, ~on_limit], 2)
        widths = np.subtract(*np.split(points[:, ~on_limit], 2)).diagonal()
        hessian = (above - below) / widths[:, None]
        hessian = regularised((hessian + hessian.T) / 2)
        if np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian)[0] > 0:
            jacobian = space.linearise(point)[1][0][:, ~on_limit]
            result = jacobian @ np.linalg.solve(hessian, jacobian.T)
            result[on_limit], result[:, on_limit] = np.nan, np.nan
        return result

    def holding(self, held: dict[int, float], start: Floats) -> tuple[float, Floats]:
        """The highest log-likelihood with some parameters held, and where it is."""
        space = Space(self.space.process.holding(held), self.space.scales)
        start = start.copy()
        start[list(held)] = list(held.values())
        found = refine(self.likelihood, space, start[None])
        if search.has_several_peaks(space) and np.isfinite(found.objective[0]):
            start = self.values.copy()
            start[list(held)] = list(held.values())
            again = refine(self.likelihood, space, start[None])
            found = min(found, again, key=lambda estimates: estimates.objective[0])
        return -float(found.objective[0]), found.values[0]

    def along(self, indices: list[int], grid: Floats) -> Floats:
        """The profile at each row of ``grid``, working outward from the maximum."""
        logliks = np.empty(len(grid))
        spans = np.ptp(grid, axis=0) + np.finfo(float).tiny
        solved = [self.values]
        for row in np.argsort(np.linalg.norm((grid - self.values[indices]) / spans, axis=1)):
            gaps = np.linalg.norm((np.array(solved)[:, indices] - grid[row]) / spans, axis=1)
            held = dict(zip(indices, grid[row].tolist(), strict=True))
            logliks[row], values = self.holding(held, solved[int(gaps.argmin())])
            if np.isfinite(logliks[row]):
                solved.append(values)
        return logliks

    def interval(self, index: int, level: float) -> tuple[float, float]:
        """Where the profile falls by half the χ² quantile. An open side gives the valid limit."""
        depth = float(ndtri((1 + level) / 2))
        return self._crossing(index, -1, depth), self._crossing(index, 1, depth)

    def _crossing(self, index: int, side: int, depth: float) -> float:
        """Solve for the signed root of the deviance, which is nearly linear in the coordinate."""
        space, k = self.space, self.space.process.free.index(index)
        slot, estimate = space.slots[k], self.values[index]
        limit = space.most[k] if side > 0 else space.least[k]
        beyond = slot.setting.within(*slot.role.valid)[side > 0]
        if slot.role.kind is Kind.ANGLE and not slot.setting.is_bounded:
            limit = beyond = estimate + 90 * side
        unit = space.unit[k] * np.exp(space.couplings[k] @ self.values[space.free])
        floor = 100 * space.floor[k] * unit * (slot.role.kind is Kind.NUGGET or estimate == 0)

        def value_at(distance: float) -> float:
            if space.linear[k]:
                return estimate + side * distance * unit
            return max((estimate + floor) * np.exp(side * distance) - floor, 0)

        if space.linear[k]:
            farthest = side * (limit - estimate) / unit
        else:
            farthest = side * np.log(max(limit + floor, 1e-8 * estimate) / (estimate + floor))
        inner, outer = (0.0, 0.0), None
        distance, values = min(0.4, farthest), self.values
        if farthest < 1e-6:
            return beyond
        for _ in range(40):
            loglik, found = self.holding({index: float(value_at(distance))}, values)
            root = min(np.sqrt(2 * max(self.loglik - loglik, 0)), 10 * depth)
            if abs(root - depth) < 1e-3 or (outer and outer[0] - inner[0] < 1e-5):
                break
            if root > depth:
                outer = distance, root
            elif distance >= farthest:
                return beyond
            else:
                previous, inner, values = inner, (distance, root), found
            if outer is None:
                slope = max((inner[1] - previous[1]) / (inner[0] - previous[0]), 1e-9)
                distance = min(distance + (depth - root) / slope, 2 * distance + 0.5, farthest)
            else:
                share = (depth - inner[1]) / (outer[1] - inner[1])
                distance = inner[0] + np.clip(share, 0.05, 0.95) * (outer[0] - inner[0])
        if side > 0 and slot.role.kind is Kind.VARIANCE and self._range_ran_out(slot.term, found):
            return beyond  # only the limit on the range holds this variance back
        return float(value_at(distance))

    def _range_ran_out(self, term: int | None, values: Floats) -> bool:
        length = self.space.process.find("range", term)
        return length in self.space.endless_ranges(values)
