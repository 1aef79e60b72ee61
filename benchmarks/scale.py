"""How time and memory grow from 100,000 to 1,000,000 sites, and a posterior at 100,000.

Usage: python -m benchmarks.scale
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

import mbgeo as mg
from benchmarks import data


def _write(count, path):
    data.simulated(count, 0).to_pickle(path)


def _fit_and_predict(path):
    table = pd.read_pickle(path)
    targets = data.sites(len(table), np.random.default_rng(1))
    for call in ("first", "warm"):
        began = time.perf_counter()
        fit = mg.Model("z ~ a", table).fit("ml")
        fitted = time.perf_counter()
        fit.predict(targets).variance  # noqa: B018
        seconds = f"fit {fitted - began:.1f} s, predict {time.perf_counter() - fitted:.1f} s"
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
            30 if sys.platform == "darwin" else 20
        )
        print(f"{len(table):,} sites, {call}: {seconds}, peak {peak:.2f} GiB")
        del fit


def _sample(path):
    table, began = pd.read_pickle(path), time.perf_counter()
    posterior = mg.Model("z ~ a", table).sample(seed=1)
    seconds, ess = time.perf_counter() - began, posterior.diagnostics["ess"].min()
    print(
        f"Posterior at {len(table):,} sites: {seconds:.0f} s, ESS {ess:.0f}, "
        f"{posterior.divergences} divergent, table error {posterior.table_error}"
    )


def _alone(function, *arguments):
    """Run in a new process, whose peak memory is then the job's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for count in (100_000, 1_000_000):
            _alone(_write, count, f"{folder}/{count}")
            _alone(_fit_and_predict, f"{folder}/{count}")
        _alone(_sample, f"{folder}/100000")
