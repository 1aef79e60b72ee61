"""Independent pieces of compiled work, spread over the CPU's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from mbgeo.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], label: str
) -> Iterator[Result]:
    """Results in order. Few items are under way at once, so memory is bounded and Ctrl-C prompt."""
    items = list(items)
    pending: deque[Future[Result]] = deque()
    with progress(label, len(items)) as advance, ThreadPoolExecutor(CORES) as pool:
        yield from map(function, items[:1])  # alone, so that its program is compiled once
        for item in items[1:]:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * CORES:
                yield pending.popleft().result()
                advance(1)
        while pending:
            yield pending.popleft().result()
