# %% [markdown]
# # A field that is rough in the east
#
# The simulated field has a range that shortens eastwards, and one of two instruments is noisier. A
# stationary model covers well on average, but not in each place.

# %%
import numpy as np
import pandas as pd

import mbgeo as mg

rng = np.random.default_rng(2)
table = pd.DataFrame(rng.random((1500, 2)), columns=["x", "y"])
table["instrument"] = rng.choice(["new", "old"], len(table))
truth = mg.Exponential(variance=1, range=mg.Varying("~ x", 0.15, coefficients={"x": -3}))
noise = np.where(table["instrument"] == "old", 0.35, 0.1) * rng.normal(size=len(table))
table["z"] = mg.simulate(truth, table, seed=rng)[0] + noise
train, test = table[:600], table[600:]

stationary = mg.Model("z ~ 1", train).fit()
kernel = mg.Exponential(range=mg.Varying("~ x"))
varying = mg.Model("z ~ 1", train, kernel=kernel, nugget=mg.Varying("~ instrument")).fit()
varying

# %%
mg.likelihood_ratio_test(stationary, varying)

# %% [markdown]
# ## Coverage of 95% intervals, from west to east

# %%
fits = {"stationary": stationary, "varying": varying}
covered = pd.DataFrame(
    {name: test["z"].between(*fit.predict(test).interval()) for name, fit in fits.items()}
)
covered.groupby(pd.cut(test["x"], 3)).mean().round(3)

# %%
cells = mg.grid((0, 0, 1, 1), spacing=0.02)
axes = varying.predict(cells, target="signal").plot()
ax = varying.predict_parameter("range", cells).plot("median")

# %% [markdown]
# ## A slope that changes from place to place

# %%
train = train.assign(cover=rng.normal(size=len(train)))
train["height"] = train["z"] + (1 + np.sin(5 * train["y"])) * train["cover"]
kernel = mg.Exponential(name="level") + mg.Matern(smoothness=1.5, by="cover", name="slope")
fit = mg.Model("height ~ cover", train, kernel=kernel).fit()
axes = fit.predict(cells, target="coefficient", term="cover").plot()
