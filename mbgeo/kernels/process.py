"""The random part of a model, and the one vector that holds its parameters."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Flags, Floats, namespace
from mbgeo.errors import ModelError
from mbgeo.kernels.base import Kernel, Term
from mbgeo.kernels.families import Microscale
from mbgeo.kernels.locations import Covariate, Locations
from mbgeo.kernels.parameters import NUGGET, VARIANCE, Estimate, Kind, Node, Parameter, Role, static
from mbgeo.kernels.varying import Varying

_TINY_STEP = 64
_FIELD_ORDER = {
    "variance": 0,
    "slope": 0,
    "nugget": 0,
    "range": 1,
    "time_range": 1,
    "angle": 3,
    "ratio": 4,
    "vertical_ratio": 5,
    "dip": 6,
    "plunge": 7,
}


class Slot(NamedTuple):
    """One entry of the parameter vector."""

    name: str  # as users see it
    field: str  # its name within its term
    role: Role
    setting: Any  # a number or an Estimate
    term: int | None  # an index into Process.terms()
    stratum: int

    @property
    def is_free(self) -> bool:
        return isinstance(self.setting, Estimate)


class Process(Node):
    """The random part of a model: a field and a nugget for each stratum, and the family.

    All parameters form one vector, in the order of the fields below, and ``slots`` describes its
    entries. In the process that a model holds, each is a number or an ``Estimate``. ``at(values)``
    gives a copy with numbers only, whose covariances can be computed.
    """

    kernels: tuple[Kernel, ...]
    groups: tuple[Parameter, ...] = ()  # the variances of random intercepts and slopes
    nuggets: tuple[Parameter, ...]
    varying_nugget: Varying | None = None
    smooths: tuple[Parameter, ...] = ()  # the variances of their penalised coefficients
    family: Any = None  # a Family; none for a field without data
    strata: tuple[str, ...] = static(("",))
    group_names: tuple[str, ...] = static(())
    are_slopes: tuple[bool, ...] = static(())  # for each of the groups
    smooth_names: tuple[tuple[str, int], ...] = static(())  # each with its stratum
    site_effect: bool = static(False)  # whether the nugget is shared within a sample

    @functools.cached_property
    def structure(self) -> Any:
        """The key under which solvers share compiled programs. It ignores the kind of family."""
        return jax.tree.structure(self.changed(family=tuple(jax.tree.leaves(self.family))))

    @functools.cached_property
    def _whole_structure(self) -> Any:
        return jax.tree.structure(self)

    def at(self, values: Array) -> "Process":
        """Return a copy whose parameters are the entries of the vector ``values``."""
        return self._whole_structure.unflatten(np.asarray(values).tolist())

    def terms(self) -> list[Term]:
        return [term for kernel in self.kernels for term in kernel.terms()]

    @property
    def is_intrinsic(self) -> bool:
        return any(kernel.is_intrinsic for kernel in self.kernels)

    @property
    def is_anisotropic(self) -> bool:
        return any(kernel.is_anisotropic for kernel in self.kernels)

    @property
    def estimates_anisotropy(self) -> bool:
        kinds = Kind.ANGLE, Kind.RATIO, Kind.TILT
        return any(slot.is_free and slot.role.kind in kinds for slot in self.slots)

    @property
    def estimates_metric(self) -> bool:
        """Whether the estimates decide which sites are nearest, as they do in space and time."""
        lengths = [k for k, slot in enumerate(self.slots) if slot.role.kind is Kind.LENGTH]
        has_other_axes = any(self.axis_of(index) for index in lengths)
        return self.estimates_anisotropy or (has_other_axes and bool({*lengths} & {*self.free}))

    def axis_of(self, index: int) -> int | None:
        """Return the axis along which a range or a slope is measured, unless that is in space."""
        slot = self.slots[index]
        return None if slot.term is None else self.terms()[slot.term].axis_of(slot.field)

    def varying(self) -> dict[int, Varying]:
        """Return what varies, by the index of its level."""
        found: dict[int, Varying] = {}
        for index, slot in enumerate(self.slots):
            owner = self.varying_nugget if slot.field == "nugget" else None
            if slot.term is not None:
                owner = self.terms()[slot.term].varying(slot.field)
            found |= {index: owner} if owner else {}
        return found

    @property
    def is_coregionalised(self) -> bool:
        return False

    @property
    def has_shared_errors(self) -> bool:
        """Whether measurements of one sample have correlated errors."""
        return self.site_effect

    @property
    def field_size(self) -> int:
        """The number of parameters, at the start of the vector, on which ``covariance`` depends."""
        errors = (self.nuggets, self.varying_nugget) * self.has_shared_errors
        return len(jax.tree.leaves((self.kernels, self.groups, errors)))

    def origin(self, points: Floats) -> Floats | float:
        """Choose the origin for an unbounded variogram's increments, just outside the data."""
        if not self.is_intrinsic:
            return 0.0
        return points.min(axis=0) - 0.37 * np.linalg.norm(np.ptp(points, axis=0))

    @functools.cached_property
    def slots(self) -> tuple[Slot, ...]:
        """The name, role and setting of each entry of the parameter vector."""
        found = self._kernel_slots() + [
            Slot(f"{name}.variance", "random slope" if is_slope else "group", NUGGET, None, None, 0)
            for name, is_slope in zip(self.group_names, self.are_slopes, strict=True)
        ]
        found += [
            Slot(f"{prefix}nugget", "nugget", self._nugget_role(), None, None, stratum)
            for stratum, prefix in enumerate(self._prefixes)
        ]
        if self.varying_nugget:
            found += [Slot(n, n, role, None, None, 0) for n, role in self.varying_nugget.roles()]
        found += [
            Slot(f"{name}.variance", "smooth", VARIANCE, None, None, stratum)
            for name, stratum in self.smooth_names
        ]
        if self.family is not None:
            prefixes = self._prefixes if self.family.is_mixed else [""]
            each = zip(self.family.roles(), self.family.owners(), strict=True)
            found += [
                Slot(prefixes[k] + name, name, role, None, None, k) for (name, role), k in each
            ]
        counts = Counter(slot.name for slot in found)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ModelError(f"Two parameters are named {repeated[0]!r}: rename one term.")
        settings = jax.tree.leaves(self)
        return tuple(slot._replace(setting=s) for slot, s in zip(found, settings, strict=True))

    @property
    def _prefixes(self) -> list[str]:
        return [f"{label}." if len(self.strata) > 1 else "" for label in self.strata]

    def _kernel_slots(self) -> list[Slot]:
        return kernel_slots(self.kernels, self._prefixes)

    def _nugget_role(self) -> Role:
        return NUGGET

    @functools.cached_property
    def names(self) -> list[str]:
        return [slot.name for slot in self.slots]

    @functools.cached_property
    def free(self) -> tuple[int, ...]:
        """The indices of the parameters to be estimated."""
        return tuple(index for index, slot in enumerate(self.slots) if slot.is_free)

    @functools.cached_property
    def of_family(self) -> range:
        """The indices of the family's parameters."""
        return range(len(self.slots) - len(jax.tree.leaves(self.family)), len(self.slots))

    @functools.cached_property
    def is_variance(self) -> Flags:
        return np.array([slot.role.is_variance for slot in self.slots])

    @functools.cached_property
    def is_sill(self) -> Flags:
        """Which variances add up to that of a measurement about its trend, in its own unit."""
        scaled = [k for k, factors in enumerate(self.multipliers()) if factors]
        return self.is_variance & [
            slot.field not in ("smooth", "random slope") and slot.term not in scaled
            for slot in self.slots
        ]

    def multipliers(self) -> list[list[Covariate]]:
        """For each term, the columns that it or another factor of its product is ``by``."""
        summands = [factors for kernel in self.kernels for factors in kernel.summands()]
        own = (next(f for f in summands if any(t is term for t in f)) for term in self.terms())
        return [[Covariate(t.by, "values") for t in f if t.by is not None] for f in own]

    @property
    def intercept_variance(self) -> Array:
        return sum(
            v for v, is_slope in zip(self.groups, self.are_slopes, strict=True) if not is_slope
        )

    @functools.cached_property
    def display_order(self) -> list[int]:
        """The indices in the order of printed tables: by term, with variance and range first."""

        def rank(index: int) -> tuple[bool, int, float, int]:
            slot = self.slots[index]
            term = np.inf if slot.term is None else slot.term
            stratum = 0 if self.is_coregionalised else slot.stratum
            comes_last = (
                slot.field in ("group", "random slope", "smooth") or index in self.of_family
            )
            return comes_last, stratum, term, _FIELD_ORDER.get(slot.field, 2)

        return sorted(range(len(self.slots)), key=rank)

    @property
    def free_slots(self) -> list[Slot]:
        """The parameters to be estimated, in the order of printed tables."""
        return [self.slots[index] for index in self.display_order if self.slots[index].is_free]

    @property
    def display_names(self) -> list[str]:
        return [self.names[index] for index in self.display_order]

    def describe(self) -> str:
        return "; ".join(dict.fromkeys(map(repr, self.kernels)))

    def as_given(self) -> Any:
        """Return the kernel in the form that ``Model`` takes: with strata, a dict of kernels."""
        if len(self.kernels) == 1:
            return self.kernels[0]
        return dict(zip(self.strata, self.kernels, strict=True))

    def find(self, field: str, term: int | None) -> int | None:
        """Return the index of a term's parameter, or ``None`` if the term has no such parameter."""
        matches = (i for i, s in enumerate(self.slots) if (s.field, s.term) == (field, term))
        return next(matches, None)

    def power_of(self, index: int) -> int | None:
        """Return the index of the power that goes with a family's dispersion, if one does."""
        slot = self.slots[index]
        own = (k for k in self.of_family if self.slots[k].stratum == slot.stratum)
        powers = (k for k in own if (slot.field, self.slots[k].field) == ("dispersion", "power"))
        return next(powers, None)

    def holding(self, held: dict[int, float]) -> "Process":
        """Return a copy in which the parameters at the indices in ``held`` are fixed."""
        settings = [held.get(index, slot.setting) for index, slot in enumerate(self.slots)]
        return self._whole_structure.unflatten(settings)

    @property
    def is_microscale(self) -> Flags:
        """For each parameter, whether it is the variance of a ``Microscale`` term."""
        return np.array([s.role.kind is Kind.NUGGET and s.term is not None for s in self.slots])

    def without_microscale(self, values: Floats) -> Floats:
        """Return the parameter vector with each microscale variance moved into its nugget."""
        moved, nuggets = values.copy(), [i for i, s in enumerate(self.slots) if s.field == "nugget"]
        for index in np.flatnonzero(self.is_microscale):
            moved[nuggets[self.slots[index].stratum]] += values[index]
            moved[index] = 0
        return moved

    def covariance(self, first: Locations, second: Locations) -> Array:
        """Compute the covariance between points or averages, without independent errors."""

        def at(here: Locations, there: Locations, continuous: bool = True) -> Array:
            return sum(
                one * other * self._between(a, b, continuous=continuous)
                for one, a in here.summands()
                for other, b in there.summands()
            )

        if first.support is None and second.support is None:
            return at(first, second, False)
        total = _average(
            second, lambda there: _average(first, lambda here: at(here, there), inner=True)
        )
        if not any(isinstance(term, Microscale) for term in self.terms()):
            return total
        # Only points have microscale variation.
        microscale = at(first, second, False) - at(first, second)
        return total + jnp.where(first.is_point & second.is_point, microscale, 0.0)

    def _between(self, first: Locations, second: Locations, *, continuous: bool) -> Array:
        total = self._by_stratum(
            first, second, lambda kernel: kernel.across(first, second, continuous=continuous)
        )
        for (variance, one, a), (_, other, b) in zip(
            self._shared(first), self._shared(second), strict=False
        ):
            total += jnp.where((one == other) & (one >= 0), variance * a * b, 0.0)
        return total

    def _shared(self, locations: Locations) -> list[tuple[Array, Array, Array]]:
        """List the effects that measurements share: variance, levels, and what they multiply."""
        groups = enumerate(locations.groups or ())
        shared = [(self.groups[k], levels, locations.slope(k)) for k, levels in groups]
        if self.site_effect and locations.sample is not None:
            shared.append((self._level(locations), locations.sample, self.error_size(locations)))
        return shared

    def variance(self, locations: Locations) -> Array:
        """Compute the field's variance at each point, or the variance of each average."""
        one_support = locations.support is not None and locations.support.ndim == 2
        one_support &= locations.columns is None
        if one_support and locations.stratum is None and self.kernels[0].is_stationary:
            first = locations._replace(support=None).map(lambda array: array.ravel()[:1])
            first = first.over(locations.support)
            return jnp.full(locations.axes[0].shape, self.covariance(first, first)[0])
        return self.covariance(locations, locations)

    def nugget(self, locations: Locations) -> Array:
        """Return the variance of each measurement's independent error."""
        if self.site_effect:
            return 0.0
        return sum(weight**2 * self.nugget_of(part) for weight, part in locations.summands())

    def nugget_of(self, locations: Locations) -> Array:
        """Return the nugget at each location."""
        if self.varying_nugget is None:
            return self._level(locations)
        return self._level(locations) * self.varying_nugget.factor(locations)

    def error_size(self, locations: Locations) -> Array:
        """Return the root of the nugget over its level."""
        return 1.0 if self.varying_nugget is None else self.varying_nugget.factor(locations, 0.5)

    def _level(self, locations: Locations) -> Array:
        """The nugget parameter of each location's stratum."""
        if locations.stratum is None:
            return self.nuggets[0]
        return namespace(locations.stratum, *self.nuggets).array(self.nuggets)[locations.stratum]

    def draw_errors(self, locations: Locations, count: int, rng: np.random.Generator) -> Floats:
        """Draw the nugget errors and random effects, with the shape ``(locations, count)``."""
        errors = np.zeros((locations.size, count))
        own = self.nugget(locations), np.arange(locations.size), 1.0
        for variance, labels, slope in (own, *self._shared(locations)):
            levels, which = np.unique(labels, return_inverse=True)
            errors += (np.sqrt(variance) * slope)[..., None] * rng.standard_normal(
                (len(levels), count)
            )[which]
        return errors

    def semivariance(self, lags: Locations) -> Array:
        """Compute half the variance of the difference of two measurements ``lags`` apart."""
        signal = self._by_stratum(lags, lags, lambda kernel: kernel.at_lag(lags.axes)[1])
        return signal + self._level(lags) + self.intercept_variance

    def _by_stratum(
        self, first: Locations, second: Locations, evaluate: Callable[[Kernel], Array]
    ) -> Array:
        if first.stratum is None:
            return evaluate(self.kernels[0])
        return sum(
            jnp.where((first.stratum == index) & (second.stratum == index), evaluate(kernel), 0.0)
            for index, kernel in enumerate(self.kernels)
        )

    def isotropic(self, locations: Locations, apart: float = 0.0, spacing: float = 0.0) -> Floats:
        """Return points for neighbour searches. An extra axis sets the strata ``apart``."""
        if locations.stratum is None:
            if not self.groups:  # which may link the levels
                locations = locations.levels_apart(self.kernels[0].partitions())
            return self.kernels[0].isotropic(locations, spacing)
        points = np.column_stack([*locations.axes, apart * locations.stratum])
        for index, kernel in enumerate(self.kernels):
            rows = locations.stratum == index
            points[rows, :-1] = kernel.isotropic(locations.take(rows), spacing)
        return points


