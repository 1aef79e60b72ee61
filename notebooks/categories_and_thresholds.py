# %% [markdown]
# # Categories and thresholds in the Swiss Jura
#
# Which rock lies under the soil, and where does cadmium pass the Swiss guide value of 0.8 mg/kg?
# We fit to 259 sites, and keep 100 others for the end. Coordinates are in km.

# %%
import pandas as pd

import mbgeo as mg

train, test = mg.datasets.jura(), mg.datasets.jura("test")
coords = ["Xloc", "Yloc"]
grid = mg.grid(train, coords=coords, mask="hull")

# %% [markdown]
# ## Rock
#
# Each rock type has an indicator and a variogram. Their nuggets are zero: sites that are very
# close lie on the same rock. Portlandian, with three sites, can hardly be mapped.

# %%
fits = {
    method: mg.IndicatorModel("Rock ~ 1", train, coords=coords, method=method).fit()
    for method in ("indicator", "simplicial")
}
rock = fits["indicator"]
rock.plot()
# %% [markdown]
# Simplicial kriging works on log-ratios, so its probabilities need no correction. Left out one at
# a time, the training sites find little between the two methods, and we keep the default.

# %%
pd.DataFrame({method: fit.cross_validate().scores for method, fit in fits.items()})

# %%
rock.predict(grid).plot()
# %% [markdown]
# The test sites are harder. Many training sites lie in tight clusters, where a neighbour gives the
# answer away.

# %%
validation = rock.score(test)
validation.plot()
validation

# %% [markdown]
# ## Cadmium
#
# Nine thresholds cut the data into ten equally probable classes. Low values are more continuous
# than high ones, whose variograms are mostly nugget.

# %%
cadmium = mg.IndicatorModel("Cd ~ 1", train, coords=coords, thresholds=9).fit()
cadmium

# %%
cadmium.predict(grid).plot(["mean", "std", "exceedance"], threshold=0.8)
# %% [markdown]
# At the test sites, compare a variogram per threshold with the median's for all, and with a
# lognormal model.

# %%
rivals = {
    "indicator": cadmium,
    "median": mg.IndicatorModel(
        "Cd ~ 1", train, coords=coords, thresholds=9, method="median"
    ).fit(),
    "lognormal": mg.Model("Cd ~ 1", train, coords=coords, transform="log").fit("variogram"),
}
pd.DataFrame(
    {name: fit.score(test).scores[["mae", "crps", "coverage"]] for name, fit in rivals.items()}
)
