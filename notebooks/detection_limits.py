# %% [markdown]
# # Soil data with detection limits
#
# Suppose that the laboratory could not measure zinc below 250 ppm, which hides 40% of the meuse
# samples. We know the true values, so we can see what each treatment of the limit costs.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import mbgeo as mg

meuse, grid = mg.datasets.meuse(), mg.datasets.meuse_grid()
below = meuse["zinc"] < 250
reported = meuse.assign(zinc=meuse["zinc"].clip(lower=250), side=np.where(below, "left", "none"))
halved = meuse.assign(zinc=meuse["zinc"].mask(below, 125))

formula = "zinc ~ sqrt(dist)"
fits = {
    "all measured": mg.Model(formula, meuse, transform="log").fit(),
    "censored": mg.Model(formula, reported, transform="log", censored="side").fit(),
    "half the limit": mg.Model(formula, halved, transform="log").fit(),
}
pd.DataFrame({name: pd.concat([fit.params, fit.coefficients]) for name, fit in fits.items()})

# %%
figure, axes = plt.subplots(1, 3, figsize=(13, 4.4), layout="constrained")
for ax, (name, fit) in zip(axes, fits.items(), strict=True):
    fit.predict(grid).plot(threshold=200, ax=ax).set_title(f"P(zinc > 200), {name}")

# %% [markdown]
# Each censored sample has a distribution, given its limit and its neighbours.

# %%
imputed = fits["censored"].impute()
lower, upper = imputed.interval(0.9)
figure, ax = plt.subplots(layout="constrained")
spans = imputed.median - lower, upper - imputed.median
ax.errorbar(meuse["zinc"][below], imputed.median, spans, fmt="o", markersize=3, linewidth=0.5)
ax.axline((200, 200), slope=1, color="grey")
labels = ax.set(xlabel="true zinc (ppm)", ylabel="imputed zinc, with 90% interval (ppm)")

# %%
ax = fits["censored"].plot()
fits["censored"].cross_validate()
