"""Try every pair of features: each must give a sound answer, or be refused with its reason.

Usage: python -m benchmarks.pairs [FEATURE ...], for the pairs that have one of those.
"""

import sys
import tempfile
import traceback
import warnings
from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import mbgeo as mg
from mbgeo.progress import tracked
from mbgeo.refusals import refusals_of

_SITES, _SIDE = 96, 0.02
_MODELS = {
    "transform": {"transform": "log"},
    "Box-Cox": {"transform": "boxcox"},
    "anisotropy": {},
    "nested kernel": {},
    "unbounded kernel": {},
    "3-D": {"coords": ["x", "y", "depth"]},
    "longitude and latitude": {"crs": "EPSG:4326"},
    "known noise": {"noise": "error"},
    "strata": {"strata": "half"},
    "groups": {"groups": "lab"},
    "smooths": {},
    "within": {},
    "time": {"time": "day"},
    "by": {},
    "varying": {},
    "family": {"family": "poisson"},
    "censoring": {"censored": "side"},
    "Vecchia": {"approximation": mg.Vecchia(10)},
    "polygon data": {"area_points": 4},
    "several variables": {},
    "indicators": {"thresholds": 3},
}
_FITS = ("variogram fit", "posterior")
_USES = ("neighbourhoods", "blocks", "polygon targets", "simulation", "validation", "saving")
FEATURES = (*_MODELS, *_FITS, *_USES)
# Two ways to set one thing, which cannot be written together.
_ALTERNATIVES = (
    {"transform", "Box-Cox"},
    {"several variables", "indicators"},
    {"variogram fit", "posterior"},
    {"simulation", "validation"},
)
PAIRS = [set(pair) for pair in combinations(FEATURES, 2) if set(pair) not in _ALTERNATIVES]


def _as_squares(table):
    ends = [table[["x", "y"]].to_numpy().T + sign * _SIDE / 2 for sign in (-1, 1)]
    return gpd.GeoDataFrame(table.drop(columns=["x", "y"]), geometry=shapely.box(*np.vstack(ends)))


def tables(chosen):
    """Data, and further rows to predict, whose ``truth`` is their signal on the log scale."""
    rng, count = np.random.default_rng(0), _SITES + 24
    table = pd.DataFrame(rng.random((count, 3)) * (1, 1, 0.05), columns=["x", "y", "depth"])
    kernel = mg.Matern(variance=0.3, range=0.15, smoothness=1.5)
    table["truth"] = 3 + mg.simulate(kernel, table, seed=rng)[0]
    table["z"], table["w"] = np.exp(table["truth"].to_numpy() + rng.normal(0, 0.1, (2, count)))
    table["half"], table["lab"] = table["x"] > 0.5, rng.choice(list("abcd"), count)
    table["error"], limit = 0.001, np.floor(table["z"].quantile(0.2))
    table["day"] = rng.integers(5, size=count)
    if "family" in chosen:
        table["z"] = rng.poisson(table["z"])
    if "censoring" in chosen:
        table["side"] = np.where(table["z"] < limit, "left", "none")
        table["z"] = table["z"].clip(limit)
    train, new = table[:_SITES], table[_SITES:]
    if "polygon data" in chosen:
        train = _as_squares(train)
    elif "polygon targets" in chosen:
        points = gpd.points_from_xy(train["x"], train["y"])
        train = gpd.GeoDataFrame(train.drop(columns=["x", "y"]), geometry=points)
    return train, _as_squares(new) if "polygon targets" in chosen else new


