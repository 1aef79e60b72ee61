"""From the scale on which the field is Gaussian to the one that the user asks for."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mbgeo.analysis.estimates import trend_name
from mbgeo.arrays import Floats
from mbgeo.errors import DataError, ModelError, check_choice
from mbgeo.families.base import Family
from mbgeo.families.gaussian import NORMAL
from mbgeo.prediction.counts import Counts, Linked
from mbgeo.prediction.distributions import Distribution, Mixture
from mbgeo.prediction.kriging import Targets
from mbgeo.problems.problem import Problem


@dataclass(frozen=True)
class Scale:
    """The mean of a ``family``, or if ``is_data`` its new observations. ``name`` is for titles."""

    family: Family  # the normal one, where the answer stays on the Gaussian scale
    name: str
    log_pivot: float = 0.0
    is_data: bool = False
    trials: Hashable | None = None  # the column that new observations need
    are_expected: bool = False  # whether draws of a truncated family are means, and not rates

    @classmethod
    def of(cls, problem: Problem, scale: str, target: str, term: str | None = None) -> "Scale":
        check_choice("scale", scale, ("response", "link", "data"))
        check_choice("target", target, ("observation", "signal", "trend", "field", "coefficient"))
        family, name = problem.family_in_focus, problem.response_name
        if scale == "data" and target != "observation":
            raise ModelError("New data include the site's effect: use target='observation'.")
        if target in ("field", "coefficient"):
            return cls(NORMAL, f"the {target}" + f" of {term}" * (term is not None))
        if family.is_gaussian:
            if scale == "link" and family.exponent is not None:
                raise ModelError(
                    "A transform's predictions are on the data's scale. For the transformed one, "
                    "write the transform on the left side of the formula."
                )
            return cls(family, name, problem.response.log_pivot)
        if scale == "link":
            return cls(NORMAL, trend_name(problem))
        if scale == "response":
            return cls(family, f"{family.mean_name} of {name}")
        return cls(family, name, is_data=True, trials=problem.dataset.trials)

    @property
    def is_linear(self) -> bool:
        """Whether an average on this scale is one of the Gaussian field."""
        return self.family.link.name == "identity" and self.family.exponent is None

    def means(self, latent: Floats, values: Floats) -> Floats:
        return self.family.at(values).inverse_link(latent, self.log_pivot)

    def draws(
        self, latent: Floats, values: Floats, targets: Targets, rng: np.random.Generator
    ) -> Floats:
        means = self.means(latent, values)
        if not self.is_data:
            return self.family.at(values).expected(means) if self.are_expected else means
        trials = self.trials_of(targets)
        drawn = self.family.at(values).draw(rng, np.nan_to_num(means), np.nan_to_num(trials))
        return drawn + 0 * (means + trials)  # gaps stay gaps

    def distributions(
        self, parts: Iterable[Mixture], targets: Targets, problem: Problem
    ) -> Iterable[Distribution]:
        """Those on this scale, for consecutive runs of targets. A mixture undoes a transform."""
        if self.family.is_gaussian:
            return parts
        trials = self.trials_of(targets) if self.is_data else None
        return _ThroughLink(parts, trials, problem.largest_mean(targets.offset))

    def trials_of(self, targets: Targets) -> Floats:
        if targets.trials is None:
            if self.trials is not None:
                raise DataError(
                    f"New counts need their number of trials, in a column {self.trials!r}."
                )
            return np.ones(targets.size)
        if (bad := (targets.trials < 0) | (targets.trials % 1 > 0)).any():
            raise DataError(f"Trials must be whole numbers from 0, not {targets.trials[bad][0]:g}.")
        return targets.trials


@dataclass(frozen=True)
class _ThroughLink:
    """Runs of link-scale mixtures as prevalences or rates, or with ``trials`` as observations."""

    parts: Iterable[Mixture]
    trials: Floats | None
    largest: Floats

    def __iter__(self) -> Iterator[Linked | Counts]:
        done = 0
        for part in self.parts:
            rows = slice(done, done := done + part.centres.shape[1])
            if self.trials is None:
                yield Linked(part, self.largest[rows])
            else:
                yield Counts(part, self.trials[rows], self.largest[rows])


class Scales(NamedTuple):
    """Those of several variables with their own families, by stratum, for joint draws."""

    each: dict[int, Scale]

    def draws(
        self, latent: Floats, values: Floats, targets: Targets, rng: np.random.Generator
    ) -> Floats:
        for variable, scale in self.each.items():
            own = targets.locations.stratum == variable
            latent[:, own] = scale.draws(latent[:, own], values, targets.take(own), rng)
        return latent
