# %% [markdown]
# # From tows to an index
#
# A simulated trawl survey has 120 tows in each of four years, of which many catch nothing. The fish
# prefer middling depths and some lasting places, and move a little from year to year.

# %%
import numpy as np
import pandas as pd

import mbgeo as mg

rng = np.random.default_rng(4)
years = pd.DataFrame({"year": [2021, 2022, 2023, 2024], "level": [1.0, 1.4, 0.5, 0.9]})
cells = years.merge(mg.grid((0, 0, 100, 60), spacing=2.5), how="cross")
cells["depth"] = 50 + 2 * cells["x"] + 20 * np.sin(cells["y"] / 8)
truth = mg.Exponential(variance=0.8, range=15) + mg.Exponential(
    variance=0.3, range=15, within="year"
)
field = mg.simulate(truth, cells, seed=rng)[0]
cells["density"] = np.exp(cells["level"] - ((cells["depth"] - 140) / 60) ** 2 + field)

tows = cells.groupby("year").sample(120, random_state=rng)
tows["catch"] = rng.gamma(
    rng.poisson(0.7 * np.sqrt(tows["density"])), np.sqrt(tows["density"]) / 0.7
)
(tows["catch"] == 0).mean()

# %% [markdown]
# ## The model

# %%
kernel = mg.Exponential(name="lasting") + mg.Exponential(within="year", name="yearly")
fit = mg.Model("catch ~ 0 + C(year) + s(depth)", tows, kernel=kernel, family="tweedie").fit()
ax = fit.effect("depth").plot()
fit

# %%
axes = fit.diagnose().plot()

# %% [markdown]
# ## Maps and the index

# %%
axes = fit.predict(cells, target="signal").plot("median")

# %%
index = fit.total(cells, area=2.5**2, by="year")
index["truth"] = 2.5**2 * cells.groupby("year")["density"].sum()
ax = index[["mean", "truth"]].plot(marker="o", xticks=index.index, ylabel="biomass")
ax.fill_between(index.index, index["lower"], index["upper"], alpha=0.2)
index.round()
