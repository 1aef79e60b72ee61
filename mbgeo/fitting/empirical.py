"""The empirical variogram of a problem's residuals; with several variables, the cross ones too."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.locations import TIME
from mbgeo.kernels.parameters import Kind, Parameter
from mbgeo.problems import building
from mbgeo.problems.problem import Problem
from mbgeo.refusals import refuse
from mbgeo.variography import cross
from mbgeo.variography.empirical import Binning, Bins, whole_pairs

OPTIONS = ("cutoff", "width", "edges", "time_edges", "estimator", "directions", "tolerance")
_COMPASS = (0.0, 45.0, 90.0, 135.0)
_DIPPING = tuple((45.0 * k, 45.0) for k in range(8))


@dataclass(frozen=True)
class Empirical:
    problem: Problem
    binning: Binning
    bins: Bins
    pseudo: bool | None = None  # the user's choice of cross-variograms

    @classmethod
    def of(cls, problem: Problem, *, pseudo: bool | None = None, **options: Any) -> "Empirical":
        """With directions, unless the options say otherwise, where the kernel is anisotropic."""
        refuse(*problem.features - {"groups", "smooths"}, "variogram fit")
        coordinates, anisotropic = problem.dataset.coordinates, problem.process.is_anisotropic
        if anisotropic and options.get("directions") is None:
            is_tilted = any(slot.role.kind is Kind.TILT for slot in problem.process.slots)
            upwards = ("vertical", *_DIPPING * is_tilted) * (len(coordinates.names) == 3)
            options["directions"] = _COMPASS + upwards
        options |= {
            "times": problem.dataset.rows.extras.get(TIME),
            "geographic": coordinates.geographic,
        }
        binning = Binning.of(problem.dataset.points, anisotropic=anisotropic, **options)
        return cls(problem, binning, _binned(problem, binning, pseudo, problem.residuals), pseudo)

    def bins_of(self, residuals: Floats) -> Bins:
        """The variogram of each column of other residuals at the same sites."""
        return _binned(self.problem, self.binning, self.pseudo, residuals)

    @property
    def options(self) -> dict[str, Any]:
        """Those that give the same bins again."""
        binning = self.binning
        found = {
            "edges": binning.edges,
            "estimator": binning.estimator,
            "tolerance": binning.tolerance,
            "directions": binning.directions or None,
        }
        if binning.time_edges is not None:
            found["time_edges"] = binning.time_edges
        if binning.bandwidth is not None:
            found["bandwidth"] = binning.bandwidth
            found["vertical_tolerance"] = binning.vertical_tolerance
        return found | ({"pseudo": self.pseudo} if self.problem.variables else {})

    def with_kernel(self, kernel: Kernel | None, nugget: Parameter) -> "Empirical":
        """The same for another model, with directions if that one needs them."""
        problem = building.with_kernel(self.problem, kernel, nugget)
        if self.binning.directions or not problem.process.is_anisotropic:
            return replace(self, problem=problem)
        options = self.options
        if self.binning.follows_sites:
            options |= {"edges": None, "cutoff": self.binning.cutoff}
        return self.of(problem, **options)

    def table(self) -> pd.DataFrame:
        bins, directions = self.bins, self.binning.directions
        table = pd.DataFrame(
            {"pairs": whole_pairs(bins.pairs), "distance": bins.distance, "gamma": bins.gamma[:, 0]}
        )
        if self.binning.time_edges is not None:  # each class of lags shows as its mean
            totals = (np.bincount(bins.time_class, bins.pairs * w) for w in (bins.elapsed, 1))
            table["time_lag"] = np.divide(*(total[bins.time_class] for total in totals))
        if directions:
            table["direction"] = [directions[k] for k in bins.direction]
        names = np.array(self.problem.process.strata, dtype=object)
        if self.problem.variables:
            pairs = {"first": list(names[bins.stratum]), "second": list(names[bins.other])}
            return table.assign(**pairs, pseudo=bins.pseudo)
        return table.assign(stratum=list(names[bins.stratum])) if len(names) > 1 else table

    @property
    def labels(self) -> tuple[str, str]:
        """Those of a plot's axes."""
        problem, exponent = self.problem, self.problem.family.exponent
        scale = "" if exponent is None else " (log scale)" if exponent == 0 else " (Box-Cox scale)"
        of_what = "" if problem.variables else f" of {problem.response_name}{scale}"
        return problem.dataset.coordinates.distance_label, f"semivariance{of_what}"


def spreads(problem: Problem) -> Floats:
    """The standard deviation of each variable's residuals, which is its unit in least squares."""
    variance = problem.space.scales.variance
    return np.sqrt(np.where(variance > 0, variance, 1))


def _binned(problem: Problem, binning: Binning, pseudo: bool | None, residuals: Floats) -> Bins:
    # Only pairs within a level show the whole of a kernel's variogram.
    factors = [one for kernel in problem.process.kernels for one in kernel.covariates()]
    sites = problem.dataset.locations().levels_apart(one for one in factors if one.kind == "levels")
    axes = sites.axes[: binning.dimension + (binning.time_edges is not None)]
    sites = sites._replace(axes=axes, columns=None)
    if not problem.variables:
        return binning.estimate(sites, residuals, problem.weighed_noise)
    by_sample = problem.stacked.by_sample()
    return cross.estimate(
        binning, sites, residuals, problem.weighed_noise, by_sample, spreads(problem), pseudo
    )
