"""Many small covariance systems at once. The last axis of every array runs over their sites."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, power_of_two
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.process import Process
from mbgeo.solvers import linalg
from mbgeo.solvers.base import Solver

Result = TypeVar("Result")


def batch_size(order: int) -> int:
    """How many systems of this order make one call: a CPU wants them in its cache."""
    return max(power_of_two((1 << 19 if linalg.on_cpu() else 1 << 25) // order**2) // 2, 2)


def collect(calls: Iterable[Result]) -> Iterator[Result]:
    """The results of compiled calls, in NumPy. JAX runs each while Python prepares the next.

    Python threads would do the same, but batched LAPACK calls in two of them can deadlock.
    """
    pending: deque[Result] = deque()
    for result in calls:
        pending.append(result)
        if len(pending) > 4:
            yield jax.tree.map(np.asarray, pending.popleft())
    yield from jax.tree.map(np.asarray, list(pending))


def covariances(
    solver: Solver, process: Process, sites: Locations, noise: Array, real: Array
) -> Array:
    """K for each row of sites. Those that are not ``real`` are independent, with variance 1."""
    signal = process.covariance(sites.as_rows(), sites.as_columns())
    signal = jnp.where(real[:, :, None] & real[:, None, :], signal, 0.0)
    diagonal = jnp.where(real, solver.diagonal(process, sites, noise), 1.0)
    return signal + jnp.where(jnp.eye(real.shape[1], dtype=bool), diagonal[:, None, :], 0.0)


def solve(factors: Array, rows: Array, *, transposed: bool = False) -> Array:
    """``L⁻¹`` or ``L⁻ᵀ`` applied to each row."""
    return jax.lax.linalg.triangular_solve(
        factors, rows.mT, left_side=True, lower=True, transpose_a=transposed
    ).mT


def inner(first: Array, second: Array) -> Array:
    """The inner product of each row of ``first`` with each row of ``second``."""
    return jnp.einsum("bik,bjk->bij", first, second)
