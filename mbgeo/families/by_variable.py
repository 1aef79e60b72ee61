"""A family for each variable of a ``MultiModel``."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from mbgeo.arrays import Floats
from mbgeo.families.base import Family
from mbgeo.families.gaussian import NORMAL, Censored, Normal
from mbgeo.kernels.parameters import Role


class ByVariable(Normal):
    """Each row has a Gaussian value, with its nugget. Some are hidden, behind links or limits."""

    parts: tuple[Family, ...]

    is_mixed: ClassVar[bool] = True

    @classmethod
    def of(cls, families: Sequence[Family], censored: Sequence[bool]) -> "ByVariable | None":
        """There is none if no value is hidden."""
        if all(family.is_gaussian for family in families) and not any(censored):
            return None
        parts = [
            Censored(uncensored=NORMAL) if c else f for f, c in zip(families, censored, strict=True)
        ]
        counts = [len(jax.tree.leaves(part)) for part in parts]
        placed = (part.changed(_later=sum(counts[k + 1 :])) for k, part in enumerate(parts))
        return cls(parts=tuple(placed))

    def roles(self) -> list[tuple[str, Role]]:
        return [role for part in self.parts for role in part.roles()]

    def owners(self) -> list[int]:
        return [k for k, part in enumerate(self.parts) for _ in part.roles()]

    def of_variable(self, variable: int) -> Family:
        return self.parts[variable]

    @property
    def uncensored(self) -> "ByVariable":
        return self.changed(parts=tuple(getattr(one, "uncensored", one) for one in self.parts))

    def linked(self, y: Floats, trials: Floats, stratum: Any) -> tuple[Floats, Floats]:
        """Each row's value on the Gaussian scale, or its empirical link; and its variance."""
        found = np.array([y, np.zeros_like(y)])
        for part, own in by_family(self, stratum):
            if not part.is_gaussian:
                found[:, own] = part.empirical_link(y[own], trials[own])
        return found[0], found[1]


def by_family(family: Family, stratum: Any) -> list[tuple[Family, Any]]:
    """Each family, with the rows that have it."""
    if not isinstance(family, ByVariable):
        return [(family, np.s_[:])]
    return [(part, stratum == k) for k, part in enumerate(family.parts)]
