"""One model on one data set, as the arrays that the numerical core works on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast, final

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats, Ints, bucket, first_matches, numbered, pad
from mbgeo.data.auxiliary import GROUPS, LIMITS, SAMPLE, SLOPES, TRIALS
from mbgeo.data.dataset import Dataset
from mbgeo.data.formula import Design
from mbgeo.data.rows import Rows
from mbgeo.data.stacked import Stacked
from mbgeo.errors import DataError, ModelError
from mbgeo.families import boxcox
from mbgeo.families.base import Family
from mbgeo.families.by_variable import ByVariable, by_family
from mbgeo.families.censoring import Censoring
from mbgeo.families.gaussian import Censored
from mbgeo.families.links import LOG
from mbgeo.families.observations import Limits, Observations
from mbgeo.families.penalty import Penalty
from mbgeo.families.response import Response
from mbgeo.inference.scales import Scales, typical_values
from mbgeo.inference.space import Space
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.parameters import Estimate
from mbgeo.kernels.process import Process
from mbgeo.means.mean import Mean
from mbgeo.prediction.kriging import Targets
from mbgeo.solvers.base import Solver
from mbgeo.solvers.choice import Approximation, make_solver, resolve
from mbgeo.variography.noise import Noise, weigh_rows
from mbgeo.variography.nugget import Measurements


@final
@dataclass(frozen=True)
class Problem:
    """Every kind of data is a value that this holds. ``problems.building`` makes and checks one.

    A solver's rows are *units*. Each Gaussian row is one. With a link, the rows at a site share
    one, unless they lie in different groups.
    """

    dataset: Dataset  # stacked, with several variables
    process: Process  # the kernels, the nuggets and the family: all that has parameters
    mean: Mean
    approximation: Approximation
    options: dict[str, Any]  # the user's present kernel and nugget
    given: dict[str, Any]  # the options that it was first made with, for saving
    # How the field is integrated out under a link. None leaves the choice to the fit.
    marginal: Literal["laplace", "ep"] | None = None
    # Whether known noise makes a row count for less. That of an empirical link follows its value.
    weighs_noise: bool = True
    # Simulated responses that stand in for the data's: logs where λ is free, else transformed.
    replicates: Floats | None = None
    # Simulated data are searched on the original's scales, so that no replicate affects another.
    original_space: Space | None = None

    # What kind of problem it is.

    @property
    def family(self) -> Family:
        return self.process.family

    @property
    def variables(self) -> tuple[str, ...]:
        """Their names if there are several, and else none."""
        return self.process.strata if self.process.is_coregionalised else ()

    @property
    def stacked(self) -> Stacked:
        return cast(Stacked, self.dataset)

    @property
    def is_latent(self) -> bool:
        """Whether the Gaussian values are hidden, behind a link or behind limits."""
        return self.has_limits or self.has_links

    @property
    def has_links(self) -> bool:
        return not all(family.is_gaussian for family, _ in by_family(self.family, 0))

    @property
    def has_limits(self) -> bool:
        return any(family.is_censored for family, _ in by_family(self.family, 0))

    @property
    def family_in_focus(self) -> Family:
        """That of the variable which new data are read as."""
        return self.family.of_variable(self.stacked.focus if self.variables else 0)

    @property
    def has_single_trials(self) -> bool:
        """Whether most sites have one binary row."""
        trials = self.family.has_trials and np.bincount(self.unit, self.dataset.rows.trials)
        return self.family.has_trials and bool(np.median(trials) < 2)

    @property
    def is_exact(self) -> bool:
        return resolve(self.approximation, self.size) is None

    @property
    def has_free_exponent(self) -> bool:
        return isinstance(self.family.exponent, Estimate)

    @property
    def features(self) -> set[str]:
        """Those of its features that some method refuses."""
        present = {
            "Box-Cox": self.has_free_exponent,
            "unbounded kernel": self.process.is_intrinsic,
            "groups": self.process.groups,
            "smooths": self.process.smooths,
            "family": not self.family.is_gaussian,
            "censoring": self.family.is_censored,
            "mixed families": self.family.is_mixed,
            "polygon data": self.dataset.rows.support is not None,
            "several variables": self.variables,
        }
        return {feature for feature, is_present in present.items() if is_present}

    @property
    def response_name(self) -> str:
        return self.dataset.formula.response_name

    # The same problem, changed a little.

    def subset(self, rows: Flags) -> tuple["Problem", Flags]:
        """On some of its rows; and the rows whose trend those can still estimate."""
        mean, estimable = self.mean.within(self.dataset.rows.design, rows)
        return replace(self, dataset=self.dataset.subset(rows), mean=mean), estimable

    def focused(self, variable: int) -> "Problem":
        """Reading new data as those of one of its variables."""
        return replace(self, dataset=self.stacked.focused(variable))

    def at_exponent(self, exponent: float | None) -> "Problem":
        """With its Box-Cox exponent fixed, if it had a free one."""
        if exponent is None or not self.has_free_exponent:
            return self
        held = {self.process.names.index("boxcox"): exponent}
        return replace(self, process=self.process.holding(held))

    def with_response(self, response: Floats, **extras: Floats) -> "Problem":
        rows = self.dataset.rows
        rows = rows._replace(response=response, extras=rows.extras | extras)
        return replace(self, dataset=replace(self.dataset, rows=rows), original_space=self.space)

    def with_limits(self, censoring: Censoring) -> "Problem":
        """With other censored values."""
        return self.with_response(censoring.finite_ends, **{LIMITS: np.column_stack(censoring)})

    def uncensored(self, response: Floats) -> "Problem":
        """With measured values in place of censored ones."""
        process = self.process.changed(family=cast(Censored | ByVariable, self.family).uncensored)
        return replace(self.with_response(response), process=process, original_space=None)

    def with_replicates(self, latent: Floats, values: Floats) -> tuple[Flags, "Problem"]:
        """Which of some simulated Gaussian responses it can take; and itself with those.

        A free exponent needs the data's scale, which a Gaussian value past its range never had.
        """
        usable: Flags = np.ones(latent.shape[1], dtype=bool)
        if self.has_free_exponent:
            with np.errstate(divide="ignore"):
                logs = np.log(self.family.at(values).inverse_link(latent, self.response.log_pivot))
            usable = np.isfinite(logs).all(axis=0)
            latent = logs[:, usable]
        return usable, replace(self, replicates=latent, original_space=self.space)

    # Where the data are.

    @cached_property
    def unit(self) -> Ints:
        """That of each row."""
        extras = self.dataset.rows.extras
        if self.family.is_gaussian:
            return np.arange(self.dataset.count)
        keys = [one.key for one in self.dataset.auxiliary.of_kernel.covariates]
        keys += [key for key in (SLOPES, GROUPS, SAMPLE) if key in extras]
        return numbered(np.column_stack([extras[key] for key in keys]))

    @cached_property
    def first_rows(self) -> Ints:
        """One row of each unit."""
        if self.family.is_gaussian:
            return self.unit
        return np.unique(self.unit, return_index=True)[1]

    @property
    def size(self) -> int:
        """The number of units."""
        return self.dataset.count if self.family.is_gaussian else len(self.first_rows)

    @cached_property
    def stratum(self) -> Any:
        stratum = self.dataset.rows.stratum
        return np.zeros(self.dataset.count, dtype=np.intp) if stratum is None else stratum

    @cached_property
    def _origin(self) -> Floats | float:
        return self.process.origin(self.dataset.points)

    @cached_property
    def sites(self) -> Locations:
        """Those of the units."""
        located = self.locate(self.dataset.rows)
        return located if self.family.is_gaussian else located.take(self.first_rows)

    def locate(self, rows: Rows) -> Locations:
        groups = tuple(rows.extras[GROUPS].T) if GROUPS in rows.extras else None
        labels: dict[str, Any] = {"sample": rows.extras.get(SAMPLE), "groups": groups}
        if SLOPES in rows.extras:
            slopes = [group.slope for group in self.dataset.auxiliary.groups]
            labels["slopes"] = tuple(k if k is None else rows.extras[SLOPES][:, k] for k in slopes)
        if (support := rows.support) is not None:
            points = self.dataset.coordinates.embed(rows.coordinates)
            offsets, rest = np.split(support, [rows.coordinates.shape[1]], axis=2)
            given = rows.coordinates[:, None] + offsets
            embedded = self.dataset.coordinates.embed(given.reshape(-1, given.shape[2]))
            nodes = embedded.reshape(*support.shape[:2], points.shape[1])
            labels["support"] = np.dstack([nodes - points[:, None], rest])
        located = self.dataset.locations(rows, self._origin)._replace(**labels)
        if self.family.is_gaussian or located.sample is not None:
            return located
        # With a link, new rows at a site of the data share its effect.
        known, keys = self.sites, located.site_keys()
        found = first_matches(known.site_keys(), keys)
        new = self.dataset.rows.extras[SAMPLE].max() + 1 + numbered(keys)
        return located._replace(sample=np.where(found < 0, new, known.sample[found]))

    def targets(self, rows: Rows, target: str, design: Design | None = None) -> Targets:
        """Rows to predict at. ``design`` stands in for their own, as for a block."""
        basis, offset = self.mean.encode(rows.design if design is None else design)
        offset = offset + basis @ self._centred[1]
        if target in ("field", "trend") and self.process.is_intrinsic:
            raise ModelError("An unbounded variogram has no field apart from the mean.")
        if target == "field":
            basis, offset = np.zeros_like(basis), np.zeros_like(offset)
        if target == "observation":
            trials = rows.extras.get(TRIALS)
            return Targets(self.locate(rows), basis, offset, rows.noise, trials=trials)
        alone = np.ones(len(offset), dtype=bool) if target == "trend" else None
        return Targets(self.locate(rows).without_errors(), basis, offset, None, trend_alone=alone)

    def solver(self, values: Floats | None = None, spacing: float | None = None) -> Solver:
        """A solver for these sites. An approximate one follows the anisotropy in ``values``."""
        values = self.space.neutral if values is None else values
        return make_solver(
            self.process,
            self.sites,
            self.noise,
            self.approximation,
            values,
            spacing,
            self.mean.scattered,
        )

    # What was observed.

    @property
    def noise(self) -> Floats:
        """The known error variance of each unit."""
        return self.dataset.rows.noise if self.family.is_gaussian else np.zeros(self.size)

    @property
    def weighed_noise(self) -> Noise:
        """The known noise, with how little it makes each row count for."""
        return self._weighing[0]

    @cached_property
    def _weighing(self) -> tuple[Noise, Floats | None]:
        """From the data's own response, so that replicates are all weighed alike."""
        rows = self.dataset.rows
        if not np.ptp(rows.noise) or not self.weighs_noise:
            return Noise(rows.noise), None
        design, offset = self.mean.encode(rows.design)
        latent = self._on_gaussian_scale() - offset
        design = design[:, : design.shape[1] - len(self.penalty)]
        return weigh_rows(self.dataset.points, self.stratum, design, latent, rows.noise)

    @property
    def _log_pivot(self) -> float:
        """Where a transform is centred, if an intercept can absorb that."""
        pivoted = self.family.exponent is not None and self.mean.basis.constant is not None
        return float(np.log(self.dataset.rows.response).mean()) if pivoted else 0.0

    def _on_gaussian_scale(self) -> Floats:
        """The response after any transform, or its logs where λ is free."""
        response, exponent = self.dataset.rows.response, self.family.exponent
        if isinstance(self.family, ByVariable):
            return self.family.linked(response, self.dataset.rows.trials, self.stratum)[0]
        if exponent is None:
            return response
        if self.has_free_exponent:
            return np.log(response)
        return boxcox.forward(np.log(response), exponent, self._log_pivot)

    @cached_property
    def penalty(self) -> Penalty:
        columns = [column for column in self.mean.columns if column.is_penalised]
        return Penalty(tuple(self.process.names.index(f"{c.term}.variance") for c in columns))

    @cached_property
    def _centred(self) -> tuple[Response, Floats]:
        """The response less its least-squares trend, and that trend's coefficients in the basis."""
        rows, replicates = self.dataset.rows, self.replicates
        design, offset = self.mean.encode(rows.design)
        baseline, count, log_volume = (
            np.zeros(design.shape[1]),
            len(design),
            self.mean.basis.log_volume,
        )
        plain = Response(
            design, rows.response[:, None], offset, count, 0.0, log_volume, None, self.penalty
        )
        if not self.family.is_gaussian:
            return plain, baseline
        if not self.has_free_exponent:
            latent = (self._on_gaussian_scale() - offset)[:, None]
            baseline = plain.fixed_coefficients(latent, self.weighed_noise.weights)[:, 0]
        transformed = self.family.exponent is not None
        observed = (np.log(rows.response) if transformed else self._on_gaussian_scale())[:, None]
        if replicates is not None:
            observed, transformed = replicates, self.has_free_exponent
        arrays = (pad(a, bucket(count), 0) for a in (design, observed, offset + design @ baseline))
        slot = self.process.names.index("boxcox") if transformed else None
        return Response(*arrays, count, self._log_pivot, log_volume, slot, self.penalty), baseline  # type: ignore[call-arg]

    @property
    def response(self) -> Response:
        return self._centred[0]

    @cached_property
    def observations(self) -> Observations:
        """The rows of a family with a link, unit by unit."""
        rows, response = self.dataset.rows, self.response
        order = np.argsort(self.unit, kind="stable")
        columns = rows.response, rows.trials, response.design, response.offset, self.unit
        y, trials, design, offset, unit = (column[order] for column in columns)
        spread = float(np.sqrt(self.residual_variance.mean())) or 1.0
        return Observations(y, trials, design, offset, unit, spread=spread)

    def largest_mean(self, offset: Floats) -> Floats:
        """Under a log link, the highest rate that was observed, at the exposure of new rows."""
        link, rows = self.family_in_focus.link, self.dataset.rows
        rates = link.forward(rows.response) - self.mean.encode(rows.design).offset
        highest = rates[self.stratum == self.stacked.focus].max() if self.variables else rates.max()
        with np.errstate(over="ignore"):
            return link.inverse(highest + offset)

    @property
    def censoring(self) -> Censoring:
        rows = self.dataset.rows
        return Censoring(*rows.limits.T)

    @cached_property
    def limits(self) -> Limits:
        """The censored rows."""
        censored = np.flatnonzero(np.not_equal(*self.censoring))
        ends = np.array(self.censoring)[:, censored]
        if self.response.transformed:
            with np.errstate(divide="ignore"):
                ends = np.log(np.maximum(ends, 0))
        return Limits(censored, ends)

    @property
    def measurements(self) -> Measurements:
        design, weights = self.response.design[: self.size], self.weighed_noise.weights
        return Measurements(self.sites, self.stratum, self.noise, weights, design, self.residuals)

    # The trend.

    def baseline(self, values: Floats) -> Floats:
        """What to add to coefficients of the centred response, for each parameter vector."""
        response, baseline = self._centred
        if not response.log_pivot:
            return baseline
        pivot = boxcox.forward(response.log_pivot, self.family.at(values).exponent)
        return baseline + pivot * self.mean.basis.constant

    def coefficients(self, centred: Floats, values: Floats) -> Floats:
        """The user's coefficients, from those of the centred response."""
        return self.mean.coefficients(centred + self.baseline(values))

    def are_estimable(self, weights: Floats) -> Flags:
        """Which combinations of coefficients are. An unbounded variogram has no overall mean."""
        mean = self.mean
        if not self.process.is_intrinsic:
            return np.ones(len(weights), dtype=bool)
        shift = mean.from_basis @ mean.basis.constant
        return np.abs(weights @ shift) < 1e-7

    @cached_property
    def prior_rows(self) -> Floats:
        return self.mean.prior_rows(self.baseline(typical_values(self.process)))

    @cached_property
    def starts(self) -> dict[bool, Floats]:
        """Where ``marginal.starting_coefficients`` keeps what it has found."""
        return {}

    @cached_property
    def residuals(self) -> Floats:
        """Of least squares, for each replicate; of the logs where λ is free."""
        return self._residuals(self.weighed_noise.weights)

    def _residuals(self, weights: Floats) -> Floats:
        values = typical_values(self.process)
        return self.response.residuals(0 * values if self.has_free_exponent else values, weights)

    # The scales of the parameters.

    def _mean_squares(self, residuals: Floats) -> Floats:
        strata = len(self.process.strata)
        squares = np.bincount(self.stratum, (residuals**2).mean(axis=1), strata)
        return squares / np.maximum(np.bincount(self.stratum, minlength=strata), 1)

    @property
    def unweighted_variance(self) -> Floats:
        """The residual variance by stratum, were all rows to count alike."""
        if self.weighed_noise.far is None:
            return self.space.scales.variance
        return self._mean_squares(self._residuals(np.ones(self.dataset.count)))

    @cached_property
    def residual_variance(self) -> Floats:
        """By stratum, and 0 where what is left is only rounding."""
        response, strata = self.response, len(self.process.strata)
        if not self.family.link.has_unit:  # then 1 is as natural a size as any
            return np.ones(strata)
        if not self.family.is_gaussian:
            rows = self.dataset.rows
            tamed = self.family.empirical_link(rows.response, rows.trials)[0][:, None]
            residuals = replace(response, observed=tamed).residuals(
                np.empty(0), np.ones(len(tamed))
            )
            variance = self._mean_squares(residuals)
            return np.where(variance > (1e-13 * np.abs(tamed).max()) ** 2, variance, 0.0)
        sizes = np.abs(response.offset)
        if not response.transformed:
            sizes = sizes + np.abs(response.observed[:, 0])
        noise, of_best_rows = self._weighing
        size, root = np.zeros(strata), np.sqrt(noise.weights)
        np.maximum.at(size, self.stratum, root * sizes[: response.count])
        variance = self._mean_squares(root[:, None] * self.residuals)
        constant = np.ptp(self.dataset.rows.response) == 0 and self.replicates is None
        varies = (variance > (1e-13 * size) ** 2) & (not constant)
        return np.where(varies, variance if of_best_rows is None else of_best_rows, 0.0)

    @cached_property
    def space(self) -> Space:
        if self.original_space is not None:
            return self.original_space
        points = (
            self.dataset.points if self.family.is_gaussian else self.dataset.points[self.first_rows]
        )
        log_centre = float(self.response.observed[:, 0].sum() / self.dataset.count)
        most = LOG.most_variance if self.family.is_mixed else self.family.link.most_variance
        scales = Scales.of(self.process, points, self.residual_variance, log_centre, most)
        if self.dataset.auxiliary.of_kernel:
            scales = scales.with_further_axes(self.process, self.sites)
        if self.process.of_family:
            sums = np.bincount(self.stratum, np.abs(self.dataset.rows.response) + 1e-300)
            means = np.log(sums / np.bincount(self.stratum))
            scales = scales._replace(log_means=means if self.family.is_mixed else [means.mean()])
        return Space(self.process, scales._replace(mean_squares=self._multipliers_squared))

    @property
    def _multipliers_squared(self) -> dict[int, float]:
        """By slot, the mean square of any column that its effects multiply."""
        process, found = self.process, {}
        if not (process.groups or self.dataset.auxiliary.of_kernel):
            return {}
        sites, multipliers = self.sites, process.multipliers()
        for k, name in enumerate(process.group_names):
            found[process.names.index(f"{name}.variance")] = np.mean(sites.slope(k) ** 2)
        for index, slot in enumerate(process.slots):
            if slot.role.is_variance and slot.term is not None:
                columns = [sites.column(one) for one in multipliers[slot.term]]
                found[index] = np.mean(np.prod(columns, axis=0) ** 2)
        for index, varying in process.varying().items():
            *columns, offset = sites.column(varying.covariate).T
            found[index] = found.get(index, 1.0) * np.exp(offset).mean()
            term = process.slots[index].term
            for (field, _), column in zip(varying.roles(), columns, strict=True):
                found[cast(int, process.find(field, term))] = column.var() or 1.0
        if empty := [process.names[index] for index, size in found.items() if not size]:
            raise DataError(f"The effects behind {empty[0]!r} multiply nothing but zeros.")
        return found

    def label(self, values: Floats) -> pd.DataFrame:
        """Parameter vectors as rows, with the names and in the order that users see."""
        return pd.DataFrame(
            values[:, self.process.display_order], columns=self.process.display_names
        )
