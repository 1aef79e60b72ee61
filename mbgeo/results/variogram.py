"""Empirical variograms, and the fits made to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from mbgeo.analysis import pairs, summaries, variograms
from mbgeo.arrays import Seed
from mbgeo.errors import ModelError, quietly
from mbgeo.fitting import least_squares
from mbgeo.fitting.empirical import Empirical
from mbgeo.fitting.fitted import Fitted
from mbgeo.fitting.least_squares import VariogramFitting
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.parameters import Parameter
from mbgeo.outputs.pairs import Cloud, Envelope, VariogramMap
from mbgeo.outputs.report import Report, Reported
from mbgeo.results.fit import Fit
from mbgeo.results.result import Result, by_name

if TYPE_CHECKING:
    from mbgeo.results.sliders import Sliders


@dataclass(frozen=True, repr=False)
class Variogram(Reported):
    """An empirical variogram, from ``mbgeo.variogram`` or a model's ``variogram`` method.

    It holds the binned semivariances of the residuals from a least-squares trend. That of a
    ``MultiModel`` holds each variable's variogram and each pair's cross-variogram.

    Attributes:
        record: The data and the bins. Its contents may change between releases.
    """

    record: Empirical

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the bins.

        Returns:
            A DataFrame with each bin's number of ``pairs``, mean ``distance`` and semivariance
            ``gamma``, and its ``direction`` and ``stratum`` if there are any. With several
            variables, ``first`` and ``second`` name them, and ``pseudo`` marks the bins of pseudo
            cross-variograms.

        Example:
            >>> import mbgeo as mg
            >>> variogram = mg.variogram("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> variogram.to_frame()["gamma"].head(3).round(3).tolist()
            [0.088, 0.135, 0.147]
        """
        return self.record.table()

    def summary(self) -> Report:
        """Summarise the estimator, the cutoff and the bins.

        Returns:
            A ``Report``, which prints as text and shows as a table in a notebook.

        Example:
            >>> import mbgeo as mg
            >>> variogram = mg.variogram("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> variogram.summary().facts
            {'Estimator': 'classical', 'Cutoff': '1597'}
        """
        problem, binning = self.record.problem, self.record.binning
        title = f"Variogram of {problem.dataset.formula.text}"
        if problem.variables:
            title = f"Cross-variograms of {', '.join(problem.variables)}"
        facts = {"Estimator": binning.estimator, "Cutoff": f"{binning.cutoff:.4g}"}
        return Report(title, facts, {"": self.to_frame()})

    def fit(
        self,
        kernel: Kernel | list[Kernel] | None = None,
        *,
        nugget: Parameter = None,
        weights: str = "pairs/distance2",
    ) -> "VariogramFit":
        """Fit a variogram model by weighted least squares.

        Args:
            kernel: The kernel to fit, or a list of kernels from which to choose the best. The
                default is the model's kernel, or ``Exponential()``. An anisotropic kernel is fitted
                in four directions if this variogram has none.
            nugget: A number to fix the nugget, or an ``Estimate`` to bound it. The default is the
                model's setting, or else to estimate it.
            weights: The weight of each bin: ``"pairs/distance2"`` for its number of pairs over its
                squared distance (gstat's default), ``"pairs"``, ``"equal"``, or ``"cressie"`` for
                its number of pairs over the model's squared semivariance.

        Returns:
            A ``VariogramFit``, which predicts and validates as any fit does.

        Example:
            >>> import mbgeo as mg
            >>> variogram = mg.variogram("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> round(float(variogram.fit().params["range"]), -1)
            340.0
        """
        return VariogramFit(least_squares.fit_kernel(self.record, kernel, nugget, weights))

    def fit_by_eye(self, kernel: Kernel | None = None, *, nugget: Parameter = None) -> "Sliders":
        """Fit a variogram model by eye, with sliders in a notebook.

        This needs the ``widgets`` extra, and is for one variable at a time.

        Args:
            kernel: The kernel, each of whose free parameters gets a slider. The default is the
                model's kernel, or ``Exponential()``.
            nugget: A number to fix the nugget. Otherwise it gets a slider too.

        Returns:
            A ``Sliders``, to show as the result of a cell. Its ``fit`` is the model on display.

        Example:
            >>> import mbgeo as mg
            >>> variogram = mg.variogram("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> by_eye = variogram.fit_by_eye()
            >>> by_eye.sliders["range"].value = 250
            >>> float(by_eye.fit.params["range"])
            250.0
        """
        from mbgeo.results.sliders import Sliders

        self._require_one_variable()
        with quietly():
            start = self.fit(kernel, nugget=nugget)
            return Sliders(start, partial(_with_fixed_values, start))

    def cloud(self) -> Cloud:
        """Compute the variogram cloud: half the squared difference of each pair within the cutoff.

        Returns:
            A ``Cloud``, which also names the two rows of each pair.

        Example:
            >>> import mbgeo as mg
            >>> variogram = mg.variogram("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> len(variogram.cloud().to_frame())
            6883
        """
        self._require_one_variable()
        return pairs.cloud(self.record)

    def map(self, width: float | None = None) -> VariogramMap:
        """Compute a variogram map, the semivariance by east and north lag, to reveal anisotropy.

        Args:
            width: The side of each square cell; by default a tenth of the cutoff.

        Returns:
            A ``VariogramMap``, with ``to_frame()`` and ``plot()``.

        Example:
            >>> import mbgeo as mg
            >>> variogram = mg.variogram("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> variogram.map(width=200).to_frame().columns.tolist()
            ['dx', 'dy', 'gamma', 'pairs']
        """
        self._require_one_variable()
        return pairs.lag_map(self.record, width)

    def envelope(
        self,
        model: Result | None = None,
        *,
        level: float = 0.95,
        replicates: int = 199,
        seed: Seed = None,
    ) -> Envelope:
        """Compute a Monte Carlo envelope for the semivariances, and a test of all bins at once.

        Args:
            model: A fit or posterior of the same data. Data are simulated from it, to test whether
                it explains this variogram. By default the residuals are permuted instead, to test
                whether there is any spatial correlation.
            level: The probability that the band holds in each bin.
            replicates: The number of simulations or permutations; at least 19.
            seed: An integer or a NumPy generator, to make the random draws repeatable.

        Returns:
            An ``Envelope``, with ``plot()`` and a ``p_value``.

        Example:
            >>> import mbgeo as mg
            >>> variogram = mg.variogram("log(zinc) ~ 1", mg.datasets.meuse())
            >>> variogram.envelope(replicates=99, seed=1).p_value
            0.01
        """
        if model is None:
            self._require_one_variable()
        fitted = None if model is None else _record_of(model)
        return variograms.envelope(self.record, fitted, replicates, level, seed)

    def plot(
        self,
        fits: Result | Sequence[Result] | Mapping[str, Result] | None = None,
        *,
        ax: Any = None,
    ) -> Any:
        """Plot the semivariances, with the curves of any fitted models.

        Args:
            fits: A fit or posterior, a list of them, or a dict whose keys label the curves.
            ax: The Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The axes, or an array of them if there are several panels.

        Example:
            >>> import mbgeo as mg
            >>> variogram = mg.variogram("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> variogram.plot({"least squares": variogram.fit()}).get_ylabel()
            'semivariance of log(zinc)'
        """
        given: Any = (
            [] if fits is None else fits if isinstance(fits, Mapping | Sequence) else [fits]
        )
        records = list(map(_record_of, given.values() if isinstance(given, Mapping) else given))
        return variograms.plot(self.record, dict(zip(by_name(given), records, strict=True)), ax)

    def _require_one_variable(self) -> None:
        if self.record.problem.variables:
            raise ModelError("This is for one variable at a time: use mbgeo.variogram().")


