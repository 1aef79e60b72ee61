"""Vecchia's approximation: each block of sites is conditioned on a few earlier ones.

    p(y) ≈ Π p(y[block] | y[its earlier neighbours])

This is the grouped form (Guinness 2018) of Vecchia's (1988) likelihood, with the gradient and the
Fisher information found in the same pass (Guinness 2019), all as cited in GpGp's manual. It implies
a sparse triangular ``L⁻¹``. The blocks come from ``ordering``.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from mbgeo.arrays import Array, Floats, Ints, bucket, pad
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.process import Process
from mbgeo.parallel import collect, in_turn
from mbgeo.solvers import batched, linalg
from mbgeo.solvers.base import (
    SINGULAR,
    Interpolator,
    Inverse,
    Linearisation,
    Moments,
    Solver,
    with_ridge,
)
from mbgeo.solvers.cells import Cells
from mbgeo.solvers.low_rank import Effects, LowRank
from mbgeo.solvers.multiscale import MultiscaleInterpolator
from mbgeo.solvers.neighbourhood import SearchSpace
from mbgeo.solvers.ordering import make_blocks
from mbgeo.solvers.regression import residual_weights
from mbgeo.solvers.smoothing import Smoother, surrounding_blocks

_PILOT_SITES = 6000


def block_shape(neighbors: int, fewest_members: int) -> tuple[int, int]:
    """The members of a block, and the earlier sites that they share."""
    return int(np.clip(round(neighbors * 24 / 30), fewest_members, 64)), round(neighbors * 80 / 30)


def _strata_apart(process: Process, sites: Locations) -> Ints | None:
    """Those that are independent, as several variables are not."""
    return None if process.is_coregionalised else sites.stratum


def _coarse_batches(batches: int) -> int:
    return batches // 20 + 1


class Factor(NamedTuple):
    """A batch of blocks, factorised."""

    sites: Locations
    noise: Array
    real: Array
    loadings: Array  # of the low-rank part, which the factor leaves out
    lower: Array
    logdet: Array


class Sums(NamedTuple):
    """Over blocks. Fisher's information comes from their conditional variances and means."""

    moments: Moments
    derivatives: Moments
    of_variance: Array
    of_mean: Array  # for each pair of parameters, and of columns


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BlockVecchia(Solver):
    """``blocks`` is ``(batches, blocks, neighbours + members)``, and each batch has a weight.

    The weights are 1, or 0 for padding. A pilot weighs up a few batches and skips the rest.
    """

    order: Array
    blocks: Array
    weights: Array
    slots: Array  # where each site lies among the members of all blocks
    metric: Array  # the parameter vector whose anisotropy chose the blocks
    spacing: float  # at which nested terms blended their anisotropies
    members: int = field(metadata={"static": True})
    neighbors: int = field(metadata={"static": True})
    low_rank: LowRank  # which ``FullScale`` adds back

    @classmethod
    def over(
        cls,
        process: Process,
        sites: Locations,
        noise: Floats,
        neighbors: int,
        metric: Floats,
        spacing: float,
        fewest_members: int = 2,
        **more: Any,
    ) -> Self:
        """Blocks as accurate as ``neighbors`` for each site, under the anisotropy in ``metric``."""
        place = partial(
            process.structure.unflatten(metric.tolist()).isotropic, sites, spacing=spacing
        )
        apart = 0.0 if sites.stratum is None else 2 * float(np.linalg.norm(np.ptp(place(), axis=0)))
        points = place(apart)
        members, shared = block_shape(neighbors, fewest_members)
        shared = min(shared, len(points))
        order, blocks = make_blocks(points, members, shared, _strata_apart(process, sites))
        width = max(shared + members, 4 * fewest_members)
        batch = min(batched.batch_size(width), bucket(len(blocks)) // 4)
        batches = -(-len(blocks) // batch)
        # Past the coarse blocks, any batch is a random sample.
        np.random.default_rng(0).shuffle(blocks[_coarse_batches(batches) * batch :])
        capacity = bucket(8 * batches + 8) // 8
        blocks = pad(blocks, capacity * batch, -1).astype(np.int32)
        slots, placed = np.zeros(bucket(len(points)), dtype=np.int32), blocks[:, shared:].ravel()
        slots[placed[placed >= 0]] = np.flatnonzero(placed >= 0)
        return cls.of(
            process,
            sites,
            noise,
            order=pad(order, len(slots)),
            blocks=jax.device_put(blocks.reshape(capacity, batch, -1)),
            weights=1.0 * (np.arange(capacity) < batches),
            slots=slots,
            metric=metric,
            spacing=spacing,
            members=members,
            neighbors=neighbors,
            **more,
        )

    def with_neighbors(self, neighbors: int, fewest_members: int) -> Self:
        real, process = np.s_[: self.count], self.process(self.metric.tolist())
        arguments = self.sites.take(real), self.noise[real], neighbors, self.metric, self.spacing
        new = BlockVecchia.over(process, *arguments, fewest_members, low_rank=self.low_rank)
        layout = ("order", "blocks", "weights", "slots", "members", "neighbors")
        return replace(self, **{name: getattr(new, name) for name in layout})

    def describe(self) -> str:
        return f"Vecchia approximation, {self.neighbors} neighbours"

    def threads(self) -> AbstractContextManager[Any]:
        return linalg.threads_for(self.blocks.shape[-1])

    def pilot(self) -> "BlockVecchia | None":
        """A part of the blocks, weighted to estimate the likelihood of them all.

        The few coarse blocks say the most about the range, so it has all of those.
        """
        is_member = np.asarray(self.blocks)[..., -self.members :] >= 0
        sizes = is_member.sum(axis=(1, 2)) * (self.weights > 0)
        if sizes.sum() < 3 * _PILOT_SITES or self.weights.max() > 1:
            return None
        kept = np.cumsum(sizes) - sizes < max(sizes.sum() / 10, _PILOT_SITES)
        coarse = _coarse_batches(int(np.count_nonzero(sizes)))
        kept[: coarse + 1] = True
        if self.low_rank.width:  # its effects would take unequally weighted noise for signal
            coarse = 0
        weights = kept * sizes[coarse:].sum() / sizes[coarse:][kept[coarse:]].sum()
        weights[:coarse] = 1
        return replace(self, weights=weights)

    def _each_batch(self, function: Callable[[Array, Array], Any]) -> Any:
        """Stack ``function(blocks, weight)`` over the batches, with zeros for those left out."""
        shapes = jax.eval_shape(function := jax.jit(function), self.blocks[0], self.weights[0])

        def skip(blocks: Array, weight: Array) -> Any:
            return jax.tree.map(jnp.zeros_like, shapes)

        return jax.lax.map(
            lambda batch: jax.lax.cond(batch[1] > 0, function, skip, *batch),
            (self.blocks, self.weights),
        )

    def _sum_over_batches(self, function: Callable[[Array], Any]) -> Any:
        """The weighted sum of ``function(blocks)``."""
        shapes = jax.eval_shape(function := jax.jit(function), self.blocks[0])

        def add(total: Any, blocks: Array, weight: Array) -> Any:
            return jax.tree.map(lambda old, new: old + weight * new, total, function(blocks))

        def step(total: Any, batch: tuple[Array, Array]) -> tuple[Any, None]:
            return jax.lax.cond(batch[1] > 0, add, lambda total, *_: total, total, *batch), None

        zeros = jax.tree.map(jnp.zeros_like, shapes)
        return jax.lax.scan(step, zeros, (self.blocks, self.weights))[0]

    def _factorise(self, process: Process, blocks: Array, low_rank: LowRank) -> Factor:
        real, index = blocks >= 0, jnp.maximum(blocks, 0)
        sites, noise = self.sites.take(index), self.noise[index]
        loadings = jnp.where(real[..., None], low_rank.loadings(process, sites), 0.0)
        lower = linalg.cholesky(batched.covariances(self, process, sites, noise, real, loadings))
        pivots = jnp.diagonal(lower, axis1=1, axis2=2)
        total = jnp.where(real, process.variance(sites) + self.diagonal(process, sites, noise), 0)
        logs = jnp.log(jnp.where(pivots**2 > SINGULAR * total, pivots, jnp.nan)[:, -self.members :])
        return Factor(sites, noise, real, loadings, lower, 2 * logs.sum())

    def _gathered(self, factor: Factor, blocks: Array, columns: Array) -> Array:
        """Each block's part of each column, as a row."""
        return jnp.where(factor.real[:, None], columns[jnp.maximum(blocks, 0)].mT, 0)

    def _member_rows(self, factor: Factor) -> Array:
        """Unit vectors for the real members of each block."""
        width = factor.real.shape[1]
        return jnp.eye(width)[-self.members :] * factor.real[:, None]

    @in_turn
    @jax.jit
    def whiten(self, values: Array, columns: Array) -> tuple[Array, Array]:
        process = self.process(values)

        def batch(blocks: Array, weight: Array) -> tuple[Array, Array]:
            factor = self._factorise(process, blocks, self.low_rank)
            whitened = batched.solve(factor.lower, self._gathered(factor, blocks, columns))
            return weight * factor.logdet, jnp.sqrt(weight) * whitened[..., -self.members :].mT

        logdets, whitened = self._each_batch(batch)
        real = jnp.arange(self.size)[:, None] < self.count
        return logdets.sum(), jnp.where(real, whitened.reshape(-1, columns.shape[1])[self.slots], 0)

    @in_turn
    @partial(jax.jit, static_argnames=("rank", "free"))
    def linearise(
        self, values: Array, columns: Array, rank: int, free: tuple[int, ...], ridge: Array = None
    ) -> Linearisation:
        def batch(blocks: Array) -> Sums:
            factor = self._factorise(self.process(values), blocks, self.low_rank)

            def changes(rows: Array) -> list[Array]:
                return [self._change(values, index, factor, rows) for index in free]

            gathered = self._gathered(factor, blocks, columns)
            return self._sums(factor, gathered, columns.shape[1], changes)[0]

        sums = self._sum_over_batches(batch)
        weights = residual_weights(with_ridge(sums.moments.gram, ridge), rank)
        information = self._information(sums, weights)
        return Linearisation(sums.moments, sums.derivatives, information)

    def _change(self, values: Array, index: int, factor: Factor, rows: Array) -> Array:
        """``B ∂K`` in one parameter, where B is the members' ``rows`` of a block's ``L⁻¹``."""
        sites = factor.sites
        diagonal = self.partial(lambda p: self.diagonal(p, sites, factor.noise), values, index)
        change = rows * diagonal[:, None]
        if self.is_in_field(index):
            change += rows @ self.partial(
                lambda p: p.covariance(sites.as_rows(), sites.as_columns()), values, index
            )
        return change

    def _sums(
        self, factor: Factor, sides: Array, count: int, changes: Callable[[Array], list[Array]]
    ) -> tuple[Sums, Array, Array]:
        """Every derivative follows from the ``changes``, which are ``B ∂K`` as a function of B.

        The result has the sums for the first ``count`` columns in ``sides``, and their whitened
        values. For any further ones it has the term that multiplies those in the derivative.
        """
        members, (batch, width) = self.members, factor.real.shape
        whitened = batched.solve(factor.lower, sides)
        errors = whitened[:, :count, -members:]
        # The neighbours' kriging weights on each column, plus half of the members' own part.
        halved = whitened * np.r_[np.ones(width - members), np.full(members, 0.5)]
        sides = jnp.concatenate([self._member_rows(factor), halved], axis=1)
        solved = batched.solve(factor.lower, sides, transposed=True)
        products = [batched.inner(change, solved) for change in changes(solved[:, :members])]
        stacked = jnp.array(products).reshape(len(products), batch, members, sides.shape[1])
        own, on_columns, further = jnp.split(stacked, [members, members + count], axis=-1)
        half = jnp.einsum("bci,kbid->kcd", errors, on_columns)
        given = on_columns - jnp.einsum("kbij,bcj->kbic", own, errors) / 2
        sums = Sums(
            Moments(factor.logdet, jnp.einsum("bci,bdi->cd", errors, errors)),
            Moments(jnp.einsum("kbii->k", own), -half - half.mT),
            of_variance=jnp.einsum("kbij,lbij->kl", own, own) / 2,
            of_mean=jnp.einsum("kbic,lbid->klcd", given, given),
        )
        return sums, errors, further

    def _information(self, sums: Sums, weights: Array) -> Array:
        """Along the overall scale this is the observed information, as the dense solver's is."""
        moments, derivatives, of_variance, of_mean = sums
        squares = weights @ moments.gram @ weights
        d_squares = derivatives.gram @ weights @ weights
        centred = of_variance - jnp.outer(derivatives.logdet, derivatives.logdet) / (2 * self.count)
        along_scale = jnp.outer(d_squares, d_squares) / (2 * squares)
        return centred * squares / self.count + of_mean @ weights @ weights + along_scale

    def low_rank_at(self, values: Floats) -> LowRank:
        if self.low_rank.knots is None:
            return self.low_rank
        return _low_rank_at(self.low_rank, self.process(values.tolist()))

    @in_turn
    @jax.jit
    def inverse_rows(self, values: Array, low_rank: LowRank, blocks: Array) -> Array:
        factor = self._factorise(self.process(values), blocks, low_rank)
        return batched.solve(factor.lower, self._member_rows(factor), transposed=True)

    def _ordered_root(self, values: Floats) -> Any:
        """The sparse ``L⁻¹``, which is lower triangular with the sites in ``order``."""
        batches = np.asarray(self.blocks)[self.weights > 0]
        entries = np.empty((batches[..., 0].size * self.members, batches.shape[-1]))
        solver, low_rank = jax.device_put(self), self.low_rank_at(values)
        found = collect(solver.inverse_rows(values, low_rank, blocks) for blocks in batches)
        for part, rows in zip(np.split(entries, len(batches)), found, strict=True):
            part[:] = rows.reshape(part.shape)
        order = self.order[: self.count]
        position = np.argsort(order).astype(np.int32)
        index = np.repeat(position[batches.reshape(-1, batches.shape[-1])], self.members, axis=0)
        pointers = np.arange(len(entries) + 1) * entries.shape[1]
        root = sparse.csr_array(
            (entries.ravel(), index.ravel(), pointers), (len(entries), self.count)
        )
        root.eliminate_zeros()
        return root[self.slots[order]]

    def colour(self, values: Floats, normals: Floats) -> Floats:
        from scipy.sparse.linalg import spsolve_triangular

        root, order = self._ordered_root(values), self.order[: self.count]
        if not np.isfinite(root.data).all():
            return np.full_like(normals, np.nan)
        return spsolve_triangular(root, normals[order], overwrite_A=True)[np.argsort(order)]

    def decorrelate(self, values: Floats, columns: Floats) -> Floats:
        """Each row's error given the rows before it, which run from coarse to fine."""
        return (self.inverse_root(values) @ columns[: self.count])[
            np.argsort(self.order[: self.count])
        ]

    def inverse_root(self, values: Floats) -> Any:
        root = self._ordered_root(values)
        root.indices, root.has_sorted_indices = self.order[root.indices].astype(np.int32), False
        return root.tocsc()

    @cached_property
    def _surroundings(self) -> Ints:
        points = SearchSpace(self, self.metric, self.spacing).sites
        sites, neighbours = (
            self.sites.take(np.s_[: self.count]),
            self.blocks.shape[-1] - self.members,
        )
        strata = _strata_apart(self.process(self.metric.tolist()), sites)
        return surrounding_blocks(points, self.members, neighbours, strata)

    def _smoother(self, noise: Floats, values: Floats) -> Smoother:
        solver, low_rank = replace(self.plain, noise=noise), self.low_rank_at(values)
        return Smoother(solver, values, low_rank, self._surroundings, self.members)

    def varying_noise(self, values: Floats) -> Callable[[Floats], Inverse]:
        def invert(noise: Floats) -> Inverse:
            solver = replace(self, noise=pad(noise, self.size, 0))
            smoother = self._smoother(solver.noise, values)

            def solve(columns: Floats) -> tuple[Floats, Moments]:
                logdet, whitened = map(
                    np.asarray, solver.whiten(values, pad(columns, self.size, 0))
                )
                return smoother.apply(columns), Moments(logdet, whitened.T @ whitened)

            return Inverse(smoother.diagonal, solve)

        return invert

    @property
    def plain(self) -> Solver:
        return Solver(self.structure, self.sites, self.noise, self.count, self.jitter)

    def cells(self, values: Floats, neighbors: int) -> Cells:
        """The neighbourhoods of predictions."""
        space = SearchSpace(self, values, self.spacing)
        return Cells(space, self.order[: self.count], neighbors, along_rims=False)

    def multiscale(
        self,
        values: Floats,
        columns: Floats,
        gram: Floats,
        neighbors: int,
        effects: Effects | None = None,
    ) -> Interpolator:
        effects = effects or Effects.none(columns.shape[1])
        cells = self.cells(values, neighbors)
        return MultiscaleInterpolator(self.plain, values, columns, gram, cells, effects)


_low_rank_at = jax.jit(LowRank.at)
