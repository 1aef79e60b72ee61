"""Memory over 500 fits of differing sizes, and how soon Ctrl-C stops long work.

Usage: python -m benchmarks.endurance
"""

import signal
import threading
import time
import warnings

import jax.extend
import numpy as np

import mbgeo as mg
from benchmarks import data
from benchmarks.isolation import alone, peak_memory

_PRESSES = (2.0, 5.0, 8.0)  # seconds into the work


def _loop():
    rng = np.random.default_rng(0)
    pool, new = data.simulated(6000, 0), data.sites(1000, rng)
    for done in range(1, 501):
        count = rng.integers(4001, 6000) if done % 20 == 0 else rng.integers(30, 600)
        mg.Model("z ~ a", pool.sample(count, random_state=rng)).fit().predict(new)
        if done % 100 == 0:
            programs = len(jax.extend.backend.get_backend().live_executables())
            print(f"{done} fits: peak {peak_memory():.2f} GiB, {programs} compiled programs")


def _jobs():
    large, rng = data.simulated(400_000, 0), np.random.default_rng(0)
    known = {"kernel": mg.Exponential(**data.TRUTH), "nugget": data.NUGGET}
    small = mg.Model("z ~ a", large[:1000])
    return {
        "Exact fit, 6,000": mg.Model("z ~ a", large[:6000], approximation="exact").fit,
        "Vecchia fit, 400,000": mg.Model("z ~ a", large, kernel=mg.Matern()).fit,
        "Poisson fit, 20,000": mg.Model("z ~ a", data.counts(20_000, 0), family="poisson").fit,
        "NUTS, exact gradients": lambda: small.sample(tabulate=False),
        "Kriging, 4,000 to 1,000,000": lambda: (
            mg.Model("z ~ a", large[:4000], **known).fit().predict(data.sites(1_000_000, rng))
        ),
        "Variogram, 150,000": lambda: mg.variogram("z ~ a", large[:150_000]),
        "Bootstrap": lambda: small.fit().bootstrap(1000),
    }


def _delay(job, after):
    press = threading.Timer(after, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    began = time.perf_counter()
    press.start()
    try:
        job()
    except KeyboardInterrupt:
        return time.perf_counter() - began - after
    press.cancel()
    return np.nan


def _interrupt():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    for name, job in _jobs().items():
        print(f"{name}: stops within {np.nanmax([_delay(job, t) for t in _PRESSES]):.2f} s")


def _quietly(function):
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    function()


if __name__ == "__main__":
    alone(_quietly, _loop)
    alone(_quietly, _interrupt)
