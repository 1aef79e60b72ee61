"""What the families of proportions share: a choice of link."""

from typing import Any, ClassVar

import numpy as np

from mbgeo.arrays import Array, Floats
from mbgeo.errors import check_choice
from mbgeo.families.base import Family
from mbgeo.families.links import OF_PROBABILITIES, Link
from mbgeo.kernels.parameters import static


class OfProportions(Family):
    """A family whose mean is a probability."""

    link_name: str = static("logit")

    mean_name: ClassVar[str] = "proportion"

    @property
    def link(self) -> Link:  # type: ignore[override]
        return OF_PROBABILITIES[self.link_name]

    def with_link(self, name: Any) -> Family:
        check_choice(f"The link of {self.description}", name, OF_PROBABILITIES)
        return self.changed(link_name=name)

    def log_chances(self, eta: Array) -> tuple[Array, Array]:
        assert self.link.log_chances is not None
        return self.link.log_chances(eta)

    def linked(self, share: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The link of a proportion, and what its variance becomes there."""
        if self.link_name == "logit":
            slope = share * (1 - share)
        else:
            above, below = (self.link.inverse(self.link.forward(share) + h) for h in (1e-4, -1e-4))
            slope = (above - below) / 2e-4
        return self.link.forward(share), variance / np.maximum(slope, 1e-100) ** 2
