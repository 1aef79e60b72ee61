# %% [markdown]
# # Kriging against cokriging
#
# ## A field whose truth is known
#
# A costly variable is measured at 30 sites, and a cheap one, correlated 0.9 with it, at 130.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import mbgeo as mg

rng, cells = np.random.default_rng(1), mg.grid((0, 0, 1, 1), spacing=0.025)
first, second = mg.simulate(mg.Exponential(variance=1, range=0.2), cells, draws=2, seed=rng)
truth = cells.assign(costly=0.9 * first + 0.436 * second, cheap=first)
sites = truth.sample(130, random_state=1)
sites[["costly", "cheap"]] += rng.normal(0, 0.2, (130, 2))
sites["costly"] = sites["costly"][:30]

model = mg.MultiModel({"costly": "costly ~ 1", "cheap": "cheap ~ 1"}, sites)
axes = model.explore().plot()

# %%
together = model.fit()
together

# %%
maps = {
    "kriging": mg.Model("costly ~ 1", sites.dropna()).fit().predict(cells, target="signal"),
    "cokriging": together.predict(cells, target="signal")["costly"],
}
figure, axes = plt.subplots(1, 2, figsize=(9.6, 4.2), layout="constrained")
for ax, (name, found) in zip(axes, maps.items(), strict=True):
    error, covered = found.mean - truth["costly"], truth["costly"].between(*found.interval())
    found.plot("mean", ax=ax).set_title(
        f"{name}: RMSE {np.sqrt((error**2).mean()):.2f}, 95% intervals cover {covered.mean():.0%}"
    )

# %% [markdown]
# ## Cadmium in the Jura
#
# Cadmium is known at 259 sites. Nickel and zinc are known there and at the 100 test sites.

# %%
train, test = mg.datasets.jura(), mg.datasets.jura("test")
data, where = pd.concat([train, test.assign(Cd=np.nan)], ignore_index=True), ["Xloc", "Yloc"]
metals = {metal: f"{metal} ~ 1" for metal in ("Cd", "Ni", "Zn")}
fit = mg.MultiModel(metals, data, coords=where, transform="log").fit()
axes = fit.plot()

# %% [markdown]
# Cokriging gains where the other metals are known at the target, and little elsewhere.

# %%
alone = mg.Model("Cd ~ 1", train, coords=where, transform="log").fit()
pd.DataFrame(
    {
        "kriging": alone.cross_validate().scores,
        "cokriging, site left out": fit.cross_validate(leave="site", variables="Cd").scores["Cd"],
        "cokriging, Cd left out": fit.cross_validate(variables="Cd").scores["Cd"],
        "kriging, test": alone.score(test).scores,
        "cokriging, test": fit.score(test, variables="Cd").scores["Cd"],
    }
)
