"""The linear model of coregionalisation: ``C_ab(h) = Σ_k B_k[a, b] ρ_k(h)``.

Each matrix B is stored as variances and partial correlations. The pair of variables a < b has its
correlation given all the variables before a. Any partial correlations in [-1, 1] give a positive
semi-definite matrix, so the optimiser and the priors need only simple bounds.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Floats, namespace
from mbgeo.errors import ModelError, listing
from mbgeo.kernels.base import Kernel, Product, Sum
from mbgeo.kernels.families import Exponential, Microscale
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.parameters import NUGGET, VARIANCE, Estimate, Kind, Parameter, Role
from mbgeo.kernels.process import Process, Slot, kernel_slots, term_labels
from mbgeo.refusals import refuse

CORRELATION = Role(Kind.CORRELATION, valid=(-1, 1), search=(-0.9999, 0.9999), typical=0)
# At a variance of exactly zero, the search could not tell which way its correlations should go.
_NEARLY_ZERO = (1e-7, math.inf)


@dataclass(frozen=True, eq=False)
class Coregionalization:
    """The linear model of coregionalisation, which is the ``kernel`` of a ``MultiModel``.

    The covariance of variables a and b at distance h is ``C_ab(h) = Σ_k B_k[a, b] ρ_k(h)``. Each
    structure k has a correlation function ρ_k, which all variables share, and a positive
    semi-definite matrix B_k. Whatever you do not give is estimated.

    Args:
        kernel: The correlation functions: one kernel, or a sum with a term for each structure. The
            default is ``Exponential()``.
        sills: The fixed matrix B of partial sills and cross-covariances, or a list with one for
            each structure. An array follows the order of the variables, and a DataFrame is matched
            by their names. Leave the variances out of ``kernel`` when you give this.
        variances: Instead of ``sills``, a dict from a variable's name to its diagonal entry of B: a
            number, an ``Estimate`` or a prior.
        correlation: Instead of ``sills``, one number, ``Estimate`` or prior for every correlation
            between variables. With more than two variables, these are partial correlations.
        nugget_correlation: The same for the measurement errors within one sample. By default it is
            estimated, unless ``correlation`` is 0, when it is 0 too.

    References:
        Pebesma, manual of the R package gstat: ``fit.lmc``.

    Example:
        >>> import mbgeo as mg
        >>> formulas = {"lead": "log(lead) ~ 1", "zinc": "log(zinc) ~ 1"}
        >>> kernel = mg.Coregionalization(mg.Exponential(range=500))
        >>> fit = mg.MultiModel(formulas, mg.datasets.meuse(), kernel=kernel).fit()
        >>> round(float(fit.params["correlation(lead, zinc)"]), 2)
        0.97
    """

    kernel: Kernel | None = None
    sills: Any = None
    variances: Mapping[str, Parameter] | None = None
    correlation: Parameter = None
    nugget_correlation: Parameter = None

    def __post_init__(self) -> None:
        if self.sills is not None and (self.variances, self.correlation) != (None, None):
            raise ModelError("Give either sills, or variances and correlation.")


class Structures(Sum):
    """The correlation functions of a coregionalisation, with the parameters of their matrices.

    ``variances`` has a tuple for each structure. ``correlations`` has one more, for the nugget.
    """

    variances: tuple[tuple[Parameter, ...], ...]
    correlations: tuple[tuple[Parameter, ...], ...]


class Coregionalised(Process):
    """A process of correlated variables, one per stratum, whose only kernel is a ``Structures``."""

    @classmethod
    def of(
        cls,
        given: Coregionalization,
        kernel: Kernel,
        nugget: Any,
        names: tuple[str, ...],
        paired: Floats,
        family: Any,
    ) -> "Coregionalised":
        """Build the process from a user's ``Coregionalization`` and nugget.

        ``kernel`` is ``given.kernel``, already checked against the coordinates. ``paired[a, b]``
        counts the samples in which both variables were measured. Where it is 0, the correlation of
        their errors cannot be estimated, and is fixed at 0.
        """
        parts = kernel.parts if isinstance(kernel, Sum) else (kernel,)
        if kernel.is_intrinsic:
            refuse("unbounded kernel", "several variables")
        if any(isinstance(_variance_factor(part), Sum) for part in parts):
            raise ModelError("A coregionalisation takes a sum of kernels that each have a sill.")
        pairs = list(combinations(range(len(names)), 2))

        def estimated(variances: list[Parameter], setting: Parameter) -> tuple[Any, Any]:
            setting = CORRELATION.check("correlation", setting)
            return tuple(variances), tuple(
                0.0 if 0 in (variances[a], variances[b]) else setting for a, b in pairs
            )

        if given.sills is None:
            by_name = per_variable("variances", given.variances or {}, names)
            variances = [
                [
                    VARIANCE.check("variance", _variance_factor(p).variance if v is None else v)
                    for v in by_name
                ]
                for p in parts
            ]
            matrices = [estimated(each, given.correlation) for each in variances]
        else:
            if any(_variance_factor(part).variance not in (Estimate(), 1) for part in parts):
                raise ModelError("With sills, leave the variance out of the kernel.")
            one = not isinstance(given.sills, Sequence | np.ndarray) or np.ndim(given.sills[0]) < 2
            sills = [given.sills] if one else list(given.sills)
            if len(sills) != len(parts):
                raise ModelError(f"sills needs a matrix for each of the {len(parts)} structure(s).")
            matrices = [_read_matrix("sills", matrix, names) for matrix in sills]
        if np.ndim(nugget):
            nuggets, errors = _read_matrix("nugget", nugget, names)
        else:
            setting = given.nugget_correlation
            nuggets, errors = estimated(
                [NUGGET.check("nugget", each) for each in per_variable("nugget", nugget, names)],
                0.0 if setting is None and given.correlation == 0 else setting,
            )
            errors = tuple(
                0.0 if isinstance(error, Estimate) and not paired[pair] else error
                for error, pair in zip(errors, pairs, strict=True)
            )
        structures = Structures(
            parts=tuple(_with_variance(part, None) for part in parts),
            variances=tuple(variances for variances, _ in matrices),
            correlations=(*(partials for _, partials in matrices), errors),
        )
        return cls(kernels=(structures,), nuggets=nuggets, family=family, strata=names)

    @property
    def _structures(self) -> Structures:
        return self.kernels[0]  # type: ignore[return-value]

    @property
    def is_coregionalised(self) -> bool:
        return True

    @property
    def has_shared_errors(self) -> bool:
        return True

    def _first_terms(self) -> list[int]:
        """Return the index in ``terms()`` of each structure's first term."""
        sizes = [len(part.terms()) for part in self._structures.parts]
        return np.cumsum([0, *sizes[:-1]]).tolist()

    @property
    def structure_names(self) -> list[str]:
        labels = term_labels(self._structures)
        return [labels[term] for term in self._first_terms()]

    def _kernel_slots(self) -> list[Slot]:
        names, terms = self.strata, self._first_terms()
        prefixes = [f"{label}." * (len(terms) > 1) for label in self.structure_names]
        found = kernel_slots([Sum(parts=self._structures.parts)], [""])
        for term, prefix in zip(terms, prefixes, strict=True):
            kind = Kind.NUGGET if isinstance(self.terms()[term], Microscale) else Kind.VARIANCE
            role = Role(kind, search=_NEARLY_ZERO)
            found += [
                Slot(f"{name}.{prefix}variance", "variance", role, None, term, k)
                for k, name in enumerate(names)
            ]
        for owner, prefix in zip([*terms, None], [*prefixes, "nugget."], strict=True):
            for a, b in combinations(range(len(names)), 2):
                given = f" | {', '.join(names[:a])}" * (a > 0)
                # These make the default prior uniform over all correlation matrices.
                role = replace(CORRELATION, concentration=(len(names) - a) / 2)
                name = f"{prefix}correlation({names[a]}, {names[b]}{given})"
                found.append(Slot(name, "correlation", role, None, owner, 0))
        return found

    def _nugget_role(self) -> Role:
        return replace(NUGGET, search=_NEARLY_ZERO)

    def loadings(self) -> list[Array]:
        """Return the Cholesky factor of each structure's matrix, and then that of the nugget."""
        variances = (*self._structures.variances, self.nuggets)
        return list(map(_cholesky, variances, self._structures.correlations))

    def total_variances(self) -> Floats:
        """Return each variable's total sill, with its nugget."""
        return np.sum([*self._structures.variances, self.nuggets], axis=0)

    def _between(self, first: Locations, second: Locations, *, continuous: bool) -> Array:
        *roots, errors = self.loadings()
        parts = self._structures.by_part(first, second, continuous=continuous)
        total = sum(
            _covariance_entry(root, first.stratum, second.stratum) * part
            for root, part in zip(roots, parts, strict=True)
        )
        if continuous or first.sample is None or second.sample is None:
            return total
        shared = (first.sample == second.sample) & (first.stratum != second.stratum)
        sizes = self.error_size(first) * self.error_size(second)
        return total + jnp.where(
            shared, sizes * _covariance_entry(errors, first.stratum, second.stratum), 0.0
        )

    def draw_errors(self, locations: Locations, count: int, rng: np.random.Generator) -> Array:
        samples, which = np.unique(locations.sample, return_inverse=True)
        return np.reshape(self.error_size(locations), (-1, 1)) * sum(
            column[locations.stratum, None] * rng.standard_normal((len(samples), count))[which]
            for column in self.loadings()[-1].T
        )

    def semivariance(self, lags: Locations) -> Array:
        """Compute the cross-variogram of the variables ``lags.stratum`` and ``lags.plus.stratum``.

        A nonzero ``lags.weight`` asks for the pseudo cross-variogram instead. The weight is then
        the second variable's standard deviation divided by the first's.
        """
        assert lags.plus is not None
        a, b, roots = lags.stratum, lags.plus.stratum, self.loadings()
        shapes = [part.at_lag(lags.axes)[1] for part in self._structures.parts]
        shapes.append((a == b) | (sum(abs(axis) for axis in lags.axes) > 0))
        cross = sum(
            _covariance_entry(root, a, b) * shape for root, shape in zip(roots, shapes, strict=True)
        )
        sill: Array = sum(root @ root.T for root in roots)
        ratio = jnp.where(lags.weight, lags.weight, 1)
        floor = (sill[a, a] * ratio + sill[b, b] / ratio) / 2 - sill[a, b]
        return cross + jnp.where(lags.weight, floor, 0.0)

    def isotropic(self, locations: Locations, apart: float = 0.0, spacing: float = 0.0) -> Floats:
        return super().isotropic(locations._replace(stratum=None), spacing=spacing)

    def describe(self) -> str:
        return f"Coregionalization({self._structures!r})"

    def as_given(self) -> Coregionalization:
        """Return the ``Coregionalization`` that would fix the parameters at these values."""
        parts = tuple(_with_variance(part, 1.0) for part in self._structures.parts)
        kernel = parts[0] if len(parts) == 1 else Sum(parts=parts)
        return Coregionalization(kernel, [root @ root.T for root in self.loadings()[:-1]])


