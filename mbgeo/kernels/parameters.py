"""Parameters that are fixed, estimated or given a prior, and the pytrees that hold them."""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self, TypeAlias, dataclass_transform

import jax
import numpy as np

from mbgeo.errors import ModelError

# A number, an Estimate or a NumPyro distribution; a traced scalar inside a compiled program.
Parameter: TypeAlias = Any


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A parameter to be estimated, with an optional starting value, bounds and prior.

    Give it wherever a parameter takes a number, such as a kernel's range or a model's nugget.

    Args:
        start: A starting value, which the optimiser tries as well as its own.
        lower: A lower bound for the estimate. It also truncates the prior.
        upper: An upper bound for the estimate. It also truncates the prior.
        prior: A scalar NumPyro distribution, which ``sample`` uses in place of the default prior.
            ``fit`` ignores it.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Exponential(range=mg.Estimate(lower=300, upper=2000))
        >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse(), kernel=kernel).fit()
        >>> round(fit.params["range"])  # on its lower bound
        300
    """

    start: float | None = None
    lower: float | None = None
    upper: float | None = None
    prior: Any = None

    def __repr__(self) -> str:
        shown = vars(self) | {"prior": self.prior and type(self.prior).__name__}
        given = (f"{name}={value}" for name, value in shown.items() if value is not None)
        return f"Estimate({', '.join(given)})"

    @property
    def is_bounded(self) -> bool:
        """Whether a lower or an upper bound was given."""
        return self.lower is not None or self.upper is not None

    def within(self, lower: float, upper: float) -> tuple[float, float]:
        """Return the bounds, using ``lower`` and ``upper`` in place of any that was not given."""
        return (
            lower if self.lower is None else self.lower,
            upper if self.upper is None else self.upper,
        )


class Kind(Enum):
    """The kinds of parameter. The kind decides the default prior and the scale of the search."""

    VARIANCE = auto()  # multiplies a correlation
    NUGGET = auto()  # a variance without a range
    LENGTH = auto()
    SHAPE = auto()
    ANGLE = auto()
    RATIO = auto()
    EXPONENT = auto()
    CORRELATION = auto()
    TILT = auto()  # an angle of an ellipsoid that leans, whose axis alone does not fix it
    EFFECT = auto()  # of a covariate on the log of another parameter


@dataclass(frozen=True)
class Role:
    """What a parameter means, and which values it may take.

    Attributes:
        kind: Whether it is a variance, a length, an angle and so on.
        valid: The limits of the values that a user may give.
        search: The limits within which an estimate is sought by default.
        typical: A plausible value, for a parameter whose size the data do not suggest.
        concentration: For a correlation, both shapes of its default beta prior.
        log_normal_prior: For a shape, the location and scale of its default log-normal prior.
    """

    kind: Kind
    valid: tuple[float, float] = (0.0, math.inf)
    search: tuple[float, float] = (0.0, math.inf)
    typical: float = 1.0
    concentration: float = 1.0
    log_normal_prior: tuple[float, float] = (0.0, 0.75)

    @property
    def is_variance(self) -> bool:
        """Whether the parameter scales with the variance of the data."""
        return self.kind in (Kind.VARIANCE, Kind.NUGGET)

    def check(self, name: str, value: Parameter) -> float | Estimate:
        """Turn what the user gave into a valid number or an ``Estimate``."""
        if value is None:
            return Estimate()
        if isinstance(value, jax.core.Tracer):  # sampled in a user's own NumPyro model
            return value  # type: ignore[return-value]
        if hasattr(value, "log_prob"):
            value = Estimate(prior=value)
        if not isinstance(value, Estimate):
            return self._number(name, value)
        if value.prior is not None and (value.prior.shape() != () or value.prior.is_discrete):
            raise ModelError(f"The prior of {name} must be a continuous scalar distribution.")
        if value.prior is not None and "circular" in repr(value.prior.support).lower():
            raise ModelError(
                f"The prior of {name} is in radians. Give one in degrees, like Normal(30, 10)."
            )
        start = None if value.start is None else self._number(f"The start of {name}", value.start)
        lower, upper = value.within(*self.valid)
        if not (lower < upper and lower < self.valid[1] and upper > self.valid[0]):
            raise ModelError(f"The bounds of {name} leave no valid value: {lower} to {upper}.")
        if start is not None and not lower <= start <= upper:
            raise ModelError(f"The start of {name}, {start:g}, is outside its bounds.")
        return value

    def _number(self, name: str, value: Any) -> float:
        if np.ndim(value) != 0 or np.asarray(value).dtype.kind not in "fiu":
            raise ModelError(
                f"{name} must be a number, an Estimate or a NumPyro distribution, not {value!r}."
            )
        lower, upper = self.valid
        is_closed = self.is_variance or lower != 0 or self.kind is Kind.CORRELATION
        above = value >= lower if is_closed else value > lower
        if not (above and value <= upper and math.isfinite(value)):
            least = "at least" if is_closed else "above"
            most = f" and at most {upper:g}" if math.isfinite(upper) else ""
            raise ModelError(f"{name} must be finite, {least} {lower:g}{most}, not {value}.")
        return float(value)


VARIANCE = Role(Kind.VARIANCE)
NUGGET = Role(Kind.NUGGET)
RANGE = Role(Kind.LENGTH)


def parameter(role: Role, *, optional: bool = False) -> Any:
    """Declare a field of a ``Node`` as a parameter, estimated unless the user says otherwise.

    One that is ``optional`` is absent unless the user gives it.
    """
    return dataclasses.field(default=None, metadata={"role": role, "optional": optional})


def static(default: Any = dataclasses.MISSING) -> Any:
    """Declare a field that is part of the compiled program rather than an input to it."""
    return dataclasses.field(default=default, metadata={"static": True})


def descendants(kind: type[Any]) -> list[Any]:
    """List every subclass defined so far, with those of mbgeo before those of users."""
    found = [each for child in kind.__subclasses__() for each in (child, *descendants(child))]
    return sorted(found, key=lambda each: not each.__module__.startswith("mbgeo."))


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Node:
    """Base class of immutable objects that hold parameters, such as kernels and families.

    Each subclass becomes a frozen dataclass and a JAX pytree. Fields declared with ``parameter``
    are its leaves, which JAX can differentiate. Those declared with ``static`` are compiled in.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, repr=False, init="__init__" not in vars(cls))(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        fixed = [field.name for field in fields if "static" in field.metadata]
        traced = [field.name for field in fields if "static" not in field.metadata]
        jax.tree_util.register_pytree_node(
            cls,
            lambda node: (
                [getattr(node, name) for name in traced],
                tuple(getattr(node, name) for name in fixed),
            ),
            lambda settings, children: cls._unchecked(
                zip(fixed + traced, (*settings, *children), strict=True)
            ),
        )

    @classmethod
    def _unchecked(cls, items: Iterable[tuple[str, Any]]) -> Self:
        node = object.__new__(cls)
        vars(node).update(items)
        return node

    def __post_init__(self) -> None:
        for field in self._fields():
            is_absent = field.metadata.get("optional") and getattr(self, field.name) is None
            if (role := field.metadata.get("role")) and not is_absent:
                vars(self)[field.name] = role.check(field.name, getattr(self, field.name))

    def _fields(self) -> tuple[dataclasses.Field[Any], ...]:
        return dataclasses.fields(self)  # type: ignore[arg-type]

    def changed(self, **changes: Any) -> Self:
        """Copy this object with some fields replaced, unchecked. ``None`` removes a parameter."""
        kept = {field.name: getattr(self, field.name) for field in self._fields()}
        return self._unchecked((kept | changes).items())

    def roles(self) -> list[tuple[str, Role]]:
        """List the name and role of each parameter, in the order of the pytree's leaves."""
        found = []
        for field in self._fields():
            value = getattr(self, field.name)
            if isinstance(value, Node):
                found += value.roles()
            elif "role" in field.metadata and value is not None:
                found.append((field.name, field.metadata["role"]))
        return found

    def arguments(self) -> dict[str, Any]:
        """Return those that would make this object again."""
        names = (field.name for field in self._fields() if not field.name.startswith("_"))
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        defaults = {field.name: field.default for field in self._fields()}
        given = (
            f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in self.arguments().items()
            if value not in (None, Estimate(), defaults[name])
        )
        return f"{type(self).__name__}({', '.join(given)})"
