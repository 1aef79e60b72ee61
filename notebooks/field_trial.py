# %% [markdown]
# # A designed field trial
#
# Four varieties at three rates of nitrogen, in six blocks of twelve plots. Fertility drifts across
# the field in a way that the blocks only partly catch. The yields are simulated, so the truth is
# known: B and D beat A by 0.6 and 0.3 t/ha, C equals A, and nitrogen helps them all alike.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import mbgeo as mg

rng = np.random.default_rng(7)
treatments = pd.MultiIndex.from_product([list("ABCD"), [0, 60, 120]], names=["variety", "nitrogen"])
blocks = [treatments.to_frame(index=False).sample(frac=1, random_state=rng) for _ in range(6)]
trial = pd.concat(blocks, ignore_index=True)
trial["block"], place = np.divmod(trial.index, 12)
trial["x"], trial["y"] = 4.0 * place, 6.0 * trial["block"]  # metres

fertility = mg.simulate(mg.Exponential(variance=0.3, range=12), trial, nugget=0.04, seed=rng)[0]
gain = trial["variety"].map({"A": 0, "B": 0.6, "C": 0, "D": 0.3})
trial["yield"] = 5 + gain + 0.9 * np.sqrt(trial["nitrogen"] / 120) + fertility
trial.head()

# %% [markdown]
# ## Does the field need a spatial model?
#
# The classical analysis has random blocks and independent plots.

# %%
formula = "yield ~ variety * C(nitrogen) + (1 | block)"
classical = mg.Model(formula, trial, kernel=mg.NoField()).fit()
spatial = mg.Model(formula, trial).fit()
mg.likelihood_ratio_test(classical, spatial)

# %%
spatial.variance_shares().round(2)

# %% [markdown]
# ## The analysis of variance
#
# Beside an interaction, each main effect is tested given the other, as in a type II table. The
# p-values allow for having estimated the covariance from 72 plots.

# %%
table = spatial.anova("hierarchical").drop("Intercept")
table.style.format({"chi2": "{:.1f}", "p_value": "{:.2g}"})

# %% [markdown]
# ## Means and contrasts
#
# Modelling the fertility makes every comparison more precise.

# %%
varieties = spatial.marginal_means("variety")
pairs = varieties.pairs()
pairs.assign(classical_std_error=classical.marginal_means("variety").pairs()["std_error"]).round(3)

# %% [markdown]
# Without the interaction, a planned contrast asks if the second 60 kg give as much as the first.

# %%
additive = mg.Model("yield ~ variety + C(nitrogen) + (1 | block)", trial).fit()
additive.contrast({"second less first": "C(nitrogen)[T.120] - 2 * C(nitrogen)[T.60]"}).round(3)

# %%
figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
additive.effect("variety").plot(ax=axes[0])
additive.effect("nitrogen").plot(ax=axes[1])
ax = additive.predict(mg.grid(trial, spacing=1), target="field").plot("mean", ax=axes[2])

# %% [markdown]
# ## Does the model fit?

# %%
diagnostics = additive.diagnose()
axes = diagnostics.plot()
diagnostics