def _average(
    locations: Locations, function: Callable[[Locations], Array], *, inner: bool = False
) -> Array:
    """Average ``function`` over the quadrature nodes of each location's support.

    Nodes are taken one at a time to save memory. In an ``inner`` loop over very small arrays, it is
    faster to take them all at once.
    """
    if locations.support is None:
        return function(locations)

    @jax.checkpoint  # type: ignore[attr-defined]
    def term(node: Array) -> Array:
        return node[-1] * function(locations.shifted(node))

    nodes = jnp.moveaxis(locations.support, (-2, -1), (0, 1))
    zero = jnp.zeros(jax.eval_shape(term, nodes[0]).shape)
    if inner and zero.size <= _TINY_STEP:
        return jax.vmap(term)(nodes).sum(axis=0)
    return jax.lax.scan(lambda total, node: (total + term(node), None), zero, nodes)[0]


def term_labels(kernel: Kernel) -> list[str]:
    """Name each term of a kernel, numbering those that would otherwise share a name."""
    labels = [term.name or type(term).__name__.lower() for term in kernel.terms()]
    return [
        f"{label}{labels[: index + 1].count(label)}" if labels.count(label) > 1 else label
        for index, label in enumerate(labels)
    ]


def kernel_slots(kernels: Sequence[Kernel], prefixes: Sequence[str]) -> list[Slot]:
    """List the parameters of each stratum's kernel in turn, with their settings left empty."""
    found, first_term = [], 0
    for stratum, (kernel, prefix) in enumerate(zip(kernels, prefixes, strict=True)):
        for name, field, role, term in _named_roles(kernel):
            found.append(Slot(prefix + name, field, role, None, first_term + term, stratum))
        first_term += len(kernel.terms())
    return found


def _named_roles(kernel: Kernel) -> list[tuple[str, str, Role, int]]:
    """List each parameter's full name, field, role and term. Several terms get prefixes."""
    terms, labels = kernel.terms(), term_labels(kernel)
    roles = [(field, role, index) for index, t in enumerate(terms) for field, role in t.roles()]
    one_variance = sum(role.is_variance for _, role, _ in roles) == 1
    named = []
    for field, role, term in roles:
        is_unique = len(terms) == 1 or (role.is_variance and one_variance)
        named.append((field if is_unique else f"{labels[term]}.{field}", field, role, term))
    return named
