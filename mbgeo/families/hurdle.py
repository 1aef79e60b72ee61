"""Values that are zero or positive, with a model for each question."""

from dataclasses import KW_ONLY, dataclass

from mbgeo.errors import ModelError, check_choice
from mbgeo.kernels.base import Kernel

_OF_POSITIVES = {
    "gamma": "gamma",
    "lognormal": "lognormal",
    "poisson": "truncated_poisson",
    "negative_binomial": "truncated_negative_binomial",
}


@dataclass(frozen=True)
class Hurdle:
    """A family of two parts: whether a value is above zero, and how large it is if so.

    Each part has its own trend and its own field, by default of the same form. A ``Model``'s
    ``link`` is that of presence, and its ``mean``, ``coefficients`` and ``dispersion`` are those of
    the positive values.

    Args:
        family: That of the positive values: ``"gamma"``, ``"lognormal"``, or ``"poisson"`` or
            ``"negative_binomial"``, which are truncated at zero.
        presence: The right side of a formula for presence, such as ``"~ depth"``.
        kernel: A kernel for presence.

    Example:
        >>> import mbgeo as mg
        >>> data = mg.datasets.meuse().eval("excess = (zinc - 300) * (zinc > 300)")
        >>> family = mg.Hurdle("gamma", kernel=mg.NoField())
        >>> list(mg.Model("excess ~ sqrt(dist)", data, family=family).parts)
        ['presence', 'positive']
    """

    family: str = "gamma"
    _: KW_ONLY
    presence: str | None = None
    kernel: Kernel | None = None

    def __post_init__(self) -> None:
        check_choice("A hurdle's family", self.family, _OF_POSITIVES)
        right = self.presence
        if right is not None and (not isinstance(right, str) or right.strip().rfind("~") > 0):
            raise ModelError(f"presence takes a right side like '~ depth', not {right!r}.")

    @property
    def of_positives(self) -> str:
        return _OF_POSITIVES[self.family]
