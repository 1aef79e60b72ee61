# %% [markdown]
# # The classical path on the Meuse data
#
# From a first look, through inverse distance weighting and three kinds of kriging, to
# cross-validation.

# %%
import matplotlib.pyplot as plt

import mbgeo as mg

meuse, grid = mg.datasets.meuse(), mg.datasets.meuse_grid()

# %% [markdown]
# ## Explore
#
# Zinc is skewed to the right, so we work with its log. That is nearly linear in the square root of
# the distance to the river, and near sites resemble each other.

# %%
mg.explore("zinc ~ 1", meuse).statistics

# %%
overview = mg.explore("log(zinc) ~ dist + ffreq", meuse)
axes = overview.plot()

# %%
axes = overview.lagged([0, 100, 200, 400]).plot()

# %% [markdown]
# ## The variogram
#
# The first bins lie far below anything that permuted data give. The map shows more continuity
# along the river, from south-west to north-east.

# %%
variogram = mg.variogram("log(zinc) ~ 1", meuse)
figure, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
variogram.cloud().plot(ax=axes[0])
variogram.envelope(seed=1).plot(ax=axes[1])
ax = variogram.map(width=200).plot(ax=axes[2])

# %% [markdown]
# The largest half squared differences at short distances trace back to their rows.

# %%
variogram.cloud().to_frame().query("distance < 150").nlargest(3, "gamma")

# %%
ordinary = variogram.fit([mg.Exponential(), mg.Spherical(), mg.Gaussian()])
print(ordinary.candidates)
ordinary

# %%
anisotropic = variogram.fit(mg.Spherical(anisotropy=mg.Anisotropy()))
axes = anisotropic.plot()

# %% [markdown]
# ## Four maps
#
# Universal kriging has a trend in the coordinates, and external drift one in a covariate. Each is
# fitted to the variogram of its own residuals.

# %%
fits = {
    "IDW": mg.idw("log(zinc) ~ 1", meuse),
    "ordinary": ordinary,
    "universal": mg.variogram("log(zinc) ~ x + y", meuse).fit(mg.Spherical()),
    "external drift": mg.variogram("log(zinc) ~ sqrt(dist)", meuse).fit(mg.Spherical()),
}
figure, axes = plt.subplots(1, 4, figsize=(16, 4), layout="constrained")
for ax, (name, fit) in zip(axes, fits.items(), strict=True):
    fit.predict(grid).plot("mean", ax=ax).set_title(name)

# %% [markdown]
# A block's average is known better than a new measurement, and 20 neighbours are nearly as good as
# all the data.

# %%
{
    "point": ordinary.predict(grid).std.mean(),
    "20 neighbours": ordinary.predict(grid, neighbors=20, trend="local").std.mean(),
    "40 m block": ordinary.predict(grid, block=40).std.mean(),
}

# %% [markdown]
# ## Validate
#
# Leave-one-out tests prediction close to the data. Spatial blocks, with the variogram refitted in
# each fold, test prediction into gaps, where the covariate counts for more.

# %%
mg.compare(fits, intervals=False)

# %%
mg.compare(fits, folds="spatial", refit=True, intervals=False).scores

# %%
axes = fits["external drift"].cross_validate().plot()
