"""Independent pieces of work, spread over the CPU's cores or over a Dask cluster."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np

from mbgeo.progress import progress, tracked

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

# A worker's threads take turns: each task fills the cores, and two could deadlock in JAX.
one_at_a_time = threading.RLock()
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], label: str = ""
) -> Iterator[Result]:
    """Results in order. Few items are under way at once, so memory is bounded and Ctrl-C prompt."""
    items = list(items)
    if len(items) < 2:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with progress(label, len(items)) as advance, ThreadPoolExecutor(CORES) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * CORES:
                yield pending.popleft().result()
                advance(1)
        while pending:
            yield pending.popleft().result()


def collect(calls: Iterable[Result], ahead: int = 4) -> Iterator[Result]:
    """The results of compiled calls, in NumPy. JAX runs each while Python prepares the next.

    Use this for batched LAPACK calls, which can deadlock when two threads make them at once.
    """
    pending: deque[Result] = deque()
    for result in calls:
        pending.append(result)
        if len(pending) > ahead:
            yield jax.tree.map(np.asarray, pending.popleft())
    yield from jax.tree.map(np.asarray, list(pending))


def on_cluster(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
    client: Any,
    label: str,
) -> list[Result]:
    """``function(shared, item)`` for each item: here, or through a ``dask.distributed`` client."""
    if client is None:
        return [function(shared, item) for item in tracked(items, label)]
    # As a task rather than scattered data, `shared` survives the death of the worker that has it.
    held = client.submit(partial(_identity, shared), pure=False)
    futures = [client.submit(partial(_apply, function, item), held, pure=False) for item in items]
    try:
        return [future.result() for future in tracked(futures, label)]
    finally:
        client.cancel(futures)


def _identity(shared: Shared) -> Shared:
    return shared


def _apply(function: Callable[[Shared, Item], Result], item: Item, shared: Shared) -> Result:
    with one_at_a_time:
        return function(shared, item)
