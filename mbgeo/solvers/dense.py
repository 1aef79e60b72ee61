"""The exact solver."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular

from mbgeo.arrays import Array, Floats, chunks, namespace, pad, power_of_two
from mbgeo.kernels.locations import AREAS_AT_ONCE, Locations
from mbgeo.kernels.process import Process
from mbgeo.parallel import checked, collect, in_threads
from mbgeo.solvers import linalg
from mbgeo.solvers.base import (
    SINGULAR,
    Interpolation,
    Interpolator,
    Inverse,
    Linearisation,
    Moments,
    Solver,
    column_products,
    with_ridge,
)
from mbgeo.solvers.regression import residual_weights

MAX_EXACT = 12_000
_CACHE_CELLS = 1 << 18  # matrix cells that a core works through without waiting for memory


def _logdet(pivots: Array, unexplained: Array) -> Array:
    """``log|K|``, or NaN if the others leave next to no share of some row's variance."""
    xp = namespace(pivots)
    return 2 * xp.log(xp.where(unexplained > SINGULAR, pivots, np.nan)).sum()


class Conditional(NamedTuple):
    """Some values given noisy observations, whose covariance matrix is ``LL'``."""

    logdet: Array  # log|LL'|
    whitened: Array  # L⁻¹ columns
    cross: Array  # L⁻¹ times the covariance of the observations with the values
    covariance: Array  # of the values, given the observations


