"""Derivatives of any family's log density, by autodiff."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Floats, bucket
from mbgeo.families.base import Family


class Order(NamedTuple):
    """Differentiate so often in ``eta``, and once in the family's ``parameter`` of that number."""

    eta: int = 0
    parameter: int | None = None
    with_constant: bool = True


DENSITY, SCORE, HESSIAN, THIRD = Order(0), Order(1), Order(2), Order(3)
KERNEL = Order(with_constant=False)  # the log density without its costly constant


def log_gamma(x: Array) -> Array:
    """Stirling's series at x + 8, good to 1e-12. Its derivatives are far cheaper than XLA's."""
    z, inverse_square, series = x + 8.0, (x + 8.0) ** -2, 0.0
    for coefficient in (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12):
        series = coefficient + inverse_square * series
    rising = math.prod(x + k for k in range(8))
    return (z - 0.5) * jnp.log(z) - z + series / z - jnp.log(rising / math.sqrt(2 * math.pi))


def derivatives(
    family: Family, y: Array, trials: Array, eta: Array, orders: tuple[Order, ...]
) -> Array:
    """Derivatives of each observation's log density, stacked by order. This can be traced."""
    parameters, structure = jax.tree.flatten(family)
    found = []
    for order in orders:
        function = partial(_log_density, structure, order.with_constant, y, trials)
        arguments = [0] * order.eta + ([] if order.parameter is None else [1 + order.parameter])
        for argument in arguments:
            function = _differentiated(function, argument)
        found.append(jnp.broadcast_to(function(eta, *parameters), jnp.shape(eta)))
    return jnp.stack(found)


def _log_density(
    structure: Any, with_constant: bool, y: Array, trials: Array, eta: Array, *parameters: Array
) -> Array:
    family = jax.tree.unflatten(structure, parameters)
    return (family.log_density if with_constant else family.log_kernel)(y, trials, eta)


def _differentiated(function: Callable[..., Array], argument: int) -> Any:
    """The derivative of an elementwise function in one of its arguments."""

    def derivative(*point: Array) -> Array:
        def varied(value: Array) -> Array:
            return function(*point[:argument], value, *point[argument + 1 :])

        return jax.jvp(varied, (point[argument],), (jnp.ones_like(point[argument]),))[1]

    return derivative


def evaluate(family: Family, y: Array, trials: Array, eta: Floats, *orders: Order) -> Floats:
    """``derivatives`` in NumPy, of any arrays that broadcast to the shape of ``eta``."""
    parameters, structure = jax.tree.flatten(family)
    packed = np.ones((3 + len(parameters), bucket(eta.size)))
    for row, given in zip(packed, (y, trials, eta, *parameters), strict=True):
        row[: eta.size].reshape(eta.shape)[...] = given
    found = np.asarray(_evaluate(structure, packed, orders))
    return found[:, : eta.size].reshape(len(orders), *eta.shape)


@partial(jax.jit, static_argnames=("structure", "orders"))
def _evaluate(structure: Any, packed: Array, orders: tuple[Order, ...]) -> Array:
    y, trials, eta, *parameters = packed
    return derivatives(jax.tree.unflatten(structure, parameters), y, trials, eta, orders)
