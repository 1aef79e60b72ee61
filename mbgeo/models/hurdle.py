"""A model whose family is a ``Hurdle``: two models, since its likelihood is a product."""

import inspect
from collections.abc import Callable
from typing import Any, Self, cast

from mbgeo.analysis.hurdles import TwoParts
from mbgeo.arrays import Seed, generator
from mbgeo.data import tables
from mbgeo.data.formula import sides
from mbgeo.errors import MbgeoError, ModelError, quietly
from mbgeo.families.hurdle import Hurdle
from mbgeo.fitting import methods
from mbgeo.fitting.sampling import Sampling
from mbgeo.problems.checks import require_amounts
from mbgeo.results.hurdle import HurdleFit

_OF_POSITIVES = ("mean", "coefficients", "dispersion", "power", "df", "trials")


class HurdleModel:
    """What ``Model(..., family=Hurdle(...))`` gives.

    Attributes:
        parts: The models of ``"presence"`` and of the ``"positive"`` values.

    Example:
        >>> import mbgeo as mg
        >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
        >>> mg.Model("excess ~ sqrt(dist)", data, family=mg.Hurdle()).parts["positive"]
        Model('excess ~ sqrt(dist)', 80 rows, kernel=Exponential())
    """

    def __init__(
        self, make: Callable[..., Any], formula: str, data: Any, family: Hurdle, **options: Any
    ) -> None:
        left, right = sides(formula) if isinstance(formula, str) else ("", "")
        if not (left.strip() and right.strip()):
            raise ModelError(f"A formula needs both its sides, as in 'z ~ 1', not {formula!r}.")
        if options.get("trials") is not None:
            raise ModelError("trials= is for the binomial families, and not for a hurdle.")
        own = {name: value for name, value in options.items() if name not in _OF_POSITIVES}
        own |= {} if family.kernel is None else {"kernel": family.kernel}
        right = (family.presence or right).strip().removeprefix("~")
        presence = make(f"I(1 * ({left.strip()} > 0)) ~ {right}", data, family="binomial", **own)

        read = presence.problem.dataset
        used = tables.as_frame(data)[read.rows.kept]
        options |= {"coords": read.coordinates, "crs": None, "link": None}
        try:
            positive = make(
                formula, used[read.rows.response > 0], family=family.of_positives, **options
            )
        except MbgeoError as error:
            raise type(error)(f"For the positive values: {error}") from None
        self.parts = {"presence": presence, "positive": positive}

        self._table = read.used_rows()
        for name in positive.problem.dataset.source.keys() - set(self._table.columns):
            if name in used.columns:
                self._table[name] = used[name].array
        with quietly():
            require_amounts(positive.problem, positive.problem.dataset.read_observed(self._table))

    def __repr__(self) -> str:
        return f"Hurdle of {self.parts['presence']} and {self.parts['positive']}"

    def fit(self, method: str | None = None) -> HurdleFit:
        """Estimate both parts by maximum likelihood.

        Args:
            method: ``"ml"``, which is the default, or ``"reml"``.

        Returns:
            A ``HurdleFit``.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
            >>> model = mg.Model("excess ~ dist", data, family=mg.Hurdle(), kernel=mg.NoField())
            >>> model.fit().method
            'ML'
        """
        first, second = (methods.fit(part.problem, method) for part in self.parts.values())
        return HurdleFit(TwoParts(first, second, self._table))

    def sample(self, *, seed: Seed = None, **options: Any) -> HurdleFit:
        """Sample the posterior of each part.

        Args:
            seed: An integer or a NumPy generator, to make the random draws repeatable.
            **options: Those of ``Model.sample``.

        Returns:
            A ``HurdleFit``, whose parts are posteriors.

        Example:
            >>> import mbgeo as mg
            >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
            >>> model = mg.Model("excess ~ dist", data, family=mg.Hurdle(), kernel=mg.NoField())
            >>> model.sample(seed=1).method  # doctest: +SKIP
            'Bayes'
        """
        first, second = (
            Sampling.of(seed=rng, **options).fit(part.problem)
            for part, rng in zip(self.parts.values(), generator(seed).spawn(2), strict=True)
        )
        return HurdleFit(TwoParts(first, second, self._table))


class SplitByHurdle:
    """Makes a model of one formula give way to a ``HurdleModel``, if that is its family."""

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        if isinstance(options.get("family"), Hurdle):
            given = inspect.signature(cls).bind(*arguments, **options).arguments
            if "formula" in given:
                return cast(Self, HurdleModel(cls, **given))
        return super().__new__(cls)
