"""What fits and posteriors share: they predict, simulate and validate in the same way."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mbgeo.arrays import Floats, Ints, Seed, require_float64
from mbgeo.data import tables
from mbgeo.data.dataset import Rows
from mbgeo.errors import DataError, MbgeoWarning, check_between, check_choice, check_count, warn
from mbgeo.families import boxcox
from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.scales import reaches
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.locations import Locations, unit_vector
from mbgeo.kernels.process import Slot
from mbgeo.prediction import simulation
from mbgeo.prediction.distributions import Mixture
from mbgeo.prediction.kriging import Kriger, Targets
from mbgeo.problem import Problem
from mbgeo.progress import tracked
from mbgeo.results import blocks
from mbgeo.results.layout import Layout
from mbgeo.results.mixtures import Mixtures
from mbgeo.results.prediction import Prediction
from mbgeo.results.report import Report, Reported
from mbgeo.results.simulation import Simulation
from mbgeo.results.validation import Validation
from mbgeo.solvers.base import JITTER, Solver
from mbgeo.solvers.local import Neighbourhood
from mbgeo.validation import folds as folding
from mbgeo.validation.scores import pointwise
from mbgeo.variography.least_squares import model_curves

if TYPE_CHECKING:
    from mbgeo.results.variogram import Variogram


def central_intervals(draws: pd.DataFrame, level: float) -> pd.DataFrame:
    ends = np.nanquantile(draws.to_numpy(), [(1 - level) / 2, (1 + level) / 2], axis=0)
    return pd.DataFrame(np.reshape(ends, (2, -1)).T, draws.columns, ["lower", "upper"])


class Result(Reported):
    """A model with its parameters estimated. ``notes`` repeats every warning about them."""

    method: str

    def __init__(self, problem: Problem, values: Floats, solver: Solver | None = None) -> None:
        self._problem, self._values = problem, values
        self.notes: list[str] = []
        if solver is not None:
            self._solver = solver

    def _note(self, *notes: str) -> None:
        for note in notes:
            self.notes.append(note)
            warn(note)

    @cached_property
    def _solver(self) -> Solver:
        solver = self._problem.solver(self._values)
        if not self._problem.is_regular(solver, self._values):
            solver = replace(solver, jitter=JITTER)
            self._accept_jitter(solver)
        return solver

    def _accept_jitter(self, solver: Solver) -> None:
        self._problem.require_negligible_jitter(solver, self._values)
        self._note(
            f"The covariance is nearly singular, so {JITTER:g} of the variance was added as jitter."
        )

    def _sets(self, kriger: Kriger, targets: Targets) -> tuple[Floats, float]:
        """The parameter vectors to mix for these targets, and the error from using so few."""
        return self._values[None], 0.0

    def _some_sets(self, count: int) -> Floats:
        """At most ``count`` parameter vectors that stand for the estimate's uncertainty."""
        return self._values[None]

    def _refit(self, problem: Problem) -> "Result":
        """The same estimator on other data."""
        raise NotImplementedError

    def _prior_rows(self, problem: Problem) -> Floats:
        """The priors on coefficients that this result heeds."""
        return problem.prior_rows[:0]

    def _frame(self, values: Floats) -> pd.DataFrame:
        return self._problem.label(values)

    def _series(self, values: Floats) -> pd.Series:
        return self._frame(values[None]).iloc[0].rename(None)

    @property
    def params(self) -> pd.Series:
        """The covariance parameters and any Box-Cox exponent, fixed ones included."""
        return self._series(self._values)

    @property
    def kernel(self) -> Kernel | dict[str, Kernel]:
        """The kernel with its parameters fixed at ``params``; with strata, one for each."""
        process = self._problem.process.at(self._values)
        if len(process.kernels) == 1:
            return process.kernels[0]
        return dict(zip(process.strata, process.kernels, strict=True))

    @property
    def practical_range(self) -> pd.Series:
        """For each range, the distance at which its correlation falls to 0.05, or ends."""
        process = self._problem.process
        found = reaches(process, self._values).items()
        return pd.Series(
            {process.names[i]: self._values[i] * reach for i, reach in found}, dtype=float
        )

    def semivariance(
        self, distance: ArrayLike, direction: float | str = 0.0, stratum: Any = None
    ) -> Floats:
        """The fitted variogram, with the nugget at every distance above zero."""
        distances = np.asarray(distance, dtype=float)
        curve = self._curves(self._values[None], distances.ravel(), direction, stratum)[0]
        return np.where(distances == 0, 0.0, curve.reshape(distances.shape))

    def _curves(
        self, sets: Floats, distances: Floats, direction: float | str, stratum: Any
    ) -> Floats:
        process, index = self._problem.process, None
        if len(process.strata) > 1:
            check_choice("stratum", tables.level_name(stratum), process.strata)
            index = np.full((len(distances), 1), process.strata.index(tables.level_name(stratum)))
        vector = unit_vector(direction, self._problem.dataset.coordinates.dimension)
        return model_curves(
            process, sets, Locations(tuple(np.outer(vector, distances)[..., None]), index)
        )[0]

    def _band(self, distances: Floats, direction: Any, stratum: Any) -> Floats:
        """The variogram as one row, followed by the ends of its interval if it has one."""
        return self._curves(self._values[None], distances, direction, stratum)

    @cached_property
    def _full_loglik(self) -> float:
        """The full log-likelihood at ``params``, with the GLS coefficients."""
        problem = self._problem
        if problem.process.is_intrinsic:
            return np.nan
        likelihood = Likelihood(problem.process, self._solver, problem.response, restricted=False)
        return -float(likelihood.scan(self._values[None])[0][0, 0])

    def _facts(self) -> dict[str, str]:
        problem, dataset = self._problem, self._problem.dataset
        kernels = dict.fromkeys(map(repr, problem.process.kernels))
        dropped = len(dataset.rows.kept) - dataset.count
        facts = {
            "Formula": dataset.formula.text,
            "Kernel": "; ".join(kernels),
            "Rows": f"{dataset.count:,}" + (f" ({dropped:,} left out)" if dropped else ""),
            "Solver": self._solver.describe(),
        }
        if problem.process.boxcox is not None:
            facts["Transform"] = "log" if problem.process.boxcox == 0 else "Box-Cox"
        if dataset.coordinates.geographic:
            facts["Distances"] = "chords, in km"
        if len(ranges := self.practical_range):
            facts["Practical range"] = ", ".join(f"{value:.4g}" for value in ranges)
        return facts

    def _free_slots(self) -> list[Slot]:
        process = self._problem.process
        return [process.slots[i] for i in process.display_order if process.slots[i].is_free]

    def _report(
        self,
        title: str,
        facts: dict[str, str],
        parameters: pd.DataFrame,
        coefficients: pd.DataFrame,
    ) -> Report:
        """A summary, with the fixed values marked."""
        free = {slot.name for slot in self._free_slots()}
        trend = self._problem.trend
        free_coefficients = {
            name for name, is_free in zip(trend.names, trend.free, strict=True) if is_free
        }
        tables = {"Covariance": parameters, "Coefficients": coefficients}
        for table, estimated in zip(tables.values(), (free, free_coefficients), strict=True):
            if not estimated >= set(table.index):
                table[""] = ["" if name in estimated else "fixed" for name in table.index]
        return Report(title, facts, tables, list(self.notes))

    def plot(self, *, ax: Any = None) -> Any:
        """The fitted variogram over the empirical one. Returns the axes."""
        return self._empirical().plot(self, ax=ax)

    def _empirical(self) -> "Variogram":
        from mbgeo.results.variogram import Variogram

        return Variogram.of(self._problem.at_exponent(self._values))

    def _kriger(
        self,
        neighbors: int | None,
        radius: float | None,
        trend: str,
        problem: Problem | None = None,
    ) -> Kriger:
        """Kriging with this result's solver, or with the same settings on part of its data."""
        require_float64()
        check_choice("trend", trend, ("global", "local"))
        neighbourhood = Neighbourhood(neighbors, radius)
        part = problem or self._problem
        # Without a mean to return to, only a local trend makes sense.
        local = trend == "local" or part.process.is_intrinsic
        if (
            neighbourhood
            and (local or not part.response.rank)
            and min(part.process.at(self._values).nuggets) > 0
        ):
            solver = Solver.of(part.process, part.sites, part.dataset.rows.noise)  # nothing global
        elif problem is None:
            solver = self._solver
        else:
            solver = replace(problem.solver(self._values), jitter=self._solver.jitter)
        return Kriger(solver, part.response, self._prior_rows(part), neighbourhood, local)

    def _read(self, new: tables.Table, target: str) -> tuple[Rows, Layout, str]:
        frame, dataset = tables.as_frame(new), self._problem.dataset
        rows = dataset.read_targets(frame, covariates=target != "field")
        name = "the field" if target == "field" else self._problem.response_name
        return rows, Layout.of(new, frame, dataset.coordinates, rows.kept), name

    def predict(
        self,
        new: tables.Table,
        *,
        target: str = "observation",
        neighbors: int | None = None,
        radius: float | None = None,
        trend: str = "global",
        block: ArrayLike | None = None,
        block_points: int | None = None,
    ) -> Prediction:
        """Krige at the rows of a table or the cells of an xarray grid.

        Args:
            new: The coordinates and covariates to predict at.
            target: ``"observation"`` for a new measurement, ``"signal"`` for the trend plus the
                field, or ``"field"`` for the field alone, which needs no covariates.
            neighbors: Use only so many nearest sites, in the kernel's anisotropic metric.
            radius: Use only sites within this distance, measured along the major axis.
            trend: ``"local"`` estimates the trend anew in each neighbourhood, as gstat does.
            block: The sides of a rectangle around each row, to average over without the noise.
            block_points: The points along each side of a block; by default 4 or more.
        """
        problem, kriger = self._problem, self._kriger(neighbors, radius, trend)
        rows, layout, name = self._read(new, target)
        targets = problem.targets(rows, target)
        transformed = problem.response.transformed and target != "field"
        if block is not None:
            support = blocks.offsets(problem, self._values, block, block_points)
            design = None if target == "field" else problem.dataset.averaged_design(rows, support)
            targets = problem.targets(rows, target, design)._replace(noise=None, support=support)
        sets, error = self._sets(kriger, targets)
        if block is not None and transformed:
            samples = list(blocks.TransformedBlocks(problem, kriger, sets, rows, support))
            return Prediction(
                samples, layout, name, len(sets), float(np.hypot(error, blocks.DRAWS**-0.5))
            )
        mixtures = Mixtures(kriger, sets, targets, transformed)
        first = mixtures if mixtures.is_small else replace(mixtures, sets=sets[:1])
        if missed := int(np.isnan(first.whole.centres[0]).sum()):
            warn(
                f"{missed:,} of {targets.size:,} predictions are NaN: their neighbourhood is empty, "
                "or too small to estimate the trend. Widen it, or keep trend='global'."
            )
        return Prediction(
            list(mixtures) if mixtures.is_small else mixtures, layout, name, len(sets), error
        )

    def simulate(
        self, new: tables.Table, *, draws: int = 1, seed: Seed = None, target: str = "observation"
    ) -> Simulation:
        """Draw jointly at all rows of ``new``, given the data. ``target`` is as in ``predict``.

        Use ``target="signal"`` for averages, areas and maxima of the true surface.
        """
        check_count("draws", draws)
        problem, kriger = self._problem, self._kriger(None, None, "global")
        rows, layout, name = self._read(new, target)
        targets, rng = problem.targets(rows, target), np.random.default_rng(seed)
        simulation.require_room(draws, len(rows.kept))
        # Each parameter vector costs a factorisation, so a large job shares one among many draws.
        affordable = max(int(2e11 / (problem.dataset.count + targets.size + 200) ** 3), 32)
        sets = (
            self._some_sets(min(draws, affordable, 500))
            if draws >= 32
            else self._random_sets(draws, rng)
        )
        values, shuffled = np.empty((draws, targets.size)), rng.permutation(draws)
        with kriger.threads():
            for k, parameters in enumerate(tracked(sets, "Simulating")):
                own = shuffled[k :: len(sets)]
                drawn = simulation.conditional(
                    kriger,
                    problem.process,
                    parameters,
                    targets,
                    len(own),
                    rng,
                    problem.approximation,
                )
                if problem.response.transformed and target != "field":
                    drawn = boxcox.inverse(drawn, parameters[-1], problem.response.log_pivot)
                values[own] = drawn
        return Simulation(layout.fill(values), layout, name)

    def _random_sets(self, count: int, rng: np.random.Generator) -> Floats:
        return self._values[None]

    def _simulated(self, count: int, rng: np.random.Generator) -> Floats:
        """New responses at the sites, on the Gaussian scale, as ``(rows, count)``."""
        raise NotImplementedError

    def _replicates(
        self, sets: Floats, trends: Floats, each: int, rng: np.random.Generator
    ) -> Floats:
        """So many new responses for each parameter vector and its centred coefficients."""
        response, count, parts = self._problem.response, self._problem.dataset.count, []
        for values, trend in zip(sets, trends, strict=True):
            field = self._solver.colour(values, rng.standard_normal((each, count)).T)
            latent = field + (response.design @ trend + response.offset)[:count, None]
            if response.transformed and values[-1] != self._values[-1]:  # onto one common scale
                natural = boxcox.inverse(latent, values[-1], response.log_pivot)
                logs = np.log(natural.clip(*np.exp(response.log_pivot + np.array([-30, 30]))))
                latent = boxcox.forward(logs, self._values[-1], response.log_pivot)
            parts.append(latent)
        return np.concatenate(parts, axis=1)

    def _predictive(self, rows: Rows, options: tuple[Any, ...]) -> Mixture:
        """The distribution of new measurements at these rows."""
        kriger, targets = self._kriger(*options), self._problem.targets(rows, "observation")
        sets = self._sets(kriger, targets)[0]
        return Mixtures(kriger, sets, targets, self._problem.response.transformed).whole

    def score(
        self,
        test: tables.Table,
        *,
        level: float = 0.95,
        neighbors: int | None = None,
        radius: float | None = None,
        trend: str = "global",
    ) -> Validation:
        """Score predictions of a hold-out table, which also has the response."""
        check_between("level", level, upper=1)
        dataset = self._problem.dataset
        rows = dataset.read_observed(tables.as_frame(test))
        if self._problem.response.transformed and (bad := rows.response <= 0).any():
            raise DataError(
                f"The transform needs positive values, unlike those in {rows.describe(bad)}."
            )
        scored = pointwise(self._predictive(rows, (neighbors, radius, trend)), rows.response, level)
        parts = [(np.arange(len(rows.response)), scored)]
        name = self._problem.response_name
        return Validation.of(
            parts, rows, dataset.coordinates, name=name, scheme="hold-out", level=level
        )

    def cross_validate(
        self,
        folds: folding.Folds = "loo",
        *,
        refit: bool = False,
        level: float = 0.95,
        seed: Seed = 0,
        neighbors: int | None = None,
        radius: float | None = None,
        trend: str = "global",
    ) -> Validation:
        """Predict each row from the others, and score the predictions.

        Args:
            folds: ``"loo"`` for leave-one-out, a number of random folds, ``"spatial"`` or
                ``SpatialBlocks(...)``, a label for each row of the table, or a list of
                ``(train, test)`` positions.
            refit: Estimate the covariance anew in each fold. Otherwise a fit keeps its parameters,
                and a posterior reweights its draws. The trend is always estimated anew.
            level: That of the intervals.
            seed: For dealing rows into folds. The default gives every model the same ones.
            neighbors, radius, trend: As in ``predict``.
        """
        check_between("level", level, upper=1)
        problem, options = self._problem, (neighbors, radius, trend)
        rows, count = problem.dataset.rows, problem.dataset.count
        predicted: list[tuple[Ints, Mixture]] = []
        if folding.is_leave_one_out(folds) and not refit:
            targets = problem.targets(rows, "observation")._replace(own=np.arange(count))
            mixture = self._held_out(self._kriger(*options), targets)
            if len(mixture.centres) > 1:
                alone = (
                    mixture
                    if neighbors is radius is None
                    else self._held_out(self._kriger(None, None, "global"), targets)
                )
                mixture = mixture.reweighted(-alone.component_log_density(rows.response))
            predicted, scheme = [(np.arange(count), mixture)], "leave-one-out"
        else:
            splits, scheme = folding.split(folds, problem.dataset.points, rows.kept, seed)
            for train, test in tracked(splits, "Folds"):
                predicted.append(
                    (test, self._fold(folding.as_flags(train, test, count), refit, options))
                )
        parts = [
            (test, pointwise(mixture, rows.response[test], level)) for test, mixture in predicted
        ]
        notes = [] if refit else self._caveats([mixture for _, mixture in predicted])
        name, scheme = problem.response_name, scheme + ", refitted" * refit
        return Validation.of(
            parts,
            rows,
            problem.dataset.coordinates,
            name=name,
            scheme=scheme,
            level=level,
            notes=notes,
        )

    @cached_property
    def _validation_sets(self) -> Floats:
        return self._some_sets(400 if self._problem.dataset.count <= 600 else 100)

    def _held_out(self, kriger: Kriger, targets: Targets) -> Mixture:
        return Mixtures(
            kriger, self._validation_sets, targets, self._problem.response.transformed
        ).whole

    def _fold(self, fold: folding.Fold, refit: bool, options: tuple[Any, ...]) -> Mixture:
        rows = self._problem.dataset.rows.take(fold.test)
        try:
            part = self._problem.subset(fold.train)
        except DataError as error:
            held_out = self._problem.dataset.rows.describe(fold.test)
            raise DataError(f"Without {held_out}, the trend cannot be estimated. {error}") from None
        if refit:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", MbgeoWarning)
                return self._refit(part)._predictive(rows, options)
        mixture = self._held_out(self._kriger(*options, part), part.targets(rows, "observation"))
        return mixture if len(mixture.centres) == 1 else mixture.reweighted(self._log_weights(part))

    def _log_weights(self, part: Problem) -> Floats:
        """What turns ``_validation_sets`` into draws given only part of the data."""
        raise NotImplementedError

    def _caveats(self, mixtures: list[Mixture]) -> list[str]:
        if not self._problem.process.free:
            return []
        return [
            "The covariance parameters were not refitted: they have seen the held-out rows, which "
            "flatters the scores a little. Pass refit=True to avoid that."
        ]
