"""What a family of observations declares. Autodiff and quadrature do the rest."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np

from mbgeo.arrays import Array, Flags, Floats
from mbgeo.errors import check_choice
from mbgeo.families.links import Link
from mbgeo.kernels.parameters import Kind, Node, Parameter, Role, static

# α in a variance that has a term αμ².
DISPERSION = Role(Kind.SHAPE, search=(1e-5, 1e3), typical=0.3, log_normal_prior=(-1.5, 1.5))


class Support(NamedTuple):
    """The values that observations can take: those from ``lower``, or only above it."""

    lower: float
    includes_lower: bool
    is_discrete: bool
    upper: float = math.inf  # which is never reached

    def faults(self, y: Floats) -> dict[str, Flags]:
        """What can be wrong with observations, and where it is."""
        if self.includes_lower:
            found = {"is negative": y < self.lower}
        else:
            found = {"is zero or negative": y <= self.lower}
        if self.is_discrete:
            found["is not a whole number"] = np.abs(y - y.round()) > 1e-8
        if self.upper < math.inf:
            found[f"is {self.upper:g} or more"] = y >= self.upper
        return found

    def has_mass(self, y: Floats) -> Flags:
        """Which values have a probability, where the others have a density."""
        return self.is_discrete | (y == self.lower)


REAL = Support(-math.inf, includes_lower=False, is_discrete=False)
POSITIVE = Support(0.0, includes_lower=False, is_discrete=False)
AMOUNTS = Support(0.0, includes_lower=True, is_discrete=False)
PROPORTIONS = POSITIVE._replace(upper=1.0)
COUNTS = Support(0.0, includes_lower=True, is_discrete=True)


class Family(Node):
    """The distribution of an observation, given the linear predictor ``eta`` at its site.

    A family declares its parameters as a kernel does, with ``parameter(role)``. In its methods they
    are numbers, or arrays that broadcast against the arguments. ``mean`` is the inverse link of
    ``eta``, and ``trials`` is 1 unless the family ``has_trials``.
    """

    _later: int = static(0)  # how many of other variables' parameters follow its own

    name: ClassVar[str]
    link: ClassVar[Link]
    support: ClassVar[Support]
    mean_name: ClassVar[str] = "mean"  # what maps call the inverse link
    has_trials: ClassVar[bool] = False
    is_mixed: ClassVar[bool] = False  # whether each of several variables has its own
    is_log_concave: ClassVar[bool] = True  # in eta. If not, its fits are always by EP.

    def log_kernel(self, y: Array, trials: Array, eta: Array) -> Array:
        """The terms of the log density that depend on ``eta``, in JAX."""
        raise NotImplementedError

    def log_constant(self, y: Array, trials: Array) -> Array:
        """The other terms, which are often costly and seldom needed."""
        raise NotImplementedError

    def exceedance(self, y: Array, mean: Floats, trials: Array) -> Floats:
        """The chance of a value above ``y``, which lies within the support."""
        raise NotImplementedError

    def variance(self, mean: Floats, trials: Array) -> Floats:
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any) -> Floats:
        raise NotImplementedError

    def empirical_link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        """The linear predictor that an observation suggests, and roughly its variance.

        Fits start there. It may use no parameter: ``scatter`` is for what those add.
        """
        raise NotImplementedError

    def scatter(self, rows: Floats) -> Floats | float:
        """What the parameters add to the variance of the empirical link of so many rows."""
        return 0.0

    def expected(self, mean: Floats) -> Floats:
        """An observation's mean per trial, which a truncation raises above the inverse link."""
        return mean

    def weight(self, y: Floats, mean: Floats) -> Floats | None:
        """For a family that discounts wild values: what each counts for, from 0 to 1."""
        return None

    def with_link(self, name: Any) -> "Family":
        check_choice(f"The link of {self.description}", name, [self.link.name])
        return self

    def faults(self, y: Floats, trials: Floats) -> dict[str, Flags]:
        """What can be wrong with observations, and where it is."""
        return self.support.faults(y)

    def log_density(self, y: Array, trials: Array, eta: Array) -> Array:
        return self.log_kernel(y, trials, eta) + self.log_constant(y, trials)

    def at(self, values: Array) -> Self:
        """This family with the numbers of a parameter vector, whose last entries are its own.

        With a vector in each row, each parameter is a column.
        """
        leaves, structure = jax.tree.flatten(self)
        end = values.shape[-1] - self._later
        own = range(end - len(leaves), end)
        numbers = [values[k] if values.ndim == 1 else values[..., k, None] for k in own]
        return jax.tree.unflatten(structure, numbers)

    def of_variable(self, variable: int) -> "Family":
        return self

    def owners(self) -> list[int]:
        """The variable that each parameter belongs to."""
        return [0] * len(self.roles())

    @property
    def description(self) -> str:
        return f"the {self.name} family"

    # Only the Gaussian family, and what wraps it, answers otherwise.

    @property
    def is_gaussian(self) -> bool:
        """Whether errors are normal on some scale, with the nugget as their variance."""
        return False

    @property
    def is_censored(self) -> bool:
        return False

    @property
    def exponent(self) -> Parameter:
        """That of the Box-Cox transform, if there is one."""
        return None

    def inverse_link(self, eta: Floats, log_pivot: float = 0.0) -> Floats:
        """The mean. ``log_pivot`` is where a transform was centred."""
        return self.link.inverse(eta)
