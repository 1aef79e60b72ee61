"""One estimator at work in a simulation study."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import jax
import numpy as np
import pandas as pd

from mbgeo.analysis import bootstrap, estimates, hypotheses, profiles, scoring
from mbgeo.analysis.combinations import Combinations
from mbgeo.analysis.kriging import predictive
from mbgeo.arrays import Floats
from mbgeo.errors import MbgeoError, check_choice
from mbgeo.fitting import methods
from mbgeo.fitting.fitted import Fitted, PointMethod
from mbgeo.fitting.notes import NOT_CONVERGED
from mbgeo.fitting.sampling import Sampling
from mbgeo.inference.maximum import Estimates
from mbgeo.kernels.anisotropy import nearest_axis
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.parameters import Kind, Parameter
from mbgeo.problems.building import build
from mbgeo.problems.problem import Problem
from mbgeo.studies.world import World
from mbgeo.validation.scores import summarise

Record = dict[str, Any]


class Records(NamedTuple):
    """Rows for the tables of a ``Study``."""

    estimates: list[Record]
    coefficients: list[Record]
    runs: list[Record]


class Estimator:
    """One way of estimating the parameters, for a simulation ``study``.

    Args:
        method: ``"ml"``, ``"reml"``, ``"variogram"`` or ``"bayes"``.
        kernel: The kernel to fit. By default it is the true kernel, with its smoothness or other
            shape parameter known and everything else estimated.
        nugget: A number to fix the nugget, a prior or an ``Estimate``. By default it is estimated.
        **options: Passed to ``Model.fit``, such as ``cutoff`` and ``weights`` for a variogram, or
            for ``"bayes"`` to ``Model.sample``, such as ``chains`` and ``draws``.

    Attributes:
        method: The method, in lower case.
        kernel: The kernel as given, or ``None``.
        nugget: The nugget as given, or ``None``.
        options: The further options, as a dict.

    Example:
        >>> import mbgeo as mg
        >>> truth, sites = mg.Exponential(variance=1, range=300), mg.datasets.meuse()
        >>> options = {"nugget": 0.1, "seed": 1, "intervals": False}
        >>> estimators = {"no nugget": mg.Estimator("reml", nugget=0)}
        >>> study = mg.study(truth, sites, estimators, replicates=2, **options)
        >>> study.estimates["parameter"].unique().tolist()
        ['variance', 'range']
    """

    def __init__(
        self, method: str, *, kernel: Kernel | None = None, nugget: Parameter = None, **options: Any
    ) -> None:
        self.method = str(method).lower()
        check_choice("An estimator", self.method, ("ml", "reml", "variogram", "bayes"))
        self.kernel, self.nugget, self.options = kernel, nugget, options

    def __repr__(self) -> str:
        return f"Estimator({self.method!r})"


@dataclass
class Trial:
    """Applies one estimator to the replicates of a study, and records how it does."""

    world: World
    estimator: Estimator
    level: float
    intervals: bool

    def __post_init__(self) -> None:
        world, estimator = self.world, self.estimator
        self.count = world.problem.dataset.count
        self.truth = dict(zip(world.problem.process.names, world.values, strict=True))
        # A data set outside the study sets the scales of the search, and checks the options.
        self.problem = self._problem_of(world.example())
        self.template: Fitted | None = None
        self._warm_in = 0
        self._coefficient_names = hypotheses.coefficient_names(self.problem, True)
        if estimator.method == "bayes":
            Sampling.of(seed=None, **estimator.options)
        elif self.problem.is_latent:
            methods.check(self.problem, estimator.method, estimator.options)
        else:
            self.template = methods.fit(self.problem, estimator.method, **estimator.options)

    def _warm_up(self) -> None:
        """Compile in this process, so that no replicate's time includes that."""
        if self._warm_in == os.getpid():
            return
        self._warm_in = os.getpid()
        with suppress(MbgeoError):
            response = self.problem.dataset.rows.response
            if self._fit_in_batch(np.c_[response, response]) is None:
                self._fit_alone(response, self.world.rng(4), briefly=True)

    def _problem_of(self, response: Floats) -> Problem:
        """The model that a user of this estimator would build for one simulated response."""
        world, estimator = self.world, self.estimator
        return build(
            world.problem.with_response(response).dataset,
            family=world.freed_family(),
            kernel=estimator.kernel or world.freed_kernel(),
            nugget=world.freed_nugget() if estimator.nugget is None else estimator.nugget,
        )

    def run(self, numbers: Sequence[int], data: Floats) -> Iterator[Records]:
        """Fit each replicate. Those in a batch share its time as they shared its work."""
        self._warm_up()
        began = time.perf_counter()
        found = self._fit_in_batch(data[: self.count])
        shared = np.full(len(numbers), (time.perf_counter() - began) / len(numbers))
        if found is not None and found.effort is not None:
            shared = found.effort * shared.sum()
        for k, number in enumerate(numbers):
            rng, began = self.world.rng(3, number), time.perf_counter()
            observed, held_out = np.split(data[:, k], [self.count])
            try:
                if found is not None and self._has_clear_optimum(found, k):
                    fitted = self._with_estimates(observed, found, k)
                else:
                    fitted = self._fit_alone(observed, rng)
                seconds = shared[k] + time.perf_counter() - began
                rows = self._estimates(fitted, rng)
                ran_away = any(row["ran_away"] for row in rows)
                doubtful = (
                    bool(fitted.notes) if fitted.is_posterior else NOT_CONVERGED in fitted.notes
                )
                run: Record = {
                    "failed": False,
                    "warned": doubtful or ran_away,
                    "ran_away": ran_away,
                }
                run |= {"seconds": seconds} | self._scores(fitted, held_out)
                yield Records(rows, self._coefficients(fitted), [run])
            except MbgeoError as error:
                run = {"failed": True, "warned": False, "ran_away": False, "error": str(error)}
                yield Records([], [], [run | {"seconds": shared[k] + time.perf_counter() - began}])

    def _fit_in_batch(self, responses: Floats) -> Estimates | None:
        """Fit all the replicates in one batch, or return ``None`` if each must be fitted alone.

        That is so for a posterior, a family, and a solver that depends on the estimates.
        """
        if (template := self.template) is None:
            return None
        problem, solver = template.problem, template.solver
        own_neighbours = not problem.is_exact and problem.process.estimates_metric
        if self.estimator.method != "variogram" and (own_neighbours or solver.jitter):
            return None
        with solver.threads():
            replicated = problem.with_replicates(responses, template.values)[1]
            return cast(PointMethod, template.method).estimate_each(template, replicated)

    def _has_clear_optimum(self, found: Estimates, k: int) -> bool:
        """Whether the batch found a clear optimum for replicate ``k``.

        If not, the estimate depends on the path of the search, so the replicate is fitted alone to
        end where ``Model.fit`` would.
        """
        if not (found.converged[k] and np.isfinite(found.objective[k])):
            return False
        return not self.problem.space.has_idle_range(found.values[k])

    def _with_estimates(self, response: Floats, found: Estimates, k: int) -> Fitted:
        template = cast(Fitted, self.template)
        problem, fit = template.problem.with_response(response), found.regression
        if fit is not None:  # the batch was centred on the template's trend
            fit = jax.tree.map(lambda part: part[k], fit)
            shift = template.problem.baseline(found.values[k]) - problem.baseline(found.values[k])
            fit = fit._replace(coefficients=fit.coefficients + shift[:, None])
        return Fitted(problem, template.method, found.values[k], known_regression=fit)

    def _fit_alone(
        self, response: Floats, rng: np.random.Generator, briefly: bool = False
    ) -> Fitted:
        problem, estimator = self._problem_of(response), self.estimator
        if estimator.method == "bayes":
            brief: Record = {"draws": 4, "warmup": 20} if briefly else {}
            return Sampling.of(seed=rng, **estimator.options | brief).fit(problem)
        return methods.fit(problem, estimator.method, **estimator.options)

    def _intervals(self, fitted: Fitted, rng: np.random.Generator) -> pd.DataFrame:
        if fitted.is_posterior:
            return bootstrap.central_intervals(fitted.problem.label(fitted.samples), self.level)
        if self.estimator.method == "variogram":
            return bootstrap.intervals(fitted, self.level, seed=rng)
        return profiles.intervals(fitted, self.level)

    def _estimates(self, fitted: Fitted, rng: np.random.Generator) -> list[Record]:
        process, rows = fitted.problem.process, []
        runaway = {
            process.slots[i].term for i in fitted.problem.space.runaway_ranges(fitted.values)
        }
        ends = self._intervals(fitted, rng) if self.intervals else None
        for slot in process.free_slots:
            value, truth = (
                fitted.values[process.names.index(slot.name)],
                self.truth.get(slot.name, np.nan),
            )
            is_axis = slot.role.kind is Kind.ANGLE and np.isfinite(truth)
            turn = nearest_axis(value, truth) - value if is_axis else 0
            rows.append({"parameter": slot.name, "truth": truth, "estimate": value + turn})
            if ends is not None:
                rows[-1] |= dict(ends.loc[slot.name] + turn)
            # A sill runs away with its range.
            rows[-1]["ran_away"] = slot.term in runaway and slot.field in ("range", "variance")
        return rows

    def _coefficients(self, fitted: Fitted) -> list[Record]:
        names, found = self._coefficient_names, estimates.coefficients(fitted)
        rows = [
            {"coefficient": name, "truth": self.world.coefficients[name], "estimate": found[name]}
            for name in names
        ]
        if self.intervals:
            ends = hypotheses.coefficient_table(Combinations(fitted), self.level)
            rows = [row | dict(ends.loc[row["coefficient"], ["lower", "upper"]]) for row in rows]
        return rows

    def _scores(self, fitted: Fitted, held_out: Floats) -> dict[Any, float]:
        if not len(held_out):
            return {}
        rows = self.world.targets._replace(response=held_out)
        scored = scoring.scores(fitted.problem, predictive(fitted, rows), rows, self.level)
        return summarise(scored).to_dict()