def as_coregionalization(kernel: Coregionalization | Kernel | None) -> Coregionalization:
    """Turn the ``kernel`` of a ``MultiModel`` into a ``Coregionalization`` that has a kernel."""
    given = kernel if isinstance(kernel, Coregionalization) else Coregionalization(kernel)
    return given if given.kernel is not None else replace(given, kernel=Exponential())


def per_variable(option: str, setting: Any, names: Sequence[str]) -> list[Any]:
    """Expand an option to a list with one setting for each variable.

    A single setting applies to all. A dict gives ``None`` for the variables that it omits.
    """
    if not isinstance(setting, Mapping):
        return [setting] * len(names)
    if unknown := [name for name in setting if name not in names]:
        raise ModelError(f"{option} names {listing(unknown)}; the variables are {listing(names)}.")
    return [setting.get(name) for name in names]


def _variance_factor(part: Kernel) -> Any:
    """Return the factor that holds a structure's variance."""
    return part.parts[0] if isinstance(part, Product) else part


def _with_variance(part: Kernel, variance: float | None) -> Kernel:
    first = _variance_factor(part).changed(variance=variance)
    return part.changed(parts=(first, *part.parts[1:])) if isinstance(part, Product) else first


def _safe_sqrt(value: Array) -> Array:
    """Take a square root whose derivative at zero is 0 rather than infinite."""
    xp = namespace(value)
    return xp.where(value > 0, xp.sqrt(xp.where(value > 0, value, 1.0)), 0.0)


