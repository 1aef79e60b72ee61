"""Totals: python -m benchmarks.totals index [shared] | coverage [COUNT] | outliers [COUNT]

``index`` times the yearly index of pcod, and sets it beside sdmTMB's. ``coverage`` counts how often
a 95% interval holds the true total. ``outliers`` compares Student's t with a fit to clean rows.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd

import mbgeo as mg
from benchmarks import data
from mbgeo.problems.specification import family_of

_FIELD = mg.Exponential(variance=0.6, range=0.2)


def index(shared=False):
    tows, cells = data.pcod()
    lasting = mg.Matern(smoothness=1, name="lasting")
    kernel = lasting + mg.Matern(smoothness=1, name="yearly", within="year")
    if shared:  # as in sdmTMB's model. The endless ranges make two constants.
        levels = mg.Exponential(range=1e9) + mg.Exponential(range=1e9, within="year")
        kernel = levels * mg.Matern(smoothness=1)
    formula, began = "density ~ 0 + C(year) + s(log(depth), k=5)", time.perf_counter()
    fit = mg.Model(formula, tows, kernel=kernel, family="tweedie").fit()
    print(fit.params, f"Fitted in {time.perf_counter() - began:.0f} s.", sep="\n", flush=True)
    found = fit.total(cells, area=4, by="year")
    theirs = json.loads((data.SHARED / "reference" / "pcod.json").read_text())["pcod"]["index"]
    found = found.join(pd.DataFrame(theirs).set_index("year"))
    print(found.round().assign(inside=found["mean"].between(found["lwr"], found["upr"])))
    print(f"{time.perf_counter() - began:.0f} s in all.")


def _world(rng, count):
    """Sites and then the cells of a grid, with the linear predictor at each."""
    cells = pd.DataFrame((np.indices((15, 15)).reshape(2, -1).T + 0.5) / 15, columns=["x", "y"])
    table = pd.concat([data.sites(count, rng)[["x", "y"]], cells], ignore_index=True)
    table["eta"] = 1 + table["x"] + mg.simulate(_FIELD, table, seed=rng)[0]
    return table[:count], table[count:]


def coverage(replicates=300):
    tweedie = family_of("tweedie", dispersion=3.0, power=1.5)
    cases = {
        "tweedie": ({"family": "tweedie"}, lambda rng, mean: tweedie.draw(rng, mean, 1)),
        "poisson": ({"family": "poisson"}, lambda rng, mean: rng.poisson(mean)),
        "log": ({"transform": "log"}, lambda rng, mean: mean * rng.lognormal(0, 0.4, len(mean))),
    }
    for name, (options, draw) in cases.items():
        found = []
        for rng in np.random.default_rng(0).spawn(int(replicates)):
            sites, cells = _world(rng, 150)
            sites = sites.assign(z=draw(rng, np.exp(sites["eta"].to_numpy())))
            total = mg.Model("z ~ x", sites, **options).fit().total(cells, area=1).iloc[0]
            truth = np.exp(cells["eta"]).sum()
            found.append([total["lower"] < truth < total["upper"], total["mean"] / truth])
        covered, ratio = np.mean(found, axis=0)
        print(f"{name}: coverage {covered:.3f}, mean over truth {ratio:.3f}", flush=True)


def outliers(replicates=30):
    squares = []
    for rng in np.random.default_rng(0).spawn(int(replicates)):
        sites, cells = _world(rng, 200)
        wild = rng.choice([-1, 1], 200) * rng.uniform(5, 50, 200) * (np.arange(200) < 10)
        sites = sites.assign(z=sites["eta"] + rng.normal(0, 0.3, 200) + wild)
        models = {
            "clean rows": mg.Model("z ~ x", sites[10:]),
            "student_t": mg.Model("z ~ x", sites, family="student_t"),
            "gaussian": mg.Model("z ~ x", sites),
        }
        errors = {name: m.fit().predict(cells).mean - cells["eta"] for name, m in models.items()}
        squares.append((pd.DataFrame(errors) ** 2).mean())
    print((pd.DataFrame(squares).mean() ** 0.5).round(3).to_dict())


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    {"index": index, "coverage": coverage, "outliers": outliers}[sys.argv[1]](*sys.argv[2:])
