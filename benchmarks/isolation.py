"""A job in a process of its own, whose peak memory is then the job's."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context


def alone(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory():
    """In GiB."""
    unit = 2**30 if sys.platform == "darwin" else 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
