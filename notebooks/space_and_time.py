# %% [markdown]
# # Ozone in space and time
#
# Forty stations report daily for three weeks. The values are simulated: a lasting pattern, and
# weather that is forgotten within days.

# %%
import numpy as np
import pandas as pd

import mbgeo as mg

rng = np.random.default_rng(3)
stations = pd.DataFrame(100 * rng.random((40, 2)), columns=["x", "y"])
ozone = stations.merge(pd.DataFrame({"day": pd.date_range("2024-06-01", periods=21)}), how="cross")
truth = mg.Exponential(variance=40, range=30, on="space")
truth += mg.Exponential(variance=100, range=60, time_range=2)
ozone["ppb"] = mg.simulate(truth, ozone, time="day", mean=50, nugget=5, seed=rng)[0]

# %% [markdown]
# ## Which model?
#
# The variogram has a curve for each lag in days. Its first point is a station against itself.

# %%
kernels = {
    "metric": mg.Exponential(),
    "separable": mg.Exponential(on="space") * mg.Exponential(on="time"),
    "two fields": mg.Exponential(on="space", name="lasting") + mg.Exponential(name="weather"),
}
fits = {name: mg.Model("ppb ~ 1", ozone, time="day", kernel=k).fit() for name, k in kernels.items()}
fit = fits["two fields"]
axes = fit.plot()
mg.compare(fits, folds="station", intervals=False)

# %% [markdown]
# ## The last day, and a forecast of three
#
# As the weather is forgotten, the map falls back on the lasting pattern.

# %%
cells = mg.grid((0, 0, 100, 100), spacing=2.5)
cube = pd.DataFrame({"day": pd.date_range("2024-06-21", periods=4)}).merge(cells, how="cross")
axes = fit.predict(cube, target="signal").plot("mean")

# %%
schemes = "loo", "station", "forward"
pd.DataFrame({folds: fit.cross_validate(folds).scores for folds in schemes}).round(2)

# %% [markdown]
# ## Where was the mean of the first week above 55?

# %%
week = fit.predict(cells.assign(day=ozone["day"].min()), period=pd.Timedelta(days=7))
axes = week.plot()
(week.exceedance(55) > 0.9).mean()
