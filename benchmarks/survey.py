"""Time the public calls at a usual size and at ten times that, on inputs unlike the peers' rows.

Each scenario runs in a new process: once for the first calls, and again on new data for warm ones.
Usage: python -m benchmarks.survey [SCENARIO ...]
"""

import io
import sys
import tempfile
import time
import warnings

import geopandas as gpd
import jax.monitoring
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shapely
import xarray as xr

import mbgeo as mg
from benchmarks.isolation import alone, peak_memory

_TARGETS = 5000
_FIELD = mg.Matern(variance=1, range=0.06, smoothness=1.5)
_TILTED = mg.Anisotropy(angle=60, ratio=0.4)


def _clustered(count, rng, kernel=_FIELD):
    centres = rng.random((count // 8, 3))[rng.integers(count // 8, size=count)]
    table = pd.DataFrame(centres + rng.normal(0, 0.02, (count, 3)), columns=["x", "y", "depth"])
    coords = ["x", "y", "depth"][: 2 + (kernel is not _FIELD)]
    field = mg.simulate(kernel, table, coords=coords, seed=rng)[0]
    table["a"] = rng.standard_normal(count)
    return table.assign(z=0.5 * table["a"] + field + rng.normal(0, 0.4, count))


def _targets(rng):
    return pd.DataFrame(rng.random((_TARGETS, 4)), columns=["x", "y", "depth", "a"])


def _drawn(axes):
    np.ravel(axes)[0].figure.savefig(io.BytesIO())
    plt.close("all")


def likelihood(timed, count, rng):
    """Clustered sites, Matérn 1.5"""
    table, new = _clustered(count, rng), _targets(rng)
    model = timed("Model", lambda: mg.Model("z ~ a", table, kernel=mg.Matern(smoothness=1.5)))
    fit = timed("fit", model.fit)
    timed("summary", fit.summary)
    timed("confint", fit.confint)
    timed("profile", lambda: fit.profile("range", points=7))
    timed("bootstrap, 10", lambda: fit.bootstrap(10, seed=1))
    found = timed("predict", lambda: fit.predict(new))
    timed("predict, 30 neighbours", lambda: fit.predict(new, neighbors=30, trend="local"))
    timed("predict, blocks", lambda: fit.predict(new, block=0.02))
    timed("simulate, 100 at 1,000", lambda: fit.simulate(new[:1000], draws=100, seed=1))
    checked = timed("cross_validate", fit.cross_validate)
    timed("cross_validate, refitted", lambda: fit.cross_validate("spatial", refit=True))
    timed("compare", lambda: mg.compare([fit, mg.idw("z ~ 1", table)], intervals=False))
    with tempfile.TemporaryDirectory() as folder:
        timed("save", lambda: fit.save(f"{folder}/fit.nc"))
        timed("load", lambda: mg.load(f"{folder}/fit.nc"))
    timed("three plots", lambda: [_drawn(each.plot()) for each in (fit, found, checked)])


def classical(timed, count, rng):
    """Variograms and IDW"""
    table, new = _clustered(count, rng), _targets(rng)
    timed("explore and plot", lambda: _drawn(mg.explore("z ~ a", table).plot()))
    found = timed("variogram", lambda: mg.variogram("z ~ a", table))
    timed(
        "variogram, 4 directions", lambda: mg.variogram("z ~ a", table, directions=[0, 45, 90, 135])
    )
    timed("map", found.map)
    timed("envelope, 99", lambda: found.envelope(replicates=99, seed=1))
    fit = timed("fit", lambda: found.fit(mg.Spherical()))
    timed("confint", fit.confint)
    timed("idw", lambda: mg.idw("z ~ 1", table).predict(new))


def kernels(timed, count, rng):
    """Harder kernels and trends"""
    layered = mg.Anisotropy(angle=60, ratio=0.5, vertical_ratio=0.3)
    solid = _clustered(count, rng, mg.Exponential(variance=1, range=0.4, anisotropy=layered))
    kernel, coords = mg.Exponential(anisotropy=mg.Anisotropy()), ["x", "y", "depth"]
    fit = timed("fit, anisotropic 3-D", mg.Model("z ~ a", solid, coords=coords, kernel=kernel).fit)
    timed("predict, anisotropic 3-D", lambda: fit.predict(_targets(rng)))
    table = _clustered(count, rng)
    timed("fit, nested", mg.Model("z ~ a", table, kernel=mg.Gaussian() + mg.Exponential()).fit)
    timed("fit, spherical", mg.Model("z ~ a", table, kernel=mg.Spherical()).fit)
    timed("fit, Box-Cox", mg.Model("exp(z) ~ a", table, transform="boxcox").fit)
    timed("fit, unbounded", mg.Model("z ~ a", table, kernel=mg.Power()).fit)
    wide = table.join(pd.DataFrame(rng.standard_normal((count, 40))).add_prefix("b"))
    formula = "z ~ a + " + " + ".join(wide.filter(like="b"))
    timed("fit, 41 covariates", lambda: mg.Model(formula, wide).fit())


def globe(timed, count, rng):
    """Longitude and latitude, Vecchia"""
    table, new = (
        each.assign(x=150 + 60 * each["x"], y=50 * each["y"])
        for each in (_clustered(count, rng), _targets(rng))
    )
    fit = timed("fit", lambda: mg.Model("z ~ a", table, crs="EPSG:4326").fit())
    timed("summary", fit.summary)
    timed("predict", lambda: fit.predict(new))
    timed("simulate, 20", lambda: fit.simulate(new, draws=20, seed=1))
    timed("cross_validate", fit.cross_validate)
    timed("check_approximation", fit.check_approximation)


def posterior(timed, count, rng):
    """Posteriors"""
    table, new = _clustered(count, rng), _targets(rng)
    model = mg.Model("z ~ a", table, kernel=mg.Matern(smoothness=1.5))
    found = timed("sample", lambda: model.sample(seed=1))
    timed("predict with intervals", lambda: found.predict(new).interval())
    timed("simulate, 100 at 300", lambda: found.simulate(new[:300], draws=100, seed=1))
    timed("cross_validate", found.cross_validate)
    timed("check", lambda: found.check(seed=1))
    timed("sample_prior", lambda: model.sample_prior(seed=1))


def variables(timed, count, rng):
    """Several variables, thresholds, categories"""
    table, new = _clustered(count, rng), _targets(rng)
    table["w"] = (table["z"] + _clustered(count, rng)["z"] / 2)[::2]
    model = mg.MultiModel({"z": "z ~ a", "w": "w ~ a"}, table)
    timed("cokriging: variogram fit", lambda: model.fit("variogram"))
    fit = timed("cokriging: REML", model.fit)
    timed("cokriging: predict", lambda: fit.predict(new))
    timed("cokriging: cross_validate", lambda: fit.cross_validate(leave="site"))
    table["kind"] = pd.qcut(table["z"], 4, labels=list("pqrs"))
    for name, formula, cuts in (("thresholds", "z ~ a", 9), ("categories", "kind ~ 1", None)):
        fit = timed(f"{name}: fit", mg.IndicatorModel(formula, table, thresholds=cuts).fit)
        timed(f"{name}: predict", lambda fit=fit: fit.predict(new))
        timed(f"{name}: cross_validate", fit.cross_validate)


def latent(timed, count, rng):
    """Counts and limits"""
    table, new = _clustered(count, rng), _targets(rng)
    limit = table["z"].quantile(0.4)
    table["count"] = rng.negative_binomial(5, 5 / (5 + np.exp(1 + table["z"])))
    table["present"] = rng.logistic(table["z"]) > 0
    table["side"], table["z"] = np.where(table["z"] < limit, "left", "none"), table["z"].clip(limit)
    for name, model in {
        "counts": mg.Model("count ~ a", table, family="negative_binomial"),
        "binary": mg.Model("present ~ a", table, family="binomial"),
        "censored": mg.Model("z ~ a", table, censored="side"),
    }.items():
        fit = timed(f"{name}: fit", model.fit)
        timed(f"{name}: summary", fit.summary)
        timed(f"{name}: predict", lambda fit=fit: fit.predict(new).variance)
        timed(f"{name}: cross_validate", fit.cross_validate)


def _squares(count):
    side = round(np.sqrt(count))
    west, south = np.indices((side, side)).reshape(2, -1) / side
    return gpd.GeoDataFrame(geometry=shapely.box(west, south, west + 1 / side, south + 1 / side))


def geodata(timed, count, rng):
    """Polygons, and 1,000 times as many cells, from 300 sites"""
    axis, table = np.linspace(-0.2, 1.2, round(np.sqrt(1000 * count))), _clustered(300, rng)
    raster = xr.Dataset({"b": (("y", "x"), rng.random((len(axis),) * 2))}, {"x": axis, "y": axis})
    sites = gpd.GeoDataFrame(table[["z"]], geometry=gpd.points_from_xy(table["x"], table["y"]))
    fit, squares = mg.Model("z ~ b", sites, covariates=raster).fit(), _squares(count)
    timed("predict a raster", lambda: fit.predict(raster).to_xarray(thresholds=[1]))
    averages = timed("predict polygons", lambda: fit.predict(squares))
    squares["z"] = rng.normal(averages.mean, 0.3)
    timed("simulate polygons, 100", lambda: fit.simulate(squares, draws=100, seed=1))
    logs = mg.Model("exp(z) ~ 1", sites, transform="log").fit()
    timed("predict polygons, back-transformed", lambda: logs.predict(squares))
    areal = timed("fit to polygons", lambda: mg.Model("z ~ 1", squares).fit())
    timed("predict from polygons", lambda: areal.predict(_targets(rng)))


def fields(timed, count, rng):
    """Simulation"""
    table, cells = _clustered(count, rng), mg.grid((0, 0, 1, 1), (100 * count) ** -0.5)
    timed("simulate, 100", lambda: mg.simulate(_FIELD, table, draws=100, seed=1))
    timed(
        "simulate, 10 on 100 times the cells", lambda: mg.simulate(_FIELD, cells, draws=10, seed=1)
    )
    timed("study, 20", lambda: mg.study(_FIELD, table, nugget=0.1, replicates=20, intervals=False))


SCENARIOS = {
    likelihood: 200,
    classical: 1000,
    kernels: 200,
    globe: 10_000,
    posterior: 100,
    variables: 150,
    latent: 150,
    geodata: 36,
    fields: 100,
}


def measure(scenario, count):
    """For each call: seconds and compilations, first and warm, and the process's peak by then."""
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    plt.switch_backend("Agg")
    events, rows = [], {}
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))

    def timed(name, call):
        events.clear()
        began, answer = time.perf_counter(), call()
        compiled = sum(event.endswith("backend_compile_duration") for event in events)
        rows.setdefault(name, []).append((time.perf_counter() - began, compiled, peak_memory()))
        return answer

    for seed in (0, 1):
        scenario(timed, count - seed, np.random.default_rng(seed))
    return rows


def main(names):
    print("| Call | First, s | Warm, s | Programs | ×10: first, s | Warm, s | Programs | GiB |")
    print("| --- " * 8 + "|")
    for scenario, count in SCENARIOS.items():
        if names and scenario.__name__ not in names:
            continue
        usual, tenfold = (alone(measure, scenario, size) for size in (count, 10 * count))
        print(f"| **{scenario.__doc__}: {count:,}** |" + " |" * 7)
        for name in usual:
            cells = [
                f"{first[0]:.2g} | {warm[0]:.2g} | {first[1]} + {warm[1]}"
                for first, warm in (usual[name], tenfold[name])
            ]
            print(f"| {name} | {' | '.join(cells)} | {tenfold[name][0][2]:.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
