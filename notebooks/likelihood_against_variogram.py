# %% [markdown]
# # Likelihood against variogram estimates
#
# We simulate from a known exponential model at 120 sites, and let each estimator fit every
# replicate.

# %%
import numpy as np

import mbgeo as mg

truth = mg.Exponential(variance=1, range=0.12)
sites = np.random.default_rng(0).random((120, 2))
estimators = {
    "WLS": "variogram",
    "OLS": mg.Estimator("variogram", weights="equal"),
    "ML": "ml",
    "REML": "reml",
}
study = mg.study(truth, sites, estimators, nugget=0.2, replicates=150, seed=1, intervals=False)
study

# %% [markdown]
# A variogram that shows no sill sends its range and variance to their limits. A few such
# replicates dominate the bias and the RMSE, so read the medians too.

# %%
axes = study.plot(["estimates", "crps", "time"])

# %%
ranges = study.estimates.query("parameter == 'range'")
ranges.groupby("estimator", sort=False)["estimate"].quantile([0.05, 0.5, 0.95]).unstack()

# %% [markdown]
# Intervals cost more than fits: profiles for the likelihood, and a bootstrap for the variogram.
# Twenty replicates show the call; use some hundreds to measure coverage.

# %%
mg.study(truth, sites, ["variogram", "reml"], nugget=0.2, replicates=20, seed=1).parameters
