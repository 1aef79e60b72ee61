"""The exact solver."""

from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from mbgeo.arrays import Array, Floats, chunks, namespace, pad, power_of_two
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.process import Process
from mbgeo.solvers import linalg
from mbgeo.solvers.base import (
    SINGULAR,
    Interpolation,
    Interpolator,
    Linearisation,
    Moments,
    Solver,
    residual_weights,
)

_CACHE_CELLS = 1 << 17  # matrix cells that a core works through without waiting for memory


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dense(Solver):
    """A Cholesky factor of all of K. Padding rows are independent, with variance 1."""

    use_lapack: bool = field(default_factory=linalg.on_cpu, metadata={"static": True})

    def describe(self) -> str:
        return "exact"

    @property
    def _real(self) -> Array:
        return jnp.arange(self.size) < self.count

    def _diagonal(self, process: Process) -> Array:
        return jnp.where(self._real, self.diagonal(process, self.sites, self.noise), 1.0)

    @jax.jit
    def matrix(self, values: Array) -> Array:
        process, real = self.process(values), self._real
        signal = process.covariance(self.sites.as_rows(), self.sites.as_columns())
        signal = jnp.where(real[:, None] & real, signal, 0.0)
        return signal + jnp.where(jnp.eye(self.size, dtype=bool), self._diagonal(process), 0.0)

    def _logdet(self, values: Array, pivots: Array, unexplained: Array) -> Array:
        """``log|K|``, or NaN if some row has next to no ``unexplained`` variance."""
        process = self.process(values)
        variance = jnp.where(self._real, process.variance(self.sites), 0.0)
        regular = unexplained > SINGULAR * (variance + self._diagonal(process))
        return 2 * jnp.log(jnp.where(regular, pivots, jnp.nan)).sum()

    @jax.jit
    def whiten(self, values: Array, columns: Array) -> tuple[Array, Array]:
        factor = linalg.cholesky(self.matrix(values))
        pivots = jnp.diag(factor)
        whitened = solve_triangular(factor, jnp.where(self._real[:, None], columns, 0), lower=True)
        return self._logdet(values, pivots, pivots**2), whitened

    def colour(self, values: Floats, normals: Floats) -> Floats:
        return np.asarray(self._colour(values, pad(normals, self.size, 0)))[: self.count]

    @jax.jit
    def _colour(self, values: Array, normals: Array) -> Array:
        return linalg.cholesky(self.matrix(values)) @ normals

    @partial(jax.jit, static_argnames=("rank", "free"))
    def linearise(
        self, values: Array, columns: Array, rank: int, free: tuple[int, ...]
    ) -> Linearisation:
        """Autodiff differentiates the kernel only; the rest is closed in terms of ``K⁻¹``."""
        columns = jnp.where(self._real[:, None], columns, 0)
        pivots, solved, triangle = linalg.invert(
            self.matrix(values), columns, use_lapack=self.use_lapack
        )
        precision = jnp.diag(triangle)
        gram = columns.T @ solved
        traces, pushed = self._contract(values, free, triangle, solved)
        gram_slopes = -solved.T @ pushed

        # Average information, ½ (∂K α)' P (∂K α), where P is K⁻¹ with the trend projected out.
        weights = residual_weights(gram, rank)
        working = pushed @ weights
        half = working @ triangle @ working.T
        information = half + half.T - (working * precision) @ working.T
        if rank:
            explained = (gram_slopes @ weights)[:, :rank]
            information -= explained @ jnp.linalg.solve(gram[:rank, :rank], explained.T)
        moments = Moments(self._logdet(values, pivots, 1 / precision), gram)
        return Linearisation(moments, Moments(traces, gram_slopes), information / 2)

    def _contract(
        self, values: Array, free: tuple[int, ...], triangle: Array, solved: Array
    ) -> tuple[Array, Array]:
        """``tr(K⁻¹ ∂K)`` and ``∂K solved`` per parameter, without ever holding all of ``∂K``."""
        real, size = self._real, self.size
        height = size if size * size <= _CACHE_CELLS or not self.use_lapack else 32
        in_field = [index for index in free if self.is_in_field(index)]

        def strip(part: tuple[Locations, Array]) -> dict[int, tuple[Array, Array]]:
            sites, inverse = part

            def signal(process: Process) -> Array:
                return process.covariance(sites.as_rows(), self.sites.as_columns())

            slopes = {index: self.partial(signal, values, index) for index in in_field}
            return {i: (jnp.einsum("ij,ij->i", s, inverse), s @ solved) for i, s in slopes.items()}

        # Padding has zeros in `solved`, and off the diagonal of the inverse.
        strips = jax.tree.map(
            lambda array: array.reshape(-1, height, *array.shape[1:]), (self.sites, triangle)
        )
        contracted = jax.lax.map(strip, strips)
        traces, pushed = [], []
        precision = jnp.diag(triangle)
        for index in free:
            on_diagonal = self.partial(self._diagonal, values, index)
            trace, product = precision * on_diagonal, on_diagonal[:, None] * solved
            if index in contracted:
                variance = self.partial(lambda process: process.variance(self.sites), values, index)
                trace += 2 * contracted[index][0].ravel() - precision * variance
                product += contracted[index][1].reshape(solved.shape)
            traces.append(jnp.where(real, trace, 0).sum())
            pushed.append(jnp.where(real[:, None], product, 0))
        return jnp.array(traces), jnp.array(pushed).reshape(len(free), *solved.shape)

    def _whitener(self, values: Floats, columns: Floats) -> tuple[Array, Array]:
        """``L⁻¹`` and ``L⁻¹ columns``, both with zeros for the padding."""
        root = linalg.inverse_factor(self.matrix(values), use_lapack=self.use_lapack)
        if self.use_lapack:
            root[self.count :] = 0
        else:
            root = root * self._real[:, None]
        return root, linalg.triangular_product(root, columns.T, use_lapack=self.use_lapack).T

    def precision(self, values: Floats, columns: Floats) -> tuple[Floats, Floats]:
        root, whitened = self._whitener(values, columns)
        diagonal = namespace(root).einsum("ij,ij->j", root, root)
        return np.asarray(diagonal)[: self.count], np.asarray(root.T @ whitened)[: self.count]

    def interpolator(self, values: Floats, columns: Floats) -> Interpolator:
        root, whitened = self._whitener(values, columns)
        xp = namespace(root)
        solved, gram = xp.einsum("ij,ik->jk", root, whitened), np.asarray(whitened.T @ whitened)
        most = max(256, power_of_two(4 * _CACHE_CELLS // self.size)) * (
            1 if self.use_lapack else 16
        )

        def interpolate(targets: Locations, support: Floats | None) -> Interpolation:
            height = min(most, max(256, power_of_two(targets.size)))
            fitted, variance = np.empty((targets.size, columns.shape[1])), np.empty(targets.size)
            for rows in chunks(targets.size, height):
                part = targets.take(rows)
                cross, means, prior = self._cross(values, part.padded(height), support, solved)
                explained = linalg.triangular_product(root, cross, use_lapack=self.use_lapack)
                remaining = xp.asarray(prior) - xp.einsum("ij,ij->i", explained, explained)
                fitted[rows] = np.asarray(means)[: part.size]
                variance[rows] = np.asarray(remaining)[: part.size]
            return Interpolation(fitted, variance, gram)

        return interpolate

    @jax.jit
    def _cross(
        self, values: Array, targets: Locations, support: Array, solved: Array
    ) -> tuple[Array, Array, Array]:
        process = self.process(values)
        cross = process.covariance(self.sites.as_columns(), targets.as_rows(), support)
        return cross, cross @ solved, process.variance(targets, support)
