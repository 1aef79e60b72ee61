"""Reference results, and textbook formulas in plain NumPy to test against."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import mbgeo as mg
from benchmarks.data import SHARED

REFERENCE = Path(__file__).parent / "reference"
SPHERICAL = {"kernel": mg.Spherical(variance=0.59, range=900), "nugget": 0.05}


def reference(name):
    if name.endswith(".json"):
        return json.loads((REFERENCE / name).read_text())
    return pd.read_csv(REFERENCE / name)


def shared_table(name):
    if not (path := SHARED / "data" / f"{name}.csv").exists():
        pytest.skip(f"geoR's {name} table is not bundled, and {path} is absent")
    return pd.read_csv(path)


def points(table):
    return table[["x", "y"]].to_numpy(dtype=float)


def distances(first, second=None):
    return cdist(points(first), points(first if second is None else second))


def field(count=150, kernel=None, nugget=0.1, seed=0, dimension=2):
    """Random sites in the unit cube, a covariate ``a``, and a response ``z``."""
    rng, names = np.random.default_rng(seed), list("xyh"[:dimension])
    table = pd.DataFrame(rng.random((count, dimension)), columns=names).assign(
        a=rng.normal(size=count)
    )
    kernel = kernel or mg.Exponential(variance=1, range=0.2)
    return table.assign(
        z=2
        + 0.5 * table["a"]
        + mg.simulate(kernel, table, coords=names, nugget=nugget, seed=rng)[0]
    )


def design(table):
    return np.column_stack([np.ones(len(table)), table["a"]])


def loglik(covariance, trend, values, restricted=False):
    solved = np.linalg.solve(covariance, trend)
    residuals = values - trend @ np.linalg.solve(trend.T @ solved, solved.T @ values)
    total = np.linalg.slogdet(covariance)[1] + residuals @ np.linalg.solve(covariance, residuals)
    if restricted:
        total += np.linalg.slogdet(trend.T @ solved)[1]
    return -(total + (len(values) - restricted * trend.shape[1]) * np.log(2 * np.pi)) / 2


def universal_kriging(covariance, cross, prior, trend, new_trend, values):
    """Means and the joint covariance, from the bordered system with Lagrange multipliers."""
    rank = trend.shape[1]
    system = np.block([[covariance, trend], [trend.T, np.zeros((rank, rank))]])
    sides = np.vstack([cross, new_trend.T])
    weights = np.linalg.solve(system, sides)
    return weights[: len(values)].T @ values, prior - weights.T @ sides
