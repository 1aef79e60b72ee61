"""Independent pieces of compiled work, spread over the CPU's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import jax
import numpy as np

from mbgeo.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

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
