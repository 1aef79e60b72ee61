"""Rows 24 to 28: posteriors with many parameters, of counts, and of large data.

Usage: python benchmarks/posteriors.py [ROW ... | study | gpboost].

It uses the public interface alone, so the same
file times an earlier release when that release's Python runs it. MBGEO_SHARED names the folder
that has the tables in ``data``.
"""

import os
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import mbgeo as mg

_ZINC = "log(zinc) ~ sqrt(dist)"


def shared(name):
    return pd.read_csv(Path(os.environ["MBGEO_SHARED"]) / "data" / name)


def _six(formula, table):
    return mg.Model(formula, table, kernel=mg.Matern(anisotropy=mg.Anisotropy()))


def _simulated(count):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((count, 3)), columns=["x", "y", "a"])
    ellipse = mg.Anisotropy(angle=30, ratio=0.5)
    truth = mg.Matern(variance=1, range=0.05, smoothness=0.8, anisotropy=ellipse)
    return table.assign(z=table["a"] + mg.simulate(truth, table, nugget=0.1, seed=rng)[0])


def _loaloa():
    options = {"coords": ("LONGITUDE", "LATITUDE"), "crs": "planar", "trials": "NO_EXAM"}
    formula = "NO_INF ~ I(ELEVATION / 1000) + MAX9901"
    return mg.Model(formula, shared("loaloa.csv"), family="binomial", **options)


MODELS = {
    "24": lambda: _six(_ZINC, mg.datasets.meuse()),
    "25a": lambda: mg.Model(_ZINC, mg.datasets.meuse(), kernel=mg.Exponential() + mg.Gaussian()),
    "25b": lambda: mg.MultiModel(
        {name: f"log({name}) ~ 1" for name in ("zinc", "lead")}, mg.datasets.meuse()[::2]
    ),
    "25c": lambda: mg.MultiModel(
        {name: f"log({name}) ~ 1" for name in ("Cd", "Ni", "Zn", "Pb")},
        shared("jura_train.csv"),
        coords=("Xloc", "Yloc"),
    ),
    "26a": lambda: _six("z ~ a", _simulated(2000)),
    "26b": lambda: _six("z ~ a", _simulated(100_000)),
    "27": _loaloa,
    "28": lambda: mg.Model(
        "TSCA ~ MIN + MAX + SUP + WIP + AET + DEF", shared("hemlock.csv.gz"), family="binomial"
    ),
}


def _timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def _follow_ups(fit, posterior):
    """What each use of a posterior costs, in plug-in ones."""
    grid = mg.datasets.meuse_grid()
    uses = {
        "map": lambda result: result.predict(grid).variance,
        "simulation": lambda result: result.simulate(grid[::3], draws=100, seed=1),
        "cross-validation": lambda result: result.cross_validate(),
    }
    for name, use in uses.items():
        plug_in, mixed = (
            min(_timed(lambda result=result, use=use: use(result))[1] for _ in range(3))
            for result in (fit, posterior)
        )
        print(f"  {name}: {mixed:.3g} s, {mixed / plug_in:.0f} plug-in ones")


def measure(row):
    model = MODELS[row]()
    is_short = row in ("24", "25a", "25b", "27")
    if is_short:  # so that the times are warm
        model.fit("ml"), model.sample(seed=0, chains=1, draws=4, warmup=20)
    fit, fitting = _timed(lambda: model.fit("ml"))
    posterior, seconds = _timed(lambda: model.sample(seed=1))
    ess, r_hat = posterior.diagnostics["ess"].min(), posterior.diagnostics["r_hat"].max()
    print(
        f"{row}: {seconds:.3g} s, ESS {ess:.0f}, R-hat {r_hat:.3f}, {ess / seconds:.3g} a second. "
        f"A fit takes {fitting:.3g} s, and the run {seconds / fitting:.0f} fits.",
        flush=True,
    )
    print(*(line for line in str(posterior).splitlines() if "approxim" in line or "within" in line))
    if row == "24":
        _follow_ups(fit, posterior)


def study():
    """Plug-in and posterior coverage, from 200 data sets of 100 sites."""
    sites, truth = np.random.default_rng(0).random((100, 2)), mg.Exponential(variance=1, range=0.15)
    options = {"nugget": 0.1, "replicates": 200, "seed": 1}
    found, seconds = _timed(lambda: mg.study(truth, sites, ["reml", "bayes"], **options))
    print(f"study: {seconds:.3g} s", found.scores[["coverage", "seconds"]], sep="\n", flush=True)


def gpboost_on_hemlock():
    import gpboost

    table = shared("hemlock.csv.gz")
    covariates = table[["MIN", "MAX", "SUP", "WIP", "AET", "DEF"]]
    design = np.c_[np.ones(len(table)), (covariates - covariates.mean()) / covariates.std()]
    options = {"cov_function": "exponential", "gp_approx": "vecchia", "num_neighbors": 30}
    model = gpboost.GPModel(gp_coords=table[["x", "y"]], likelihood="bernoulli_logit", **options)
    print(f"GPBoost: {_timed(lambda: model.fit(table['TSCA'].to_numpy(), design))[1]:.3g} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    for name in sys.argv[1:] or MODELS:
        {"study": study, "gpboost": gpboost_on_hemlock}.get(name, partial(measure, name))()
