"""Vecchia's approximation beside a low-rank part, which is known as the full-scale approximation.

Near sites cannot average out noise over a long range, nor see the levels of a scattered grouping.
So the covariance is split into ``UU'`` (see ``low_rank``) and a residual R, which Vecchia's method
approximates well. With the effects' covariance given the data, ``A = (I + U'R⁻¹U)⁻¹``, Woodbury's
identity joins the two exactly:

    K⁻¹ = R⁻¹ - R⁻¹U A U'R⁻¹,    log|K| = log|R| - log|A|

That is the method of Gyger, Furrer and Sigrist (2026), as cited in GPBoost's manual.
Likelihoods and maps compute U block by block, so that their memory does not grow with its width.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Floats, chunks, namespace, pad
from mbgeo.kernels.process import Process
from mbgeo.parallel import collect, in_turn
from mbgeo.solvers import batched, linalg
from mbgeo.solvers.base import Interpolator, Inverse, Linearisation, Moments, Precision, with_ridge
from mbgeo.solvers.low_rank import Effects, LowRank
from mbgeo.solvers.regression import residual_weights
from mbgeo.solvers.vecchia import BlockVecchia, Factor

_ROWS_AT_ONCE = 2048


def _integrated(moments: Moments, width: int) -> tuple[Moments, Array, Array]:
    """From the moments of ``[U, columns]`` under R: the columns' under K, their effects, and A."""
    xp = namespace(moments.gram)
    gram = xp.nan_to_num(moments.gram)
    factor = xp.linalg.cholesky(np.eye(width) + gram[:width, :width])
    root = linalg.invert_lower(factor) if xp is jnp else np.linalg.inv(factor)
    explained = root @ gram[:width, width:]
    logdet = moments.logdet + 2 * xp.log(factor.diagonal()).sum()
    left = gram[width:, width:] - explained.T @ explained
    return Moments(logdet, left), root.T @ explained, root.T @ root


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FullScale(BlockVecchia):
    """The inherited blocks are those of R. With no low-rank columns, R is K."""

    def describe(self) -> str:
        knots = f" and {self.low_rank.rank} knots" if self.low_rank.rank else ""
        return super().describe() + knots

    def _loaded(self, process: Process, low_rank: LowRank, blocks: Array, columns: Array) -> Any:
        """A batch's factor, its members' rows B of ``L⁻¹``, and its rows of the columns."""
        factor = self._factorise(process, blocks, low_rank)
        rows = batched.solve(factor.lower, self._member_rows(factor), transposed=True)
        return factor, rows, self._gathered(factor, blocks, columns)

    @in_turn
    @jax.jit
    def beside(self, values: Array, columns: Array) -> tuple[LowRank, Moments]:
        """The low-rank part at these parameters, and the moments of ``[U, columns]`` under R."""
        process = self.process(values)
        low_rank = self.low_rank.at(process)

        def batch(blocks: Array) -> Moments:
            factor, rows, gathered = self._loaded(process, low_rank, blocks, columns)
            parts = [rows @ factor.loadings, batched.inner(rows, gathered)]
            whitened = jnp.concatenate(parts, axis=2).reshape(-1, low_rank.width + columns.shape[1])
            return Moments(factor.logdet, whitened.T @ whitened)

        return low_rank, self._unweighted(self._sum_over_batches(batch))

    def _unweighted(self, sums: Any) -> Any:
        """A pilot's effects are those of its own rows. Only its whole likelihood is weighted up."""
        return jax.tree.map(lambda part: part / self.weights.max(), sums)

    def _weighted(self, sums: Any) -> Any:
        return jax.tree.map(lambda part: part * self.weights.max(), sums)

    def whiten(self, values: Array, columns: Array) -> tuple[Array, Array]:
        if not self.low_rank.width:
            return super().whiten(values, columns)
        return self._whiten(values, columns)

    @in_turn
    @jax.jit
    def _whiten(self, values: Array, columns: Array) -> tuple[Array, Array]:
        """A root of the Gram matrix. A ridge the size of its rounding keeps that regular."""
        beside, width = self.beside(values, columns)[1], self.low_rank.width
        logdet, gram = self._weighted(_integrated(beside, width)[0])
        sizes = self._weighted(beside.gram.diagonal()[width:])
        rounding = 1e-15 * (len(gram) + 10) * sizes + 1e-300
        return logdet, jnp.linalg.cholesky(gram + jnp.diag(rounding)).T

    def linearise(
        self, values: Array, columns: Array, rank: int, free: tuple[int, ...], ridge: Array = None
    ) -> Linearisation:
        if not self.low_rank.width:
            return super().linearise(values, columns, rank, free, ridge)
        return self._linearise(values, columns, self.beside(values, columns), ridge, rank, free)

    @in_turn
    @partial(jax.jit, static_argnames=("rank", "free"))
    def _linearise(
        self,
        values: Array,
        columns: Array,
        beside: tuple[LowRank, Moments],
        ridge: Array,
        rank: int,
        free: tuple[int, ...],
    ) -> Linearisation:
        """With x the columns less U times their effects a, and ``G = ∂U``:

        ∂(Z'K⁻¹Z) = x' ∂R⁻¹ x - x'R⁻¹Ga - a'G'R⁻¹x
        ∂log|K| = ∂log|R| + tr(A U' ∂R⁻¹ U) + 2 tr(A U'R⁻¹G)
        """
        (low_rank, under_residual), process, count = beside, self.process(values), columns.shape[1]
        moments, effects, covariance = _integrated(under_residual, low_rank.width)
        regular = jnp.where(jnp.isnan(moments.logdet), np.eye(count), moments.gram)
        weights = residual_weights(with_ridge(self._weighted(regular), ridge), rank)
        tangents = {i: self.partial(self.low_rank.at, values, i).whitener for i in free}

        def batch(blocks: Array) -> Any:
            factor, rows, gathered = self._loaded(process, low_rank, blocks, columns)
            loadings = factor.loadings
            whitened = rows @ loadings
            weighed = whitened @ covariance
            changes, moves = [], []
            for index in free:
                change, moved = self._change(values, index, factor, rows), 0 * whitened
                if self.is_in_field(index):
                    tangent = self._tangent(values, index, low_rank, tangents[index], factor)
                    moved = rows @ tangent
                    change -= batched.inner(moved, loadings) + batched.inner(whitened, tangent)
                changes.append(change)
                moves.append(moved)
            # These further columns, one for each member, give the trace over all those of U.
            sides = [gathered - (loadings @ effects).mT, batched.inner(weighed, loadings)]
            sums, errors, further = self._sums(
                factor, jnp.concatenate(sides, axis=1), count, lambda rows: changes
            )
            moved = jnp.array(moves).reshape(len(free), *whitened.shape)  # BG
            shifts = moved @ effects
            shift = shifts @ weights
            return sums, {
                "trace": jnp.einsum("kbir,bir->k", moved, weighed) - jnp.einsum("kbii->k", further),
                "half": jnp.einsum("bci,kbid->kcd", errors, shifts),
                "hh": jnp.einsum("kbi,lbi->kl", shift, shift),
                "Uh": jnp.einsum("kbi,bir->kr", shift, whitened),
                "g": jnp.einsum("kbir,bi->kr", moved, jnp.einsum("bci,c->bi", errors, weights)),
            }

        sums, more = self._sum_over_batches(batch)
        derivatives = Moments(
            sums.derivatives.logdet + 2 * more["trace"],
            sums.derivatives.gram - more["half"] - more["half"].mT,
        )
        # The average information of UU', whose working variates are h + Ug = Ga + UG'α.
        squares, across, g = self._unweighted((more["hh"], more["Uh"], more["g"]))
        known = under_residual.gram[: low_rank.width, : low_rank.width] @ covariance  # I - A
        cross = g @ covariance @ across.T
        of_low_rank = squares - across @ covariance @ across.T + cross + cross.T + g @ known @ g.T
        information = self._information(sums, weights) + self._weighted(of_low_rank / 2)
        return Linearisation(self._weighted(moments), derivatives, information)

    def _tangent(
        self, values: Array, index: int, low_rank: LowRank, of_whitener: Array, factor: Factor
    ) -> Array:
        """``∂U`` in one parameter, given the whitener's derivative."""

        def loadings(value: Array, whitener: Array) -> Array:
            process = self.process([*values[:index], value, *values[index + 1 :]])
            return replace(low_rank, whitener=whitener).loadings(process, factor.sites)

        tangent = jax.jvp(loadings, (values[index], low_rank.whitener), (jnp.ones(()), of_whitener))
        return jnp.where(factor.real[..., None], tangent[1], 0.0)

    def _all_loadings(self, values: Floats) -> Floats:
        """U, whole."""
        low_rank, found = self.low_rank_at(values), np.empty((self.count, self.low_rank.width))
        parts = list(chunks(self.count, _ROWS_AT_ONCE))
        sites = (self.sites.take(rows).padded(_ROWS_AT_ONCE) for rows in parts)
        calls = (_loadings(self.process(values.tolist()), low_rank, part) for part in sites)
        for rows, part in zip(parts, collect(calls), strict=True):
            found[rows] = part[: rows.stop - rows.start]
        return found

    def colour(self, values: Floats, normals: Floats) -> Floats:
        """With ``T = L⁻¹U`` and ``CC' = I + T'T``, a root of K is ``L (I + T (C + I)⁻¹ T')``."""
        if not self.low_rank.width:
            return super().colour(values, normals)
        whitened, middle = self._low_rank_root(values)
        shares = np.linalg.solve(middle, whitened.T @ normals)
        return super().colour(values, normals + whitened @ shares)

    def decorrelate(self, values: Floats, columns: Floats) -> Floats:
        """The inverse of ``colour``."""
        found = super().decorrelate(values, columns)
        if not self.low_rank.width:
            return found
        whitened, middle = self._low_rank_root(values)
        return found - whitened @ np.linalg.solve(
            middle + whitened.T @ whitened, whitened.T @ found
        )

    def _low_rank_root(self, values: Floats) -> tuple[Floats, Floats]:
        """T and ``C + I``."""
        whitened = np.nan_to_num(super().decorrelate(values, self._all_loadings(values)))
        identity = np.eye(self.low_rank.width)
        return whitened, np.linalg.cholesky(identity + whitened.T @ whitened) + identity

    def inverse(self, values: Floats) -> Precision:
        root = self.inverse_root(values)
        if not self.low_rank.width:
            return Precision(root)
        whitened = root @ self._all_loadings(values)
        covariance = _integrated(Moments(0.0, whitened.T @ whitened), self.low_rank.width)[2]
        return Precision(root, root.T @ whitened, covariance)

    def varying_noise(self, values: Floats) -> Callable[[Floats], Inverse]:
        if not (width := self.low_rank.width):
            return super().varying_noise(values)
        loadings = self._all_loadings(values)

        def invert(noise: Floats) -> Inverse:
            solver = replace(self, noise=pad(noise, self.size, 0))
            smoother = self._smoother(solver.noise, values)
            lacking = smoother.apply(loadings)  # R⁻¹U
            gram = loadings.T @ lacking
            covariance = _integrated(Moments(0.0, (gram + gram.T) / 2), width)[2]

            def solve(columns: Floats) -> tuple[Floats, Moments]:
                beside = solver.beside(values, pad(columns, self.size, 0))[1]
                moments, effects, _ = _integrated(jax.tree.map(np.asarray, beside), width)
                return smoother.apply(columns) - lacking @ effects, moments

            return Inverse(smoother.diagonal - np.vecdot(lacking @ covariance, lacking), solve)

        return invert

    def interpolator(self, values: Floats, columns: Floats) -> Interpolator:
        return self.interpolator_with(values, columns, self.neighbors, self.low_rank.rank)

    def interpolator_with(
        self, values: Floats, columns: Floats, neighbors: int, rank: int
    ) -> Interpolator:
        """Each cell kriges what the intercepts and the first ``rank`` knots leave."""
        if not self.low_rank.width:
            whitened = np.asarray(self.whiten(values, columns)[1])
            return self.multiscale(values, columns, whitened.T @ whitened, neighbors)
        low_rank, beside = jax.tree.map(np.asarray, self.beside(values, columns))
        moments, *posterior = _integrated(beside, low_rank.width)
        effects = Effects(low_rank, *posterior).leading(rank)
        return self.multiscale(values, columns, moments.gram, neighbors, effects)


@jax.jit
def _loadings(process: Process, low_rank: LowRank, locations: Any) -> Array:
    return low_rank.loadings(process, locations)
