"""Fits of 100,000 and 1,000,000 sites; then a posterior, counts and limits at 100,000.

Usage: python -m benchmarks.scale
"""

import tempfile
import time
import warnings

import numpy as np
import pandas as pd

import mbgeo as mg
from benchmarks import data
from benchmarks.isolation import alone, peak_memory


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
        print(f"{len(table):,} sites, {call}: {seconds}, peak {peak_memory():.2f} GiB")
        del fit


def _sample(path):
    table, began = pd.read_pickle(path), time.perf_counter()
    posterior = mg.Model("z ~ a", table).sample(seed=1)
    seconds, ess = time.perf_counter() - began, posterior.diagnostics["ess"].min()
    print(
        f"Posterior at {len(table):,} sites: {seconds:.0f} s, ESS {ess:.0f}, "
        f"{posterior.divergences} divergent, table error {posterior.table_error}"
    )


def _fit_latent(path, kind):
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    table, rng = pd.read_pickle(path), np.random.default_rng(1)
    z, limit = table["z"], table["z"].quantile(0.4)
    table["side"] = np.where(z < limit, "left", "none")
    table["z"], options = {
        "Poisson": (rng.poisson(np.exp(z)), {"family": "poisson"}),
        "binary": (rng.logistic(z) > 1, {"family": "binomial"}),
        "censored": (z.clip(limit), {"censored": "side"}),
    }[kind]
    began = time.perf_counter()
    fit = mg.Model("z ~ a", table, **options).fit()
    seconds = time.perf_counter() - began
    print(f"{kind}: fit {seconds:.0f} s, peak {peak_memory():.2f} GiB, {fit.params.to_dict()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for count in (100_000, 1_000_000):
            alone(_write, count, f"{folder}/{count}")
            alone(_fit_and_predict, f"{folder}/{count}")
        alone(_sample, f"{folder}/100000")
        for kind in ("Poisson", "binary", "censored"):
            alone(_fit_latent, f"{folder}/100000", kind)
