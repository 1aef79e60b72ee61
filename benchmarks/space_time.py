"""Space and time: python -m benchmarks.space_time jason3 | stations [ROWS]

``jason3`` scores held-out rows and held-out pieces of track. ``stations`` fits daily series.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd

import mbgeo as mg
from benchmarks import data
from benchmarks.isolation import peak_memory


def jason3():
    table = pd.concat(data.jason3()).sort_index()
    splits = {"every fifth row": table.index % 5, "pieces of 25 rows": table.index // 25 % 5}
    for name, fold in splits.items():
        for kernel in (mg.Exponential(), mg.Matern()):
            fit = mg.Model("z ~ 1", table[fold > 0], time="time", crs=4326, kernel=kernel).fit("ml")
            scores = fit.score(table[fold == 0]).scores[["rmse", "coverage"]]
            print(name, kernel, f"{fit.loglik:.1f}", scores.round(3).to_dict(), flush=True)


def stations(rows=1_000_000):
    """The field is a sum of waves, whose frequencies have the exponential kernel's spectrum."""
    rng = np.random.default_rng(0)
    sites = pd.DataFrame(rng.random((int(rows) // 500, 2)), columns=["x", "y"])
    table = sites.merge(pd.DataFrame({"day": np.arange(500.0)}), how="cross")
    points, field = table.to_numpy() / [0.1, 0.1, 3], np.zeros(len(table))
    for frequency in rng.normal(size=(1000, 3)) / np.abs(rng.normal(size=(1000, 1))):
        field += np.cos(points @ frequency + rng.uniform(0, 2 * np.pi)) / np.sqrt(500)
    table["z"], began = field + rng.normal(0, 0.1**0.5, len(table)), time.perf_counter()
    fit = mg.Model("z ~ 1", table, time="day").fit("ml")
    print(f"{time.perf_counter() - began:.0f} s, peak {peak_memory():.2f} GiB")
    print(fit.params.round(3).to_dict(), fit.record.solver.describe())


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    {"jason3": jason3, "stations": stations}[sys.argv[1]](*sys.argv[2:])
