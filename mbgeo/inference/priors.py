"""The joint prior of the free parameters, on the unbounded scale where NUTS moves."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from mbgeo.arrays import Array, Floats, chunks, namespace, pad
from mbgeo.errors import ModelError
from mbgeo.inference.space import Ellipse, Space, ellipses, from_log_metric, to_log_metric
from mbgeo.kernels.anisotropy import nearest_axis
from mbgeo.kernels.parameters import Kind

_LOG_METRIC_SD = 0.7
_BATCH = 512


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Prior:
    """Independent distributions, each cut to an interval, for the draws behind the parameters.

    Under default priors, as in ``Space``, an anisotropy is drawn as its log metric and a variance
    in a unit that follows any free exponent. A user's prior is on the parameter itself.
    """

    distributions: tuple[Any, ...]
    lower: Array
    upper: Array
    couplings: Array
    typical: Array
    near: Array  # a rough estimate, which puts the seam of an angle out of the way
    free: tuple[int, ...] = field(metadata={"static": True})
    bounded: tuple[tuple[bool, bool], ...] = field(metadata={"static": True})
    ellipses: tuple[Ellipse, ...] = field(metadata={"static": True})
    angles: tuple[int, ...] = field(metadata={"static": True})  # that are in no ellipse
    wrapped: tuple[int, ...] = field(metadata={"static": True})  # those that may take any axis

    @classmethod
    def of(cls, space: Space, near: Floats) -> "Prior":
        import numpyro.distributions as dist

        process, near = space.process, near.copy()
        own = [slot.setting.prior is not None or slot.setting.is_bounded for slot in space.slots]
        metrics = ellipses(process, set(space.free[own].tolist()))
        in_metric = {k for ellipse in metrics for k in (ellipse.angle, ellipse.ratio)}
        distributions, limits = [], []
        for k, slot in enumerate(space.slots):
            if k in in_metric:
                distribution, lower, upper = dist.Normal(0.0, _LOG_METRIC_SD), -np.inf, np.inf
            else:
                distribution = slot.setting.prior or _default(space, k)
                lower, upper = _overlap(
                    slot.role.valid, slot.setting.within(-np.inf, np.inf), _support(distribution)
                )
            if slot.role.kind is Kind.ANGLE and k not in in_metric and upper - lower < 180:
                near[space.free[k]] = nearest_axis(near[space.free[k]], (lower + upper) / 2)
            if not lower < upper:
                raise ModelError(f"The prior of {slot.name} has no mass on its valid values.")
            distributions.append(distribution)
            limits.append((lower, upper))
        angles = [
            k
            for k, slot in enumerate(space.slots)
            if slot.role.kind is Kind.ANGLE and k not in in_metric
        ]
        least, most = np.array(limits, dtype=float).reshape(-1, 2).T
        return cls(
            tuple(distributions),
            least,
            most,
            np.where(np.array(own, dtype=bool)[:, None], 0, space.couplings),
            space.typical,
            near[space.free],
            process.free,
            tuple((bool(np.isfinite(a)), bool(np.isfinite(b))) for a, b in limits),
            tuple(metrics),
            tuple(angles),
            tuple(k for k in angles if most[k] - least[k] >= 180),
        )

    def transform(self, point: Array) -> tuple[Array, Array]:
        """The parameter vector at an unbounded point, and the point's log density."""
        draws, density = [], jnp.zeros(())
        if not self.free:
            return self.typical, density
        for k, (distribution, bounded) in enumerate(
            zip(self.distributions, self.bounded, strict=True)
        ):
            z, lower, upper = point[k], self.lower[k], self.upper[k]
            if k in self.wrapped:
                bounded, lower, upper = (True, True), self.near[k] - 90, self.near[k] + 90
            if all(bounded):
                draw = lower + (upper - lower) * jax.nn.sigmoid(z)
                density += jnp.log(upper - lower) - jax.nn.softplus(z) - jax.nn.softplus(-z)
            elif any(bounded):
                draw = lower + jnp.exp(z) if bounded[0] else upper - jnp.exp(z)
                density += z
            else:
                draw = z
            density += self._axial(k, draw) if k in self.wrapped else distribution.log_prob(draw)
            draws.append(draw)
        return self._assemble(draws), density

    def _axial(self, k: int, angle: Array) -> Array:
        """The log density of an axis: that of all the angles that name it."""
        copies = angle + 180 * np.arange(-4, 5)
        valid = (copies > self.lower[k]) & (copies < self.upper[k])
        inside = jnp.where(valid, copies, jnp.clip(0.0, self.lower[k] + 1, self.upper[k] - 1))
        return jax.nn.logsumexp(self.distributions[k].log_prob(inside), where=valid)

    def of_axes(self, k: int, angles: Floats) -> Floats:
        """The log density of each of some axes, under the prior of a wrapped angle."""
        return np.asarray(jax.vmap(lambda angle: self._axial(k, angle))(angles))

    def transform_all(self, points: Floats) -> tuple[Floats, Floats]:
        parts = [
            _transform_all(self, pad(points[rows], _BATCH)) for rows in chunks(len(points), _BATCH)
        ]
        values, density = (np.concatenate(part)[: len(points)] for part in zip(*parts, strict=True))
        return values, density

    def _assemble(self, draws: list[Array]) -> Array:
        xp = namespace(*draws)
        for angle, ratio, length in self.ellipses:
            draws[angle], stretch = from_log_metric(draws[angle], draws[ratio])
            draws[ratio] = xp.exp(-stretch)
            if length is not None:
                draws[length] = draws[length] * xp.exp(stretch / 2)
        free = xp.stack(draws, axis=-1)
        free = free * xp.exp((free[..., None, :] * self.couplings).sum(axis=-1))
        columns = [
            free[..., self.free.index(index)] if index in self.free else value + 0 * draws[0]
            for index, value in enumerate(self.typical)
        ]
        return xp.stack(columns, axis=-1)

    def _disassemble(self, free: Floats) -> tuple[Floats, Floats]:
        """Undo ``_assemble`` for rows of free values; and its log Jacobian, up to a constant."""
        draws, log_jacobian = free * np.exp(-(logs := free @ self.couplings.T)), logs.sum(axis=1)
        for angle, ratio, length in self.ellipses:
            stretch = -np.log(draws[:, ratio])
            draws[:, angle], draws[:, ratio] = to_log_metric(draws[:, angle], stretch)
            log_jacobian -= stretch + np.log(stretch)
            if length is not None:
                draws[:, length] *= np.exp(-stretch / 2)
                log_jacobian += stretch / 2
        return draws, log_jacobian

    def unbounded(self, values: Floats) -> tuple[Floats, Floats]:
        """Undo ``transform`` for many parameter vectors; and its log Jacobian. NaN is outside."""
        with np.errstate(all="ignore"):
            points, log_jacobian = self._disassemble(values[:, list(self.free)])
            for k, bounded in enumerate(self.bounded):
                draws, lower, upper = points[:, k], self.lower[k], self.upper[k]
                if k in self.wrapped:
                    bounded, lower, upper = (True, True), self.near[k] - 90, self.near[k] + 90
                if k in self.angles:
                    draws = nearest_axis(draws, (lower + upper) / 2)
                logs = [np.log(gap) for gap in compress((draws - lower, upper - draws), bounded)]
                if logs:
                    points[:, k] = logs[0] - sum(logs[1:])
                    log_jacobian += sum(logs)
        return points, log_jacobian

    def log_density(self, values: Floats) -> Floats:
        """On the scale of the parameters themselves, up to a constant."""
        points, log_jacobian = self.unbounded(values)
        return self.transform_all(points)[1] - log_jacobian

    def start(self, units: Floats) -> Floats:
        """An unbounded point close to the rough estimate, yet clear of every limit."""
        near = self.near.copy()
        for _, ratio, _ in self.ellipses:
            near[ratio] = np.clip(near[ratio], np.exp(-3), np.exp(-0.01))
        draws = self._disassemble(near[None])[0][0]
        for k, bounded in enumerate(self.bounded):
            above, below = draws[k] - self.lower[k], self.upper[k] - draws[k]
            if k in self.wrapped:
                draws[k] = 0
            elif all(bounded):
                draws[k] = special.logit(np.clip(above / (above + below), 1e-3, 1 - 1e-3))
            elif any(bounded):
                draws[k] = np.log(max(min(above, below), 1e-3 * units[k]))
        return draws

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Parameter vectors drawn from the prior, by rejection where it is truncated."""
        draws = []
        for distribution, lower, upper in zip(
            self.distributions, self.lower, self.upper, strict=True
        ):
            kept = np.empty(0)
            for _ in range(1000):
                key = jax.random.key(rng.integers(1 << 32))
                new = np.asarray(distribution.sample(key, (8 * _BATCH,)))
                if len(kept := np.r_[kept, new[(new > lower) & (new < upper)]]) >= count:
                    break
            else:
                raise ModelError(f"{describe(distribution)} has too little mass within its bounds.")
            draws.append(kept[:count])
        return self._assemble(draws) if draws else np.tile(self.typical, (count, 1))

    def descriptions(self, space: Space) -> dict[str, str]:
        """Each free parameter's prior, in words."""
        texts = []
        for k, distribution in enumerate(self.distributions):
            text = describe(distribution)
            if (self.lower[k], self.upper[k]) != _support(distribution):
                text += f" on ({self.lower[k]:.4g}, {self.upper[k]:.4g})"
            texts.append(
                text + (", in a unit that follows the exponent" * bool(self.couplings[k].any()))
            )
        for angle, ratio, length in self.ellipses:
            texts[angle] = "Uniform(0, 180)"
            texts[ratio] = f"-log(ratio) ~ Rayleigh({_LOG_METRIC_SD})"
            if length is not None:
                texts[length] += ", for the geometric mean of the axes"
        return {slot.name: text for slot, text in zip(space.slots, texts, strict=True)}


