# %% [markdown]
# # Prevalence mapping
#
# A simulated survey tests 30 people in each of 90 villages. Where is prevalence above 20%?

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

import mbgeo as mg

rng, cells = np.random.default_rng(3), mg.grid((0, 0, 100, 100), spacing=4)
cells["wetness"] = np.cos(cells["x"] / 30)
cells["people"] = 50 + 1000 * np.exp(-((cells["x"] - 30) ** 2 + (cells["y"] - 70) ** 2) / 500)
field = mg.simulate(mg.Exponential(variance=0.8, range=20), cells, seed=rng)[0]
cells["logit"] = -1.5 + 0.6 * cells["wetness"] + field
survey = cells.sample(90, random_state=1).assign(tested=30)
survey["positive"] = rng.binomial(30, expit(survey["logit"] + rng.normal(0, 0.3, 90)))

model = mg.Model("positive ~ wetness", survey, family="binomial", trials="tested")

# %% [markdown]
# The empirical logits that the trend leaves are spatially correlated: near villages differ less
# than shuffled ones would.

# %%
ax = model.variogram().envelope(seed=1).plot()

# %%
fit = model.fit()
fit

# %%
posterior = model.sample(seed=1, chains=2, draws=500, warmup=150)
posterior

# %% [markdown]
# The map is of the smooth prevalence, without each village's own effect.

# %%
prevalence = posterior.predict(cells, target="signal")
figure, axes = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")
axes = prevalence.plot(["mean", "std", "exceedance"], threshold=0.2, ax=axes)

# %% [markdown]
# The prevalence among the people of the north needs joint draws.

# %%
north = cells["y"] > 50
draws = posterior.simulate(cells, target="signal", draws=200, seed=1)
print("truth:", np.average(expit(cells["logit"][north]), weights=cells["people"][north]).round(3))
draws.average(north, weights=cells["people"]).quantile([0.025, 0.5, 0.975])

# %%
fit.cross_validate()
