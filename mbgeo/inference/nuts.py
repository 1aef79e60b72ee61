"""NumPyro's NUTS kernel in one compiled loop, with the data as arguments."""

import time
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Floats
from mbgeo.parallel import in_threads
from mbgeo.progress import progress

_BUFFER = 512  # the most transitions in one compiled call
_SECONDS_PER_CALL = 0.3  # between calls the progress bar moves and Ctrl-C is heard


class Target(Protocol):
    """A pytree with a log density that is roughly standard normal."""

    def log_density(self, point: Array) -> Array: ...


class Run(NamedTuple):
    chains: int
    warmup: int
    draws: int
    target_accept: float


def _kernel(
    target: Target, start: Array, key: Array, warmup: int, accept: Array
) -> tuple[Any, Any]:
    from numpyro.infer.hmc import hmc
    from numpyro.infer.util import ParamInfo

    initialise, transition = hmc(lambda point: -target.log_density(point))
    # A start with a huge energy is left at the first step. That saves compiling the density twice.
    unevaluated = ParamInfo(start, jnp.array(1e12), jnp.zeros_like(start))
    state = initialise(
        unevaluated,
        warmup,
        step_size=0.3,
        dense_mass=True,
        target_accept_prob=accept,
        trajectory_length=None,
        rng_key=key,
    )
    return state, transition


@partial(jax.jit, static_argnames="warmup")
def _begin(start: Array, key: Array, warmup: int) -> Any:
    nothing: Any = None
    return _kernel(nothing, start, key, warmup, 0.8)[0]


@partial(jax.jit, static_argnames="warmup")
def _advance(
    target: Target, state: Any, count: int, warmup: int, accept: float
) -> tuple[Any, Array]:
    transition = _kernel(target, state.z, state.rng_key, warmup, accept)[1]

    def step(index: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
        state = transition(carry[0])
        record = jnp.concatenate([state.z, jnp.array(list(_statistics(state).values()))])
        return state, carry[1].at[index].set(record)

    records = jnp.zeros((_BUFFER, len(state.z) + len(_statistics(state))))
    return jax.lax.fori_loop(0, count, step, (state, records))


def _statistics(state: Any) -> dict[str, Array]:
    """What ArviZ expects of each transition, under its names."""
    return {
        "diverging": state.diverging,
        "energy": state.energy,
        "n_steps": state.num_steps,
        "acceptance_rate": state.accept_prob,
        "step_size": state.adapt_state.step_size,
    }


def sample(
    target: Target, dimension: int, run: Run, rng: np.random.Generator, *, threaded: bool
) -> tuple[Floats, dict[str, Array]]:
    """Draws as ``(chains, draws, dimension)``, and the sampler's statistics."""
    length, count, done, records = run.warmup + run.draws, 4, 0, []
    keys = rng.integers(1 << 32, size=(run.chains, 2), dtype=np.uint32)
    starts = rng.uniform(-1.5, 1.5, (run.chains, dimension))
    # NumPy's strong types from the start, or the second call would compile again.
    states = [
        jax.tree.map(np.asarray, _begin(*pair, run.warmup))
        for pair in zip(starts, keys, strict=True)
    ]

    def proceed(state: Any) -> tuple[Any, Floats]:
        return jax.tree.map(
            np.asarray, _advance(target, state, steps, run.warmup, run.target_accept)
        )

    with progress("NUTS", run.chains * length) as advance:
        while done < length:
            steps, began = min(count, length - done), time.perf_counter()
            found = list(in_threads(proceed, states) if threaded and done else map(proceed, states))
            states = [state for state, _ in found]
            records.append([new[:steps] for _, new in found])
            pace = steps / (time.perf_counter() - began)
            count, done = int(np.clip(pace * _SECONDS_PER_CALL, 1, _BUFFER)), done + steps
            advance(run.chains * steps)
    kept: Floats = np.concatenate(records, axis=1)[:, run.warmup :]
    statistics = {
        name: kept[..., dimension + k].astype(example.dtype)
        for k, (name, example) in enumerate(_statistics(states[0]).items())
    }
    return kept[..., :dimension], statistics
