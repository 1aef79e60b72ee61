"""Estimates and coverage with 40% of the values censored, beside two other treatments.

Usage: python -m benchmarks.censoring [REPLICATES]
"""

import sys
import warnings

import numpy as np
import pandas as pd

import mbgeo as mg
from benchmarks import data
from mbgeo.progress import tracked

_SITES, _HELD_OUT = 200, 100
TRUTH = data.TRUTH | {"nugget": data.NUGGET, "Intercept": 1.0, "a": 0.5}
_LIMIT = np.exp(1 - 0.2533 * np.sqrt(1.35))  # the 40% point of the simulated values


def _outcome(fit, test, intervals):
    estimates = pd.concat([fit.params, fit.coefficients])[list(TRUTH)]
    margin = 1.96 * np.sqrt(np.diag(fit.coefficient_covariance))
    ends = pd.DataFrame({"lower": fit.coefficients - margin, "upper": fit.coefficients + margin})
    ends = pd.concat([fit.confint(), ends]) if intervals else ends
    covered = pd.Series(TRUTH)[ends.index].between(ends["lower"], ends["upper"]).astype(float)
    lower, upper = fit.predict(test).interval()
    covered["prediction"] = test["z"].between(lower, upper).mean()
    return pd.concat({"estimate": estimates, "coverage": covered})


def study(replicates, intervals=True):
    """Median estimates, and the coverage of 95% intervals, for lognormal values."""
    rows = {}
    for seed in tracked(range(replicates), "Replicates"):
        table = data.simulated(_SITES + _HELD_OUT, 4 * seed)
        table["z"] = np.exp(table["z"])
        train, test = table[:_SITES], table[_SITES:]
        below = train["z"] < _LIMIT
        limits = train.assign(z=train["z"].clip(_LIMIT), side=np.where(below, "left", "none"))
        for name, (given, options) in {
            "uncensored": (train, {}),
            "censored": (limits, {"censored": "side"}),
            "half the limit": (train.assign(z=train["z"].mask(below, _LIMIT / 2)), {}),
        }.items():
            fit = mg.Model("z ~ a", given, transform="log", **options).fit()
            rows[name, seed] = _outcome(fit, test, intervals)
    found = pd.DataFrame(rows).T
    estimates = found["estimate"].groupby(level=0, sort=False).median()
    return estimates, found["coverage"].groupby(level=0, sort=False).mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    medians, coverage = study(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
    print(f"Truth: {TRUTH}\nMedian estimates\n{medians.round(3)}\nCoverage\n{coverage.round(3)}")
