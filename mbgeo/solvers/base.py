"""The narrow interface between the covariance matrix K of the data and everything else."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Floats, bucket, pad
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.process import Process
from mbgeo.solvers import linalg

Result = TypeVar("Result")

# A row that the others predict to this share of its variance makes K singular in float64.
SINGULAR = 1e-11
JITTER = 1e-10
LATENT_JITTER = 1e-9  # for the values of a field without any noise


class Moments(NamedTuple):
    """All that a Gaussian likelihood needs from columns Z: ``log|K|`` and ``Z'K⁻¹Z``."""

    logdet: Array
    gram: Array


class Linearisation(NamedTuple):
    """Moments, their derivative in each parameter, and the information about the parameters."""

    moments: Moments
    derivatives: Moments
    information: Array


class Interpolation(NamedTuple):
    """Simple kriging of each column, its variance, and the Gram matrix of the rows behind it."""

    columns: Array
    variance: Array
    gram: Array


class Inverse(NamedTuple):
    """The diagonal of ``K⁻¹``, and a function that gives ``K⁻¹ columns`` with their moments."""

    diagonal: Floats
    solve: Callable[[Floats], tuple[Floats, Moments]]


class Precision(NamedTuple):
    """``K⁻¹ = R'R - VAV'``, where the dense or sparse ``root`` R has a column for each row."""

    root: Any
    loadings: Floats | None = None  # V, where there is a low-rank part
    middle: Floats | None = None  # A

    def entries(self, first: Any = np.s_[:], second: Any = np.s_[:]) -> Floats:
        """Those at ``[first, second]``, in pairs; by default the diagonal."""
        found = column_products(self.root, first, second)
        if self.loadings is None:
            return found
        return found - np.vecdot(self.loadings[first] @ self.middle, self.loadings[second])

    def times(self, columns: Floats) -> Floats:
        found = self.root.T @ (self.root @ columns)
        if self.loadings is None:
            return found
        return found - self.loadings @ (self.middle @ (self.loadings.T @ columns))


# Takes the targets, and the offsets to average each over or None.
Interpolator: TypeAlias = Callable[[Locations, Floats | None], Interpolation]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Solver:
    """Sites and their known noise. Methods take the parameter vector ``values``.

    Arrays have ``size`` rows, of which the first ``count`` are real. A solver is a pytree, and
    ``whiten`` and ``linearise`` can be traced. A singular K gives NaN.
    """

    structure: Any = field(metadata={"static": True})
    sites: Locations
    noise: Array
    count: int
    jitter: float

    @classmethod
    def of(cls, process: Process, sites: Locations, noise: Floats, **more: Any) -> Self:
        size = bucket(sites.size)
        padded = sites.padded(size), pad(noise, size, 0)
        return cls(process.structure, *padded, sites.size, 0.0, **more)

    @property
    def size(self) -> int:
        return len(self.noise)

    @property
    def calls_ahead(self) -> int:
        """How many calls may be under way at once. Large ones fill the cores and the memory."""
        return 4 if self.size <= 512 else 0

    @property
    def is_thread_safe(self) -> bool:
        """Whether two threads may run its programs at once, and gain by it."""
        return False

    def describe(self) -> str:
        raise NotImplementedError

    def for_drawing(self, jitter: float) -> Self:
        """Regular even for a smooth field on a fine grid, or for a variance of zero."""
        return replace(self, jitter=jitter, noise=self.noise + 1e-200)

    def threads(self) -> AbstractContextManager[Any]:
        """The context to run a series of calls in."""
        return linalg.threads_for(self.size)

    def whiten(self, values: Array, columns: Array) -> tuple[Array, Array]:
        """``log|K|``, and rows W with ``W'W = Z'K⁻¹Z`` for the columns Z, such as ``L⁻¹Z``."""
        raise NotImplementedError

    def decorrelate(self, values: Floats, columns: Floats) -> Floats:
        """Values at the sites, made uncorrelated with variance 1: a row for each real row."""
        raise NotImplementedError

    def colour(self, values: Floats, normals: Floats) -> Floats:
        """``L normals``: draws of the field and its noise at the sites."""
        raise NotImplementedError

    def linearise(
        self, values: Array, columns: Array, rank: int, free: tuple[int, ...], ridge: Array = None
    ) -> Linearisation:
        """Differentiate in ``values[free]``. The response follows ``rank`` trend columns.

        The information is about the residuals of a fit that adds any ``ridge`` to the Gram matrix.
        """
        raise NotImplementedError

    def linearise_each(
        self, points: Iterable[tuple[Floats, Floats, Array]], rank: int, free: tuple[int, ...]
    ) -> list[Linearisation]:
        """``linearise`` for each set of values, columns and ridge."""
        return [self.linearise(at, columns, rank, free, ridge) for at, columns, ridge in points]

    def inverse_root(self, values: Floats) -> Any:
        """A dense or sparse R with ``R'R = K⁻¹``, and a column for each real row."""
        raise NotImplementedError

    def inverse(self, values: Floats) -> Precision:
        return Precision(self.inverse_root(values))

    def varying_noise(self, values: Floats) -> Callable[[Floats], Inverse]:
        """The inverse under any known noise in place of this solver's. No array is padded."""
        raise NotImplementedError

    def interpolator(self, values: Floats, columns: Floats) -> Interpolator:
        raise NotImplementedError

    def process(self, values: Array | Sequence[Array]) -> Process:
        return self.structure.unflatten(list(values))

    def is_in_field(self, index: int) -> bool:
        """Whether a parameter reaches past K's diagonal. Those that do come first."""
        return index < self.process([0.0] * self.structure.num_leaves).field_size

    def diagonal(self, process: Process, sites: Locations, noise: Array) -> Array:
        """What K adds to the field's covariance on its diagonal."""
        return process.nugget(sites) + noise + self.jitter * process.variance(sites)

    def partial(self, function: Callable[[Process], Result], values: Array, index: int) -> Result:
        """The derivative in one parameter. JAX then skips all that does not depend on it."""

        def varied(value: Array) -> Result:
            return function(self.process([*values[:index], value, *values[index + 1 :]]))

        return jax.jvp(varied, (values[index],), (jnp.ones(()),))[1]


def with_ridge(gram: Array, ridge: Array) -> Array:
    return gram if ridge is None else gram + ridge


def column_products(root: Any, first: Any = np.s_[:], second: Any = np.s_[:]) -> Floats:
    """The entries ``[first, second]`` of ``root.T @ root``, in pairs; by default its diagonal."""
    if isinstance(root, np.ndarray):
        return np.einsum("ij,ij->j", root[:, first], root[:, second])
    return root[:, first].multiply(root[:, second]).sum(axis=0)