class Smoothing(NamedTuple):
    """All the values given noisy observations, without forming their covariance matrix."""

    noise: Array
    noiseless: Array  # a Cholesky factor of K
    noisy: Array  # and of K plus the noise

    def moments(self, columns: Array) -> Moments:
        whitened = solve_triangular(self.noisy, columns, lower=True)
        return Moments(2 * jnp.log(self.noisy.diagonal()).sum(), whitened.T @ whitened)

    def mean(self, observed: Array) -> Array:
        return observed - (self.noise * cho_solve((self.noisy, True), observed).T).T

    def deviation(self, normals: Array) -> Array:
        """One draw about the mean, from twice as many normals: a prior draw, less its kriging."""
        first, second = jnp.split(normals, 2)
        values = self.noiseless @ first
        return values - self.mean(values + jnp.sqrt(self.noise) * second)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dense(Solver):
    """A Cholesky factor of all of K. Padding rows are independent, with variance 1."""

    use_lapack: bool = field(default_factory=lambda: linalg.on_cpu(), metadata={"static": True})

    @property
    def is_thread_safe(self) -> bool:
        return self.use_lapack and self.size <= 2048

    def describe(self) -> str:
        return "exact"

    @property
    def _real(self) -> Array:
        return jnp.arange(self.size) < self.count

    def _diagonal(self, process: Process) -> Array:
        return jnp.where(self._real, self.diagonal(process, self.sites, self.noise), 1.0)

    def _signal(self, process: Process) -> Array:
        signal = process.covariance(self.sites.as_rows(), self.sites.as_columns())
        return jnp.where(self._real[:, None] & self._real, signal, 0.0)

    @checked
    @jax.jit
    def matrix(self, values: Array) -> Array:
        process = self.process(values)
        on_diagonal = jnp.eye(self.size, dtype=bool)
        return self._signal(process) + jnp.where(on_diagonal, self._diagonal(process), 0.0)

    @checked
    @partial(jax.jit, static_argnames="free")
    def _derivatives(
        self, values: Array, free: tuple[int, ...]
    ) -> tuple[Array, Array, list[Array]]:
        """K, the derivatives of what it adds to the diagonal, and those of the field's part."""
        diagonals = jnp.array([self.partial(self._diagonal, values, index) for index in free])
        signals = [self.partial(self._signal, values, i) for i in free if self.is_in_field(i)]
        return self.matrix(values), diagonals.reshape(len(free), self.size), signals

    @checked
    @jax.jit
    def whiten(self, values: Array, columns: Array) -> tuple[Array, Array]:
        factor = linalg.cholesky(self.matrix(values))
        pivots = jnp.diag(factor)
        whitened = solve_triangular(factor, jnp.where(self._real[:, None], columns, 0), lower=True)
        process = self.process(values)
        variance = jnp.where(self._real, process.variance(self.sites), 0) + self._diagonal(process)
        return _logdet(pivots, pivots**2 / variance), whitened

    def decorrelate(self, values: Floats, columns: Floats) -> Floats:
        """By the symmetric root, so that the order of the rows does not matter."""
        real = np.s_[: self.count]
        sizes, axes = np.linalg.eigh(np.asarray(self.matrix(values))[real, real])
        return (axes / np.sqrt(sizes)) @ (axes.T @ columns[real])

    def colour(self, values: Floats, normals: Floats) -> Floats:
        return np.asarray(self._colour(values, pad(normals, self.size, 0)))[: self.count]

    @checked
    @jax.jit
    def _colour(self, values: Array, normals: Array) -> Array:
        return linalg.cholesky(self.matrix(values)) @ normals

    def linearise(
        self, values: Array, columns: Array, rank: int, free: tuple[int, ...], ridge: Array = None
    ) -> Linearisation:
        return self._contract(self._derivatives(values, free), columns, ridge, rank)

    def linearise_each(
        self, points: Iterable[tuple[Floats, Floats, Array]], rank: int, free: tuple[int, ...]
    ) -> list[Linearisation]:
        """XLA fills the next matrices while LAPACK works on these."""
        calls = ((self._derivatives(values, free), *rest) for values, *rest in points)
        filled = collect(calls, ahead=self.calls_ahead) if self.use_lapack else calls
        return [
            self._contract(derivatives, columns, ridge, rank)
            for derivatives, columns, ridge in filled
        ]

    def _contract(self, derivatives: Any, columns: Array, ridge: Array, rank: int) -> Linearisation:
        """The moments and their derivatives. Autodiff gives ∂K, and the rest is in closed form.

        For columns Z, ``∂log|K| = tr(K⁻¹ ∂K)`` and ``∂(Z'K⁻¹Z) = -(K⁻¹Z)' ∂K K⁻¹Z``.
        """
        columns = columns * (namespace(self.count).arange(self.size) < self.count)[:, None]
        pivots, solved, triangle = linalg.invert(
            derivatives[0], columns, use_lapack=self.use_lapack
        )
        xp, precision = namespace(triangle), triangle.diagonal()
        matrix, diagonals, signals = jax.tree.map(xp.asarray, derivatives)
        traces, changes = list(diagonals @ precision), list(diagonals[:, :, None] * solved)
        for k, signal in enumerate(signals):  # the field's parameters come first
            traces[k] += 2 * xp.vdot(signal, triangle) - signal.diagonal() @ precision
            changes[k] += signal @ solved
        products = xp.array(changes).reshape(len(changes), *solved.shape)  # ∂K K⁻¹Z
        gram, gram_derivatives = columns.T @ solved, -solved.T @ products
        logdet = _logdet(pivots, 1 / xp.maximum(precision * matrix.diagonal(), 1))

        # Average information, ½ (∂K α)' P (∂K α), where P is K⁻¹ with the trend projected out.
        regular_gram = xp.where(xp.isnan(logdet), np.eye(len(gram)), with_ridge(gram, ridge))
        weights = residual_weights(regular_gram, rank)
        working = products @ weights  # the working variates ∂K α, with α = K⁻¹r
        half = working @ triangle @ working.T
        information = half + half.T - (working * precision) @ working.T
        if rank:
            explained = (gram_derivatives @ weights)[:, :rank]
            information -= explained @ xp.linalg.solve(regular_gram[:rank, :rank], explained.T)
        return Linearisation(
            Moments(logdet, gram), Moments(xp.array(traces), gram_derivatives), information / 2
        )

    def inverse_root(self, values: Floats) -> Floats:
        matrix = (np if self.use_lapack else jnp).asarray(self.matrix(values))
        real = matrix[: self.count, : self.count]
        return np.asarray(linalg.inverse_factor(real, use_lapack=self.use_lapack))

    def varying_noise(self, values: Floats) -> Callable[[Floats], Inverse]:
        xp, real = np if self.use_lapack else jnp, np.s_[: self.count]
        noiseless = xp.asarray(replace(self, noise=0 * self.noise).matrix(values))[real, real]

        def invert(noise: Floats) -> Inverse:
            matrix = noiseless + xp.diag(noise)
            root = np.asarray(linalg.inverse_factor(matrix, use_lapack=self.use_lapack))
            diagonal = column_products(root)
            logdet = float(_logdet(1 / root.diagonal(), 1 / (diagonal * matrix.diagonal())))

            def solve(columns: Floats) -> tuple[Floats, Moments]:
                whitened = root @ columns
                return root.T @ whitened, Moments(logdet, whitened.T @ whitened)

            return Inverse(diagonal, solve)

        return invert

    def condition(self, values: Array, noise: Array, columns: Array, rows: Any) -> Conditional:
        """Condition the values at ``rows`` on noisy observations. This can be traced.

        The first ``len(noise)`` sites are observed, with ``noise`` added to their variances.
        """
        noiseless = self.matrix(values)[: len(noise), : len(noise)]
        factor = linalg.cholesky(noiseless + jnp.diag(noise))
        columns = jnp.where(self._real[: len(noise), None], columns, 0)
        solved = solve_triangular(factor, jnp.hstack([columns, noiseless[:, rows]]), lower=True)
        whitened, cross = jnp.split(solved, [columns.shape[1]], axis=1)
        logdet = 2 * jnp.log(factor.diagonal()).sum()
        return Conditional(logdet, whitened, cross, noiseless[rows][:, rows] - cross.T @ cross)

    def smoothing(self, values: Array, noise: Array) -> Smoothing:
        """As ``condition`` on all the rows, for a few draws at a fifth of the work."""
        matrix = self.matrix(values)[: len(noise), : len(noise)]
        return Smoothing(noise, linalg.cholesky(matrix), linalg.cholesky(matrix + jnp.diag(noise)))

    def interpolator(self, values: Floats, columns: Floats) -> Interpolator:
        root = linalg.inverse_factor(self.matrix(values), use_lapack=self.use_lapack)
        xp = namespace(root)
        whitened = (root @ columns) * (np.arange(self.size) < self.count)[:, None]
        solved, gram = root.T @ whitened, np.asarray(whitened.T @ whitened)
        height = max(256, power_of_two(_CACHE_CELLS // self.size)) if self.use_lapack else 16_384

        def interpolate(targets: Locations, support: Floats | None) -> Interpolation:
            fitted, variance = np.empty((targets.size, columns.shape[1])), np.empty(targets.size)
            length = height if targets.size > 256 else 256
            if targets.support is not None:
                length = AREAS_AT_ONCE

            def fill(rows: slice) -> None:
                part = targets.take(rows)
                cross, prior = map(xp.asarray, self._cross(values, part.padded(length), support))
                cross, prior = cross[: part.size], prior[: part.size]
                fitted[rows] = cross @ solved
                variance[rows] = prior - linalg.explained_variance(
                    root[: self.count, : self.count], cross
                )

            with linalg.threads_for(0):
                list(in_threads(fill, chunks(targets.size, length)))
            return Interpolation(fitted, variance, gram)

        return interpolate

    @checked
    @jax.jit
    def _cross(self, values: Array, targets: Locations, support: Array) -> tuple[Array, Array]:
        process = self.process(values)
        cross = process.covariance(self.sites.as_columns(), targets.as_rows().over(support))
        return cross, process.variance(targets.over(support))
