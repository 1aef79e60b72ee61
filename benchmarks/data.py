"""The benchmarks' data sets. Each seed gives new values at about the same size."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import mbgeo as mg

SHARED = Path(os.environ.get("MBGEO_SHARED", Path(__file__).parents[2] / "shared"))
TRUTH = {"variance": 1.0, "range": 0.1}
NUGGET = 0.1


def sites(count: int, rng: np.random.Generator) -> pd.DataFrame:
    x, y = rng.random((2, count))
    return pd.DataFrame({"x": x, "y": y, "a": rng.standard_normal(count)})


def simulated(count: int, seed: int) -> pd.DataFrame:
    """Uniform sites in the unit square, one covariate and an exponential field."""
    rng = np.random.default_rng(seed)
    table = sites(count - seed % 4, rng)
    field = mg.simulate(mg.Exponential(**TRUTH), table, nugget=NUGGET, seed=rng)[0]
    return table.assign(z=1 + 0.5 * table["a"] + field)


def curved(count: int, seed: int) -> pd.DataFrame:
    """The same with two curves in the trend."""
    table = simulated(count, seed)
    table["b"] = np.random.default_rng(seed + 1000).random(len(table))
    return table.assign(z=table["z"] + np.tanh(2 * table["a"]) + np.sin(6 * table["b"]))


def smooth_and_noisy(count: int, seed: int) -> pd.DataFrame:
    """The same with a Matérn 2.5 field, whose nugget is as large as its variance."""
    rng = np.random.default_rng(seed)
    table, kernel = sites(count - seed % 4, rng), mg.Matern(variance=1, range=0.15, smoothness=2.5)
    field = mg.simulate(kernel, table, nugget=1, seed=rng)[0]
    return table.assign(z=1 + 0.5 * table["a"] + field)


def counts(count: int, seed: int) -> pd.DataFrame:
    """Poisson counts whose log mean is such a trend and field, without the nugget."""
    rng = np.random.default_rng(seed)
    table = sites(count - seed % 4, rng)
    field = mg.simulate(mg.Exponential(**TRUTH), table, seed=rng)[0]
    return table.assign(z=rng.poisson(np.exp(1 + 0.5 * table["a"] + field)))


def two_variables(seed: int) -> pd.DataFrame:
    """``z`` at 2,000 sites, and a correlated ``w`` at 500 of them."""
    table = simulated(2000, seed)
    other = mg.simulate(mg.Exponential(**TRUTH), table, nugget=NUGGET, seed=seed + 1000)[0]
    return table.assign(w=(0.8 * table["z"] + 0.6 * other)[:500])


def geor(name: str, seed: int) -> pd.DataFrame:
    """One of geoR's tables; each seed but the first leaves out another row."""
    return pd.read_csv(SHARED / "data" / f"{name}.csv").drop(index=[seed] if seed else [])


def meuse(seed: int) -> pd.DataFrame:
    """``log(zinc)`` and ``sqrt(dist)``; each seed but the first leaves out another row."""
    table = mg.datasets.meuse().drop(index=[seed] if seed else [])
    return table[["x", "y"]].assign(a=np.sqrt(table["dist"]), z=np.log(table["zinc"]))


def jason3() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Wind speeds along a satellite's track, with every fifth row held out. Time is in hours."""
    table = pd.read_csv(SHARED / "data" / "jason3.csv.gz")
    table = table.rename(columns={"lon": "x", "lat": "y", "windspeed": "z"})
    table["time"] /= 3600
    return table[table.index % 5 > 0], table[::5]


def bcef(seed: int) -> pd.DataFrame:
    """20,000 canopy heights, with the share of tree cover as ``a``."""
    table = pd.read_csv(SHARED / "data" / "bcef.csv.gz").sample(20_000, random_state=seed)
    return table.assign(z=table["FCH"], a=table["PTC"] / 100)


def pcod() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Trawl tows, and the survey's cells of 4 km² in each of its years."""
    tows, cells = (pd.read_csv(SHARED / "data" / f"{name}.csv") for name in ("pcod", "pcod_grid"))
    cells = tows[["year"]].drop_duplicates().merge(cells, how="cross")
    return tuple(table.rename(columns={"X": "x", "Y": "y"}) for table in (tows, cells))


def in_time(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(day=np.random.default_rng(len(table)).integers(30, size=len(table)))


def heaton() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training and test rows of the satellite temperatures of Heaton et al. (2019)."""
    table = pd.read_csv(SHARED / "data" / "heaton_satellite.csv.gz")
    table = table.rename(columns={"lon": "x", "lat": "y", "temp": "z"})
    return table[table["train"] == 1], table[table["train"] == 0]
