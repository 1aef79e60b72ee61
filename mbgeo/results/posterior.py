"""Draws from the posterior."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from mbgeo.analysis import hypotheses, posteriors, sensitivity, summaries, variograms
from mbgeo.analysis.bootstrap import central_intervals
from mbgeo.analysis.hypotheses import Coefficients
from mbgeo.arrays import Seed
from mbgeo.errors import ModelError, check_between
from mbgeo.fitting import sampling
from mbgeo.outputs.pairs import Envelope
from mbgeo.outputs.report import Report
from mbgeo.problems.problem import Problem
from mbgeo.results.result import Result


class Posterior(Result):
    """Draws from a model's posterior distribution, from ``Model.sample``.

    It has the methods of ``Result``, such as ``predict``, ``simulate`` and ``cross_validate``, and
    they average over the uncertainty of the parameters. ``params`` holds posterior medians, and
    ``coefficients`` posterior means.

    Example:
        >>> import mbgeo as mg
        >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
        >>> posterior = model.sample(seed=1)
        >>> posterior.coefficients.round(1).to_dict()
        {'Intercept': 7.0, 'sqrt(dist)': -2.6}
    """

    def __getstate__(self) -> dict[str, Any]:
        return {"record": self.record}  # without idata

    @property
    def divergences(self) -> int:
        """The number of divergent transitions, which are a sign that the draws may be biased."""
        return sampling.divergences(self.record.posterior_draws)

    @property
    def diagnostics(self) -> pd.DataFrame:
        """The bulk effective sample size ``ess`` and the ``r_hat`` of each sampled parameter.

        Both are rank-normalised.
        """
        return sampling.convergence(self.record.problem, self.record.posterior_draws)

    @property
    def table_error(self) -> float | None:
        """The largest error of the interpolated log-likelihood, among the draws that were checked.

        It is ``None`` if the likelihood was computed at every draw.
        """
        return self.record.posterior_draws.table_error

    @property
    def pareto_k(self) -> float | None:
        """After ``reweight``, the shape of the weights' upper tail. Below 0.5 is good."""
        return self.record.posterior_draws.pareto_k

    @property
    def priors(self) -> pd.Series:
        """A description of each sampled parameter's prior."""
        return summaries.priors(self.record)

    @cached_property
    def idata(self) -> Any:
        """The draws for ArviZ, with ``sample_stats``, ``log_prior`` and ``log_likelihood``.

        The pointwise log-likelihood is each row's density given all the others, which is what
        ``arviz.loo`` needs for correlated data. It is computed when first read.
        """
        return posteriors.inference_data(self.record)

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the draws of the parameters.

        Returns:
            A DataFrame with a column per parameter and a row per draw, one chain after another.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> posterior = model.sample(seed=1)
            >>> posterior.to_frame().columns.tolist()
            ['variance', 'range', 'nugget']
        """
        return self.record.problem.label(self.record.samples).rename_axis("draw")

    def confint(self, level: float = 0.95, *, coefficients: Coefficients = False) -> pd.DataFrame:
        """Compute equal-tailed credible intervals for the sampled parameters.

        Args:
            level: The posterior probability of each interval.
            coefficients: The names of coefficients to add rows for, or ``True`` for all.

        Returns:
            A DataFrame with a row per parameter, and the columns ``lower`` and ``upper``.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> posterior = model.sample(seed=1)
            >>> posterior.confint(0.5).loc["variance"].round(1).to_dict()
            {'lower': 0.1, 'upper': 0.2}
        """
        check_between("level", level, upper=1)
        names = [slot.name for slot in self.record.problem.process.free_slots]
        found = central_intervals(self.to_frame()[names], level)
        added = hypotheses.coefficient_names(self.record.problem, coefficients)
        return hypotheses.with_intervals(found, self._combinations, added, level)

    def summary(self) -> Report:
        """Summarise the posterior: moments, 95% intervals, convergence diagnostics and priors.

        Returns:
            A ``Report``, which prints as text and shows as a table in a notebook.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> posterior = model.sample(seed=1)
            >>> list(posterior.summary().tables)
            ['Covariance', 'Coefficients', 'Priors']
        """
        return summaries.of_posterior(self.record)

    def check(self, *, replicates: int = 199, level: float = 0.95, seed: Seed = None) -> Envelope:
        """Compare the data's variogram with those of posterior predictive data sets.

        Args:
            replicates: The number of simulated data sets; at least 19.
            level: The probability that the band holds in each bin.
            seed: An integer or a NumPy generator, to make the random draws repeatable.

        Returns:
            An ``Envelope``, with ``plot()`` and a ``p_value``.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> posterior = model.sample(seed=1)
            >>> posterior.check(replicates=32, seed=1).p_value > 0.05
            True
        """
        empirical = variograms.empirical_of(self.record)
        return variograms.envelope(empirical, self.record, replicates, level, seed)

    def sensitivity(self) -> pd.DataFrame:
        """Show which parameters depend on the priors, by raising those to a power.

        Returns:
            A DataFrame with a row for each sampled parameter and coefficient. If the priors counted
            twice, its centre would move by ``shift`` posterior standard deviations, and its
            standard deviation change by the share ``spread``. ``depends_on_prior`` is true where
            either is over 0.1 in size.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> bool(model.sample(seed=1).sensitivity()["depends_on_prior"]["sqrt(dist)"])
            False
        """
        return sensitivity.power_scaling(self.record)

    def reweight(self, model: Any, *, seed: Seed = 0) -> "Posterior":
        """Find the posterior under other priors, by resampling these draws with importance weights.

        Args:
            model: A model that differs from this one only in its priors.
            seed: An integer or a NumPy generator, to make the resampling repeatable.

        Returns:
            That model's ``Posterior``, with a ``pareto_k``. If the new priors lie too far from
            these draws, so that k is over 0.7, an error says to sample the new model instead.

        Example:
            >>> import mbgeo as mg
            >>> formula, meuse = "log(zinc) ~ sqrt(dist)", mg.datasets.meuse()
            >>> posterior = mg.Model(formula, meuse).sample(seed=1)
            >>> kernel = mg.Exponential(range=mg.Estimate(upper=600))
            >>> posterior.reweight(mg.Model(formula, meuse, kernel=kernel)).pareto_k < 0.7
            True
        """
        if not isinstance(problem := getattr(model, "problem", None), Problem):
            raise ModelError("reweight() takes a Model or a MultiModel that has the new priors.")
        return Posterior(sensitivity.reweighted(self.record, problem, seed))

    def plot_priors(self, names: Sequence[str] | None = None, *, ax: Any = None) -> Any:
        """Plot the posterior of each parameter over its prior, to show what the data changed.

        Args:
            names: The parameters to show; by default all that were sampled.
            ax: The Matplotlib axes to draw on, one per panel. By default a new figure is made.

        Returns:
            The axes of the panels.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> posterior = model.sample(seed=1)
            >>> len(posterior.plot_priors(["range", "nugget"]))
            2
        """
        return posteriors.plot_priors(self.record, names, ax)
