"""A variance, range or nugget whose log follows covariates."""

import math
from collections.abc import Mapping
from typing import Any, Self

from mbgeo.arrays import Array, namespace
from mbgeo.errors import ModelError, suggestion
from mbgeo.kernels.locations import Covariate, Locations, Table
from mbgeo.kernels.parameters import Estimate, Kind, Node, Parameter, Role, static

# Its limits are in standard deviations of the covariate.
EFFECT = Role(Kind.EFFECT, valid=(-math.inf, math.inf), search=(-4, 4), typical=0)


class Varying(Node):
    """A ``variance``, ``range`` or ``nugget`` that changes from place to place.

    The parameter is ``level · exp(Σ coefficient · (column - its mean) + offset)``, for the columns
    of a formula. So ``params`` has its level at the mean covariates under the parameter's own name,
    and each coefficient under a name like ``variance.elevation``. A range varies as in Paciorek and
    Schervish's kernel, which is a valid covariance whatever the ranges are.

    Args:
        formula: The right side of a formula, such as ``"~ elevation"``, ``"~ C(instrument)"`` or
            ``"~ offset(-log(weight))"``. A smooth like ``s(x, y)`` has no penalty here, and by
            default a small basis, of ``k=10``, or 5 for one variable.
        level: The parameter at the mean covariates: a number, an ``Estimate`` or a prior. By
            default it is estimated.
        coefficients: A dict of such settings by column of the formula. The others are estimated.
        reference: A table from which to take the means and the bases; by default the data.

    References:
        Paciorek and Schervish (2006), as cited in GpGp's manual.

    Example:
        >>> import mbgeo as mg
        >>> kernel = mg.Exponential(variance=mg.Varying("~ dist"))
        >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse(), kernel=kernel)
        >>> list(model.fit().params.index)
        ['variance', 'range', 'variance.dist', 'nugget']
    """

    level: Any = None
    settings: tuple[Parameter, ...] = ()
    formula: str = static("")
    names: tuple[str, ...] = static(())  # one for each of the settings
    target: str = static("")  # the parameter that varies
    table: Table | None = static(None)

    def __init__(
        self,
        formula: str,
        level: Parameter = None,
        *,
        coefficients: Mapping[str, Parameter] | None = None,
        reference: Any = None,
    ) -> None:
        if (
            not isinstance(formula, str)
            or formula.strip().rfind("~") > 0
            or not formula.strip("~ ")
        ):
            raise ModelError(f"Varying takes a right side like '~ elevation', not {formula!r}.")
        if not isinstance(coefficients, Mapping | None):
            raise ModelError("The coefficients of Varying must be a dict by name.")
        given = dict(coefficients or {})
        settings = tuple(EFFECT.check(name, setting) for name, setting in given.items())
        vars(self).update(formula=f"~ {formula.strip().removeprefix('~').strip()}", level=level)
        vars(self).update(settings=settings, names=tuple(given), target="")
        vars(self).update(table=None if reference is None else Table(reference.copy()))

    def arguments(self) -> dict[str, Any]:
        given = {n: s for n, s in zip(self.names, self.settings, strict=True) if s != Estimate()}
        found = {"formula": self.formula, "level": self.level, "coefficients": given or None}
        return found | {"reference": self.table and self.table.frame}

    def __repr__(self) -> str:
        hidden = None, Estimate()
        shown = list(self.arguments().items())[1:-1]
        given = "".join(f", {name}={value!r}" for name, value in shown if value not in hidden)
        return f"Varying({self.formula!r}{given})"

    @property
    def covariate(self) -> Covariate:
        return Covariate(self.formula, "design", self.table)

    def split(self, target: str) -> tuple[Parameter, Self]:
        """The level, which stays the parameter itself, and what varies it."""
        return self.level, self.changed(level=None, target=target)

    def for_columns(self, designs: Mapping[str, tuple[str, ...]]) -> Self:
        """With a setting for each column of its formula, given by the key of its covariate."""
        names, given = (
            designs[self.covariate.key],
            dict(zip(self.names, self.settings, strict=True)),
        )
        for name in given.keys() - set(names):
            raise ModelError(f"{self.formula!r} has no column {name!r}. {suggestion(name, names)}")
        settings = tuple(given.get(name, Estimate()) for name in names)
        return self.changed(settings=settings, names=names, table=None)

    def roles(self) -> list[tuple[str, Role]]:
        return [(f"{self.target}.{name}", EFFECT) for name in self.names]

    def log_factor(self, locations: Locations) -> Array:
        """The log of the parameter over its level. The design's last column is its offset."""
        design = locations.column(self.covariate)
        return sum((b * design[..., k] for k, b in enumerate(self.settings)), design[..., -1])

    def factor(self, locations: Locations, power: float = 1.0) -> Array:
        logs = self.log_factor(locations)
        return namespace(logs).exp(power * logs)
