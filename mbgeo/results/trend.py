"""Questions about the trend and the residuals, which every fit and posterior answers."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from mbgeo.analysis import effects, hypotheses, residuals, shares
from mbgeo.analysis.combinations import Combinations
from mbgeo.arrays import Seed
from mbgeo.fitting.fitted import Fitted
from mbgeo.outputs.diagnostics import Diagnostics
from mbgeo.outputs.effects import Effect, MarginalMeans
from mbgeo.outputs.report import Reported

Names = Hashable | Sequence[Hashable]


class Regression(Reported):
    """The methods of every ``Fit`` and ``Posterior`` that concern the trend and the residuals.

    A fit's standard errors and ``chi2`` take the covariance as known, as other packages do. Its
    intervals and p-values allow for the estimation of the covariance. A posterior has credible
    intervals, and no p-values.

    With strata or several variables, names have a prefix, as in ``"lead.dist"``.

    Attributes:
        record: The data, model and estimates. Its contents may change between releases.
    """

    record: Fitted

    @cached_property
    def _combinations(self) -> Combinations:
        return Combinations(self.record)

    def coefficient_table(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the trend's coefficients, outside any smooths.

        Args:
            level: The probability of the intervals.

        Returns:
            A DataFrame with a row per coefficient: its ``estimate``, ``std_error``, the ``lower``
            and ``upper`` ends of its interval, and the ``p_value`` of the hypothesis that it is 0.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> fit.coefficient_table()["std_error"].round(2).to_dict()
            {'Intercept': 0.12, 'sqrt(dist)': 0.23}
        """
        return hypotheses.coefficient_table(self._combinations, level)

    def anova(self, kind: str = "marginal") -> pd.DataFrame:
        """Test each term of the trend.

        Args:
            kind: ``"marginal"`` tests that a term's coefficients are 0, given all the others.
                Beside an interaction, that is a main effect at the other factor's first level.
                ``"hierarchical"`` tests each term given those that do not contain it (type II).

        Returns:
            A DataFrame with a row per term: Wald's ``chi2``, its ``df`` and a ``p_value``. With
            smooths it also has their effective degrees of freedom, ``edf``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist) + C(ffreq)", mg.datasets.meuse()).fit()
            >>> fit.anova()["df"].to_dict()
            {'Intercept': 1, 'sqrt(dist)': 1, 'C(ffreq)': 2}
        """
        return hypotheses.anova(self._combinations, kind)

    def contrast(self, contrasts: Any, *, level: float = 0.95, joint: bool = False) -> pd.DataFrame:
        """Estimate and test linear combinations of the coefficients.

        Args:
            contrasts: An equation such as ``"a - 2 * b = 1"``, whose right side is 0 by default; a
                dict of weights by coefficient; or an array with a weight for each. Several go in a
                list, in a dict by label, or in the rows of a DataFrame.
            level: The probability of the intervals.
            joint: Whether to test them all at once.

        Returns:
            A DataFrame with a row per contrast and the columns of ``coefficient_table``. If
            ``joint``, it has one row and the columns of ``anova``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist) + C(ffreq)", mg.datasets.meuse()).fit()
            >>> table = fit.contrast("C(ffreq)[T.2] - C(ffreq)[T.3]")
            >>> bool(table["p_value"].iloc[0] > 0.05)
            True
        """
        return hypotheses.contrast(self._combinations, contrasts, level, joint)

    def marginal_means(
        self,
        term: Names,
        *,
        by: Names = None,
        at: Mapping[Hashable, Any] | None = None,
        scale: str = "link",
        level: float = 0.95,
    ) -> MarginalMeans:
        """Estimate the mean of each level of a factor, adjusted for the other terms.

        The levels of other factors count alike, numeric covariates stay at their means, and any
        offset is 0.

        Args:
            term: A factor, a list of factors, or a term of the formula such as ``"water:tarp"``.
            by: Further factors, within whose levels the means are compared.
            at: A dict of the values at which to hold other covariates. For those in ``term`` or
                ``by``, it lists the values to use.
            scale: ``"link"`` for the scale of the trend, or ``"response"`` to undo any link or
                transform afterwards.
            level: The probability of the intervals.

        Returns:
            A ``MarginalMeans``, with ``pairs()`` and ``plot()``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist) + C(ffreq)", mg.datasets.meuse()).fit()
            >>> fit.marginal_means("ffreq").pairs().index.tolist()
            ['1 - 2', '1 - 3', '2 - 3']
        """
        return effects.marginal_means(self._combinations, term, by, at, scale, level)

    def effect(
        self,
        name: Names,
        *,
        by: Names = None,
        at: Mapping[Hashable, Any] | None = None,
        points: int = 100,
        level: float = 0.95,
    ) -> Effect:
        """Estimate how the trend follows a covariate, through all the terms that hold it.

        The effect is on the scale of the link or transform, and averages 0 over the data. Other
        covariates are held as in ``marginal_means``.

        Args:
            name: A covariate, a list of two, or a term such as ``"s(x, y)"``.
            by: Factors whose levels get a curve each; by default those of the covariate's smooth.
            at: A dict of the values at which to hold other covariates.
            points: The number of values of the covariate; for a surface at most 40 a side.
            level: The probability of the pointwise band.

        Returns:
            An ``Effect``, with ``to_frame()`` and ``plot()``.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ s(dist)", mg.datasets.meuse()).fit()
            >>> curve = fit.effect("dist").to_frame()["estimate"]
            >>> bool(curve.iloc[0] > 0 > curve.iloc[-1])
            True
        """
        return effects.effect(self._combinations, name, by, at, points, level)

    def fitted_values(self, target: str | None = None) -> pd.Series:
        """Compute the fitted value of each row, on the scale of the data.

        Args:
            target: ``"trend"``, or ``"signal"`` to add the field and any random effects. The
                default is the first for Gaussian data and the second with a family, as in spmodel.

        Returns:
            A Series with the data's index. Any link or transform is undone at the estimate.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> round(float(fit.fitted_values().iloc[0]), 2)
            6.89
        """
        return residuals.fitted_values(self.record, target)

    def residuals(self, kind: str = "response", *, seed: Seed = 0) -> pd.Series:
        """Compute each row's residual.

        Args:
            kind: ``"response"`` is the value less ``fitted_values()``, and NaN if it is censored.
                ``"whitened"`` removes the correlation and the variance; with a family it is of the
                pseudo-datum that a site's rows share. ``"quantile"`` is the normal score of the
                value in its leave-one-out prediction, which suits every family.
            seed: For quantile residuals of counts and censored values, which are randomised.

        Returns:
            A Series with the data's index.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> round(float((fit.residuals("whitened") ** 2).sum()))  # rows less coefficients
            153
        """
        return residuals.residuals(self.record, kind, seed)

    def influence(self) -> pd.DataFrame:
        """Show what leaving out each row would do, with the covariance held.

        Returns:
            A DataFrame with each row's ``leverage``, its ``studentised`` error if it is left out,
            and ``cooks_distance``, the squared move of the coefficients in standard errors over
            their number. A posterior uses its medians.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> bool(fit.influence()["cooks_distance"].max() < 0.5)
            True
        """
        return residuals.influence(self.record)

    def variance_shares(self) -> pd.Series:
        """Split the variance among the rows between the trend, field, random effects and nugget.

        Returns:
            A Series of shares that sum to 1, on the scale of the link or transform. The field has
            the variance that it is expected to show at these sites, which is less than its sill.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> fit.variance_shares().round(1).to_dict()
            {'trend': 0.6, 'field': 0.3, 'nugget': 0.1}
        """
        return shares.of_variance(self.record)

    def diagnose(self, *, seed: Seed = 0) -> Diagnostics:
        """Gather the quantile residuals and the influence of all the rows, to check the model.

        Args:
            seed: For the residuals of counts and censored values, which are randomised.

        Returns:
            A ``Diagnostics``, whose ``plot()`` has the usual four panels.

        Example:
            >>> import mbgeo as mg
            >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
            >>> len(fit.diagnose().plot())
            4
        """
        return residuals.diagnose(self.record, seed)