def _record_of(fit: Any) -> Fitted:
    if not isinstance(fit, Result):
        raise ModelError(f"This needs a fit or a posterior of a model, not a {type(fit).__name__}.")
    return fit.record


class VariogramFit(Fit):
    """A ``Fit`` made by weighted least squares to an empirical variogram."""

    @property
    def _fitting(self) -> VariogramFitting:
        return cast(VariogramFitting, self.record.method)

    @property
    def variogram(self) -> Variogram:
        """The empirical variogram that was fitted."""
        return Variogram(self._fitting.empirical)

    @property
    def weights(self) -> str:
        """The name of the least-squares weights that the bins were given."""
        return self._fitting.weights

    @property
    def sse(self) -> float:
        """The weighted sum of squared differences between the bins and the fitted curve."""
        return cast(float, self.record.sum_of_squares)

    @property
    def candidates(self) -> pd.Series | None:
        """The ``sse`` of each kernel if a list of them was fitted, and otherwise ``None``."""
        return self._fitting.candidates

    def summary(self) -> Report:
        """Summarise the estimates, the sum of squares and any warnings.

        Returns:
            A ``Report``, which prints as text and shows as a table in a notebook.

        Example:
            >>> import mbgeo as mg
            >>> variogram = mg.variogram("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> variogram.fit().summary().title
            'Variogram fit'
        """
        return summaries.of_variogram_fit(self._combinations, self.weights)


def _with_fixed_values(fit: VariogramFit, values: dict[str, float]) -> VariogramFit:
    """The same model with some parameters fixed at the given values."""
    empirical, process = fit.variogram.record, fit.record.problem.process
    held = {process.names.index(name): value for name, value in values.items()}
    fixed = replace(empirical.problem, process=process.holding(held))
    return VariogramFit(least_squares.fit(replace(empirical, problem=fixed), fit.weights))