def _cholesky(variances: Sequence[Array], partials: Sequence[Array]) -> Array:
    """Build the Cholesky factor of a matrix from its variances and partial correlations."""
    size = len(variances)
    by_pair, rows = dict(zip(combinations(range(size), 2), partials, strict=True)), []
    for b, variance in enumerate(variances):
        row, left = [], _safe_sqrt(variance)
        for a in range(b):
            row.append(left * by_pair[a, b])
            left = left * _safe_sqrt(1 - by_pair[a, b] ** 2)
        rows.append([*row, left] + [0.0] * (size - b - 1))
    return namespace(*variances, *partials).array(rows)


def _covariance_entry(root: Array, first: Array, second: Array) -> Array:
    """Return ``(root @ root.T)[first, second]``, using ``where``, which is faster than indexing."""
    matrix, rows = root @ root.T, range(len(root))

    def pick(index: Array, options: list[Array]) -> Array:
        return sum(jnp.where(index == k, options[k], 0.0) for k in rows)

    return pick(first, [pick(second, list(matrix[k])) for k in rows])


def _read_matrix(option: str, given: Any, names: Sequence[str]) -> tuple[Any, Any]:
    """Check a user's covariance matrix, and return its variances and partial correlations."""
    size = len(names)
    try:
        matrix = np.asarray(
            given.loc[[*names], [*names]] if hasattr(given, "loc") else given, float
        )
    except (KeyError, TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise ModelError(f"A matrix for {option} needs a row and a column for {listing(names)}.")
    spread = np.sqrt(np.abs(matrix.diagonal())) + 1e-150
    rest = matrix / spread / spread[:, None]
    if not np.allclose(rest, rest.T) or np.linalg.eigvalsh(rest)[0] < -1e-9:
        raise ModelError(
            f"A matrix for {option} must be symmetric and positive semi-definite: no "
            "cross-covariance can exceed the root of the product of its two variances."
        )
    partials = []
    for a in range(size - 1):
        left = np.sqrt(np.maximum(rest.diagonal(), 1e-12))
        partials += np.clip(rest[a] / left / left[a], -1, 1)[a + 1 :].tolist()
        rest = rest - np.outer(rest[a], rest[a]) / left[a] ** 2
    return tuple(matrix.diagonal().tolist()), tuple(partials)
