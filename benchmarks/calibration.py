"""Simulation-based calibration of the sampler, with the table and with exact gradients.

If draws follow the posterior, the rank of a true value among them is uniform.
Usage: python -m benchmarks.calibration [REPLICATES]
"""

import sys
import warnings

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import stats
from scipy.spatial.distance import cdist

import mbgeo as mg
from mbgeo.progress import tracked

_SITES = 30
_LOG_PRIORS = {"variance": (0.0, 0.5), "range": (-1.6, 0.6), "nugget": (-1.8, 0.7)}


def ranks(replicates, tabulate, draws=190):
    """Each true value's rank among thinned draws, as a share. The data come from plain NumPy."""
    priors = {name: dist.LogNormal(*moments) for name, moments in _LOG_PRIORS.items()}
    kernel, rows = mg.Exponential(variance=priors["variance"], range=priors["range"]), []
    for seed in tracked(range(replicates), "Replicates"):
        rng = np.random.default_rng(seed)
        truth = {name: rng.lognormal(*moments) for name, moments in _LOG_PRIORS.items()}
        truth["mean"], sites = rng.normal(1, 2), rng.random((_SITES, 2))
        covariance = truth["variance"] * np.exp(-cdist(sites, sites) / truth["range"])
        z = rng.multivariate_normal(
            np.full(_SITES, truth["mean"]), covariance + truth["nugget"] * np.eye(_SITES)
        )
        table = pd.DataFrame(sites, columns=["x", "y"]).assign(z=z)
        model = mg.Model(
            "z ~ 1", table, kernel=kernel, nugget=priors["nugget"], mean=dist.Normal(1.0, 2.0)
        )
        posterior = model.sample(seed=rng, chains=1, draws=draws, warmup=60, tabulate=tabulate)
        assert (posterior.table_error is not None) == tabulate
        found = posterior.to_frame().assign(mean=posterior._coefficient_draws[0, :, 0])[::5]
        rows.append(((found < pd.Series(truth)).sum() + rng.random(4)) / (len(found) + 1))
    return pd.DataFrame(rows)


def p_values(shares):
    """Tests of uniformity: of the ranks, and of their distance from the middle."""
    return pd.DataFrame(
        {
            "location": stats.kstest(shares, "uniform").pvalue,
            "spread": stats.kstest(np.abs(2 * shares - 1), "uniform").pvalue,
        },
        index=shares.columns,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    paths = {"table": True, "exact": False}
    table = pd.concat(
        {name: p_values(ranks(count, tabulate)) for name, tabulate in paths.items()}, axis=1
    )
    print(f"p-values from {count} replicates\n{table.round(3)}")
    sys.exit(0 if table.min(axis=None) > 0.05 / table.size else "The ranks are not uniform.")