_transform_all = jax.jit(jax.vmap(Prior.transform, in_axes=(None, 0)))


def _default(space: Space, k: int) -> Any:
    import numpyro.distributions as dist

    slot, unit, scales = space.slots[k], float(space.unit[k]), space.scales.along(space.free[k])
    match slot.role.kind:
        case Kind.VARIANCE if slot.field == "smooth":
            return dist.LogNormal(float(np.log(unit)), 3.0)
        case Kind.VARIANCE:
            return dist.LogNormal(float(np.log(unit)), 1.5)
        case Kind.NUGGET:
            return dist.Exponential(1 / unit)
        case Kind.LENGTH:  # 95% of practical ranges lie from the spacing to twice the extent
            ends = np.log(
                np.array([scales.spacing, 2 * scales.extent]) / space.reaches[space.free[k]]
            )
            return dist.LogNormal(float(ends.mean()), float(max(np.ptp(ends) / 3.92, 0.5)))
        case Kind.SHAPE:
            centre, spread = slot.role.log_normal_prior
            return dist.LogNormal(centre + float(np.log(unit)), spread)
        case Kind.RATIO:
            return dist.LogNormal(0.0, 1.0) if slot.field == "ratio" else dist.LogNormal(-2.3, 2.0)
        case Kind.CORRELATION:
            unit_interval, shape = dist.constraints.unit_interval, slot.role.concentration
            stretch = dist.transforms.AffineTransform(-1.0, 2.0, domain=unit_interval)
            return dist.TransformedDistribution(dist.Beta(shape, shape), stretch)
        case Kind.TILT:
            return dist.Uniform(*map(float, (space.least[k], space.most[k])))
        case Kind.EFFECT:
            return dist.Normal(0.0, 0.5 * unit)
        case Kind.ANGLE:
            lower, upper = slot.setting.within(-np.inf, np.inf)
            lower = lower if np.isfinite(lower) else min(upper - 180, 0)
            return dist.Uniform(float(lower), float(min(upper, lower + 180)))
    return dist.Normal(0.5, 1.0)


def _support(distribution: Any) -> tuple[float, float]:
    support = distribution.support
    lower, upper = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return float(lower), float(upper)


def _overlap(*intervals: tuple[float, float]) -> tuple[float, float]:
    return max(lower for lower, _ in intervals), min(upper for _, upper in intervals)


def describe(distribution: Any) -> str:
    arguments = [
        f"{name}={float(getattr(distribution, name)):.4g}"
        for name in distribution.arg_constraints
        if np.ndim(getattr(distribution, name, [])) == 0
    ]
    is_wrapper = not arguments or "Truncated" in type(distribution).__name__
    if is_wrapper and hasattr(distribution, "base_dist"):
        arguments.insert(0, describe(distribution.base_dist))
    return f"{type(distribution).__name__}({', '.join(arguments)})"