def _model(chosen, table):
    metric = mg.Anisotropy() if "anisotropy" in chosen else None
    kernel = (mg.Linear if "unbounded kernel" in chosen else mg.Exponential)(anisotropy=metric)
    if chosen == {"unbounded kernel", "time"}:
        kernel = mg.Linear(on="space") + mg.Linear(on="time")
    if "within" in chosen:
        kernel = replace(kernel, within="half")
    if "varying" in chosen and "unbounded kernel" not in chosen:
        kernel = mg.Exponential(variance=mg.Varying("~ depth"), anisotropy=metric)
    if "by" in chosen:
        kernel += mg.Exponential(by="depth", range=0.3)
    options = {"kernel": kernel + mg.Gaussian() if "nested kernel" in chosen else kernel}
    if chosen == {"varying", "unbounded kernel"}:
        options["nugget"] = mg.Varying("~ depth")
    trend = "s(x, k=5)" if "smooths" in chosen else "1"
    options |= {"soft": "normal"} if chosen == {"indicators", "known noise"} else {}
    for feature in chosen:
        options |= _MODELS.get(feature, {})
    if "several variables" in chosen:
        options |= {key: {"z": options[key]} for key in ("family", "censored") if key in options}
        return mg.MultiModel({"z": f"z ~ {trend}", "w": "w ~ 1"}, table, **options)
    return (mg.IndicatorModel if "indicators" in chosen else mg.Model)(
        f"z ~ {trend}", table, **options
    )


def answer(chosen):
    """Means and variances, with the true values that they are for."""
    table, new = tables(chosen)
    model = _model(chosen, table)
    if "posterior" in chosen:
        fit = model.sample(seed=1, chains=1, draws=40, warmup=40)
    else:
        fit = model.fit(*["variogram"] * ("variogram fit" in chosen))
    if "saving" in chosen:
        with tempfile.TemporaryDirectory() as folder:
            fit.save(f"{folder}/fit.nc")
            fit = mg.load(f"{folder}/fit.nc")
    str(fit)
    options = {"neighbors": 20} if "neighbourhoods" in chosen else {}
    options |= {"block": _SIDE} if "blocks" in chosen else {}
    if "simulation" in chosen:
        found = fit.simulate(new, draws=30, seed=1, **options)
    elif "validation" in chosen and "polygon targets" in chosen:
        found = fit.score(new)
    elif "validation" in chosen:
        found, new = fit.cross_validate(**options), table
    else:
        found = fit.predict(new, **options)
    found = found["z"] if "several variables" in chosen else found
    if "simulation" in chosen:
        return np.median(found, axis=0), np.var(found, axis=0), new["truth"]
    if "validation" in chosen:
        rows = found.to_frame()
        return rows["predicted"], rows["upper"] - rows["lower"], new["truth"]
    return found.median, -np.subtract(*found.interval()), new["truth"]


def reasons(chosen):
    """Why the table of refusals says that some features do not go together."""
    implied = {"transform"} if "Box-Cox" in chosen else set()
    implied |= {"by or within"} if "within" in chosen else set()
    implied |= {"varying"} if "by" in chosen or chosen == {"within", "indicators"} else set()
    return [refusal.reason for refusal, _ in refusals_of(chosen | implied)]


def outcome(chosen):
    """``"works"``, or the refusal. An unsound answer raises, as does any gap in the table."""
    expected = reasons(chosen)
    try:
        centres, spreads, truth = answer(chosen)
    except mg.errors.ModelError as refusal:
        if not any(reason in str(refusal) for reason in expected):
            raise
        return str(refusal)
    assert not expected
    assert np.isfinite(spreads).all()
    assert (spreads > 0).all()
    # Far better than a constant, and so on the right scale.
    assert np.abs(centres - np.exp(truth)).mean() < 0.65 * np.exp(truth).std()
    return "works"


def main(wanted):
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    found = defaultdict(list)
    for pair in tracked([pair for pair in PAIRS if not wanted or pair & wanted], "Pairs"):
        name = " + ".join(sorted(pair, key=FEATURES.index))
        try:
            found[outcome(pair)].append(name)
        except Exception:
            print(name, traceback.format_exc(), flush=True)
            found["FAILS"].append(name)
    print(f"{len(found.pop('works', []))} pairs work.")
    for reason, names in found.items():
        print(f"{'; '.join(names)}\n    {reason}")
    sys.exit("FAILS" in found)


if __name__ == "__main__":
    main(set(sys.argv[1:]))
