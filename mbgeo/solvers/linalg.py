"""Dense inverses: LAPACK routines that JAX lacks on the CPU, each with a plain JAX twin."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

from mbgeo.arrays import Array, Floats

# Below this size, BLAS threads spend longer meeting than working.
_SMALLEST_THREADED = 400


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@functools.cache
def _blas_pools() -> Any:
    return ThreadpoolController().select(user_api="blas")


def threads_for(size: int) -> AbstractContextManager[Any]:
    """A context with the number of BLAS threads that suits matrices of this size."""
    return _blas_pools().limit(limits=1) if size < _SMALLEST_THREADED else nullcontext()


def cholesky(matrix: Array) -> Array:
    # A symmetric matrix is its own transpose, which is already in LAPACK's column order.
    return jax.lax.linalg.cholesky(matrix.mT, symmetrize_input=False)


def invert(matrix: Array, columns: Array, *, use_lapack: bool) -> tuple[Array, Array, Array]:
    """The pivots of a Cholesky factor, ``matrix⁻¹ columns``, and one triangle of the inverse."""
    if use_lapack:
        shapes = [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in (matrix[0], columns, matrix)]
        return jax.pure_callback(
            _lapack_invert, tuple(shapes), matrix, columns, vmap_method="sequential"
        )
    factor = cholesky(matrix)
    root = solve_triangular(factor, jnp.eye(len(matrix)), lower=True)
    return jnp.diag(factor), root.T @ (root @ columns), jnp.triu(root.T @ root)


def _lapack_invert(matrix: Array, columns: Array) -> tuple[Floats, Floats, Floats]:
    factor, failed = lapack.dpotrf(np.asarray(matrix).T, lower=True)
    pivots = np.full(len(factor), np.nan) if failed else factor.diagonal().copy()
    if failed:
        return pivots, np.asarray(columns), factor.T
    solved, _ = lapack.dpotrs(factor, np.asarray(columns), lower=True)
    inverse, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
    return pivots, solved, inverse.T


def inverse_factor(matrix: Array, *, use_lapack: bool) -> Array:
    """The inverse of the lower Cholesky factor, or NaN if there is none."""
    if not use_lapack:
        return solve_triangular(cholesky(matrix), jnp.eye(len(matrix)), lower=True)
    factor, failed = lapack.dpotrf(np.asarray(matrix).T, lower=True)
    return factor * np.nan if failed else lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def triangular_product(lower: Array, rows: Array, *, use_lapack: bool) -> Array:
    """``rows @ lower.T``, at half the cost of a full product."""
    if not use_lapack:
        return rows @ lower.T
    return blas.dtrmm(1.0, lower, np.asarray(rows).T, lower=True).T
